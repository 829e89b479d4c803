//! The counts that Prometheus fetches. They name no user, table or query, so they need no password.

use lakelet_engine::Engine;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) struct Metrics {
    engine: Engine,
    pub(crate) queries: Family<[(&'static str, String); 1], Counter>,
    pub(crate) query_seconds: Histogram,
    pub(crate) running: Gauge,
    pub(crate) queued: Gauge,
    pub(crate) paused: Gauge,
    pub(crate) rows_sent: Counter,
    pub(crate) sessions: Gauge,
    pub(crate) refused_logins: Counter,
    pub(crate) workers_up: Gauge,
    pub(crate) spread: Counter,
    pub(crate) reruns: Counter,
    pub(crate) tasks: Counter,
}

impl Metrics {
    pub(crate) fn new(engine: &Engine) -> Self {
        Self {
            engine: engine.clone(),
            queries: Family::default(),
            query_seconds: Histogram::new(exponential_buckets(0.005, 2.0, 20)),
            running: Gauge::default(),
            queued: Gauge::default(),
            paused: Gauge::default(),
            rows_sent: Counter::default(),
            sessions: Gauge::default(),
            refused_logins: Counter::default(),
            workers_up: Gauge::default(),
            spread: Counter::default(),
            reruns: Counter::default(),
            tasks: Counter::default(),
        }
    }

    pub(crate) fn page(&self) -> String {
        let (memory, read): (Gauge, Counter) = Default::default();
        memory.set(self.engine.memory_in_use() as i64);
        read.inc_by(self.engine.bytes_read() as u64);
        Page(Registry::with_prefix("lakelet"))
            .with("queries", "Statements that have ended", &self.queries)
            .with("query_seconds", "How long they took", &self.query_seconds)
            .with(
                "queries_running",
                "Statements that hold a slot",
                &self.running,
            )
            .with(
                "queries_queued",
                "Statements that wait for one",
                &self.queued,
            )
            .with(
                "queries_paused",
                "Queries that wait for their client, without a slot",
                &self.paused,
            )
            .with("rows_sent", "Rows of results", &self.rows_sent)
            .with("sessions", "Open sessions", &self.sessions)
            .with(
                "refused_logins",
                "Calls with wrong credentials",
                &self.refused_logins,
            )
            .with("workers_up", "Workers that answer", &self.workers_up)
            .with("queries_spread", "Runs on the workers", &self.spread)
            .with(
                "queries_rerun",
                "Runs repeated for a lost worker",
                &self.reruns,
            )
            .with(
                "tasks",
                "Parts of queries that a worker was given",
                &self.tasks,
            )
            .with(
                "memory_bytes",
                "What queries hold of the memory limit",
                &memory,
            )
            .with("read_bytes", "Bytes fetched from storage", &read)
            .text()
    }
}

struct Page(Registry);

impl Page {
    fn with(mut self, name: &str, help: &str, metric: &(impl Metric + Clone)) -> Self {
        self.0.register(name, help, metric.clone());
        self
    }

    fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.0);
        text
    }
}
