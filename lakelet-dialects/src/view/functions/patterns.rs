//! LIKE, and regular expressions.

use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, ListBuilder, StringBuilder};
use datafusion::arrow::datatypes::DataType;
use lakelet_core::{Error, Result};
use regex::{NoExpand, Regex};

use super::Call;
use crate::view::dialect::Dialect::{self, Hive, Spark, Trino};
use crate::view::kernel::{kernel, map_text, texts};
use crate::view::operators::convert;
use crate::view::untranslatable;
use crate::view::value::Kind::{Date, Integer, Text};
use crate::view::value::Value;

pub(super) fn translate(call: &Call<'_>) -> Result<Option<Value>> {
    let dialect = call.rules.dialect;
    let pattern = call.text(1);
    let name = format!("{}_{:?}", call.name, pattern.unwrap_or_default());
    let name = call.rules.name(&name);
    let value = match (call.name, call.kinds, dialect, pattern) {
        ("LIKE", [Text | Integer | Date, Text] | [Text, Text, Text], _, _) => like(call)?,
        ("rlike" | "regexp_like", [Text, Text], _, Some(pattern)) => {
            let regex = compile(pattern, dialect, Use::Test)?;
            kernel(name, DataType::Boolean, &call.args[..1], move |arrays| {
                let texts = texts(&arrays[0])?;
                let found = texts.iter().map(|text| Some(regex.is_match(text?)));
                Ok(Arc::new(found.collect::<BooleanArray>()))
            })
        }
        ("regexp_extract", [Text, Text] | [Text, Text, Integer], _, Some(pattern))
            if let Some(group) = call
                .integer(2)
                .or((call.args.len() == 2).then_some((dialect != Trino).into())) =>
        {
            let regex = compile(pattern, dialect, Use::First)?;
            let group = usize::try_from(group).unwrap_or(usize::MAX);
            if group >= regex.captures_len() {
                return Ok(None);
            }
            map_text(format!("{name}_{group}"), &call.args[0], move |text| {
                let part = match (regex.captures(text), dialect) {
                    (None, Hive | Spark) => Some(""),
                    (found, _) => (found.and_then(|found| found.get(group)))
                        .map(|part| part.as_str())
                        .or((dialect == Spark).then_some("")),
                };
                Ok(part.map(str::to_owned))
            })
        }
        ("regexp_replace", [Text, Text, Text] | [Text, Text], _, Some(pattern))
            if let Some(with) = call.text_or(2, "") =>
        {
            if with.contains(['$', '\\']) {
                return Err(untranslatable(format!("the replacement '{with}'")));
            }
            let regex = compile(pattern, dialect, Use::Every)?;
            let with = with.to_owned();
            map_text(format!("{name}_{with:?}"), &call.args[0], move |text| {
                Ok(Some(regex.replace_all(text, NoExpand(&with)).into_owned()))
            })
        }
        ("split", [Text, Text], _, Some(pattern)) if !pattern.is_empty() => {
            let quoted = regex::escape(pattern);
            let pattern = if dialect == Trino { &quoted } else { pattern };
            let regex = compile(pattern, dialect, Use::Every)?;
            let list = DataType::new_list(DataType::Utf8, true);
            kernel(name, list, &call.args[..1], move |arrays| {
                let mut lists = ListBuilder::new(StringBuilder::new());
                for text in &texts(&arrays[0])? {
                    lists.append_option(text.map(|text| regex.split(text).map(Some)));
                }
                Ok(Arc::new(lists.finish()))
            })
        }
        _ => return Ok(None),
    };
    Ok(Some(value))
}

