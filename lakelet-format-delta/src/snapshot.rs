//! One version of a table: its protocol, properties and schema.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::timezone::Tz;
use delta_kernel::actions::{METADATA_NAME, PROTOCOL_NAME, get_commit_schema};
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::log_segment::LogSegment;
use delta_kernel::log_segment_files::LogSegmentFiles;
use delta_kernel::table_configuration::TableConfiguration;
use delta_kernel::{DeltaResult, Engine, SnapshotRef, Version};
use deltalake::arrow::array::RecordBatch;
use deltalake::arrow::json::LineDelimitedWriter;
use deltalake::kernel::{DataType, Metadata, Protocol};
use lakelet_core::{Error, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::engine::{self, to_kernel};
use crate::log::{Log, LogFile, Segment};
use crate::protocol::ReaderProtocol;
use crate::schema::{DeclaredSchema, TableSchema};
use crate::uri::{TABLE_URL, log_url};
use crate::writers;

/// A guess at the memory that each log file takes, and each byte of the schema's text.
const BYTES_PER_LOG_FILE: usize = 1024;
const BYTES_PER_SCHEMA_BYTE: usize = 24;

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) kernel: SnapshotRef,
    pub(crate) schema: Arc<TableSchema>,
    /// The latest actions of these kinds, as the log has them.
    pub(crate) protocol: Value,
    pub(crate) metadata: Value,
}

impl Snapshot {
    pub(crate) async fn load(log: &Log, version: Version) -> Result<Arc<Self>> {
        let segment = log.segment(version)?;
        let load = async {
            let replayed = segment.clone();
            let snapshot = engine::run(&segment, move |engine| Self::replay(&replayed, engine));
            let snapshot = snapshot.await?;
            let memory = segment.files().count() * BYTES_PER_LOG_FILE
                + snapshot.kernel_metadata().schema_string().len() * BYTES_PER_SCHEMA_BYTE;
            Ok((snapshot, memory))
        };
        segment.cached("", load).await
    }

    pub(crate) async fn latest(log: &Log) -> Result<Arc<Self>> {
        Self::load(log, log.latest).await
    }

    /// The zone of the `timestamp` partition values that name none, unless that is UTC.
    pub(crate) async fn partition_zone(&self, log: &Log, session_zone: &str) -> Result<Option<Tz>> {
        let is_zoned =
            |column: &usize| *self.schema.columns[*column].field.data_type() == DataType::TIMESTAMP;
        let may_matter = self.schema.partition_columns.iter().any(is_zoned)
            && !matches!(session_zone, "UTC" | "+00:00");
        if !may_matter || writers::all_write_utc(log).await? {
            return Ok(None);
        }
        Ok(Some(session_zone.parse()?))
    }

    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        self.properties().get(key).map(String::as_str)
    }

    pub(crate) fn is_on(&self, property: &str) -> bool {
        (self.property(property)).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub(crate) fn properties(&self) -> &HashMap<String, String> {
        self.kernel_metadata().configuration()
    }

    fn kernel_metadata(&self) -> &Metadata {
        self.kernel.table_configuration().metadata()
    }

    /// Assembles the kernel's snapshot by hand. Its builder refuses a whole table for one column of
    /// a type that it does not know, before the reader feature behind that type can be named.
    fn replay(segment: &Segment, engine: &dyn Engine) -> DeltaResult<Self> {
        let log = kernel_segment(segment)?;
        let [protocol, metadata] = newest_actions(&log, engine, [PROTOCOL_NAME, METADATA_NAME])?;
        Self::of_actions(log, segment.version, protocol, metadata)
    }

    /// The latest version, as it would be with these actions. The kernel checks them.
    pub(crate) async fn redefined(
        log: &Log,
        protocol: Value,
        metadata: Value,
    ) -> Result<Arc<Self>> {
        let segment = log.segment(log.latest)?;
        let own = segment.clone();
        let build = move |_: &dyn Engine| {
            Self::of_actions(kernel_segment(&own)?, own.version, protocol, metadata)
        };
        engine::run(&segment, build).await.map(Arc::new)
    }

    fn of_actions(
        log: LogSegment,
        version: Version,
        protocol: Value,
        metadata: Value,
    ) -> DeltaResult<Self> {
        let (configuration, schema) = configure(version, &protocol, &metadata)?;
        Ok(Self {
            schema: Arc::new(schema),
            kernel: Arc::new(delta_kernel::Snapshot::try_new(log, configuration)?),
            protocol,
            metadata,
        })
    }

    /// A property such as `interval 7 days`.
    pub(crate) fn duration(&self, key: &str) -> Result<Option<Duration>> {
        let parse = |text: &str| {
            let duration =
                humantime::parse_duration(text.to_lowercase().trim_start_matches("interval"));
            duration.map_err(|_| {
                Error::unsupported(format!("its `{key}` is '{text}', which is not understood"))
            })
        };
        self.property(key).map(parse).transpose()
    }
}

