//! A table's columns, from its record and from what Spark and Lakelet note beside them.

use datafusion::arrow::datatypes::Field;
use lakelet_core::metastore::{Column, TableRecord, spark_columns};
use lakelet_core::scan::{cut_column, padded_column, unreadable_column};
use lakelet_core::types::{TextLimit, declared_field, parse_hive_type};
use lakelet_core::{Error, Result};

use crate::spark;

const ZONED: &str = "timestamp with local time zone";
const ZONELESS: &str = "timestamp";

/// A JSON object with the type of each column that holds instants. Spark cannot open a table whose
/// record has that type, and takes a plain `timestamp` for an instant.
const ZONED_COLUMNS: &str = "lakelet.zoned_columns";

/// The data columns and the partition columns.
pub(crate) fn of(record: &TableRecord) -> Result<(Vec<Column>, Vec<Column>)> {
    if spark::provider(record).is_some() {
        let (columns, mut keys) = spark_columns(record, ZONED)?
            .ok_or_else(|| Error::unsupported("Spark recorded no schema for it"))?;
        // A folder's name has what the writer's clock showed, which is what Spark shows in any zone.
        keys.iter_mut().for_each(drop_zones);
        return Ok((columns, keys));
    }
    if record.storage.columns.is_empty() {
        return Err(Error::unsupported("its record lists no columns"));
    }
    // Spark's copy may be stale or damaged, so it gives only spellings and collations.
    let of_spark = spark_columns(record, ZONELESS).ok().flatten();
    let (spelled, spelled_keys) = of_spark.unwrap_or_default();
    let zoned = record.parameter(ZONED_COLUMNS).map(serde_json::from_str);
    let zoned: serde_json::Value = zoned.and_then(Result::ok).unwrap_or_default();
    let complete = |column: &Column| {
        let mut known = spelled.iter().chain(&spelled_keys);
        let same = known.find(|other| other.name.eq_ignore_ascii_case(&column.name));
        let same = same.unwrap_or(column);
        let is_current =
            |noted: &&str| without_zones(noted).eq_ignore_ascii_case(&column.hive_type);
        let noted = zoned[column.name.to_lowercase()].as_str();
        let hive_type = match noted.filter(is_current) {
            _ if same.hive_type.contains(" collate ") => &same.hive_type,
            Some(noted) => noted,
            None => &column.hive_type,
        };
        Column::new(&same.name, hive_type)
    };
    Ok((
        record.storage.columns.iter().map(complete).collect(),
        record.partition_keys.iter().map(complete).collect(),
    ))
}

/// Gives a new table's record only types that Spark knows.
pub(crate) fn note_zones_apart(record: &mut TableRecord) {
    let mut noted = serde_json::Map::new();
    let columns = record.storage.columns.iter_mut();
    for column in columns.filter(|column| is_zoned(column)) {
        noted.insert(column.name.to_lowercase(), column.hive_type.clone().into());
        drop_zones(column);
    }
    record.partition_keys.iter_mut().for_each(drop_zones);
    if !noted.is_empty() {
        let noted = serde_json::Value::from(noted).to_string();
        record.parameters.insert(ZONED_COLUMNS.into(), noted);
    }
}

pub(crate) fn has_zones_apart(record: &TableRecord) -> bool {
    record.parameter(ZONED_COLUMNS).is_some()
}

pub(crate) fn is_zoned(column: &Column) -> bool {
    column.hive_type.to_lowercase().contains(ZONED)
}

fn drop_zones(column: &mut Column) {
    column.hive_type = without_zones(&column.hive_type);
}

pub(crate) fn without_zones(hive_type: &str) -> String {
    hive_type.replace(ZONED, ZONELESS)
}

/// As a file is read into it.
pub(crate) fn field(column: &Column) -> Field {
    let field = match parse_hive_type(&column.hive_type) {
        Ok(data_type) => Field::new(&column.name, data_type, true),
        Err(error) => return unreadable_column(&column.name, error.summary()),
    };
    let declared = declared_field(&column.name, &column.hive_type).ok();
    match declared.as_ref().and_then(TextLimit::of) {
        Some(limit) if limit.is_fixed => padded_column(limit.on(field)),
        Some(limit) => limit.on(field),
        None => field,
    }
}

/// For a file that Spark too reads through Hive's SerDe, which cuts text that is too long.
pub(crate) fn field_of_serde(column: &Column) -> Field {
    let field = field(column);
    match TextLimit::of(&field) {
        Some(_) => cut_column(field),
        None => field,
    }
}

pub(crate) fn written_field(column: &Column) -> Result<Field> {
    let parts = column.hive_type.split_inclusive(['<', '>', ',', ':', '(']);
    let mut names = parts.map(|part| part.trim_end_matches(['>', ',']).trim());
    if names.any(|name| name.eq_ignore_ascii_case("decimal")) {
        return Err(Error::unsupported(
            "its type `decimal` has no precision, and engines assume different ones",
        )
        .with_help("give the column a precision and a scale, with ALTER TABLE in Hive"));
    }
    let field = declared_field(&column.name, &column.hive_type)?;
    Ok(match TextLimit::of(&field) {
        Some(limit) if limit.is_fixed => padded_column(field),
        _ => field,
    })
}
