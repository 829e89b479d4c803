//! Runs a planned query, a little ahead of its reader.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};
use lakelet_core::arrays::batch_of;
use lakelet_core::context::Notices;
use lakelet_core::scan::BatchStream;
use lakelet_core::{Error, Result};
use pyo3::prelude::*;
use tokio::sync::mpsc;

use crate::tasks::{Task, Threads, cancelled};

const BATCHES_AHEAD: usize = 4;

/// It runs anew each time that it is read.
#[derive(Clone)]
pub(crate) struct Query {
    rows: lakelet::Rows,
    notices: Notices,
    pub(crate) schema: SchemaRef,
    pub(crate) threads: Arc<Threads>,
}

impl Query {
    pub(crate) fn new(rows: lakelet::Rows, notices: Notices, threads: Arc<Threads>) -> Self {
        let plain = |field: &Arc<Field>| Field::new(field.name(), field.data_type().clone(), true);
        let fields = Vec::from_iter(rows.schema().fields().iter().map(plain));
        Self {
            schema: Arc::new(Schema::new(fields)),
            rows,
            notices,
            threads,
        }
    }

    pub(crate) fn collect(&self) -> PyResult<Vec<RecordBatch>> {
        self.threads.require_open()?;
        self.threads
            .join(self.start(|batches| batches.try_collect()), |_| Vec::new())
    }

    fn start<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        &self,
        read: impl FnOnce(BatchStream) -> F + Send + 'static,
    ) -> Task<T> {
        let Self {
            rows,
            notices,
            schema,
            threads,
        } = self.clone();
        let work = async move {
            let batches = rows.stream().await?;
            read(
                batches
                    .map(move |batch| conformed(&batch?, &schema))
                    .boxed(),
            )
            .await
        };
        self.threads.start(work, move |outcome| {
            threads.warn_later(notices.take());
            std::future::ready(outcome)
        })
    }
}

/// A reader is told the types once, and trusts them for each batch.
fn conformed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(values, field)| cast(values, field.data_type()));
    batch_of(schema, columns.collect::<Result<_, _>>()?, batch.num_rows())
}

/// One run of a query, which starts when its first batch is asked for.
pub(crate) struct Batches {
    query: Query,
    state: State,
}

enum State {
    Planned,
    Running(mpsc::Receiver<RecordBatch>, Task<()>),
    Ended(Result<()>),
}

impl Batches {
    pub(crate) fn new(query: Query) -> Self {
        Self {
            query,
            state: State::Planned,
        }
    }

    /// The outer failure is Python's, such as Ctrl-C. After either, each call fails, so that the
    /// rows so far never pass for the whole result.
    pub(crate) fn next(&mut self) -> PyResult<Result<Option<RecordBatch>>> {
        let threads = &self.query.threads;
        let (mut receiver, mut task) =
            match std::mem::replace(&mut self.state, State::Ended(Err(cancelled()))) {
                State::Planned => self.start(),
                State::Running(receiver, task) => (receiver, task),
                State::Ended(outcome) => {
                    self.state = State::Ended(outcome.clone());
                    return Ok(outcome.map(|()| None));
                }
            };
        let next = threads.wait(async {
            match receiver.recv().await {
                Some(batch) => Ok(Some(batch)),
                None => task.outcome().await.map(|()| None),
            }
        })?;
        if let Ok(Some(_)) = next {
            self.state = State::Running(receiver, task);
        } else {
            threads.warn()?;
            self.state = State::Ended(next.clone().map(drop));
        }
        Ok(next)
    }

    pub(crate) fn cancel(&mut self) {
        self.state = State::Ended(Err(cancelled()));
    }

    fn start(&self) -> (mpsc::Receiver<RecordBatch>, Task<()>) {
        let (sender, receiver) = mpsc::channel(BATCHES_AHEAD);
        let send = |mut batches: BatchStream| async move {
            while let Some(batch) = batches.try_next().await? {
                if batch.num_rows() > 0 {
                    sender.send(batch).await.map_err(|_| cancelled())?;
                }
            }
            Ok::<_, Error>(())
        };
        (receiver, self.query.start(send))
    }
}
