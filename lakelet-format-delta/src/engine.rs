//! Lets the kernel read one version's log files through Lakelet's storage.
//!
//! The kernel's own engine takes locations for URLs, which loses `%` and `#`; fetches some files
//! past the store that it is given; and leaves the file's name out of its errors.

use std::collections::HashMap;
use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use delta_kernel::engine::arrow_conversion::TryFromArrow;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::engine::arrow_expression::ArrowEvaluationHandler;
use delta_kernel::engine::arrow_utils;
use delta_kernel::schema::{SchemaRef, StructType};
use delta_kernel::{
    DeltaResult, DeltaResultIterator, Engine, EngineData, EvaluationHandler,
    FileDataReadResultIterator as Batches, FileMeta, FileSlice, FilteredEngineData, JsonHandler,
    ParquetFooter, ParquetHandler, PredicateRef, StorageHandler,
};
use deltalake::arrow::array::RecordBatch;
use deltalake::arrow::datatypes::{DataType, Fields, Schema, TimeUnit};
use deltalake::arrow::json::ReaderBuilder;
use deltalake::arrow::json::WriterBuilder;
use deltalake::arrow::json::writer::JsonArray;
use deltalake::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use deltalake::parquet::basic::Type as PhysicalType;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use url::Url;

use crate::log::{CONCURRENT_READS, LogFile, Segment};
use crate::uri;

/// The kernel has work to do for each batch, whatever its size.
const CHECKPOINT_BATCH_ROWS: usize = 8192;

/// Runs `work` on a thread that may block, as the kernel does.
pub(crate) async fn run<T: Send + 'static>(
    segment: &Segment,
    work: impl FnOnce(&dyn Engine) -> DeltaResult<T> + Send + 'static,
) -> Result<T> {
    let reads = segment.files().map(|file| async move {
        let bytes = file.read(&segment.storage).await?;
        Ok::<_, Error>((file.location.clone(), bytes))
    });
    let fetched = stream::iter(Vec::from_iter(reads)).buffered(CONCURRENT_READS);
    let reader = LogReader(Arc::new(LogBytes {
        fetched: fetched.try_collect().await?,
        segment: segment.clone(),
        runtime: Handle::current(),
    }));
    let outcome = tokio::task::spawn_blocking(move || work(&reader)).await;
    outcome.map_err(Error::internal)?.map_err(|error| {
        let context = format!(
            "cannot read version {} of {}",
            segment.version, segment.folder
        );
        Error::find_in(&error).unwrap_or_else(|| from_kernel(error).context(context))
    })
}

