//! Runs statements: a few at a time, for a limited time, until they are cancelled.
//!
//! The work is done in tasks of its own. So it stops on time even if its client has stopped reading,
//! and it cleans up after a client that has gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use lakelet_core::format::Notices;
use lakelet_core::{Error, without_panic};
use lakelet_engine::Session;
use lakelet_engine::config::ServerConfig;
use lakelet_engine::{Call, Description};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::clients::Visit;
use crate::metrics::Metrics;
use crate::query::{Planned, Query};
use crate::status::{Reply, status_of};
use crate::turns::{Turn, Turns};

/// How far a query runs ahead of its client.
const BATCHES_AHEAD: usize = 2;

pub(crate) struct Queries {
    turns: Turns,
    timeout: Duration,
    stopping: CancellationToken,
    last_id: AtomicU64,
    metrics: Arc<Metrics>,
}

/// What a statement has done once it is taken.
pub(crate) enum Started {
    /// It is a query, which runs when it is fetched.
    Planned(Planned),
    /// It has run.
    Done {
        /// How many rows, if it is one that inserts.
        changed: Option<u64>,
        notices: Vec<String>,
    },
}

/// A part of a query's result.
pub(crate) enum Fetched {
    Rows(RecordBatch),
    /// After the last row, if there are any.
    Notices(Vec<String>),
}

impl Queries {
    pub(crate) fn new(settings: &ServerConfig, metrics: &Arc<Metrics>) -> Self {
        Self {
            turns: Turns::new(settings, metrics),
            timeout: settings.query_timeout,
            stopping: CancellationToken::new(),
            last_id: AtomicU64::new(0),
            metrics: Arc::clone(metrics),
        }
    }

    /// A number that no other statement or handle has.
    pub(crate) fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) async fn start(
        self: &Arc<Self>,
        client: Visit,
        sql: Arc<str>,
        parameters: Option<RecordBatch>,
    ) -> Reply<Started> {
        self.start_in(client.session.clone(), client, sql, parameters)
            .await
    }

    /// In the client's session, or a fork of it.
    pub(crate) async fn start_in(
        self: &Arc<Self>,
        session: Session,
        client: Visit,
        sql: Arc<str>,
        parameters: Option<RecordBatch>,
    ) -> Reply<Started> {
        let queries = Arc::clone(self);
        let mut query = self.begin(&client, Arc::clone(&sql));
        let unless_done = query.cancelled.clone().drop_guard();
        let started = tokio::spawn(async move {
            // The client counts as busy until the statement ends.
            let _visit = client;
            let call = Call::new(parameters, Vec::new(), query.notices.clone());
            let run = session.execute_with(&sql, &call);
            let turn = queries.turns.turn();
            let mut outcome = queries.limited(&mut query, &turn, run).await;
            if outcome.as_ref().is_err_and(is_interruption) {
                // A commit that has begun goes on, and then the client must not be told otherwise.
                call.finish_writes().await;
                outcome = call.changed_rows().map_or(outcome, |_| Ok(None));
            }
            query.rows = call.changed_rows().unwrap_or(0);
            match outcome {
                Ok(Some(rows)) => Ok(Started::Planned(Planned { rows, query })),
                other => query.end(other).map(|(_, notices)| Started::Done {
                    changed: call.changed_rows(),
                    notices,
                }),
            }
        });
        let started = started.await;
        unless_done.disarm();
        started.map_err(Error::internal).map_err(status_of)?
    }

    /// The rows end with an error unless they are all there. Dropping the stream cancels the query.
    pub(crate) fn fetch(
        self: &Arc<Self>,
        client: Visit,
        Planned { rows, mut query }: Planned,
    ) -> BoxStream<'static, Reply<Fetched>> {
        let queries = Arc::clone(self);
        let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
        let when_dropped = query.cancelled.clone().drop_guard();
        let task = tokio::spawn(async move {
            let turn = queries.turns.turn();
            let mut sent = 0;
            let send_all = async {
                let mut batches = rows.stream().await?;
                while let Some(batch) = batches.try_next().await? {
                    let rows = batch.num_rows() as u64;
                    if turn.wait_for(sender.send(batch)).await?.is_err() {
                        // The stream has been dropped, so the cancellation is on its way.
                        future::pending::<()>().await;
                    }
                    sent += rows;
                    queries.metrics.rows_sent.inc_by(rows);
                }
                Ok(())
            };
            let outcome = queries.limited(&mut query, &turn, send_all).await;
            query.rows = sent;
            client.handles.lock().forget_running(query.id);
            query.end(outcome)
        });
        let ending = async move {
            let _when_dropped = when_dropped;
            task.await.map_err(Error::internal).map_err(status_of)?
        };
        let batches = stream::poll_fn(move |task| receiver.poll_recv(task));
        let ending = stream::once(ending).try_filter_map(|((), notices)| {
            future::ok((!notices.is_empty()).then_some(Fetched::Notices(notices)))
        });
        batches.map(Fetched::Rows).map(Ok).chain(ending).boxed()
    }

    pub(crate) async fn describe(&self, client: &Visit, sql: &str) -> Reply<Description> {
        self.aside(client, sql, client.session.describe(sql)).await
    }

    /// Does work that changes nothing, such as listing tables, under the limits of a query.
    pub(crate) async fn aside<T>(
        &self,
        client: &Visit,
        subject: &str,
        work: impl Future<Output = lakelet_core::Result<T>>,
    ) -> Reply<T> {
        let mut query = self.begin(client, subject.into());
        query.is_aside = true;
        let outcome = self.limited(&mut query, &self.turns.turn(), work).await;
        query.end(outcome).map(|(found, _)| found)
    }

    /// Cancels every statement, and waits until each has committed or cleaned up.
    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        self.turns.until_none_runs().await;
    }

    fn begin(&self, client: &Visit, sql: Arc<str>) -> Query {
        Query {
            id: self.new_id(),
            cancelled: client.ended.child_token(),
            user: client.user.clone(),
            sql,
            session: client.session.clone(),
            started: Instant::now(),
            queued: Duration::ZERO,
            rows: 0,
            outcome: Err(Status::cancelled("the client did not wait for the result")),
            notices: Notices::default(),
            told: Vec::new(),
            is_aside: false,
            metrics: Arc::clone(&self.metrics),
        }
    }

    /// The caller keeps the turn while it cleans up.
    async fn limited<T>(
        &self,
        query: &mut Query,
        turn: &Turn<'_>,
        work: impl Future<Output = lakelet_core::Result<T>>,
    ) -> Reply<T> {
        let in_turn = async {
            let arrival = Instant::now();
            turn.begin().await.map_err(status_of)?;
            query.queued += arrival.elapsed();
            without_panic(work).await.map_err(status_of)
        };
        tokio::select! {
            biased;
            () = self.stopping.cancelled() => Err(Status::unavailable("the server is stopping")),
            () = query.cancelled.cancelled() => Err(Status::cancelled("the query was cancelled")),
            () = tokio::time::sleep(self.timeout) => Err(Status::deadline_exceeded(format!(
                "the query took longer than {:?}, which is `server.query_timeout`",
                self.timeout
            ))),
            outcome = in_turn => outcome,
        }
    }
}

fn is_interruption(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::Cancelled | Code::DeadlineExceeded | Code::Unavailable
    )
}
