//! The interactive shell.

use std::path::{Path, PathBuf};

use lakelet_core::{Error, ErrorKind, split_statements};
use rustyline::error::ReadlineError;
use rustyline::history::{FileHistory, History};
use rustyline::{Behavior, Config, Editor};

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
        terminal.remember(&entry);
        runner.signals.survive_ctrl_c();
        let statements = split_statements(&entry).complete;
        let outcome = statements
            .into_iter()
            .try_for_each(|statement| runner.run(statement, &mut output));
        match outcome {
            Ok(()) => {}
            Err(Stop::ClosedPipe) => break,
            // On a line of its own, after the terminal's `^C`.
            Err(Stop::Interrupted(_)) => say("\nCancelled."),
            Err(stop) => drop(stop.report()),
        }
    }
    Ok(())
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

    /// Reads lines up to the end of a statement. `None` when the user leaves.
    fn read(&mut self, prompt: &str) -> rustyline::Result<Option<String>> {
        // An editor takes SIGINT for as long as it lives, so none may outlive the reading.
        let history = std::mem::take(&mut self.history);
        let mut editor = Editor::with_history(self.config.clone(), history)?;
        let entry = read_entry(&mut editor, prompt);
        self.history = std::mem::take(editor.history_mut());
        entry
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

fn read_entry(
    editor: &mut Editor<(), FileHistory>,
    prompt: &str,
) -> rustyline::Result<Option<String>> {
    let continuation = format!("{:>1$}", "...> ", prompt.chars().count());
    let mut entry = String::new();
    loop {
        let is_first = entry.is_empty();
        let line = match editor.readline(if is_first { prompt } else { &continuation }) {
            Ok(line) => line,
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Interrupted) => {
                entry.clear();
                continue;
            }
            Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                say("error: the input is not valid UTF-8");
                entry.clear();
                continue;
            }
            Err(error) => return Err(error),
        };
        match line.trim().trim_end_matches(';').to_lowercase().as_str() {
            ".quit" | ".exit" | "quit" | "exit" | "\\q" if is_first => return Ok(None),
            ".help" | "help" if is_first => say(HELP),
            word if is_first && word.starts_with(['.', '\\']) => {
                say("error: the shell's only commands are .help and .quit");
            }
            _ => {
                entry.push_str(&line);
                if split_statements(&entry).rest.is_empty() {
                    return Ok(Some(entry));
                }
                entry.push('\n');
            }
        }
    }
}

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
