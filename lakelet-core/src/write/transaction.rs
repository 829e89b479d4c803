//! Runs a write so that it ends whole or not at all, even if its statement is cancelled.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Commit, Draft};
use crate::session::Scope;
use crate::{Error, ErrorKind, Result, without_panic};

/// Runs `stage` and then its commit, in a task of their own.
///
/// Dropping this future stops the staging, but not a commit that has begun. After a failure the
/// draft is discarded, and then `tidy` runs.
pub(crate) async fn transact<F>(
    scope: &Scope,
    stage: impl FnOnce(Draft) -> F,
    tidy: impl Future<Output = ()> + Send + 'static,
) -> Result<()>
where
    F: Future<Output = Result<Commit>> + Send + 'static,
{
    let draft = Draft::new(scope.storage.clone(), scope.engine.spill_dir());
    let (staging, notices) = (stage(draft.clone()), scope.notices.clone());
    let running = Arc::clone(&scope.writes).read_owned().await;
    let (_awaited, cancelled) = oneshot::channel::<()>();
    let task = tokio::spawn(async move {
        let staged = tokio::select! {
            biased;
            _ = cancelled => Err(Error::invalid("the statement was cancelled")),
            staged = without_panic(staging) => staged,
        };
        let outcome = match staged {
            Ok(commit) => {
                tracing::debug!("committing");
                without_panic(commit).await
            }
            Err(error) => Err(error),
        };
        if outcome.is_err() {
            if let Err(error) = draft.discard().await {
                notices.push(format!("a file was left behind: {}", error.summary()));
            }
            tidy.await;
        }
        drop(running);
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
