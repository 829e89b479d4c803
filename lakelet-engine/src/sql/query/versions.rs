//! The versions that a statement names, in AS OF and in `table_changes`.

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use lakelet_core::format::TableVersion;
use lakelet_core::operators::casts::Cast;
use lakelet_core::types::Kind;
use lakelet_core::{Error, Result};

use super::{AsOf, Query, surroundings};
use crate::catalog::TableName;
use crate::scope::Scope;
use crate::sql::cursor::Cursor;
use crate::sql::sources::Reading;

impl AsOf {
    /// The value that ends a statement.
    pub(in crate::sql) fn rest_of(cursor: &mut Cursor<'_>, by_time: bool) -> Result<Self> {
        let (value, _) = cursor.parse_rest(|sql| {
            let parse = |parser: &mut Parser<'_>| {
                let value = parser.parse_expr()?;
                parser.expect_token(&Token::EOF).map(|_| value)
            };
            Query::of_parts(sql, None, parse, |_| Default::default())
        })?;
        Ok(Self {
            table: String::new(),
            by_time,
            value,
        })
    }

    pub(in crate::sql) fn resolve(&self, scope: &Scope) -> Result<TableVersion> {
        version(&self.value, self.by_time, "AS OF", scope)
    }
}

/// From the arguments of `table_changes`.
pub(super) fn changes(arguments: &[Expr], scope: &Scope) -> Result<(TableName, Reading)> {
    let misuse = || {
        Error::invalid(
            "table_changes takes a table's name in single quotes, a version, and perhaps a last one",
        )
    };
    let ([name, first] | [name, first, _]) = arguments else {
        return Err(misuse());
    };
    let name = surroundings(scope)
        .constant(name)
        .ok()
        .flatten()
        .ok_or_else(misuse)?;
    let mut cursor =
        Cursor::new(name.try_as_str().flatten().ok_or_else(misuse)?).map_err(|_| misuse())?;
    let name = cursor
        .dotted_name()
        .ok()
        .filter(|_| cursor.at_end())
        .ok_or_else(misuse)?;
    let version = |value| version(value, false, "table_changes", scope);
    let changes = Some((version(first)?, arguments.get(2).map(version).transpose()?));
    Ok((
        scope.table(&name)?,
        Reading {
            changes,
            ..Reading::default()
        },
    ))
}

fn version(given: &Expr, by_time: bool, clause: &str, scope: &Scope) -> Result<TableVersion> {
    let bad_value = || {
        let wanted = if by_time {
            "a time"
        } else {
            "a whole number, or a name in single quotes"
        };
        Error::invalid(format!("{clause} needs {wanted}, not {given}"))
    };
    let value = surroundings(scope).constant(given);
    let value = value.ok().flatten().ok_or_else(bad_value)?;
    let name = value.try_as_str().flatten();
    if by_time {
        let time = instant(&value, scope.zone()).ok_or_else(bad_value)?;
        return Ok(TableVersion::Time(time));
    }
    match (name, value.cast_to(&DataType::Int64)) {
        (Some(name), _) => Ok(TableVersion::Name(name.to_owned())),
        (None, Ok(ScalarValue::Int64(Some(number)))) if value.data_type().is_integer() => {
            Ok(TableVersion::Number(number))
        }
        _ => Err(bad_value()),
    }
}

/// A time with no zone is in the session's.
fn instant(time: &ScalarValue, zone: &str) -> Option<DateTime<Utc>> {
    let kind = Kind::of(&time.data_type());
    let is_time = matches!(kind, Kind::Text | Kind::Date | Kind::Timestamp);
    let time = time.to_array().ok().filter(|_| is_time)?;
    let to = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into()));
    let time = Cast { tries: true, zone }.apply(&time, &to).ok()?;
    match ScalarValue::try_from_array(&time, 0).ok()? {
        ScalarValue::TimestampMicrosecond(micros, _) => DateTime::from_timestamp_micros(micros?),
        _ => None,
    }
}
