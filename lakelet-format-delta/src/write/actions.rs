//! The lines of a log file.

use chrono::{DateTime, Datelike, NaiveDate, Utc};
use datafusion::common::ScalarValue;
use delta_kernel::Version;
use lakelet_core::storage::Location;
use lakelet_core::write::{WrittenFile, spell, spell_partition_value};
use lakelet_core::{Error, Result};
use serde_json::{Value, json};

use crate::schema::TableSchema;
use crate::uri;

pub(crate) fn commit_file(root: &Location, version: Version) -> Result<Location> {
    root.join(&format!("_delta_log/{version:020}.json"))
}

pub(crate) fn lines(actions: impl IntoIterator<Item = Value>) -> String {
    actions
        .into_iter()
        .map(|action| format!("{action}\n"))
        .collect()
}

/// Its id makes the file's bytes this commit's alone.
pub(crate) fn commit_info(operation: &str, parameters: Value) -> Value {
    json!({"commitInfo": {
        "timestamp": Utc::now().timestamp_millis(),
        "operation": operation,
        "operationParameters": parameters,
        "engineInfo": concat!("lakelet/", env!("CARGO_PKG_VERSION")),
        "txnId": uuid::Uuid::new_v4().to_string(),
    }})
}

pub(super) fn add(file: &WrittenFile, root: &Location, schema: &TableSchema) -> Result<Value> {
    let path = (file.location.relative_to(root))
        .ok_or_else(|| Error::internal("a file is outside its table"))?;
    Ok(json!({"add": {
        "path": uri::of_relative(path),
        "partitionValues": Value::from_iter(partition_values(schema, &file.partition)?),
        "size": file.size,
        "modificationTime": Utc::now().timestamp_millis(),
        "dataChange": true,
        "stats": statistics(file, schema),
    }}))
}

/// By physical name.
pub(super) fn partition_values(
    schema: &TableSchema,
    values: &[ScalarValue],
) -> Result<Vec<(String, Option<String>)>> {
    let pair = |(column, value): (&usize, &ScalarValue)| {
        let text = spell_partition_value(schema.arrow.field(*column).name(), value)?;
        let text = match value {
            // Spark would take a time without a zone to be in its session's.
            ScalarValue::TimestampMicrosecond(Some(micros), Some(_)) => {
                timestamp(*micros, "%Y-%m-%dT%H:%M:%S%.6fZ")
            }
            ScalarValue::TimestampMicrosecond(Some(micros), None) => {
                timestamp(*micros, "%Y-%m-%d %H:%M:%S%.6f")
            }
            _ => text,
        };
        Ok((schema.columns[*column].physical_name.clone(), text))
    };
    schema
        .partition_columns
        .iter()
        .zip(values)
        .map(pair)
        .collect()
}

/// As JSON, put together by hand so that decimals keep their digits.
fn statistics(file: &WrittenFile, schema: &TableSchema) -> String {
    let (mut least, mut greatest, mut nulls) = (Vec::new(), Vec::new(), Vec::new());
    for (column, bounds) in &file.bounds {
        let name = Value::from(schema.columns[*column].physical_name.as_str());
        let member = |text: String| format!("{name}:{text}");
        least.extend(bounds.min.as_ref().and_then(|it| bound(it, 0)).map(member));
        greatest.extend(
            bounds
                .max
                .as_ref()
                .and_then(|it| bound(it, 999))
                .map(member),
        );
        nulls.extend(bounds.nulls.map(|count| member(count.to_string())));
    }
    let [least, greatest, nulls] = [least, greatest, nulls].map(|members| members.join(","));
    format!(
        r#"{{"numRecords":{},"minValues":{{{least}}},"maxValues":{{{greatest}}},"nullCount":{{{nulls}}}}}"#,
        file.rows
    )
}

/// A timestamp is cut to milliseconds, after `slack` microseconds are added.
fn bound(value: &ScalarValue, slack: i64) -> Option<String> {
    let text = match value {
        ScalarValue::TimestampMicrosecond(Some(micros), zone) => {
            let text = timestamp(micros.checked_add(slack)?, "%Y-%m-%dT%H:%M:%S%.3f")?;
            text + if zone.is_some() { "Z" } else { "" }
        }
        ScalarValue::Date32(Some(days)) => {
            in_range(NaiveDate::from_epoch_days(*days)?)?.to_string()
        }
        ScalarValue::Utf8(text) => text.clone()?,
        // Trino reads a bound as a double, and would skip the file or fail on more digits.
        ScalarValue::Decimal128(Some(digits), ..) if digits.unsigned_abs() >= 10_u128.pow(15) => {
            return None;
        }
        number if number.data_type().is_numeric() => {
            let mut digits = String::new();
            return spell(&number.to_array().ok()?, 0, &mut digits)
                .ok()
                .map(|()| digits);
        }
        _ => return None,
    };
    Some(Value::from(text).to_string())
}

fn timestamp(micros: i64, pattern: &str) -> Option<String> {
    Some(
        in_range(DateTime::from_timestamp_micros(micros)?)?
            .format(pattern)
            .to_string(),
    )
}

/// Readers disagree on how to spell the other years.
fn in_range<T: Datelike>(day: T) -> Option<T> {
    (1..=9999).contains(&day.year()).then_some(day)
}