/// The rows of one of the kernel's batches, as their JSON would be read.
pub(crate) fn rows_of<T: DeserializeOwned>(batch: &RecordBatch) -> DeltaResult<Vec<T>> {
    let mut writer = WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, JsonArray>(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    Ok(serde_json::from_slice(&writer.into_inner())?)
}

struct LogBytes {
    segment: Segment,
    fetched: HashMap<Location, Bytes>,
    runtime: Handle,
}

impl LogBytes {
    /// Sidecars are always in the table's own log, even where a checkpoint gives a full path.
    fn location(&self, url: &Url) -> Result<Location> {
        let name = url.path().rsplit('/').next().unwrap_or_default();
        let folder = &self.segment.folder;
        if *url == uri::log_url(name) {
            return uri::resolve(folder, name);
        }
        uri::resolve(&folder.join("_sidecars")?, name)
    }

    /// What `decode` makes of a file. Errors name it.
    fn open<T>(
        &self,
        file: &FileMeta,
        decode: impl FnOnce(Bytes) -> DeltaResult<T>,
    ) -> DeltaResult<(Location, T)> {
        let location = self.location(&file.location).map_err(to_kernel)?;
        let bytes = match self.fetched.get(&location) {
            Some(bytes) => bytes.clone(),
            None => (self.runtime.block_on(self.sidecar(&location))).map_err(to_kernel)?,
        };
        let decoded = naming(&location, || decode(bytes))?;
        Ok((location, decoded))
    }

    async fn sidecar(&self, location: &Location) -> Result<Bytes> {
        let storage = &self.segment.storage;
        let file = LogFile::new(location.clone(), storage.head(location).await?);
        file.read(storage).await
    }
}

#[derive(Clone)]
struct LogReader(Arc<LogBytes>);

impl LogReader {
    /// The batches of each file in turn. A file is decoded only once it is reached.
    fn batches(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        decode: fn(Bytes, SchemaRef) -> DeltaResult<Batches>,
    ) -> DeltaResult<Batches> {
        let log = Arc::clone(&self.0);
        let of_file = move |file: FileMeta| -> Batches {
            match log.open(&file, |bytes| decode(bytes, Arc::clone(&schema))) {
                Ok((location, mut batches)) => Box::new(std::iter::from_fn(move || {
                    naming(&location, || batches.next().transpose()).transpose()
                })),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        };
        Ok(Box::new(Vec::from(files).into_iter().flat_map(of_file)))
    }
}

/// Puts the file's name to whatever goes wrong in decoding it.
fn naming<T>(file: &Location, decode: impl FnOnce() -> DeltaResult<T>) -> DeltaResult<T> {
    let cause = match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(Ok(decoded)) => return Ok(decoded),
        Ok(Err(error)) => from_kernel(error),
        Err(panic) => Error::from_panic(&*panic),
    };
    let error = cause.context(format!("log file {file} is damaged"));
    Err(to_kernel(error))
}

/// Under `RUST_BACKTRACE`, the kernel puts a backtrace in its messages.
fn from_kernel(error: delta_kernel::Error) -> Error {
    match error {
        delta_kernel::Error::Backtraced { source, .. } => from_kernel(*source),
        other => Error::corrupt(other),
    }
}

/// Wraps an error so that [`run`] gives it back unchanged.
pub(crate) fn to_kernel(error: Error) -> delta_kernel::Error {
    delta_kernel::Error::generic_err(error)
}

fn decode_json(bytes: Bytes, schema: SchemaRef) -> DeltaResult<Batches> {
    if bytes.trim_ascii().is_empty() {
        return Err(delta_kernel::Error::missing_data("it is empty"));
    }
    let reader = ReaderBuilder::new(Arc::new(arrow_utils::json_arrow_schema(&schema)?))
        .with_coerce_primitive(true)
        .build(Cursor::new(with_whole_metadata(bytes)))?;
    let batches = reader.map(|batch| Ok(Box::new(ArrowEngineData::new(batch?)) as _));
    Ok(Box::new(batches))
}

/// Early writers left fields out of `metaData` that the kernel requires: even the schema, which then
/// came with the next commit.
fn with_whole_metadata(commit: Bytes) -> Bytes {
    let lines = || commit.split_inclusive(|byte| *byte == b'\n');
    let is_metadata = |line: &[u8]| line.starts_with(br#"{"metaData""#);
    if !lines().any(is_metadata) {
        return commit;
    }
    let whole = |line: &[u8]| {
        let mut action: Value = serde_json::from_slice(line).ok()?;
        let metadata = action["metaData"].as_object_mut()?;
        if metadata.get("schemaString").is_none_or(Value::is_null) {
            metadata.insert("schemaString".into(), "".into());
            metadata.insert("partitionColumns".into(), json!([]));
        }
        metadata.entry("configuration").or_insert(json!({}));
        let format = metadata.get_mut("format")?.as_object_mut()?;
        format.entry("options").or_insert(json!({}));
        Some(format!("{action}\n").into_bytes())
    };
    let mut mended = Vec::with_capacity(commit.len());
    for line in lines() {
        let changed = Some(line).filter(|line| is_metadata(line)).and_then(whole);
        mended.extend_from_slice(changed.as_deref().unwrap_or(line));
    }
    mended.into()
}

fn decode_parquet(bytes: Bytes, schema: SchemaRef) -> DeltaResult<Batches> {
    let footer = parquet_footer(&bytes)?;
    let (order, columns) = arrow_utils::parquet_read_plan(&schema, &footer)?;
    let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, footer)
        .with_batch_size(CHECKPOINT_BATCH_ROWS);
    if let Some(columns) = columns {
        reader = reader.with_projection(columns);
    }
    Ok(Box::new(reader.build()?.map(move |batch| {
        let batch = arrow_utils::fixup_parquet_read(batch?, &order, None, None, Some(&schema))?;
        Ok(Box::new(batch) as _)
    })))
}

fn parquet_footer(bytes: &Bytes) -> DeltaResult<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let footer = ArrowReaderMetadata::load(bytes, options.clone())?;
    let mut leaves = footer.parquet_schema().columns().iter();
    if !leaves.any(|leaf| leaf.physical_type() == PhysicalType::INT96) {
        return Ok(footer);
    }
    // Spark stores a checkpoint's timestamp bounds as INT96. Read as nanoseconds, the year 9999
    // would wrap around, and a file would be skipped that must not be.
    let schema = Schema::new(in_microseconds(footer.schema().fields()));
    let options = options.with_schema(Arc::new(schema));
    let metadata = Arc::clone(footer.metadata());
    Ok(ArrowReaderMetadata::try_new(metadata, options)?)
}

