//! Functions of regular expressions.

use std::iter;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, StringArray};
use datafusion::arrow::datatypes::DataType::{Boolean, Int64, Utf8};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::functions::regex as theirs;
use regex::{Captures, Match, Regex};

use super::call::{Call, Compiled, delegate, null_for_null};
use super::parameters::Parameter::{Printed, Text};
use super::scalar::Scalar;

pub(super) fn functions() -> Vec<Scalar> {
    let replace_parameters = [Printed, Text, Printed, Text];
    vec![
        Scalar::new("regexp_like", &[]).optional(&[Text, Text, Text], 2, Boolean, like),
        Scalar::new("regexp_replace", &[]).optional(&replace_parameters, 2, Utf8, replace),
        Scalar::over(theirs::regexp_count())
            .form(&[Text, Text], Int64, count)
            .otherwise(null_for_null),
        Scalar::over(theirs::regexp_instr())
            .form(&[Text, Text], Int64, position)
            .otherwise(delegate),
    ]
}

/// As in all three engines, `\d`, `\s` and `\w` are ASCII, and any punctuation may be escaped.
pub(super) fn compile(pattern: &str) -> Result<Regex> {
    let mut ours = String::new();
    let mut rest = pattern.chars().peekable();
    while let Some(character) = rest.next() {
        match rest.next_if(|_| character == '\\') {
            Some('d') => ours.push_str("[0-9]"),
            Some('D') => ours.push_str("[^0-9]"),
            Some('s') => ours.push_str(r"[\t-\r\x20]"),
            Some('S') => ours.push_str(r"[^\t-\r\x20]"),
            Some('w') => ours.push_str("[0-9A-Za-z_]"),
            Some('W') => ours.push_str("[^0-9A-Za-z_]"),
            Some(sign @ ('<' | '>')) => ours.push(sign),
            Some(escaped) => ours.extend(['\\', escaped]),
            None => ours.push(character),
        }
    }
    Regex::new(&ours).map_err(|error| {
        // The lines before the last draw the rewritten pattern.
        let error = error.to_string();
        let last_line = error.lines().last().unwrap_or_default();
        let cause = last_line.trim_start_matches("error: ");
        exec_datafusion_err!("the pattern '{pattern}' is not a regular expression: {cause}")
    })
}

/// The patterns at position 1, each with the flags of its row.
fn flagged_patterns(call: &Call, flags_at: usize) -> Result<StringArray> {
    let patterns = call.texts(1)?;
    let flags = call.texts(flags_at)?;
    let flagged = patterns.iter().zip(&flags).map(|(pattern, flags)| {
        let Some((pattern, flags)) = pattern.zip(flags) else {
            return Ok(None);
        };
        let mut modes = String::new();
        let mut pattern = pattern.to_owned();
        for flag in flags.chars() {
            match flag {
                'i' | 'm' | 's' | 'x' | 'R' | 'U' => modes.extend(['(', '?', flag, ')']),
                'c' => modes.push_str("(?-i)"),
                'n' | 'p' => modes.push_str("(?-s)"),
                'l' => pattern = regex::escape(&pattern),
                'g' if call.name == "regexp_replace" => {}
                _ => return exec_err!("{} has no flag '{flag}'", call.name),
            }
        }
        Ok(Some(modes + &pattern))
    });
    flagged.collect()
}

/// Calls `body` with each row, its text and its regular expression.
fn each_text<A, T>(
    call: &Call,
    flags_at: usize,
    compile: fn(&str) -> Result<Regex>,
    mut body: impl FnMut(usize, &str, &Regex) -> Result<T>,
) -> Result<ArrayRef>
where
    A: Array + FromIterator<Option<T>> + 'static,
{
    let texts = call.texts(0)?;
    let flagged = call
        .has(flags_at)
        .then(|| flagged_patterns(call, flags_at))
        .transpose()?;
    let patterns = call.texts(1)?;
    let mut compiled = Compiled::new();
    call.each_row::<A, _>(|row| {
        let pattern = flagged
            .as_ref()
            .map_or(patterns.value(row), |flagged| flagged.value(row));
        body(row, texts.value(row), compiled.get(pattern, compile)?)
    })
}

fn like(call: &Call) -> Result<ArrayRef> {
    // In Trino and Spark, a last `$` also matches before a last line break.
    let compile = |pattern: &str| match pattern.strip_suffix('$') {
        Some(start) if !start.ends_with('\\') => {
            compile(&format!(r"{start}\n?$")).or_else(|_| compile(pattern))
        }
        _ => compile(pattern),
    };
    each_text::<BooleanArray, _>(call, 2, compile, |_, text, regex| Ok(regex.is_match(text)))
}

fn count(call: &Call) -> Result<ArrayRef> {
    each_text::<Int64Array, _>(call, 2, compile, |_, text, regex| {
        Ok(matches_as_in_java(regex, text).count() as i64)
    })
}

