//! Presents a split to the shared scan as one file, whose reader is the library's.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use futures::StreamExt;
use lakelet_core::scan::{
    BatchStream, ColumnMapping, DataFile, FileReader, FileType, MatchBy, OpenFile, ReadRequest,
    ReaderRecipe,
};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, Result};
use paimon::DataSplit;
use paimon::spec::{DataFileMeta, DataType, Predicate};

use super::direct::needs_merging;
use super::retyped::Retyping;
use super::{FileSchemas, blame, casts, merge_memory};
use crate::error::{cannot_read, from_library};
use crate::io::service::Source;
use crate::io::{self, Expected, Substitutes, far_timestamps};
use crate::options;
use crate::schema::{contains, timestamp_precision};
use crate::version::Version;

/// What the splits of one scan share.
#[derive(Clone, Debug)]
pub(super) struct MergedFiles {
    version: Arc<Version>,
    schemas: Arc<FileSchemas>,
    on_keys: Option<Arc<Predicate>>,
    columns: SchemaRef,
    mapping: Arc<ColumnMapping>,
}

impl MergedFiles {
    pub(super) fn new(
        version: &Arc<Version>,
        schemas: Arc<FileSchemas>,
        on_keys: Option<Predicate>,
    ) -> Self {
        let columns = version.schema.columns();
        let mapping = ColumnMapping::of_fields(MatchBy::Position, columns.fields());
        Self {
            version: Arc::clone(version),
            schemas,
            on_keys: on_keys.map(Arc::new),
            mapping: Arc::new(mapping),
            columns,
        }
    }

    pub(super) fn of_split(&self, split: &DataSplit) -> Result<DataFile> {
        let mut files = Vec::new();
        let mut total_size = 0_u64;
        for meta in split.data_files() {
            let file = Location::parse(&split.data_file_path(meta))?;
            let size = meta.file_size.try_into().ok();
            total_size = total_size.saturating_add(size.unwrap_or_default());
            (self.version.files).expect(file.clone(), Expected::of_size(size));
            files.push(file);
        }
        let location = match files.as_slice() {
            [only] => only.clone(),
            _ => Location::parse(split.bucket_path())?,
        };
        let reader = Arc::new(SplitReader {
            scan: self.clone(),
            split: split.clone(),
            files,
        });
        let mut file = DataFile::new(location, total_size, reader, Arc::clone(&self.mapping));
        // A write that has read the split must see any change in it, which its size need not show.
        // No store sees this tag, since the reader has its own storage.
        let names = Vec::from_iter(split.data_files().iter().map(|meta| &meta.file_name));
        file.e_tag = Some(format!("{names:?} {:?}", split.data_deletion_files()));
        Ok(file)
    }
}

fn rebuilt(split: &DataSplit, files: Vec<DataFileMeta>, merges: bool) -> Result<DataSplit> {
    let mut builder = DataSplit::builder()
        .with_snapshot(split.snapshot_id())
        .with_partition(split.partition().clone())
        .with_bucket(split.bucket())
        .with_bucket_path(split.bucket_path().to_owned())
        .with_total_buckets(split.total_buckets())
        .with_data_files(files)
        .with_raw_convertible(!merges);
    if let Some(vectors) = split.data_deletion_files() {
        builder = builder.with_data_deletion_files(vectors.to_vec());
    }
    if let Some(ranges) = split.row_ranges() {
        builder = builder.with_row_ranges(ranges.to_vec());
    }
    builder.build().map_err(from_library)
}

#[derive(Clone, Debug)]
struct SplitReader {
    scan: MergedFiles,
    split: DataSplit,
    files: Vec<Location>,
}

impl SplitReader {
    fn check_deletes(&self) -> Result<()> {
        let files = self.split.data_files();
        let may_delete = files.iter().any(|file| file.delete_row_count != Some(0));
        if may_delete
            && files.len() > 1
            && options::skips_stored_deletes(&self.scan.version.schema.table)
        {
            let problem = "the option `ignore-delete` is not supported on files that hold deletes";
            return Err(Error::unsupported(problem).with_help("compact the table"));
        }
        Ok(())
    }

