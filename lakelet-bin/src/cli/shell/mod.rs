//! The interactive shell.

mod commands;
mod completion;
mod editor;
mod highlighting;

use std::path::Path;

use self::commands::{HELP, ShellCommand};
use self::editor::Editor;
use super::output::Output;
use super::runner::Runner;
use super::script::{Script, Source};
use super::{Outcome, Stop, say};

pub(super) fn run(data_dir: Option<&Path>, runner: &Runner, mut output: Output) -> Outcome {
    say(format_args!(
        "Lakelet {}. End each statement with a semicolon; .help says more.",
        env!("CARGO_PKG_VERSION")
    ));
    runner.signals.survive_ctrl_c();
    let mut editor = Editor::new(runner, data_dir)?;
    while let Some(entry) = editor.read()? {
        runner.signals.survive_ctrl_c();
        let outcome = match ShellCommand::parse(&entry) {
            Some(Ok(ShellCommand::Quit)) => break,
            Some(Ok(command)) => obey(command, runner, &mut output),
            Some(Err(error)) => Err(error.into()),
            None => (runner.session.split(&entry).complete.into_iter())
                .try_for_each(|statement| runner.run(statement, &mut output)),
        };
        match outcome {
            // On a line of its own, after the terminal's `^C`.
            Err(Stop::Interrupted(_)) => say("\nCancelled."),
            Err(failure @ Stop::Failed(..)) => drop(failure.report()),
            outcome => outcome?,
        }
        runner.signals.survive_ctrl_c();
    }
    Ok(())
}

fn obey(command: ShellCommand, runner: &Runner, output: &mut Output) -> Outcome {
    match command {
        ShellCommand::Quit => {}
        ShellCommand::Help => say(HELP),
        ShellCommand::Timer(is_on) => runner.timing.set(is_on),
        ShellCommand::Format(format) => output.set_format(format),
        ShellCommand::MaxRows(rows) => output.set_fitted_rows(rows),
        ShellCommand::Tables => runner.run("SHOW TABLES", output)?,
        ShellCommand::Read(file) => {
            for script in Script::open_all(&[Source::File(file)])? {
                script.for_each_statement(
                    |text| runner.session.split(text),
                    |statement| runner.run(statement, output),
                )?;
            }
        }
    }
    Ok(())
}
