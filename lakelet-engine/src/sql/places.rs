//! Finds the part of a statement that an error is about.

use std::ops::Range;

use lakelet_core::{Error, ErrorKind, Place};

use super::keywords;
use super::lexer::{Kind, Lexer, Token};

/// Gives an error its [`Error::span`] in `sql`. A syntax error also says its line and column.
pub(crate) fn located(mut error: Error, sql: &str) -> Error {
    let tokens = || Vec::from_iter(Lexer::new(sql).map_while(Result::ok));
    let span = match error.place.take() {
        Some(Place::Name(name)) => span_of_name(&name, &tokens()),
        Some(Place::Offset(offset)) => {
            let tokens = tokens();
            let offset = sql.floor_char_boundary(offset);
            let index = tokens.partition_point(|token| token.span.end <= offset);
            if offset < sql.trim_end().trim_end_matches(';').trim_end().len() {
                let (line, column) = line_and_column(&sql[..offset]);
                *error.cause_mut() += &format!(" at line {line}, column {column}");
            }
            error = with_keyword_hint(error, &tokens[..tokens.len().min(index + 1)]);
            let token = tokens.get(index).filter(|token| token.span.start <= offset);
            Some(token.map_or(offset..offset, |token| token.span.clone()))
        }
        Some(Place::Span(_)) | None => None,
    };
    error.place = span.map(Place::Span);
    error
}

/// Rewords an error of sqlparser, and takes the place out of its message.
pub(super) fn of_parser(error: impl Into<Error>, sql: &str) -> Error {
    let mut error = error.into();
    if error.kind() != ErrorKind::Syntax {
        return error;
    }
    let message = error.cause_mut();
    let parts = message.rsplit_once(" at Line: ");
    let place = parts.and_then(|(words, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        let offset = offset_of(sql, line.parse().ok()?, column.parse().ok()?);
        Some((words.len(), offset))
    });
    let (length, offset) = place.unzip();
    message.truncate(length.unwrap_or(message.len()));
    let is_at_end = message.ends_with("found: EOF");
    if let Some((wanted, found)) = message.split_once(", found: ") {
        let found = match found {
            "EOF" => "the end of the statement".into(),
            _ if found.starts_with('\'') => "a string".into(),
            _ => format!("`{found:.60}`"),
        };
        let wanted = wanted.replacen("Expected:", "expected", 1);
        *message = format!("{wanted}, found {found}");
    }
    match offset.or(is_at_end.then_some(sql.len())) {
        Some(offset) => error.at(offset),
        None => error,
    }
}

/// Lines and columns count from 1, and columns count characters.
fn offset_of(sql: &str, line: usize, column: usize) -> usize {
    let before = sql.split_inclusive('\n').take(line.saturating_sub(1));
    let start: usize = before.map(str::len).sum();
    let character = sql[start..].char_indices().nth(column.saturating_sub(1));
    character.map_or(sql.len(), |(offset, _)| start + offset)
}

fn line_and_column(before: &str) -> (usize, usize) {
    let breaks = before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
    let line = before.rsplit(['\n', '\r']).next().unwrap_or_default();
    (breaks + 1, line.chars().count() + 1)
}

/// A parser takes a mistyped keyword for an alias, and may stumble only at the next token.
fn with_keyword_hint(error: Error, up_to_fault: &[Token<'_>]) -> Error {
    let last_two = up_to_fault.iter().rev().take(2);
    let mut words = last_two.filter(|token| token.kind == Kind::Word);
    match words.find_map(|word| keywords::mistyped_as(&word.value)) {
        Some(keyword) => error.with_help(format!("did you mean {keyword}?")),
        None => error,
    }
}

/// The first use of a name, other than where it is made an alias.
fn span_of_name(name: &str, tokens: &[Token<'_>]) -> Option<Range<usize>> {
    let parts = Vec::from_iter(name.split('.').flat_map(|part| [".", part]).skip(1));
    let spells = |token: &Token<'_>, text: &str| token.value.to_lowercase() == text.to_lowercase();
    let starts = (0..tokens.len()).filter(|at| *at == 0 || !spells(&tokens[at - 1], "as"));
    let mut found = starts.filter_map(|start| {
        let run = tokens.get(start..start + parts.len())?;
        let mut pairs = run.iter().zip(&parts);
        let is_name = pairs.all(|(token, part)| spells(token, part));
        is_name.then(|| (run[0].kind, run[0].span.start..run[run.len() - 1].span.end))
    });
    let first = found.clone().find(|(kind, _)| *kind != Kind::Text);
    first.or_else(|| found.next()).map(|(_, span)| span)
}
