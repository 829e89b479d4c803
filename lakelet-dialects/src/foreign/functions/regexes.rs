//! Regular expressions, as Java reads them.

use std::ops::Range;
use std::sync::Arc;

use fancy_regex::{Captures, Regex};
use lakelet_core::ErrorKind;

use super::prelude::*;

pub(super) const FUNCTIONS: &[Function] = &[
    built(HIVE_SPARK, "rlike, regexp", "text text", |c| {
        checked(c, Boolean, is_match)
    }),
    built(SPARK_TRINO, "regexp_like", "text text", |c| {
        checked(c, Boolean, is_match)
    }),
    built(ALL, "regexp_extract", "text text integer?", |c| {
        checked(c, Text, |r| {
            let regex = regex(r)?;
            match matches(&regex, r.text(0)).next().transpose()? {
                Some(found) => group(r, &found),
                None => ok((!r.is(Dialect::Trino)).then_some("")),
            }
        })
    }),
    built(
        SPARK_TRINO,
        "regexp_extract_all",
        "text text integer?",
        |c| {
            checked(c, Texts, |r| {
                matches(&*regex(r)?, r.text(0))
                    .map(|found| group(r, &found?))
                    .collect()
            })
        },
    ),
    built(SPARK, "regexp_substr", "text text", |c| {
        checked(c, Text, |r| {
            ok(first(r, 0)?
                .map(|found| &r.text(0)[found])
                .filter(|part| !part.is_empty()))
        })
    }),
    built(SPARK_TRINO, "regexp_count", "text text", |c| {
        checked(c, Count, |r| {
            ok(matches(&*regex(r)?, r.text(0))
                .try_fold(0_i64, |count, found| found.map(|_| count + 1))?)
        })
    }),
    built(SPARK, "regexp_instr", "text text", |c| {
        checked(c, Int, |r| {
            ok(first(r, 0)?.map_or(0, |found| {
                r.text(0)[..found.start].encode_utf16().count() + 1
            }))
        })
    }),
    built(TRINO, "regexp_position", "text text integer?", |c| {
        checked(c, Int, |r| {
            let skipped = usize::try_from(r.int_or(2, 1).saturating_sub(1))
                .map_err(|_| r.invalid("counts from 1"))?;
            let from = super::text_parts::characters(r.text(0), 0..skipped).len();
            ok(first(r, from)?
                .filter(|_| skipped <= r.text(0).chars().count())
                .map_or(-1, |found| {
                    r.text(0)[..found.start].chars().count() as i64 + 1
                }))
        })
    }),
    built(ALL, "regexp_replace", "text text text", |c| {
        checked(c, Text, replace)
    }),
    built(TRINO, "regexp_replace", "text text", |c| {
        checked(c, Text, replace)
    }),
    built(HIVE_SPARK, "split", "text text integer?", |c| {
        checked(c, Texts, |r| {
            let most = usize::try_from(r.int(2))
                .ok()
                .filter(|most| *most > 0)
                .unwrap_or(usize::MAX);
            match r.text(1) {
                "" if r.is(Dialect::Hive) || most != usize::MAX => {
                    Err(r.unusual("an empty pattern"))
                }
                "" if !r.text(0).is_empty() => Ok(r.text(0).split_inclusive(|_| true).collect()),
                _ => Ok(split(r, &*regex(r)?, r.text(0), most)?
                    .into_iter()
                    .collect()),
            }
        })
    }),
    built(TRINO, "regexp_split", "text text", |c| {
        checked(c, Texts, |r| {
            Ok(split(r, &*regex(r)?, r.text(0), usize::MAX)?
                .into_iter()
                .collect())
        })
    }),
    rows(
        HIVE_SPARK,
        "str_to_map",
        "text text? text?",
        Of(|_| map_type(DataType::Utf8, DataType::Utf8)),
        |r| {
            let [between, within] = [(1, ","), (2, ":")].map(|(position, default)| {
                r.compiled(r.text_or(position, default), |pattern| {
                    compile(pattern, r.rules.dialect)
                })
            });
            let (between, within) = (between?, within?);
            let entry = |entry| {
                split(r, &within, entry, 2)
                    .map(|parts| Datum::pair(parts[0], parts.get(1).copied()))
            };
            split(r, &between, r.text(0), usize::MAX)?
                .into_iter()
                .map(entry)
                .collect()
        },
    ),
];

