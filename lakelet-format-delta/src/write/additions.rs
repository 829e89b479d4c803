//! Describes new files to the log.

use chrono::{DateTime, Datelike, Utc};
use datafusion::common::ScalarValue;
use lakelet_core::storage::Location;
use lakelet_core::write::{WrittenFile, spell_partition_value};
use lakelet_core::{Error, Result};

use super::actions::{Add, Constants};
use super::statistics;
use crate::schema::TableSchema;
use crate::uri;

pub(crate) fn add(file: &WrittenFile, root: &Location, schema: &TableSchema) -> Result<Add> {
    let path = file.location.relative_to(root);
    let path = path.ok_or_else(|| Error::internal("a file is outside its table"))?;
    let partition_values = partition_values(schema, &file.partition)?;
    Ok(Add {
        path: uri::of_relative(path),
        constants: Constants {
            partition_values: partition_values.into_iter().collect(),
            ..Constants::default()
        },
        size: file.size,
        modification_time: Utc::now().timestamp_millis(),
        data_change: true,
        stats: Some(statistics::of(file, schema)),
        deletion_vector: None,
    })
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
    let columns = schema.partition_columns.iter();
    columns.zip(values).map(pair).collect()
}

pub(super) fn timestamp(micros: i64, pattern: &str) -> Option<String> {
    let time = in_range(DateTime::from_timestamp_micros(micros)?)?;
    Some(time.format(pattern).to_string())
}

/// Readers disagree on how to spell the other years.
pub(super) fn in_range<T: Datelike>(day: T) -> Option<T> {
    (1..=9999).contains(&day.year()).then_some(day)
}