/// In DataFusion a backslash always escapes, and nothing else does.
fn like(call: &Call<'_>) -> Result<Value> {
    let dialect = call.rules.dialect;
    let escape = match call.args.get(2) {
        Some(escape) => match escape.as_text().and_then(|text| text.parse().ok()) {
            None => return Err(untranslatable("an ESCAPE that is not one character")),
            chosen => chosen,
        },
        None => (dialect != Trino).then_some('\\'),
    };
    let name = call.rules.name(&format!("pattern_{escape:?}"));
    let pattern = map_text(name, &call.args[1], move |pattern| {
        let mut ours = String::new();
        let mut rest = pattern.chars().peekable();
        while let Some(character) = rest.next() {
            let is_escape = Some(character) == escape;
            let is_special =
                |next: &char| "%_".contains(*next) || (Some(*next) == escape && dialect != Hive);
            match rest.next_if(|next| is_escape && is_special(next)) {
                Some(special @ ('%' | '_' | '\\')) => ours.extend(['\\', special]),
                Some(plain) => ours.push(plain),
                None if is_escape && dialect != Hive => {
                    return Err(Error::invalid(format!(
                        "the pattern '{pattern}' has a stray escape"
                    )));
                }
                None if character == '\\' => ours.push_str("\\\\"),
                None => ours.push(character),
            }
        }
        Ok(Some(ours))
    });
    let text = convert(call.rules, &call.args[0], &DataType::Utf8)?;
    Ok(Value::boolean(text.expr.like(pattern.expr)))
}

/// Which matches of a regular expression count.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Test,
    First,
    Every,
}

fn compile(pattern: &str, dialect: Dialect, used: Use) -> Result<Regex> {
    let regex = rewrite(pattern, dialect, used).and_then(|ours| Regex::new(&ours).ok());
    // Java finds an empty match right after another match, and Rust does not.
    let regex = regex.filter(|regex| used != Use::Every || !regex.is_match(""));
    regex.ok_or_else(|| untranslatable(format!("the regular expression '{pattern}'")))
}

/// The same pattern in the syntax of the `regex` crate, if it holds only what is known here.
fn rewrite(pattern: &str, dialect: Dialect, used: Use) -> Option<String> {
    // Trino's classes cover Unicode, and its only line break is `\n`.
    let (line_breaks, last_break) = match dialect {
        Trino => (r"\n", r"\n"),
        _ => (
            r"\n\r\x{85}\x{2028}\x{2029}",
            r"\r\n|[\n\r\x{85}\x{2028}\x{2029}]",
        ),
    };
    let mut ours = String::new();
    let mut in_class = false;
    let mut after_repeat = false;
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        match (character, in_class) {
            ('\\', _) => match rest.next()? {
                class @ ('d' | 'D' | 's' | 'S') if dialect == Trino => ours.extend(['\\', class]),
                class @ ('d' | 'D' | 's' | 'S' | 'w' | 'W') if dialect != Trino => {
                    let members = match class.to_ascii_lowercase() {
                        'd' => "0-9",
                        's' => r" \t-\r",
                        _ => "0-9A-Za-z_",
                    };
                    let negation = if class.is_uppercase() { "^" } else { "" };
                    ours.extend(["[", negation, members, "]"]);
                }
                control @ ('n' | 'r' | 't') => ours.extend(['\\', control]),
                sign if sign.is_ascii_punctuation() => {
                    ours.push_str(&regex::escape(&sign.to_string()))
                }
                _ => return None,
            },
            ('[' | '&' | '~', true) => return None,
            ('-', true) if rest.as_str().starts_with('-') => return None,
            ('[', false) if rest.as_str().trim_start_matches('^').starts_with(']') => return None,
            ('[' | ']', _) => {
                in_class = character == '[';
                ours.push(character);
            }
            ('.', false) => ours.extend(["[^", line_breaks, "]"]),
            // Java's `$` also matches before a last line break, which this then takes along.
            ('$', false) if used == Use::Test && rest.as_str().is_empty() => {
                ours.extend(["(?:", last_break, r")?\z"]);
            }
            ('$', false) => return None,
            ('+', false) if after_repeat => return None,
            ('(', false) if rest.as_str().starts_with('?') && !rest.as_str().starts_with("?:") => {
                return None;
            }
            _ => ours.push(character),
        }
        after_repeat = !in_class && "*+?}".contains(character);
    }
    Some(ours)
}