/// A constant pattern that has no translation is refused before any row is read.
fn checked(call: &Call<'_>, gives: Gives, body: fn(&Row<'_>) -> Result<Datum>) -> Result<Value> {
    call.args[1]
        .as_text()
        .map(|pattern| compile(pattern, call.rules.dialect))
        .transpose()?;
    Ok(call.rows("", call.type_of(gives), &call.args, body))
}

fn regex(row: &Row<'_>) -> Result<Arc<Regex>> {
    row.compiled(row.text(1), |pattern| compile(pattern, row.rules.dialect))
}

fn too_slow(error: fancy_regex::Error) -> Error {
    Error::new(ErrorKind::LimitExceeded, error).context("a regular expression takes too many steps")
}

fn is_match(row: &Row<'_>) -> Result<Datum> {
    ok(regex(row)?.is_match(row.text(0)).map_err(too_slow)?)
}

fn first(row: &Row<'_>, from: usize) -> Result<Option<Range<usize>>> {
    Ok(regex(row)?
        .find_from_pos(row.text(0), from)
        .map_err(too_slow)?
        .map(|found| found.range()))
}

fn span(found: &Captures<'_>) -> Range<usize> {
    found.get(0).map_or(0..0, |whole| whole.range())
}

/// Unlike Rust, Java finds an empty match right after another match.
fn matches<'t>(regex: &Regex, text: &'t str) -> impl Iterator<Item = Result<Captures<'t>>> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let found = regex
            .captures_from_pos(text, next.take()?)
            .map_err(too_slow)
            .transpose()?;
        if let Ok(Range { start, end }) = found.as_ref().map(span) {
            next = if start < end {
                Some(end)
            } else {
                text[end..]
                    .chars()
                    .next()
                    .map(|skipped| end + skipped.len_utf8())
            };
        }
        Some(found)
    })
}

fn group(row: &Row<'_>, found: &Captures<'_>) -> Result<Datum> {
    let number = usize::try_from(row.int_or(2, i64::from(!row.is(Dialect::Trino))))
        .ok()
        .filter(|number| *number < found.len());
    let part =
        found.get(number.ok_or_else(|| row.invalid("names a group that its pattern lacks"))?);
    ok(part
        .map(|part| part.as_str())
        .or(row.is(Dialect::Spark).then_some("")))
}

fn replace(row: &Row<'_>) -> Result<Datum> {
    let (text, regex) = (row.text(0), regex(row)?);
    let (mut result, mut copied) = (String::new(), 0);
    for found in matches(&regex, text) {
        let found = found?;
        result += &text[copied..span(&found).start];
        copied = span(&found).end;
        let before = result.len();
        expand(row.text(2), &found, &mut result)
            .ok_or_else(|| row.invalid("has a `$` or a backslash that stands for nothing"))?;
        row.allow((result.len() - before) as i64, 1)?;
    }
    ok(result + &text[copied..])
}

fn expand(mut replacement: &str, found: &Captures<'_>, result: &mut String) -> Option<()> {
    while let Some(at) = replacement.find(['\\', '$']) {
        *result += &replacement[..at];
        let after = &replacement[at + 1..];
        let (part, length) = if replacement[at..].starts_with('\\') {
            let length = after.chars().next()?.len_utf8();
            (&after[..length], length)
        } else if let Some((name, _)) = after
            .strip_prefix('{')
            .and_then(|named| named.split_once('}'))
        {
            (
                found.name(name).map_or("", |part| part.as_str()),
                name.len() + 2,
            )
        } else {
            // The longest run of digits that is the number of a group.
            let mut lengths = (1..=after.bytes().take_while(u8::is_ascii_digit).count()).rev();
            let (number, length) = lengths.find_map(|length| {
                Some((
                    after[..length]
                        .parse()
                        .ok()
                        .filter(|number| *number < found.len())?,
                    length,
                ))
            })?;
            (found.get(number).map_or("", |part| part.as_str()), length)
        };
        *result += part;
        replacement = &after[length..];
    }
    *result += replacement;
    Some(())
}

