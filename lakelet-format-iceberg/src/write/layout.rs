//! Where a table's new files go, and which columns they store.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes as arrow;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use lakelet_core::storage::Location;
use lakelet_core::types::map_of;
use lakelet_core::write::{Destination, Encoding, FileLayout, ParquetOptions};
use lakelet_core::{Context, Error, Result};

use super::partitions::{self, BoundField};
use crate::metadata::Metadata;
use crate::partition::PartitionNamer;
use crate::table::IcebergTable;
use crate::types::{Field, Type};

/// The columns in which version 3 keeps the id of a row that has moved, and when it last changed.
pub(super) const LINEAGE: [(i32, &str); 2] = [
    (i32::MAX - 107, "_row_id"),
    (i32::MAX - 108, "_last_updated_sequence_number"),
];

pub(super) struct IcebergLayout {
    /// Of the version that the statement started from.
    pub(super) metadata: Arc<Metadata>,
    pub(super) schema: SchemaRef,
    /// Those of the spec that new files are written under.
    pub(super) partition_fields: Vec<BoundField>,
    encoding: Encoding,
    data_folder: Location,
}

impl IcebergLayout {
    /// For rows that have the `hidden` columns after the table's.
    pub(super) fn new(base: &IcebergTable, hidden: &[(i32, &str)]) -> Result<Self> {
        let metadata = &base.metadata;
        let hidden = hidden.iter().map(|(id, name)| Field {
            id: *id,
            name: (*name).to_owned(),
            required: false,
            field_type: Type::Primitive("long".into()),
            doc: None,
            initial_default: None,
            write_default: None,
        });
        let fields = &Vec::from_iter(
            metadata
                .current_schema()?
                .fields
                .iter()
                .cloned()
                .chain(hidden),
        );
        let column = |field: &Field| {
            let is_known = |field: &arrow::Field| !field.data_type().is_null();
            let unknown = || Error::unsupported("its type is `unknown`");
            let column = field
                .to_arrow()
                .and_then(|field| Some(field).filter(is_known).ok_or_else(unknown));
            column.context(|| format!("column `{}` cannot be written", field.name))
        };
        let schema = Schema::new(fields.iter().map(column).collect::<Result<Vec<_>>>()?);
        let stored = fields.iter().map(with_ids).enumerate();
        let stored = stored.map(|(position, field)| Ok((position, field?)));
        let codec = metadata.property("write.parquet.compression-codec");
        let options = ParquetOptions::compressed(codec.unwrap_or("zstd"))?;
        Ok(Self {
            encoding: Encoding::parquet(&schema, stored.collect::<Result<_>>()?, options)?,
            partition_fields: partitions::bind(fields, metadata.default_spec()?)?,
            data_folder: base.data_folder()?,
            schema: Arc::new(schema),
            metadata: Arc::clone(metadata),
        })
    }

    /// That of the snapshot that the statement started from.
    pub(super) fn sequence_number(&self) -> i64 {
        self.metadata
            .current_snapshot()
            .ok()
            .flatten()
            .map_or(0, |snapshot| snapshot.sequence_number)
    }
}

/// A field as data files store it.
fn with_ids(field: &Field) -> Result<arrow::Field> {
    let parts = field.field_type.children().iter().map(with_ids);
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let data_type = match (&field.field_type, parts.as_slice()) {
        (Type::List(_), [element]) => DataType::List(Arc::new(element.clone())),
        (Type::Map(_), [key, value]) => map_of(key.clone(), value.clone()),
        (Type::Struct(_), _) => DataType::Struct(parts.into()),
        _ => field.to_arrow()?.data_type().clone(),
    };
    let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string())]);
    Ok(arrow::Field::new(&field.name, data_type, !field.required).with_metadata(id))
}

#[async_trait]
impl FileLayout for IcebergLayout {
    fn partition_values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let fields = self.partition_fields.iter();
        fields.map(|field| field.values(rows)).collect()
    }

    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>> {
        let namer = PartitionNamer::new(&self.metadata, self.metadata.default_spec()?);
        let destination = |values: &Vec<ScalarValue>| {
            let name = namer.name(&partitions::literals(values)?);
            let folder = self.data_folder.join(&name)?;
            Ok(Destination::new(folder, self.encoding.clone()))
        };
        partitions.iter().map(destination).collect()
    }
}
