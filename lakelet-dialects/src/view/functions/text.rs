//! Functions of strings.

use std::sync::Arc;

use datafusion::arrow::array::StringArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::functions::expr_fn as ours;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use lakelet_core::Result;

use super::{Call, count};
use crate::view::dialect::Dialect::{self, Hive, Spark, Trino};
use crate::view::kernel::{integers, kernel, map_text, texts};
use crate::view::operators::convert;
use crate::view::value::Kind::{Binary, Integer, Null, Text};
use crate::view::value::Value;

/// What Java's `Character.isWhitespace` accepts, and so Trino trims.
const WHITESPACE: &str = " \t\n\u{b}\u{c}\r\u{1c}\u{1d}\u{1e}\u{1f}\u{1680}\u{2000}\u{2001}\u{2002}\
    \u{2003}\u{2004}\u{2005}\u{2006}\u{2008}\u{2009}\u{200a}\u{2028}\u{2029}\u{205f}\u{3000}";

pub(super) fn translate(call: &Call<'_>) -> Result<Option<Value>> {
    let rules = call.rules;
    let dialect = call.rules.dialect;
    let text = |expr| Value::new(expr, DataType::Utf8);
    let as_text = |position: usize| convert(rules, &call.args[position], &DataType::Utf8);
    let all_as_text = || (0..call.args.len()).map(|position| Ok(as_text(position)?.expr));
    let is_filled = |position| call.text(position).is_some_and(|text| !text.is_empty());
    let is_count = |position| call.integer(position).is_some_and(|count| count >= 0);
    let value = match (call.name, call.kinds, dialect) {
        ("concat" | "||", [_, ..], _) if !call.kinds.iter().any(|kind| kind.is_nested()) => {
            let parts = all_as_text().collect::<Result<Vec<Expr>>>()?.into_iter();
            // Unlike DataFusion's `concat`, its operator gives NULL for a NULL.
            let joined =
                parts.reduce(|left, right| binary_expr(left, Operator::StringConcat, right));
            text(joined.unwrap_or_default())
        }
        ("concat_ws", [Text, _, ..], _) if !call.kinds.iter().any(|kind| kind.is_nested()) => text(
            ours::concat_ws(call.expr(0), all_as_text().skip(1).collect::<Result<_>>()?),
        ),
        ("upper", [Text], Trino) => map_text("trino_upper", &call.args[0], |text| {
            let single = |c: char| match c.to_uppercase() {
                mut upper if upper.len() == 1 => upper.next(),
                _ => None,
            };
            Ok(Some(text.chars().map(|c| single(c).unwrap_or(c)).collect()))
        }),
        ("lower", [Text], Trino) => map_text("trino_lower", &call.args[0], |text| {
            let lower = text.chars().filter_map(|c| c.to_lowercase().next());
            Ok(Some(lower.collect()))
        }),
        ("upper" | "ucase", [Text], Hive | Spark) => text(ours::upper(call.expr(0))),
        ("lower" | "lcase", [Text], Hive | Spark) => text(ours::lower(call.expr(0))),
        ("length", [Text], _)
        | ("length" | "char_length" | "character_length", [Text | Integer], Hive | Spark) => {
            count(rules, ours::character_length(as_text(0)?.expr))
        }
        ("TRIM" | "LTRIM" | "RTRIM", [Text] | [Text, Text], _)
        | ("trim" | "ltrim" | "rtrim", [Text], _)
        | ("trim" | "ltrim" | "rtrim", [Text, Text], Trino) => {
            let blanks = lit(if dialect == Trino { WHITESPACE } else { " " });
            let trimmed = call.args.get(1).map_or(blanks, |set| set.expr.clone());
            let trim = match call.name.to_lowercase().as_str() {
                "ltrim" => ours::ltrim,
                "rtrim" => ours::rtrim,
                _ => ours::btrim,
            };
            text(trim(vec![call.expr(0), trimmed]))
        }
        ("substr" | "substring", [_, Integer] | [_, Integer, Integer], _)
            if call.kinds[0] != Binary =>
        {
            let whole = Value::literal(i64::from(i32::MAX));
            let length = call.args.get(2).unwrap_or(&whole);
            let operands = [&as_text(0)?, &call.args[1], length];
            let name = rules.name("substr");
            kernel(name, DataType::Utf8, operands, move |arrays| {
                let texts = texts(&arrays[0])?;
                let starts = integers(&arrays[1])?;
                let lengths = integers(&arrays[2])?;
                let rows = texts.iter().zip(&starts).zip(&lengths);
                let parts = rows.map(|((text, start), length)| {
                    Some(substring(text?, start?, length?, dialect))
                });
                Ok(Arc::new(parts.collect::<StringArray>()))
            })
        }
        ("left", [Text, Integer], Spark) if is_count(1) => {
            text(ours::left(call.expr(0), call.expr(1)))
        }
        ("right", [Text, Integer], Spark) if is_count(1) => {
            text(ours::right(call.expr(0), call.expr(1)))
        }
        ("lpad" | "rpad", [Text | Integer, Integer, Text], _) if is_count(1) && is_filled(2) => {
            let is_left = call.name == "lpad";
            let pad = if is_left { ours::lpad } else { ours::rpad };
            let length = call.args[1].clone().widened(&DataType::Int64).expr;
            text(pad(vec![as_text(0)?.expr, length, call.expr(2)]))
        }
        ("replace", [Text, Text, Text], _) | ("replace", [Text, Text], Spark | Trino)
            if is_filled(1) =>
        {
            let with = call.args.get(2).map_or(lit(""), |with| with.expr.clone());
            text(ours::replace(call.expr(0), call.expr(1), with))
        }
        ("reverse", [Text], _) => text(ours::reverse(call.expr(0))),
        ("instr", [Text, Text], Hive | Spark) | ("strpos", [Text, Text], Trino) => {
            count(rules, ours::strpos(call.expr(0), call.expr(1)))
        }
        ("locate", [Text, Text], _) => count(rules, ours::strpos(call.expr(1), call.expr(0))),
        ("startswith", [Text, Text], Spark) | ("starts_with", [Text, Text], Trino) => {
            Value::boolean(ours::starts_with(call.expr(0), call.expr(1)))
        }
        ("endswith", [Text, Text], Spark) => {
            Value::boolean(ours::ends_with(call.expr(0), call.expr(1)))
        }
        ("md5", [Text | Null], Hive | Spark) => text(ours::md5(as_text(0)?.expr)),
        ("split_part", [Text, Text, Integer], Spark | Trino)
            if is_filled(1)
                && let Some(position @ 1..) = call.integer(2) =>
        {
            let separator = call.text(1).unwrap_or_default().to_owned();
            let name = rules.name(&format!("split_part_{position}_{separator:?}"));
            map_text(name, &call.args[0], move |text| {
                let part = text.split(&separator).nth(position as usize - 1);
                Ok(part.or((dialect == Spark).then_some("")).map(str::to_owned))
            })
        }
        _ => return Ok(None),
    };
    Ok(Some(value))
}

/// A negative start counts from the end.
fn substring(text: &str, start: i64, length: i64, dialect: Dialect) -> &str {
    let first = match start {
        0 if dialect == Trino => return "",
        0.. => (start - 1).max(0),
        _ => text.chars().count() as i64 + start,
    };
    // Only Spark lets the range begin before the text does.
    if first < 0 && dialect != Spark {
        return "";
    }
    let offset = |position: i64| {
        let found = text.char_indices().nth(position.max(0) as usize);
        found.map_or(text.len(), |(offset, _)| offset)
    };
    &text[offset(first)..offset(first.saturating_add(length.max(0)))]
}
