//! The tables that describe a table, such as `t$snapshots`. They show its main branch as it is now.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray, TimestampMillisecondArray};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use lakelet_core::format::metadata_tables::{self as shared, from_columns};
use lakelet_core::metastore::{NULL_PARTITION, partition_name};
use lakelet_core::{Error, Result, redaction};
use paimon::spec::{BinaryRow, DataField, DataFileMeta};
use serde_json::{Value, json};

use crate::branch::Branch;
use crate::values;
use crate::version::{Version, Wanted};

pub(crate) const NAMES: &[&str] = &[
    "data_files",
    "history",
    "manifests",
    "options",
    "partitions",
    "schemas",
    "snapshots",
    "tags",
];

type Provider = Arc<dyn TableProvider>;

pub(crate) async fn build(branch: &Arc<Branch>, name: &str) -> Result<Provider> {
    match name {
        "data_files" => data_files(branch).await,
        "history" => history(branch).await,
        "manifests" => manifests(branch).await,
        "options" => options(branch).await,
        "partitions" => partitions(branch).await,
        "schemas" => schemas(branch).await,
        "snapshots" => snapshots(branch).await,
        "tags" => tags(branch).await,
        _ => Err(Error::not_found(format!(
            "it has no metadata table `${name}`"
        ))),
    }
}

struct ListedFile {
    path: String,
    size: u64,
    /// `None` in a table without partitions.
    partition: Option<String>,
    bucket: i32,
    meta: DataFileMeta,
}

async fn list_files(branch: &Arc<Branch>) -> Result<Vec<ListedFile>> {
    let version = Version::latest(branch).await?;
    let keys = version.schema.table.partition_fields();
    let mut files = Vec::new();
    for split in version.splits(Wanted::All).await?.iter() {
        let partition = name_of(split.partition(), &keys)?;
        files.extend(split.data_files().iter().map(|file| ListedFile {
            path: split.data_file_path(file),
            size: file.file_size.try_into().unwrap_or_default(),
            partition: partition.clone(),
            bucket: split.bucket(),
            meta: file.clone(),
        }));
    }
    Ok(files)
}

/// From the values, since the folder names spell dates as numbers and confuse NULL with blanks.
fn name_of(partition: &BinaryRow, keys: &[DataField]) -> Result<Option<String>> {
    if keys.is_empty() {
        return Ok(None);
    }
    let text = |value: ScalarValue| -> Result<String> {
        if value.is_null() {
            return Ok(NULL_PARTITION.to_owned());
        }
        Ok(array_value_to_string(&value.to_array()?, 0)?)
    };
    let texts = values::of_row(partition, keys)?.into_iter().map(text);
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let pairs = keys.iter().map(DataField::name).zip(texts);
    Ok(Some(partition_name(pairs)))
}

async fn data_files(branch: &Arc<Branch>) -> Result<Provider> {
    let files = list_files(branch).await?;
    let created = |file: &ListedFile| Some(file.meta.creation_time?.timestamp_millis());
    let own_columns = vec![
        ("partition", texts(&files, |file| file.partition.clone())),
        ("bucket", numbers(&files, |file| i64::from(file.bucket))),
        ("level", numbers(&files, |file| i64::from(file.meta.level))),
        ("record_count", numbers(&files, |file| file.meta.row_count)),
        ("schema_id", numbers(&files, |file| file.meta.schema_id)),
        ("creation_time", times(&files, created)),
    ];
    let files = files.into_iter().map(|file| (file.path, file.size));
    shared::data_files(files, own_columns)
}

async fn partitions(branch: &Arc<Branch>) -> Result<Provider> {
    let files = list_files(branch).await?.into_iter();
    shared::partitions(files.filter_map(|file| Some((file.partition?, [file.size]))))
}

async fn history(branch: &Branch) -> Result<Provider> {
    let snapshots = branch.all_snapshots().await?;
    let commits: Vec<_> = snapshots.iter().map(|snapshot| &snapshot.commit).collect();
    let rows = snapshots.iter().map(|snapshot| {
        let operation = snapshot.commit.commit_kind().to_string();
        let time = Some(snapshot.millis());
        (snapshot.commit.id(), time, Some(operation))
    });
    let users = texts(&commits, |commit| commit.commit_user().to_owned());
    let own_columns = vec![
        ("schema_id", numbers(&commits, |commit| commit.schema_id())),
        ("commit_user", users),
    ];
    shared::history(rows.collect(), own_columns)
}

#[rustfmt::skip]
async fn snapshots(branch: &Branch) -> Result<Provider> {
    let snapshots = branch.all_snapshots().await?;
    let rows: Vec<_> = snapshots.iter().map(|snapshot| &snapshot.commit).collect();
    from_columns([
        ("snapshot_id", numbers(&rows, |row| row.id())),
        ("schema_id", numbers(&rows, |row| row.schema_id())),
        ("commit_user", texts(&rows, |row| row.commit_user().to_owned())),
        ("commit_identifier", numbers(&rows, |row| row.commit_identifier())),
        ("commit_kind", texts(&rows, |row| row.commit_kind().to_string())),
        ("commit_time", times(&snapshots, |snapshot| snapshot.millis())),
        ("base_manifest_list", texts(&rows, |row| row.base_manifest_list().to_owned())),
        ("delta_manifest_list", texts(&rows, |row| row.delta_manifest_list().to_owned())),
        ("changelog_manifest_list", texts(&rows, |row| row.changelog_manifest_list().map(String::from))),
        ("total_record_count", numbers(&rows, |row| row.total_record_count())),
        ("delta_record_count", numbers(&rows, |row| row.delta_record_count())),
        ("changelog_record_count", numbers(&rows, |row| row.changelog_record_count())),
        // Java writes the least number for none.
        ("watermark", numbers(&rows, |row| row.watermark().filter(|mark| *mark != i64::MIN))),
        ("next_row_id", numbers(&rows, |row| row.next_row_id())),
    ])
}

