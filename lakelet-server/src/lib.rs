//! Serves Lakelet over Arrow Flight SQL, and runs large queries on workers.
//!
//! This crate is what `lakelet serve` and `lakelet worker` run; the command line and the `[server]`
//! section are its interface. A call passes through `listener`, `clients` (who is it, and in which
//! session), `flight` (what does it ask), `queries`, and `turns` (when may it run). `cluster` spreads it.

mod browsers;
mod clients;
mod cluster;
mod connection;
mod credentials;
mod flight;
mod handles;
mod listener;
mod metrics;
mod owner;
mod queries;
mod query;
mod status;
mod turns;

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::middleware::{from_fn, from_fn_with_state};
use lakelet_core::Result;
use lakelet_engine::cluster::DistributedPlanner;
use lakelet_engine::{Config, Engine};
use tonic::service::Routes;

use self::clients::Clients;
use self::cluster::Cluster;
use self::credentials::Credentials;
pub use self::credentials::hash_password;
use self::flight::FlightSql;
use self::listener::{Listener, Role};
use self::metrics::Metrics;
use self::queries::Queries;

/// The largest message that a client may send.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Finds the mistakes in the `[server]` section that its keys alone do not show.
pub fn check(config: &Config) -> Result<()> {
    let settings = config.server();
    Credentials::of_clients(settings)?;
    listener::identity(settings).map(drop)
}

/// Answers clients until `stop` ends, and then until their queries have.
///
/// An error of kind `Config` means that it never started.
pub async fn serve(
    config: Config,
    address: &str,
    workers: &[String],
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let settings = config.server().clone();
    let credentials = Credentials::of_clients(&settings)?;
    let listener = Listener::bind(address, Role::Server, &settings).await?;
    let engine = Engine::new(config)?;
    let metrics = Arc::new(Metrics::new(&engine));
    let mut cluster: Option<Arc<dyn DistributedPlanner>> = None;
    if !workers.is_empty() {
        cluster = Some(Cluster::start(workers, &engine, &settings, &metrics).await?);
    }

    let clients = Clients::start(engine, cluster, credentials, &settings, &metrics);
    let queries = Arc::new(Queries::new(&settings, &metrics));
    let service = FlightServiceServer::new(FlightSql::new(Arc::clone(&queries)))
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
    let routes = (Routes::new(service).into_axum_router())
        .route_layer(from_fn_with_state(clients, clients::identify))
        .route_layer(from_fn(browsers::keep_out));
    listener.run(routes, metrics, stop, queries.stop()).await
}

/// Runs parts of a server's queries until `stop` ends, and then until those parts have.
///
/// An error of kind `Config` means that it never started.
pub async fn work(config: Config, address: &str, stop: impl Future<Output = ()>) -> Result<()> {
    let settings = config.server().clone();
    let listener = Listener::bind(address, Role::Worker, &settings).await?;
    let engine = Engine::new(config)?;
    let metrics = Arc::new(Metrics::new(&engine));
    let routes = cluster::worker_routes(engine, &settings, &metrics)?;
    listener.run(routes, metrics, stop, async {}).await
}