    /// The split as the library must see it, and the files in it that are not as they are stored.
    async fn for_library(
        &self,
        columns: &[usize],
    ) -> Result<(DataSplit, HashMap<Location, Arc<dyn Source>>)> {
        let version = &self.scan.version;
        let fields = version.schema.table.fields();
        let reads = |test: &dyn Fn(&DataType) -> bool| {
            (columns.iter()).any(|column| contains(fields[*column].data_type(), test))
        };
        let may_rewrite = reads(&|part| timestamp_precision(part).is_some())
            && !reads(&|part| timestamp_precision(part) > Some(6));

        let mut metas = self.split.data_files().to_vec();
        let mut substitutes = HashMap::<_, Arc<dyn Source>>::new();
        let unread = (fields.iter().enumerate()).filter(|(column, _)| !columns.contains(column));
        let unread = Vec::from_iter(unread.map(|(_, field)| field.name()));
        let storage = &version.branch.storage;
        for (position, copy) in merge_memory::copies(storage, &metas, &self.files, &unread).await? {
            let file = &self.files[position];
            metas[position].file_size = copy.size(file).await? as i64;
            substitutes.insert(file.clone(), Arc::new(copy));
        }
        for (meta, file) in metas.iter_mut().zip(&self.files) {
            let size = meta.file_size.try_into().unwrap_or_default();
            if may_rewrite
                && let Some(parquet) = far_timestamps::rewritten(storage, file, size)
                    .await
                    .context(|| cannot_read(file))?
            {
                let path = format!("{file}.parquet");
                meta.file_name.push_str(".parquet");
                meta.file_size = parquet.len() as i64;
                substitutes.insert(Location::parse(&path)?, Arc::new(parquet));
                meta.external_path = Some(path);
            }
        }
        // Left to itself, the library reads a lone file as it is, even one that may hold deletes.
        let merges = needs_merging(version, &self.split);
        Ok((rebuilt(&self.split, metas, merges)?, substitutes))
    }
}

#[async_trait]
impl FileReader for SplitReader {
    fn merges_files(&self) -> bool {
        true
    }

    fn recipe(&self) -> Option<ReaderRecipe> {
        super::recipe::of(&self.scan.version, &self.scan.schemas, &self.split)
    }

    fn can_split(&self, _: &DataFile) -> bool {
        false
    }

    async fn open(&self, _: &Arc<DataFile>, _: &Storage) -> Result<Box<dyn OpenFile>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl OpenFile for SplitReader {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.scan.columns)
    }

    async fn read(self: Box<Self>, request: ReadRequest) -> Result<BatchStream> {
        self.check_deletes()?;
        let (split, data_files) = self.for_library(&request.columns).await?;
        let Self { scan, files, .. } = *self;
        let version = &scan.version;
        let retyping = Retyping::new(&version.schema, &request.columns, &split, &scan.schemas)?;

        let (schema, schemas) = retyping.schemas(&version.schema.table)?;
        let batch_size =
            merge_memory::rows_per_run(split.data_files(), request.batch_size).to_string();
        let served = version.files.with(Substitutes {
            schemas,
            data_files,
        });
        let table = version.library_table(&schema, &served, &[("read.batch-size", &batch_size)])?;
        let mut builder = table.new_read_builder();
        let read_type = retyping.read_type();
        builder.with_read_type(read_type.clone());
        // Only in Parquet does the library skip by statistics that are sure to be sound.
        let is_parquet = |file| io::file_type(file) == Some(FileType::Parquet);
        if let Some(on_keys) = scan.on_keys.filter(|_| files.iter().all(is_parquet)) {
            builder.with_filter(Predicate::clone(&on_keys));
        }
        let batches = builder.new_read().and_then(|read| read.to_arrow(&[split]));
        let is_padded = (files.iter()).any(|file| io::file_type(file) == Some(FileType::Orc));
        let batches = batches.map_err(from_library)?;
        let batches = batches.map(move |batch| match batch {
            Ok(batch) if is_padded => casts::without_padding(batch, &read_type),
            other => other.map_err(from_library),
        });

        let storage = version.branch.storage.clone();
        let batches = blame::naming_file(batches, storage, move || files.clone());
        let columns = Arc::new(scan.columns.project(&request.columns)?);
        let batches = batches.map(move |batch| retyping.finish(batch?, &columns));
        Ok(batches.boxed())
    }
}
