//! Appends and overwrites, in format versions 1 and 2.
//!
//! Core writes the data files, which `partitions` sorts. Then `commit` takes the table's lock, has
//! `snapshot` write the manifests and the next metadata file, and swaps the record's pointer.

mod commit;
mod manifest;
mod manifest_list;
mod overwrite;
mod partitions;
mod snapshot;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{self as arrow, DataType, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use futures::FutureExt;
use lakelet_core::metastore::TableRecord;
use lakelet_core::storage::Location;
use lakelet_core::types::map_of;
use lakelet_core::write::{
    Commit, Destination, Encoding, FileLayout, Insertion, ParquetOptions, TableWriter, WriteMode,
    WrittenFile,
};
use lakelet_core::{Context, Error, Result};

use self::overwrite::Overwrite;
use self::partitions::Partitioner;
pub(crate) use self::partitions::can_transform;
use crate::partition::PartitionNamer;
use crate::registration;
use crate::schema::{Field, Type};
use crate::table::IcebergTable;

pub(crate) struct IcebergWriter {
    /// The version that the statement started from.
    base: IcebergTable,
    schema: SchemaRef,
    partitioner: Partitioner,
    encoding: Encoding,
    data_folder: Location,
}

/// What a statement does to its table.
struct Change {
    writer: Arc<IcebergWriter>,
    snapshot_id: i64,
    added: Vec<WrittenFile>,
    overwrite: Option<Overwrite>,
}

impl IcebergWriter {
    pub(crate) fn new(base: IcebergTable) -> Result<Self> {
        registration::require_writable(&base.record, &base.metadata_file)?;
        let metadata = &base.metadata;
        if metadata.format_version > 2 {
            return Err(Error::unsupported(
                "Iceberg format version 3 cannot be written, since it needs row lineage",
            ));
        }
        let fields = &metadata.current_schema()?.fields;
        let column = |field: &Field| {
            (field.to_arrow()).context(|| format!("column `{}` cannot be written", field.name))
        };
        let schema = Schema::new(fields.iter().map(column).collect::<Result<Vec<_>>>()?);
        let stored = fields.iter().map(with_ids).enumerate();
        let stored = stored.map(|(position, field)| Ok((position, field?)));
        let codec = metadata.property("write.parquet.compression-codec");
        let options = ParquetOptions::compressed(codec.unwrap_or("zstd"))?;
        Ok(Self {
            encoding: Encoding::parquet(&schema, stored.collect::<Result<_>>()?, options)?,
            partitioner: Partitioner::new(fields, metadata.default_spec()?)?,
            data_folder: base.folder("write.data.path", "data")?,
            schema: Arc::new(schema),
            base,
        })
    }

    fn record(&self) -> &TableRecord {
        &self.base.record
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
impl TableWriter for IcebergWriter {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.partitioner.identity_columns()
    }

    async fn stage(self: Box<Self>, insertion: &Insertion) -> Result<Commit> {
        let writer = Arc::new(*self);
        let added = insertion.write_files(Arc::clone(&writer) as _).await?;
        let overwrite = Overwrite::plan(&writer, &insertion.mode, &added).await?;
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let change = Change {
            writer,
            snapshot_id: ((high ^ low) >> 1).cast_signed(),
            added,
            overwrite,
        };
        let is_overwrite = insertion.mode != WriteMode::Append;
        let draft = insertion.draft.clone();
        let commit = async move {
            if !change.added.is_empty() || change.overwrite.is_some() {
                change.commit(draft).await?;
            }
            if is_overwrite {
                change.report_replaced();
            }
            Ok(())
        };
        Ok(commit.boxed())
    }
}

impl Change {
    fn report_replaced(&self) {
        let (files, partitions) = self.overwrite.as_ref().map_or((0, 0), Overwrite::extent);
        let fields = &self.writer.partitioner.fields;
        let is_partitioned = fields.iter().any(|field| !field.path.is_empty());
        let context = &self.writer.base.context;
        context.report_replaced(files, is_partitioned.then_some(partitions));
    }
}

#[async_trait]
impl FileLayout for IcebergWriter {
    fn partition_values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.partitioner.values(rows)
    }

    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>> {
        let namer = PartitionNamer::new(&self.base.metadata, self.base.metadata.default_spec()?);
        let destination = |values: &Vec<ScalarValue>| {
            let folder = self
                .data_folder
                .join(&namer.name(&partitions::literals(values)?))?;
            Ok(Destination::new(folder, self.encoding.clone()))
        };
        partitions.iter().map(destination).collect()
    }
}