#[rustfmt::skip]
async fn manifests(branch: &Arc<Branch>) -> Result<Provider> {
    let version = Version::latest(branch).await?;
    let rows = version.manifests().await?;
    let keys = version.schema.table.partition_fields();
    let bound = |row: &[u8]| name_of(&BinaryRow::from_serialized_bytes(row).ok()?, &keys).ok()?;
    from_columns([
        ("file_name", texts(&rows, |row| row.file_name().to_owned())),
        ("file_size", numbers(&rows, |row| row.file_size())),
        ("num_added_files", numbers(&rows, |row| row.num_added_files())),
        ("num_deleted_files", numbers(&rows, |row| row.num_deleted_files())),
        ("schema_id", numbers(&rows, |row| row.schema_id())),
        ("min_partition_stats", texts(&rows, |row| bound(row.partition_stats().min_values()))),
        ("max_partition_stats", texts(&rows, |row| bound(row.partition_stats().max_values()))),
        ("min_row_id", numbers(&rows, |row| row.min_row_id())),
        ("max_row_id", numbers(&rows, |row| row.max_row_id())),
    ])
}

#[rustfmt::skip]
async fn tags(branch: &Branch) -> Result<Provider> {
    let rows = branch.all_tags().await?;
    let retained = |seconds: &Value| Some(format!("PT{}S", seconds.as_f64()?));
    from_columns([
        ("tag_name", texts(&rows, |(name, _)| name.clone())),
        ("snapshot_id", numbers(&rows, |(_, tag)| tag.commit.id())),
        ("schema_id", numbers(&rows, |(_, tag)| tag.commit.schema_id())),
        ("commit_time", times(&rows, |(_, tag)| tag.millis())),
        ("record_count", numbers(&rows, |(_, tag)| tag.commit.total_record_count())),
        ("create_time", times(&rows, |(_, tag)| java_time(&tag.json["tagCreateTime"]))),
        ("time_retained", texts(&rows, |(_, tag)| retained(&tag.json["tagTimeRetained"]))),
    ])
}

/// Java writes a time as a list from the year to the nanosecond, less any zeros at its end.
fn java_time(parts: &Value) -> Option<i64> {
    let part = |index: usize| u32::try_from(parts[index].as_u64().unwrap_or(0)).ok();
    let date = NaiveDate::from_ymd_opt(part(0)?.try_into().ok()?, part(1)?, part(2)?)?;
    let time = date.and_hms_nano_opt(part(3)?, part(4)?, part(5)?, part(6)?)?;
    Some(time.and_utc().timestamp_millis())
}

#[rustfmt::skip]
async fn schemas(branch: &Branch) -> Result<Provider> {
    let schemas = branch.all_schemas().await?;
    let rows: Vec<_> = schemas.iter().map(|schema| &schema.table).collect();
    from_columns([
        ("schema_id", numbers(&rows, |row| row.id())),
        ("fields", texts(&rows, |row| json!(row.fields()).to_string())),
        ("partition_keys", texts(&rows, |row| json!(row.partition_keys()).to_string())),
        ("primary_keys", texts(&rows, |row| json!(row.primary_keys()).to_string())),
        ("options", texts(&rows, |row| redaction::property("options", &json!(BTreeMap::from_iter(row.options())).to_string()))),
        ("comment", texts(&rows, |row| row.comment().map(String::from))),
        ("update_time", times(&rows, |row| row.time_millis())),
    ])
}

async fn options(branch: &Branch) -> Result<Provider> {
    let schema = branch.latest_schema().await?;
    let mut rows = Vec::from_iter(schema.table.options().clone());
    rows.sort();
    let keys = texts(&rows, |(key, _)| key.clone());
    let values = texts(&rows, |(key, value)| redaction::property(key, value));
    from_columns([("key", keys), ("value", values)])
}

fn texts<R, V: Into<Option<String>>>(rows: &[R], value: impl Fn(&R) -> V) -> ArrayRef {
    let texts = rows.iter().map(|row| value(row).into());
    Arc::new(StringArray::from_iter(texts))
}

fn numbers<R, V: Into<Option<i64>>>(rows: &[R], value: impl Fn(&R) -> V) -> ArrayRef {
    let numbers = rows.iter().map(|row| value(row).into());
    Arc::new(Int64Array::from_iter(numbers))
}

fn times<R, V: Into<Option<i64>>>(rows: &[R], millis: impl Fn(&R) -> V) -> ArrayRef {
    let millis = rows.iter().map(|row| millis(row).into());
    Arc::new(TimestampMillisecondArray::from_iter(millis))
}
