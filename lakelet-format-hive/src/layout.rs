//! What a record says of a table: its columns, its folder, and how its files are decoded.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use lakelet_core::format::TableContext;
use lakelet_core::metastore::{Column, StorageDescriptor, TableRecord};
use lakelet_core::scan::{
    ColumnMapping, ColumnSource, FileReader, FileType, MatchBy, unreadable_column,
};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Error, Result};

use crate::avro_schema::AvroSchema;
use crate::file_format::FileFormat;
use crate::projection::Projection;
use crate::spark_defaults::Defaults;
use crate::text::{STRICT, Settings, TextKind, TextReader, check_spark_options};
use crate::{columns, foreign, spark};

#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) record: TableRecord,
    pub(crate) location: Location,
    /// The data columns, and then the partition columns.
    pub(crate) schema: SchemaRef,
    /// The same, as they are declared.
    pub(crate) columns: Vec<Column>,
    pub(crate) partition_keys: Fields,
    pub(crate) defaults: Defaults,
    /// Whether partitions are found by listing folders, rather than in the metastore.
    pub(crate) discovers_partitions: bool,
    /// Set if its partitions are worked out from its properties.
    pub(crate) projection: Option<Projection>,
    /// The format of every file, if the record's SerDe does not count.
    spark_format: Option<FileFormat>,
    pub(crate) avro_schema: Option<String>,
    /// How to find the data columns in Avro files; empty if it declares no Avro schema.
    avro_sources: Vec<ColumnSource>,
}

/// How the files of one folder become rows.
#[derive(Clone, Debug)]
pub(crate) struct Decoding {
    pub(crate) reader: Arc<dyn FileReader>,
    pub(crate) mapping: Arc<ColumnMapping>,
}

/// The table's folder, as the record spells it.
pub(crate) fn location(record: &TableRecord) -> Option<&str> {
    let spark_path = spark::provider(record).and_then(|_| record.storage.serde_parameter("path"));
    spark_path
        .or(record.storage.location.as_deref())
        .filter(|location| !location.is_empty())
}

impl Layout {
    pub(crate) async fn of(mut record: TableRecord, storage: &Storage) -> Result<Self> {
        foreign::refusal(&record).map_or(Ok(()), Err)?;
        // Were the Iceberg plugin linked, it would have claimed the record.
        if record.parameter("metadata_location").is_some() {
            return Err(Error::unsupported(
                "it has a metadata_location, so its files are not a Hive table's",
            ));
        }
        let spark_format = spark::file_format(&record)?;
        let mut avro_schema = None;
        let mut avro_sources = Vec::new();
        if spark_format.is_none()
            && FileFormat::of(&record.storage)? == FileFormat::Avro
            && let Some(declared) = AvroSchema::of(&record, storage).await?
        {
            record.storage.columns = declared.columns;
            avro_sources = declared.sources;
            avro_schema = Some(declared.text);
        }

        let (columns, keys) = columns::of(&record)?;
        let defaults = Defaults::of(&record);
        let format = spark_format.map_or_else(|| FileFormat::of(&record.storage), Ok)?;
        let is_cut = spark_format.is_none() && cuts_long_text(format, &record);
        let data_field = |column: &Column| match defaults.check_old_rows(&column.name, format) {
            Err(error) => unreadable_column(&column.name, error.summary()),
            Ok(()) if is_cut => columns::field_of_serde(column),
            Ok(()) => columns::field(column),
        };
        let data_fields = columns.iter().map(data_field);
        let fields: Vec<_> = data_fields.chain(keys.iter().map(columns::field)).collect();
        let partition_keys = fields[columns.len()..].to_vec().into();
        let location =
            location(&record).ok_or_else(|| Error::corrupt("its record has no location"))?;
        Ok(Self {
            location: Location::parse(location)?,
            projection: Projection::of(&record, &partition_keys)?,
            partition_keys,
            schema: Arc::new(Schema::new(fields)),
            discovers_partitions: spark_format.is_some() && !spark::registers_partitions(&record),
            columns: [columns, keys].concat(),
            defaults,
            spark_format,
            avro_schema,
            avro_sources,
            record,
        })
    }

    pub(crate) fn data_column_count(&self) -> usize {
        self.schema.fields().len() - self.partition_keys.len()
    }

    /// Hive's tables have rows in their subfolders, and Spark's own only if they are told to.
    pub(crate) fn reads_subfolders(&self) -> bool {
        let option = self.record.storage.serde_parameter("recursiveFileLookup");
        self.spark_format.is_none() || option.is_some_and(|on| on.eq_ignore_ascii_case("true"))
    }

    pub(crate) fn file_format(&self, storage: &StorageDescriptor) -> Result<FileFormat> {
        (self.spark_format).map_or_else(|| FileFormat::of(storage), Ok)
    }

