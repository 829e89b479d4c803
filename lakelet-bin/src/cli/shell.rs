//! The interactive shell.

use std::io;
use std::path::{Path, PathBuf};

use lakelet_core::{Error, ErrorKind, split_statements};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::{FileHistory, History};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, Config, Editor, Helper};

use super::output::Output;
use super::runner::Runner;
use super::{Outcome, Stop, say};

const HISTORY_SIZE: usize = 1000;
const HELP: &str = "\
End each statement with a semicolon. Ctrl-C cancels one; .quit or Ctrl-D leaves.
To look around: SHOW CATALOGS;  SHOW SCHEMAS;  USE name;  SHOW TABLES;  DESCRIBE name;";

pub(super) fn run(data_dir: Option<&Path>, runner: &Runner, mut output: Output) -> Outcome {
    say(format_args!("Lakelet {}", env!("CARGO_PKG_VERSION")));
    say(HELP);
    runner.signals.survive_ctrl_c();
    let mut terminal = Terminal::new(data_dir).map_err(terminal_error)?;
    while let Some(entry) = terminal.read(&prompt(runner)).map_err(terminal_error)? {
        match ShellCommand::parse(&entry) {
            Some(ShellCommand::Quit) => break,
            Some(ShellCommand::Help) => say(HELP),
            Some(ShellCommand::Unknown) => {
                say("error: the shell's only commands are .help and .quit");
            }
            None => {
                terminal.remember(&entry);
                run_entry(&entry, runner, &mut output)?;
            }
        }
    }
    Ok(())
}

/// Reports a failure, and fails only if the shell cannot go on.
fn run_entry(entry: &str, runner: &Runner, output: &mut Output) -> Outcome {
    runner.signals.survive_ctrl_c();
    let mut statements = split_statements(entry).complete.into_iter();
    match statements.try_for_each(|statement| runner.run(statement, output)) {
        // On a line of its own, after the terminal's `^C`.
        Err(Stop::Interrupted(_)) => say("\nCancelled."),
        Err(Stop::Failed(error)) => say(format_args!("error: {error}")),
        outcome => return outcome,
    }
    Ok(())
}

/// An entry that is not SQL.
enum ShellCommand {
    Quit,
    Help,
    Unknown,
}

impl ShellCommand {
    fn parse(entry: &str) -> Option<Self> {
        match entry.trim().trim_end_matches(';').to_lowercase().as_str() {
            ".quit" | ".exit" | "quit" | "exit" | "\\q" => Some(Self::Quit),
            ".help" | "help" => Some(Self::Help),
            other => other.starts_with(['.', '\\']).then_some(Self::Unknown),
        }
    }
}

fn prompt(runner: &Runner) -> String {
    match runner.session.current_schema() {
        (Some(catalog), schema) => format!("{catalog}.{schema}> "),
        (None, _) => "lakelet> ".into(),
    }
}

fn terminal_error(error: ReadlineError) -> Error {
    Error::new(ErrorKind::Io, error).context("cannot read from the terminal")
}

struct Terminal {
    config: Config,
    history: FileHistory,
    history_file: Option<PathBuf>,
}

impl Terminal {
    fn new(data_dir: Option<&Path>) -> rustyline::Result<Self> {
        let config = Config::builder()
            .behavior(Behavior::PreferTerm)
            .max_history_size(HISTORY_SIZE)?
            .build();
        let mut history = FileHistory::with_config(&config);
        let history_file = data_dir.map(|folder| folder.join("history"));
        if let Some(file) = &history_file {
            // There is none at first, and a damaged one is no reason to refuse a shell.
            let _ = history.load(file);
        }
        Ok(Self {
            config,
            history,
            history_file,
        })
    }

    /// Reads up to the end of a statement. `None` at the end of the input.
    fn read(&mut self, prompt: &str) -> rustyline::Result<Option<String>> {
        // An editor takes SIGINT for as long as it lives, so none may outlive the reading.
        let history = std::mem::take(&mut self.history);
        let mut editor = Editor::with_history(self.config.clone(), history)?;
        editor.set_helper(Some(UntilSemicolon));
        let entry = loop {
            match editor.readline(prompt) {
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    say("error: the input is not valid UTF-8");
                }
                Err(ReadlineError::Eof) => break None,
                entry => break Some(entry?),
            }
        };
        self.history = std::mem::take(editor.history_mut());
        Ok(entry)
    }

    fn remember(&mut self, entry: &str) {
        if may_hold_secret(entry) || self.history.add(entry).is_err() {
            return;
        }
        let Some(file) = &self.history_file else {
            return;
        };
        let folder = file.parent().map_or(Ok(()), std::fs::create_dir_all);
        let saved = folder.map_err(ReadlineError::from);
        if let Err(error) = saved.and_then(|()| self.history.append(file)) {
            say(format_args!(
                "History is not saved to {}: {error}",
                file.display()
            ));
            self.history_file = None;
        }
    }
}

/// Makes Enter start a new line until the statement has ended. Reading each line apart would lose
/// those that a paste has already sent.
struct UntilSemicolon;

impl Validator for UntilSemicolon {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let entry = context.input();
        let is_whole =
            ShellCommand::parse(entry).is_some() || split_statements(entry).rest.is_empty();
        Ok(if is_whole {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Completer for UntilSemicolon {
    type Candidate = String;
}

impl Hinter for UntilSemicolon {
    type Hint = String;
}

impl Highlighter for UntilSemicolon {}

impl Helper for UntilSemicolon {}

/// Goes by words and not by the grammar, since a mistyped CREATE SECRET holds a secret too.
fn may_hold_secret(entry: &str) -> bool {
    const WORDS: [&str; 5] = ["secret", "password", "token", "key_id", "access_key"];
    let entry = entry.to_lowercase();
    let has_password_in_uri = entry.split("://").skip(1).any(|rest| {
        let address = rest.split('\'').next().unwrap_or_default();
        address
            .split_once('@')
            .is_some_and(|(user, _)| user.contains(':'))
    });
    // Columns have such names too. A forgotten semicolon can hide a statement inside a query.
    let is_one_query = ["select", "with", "explain", "describe", "show"]
        .iter()
        .any(|start| entry.trim_start().starts_with(start))
        && split_statements(&entry).complete.len() == 1
        && !entry.contains("create")
        && !entry.contains("attach");
    has_password_in_uri || (!is_one_query && WORDS.iter().any(|word| entry.contains(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_stay_out_of_the_history() {
        for entry in [
            "CREATE SECRET s (TYPE s3, KEY_ID 'a', SECRET 'b');",
            "craete or replace\nSecret s (TYPE s3, SECRTE 'b');",
            "SELECT 1; /* now */ CREATE SECRET s (SECRET 'b');",
            "SELECT 1\nCREATE SECRET s (SECRET 'b');",
            "SELECT 1; -- CREATE SECRET s (SECRET 'b')",
            "ATTACH '' AS aws (TYPE glue, SESSION_TOKEN 'b');",
            "ATTACH 'thrift://ana:hu/sh@host:9083' AS h (TYPE hms);",
        ] {
            assert!(may_hold_secret(entry), "{entry}");
        }
        for entry in [
            "ATTACH 'thrift://host:9083' AS h (TYPE hms);",
            "SELECT token FROM words WHERE mail = 'a@b';",
            "COPY t TO 'abfs://container@account/t.csv';",
        ] {
            assert!(!may_hold_secret(entry), "{entry}");
        }
    }
}
