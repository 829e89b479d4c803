//! Makes the record for CREATE TABLE.

use lakelet_core::format::{TableContext, TableDefinition};
use lakelet_core::metastore::TableRecord;
use lakelet_core::{Error, Result};

use crate::file_format::FileFormat;
use crate::table::HiveTable;
use crate::text::make_strict;
use crate::{avro_schema, columns};

pub(crate) fn is_hive(definition: &TableDefinition) -> bool {
    let name = definition.format.as_deref();
    definition.storage_handler.is_none()
        && name.is_none_or(|name| FileFormat::named(name).is_some())
}

pub(crate) async fn record(
    mut definition: TableDefinition,
    context: &TableContext,
) -> Result<TableRecord> {
    if definition.location.is_none() {
        return Err(Error::invalid("it has no location")
            .with_help("give the folder of its files with LOCATION"));
    }
    let keys = definition.partition_columns();
    // Hive hands its SerDes the names as one list, with commas.
    let mut names = definition.columns.iter().map(|column| &column.name);
    if let Some(name) = names.find(|name| name.contains(',')) {
        let problem = format!("a Hive table cannot have a column named `{name}`");
        return Err(Error::invalid(problem).with_help("name it with AS"));
    }
    let has_row_format = definition.serde.is_some() || !definition.serde_properties.is_empty();
    let format = match definition.format.as_deref().and_then(FileFormat::named) {
        Some(format) => format,
        None if has_row_format || definition.input_format.is_some() => FileFormat::Text,
        None => FileFormat::Parquet,
    };
    if format != FileFormat::Text && definition.serde.is_none() && has_row_format {
        return Err(Error::invalid(
            "ROW FORMAT DELIMITED goes only with STORED AS TEXTFILE",
        ));
    }

    // A bare key of WITH is in lower case, in which other engines would not find it.
    for key in ["separatorChar", "quoteChar", "escapeChar"] {
        if let Some(value) = definition.properties.remove(&key.to_lowercase()) {
            definition.properties.insert(key.into(), value);
        }
    }

    let is_in_hives_words = definition.says_stored_as || has_row_format;
    if matches!(format, FileFormat::Csv | FileFormat::Json) && !is_in_hives_words {
        make_strict(&mut definition);
    }

    let classes = format.classes();
    definition.serde.get_or_insert(classes.serde.into());
    definition.input_format.get_or_insert(classes.input.into());
    definition
        .output_format
        .get_or_insert(classes.output.into());
    let is_new = !definition.says_external;
    if format == FileFormat::Avro && is_new {
        let stored = (definition.columns.iter_mut()).filter(|column| !keys.contains(&column.name));
        stored.for_each(avro_schema::widen_integers);
    }
    let not_null = std::mem::take(&mut definition.not_null);
    let mut record = definition.into_record();
    record.set_not_null_columns(not_null);
    if is_new {
        columns::note_zones_apart(&mut record);
    }
    // Better refused now than at the first query.
    HiveTable::open(record.clone(), context.clone()).await?;
    Ok(record)
}
