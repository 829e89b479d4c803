//! The type of file that a table's or a partition's SerDe reads.

use datafusion::arrow::datatypes::{Fields, Schema};
use lakelet_core::metastore::{Column, StorageDescriptor};
use lakelet_core::types::parse_hive_type;
use lakelet_core::write::{Encoding, ParquetOptions};
use lakelet_core::{Error, Result};

use super::without_zones::WithoutZones;
use crate::file_format::FileFormat;
use crate::layout::text_kind;
use crate::table::HiveTable;
use crate::text::{Settings, TextEncoder};
use crate::{avro_schema, columns, spark, symlinks};

pub(super) const BUCKETED: &str = "it is bucketed, and a write would break its buckets";

pub(super) fn of(
    hive: &HiveTable,
    table: &Schema,
    storage: &StorageDescriptor,
) -> Result<Encoding> {
    let layout = &hive.layout;
    let zone = hive.wall_clock_zone().unwrap_or("UTC");
    symlinks::refuse_writes(storage)?;
    let fields = Fields::from(&table.fields()[..layout.data_column_count()]);
    let setting = |key: &str| layout.setting(storage, key);
    let format = layout.file_format(storage)?;
    match (format, spark::provider(&layout.record)) {
        (FileFormat::Parquet, _) => {
            let codec = setting("parquet.compression").or_else(|| setting("compression"));
            let mut options = ParquetOptions::compressed(codec.unwrap_or("snappy"))?;
            // Spark 3 cannot read INT96 as TIMESTAMP_NTZ, and Hive cannot read such a table at all.
            options.int96_timestamps = !spark::has_zoneless_timestamps(&layout.record);
            let columns = fields.iter().map(|field| field.as_ref().clone());
            Encoding::hive_parquet(table, columns.enumerate().collect(), options, zone)
        }
        (FileFormat::Avro, provider) => {
            let schema = match &layout.avro_schema {
                Some(declared) => declared.clone(),
                None => avro_schema::of_columns(&fields, provider.is_some())?,
            };
            // Hive's SerDe knows no local timestamps, so it is not what reads such a table.
            if provider.is_some() || schema.contains("local-timestamp-") {
                return Encoding::avro(table, &schema);
            }
            Encoding::hive_avro(table, &schema, zone)
        }
        (FileFormat::Orc, _) if spark::has_zoneless_timestamps(&layout.record) => Err(
            Error::unsupported("Spark's TIMESTAMP_NTZ cannot be written to ORC files"),
        ),
        (FileFormat::Orc, provider) => {
            let codec = setting("orc.compress").or_else(|| setting("compression"));
            Encoding::orc(fields, codec.unwrap_or("zlib"), provider.is_none())
        }
        (_, Some(provider)) => Err(Error::unsupported(format!(
            "a table that Spark made with USING {provider} cannot be written"
        ))),
        (format, None) => {
            let kind = text_kind(format, storage);
            let encoder = TextEncoder::new(kind, fields, Settings(&setting))?;
            if columns::has_zones_apart(&layout.record) {
                return WithoutZones::new(encoder, &layout.columns).map(Encoding::blocks);
            }
            Ok(Encoding::blocks(encoder))
        }
    }
}

/// `usual` is the table's own.
pub(super) fn of_partition(
    hive: &HiveTable,
    table: &Schema,
    storage: &StorageDescriptor,
    usual: &Encoding,
) -> Result<Encoding> {
    let layout = &hive.layout;
    let mut as_table = storage.clone();
    let own = &layout.record.storage;
    as_table.location.clone_from(&own.location);
    if as_table == *own {
        return Ok(usual.clone());
    }
    let data_type = |column: &Column| parse_hive_type(&column.hive_type).ok();
    let types = |of: &StorageDescriptor| Vec::from_iter(of.columns.iter().map(data_type));
    // Other engines read a partition by its own columns, and would miss the table's newer ones.
    if !storage.columns.is_empty() && layout.avro_schema.is_none() && types(storage) != types(own) {
        return Err(Error::unsupported("its columns are not the table's")
            .with_help("drop the partition first, or alter it with CASCADE in Hive"));
    }
    if storage.bucket_count.is_some() {
        return Err(Error::unsupported(BUCKETED));
    }
    of(hive, table, storage)
}
