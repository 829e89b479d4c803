//! The DEFAULT clauses of Spark's columns, which its schema holds as SQL.

use std::collections::HashMap;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::dialect::DatabricksDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use lakelet_core::metastore::{TableRecord, spark_schema_json};
use lakelet_core::{Error, Result};
use serde_json::Value;

use crate::file_format::FileFormat;

const OF_OLD_ROWS: &str = "EXISTS_DEFAULT";
const OF_NEW_ROWS: &str = "CURRENT_DEFAULT";

/// The metadata of each column, by its name in lower case.
#[derive(Debug, Default)]
pub(crate) struct Defaults(HashMap<String, Value>);

impl Defaults {
    pub(crate) fn of(record: &TableRecord) -> Self {
        let json = spark_schema_json(record).unwrap_or_default();
        let schema: Value = serde_json::from_str(&json).unwrap_or_default();
        let fields = schema["fields"].as_array().into_iter().flatten();
        let named = |field: &Value| {
            let name = field["name"].as_str()?;
            Some((name.to_lowercase(), field["metadata"].clone()))
        };
        Self(fields.filter_map(named).collect())
    }

    /// The column's value in the files that were written before it was added.
    pub(crate) fn of_old_rows(&self, column: &str, zone: &str) -> Result<ScalarValue> {
        self.value(column, OF_OLD_ROWS, zone)
    }

    /// Fails if those files cannot be given that value.
    pub(crate) fn check_old_rows(&self, column: &str, format: FileFormat) -> Result<()> {
        let has_lines = [FileFormat::Csv, FileFormat::Json, FileFormat::Text].contains(&format);
        if !self.of_old_rows(column, "UTC")?.is_null() && has_lines {
            return Err(Error::unsupported(
                "a DEFAULT is not supported in a table of text files",
            ));
        }
        Ok(())
    }

    /// Its value where an INSERT leaves it out.
    pub(crate) fn of_new_rows(&self, column: &str, zone: &str) -> Result<ScalarValue> {
        self.value(column, OF_NEW_ROWS, zone)
    }

    fn value(&self, column: &str, key: &str, zone: &str) -> Result<ScalarValue> {
        let metadata = self.0.get(&column.to_lowercase());
        let Some(sql) = metadata.and_then(|metadata| metadata[key].as_str()) else {
            return Ok(ScalarValue::Null);
        };
        let bare = without_cast(sql).filter(|_| key == OF_OLD_ROWS);
        constant(bare.unwrap_or(sql), zone).ok_or_else(|| {
            Error::unsupported(format!("its DEFAULT {sql:.100} is not a plain constant"))
        })
    }
}

/// Spark works the value of old rows out, and casts it to the column's type if it has another.
fn without_cast(sql: &str) -> Option<&str> {
    let (value, _) = sql.strip_prefix("CAST(")?.rsplit_once(" AS ")?;
    Some(value)
}

fn constant(sql: &str, zone: &str) -> Option<ScalarValue> {
    // Spark has escapes of its own.
    if sql.contains('\\') {
        return None;
    }
    let mut tokens = Tokenizer::new(&DatabricksDialect, sql).tokenize().ok()?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let is = |token: &Token, word: &str| token.to_string().eq_ignore_ascii_case(word);
    match tokens.as_slice() {
        [null] if is(null, "null") => Some(ScalarValue::Null),
        [cast, Token::LParen, null, _, .., Token::RParen]
            if is(cast, "cast") && is(null, "null") =>
        {
            Some(ScalarValue::Null)
        }
        [truth] if is(truth, "true") || is(truth, "false") => Some(is(truth, "true").into()),
        [Token::SingleQuotedString(text)] if !text.contains('\'') => Some(text.as_str().into()),
        [Token::Word(kind), Token::SingleQuotedString(text)] => {
            let data_type = match kind.value.to_lowercase().as_str() {
                "date" => DataType::Date32,
                "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())),
                "timestamp_ntz" => DataType::Timestamp(TimeUnit::Microsecond, None),
                _ => return None,
            };
            ScalarValue::from(text.as_str()).cast_to(&data_type).ok()
        }
        _ => number(sql.trim()),
    }
}

/// As text, which keeps every digit for the column's type. A suffix gives a literal's own type.
fn number(sql: &str) -> Option<ScalarValue> {
    let digits =
        sql.trim_end_matches(|letter: char| "YSLFDB".contains(letter.to_ascii_uppercase()));
    let is_number = digits.parse::<f64>().is_ok_and(f64::is_finite);
    is_number.then(|| digits.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_constants_are_read() {
        for (sql, expected) in [
            ("42", Some("42".into())),
            ("-7L", Some("-7".into())),
            ("1.50BD", Some("1.50".into())),
            ("'a b'", Some("a b".into())),
            ("TRUE", Some(true.into())),
            ("CAST(NULL AS DECIMAL(9,2))", Some(ScalarValue::Null)),
            ("DATE '1970-01-03'", Some(ScalarValue::Date32(Some(2)))),
            ("'a' || 'b'", None),
            ("'it\\'s'", None),
            ("1 + 1", None),
            ("current_date()", None),
            (
                "TIMESTAMP '1970-01-01 09:00:00'",
                Some(ScalarValue::TimestampMicrosecond(Some(0), None)),
            ),
        ] {
            assert_eq!(constant(sql, "Asia/Tokyo"), expected, "{sql}");
        }
    }
}
