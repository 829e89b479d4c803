//! The entries that are not SQL.

use std::path::PathBuf;

use clap::ValueEnum;
use lakelet_core::{Error, Result};

use crate::cli::output::TextFormat;

pub(super) const NAMES: [&str; 7] = [
    ".format", ".help", ".maxrows", ".quit", ".read", ".tables", ".timer",
];

pub(super) const HELP: &str = "\
.format NAME     Show results as fitted, table, csv, tsv, json, jsonl or markdown
.maxrows N       Show at most N rows of a fitted table
.read FILE       Run the statements in a file
.tables          List the tables of the current schema
.timer on|off    Show each statement's time
.quit            Leave, as Ctrl-D does

Tab completes a word, Ctrl-R searches the history, and Ctrl-C stops a statement.
To look around: SHOW CATALOGS;  SHOW SCHEMAS;  USE name;  DESCRIBE name;";

const MOST_ROWS: usize = 100_000;

pub(super) enum ShellCommand {
    Quit,
    Help,
    Tables,
    Timer(bool),
    /// `None` fits tables to the terminal.
    Format(Option<TextFormat>),
    MaxRows(usize),
    Read(PathBuf),
}

impl ShellCommand {
    /// `None` for SQL.
    pub(super) fn parse(entry: &str) -> Option<Result<Self>> {
        let entry = entry.trim().trim_end_matches(';');
        let (name, value) = entry.split_once(char::is_whitespace).unwrap_or((entry, ""));
        let name = name.to_lowercase();
        let value = value.trim();
        let wants = |what: &str| Error::invalid(format!("{name} takes {what}"));
        Some(match (name.as_str(), value.to_lowercase().as_str()) {
            (".quit" | ".exit" | "quit" | "exit" | "\\q", "") => Ok(Self::Quit),
            (".help", _) | ("help", "") => Ok(Self::Help),
            (".tables", "") => Ok(Self::Tables),
            (".quit" | ".tables", _) => Err(wants("nothing more")),
            (".timer", "on" | "") => Ok(Self::Timer(true)),
            (".timer", "off") => Ok(Self::Timer(false)),
            (".timer", _) => Err(wants("on or off")),
            (".format" | ".mode", "fitted") => Ok(Self::Format(None)),
            (".format" | ".mode", format) => TextFormat::from_str(format, true)
                .map(|format| Self::Format(Some(format)))
                .map_err(|_| wants("fitted, table, csv, tsv, json, jsonl or markdown")),
            (".maxrows", rows) => (rows.parse().ok())
                .filter(|rows| (2..=MOST_ROWS).contains(rows))
                .map(Self::MaxRows)
                .ok_or_else(|| wants(&format!("a number from 2 to {MOST_ROWS}"))),
            (".read", "" | "-") => Err(wants("the path of a file")),
            (".read", _) => Ok(Self::Read(value.trim_matches(['\'', '"']).into())),
            _ if name.starts_with(['.', '\\']) => {
                Err(Error::invalid(format!("there is no command {name}"))
                    .with_help(".help lists them")
                    .suggesting(&name, NAMES))
            }
            _ => return None,
        })
    }
}
