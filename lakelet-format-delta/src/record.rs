//! How a metastore records a Delta table. It holds markers and a location; all else is in the log.

use lakelet_core::format::{TableDefinition, writable};
use lakelet_core::metastore::{Column, Properties, TableRecord};
use lakelet_core::storage::Location;
use lakelet_core::types::hive_type_name;
use lakelet_core::{Error, Result};

use crate::snapshot::Snapshot;

const PROVIDER: &str = "spark.sql.sources.provider";
const STORAGE_HANDLER: &str = "io.delta.hive.DeltaStorageHandler";

/// Ends the location that Spark makes up for a table which Hive cannot read.
const PLACEHOLDER: &str = "-__PLACEHOLDER__";

pub(crate) fn is_delta(record: &TableRecord) -> bool {
    record.parameter_is(PROVIDER, "delta")
        || record.parameter_is("table_type", "delta")
        || record.uses_class("io.delta.hive.")
}

/// The table's folder.
pub(crate) fn location(record: &TableRecord) -> Option<&str> {
    let storage = &record.storage;
    let mut places =
        (storage.serde_parameter("path").into_iter()).chain(storage.location.as_deref());
    places.find(|place| !place.is_empty() && !place.trim_end_matches('/').ends_with(PLACEHOLDER))
}

pub(crate) fn is_asked_for(definition: &TableDefinition) -> bool {
    let handler = definition.storage_handler.as_deref();
    definition.format_is("delta")
        || handler.is_some_and(|handler| handler.eq_ignore_ascii_case(STORAGE_HANDLER))
}

/// The table's folder, and its record.
pub(crate) fn for_existing_table(
    mut definition: TableDefinition,
) -> Result<(Location, TableRecord)> {
    let location = checked_location(&definition)?;
    let is_writable = writable::take(&mut definition.properties)?;
    let record = of(definition, &location, is_writable);
    Ok((location, record))
}

/// A record as Spark and Trino write it.
pub(crate) fn of(
    mut definition: TableDefinition,
    location: &Location,
    is_writable: Option<bool>,
) -> TableRecord {
    definition.partitioning.clear();
    // Spark fails on a record whose handler is not on its class path.
    definition.storage_handler = None;
    let mut record = definition.into_record();

    // A decoy, so that no engine takes the folder for a table of plain Parquet files.
    let storage = &mut record.storage;
    storage.columns = vec![Column::new("col", "array<string>")];
    storage.input_format = Some("org.apache.hadoop.mapred.SequenceFileInputFormat".into());
    storage.output_format =
        Some("org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat".into());
    storage.serde = Some("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into());
    storage.serde_parameters = [("path".into(), location.to_string())].into();

    let no_columns = r#"{"type":"struct","fields":[]}"#;
    let markers = [
        (PROVIDER, "delta"),
        ("table_type", "DELTA"),
        ("location", &location.to_string()),
        ("spark.sql.sources.schema", no_columns),
        ("spark.sql.partitionProvider", "catalog"),
        // Without these, Hive 3 walks the whole folder to count its files.
        ("numFiles", "-1"),
        ("totalSize", "-1"),
    ];
    let markers = markers.map(|(key, value)| (key.to_owned(), value.to_owned()));
    record.parameters.extend(markers);
    writable::set(&mut record, is_writable);
    record
}

/// Repeats a change of definition. Most records have a decoy, but Athena's and Glue's list the columns.
pub(crate) fn follow(record: &mut TableRecord, old: &Snapshot, new: &Snapshot) {
    let comment = |table: &Snapshot| {
        Properties::from_iter(
            table.metadata["description"]
                .as_str()
                .map(|text| ("comment".into(), text.into())),
        )
    };
    record.mirror_properties(&comment(old), &comment(new));
    let is_listed = |name: &String, columns: &[Column]| {
        columns
            .iter()
            .any(|column| column.name.eq_ignore_ascii_case(name))
    };
    let data_columns = |table: &Snapshot| {
        let fields = table
            .schema
            .arrow
            .fields()
            .iter()
            .filter(|field| !is_listed(field.name(), &record.partition_keys));
        Vec::from_iter(
            fields.map(|field| Column::new(field.name(), hive_type_name(field.data_type()))),
        )
    };
    let [before, after] = [old, new].map(data_columns);
    if before != after
        && before
            .iter()
            .all(|column| is_listed(&column.name, &record.storage.columns))
    {
        record.storage.columns = after;
    }
}

fn checked_location(definition: &TableDefinition) -> Result<Location> {
    let refuse = |cause: &str| {
        Err(Error::unsupported(cause).with_help(
            "register an existing table with \
             CREATE EXTERNAL TABLE t WITH (format = 'delta', location = '...')",
        ))
    };
    definition.refuse_row_format("delta")?;
    let mut keys = definition.properties.keys();
    if let Some(key) = keys.find(|key| key.to_lowercase().starts_with("delta.")) {
        return refuse(&format!(
            "`{key}` belongs in the table's log, which registering does not change"
        ));
    }
    match &definition.location {
        Some(location) => Ok(location.clone()),
        None => refuse("a Delta table needs a column list, a query or a `location`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(location: &str, path: Option<&str>) -> TableRecord {
        let mut record = TableRecord::default();
        record.storage.location = Some(location.into());
        let path = path.map(|path| ("PATH".into(), path.into()));
        record.storage.serde_parameters.extend(path);
        record
    }

    #[test]
    fn the_serde_path_wins_and_a_placeholder_is_no_location() {
        let placeholder = "s3://b/db/t-__PLACEHOLDER__";
        assert_eq!(location(&record(placeholder, Some("/t"))), Some("/t"));
        assert_eq!(location(&record("/old", Some("/t"))), Some("/t"));
        assert_eq!(location(&record("/t", Some(""))), Some("/t"));
        assert_eq!(location(&record(placeholder, None)), None);
    }

    #[test]
    fn each_engines_marker_is_enough() {
        assert!(!is_delta(&TableRecord::default()));
        for (key, value) in [
            (PROVIDER, "DELTA"),
            ("table_type", "delta"),
            ("storage_handler", STORAGE_HANDLER),
        ] {
            let mut record = TableRecord::default();
            record.parameters.insert(key.into(), value.into());
            assert!(is_delta(&record), "{key}");
        }
    }
}
