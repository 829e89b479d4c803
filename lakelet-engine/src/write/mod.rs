//! Runs a write so that it ends whole or not at all, even if its statement is cancelled.

mod assignment;
mod assignment_cast;
mod changed_rows;
mod compacted_rows;
mod query_rows;
mod row_order;
mod rules;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use lakelet_core::retry::Retries;
use lakelet_core::write::{Commit, Insertion, RowSource, StagedFiles, Transaction, WriteLimits};
use lakelet_core::{Error, ErrorKind, Result, without_panic};
use tokio::sync::oneshot;
use tokio::time::sleep;

pub(crate) use self::assignment::{Assignment, Given};
pub(crate) use self::assignment_cast::AssignmentCast;
pub(crate) use self::changed_rows::{ChangePlan, ChangedRows, Effect};
pub(crate) use self::compacted_rows::CompactedRows;
pub(crate) use self::query_rows::QueryRows;
pub(crate) use self::row_order::MAX_INTERLEAVED;
use crate::scope::Scope;

/// A cancelled write is waited for so long, while it deletes its files. A store may have stalled.
const CLEAN_UP_TIME: Duration = Duration::from_millis(1500);

/// A long statement is run this often, even once its time for retries is up.
const LEAST_RUNS: usize = 3;

/// The work that makes a write visible. It runs to its end even if the statement is cancelled.
pub(crate) type Finish = BoxFuture<'static, Result<()>>;

/// An append of these rows.
pub(crate) fn insertion(rows: Arc<dyn RowSource>, staged: StagedFiles, scope: &Scope) -> Insertion {
    let limits = WriteLimits {
        threads: scope.engine.config().threads,
        file_bytes: scope.settings.target_file_size(),
        memory: scope.engine.storage().memory().clone(),
        label: String::new(),
    };
    Insertion::new(rows, staged, limits)
}

/// Runs a statement again, from the table's new version, for as long as it loses to other writers.
pub(crate) async fn until_it_lands<'a, T>(
    scope: &Scope,
    run: impl Fn() -> BoxFuture<'a, Result<T>>,
) -> Result<T> {
    let mut retries = Retries::default();
    let mut runs = 0;
    loop {
        runs += 1;
        match run().await {
            Err(error)
                if error.kind() == ErrorKind::Conflict
                    && (runs < LEAST_RUNS || !retries.is_spent()) =>
            {
                tracing::debug!("running the statement again: {}", error.summary());
                scope.progress.reset();
                let _ = retries.pause().await;
            }
            outcome => return outcome,
        }
    }
}

/// Commits a transaction that has changes of its own, and takes no rows.
pub(crate) async fn commit_alone<F>(
    scope: &Scope,
    begin: impl FnOnce(StagedFiles) -> F,
) -> Result<()>
where
    F: Future<Output = Result<Box<dyn Transaction>>> + Send + 'static,
{
    let stage = |staged: StagedFiles| {
        let transaction = begin(staged.clone());
        async move {
            let commit = Commit::of_alteration(transaction.await?, staged);
            Ok(async { commit.run().await.map(drop) }.boxed())
        }
    };
    transact(scope, stage, async {}).await
}

/// Runs `stage` and then its commit, in a task of their own.
///
/// Dropping this future stops the staging, but not a commit that has begun. After a failure the
/// staged files are deleted, and then `tidy` runs.
pub(crate) async fn transact<F>(
    scope: &Scope,
    stage: impl FnOnce(StagedFiles) -> F,
    tidy: impl Future<Output = ()> + Send + 'static,
) -> Result<()>
where
    F: Future<Output = Result<Finish>> + Send + 'static,
{
    let staged = StagedFiles::new(scope.storage.clone());
    let staging = stage(staged.clone());
    let notices = scope.notices.clone();
    let running = Arc::clone(&scope.writes).read_owned().await;
    let (_awaited, cancelled) = oneshot::channel::<()>();
    let task = tokio::spawn(async move {
        let cancelled = cancelled.shared();
        let finish = tokio::select! {
            biased;
            _ = cancelled.clone() => Err(Error::invalid("the statement was cancelled")),
            finish = without_panic(staging) => finish,
        };
        let has_begun_commit = finish.is_ok();
        let outcome = match finish {
            Ok(finish) => {
                tracing::debug!("committing");
                without_panic(finish).await
            }
            Err(error) => Err(error),
        };
        if outcome.is_err() {
            let mut clean_up = pin!(async {
                if let Err(error) = staged.discard().await {
                    notices.push(format!("a file was left behind: {}", error.summary()));
                }
                tidy.await;
            });
            tokio::select! {
                () = &mut clean_up => {}
                () = cancelled.then(|_| sleep(CLEAN_UP_TIME)), if !has_begun_commit => {
                    notices.push("the cancelled write has not yet deleted all of its files".to_owned());
                    drop(running);
                    clean_up.await;
                }
            }
        }
        outcome
    });
    let outcome = task.await.map_err(Error::internal)?;
    outcome.map_err(|error| match error.kind() {
        ErrorKind::UnknownOutcome => error
            .context("it is not known whether the commit took effect")
            .with_help("no file was deleted; look at the table before running the statement again"),
        _ => error,
    })
}