fn in_microseconds(fields: &Fields) -> Fields {
    let changed = fields.iter().map(|field| {
        let data_type = match field.data_type() {
            DataType::Struct(inner) => DataType::Struct(in_microseconds(inner)),
            DataType::Timestamp(TimeUnit::Nanosecond, None) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            other => other.clone(),
        };
        field.as_ref().clone().with_data_type(data_type)
    });
    changed.collect()
}

fn refused<T>() -> DeltaResult<T> {
    let cause = "the Delta kernel asked for more than to replay a log";
    Err(to_kernel(Error::internal(cause)))
}

impl Engine for LogReader {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        Arc::new(ArrowEvaluationHandler)
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(self.clone())
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

impl JsonHandler for LogReader {
    fn parse_json(
        &self,
        texts: Box<dyn EngineData>,
        schema: SchemaRef,
    ) -> DeltaResult<Box<dyn EngineData>> {
        arrow_utils::parse_json(texts, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> DeltaResult<Batches> {
        self.batches(files, schema, decode_json)
    }

    fn write_json_file(
        &self,
        _: &Url,
        _: DeltaResultIterator<'_, FilteredEngineData>,
        _: bool,
    ) -> DeltaResult<u64> {
        refused()
    }
}

impl ParquetHandler for LogReader {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> DeltaResult<Batches> {
        self.batches(files, schema, decode_parquet)
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> DeltaResult<ParquetFooter> {
        let (_, schema) = self.0.open(file, |bytes| {
            let footer = parquet_footer(&bytes)?;
            let schema = StructType::try_from_arrow(footer.schema().as_ref())?;
            Ok(Arc::new(schema))
        })?;
        Ok(ParquetFooter { schema })
    }

    fn write_parquet_file(&self, _: Url, _: Batches) -> DeltaResult<()> {
        refused()
    }
}

/// The kernel is handed its segment, so it has nothing to list or to look up.
impl StorageHandler for LogReader {
    fn list_from(&self, _: &Url) -> DeltaResult<Box<dyn Iterator<Item = DeltaResult<FileMeta>>>> {
        refused()
    }

    fn read_files(
        &self,
        _: Vec<FileSlice>,
    ) -> DeltaResult<Box<dyn Iterator<Item = DeltaResult<Bytes>>>> {
        refused()
    }

    fn head(&self, _: &Url) -> DeltaResult<FileMeta> {
        refused()
    }

    fn put(&self, _: &Url, _: Bytes, _: bool) -> DeltaResult<()> {
        refused()
    }

    fn copy_atomic(&self, _: &Url, _: &Url) -> DeltaResult<()> {
        refused()
    }

    fn delete(&self, _: &Url) -> DeltaResult<()> {
        refused()
    }
}