    /// For the table's own storage descriptor, or a partition's.
    pub(crate) fn decoding(
        &self,
        storage: &StorageDescriptor,
        context: &TableContext,
    ) -> Result<Decoding> {
        let format = self.file_format(storage)?;
        let setting = |key: &str| self.setting(storage, key);
        let is_on = |key| Settings(&setting).is(key, "true");
        let (reader, match_by) = match format {
            FileFormat::Parquet if is_on("parquet.column.index.access") => {
                (FileType::Parquet.reader()?, MatchBy::Position)
            }
            FileFormat::Parquet => (FileType::Parquet.reader()?, MatchBy::Name),
            // Hive's setting, and Athena's.
            FileFormat::Orc
                if is_on("orc.force.positional.evolution") || is_on("orc.column.index.access") =>
            {
                (FileType::Orc.reader()?, MatchBy::Position)
            }
            FileFormat::Orc => (FileType::Orc.reader()?, MatchBy::NameUnlessNumbered),
            FileFormat::Avro => (FileType::Avro.reader()?, MatchBy::Name),
            FileFormat::Text | FileFormat::Csv | FileFormat::Json => {
                let reader = self.text_reader(format, storage, context)?;
                (Arc::new(reader) as _, MatchBy::Position)
            }
        };
        let mut mapping = ColumnMapping::of_fields(match_by, self.schema.fields());
        if format == FileFormat::Avro {
            mapping.columns[..self.avro_sources.len()].clone_from_slice(&self.avro_sources);
        }
        for (source, field) in mapping.columns.iter_mut().zip(self.schema.fields()) {
            let default = self.defaults.of_old_rows(field.name(), context.time_zone());
            source.default =
                (default.ok().filter(|value| !value.is_null())).or(source.default.take());
        }
        Ok(Decoding {
            reader,
            mapping: Arc::new(mapping),
        })
    }

    fn text_reader(
        &self,
        format: FileFormat,
        storage: &StorageDescriptor,
        context: &TableContext,
    ) -> Result<TextReader> {
        let notices = context.notices();
        let data_fields = Fields::from(&self.schema.fields()[..self.data_column_count()]);
        if self.spark_format.is_some() {
            let kind = match format {
                FileFormat::Csv => TextKind::SparkCsv,
                FileFormat::Json => TextKind::SparkJson,
                _ => TextKind::SparkText,
            };
            let options = &self.record.storage;
            let has_zoneless = spark::has_zoneless_timestamps(&self.record);
            check_spark_options(kind, options, &data_fields, has_zoneless)?;
            // The option would move a TIMESTAMP_NTZ too.
            let zone = Some(context.time_zone()).filter(|_| !has_zoneless);
            let option =
                |key: &str| (options.serde_parameter(key)).or(zone.filter(|_| key == "timeZone"));
            return TextReader::new(kind, data_fields, Settings(&option), notices);
        }

        // Where fields go by position, a partition keeps the columns that it was written with.
        let fields = if format == FileFormat::Json || storage.columns.is_empty() {
            data_fields
        } else {
            let stored = storage.columns.iter();
            stored.map(|column| self.stored_field(column)).collect()
        };
        let setting = |key: &str| self.setting(storage, key);
        let kind = text_kind(format, storage);
        TextReader::new(kind, fields, Settings(&setting), notices)
    }

    /// A column of a storage descriptor, whose type may lack a zone that the table's has.
    fn stored_field(&self, stored: &Column) -> Field {
        let is_same = |column: &&Column| {
            column.name.eq_ignore_ascii_case(&stored.name)
                && columns::without_zones(&column.hive_type) == stored.hive_type
        };
        columns::field(self.columns.iter().find(is_same).unwrap_or(stored))
    }

    /// A SerDe's setting. As in Hive, the table's parameters win over the SerDe's own, and a
    /// partition's SerDe has those of the table's that it does not set.
    pub(crate) fn setting<'a>(
        &'a self,
        storage: &'a StorageDescriptor,
        key: &str,
    ) -> Option<&'a str> {
        let crawled = || storage.parameters.get(key).map(String::as_str);
        self.record
            .parameter(key)
            .or_else(|| storage.serde_parameter(key))
            .or_else(crawled)
            .or_else(|| self.record.storage.serde_parameter(key))
    }
}

/// For a table that a SerDe reads.
pub(crate) fn text_kind(format: FileFormat, storage: &StorageDescriptor) -> TextKind {
    match (format, storage.serde.as_deref().unwrap_or_default()) {
        (FileFormat::Csv, _) => TextKind::OpenCsv,
        (FileFormat::Json, serde) if serde.starts_with("org.openx.") => TextKind::OpenXJson,
        (FileFormat::Json, serde) if serde.contains(".hcatalog.") => TextKind::HCatalogJson,
        (FileFormat::Json, _) => TextKind::HiveJson,
        _ => TextKind::Delimited,
    }
}

/// Hive's SerDes do. Spark reads Parquet and ORC without them, and gives all that is stored.
fn cuts_long_text(format: FileFormat, record: &TableRecord) -> bool {
    let cuts = [FileFormat::Text, FileFormat::Json, FileFormat::Avro].contains(&format);
    cuts && !record.parameter_is(STRICT, "true")
}
