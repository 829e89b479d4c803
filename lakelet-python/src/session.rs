//! An engine with one session, and the threads that it runs on.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::datasource::MemTable;
use lakelet::{ConfigBuilder, Engine};
use lakelet_core::context::Notices;
use lakelet_engine::Call;
use pyo3::prelude::*;

use crate::batches::Query;
use crate::errors::OrRaise;
use crate::process::{self, Unforked};
use crate::rows::Rows;
use crate::tasks::Threads;
use crate::{capsules, parameters};

const ORIGIN: &str = "the arguments of connect()";

#[pyclass(frozen, module = "lakelet._native")]
pub(crate) struct Session(Unforked<(lakelet::Session, Arc<Threads>)>);

/// The rows of a query; or how many a statement changed, and its own words for what it did.
type Outcome = (Option<Rows>, Option<u64>, Vec<String>);

impl Session {
    fn run<T: Send + 'static, F: Future<Output = lakelet::Result<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(lakelet::Session) -> F,
    ) -> PyResult<T> {
        let (session, threads) = self.0.get()?;
        threads.run(work(session.clone()))
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        metastore: Option<&str>,
        file: Option<PathBuf>,
        settings: Vec<(String, String)>,
    ) -> PyResult<Self> {
        process::claim()?;
        let mut builder = ConfigBuilder::standard(file.as_deref());
        if let Some(uri) = metastore {
            builder = builder.metastore_uri(uri, ORIGIN);
        }
        for (key, value) in settings {
            builder = builder.set(&key, value, ORIGIN);
        }
        let config = builder.build().or_raise()?;
        let threads = Threads::new(config.threads()).or_raise()?;
        let session = threads.run(async { Engine::new(config)?.session() })?;
        Ok(Self(Unforked::new((session, threads))))
    }

    /// `positional` has a row of values for each time that the statement is meant.
    fn execute(
        &self,
        sql: String,
        positional: Vec<Vec<Bound<'_, PyAny>>>,
        named: Vec<(String, Bound<'_, PyAny>)>,
    ) -> PyResult<Outcome> {
        let (session, threads) = self.0.get()?;
        threads.require_open()?;
        let notices = Notices::default();
        let call = Call::new(
            parameters::batch(&positional)?,
            parameters::named(named)?,
            notices.clone(),
        );
        let work = {
            let (session, call) = (session.clone(), call.clone());
            async move { session.execute_with(&sql, &call).await }
        };
        let (session, own_threads) = (session.clone(), Arc::clone(threads));
        let conclude = move |outcome: lakelet::Result<Option<lakelet::Rows>>| async move {
            call.finish_writes().await;
            // Beside a failure, that rows were committed is worth a warning too.
            let reports = if outcome.is_ok() {
                notices.reports()
            } else {
                Vec::new()
            };
            let mut warnings = session.conclude(&notices);
            warnings.retain(|line| !reports.contains(line));
            own_threads.warn_later(warnings);
            let rows =
                outcome?.map(|rows| Rows(Unforked::new(Query::new(rows, notices, own_threads))));
            Ok((rows, call.changed_rows(), reports))
        };
        threads.join(threads.start(work, conclude), |(_, _, reports)| reports)
    }

    fn takes_many_rows(&self, sql: String) -> PyResult<bool> {
        self.run(|session| async move { session.takes_many_rows(&sql).await })
    }

    fn register(&self, name: String, frame: &Bound<'_, PyAny>) -> PyResult<()> {
        self.0.get()?.1.require_open()?;
        let (schema, batches) = capsules::import(frame)?;
        self.run(|session| async move {
            session.register(&name, Arc::new(MemTable::try_new(schema, vec![batches])?));
            Ok(())
        })
    }

    fn unregister(&self, name: String) -> PyResult<bool> {
        self.run(|session| async move { Ok(session.unregister(&name)) })
    }

    fn close(&self) {
        if let Ok((_, threads)) = self.0.get() {
            threads.close();
        }
    }
}
