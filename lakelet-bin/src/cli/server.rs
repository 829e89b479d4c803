//! `lakelet serve`, `lakelet worker` and `lakelet hash-password`.

use std::io::{IsTerminal, Write};

use console::Term;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakelet_core::{Context, Error, ErrorKind, Result};
use lakelet_engine::Config;
use tokio::sync::oneshot;

use super::signals::Signals;
use super::{Outcome, Stop, runner, say};

const CANNOT_READ: &str = "cannot read the password";

pub(super) fn serve(
    config: Config,
    address: &str,
    workers: &[String],
    signals: &Signals,
) -> Outcome {
    let threads = config.threads();
    until_stopped(threads, signals, |stop| {
        lakelet_server::serve(config, address, workers, stop)
    })
}

pub(super) fn work(config: Config, address: &str, signals: &Signals) -> Outcome {
    until_stopped(config.threads(), signals, |stop| {
        lakelet_server::work(config, address, stop)
    })
}

pub(super) fn hash_password(signals: &Signals) -> Outcome {
    let password = if std::io::stdin().is_terminal() {
        type_password(signals)?
    } else {
        let line = std::io::stdin().lines().next().transpose();
        line.context(|| CANNOT_READ)?.unwrap_or_default()
    };
    if password.is_empty() {
        let error = Error::config("the password is empty").with_help("give it on standard input");
        return Err(Stop::Usage(error));
    }
    let hash = lakelet_server::hash_password(&password)?;
    Ok(writeln!(std::io::stdout(), "{hash}").context(|| "cannot print the hash")?)
}

fn type_password(signals: &Signals) -> Outcome<String> {
    let mut outputs = [Term::stderr(), Term::stdout()].into_iter();
    let Some(terminal) = outputs.find(Term::is_term) else {
        let error = Error::config("there is no terminal to ask for the password on");
        return Err(Stop::Usage(error.with_help("pipe it to standard input")));
    };
    // To end in the middle of the line would leave the terminal without its echo.
    signals.survive_ctrl_c();
    say("Type the password, which is not shown, and press Enter. An empty one cancels.");
    let password = terminal.read_secure_line().context(|| CANNOT_READ)?;
    match signals.interruption().now_or_never() {
        Some(interruption) => Err(interruption),
        None => Ok(password),
    }
}

/// One signal lets the running queries finish. A second ends the program at once.
fn until_stopped<F: Future<Output = Result<()>>>(
    threads: usize,
    signals: &Signals,
    run: impl FnOnce(BoxFuture<'static, ()>) -> F,
) -> Outcome {
    let runtime = runner::runtime(threads)?;
    let (stop, stopped) = oneshot::channel::<()>();
    let outcome = runtime.block_on(async {
        let mut running = std::pin::pin!(run(stopped.map(drop).boxed()));
        let interruption = tokio::select! {
            outcome = &mut running => return outcome.map_err(failure),
            interruption = signals.interruption() => interruption,
        };
        drop(stop);
        let mut outcome = Err(interruption);
        signals
            .outlast(async { outcome = running.await.map_err(failure) })
            .await;
        outcome
    });
    runtime.shutdown_timeout(runner::SHUTDOWN_TIMEOUT);
    outcome
}

fn failure(error: Error) -> Stop {
    match error.kind() {
        ErrorKind::Config => Stop::Usage(error),
        _ => error.into(),
    }
}
