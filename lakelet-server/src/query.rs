//! One statement of a client, and its line in the log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lakelet_core::format::Notices;
use lakelet_engine::{Rows, Session};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::metrics::Metrics;
use crate::status::Reply;

pub(crate) struct Planned {
    pub(crate) rows: Rows,
    pub(crate) query: Query,
}

/// One statement. It is logged when it is dropped.
pub(crate) struct Query {
    pub(crate) id: u64,
    pub(crate) cancelled: CancellationToken,
    pub(crate) user: String,
    pub(crate) sql: Arc<str>,
    pub(crate) session: Session,
    pub(crate) started: Instant,
    pub(crate) queued: Duration,
    pub(crate) rows: u64,
    pub(crate) outcome: Reply<()>,
    pub(crate) notices: Notices,
    /// The notices, once it has ended.
    pub(crate) told: Vec<String>,
    /// Whether it only prepares or browses, which is not worth a line unless it fails.
    pub(crate) is_aside: bool,
    pub(crate) metrics: Arc<Metrics>,
}

impl Query {
    /// Adds the statement's notices to its outcome.
    pub(crate) fn end<T>(mut self, outcome: Reply<T>) -> Reply<(T, Vec<String>)> {
        self.outcome = outcome.as_ref().map(drop).map_err(Status::clone);
        if !self.is_aside {
            self.told = self.session.conclude(&self.notices);
        }
        Ok((outcome?, self.told.clone()))
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        let error = self.outcome.as_ref().err();
        if self.is_aside && error.is_none() {
            return;
        }
        let outcome = format!("{:?}", error.map_or(Code::Ok, Status::code));
        let seconds = self.started.elapsed().as_secs_f64();
        let masked = |message: &str| lakelet_engine::message_without_values(message, &self.sql);
        let labels = [("outcome", outcome.clone())];
        self.metrics.queries.get_or_create(&labels).inc();
        self.metrics.query_seconds.observe(seconds);
        tracing::info!(
            id = self.id,
            user = self.user,
            sql = lakelet_engine::without_values(&self.sql),
            outcome,
            rows = self.rows,
            seconds,
            queued_seconds = self.queued.as_secs_f64(),
            error = error.map(|status| masked(status.message())),
            notices = (!self.told.is_empty()).then(|| masked(&self.told.join("\n"))),
            "query"
        );
    }
}