/// In Java, an empty match at the start makes no part.
fn split<'t>(row: &Row<'_>, regex: &Regex, text: &'t str, most: usize) -> Result<Vec<&'t str>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for found in matches(regex, text) {
        let found = span(&found?);
        if parts.len() + 1 == most {
            break;
        }
        if found.end > 0 || row.is(Dialect::Trino) {
            parts.push(&text[start..found.start]);
            start = found.end;
        }
    }
    parts.push(&text[start..]);
    Ok(parts)
}

fn compile(pattern: &str, dialect: Dialect) -> Result<Regex> {
    let regex = rewrite(pattern, dialect == Dialect::Trino).and_then(|ours| Regex::new(&ours).ok());
    regex.ok_or_else(|| untranslatable(format!("the regular expression '{pattern}'")))
}

/// The same pattern in the syntax of `fancy_regex`, if it holds only what is known here.
fn rewrite(pattern: &str, is_trino: bool) -> Option<String> {
    // Trino's only line break is `\n`.
    let breaks = if is_trino {
        r"\n"
    } else {
        r"\n\r\x{85}\x{2028}\x{2029}"
    };
    let flags = pattern
        .strip_prefix("(?")
        .and_then(|rest| rest.split_once(')'))
        .filter(|(flags, _)| flags.chars().all(|flag| "is".contains(flag)));
    let (flags, pattern) = flags.unwrap_or(("", pattern));
    // Java folds the case only of ASCII letters.
    if flags.contains('i') && !is_trino && !pattern.is_ascii() {
        return None;
    }
    let mut ours = if flags.is_empty() {
        String::new()
    } else {
        format!("(?{flags})")
    };
    let mut in_class = false;
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        match (character, in_class) {
            ('\\', _) => match rest.next()? {
                class @ ('d' | 'D' | 's' | 'S' | 'w' | 'W') => {
                    let members = match class.to_ascii_lowercase() {
                        'd' => "0-9",
                        's' => r" \t-\r",
                        _ => "0-9A-Za-z_",
                    };
                    ours.extend([
                        "[",
                        if class.is_uppercase() { "^" } else { "" },
                        members,
                        "]",
                    ]);
                }
                'p' | 'P'
                    if !["{L}", "{Lu}", "{Ll}", "{N}", "{Nd}", "{P}", "{Z}"]
                        .iter()
                        .any(|name| rest.as_str().starts_with(name)) =>
                {
                    return None;
                }
                same @ ('n' | 'r' | 't' | 'f' | 'x' | 'u' | 'p' | 'P') => ours.extend(['\\', same]),
                same @ ('b' | 'B' | 'A' | 'z' | '1'..='9') if !in_class => {
                    ours.extend(['\\', same])
                }
                'Q' => {
                    let (quoted, after) = rest
                        .as_str()
                        .split_once(r"\E")
                        .unwrap_or((rest.as_str(), ""));
                    ours += &regex::escape(quoted);
                    rest = after.chars();
                }
                sign if sign.is_ascii_punctuation() || sign == ' ' => {
                    ours += &regex::escape(&sign.to_string())
                }
                _ => return None,
            },
            ('[', true) => return None,
            ('&' | '~' | '-', true) if rest.as_str().starts_with(character) => return None,
            ('[', false) if rest.as_str().trim_start_matches('^').starts_with(']') => return None,
            ('[' | ']', _) => {
                in_class = character == '[';
                ours.push(character);
            }
            ('.', false) if !flags.contains('s') => ours.extend(["[^", breaks, "]"]),
            // It also matches before a last line break.
            ('$', false) => ours.extend([
                r"(?=(?:",
                if is_trino { "" } else { r"\r\n|" },
                "[",
                breaks,
                r"])?\z)",
            ]),
            ('(', false)
                if rest
                    .as_str()
                    .strip_prefix('?')
                    .is_some_and(|kind| !kind.starts_with([':', '=', '!', '<', '>'])) =>
            {
                return None;
            }
            _ => ours.push(character),
        }
    }
    Some(ours)
}
