//! `lakelet doctor`.

use lakelet_core::Error;

use super::output::Output;
use super::runner::Runner;
use super::{Outcome, listings, say};

pub(super) fn run(runner: &Runner, output: Output) -> Outcome {
    let checks = runner.wait(async { Ok::<_, Error>(runner.session.check_health().await) })?;
    let rows = checks.iter().map(|health| {
        let (status, detail) = match &health.outcome {
            Ok(found) => ("ok", found.clone()),
            Err(error) => ("failed", error.summary()),
        };
        [
            health.subject.clone(),
            health.check.into(),
            status.into(),
            detail,
        ]
    });
    let names = ["subject", "check", "status", "detail"];
    listings::print(names, &Vec::from_iter(rows), output)?;

    let mut failures = 0;
    for health in &checks {
        // In full, since a table may shorten it and has no room for the help.
        if let Err(error) = &health.outcome {
            say(format_args!(
                "{}, {}: {error}",
                health.subject, health.check
            ));
            failures += 1;
        }
    }
    match failures {
        0 => Ok(()),
        _ => Err(Error::config(format!("{failures} of {} checks failed", checks.len())).into()),
    }
}
