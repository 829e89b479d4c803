//! Parses a type in DDL into the spelling that metastore records use.

use lakelet_core::types::{MAX_TYPE_DEPTH, is_field_name};
use lakelet_core::{Error, ErrorKind, Result};

use super::cursor::Cursor;
use super::lexer::Kind;

/// The types without arguments: what may be typed, longer phrases first, and what is stored.
const PLAIN_TYPES: [(&[&str], &str); 12] = [
    (&["boolean", "bool"], "boolean"),
    (&["tinyint"], "tinyint"),
    (&["smallint"], "smallint"),
    (&["int", "integer"], "int"),
    (&["bigint", "long"], "bigint"),
    (&["float", "real"], "float"),
    (&["double precision", "double"], "double"),
    (&["string", "text", "binary string"], "string"),
    (&["binary", "varbinary"], "binary"),
    (&["date"], "date"),
    (
        &[
            "timestamptz",
            "timestamp with local time zone",
            "timestamp with time zone",
        ],
        "timestamp with local time zone",
    ),
    (
        &["timestamp without time zone", "timestamp", "timestamp_ntz"],
        "timestamp",
    ),
];

pub(super) fn column_type(cursor: &mut Cursor<'_>) -> Result<String> {
    nested_type(cursor, 0)
}

fn nested_type(cursor: &mut Cursor<'_>, depth: usize) -> Result<String> {
    if depth > MAX_TYPE_DEPTH {
        let problem = format!("a type nests more than {MAX_TYPE_DEPTH} deep");
        return Err(Error::new(ErrorKind::LimitExceeded, problem));
    }
    if cursor.kind_at(1) == Some(Kind::Sign('(')) && cursor.take("timestamp") {
        return timestamp_with_precision(cursor);
    }
    if let Some((_, stored)) = PLAIN_TYPES.iter().find(|(typed, _)| cursor.take_any(typed)) {
        return Ok((*stored).to_owned());
    }
    let name = cursor.word_at(0);
    if name.is_empty() {
        return Err(cursor.expected("a type"));
    }
    cursor.take(&name);
    let inner = |cursor: &mut Cursor<'_>| nested_type(cursor, depth + 1);
    let keyword = name.to_uppercase();
    let wrong_arguments = |rule: &str| Err(Error::invalid(format!("{keyword} takes {rule}")));
    match name.as_str() {
        "array" => match cursor.list_between('<', '>', inner)?.as_slice() {
            [element] => Ok(format!("array<{element}>")),
            _ => wrong_arguments("one type"),
        },
        "map" => match cursor.list_between('<', '>', inner)?.as_slice() {
            [key, value] => Ok(format!("map<{key},{value}>")),
            _ => wrong_arguments("two types"),
        },
        "struct" => {
            let fields = cursor.list_between('<', '>', |cursor| {
                let field = cursor.name()?;
                if !is_field_name(&field) {
                    let problem = format!("a metastore cannot hold the field name `{field}`");
                    return Err(Error::invalid(problem));
                }
                cursor.take_sign(':');
                Ok(format!("{field}:{}", inner(cursor)?))
            })?;
            Ok(format!("struct<{}>", fields.join(",")))
        }
        "decimal" | "numeric" => match numbers(cursor)?.as_slice() {
            [] => Ok("decimal(10,0)".into()),
            [precision @ 1..=38] => Ok(format!("decimal({precision},0)")),
            [precision @ 1..=38, scale] if scale <= precision => {
                Ok(format!("decimal({precision},{scale})"))
            }
            _ => wrong_arguments("a precision from 1 to 38, and a scale that is no greater"),
        },
        "varchar" => match numbers(cursor)?.as_slice() {
            [] => Ok("string".into()),
            [length @ 1..=65_535] => Ok(format!("varchar({length})")),
            _ => wrong_arguments("a length from 1 to 65535"),
        },
        "char" => match numbers(cursor)?.as_slice() {
            [length @ 1..=255] => Ok(format!("char({length})")),
            _ => wrong_arguments("a length from 1 to 255"),
        },
        _ => {
            let plain = PLAIN_TYPES.iter().map(|(_, stored)| *stored);
            let known = plain.chain(["decimal", "varchar", "array", "map", "struct"]);
            let error = Error::unsupported(format!("type `{name}` is not supported"));
            Err(error.suggesting(&name, known))
        }
    }
}

/// Every timestamp column holds microseconds, and so at least what a precision up to 6 asks for.
fn timestamp_with_precision(cursor: &mut Cursor<'_>) -> Result<String> {
    if !matches!(numbers(cursor)?.as_slice(), [0..=6]) {
        return Err(Error::invalid(
            "TIMESTAMP takes a precision from 0 to 6, since a table holds microseconds",
        ));
    }
    if cursor.take_any(&["with local time zone", "with time zone"]) {
        return Ok("timestamp with local time zone".into());
    }
    cursor.take("without time zone");
    Ok("timestamp".into())
}

fn numbers(cursor: &mut Cursor<'_>) -> Result<Vec<u32>> {
    if cursor.kind_at(0) != Some(Kind::Sign('(')) {
        return Ok(Vec::new());
    }
    cursor.list(|cursor| {
        let digits = cursor.word_at(0);
        let number = digits.parse().map_err(|_| cursor.expected("a number"))?;
        cursor.take(&digits);
        Ok(number)
    })
}
