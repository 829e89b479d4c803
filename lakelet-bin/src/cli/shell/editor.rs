//! Reads entries from the terminal, and keeps their history.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use lakelet_core::{Error, ErrorKind, Result};
use lakelet_engine::split_statements;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::{FileHistory, History};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context, Helper};

use super::commands::{self, ShellCommand};
use super::{completion, highlighting};
use crate::cli::runner::Runner;
use crate::cli::say;
use crate::cli::secrecy::may_hold_secret;

const HISTORY_SIZE: usize = 1000;

/// Colouring draws the whole entry again after each key.
const LONGEST_COLOURED: usize = 20_000;

pub(super) struct Editor<'a> {
    runner: &'a Runner,
    config: Config,
    history: FileHistory,
    history_file: Option<PathBuf>,
}

impl<'a> Editor<'a> {
    pub(super) fn new(runner: &'a Runner, data_dir: Option<&Path>) -> Result<Self> {
        let config = Config::builder()
            .behavior(Behavior::PreferTerm)
            .completion_type(CompletionType::List)
            .max_history_size(HISTORY_SIZE)
            .map_err(terminal_error)?
            .build();
        let mut history = FileHistory::with_config(&config);
        let history_file = data_dir.map(|folder| folder.join("history"));
        if let Some(file) = &history_file {
            // There is none at first, and a damaged one is no reason to refuse a shell.
            let _ = history.load(file);
        }
        Ok(Self {
            runner,
            config,
            history,
            history_file,
        })
    }

    /// Reads up to the end of a statement. `None` at the end of the input.
    pub(super) fn read(&mut self) -> Result<Option<String>> {
        let prompt = match self.runner.session.current_schema() {
            (Some(catalog), schema) => format!("{catalog}.{schema}> "),
            (None, _) => "lakelet> ".into(),
        };
        // rustyline's editor takes SIGINT for as long as it lives, so none may outlive the reading.
        let history = std::mem::take(&mut self.history);
        let mut editor = rustyline::Editor::with_history(self.config.clone(), history)
            .map_err(terminal_error)?;
        editor.set_helper(Some(Assistant(self.runner)));
        let entry = loop {
            match editor.readline(&prompt) {
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    say("error: the input is not valid UTF-8");
                }
                Err(ReadlineError::Eof) => break None,
                entry => break Some(entry.map_err(terminal_error)?),
            }
        };
        self.history = std::mem::take(editor.history_mut());
        Ok(entry.inspect(|entry| self.remember(entry)))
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
            let file = file.display();
            say(format_args!("History is not saved to {file}: {error}"));
            self.history_file = None;
        }
    }
}

fn terminal_error(error: ReadlineError) -> Error {
    Error::new(ErrorKind::Io, error).context("cannot read from the terminal")
}

struct Assistant<'a>(&'a Runner);

impl Validator for Assistant<'_> {
    /// Makes Enter start a new line until the statement has ended. Reading each line apart would
    /// lose those that a paste has already sent.
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let entry = context.input();
        if ShellCommand::parse(entry).is_some() || split_statements(entry).rest.is_empty() {
            return Ok(ValidationResult::Valid(None));
        }
        Ok(ValidationResult::Incomplete)
    }
}

impl Completer for Assistant<'_> {
    type Candidate = Pair;

    fn complete(
        &self,
        entry: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let (start, words) = match &entry[..cursor] {
            typed if typed.starts_with(".read ") => {
                return FilenameCompleter::new().complete_path(entry, cursor);
            }
            typed if typed.starts_with('.') => {
                let names = commands::NAMES.into_iter();
                let names = names.filter(|name| name.starts_with(typed));
                (0, names.map(str::to_owned).collect())
            }
            _ => {
                let found = completion::candidates(&self.0.session, entry, cursor);
                let found = self.0.wait(async { Ok::<_, Error>(found.await) });
                // Opening a table may leave notices, which belong to no statement.
                self.0.session.take_notices();
                found.unwrap_or_default()
            }
        };
        let pair = |word: String| Pair {
            display: word.clone(),
            replacement: word,
        };
        Ok((start, words.into_iter().map(pair).collect()))
    }
}

impl Highlighter for Assistant<'_> {
    fn highlight<'l>(&self, entry: &'l str, cursor: usize) -> Cow<'l, str> {
        if self.highlight_char(entry, cursor, CmdKind::Other) {
            return highlighting::coloured(entry).into();
        }
        entry.into()
    }

    fn highlight_char(&self, entry: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
            && console::colors_enabled_stderr()
            && entry.len() <= LONGEST_COLOURED
            && !entry.starts_with('.')
    }
}

impl Hinter for Assistant<'_> {
    type Hint = String;
}

impl Helper for Assistant<'_> {}