fn position(call: &Call) -> Result<ArrayRef> {
    each_text::<Int64Array, _>(call, 2, compile, |_, text, regex| {
        let characters_before = |found: Match| text[..found.start()].chars().count() as i64;
        Ok(regex
            .find(text)
            .map_or(0, |found| characters_before(found) + 1))
    })
}

/// Unlike Rust, Java finds an empty match right after another match.
fn matches_as_in_java<'a>(regex: &'a Regex, text: &'a str) -> impl Iterator<Item = Captures<'a>> {
    let mut next = Some(0);
    iter::from_fn(move || {
        let groups = regex.captures_at(text, next?)?;
        let found = groups.get_match();
        next = if found.is_empty() {
            let skipped = text[found.end()..].chars().next();
            skipped.map(|skipped| found.end() + skipped.len_utf8())
        } else {
            Some(found.end())
        };
        Some(groups)
    })
}

/// DuckDB writes a group as `\1`, and replaces one match unless it has the flag `g`. Trino and Spark
/// write it as `$1`, and replace all. A call is DuckDB's unless it can only be meant for them.
fn replace(call: &Call) -> Result<ArrayRef> {
    let replacements = call.has(2).then(|| call.texts(2)).transpose()?;
    let flags = call.has(3).then(|| call.texts(3)).transpose()?;
    let mut bytes = 0;
    each_text::<StringArray, _>(call, 3, compile, |row, text, regex| {
        let written = replacements.as_ref().map(|texts| texts.value(row));
        let javas = match written {
            None => Some(Vec::new()),
            Some(written) if flags.is_none() && written.contains('$') => {
                java_replacement(written, regex)
            }
            Some(_) => None,
        };
        let (pieces, found): (_, Box<dyn Iterator<Item = Captures>>) = match javas {
            Some(pieces) => (Some(pieces), Box::new(matches_as_in_java(regex, text))),
            None => {
                let flags = flags.as_ref().map_or("", |flags| flags.value(row));
                let most = if flags.contains('g') { usize::MAX } else { 1 };
                let pieces = duckdb_replacement(written.unwrap_or_default(), regex);
                (pieces, Box::new(regex.captures_iter(text).take(most)))
            }
        };
        let Some(pieces) = pieces else {
            return Ok(text.to_owned());
        };
        let mut result = String::new();
        let mut copied = 0;
        for groups in found {
            result.push_str(&text[copied..groups.get_match().start()]);
            copied = groups.get_match().end();
            result.extend(pieces.iter().map(|piece| match piece {
                Piece::Text(text) => *text,
                Piece::Group(group) => groups.get(*group).map_or("", |part| part.as_str()),
            }));
            call.check_bytes((bytes + result.len()) as u128)?;
        }
        bytes += result.len();
        Ok(result + &text[copied..])
    })
}

enum Piece<'a> {
    Text(&'a str),
    Group(usize),
}

/// `None` if it is not valid, and DuckDB then replaces nothing.
fn duckdb_replacement<'a>(written: &'a str, regex: &Regex) -> Option<Vec<Piece<'a>>> {
    let mut pieces = Vec::new();
    let mut rest = written;
    while let Some((before, after)) = rest.split_once('\\') {
        let (escaped, after) = after.split_at_checked(1)?;
        pieces.push(Piece::Text(before));
        pieces.push(match escaped {
            "\\" => Piece::Text(escaped),
            digit => match digit.parse() {
                Ok(group) if group < regex.captures_len() => Piece::Group(group),
                _ => return None,
            },
        });
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    Some(pieces)
}

/// `None` if it is not valid in Java, as when a `$` names no group.
fn java_replacement<'a>(written: &'a str, regex: &Regex) -> Option<Vec<Piece<'a>>> {
    let mut pieces = Vec::new();
    let mut rest = written;
    while let Some(sign) = rest.find(['\\', '$']) {
        pieces.push(Piece::Text(&rest[..sign]));
        let after = &rest[sign + 1..];
        let (piece, length) = if rest[sign..].starts_with('\\') {
            let length = after.chars().next()?.len_utf8();
            (Piece::Text(&after[..length]), length)
        } else if let Some(named) = after.strip_prefix('{') {
            let name = named.split_once('}')?.0;
            let group = regex
                .capture_names()
                .position(|other| other == Some(name))?;
            (Piece::Group(group), name.len() + 2)
        } else {
            // The longest run of digits that is the number of a group.
            let digits = after.bytes().take_while(u8::is_ascii_digit).count();
            (1..=digits).rev().find_map(|length| {
                let group = after[..length].parse().ok()?;
                (group < regex.captures_len()).then_some((Piece::Group(group), length))
            })?
        };
        pieces.push(piece);
        rest = &after[length..];
    }
    pieces.push(Piece::Text(rest));
    Some(pieces)
}
