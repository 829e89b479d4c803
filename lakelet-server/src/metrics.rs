//! The counts that Prometheus fetches. They name no user, table or query, so they need no password.

use std::sync::atomic::Ordering;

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
    memory: Gauge,
    read: Counter,
    page: Page,
}

impl Metrics {
    pub(crate) fn new(engine: &Engine) -> Self {
        let mut page = Page(Registry::with_prefix("lakelet"));
        let seconds = Histogram::new(exponential_buckets(0.005, 2.0, 20));
        Self {
            engine: engine.clone(),
            queries: page.add("queries", "Statements that have ended"),
            query_seconds: page.register("query_seconds", "How long they took", seconds),
            running: page.add("queries_running", "Statements that hold a slot"),
            queued: page.add("queries_queued", "Statements that wait for one"),
            paused: page.add(
                "queries_paused",
                "Queries that wait for their client, without a slot",
            ),
            rows_sent: page.add("rows_sent", "Rows of results"),
            sessions: page.add("sessions", "Open sessions"),
            refused_logins: page.add("refused_logins", "Calls with wrong credentials"),
            workers_up: page.add("workers_up", "Workers that answer"),
            spread: page.add("queries_spread", "Runs on the workers"),
            reruns: page.add("queries_rerun", "Runs repeated for a lost worker"),
            tasks: page.add("tasks", "Parts of queries that a worker was given"),
            memory: page.add("memory_bytes", "What queries hold of the memory limit"),
            read: page.add("read_bytes", "Bytes fetched from storage"),
            page,
        }
    }

    pub(crate) fn page(&self) -> String {
        self.memory.set(self.engine.memory_in_use() as i64);
        let read = self.engine.bytes_read() as u64;
        self.read.inner().fetch_max(read, Ordering::Relaxed);
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.page.0);
        text
    }
}

struct Page(Registry);

impl Page {
    fn add<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        self.register(name, help, M::default())
    }

    fn register<M: Metric + Clone>(&mut self, name: &str, help: &str, metric: M) -> M {
        self.0.register(name, help, metric.clone());
        metric
    }
}
