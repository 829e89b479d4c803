//! Runs one statement at a time, and streams its rows to an output.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use lakelet_core::{Context, Error, ErrorKind};
use lakelet_engine::{Config, Engine, Session};
use tokio::runtime::{Handle, Runtime};

use super::arguments::Arguments;
use super::output::Output;
use super::progress::Bar;
use super::signals::Signals;
use super::{Outcome, STACK_SIZE, Stop, catching_panics, excerpt, say};

/// How long cancelled tasks have to remove their spill files at the end.
pub(super) const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(300);

pub(super) struct Runner {
    pub(super) session: Session,
    pub(super) signals: Signals,
    pub(super) timing: Cell<bool>,
    parameters: Vec<(String, String)>,
    timeout: Option<Duration>,
    /// That of the statement that is running.
    deadline: Cell<Option<Instant>>,
    handle: Handle,
    /// `None` only while the runner is dropped.
    runtime: Option<Runtime>,
}

pub(super) fn runtime(threads: usize) -> Outcome<Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build();
    Ok(runtime.context(|| "cannot start the engine's threads")?)
}

impl Runner {
    pub(super) fn start(config: Config, arguments: &Arguments, signals: Signals) -> Outcome<Self> {
        let runtime = runtime(config.threads())?;
        let handle = runtime.handle().clone();
        let _inside = handle.enter();
        let session = Engine::new(config).and_then(|engine| engine.session());
        let session = session.map_err(Stop::Usage)?;
        if let Some(dialect) = &arguments.dialect {
            handle.block_on(session.execute(&format!("SET lakelet.dialect = '{dialect}'")))?;
        }
        Ok(Self {
            session,
            parameters: arguments.parameters.clone(),
            timeout: arguments.timeout,
            deadline: Cell::new(None),
            signals,
            timing: Cell::new(arguments.timing),
            handle: handle.clone(),
            runtime: Some(runtime),
        })
    }

    /// Runs a statement, then prints its notices and its time.
    pub(super) fn run(&self, statement: &str, output: &mut Output) -> Outcome {
        let started = Instant::now();
        self.deadline.set(
            self.timeout
                .and_then(|timeout| started.checked_add(timeout)),
        );
        let outcome = catching_panics(|| self.stream(statement, output));
        self.deadline.set(None);
        let elapsed = started.elapsed();
        self.session.take_notices().into_iter().for_each(say);
        if self.timing.get() && outcome.is_ok() {
            say(format_args!("time: {:.6} s", elapsed.as_secs_f64()));
        }
        outcome.map_err(|stop| match stop {
            Stop::Failed(error, _) => {
                let excerpt = error.span().and_then(|span| excerpt::of(statement, span));
                Stop::Failed(error, excerpt)
            }
            other => other,
        })
    }

    /// Runs a statement of the program's own, whose notices would mean nothing to the user.
    pub(super) fn run_quietly(&self, statement: &str, output: &mut Output) -> Outcome {
        let outcome = self.stream(statement, output);
        self.session.take_notices();
        outcome
    }

    fn stream(&self, statement: &str, output: &mut Output) -> Outcome {
        let _inside = self.handle.enter();
        let mut bar = Bar::start(self.session.progress());
        let values = self
            .parameters
            .iter()
            .map(|(name, value)| (name.clone(), value.as_str().into()));
        let executed = self.wait(self.session.execute_named(statement, values));
        if executed.is_err() {
            (self.handle).block_on(self.signals.outlast(self.session.finish_writes()));
        }
        let Some(rows) = executed? else {
            return Ok(());
        };
        let mut result = output.begin(&rows.schema())?;
        let mut batches = self.wait(rows.stream())?;
        while let Some(batch) = self.wait(batches.try_next())? {
            if batch.num_rows() > 0 && result.shows_rows_at_once() {
                bar.wipe();
            }
            result.write(&batch)?;
        }
        bar.wipe();
        result.finish()
    }

    /// Dropping the work, as a signal makes this do, cancels it.
    pub(super) fn wait<T, E: Into<Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Outcome<T> {
        let too_late = async {
            match self.deadline.get() {
                Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
                None => std::future::pending().await,
            }
            Error::new(
                ErrorKind::LimitExceeded,
                "the statement has taken longer than --timeout allows",
            )
        };
        self.handle.block_on(async {
            tokio::select! {
                biased;
                stop = self.signals.interruption() => Err(stop),
                error = too_late => Err(error.into()),
                result = work => result.map_err(|error| Stop::from(error.into())),
            }
        })
    }
}

impl Drop for Runner {
    /// A plain drop would wait for ever on a blocked task, such as the lookup of a host name.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        }
    }
}