pub(crate) fn configure(
    version: Version,
    protocol: &Value,
    metadata: &Value,
) -> DeltaResult<(TableConfiguration, TableSchema)> {
    let needs = ReaderProtocol::deserialize(protocol)?;
    needs.check().map_err(to_kernel)?;

    let mut for_kernel = metadata.clone();
    let schema_text = &mut for_kernel["schemaString"];
    let text = schema_text.as_str().filter(|text| !text.is_empty());
    let text = text.ok_or_else(|| delta_kernel::Error::missing_data("it has no schema"))?;
    let declared = DeclaredSchema::parse(text)?;
    *schema_text = declared.for_kernel().into();
    let configuration = TableConfiguration::try_new(
        Metadata::deserialize(for_kernel)?,
        Protocol::deserialize(needs.for_kernel())?,
        TABLE_URL.clone(),
        version,
    )?;
    let schema = TableSchema::new(&configuration, &declared);
    Ok((configuration, schema))
}

pub(crate) fn kernel_segment(segment: &Segment) -> DeltaResult<LogSegment> {
    let parsed = |files: &[LogFile]| Vec::from_iter(files.iter().filter_map(LogFile::parsed));
    let files = LogSegmentFiles {
        checkpoint_parts: parsed(&segment.checkpoint),
        ascending_commit_files: parsed(&segment.commits),
        latest_commit_file: segment.commits.last().and_then(LogFile::parsed),
        max_published_version: Some(segment.version),
        ..LogSegmentFiles::default()
    };
    LogSegment::try_new(files, log_url(""), Some(segment.version), None)
}

/// The last action of each of these kinds.
fn newest_actions<const N: usize>(
    log: &LogSegment,
    engine: &dyn Engine,
    kinds: [&str; N],
) -> DeltaResult<[Value; N]> {
    let mut found = kinds.map(|_| Value::Null);
    // Newer commits come first.
    for batch in log.read_actions(engine, get_commit_schema().project(&kinds)?)? {
        let batch = batch?.actions.try_into_record_batch()?;
        for (action, kind) in found.iter_mut().zip(kinds) {
            if action.is_null() {
                *action = last_action(&batch, kind)?;
            }
        }
        if !found.iter().any(Value::is_null) {
            return Ok(found);
        }
    }
    let missing = (0..N).filter(|kind| found[*kind].is_null());
    let missing = Vec::from_iter(missing.map(|kind| kinds[kind])).join(" or ");
    let listed = &log.listed;
    let first = (listed.checkpoint_parts.first()).or(listed.ascending_commit_files.first());
    let first = first.map_or("", |file| &file.filename);
    let cause = format!("there is no {missing} action in {first} or after it");
    Err(delta_kernel::Error::missing_data(cause))
}

fn last_action(batch: &RecordBatch, kind: &str) -> DeltaResult<Value> {
    let actions = batch.column(batch.schema().index_of(kind)?);
    let Some(row) = (0..actions.len()).rfind(|row| actions.is_valid(*row)) else {
        return Ok(Value::Null);
    };
    let mut writer = LineDelimitedWriter::new(Vec::new());
    writer.write(&batch.slice(row, 1))?;
    Ok(serde_json::from_slice::<Value>(&writer.into_inner())?[kind].take())
}
