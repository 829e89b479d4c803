//! Rewrites an ORC or Parquet manifest (see the option `manifest.format`) as Avro.

use apache_avro::types::Value;
use apache_avro::{Schema, Writer};
use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Fields, Int32Type, Int64Type, TimeUnit};
use futures::TryStreamExt;
use lakelet_core::scan::{FileType, ReadRequest};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Error, Result, without_panic};
use serde_json::json;

pub(super) async fn to_avro(
    storage: &Storage,
    file: &Location,
    size: u64,
    file_type: FileType,
) -> Result<Bytes> {
    let file = super::bare_file(file, size, file_type.reader()?);
    let transcode = async {
        let opened = file.reader.open(&file, storage).await?;
        let fields = opened.schema().fields().clone();
        let request = ReadRequest::new((0..fields.len()).collect());
        let batches: Vec<_> = opened.read(request).await?.try_collect().await?;
        encode(&fields, batches)
    };
    without_panic(transcode).await
}

fn encode(fields: &Fields, batches: Vec<RecordBatch>) -> Result<Bytes> {
    let schema = Schema::parse(&record_type("entry", fields)?).map_err(Error::corrupt)?;
    let mut writer = Writer::new(&schema, Vec::new());
    for batch in batches {
        let entries = records(&StructArray::from(batch))?;
        writer.extend(entries).map_err(Error::corrupt)?;
    }
    Ok(writer.into_inner().map_err(Error::corrupt)?.into())
}

fn record_type(name: &str, fields: &Fields) -> Result<serde_json::Value> {
    let mut members = Vec::new();
    for field in fields {
        let member_type = nullable_type(&format!("{name}{}", field.name()), field.data_type())?;
        members.push(json!({"name": field.name(), "type": member_type}));
    }
    Ok(json!({"type": "record", "name": name, "fields": members}))
}

fn nullable_type(name: &str, data_type: &DataType) -> Result<serde_json::Value> {
    let avro_type = match data_type {
        DataType::Int8 | DataType::Int16 | DataType::Int32 => json!("int"),
        DataType::Int64 | DataType::Timestamp(..) => json!("long"),
        DataType::Utf8 | DataType::Utf8View => json!("string"),
        DataType::Binary | DataType::BinaryView => json!("bytes"),
        DataType::Struct(fields) => record_type(name, fields)?,
        DataType::List(item) => {
            // As in Paimon's own schema, only numbers and records may be null inside a list.
            let mut items = nullable_type(name, item.data_type())?;
            if item.data_type().is_string() {
                items = items[1].take();
            }
            json!({"type": "array", "items": items})
        }
        other => return Err(unexpected(other)),
    };
    Ok(json!(["null", avro_type]))
}

fn records(array: &StructArray) -> Result<Vec<Value>> {
    let mut rows = vec![Vec::new(); array.len()];
    for (field, column) in array.fields().iter().zip(array.columns()) {
        for (row, value) in rows.iter_mut().zip(nullable_values(column)?) {
            row.push((field.name().clone(), value));
        }
    }
    Ok(rows.into_iter().map(Value::Record).collect())
}

fn nullable_values(array: &ArrayRef) -> Result<Vec<Value>> {
    let in_union = |(row, value)| match array.is_null(row) {
        true => Value::Union(0, Box::new(Value::Null)),
        false => Value::Union(1, Box::new(value)),
    };
    Ok(values(array)?
        .into_iter()
        .enumerate()
        .map(in_union)
        .collect())
}

/// One for each row, with a placeholder for NULL.
fn values(array: &ArrayRef) -> Result<Vec<Value>> {
    Ok(match array.data_type() {
        DataType::Int8 | DataType::Int16 | DataType::Int32 => {
            let numbers = cast(array, &DataType::Int32)?;
            let numbers = numbers.as_primitive::<Int32Type>().values();
            numbers.iter().copied().map(Value::Int).collect()
        }
        DataType::Int64 => {
            let numbers = array.as_primitive::<Int64Type>().values();
            numbers.iter().copied().map(Value::Long).collect()
        }
        DataType::Timestamp(_, zone) => {
            let millis = cast(
                array,
                &DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
            )?;
            values(&cast(&millis, &DataType::Int64)?)?
        }
        DataType::Utf8 | DataType::Utf8View => {
            let texts = cast(array, &DataType::Utf8)?;
            let texts = texts.as_string::<i32>().iter();
            texts.map(|text| text.unwrap_or_default().into()).collect()
        }
        DataType::Binary | DataType::BinaryView => {
            let bytes = cast(array, &DataType::Binary)?;
            let bytes = bytes.as_binary::<i32>().iter();
            bytes.map(|one| one.unwrap_or_default().into()).collect()
        }
        DataType::Struct(_) => records(array.as_struct())?,
        DataType::List(item) => {
            let items = |list: Option<ArrayRef>| match list {
                Some(list) if item.data_type().is_string() => values(&list),
                Some(list) => nullable_values(&list),
                None => Ok(Vec::new()),
            };
            let lists = array.as_list::<i32>().iter();
            (lists.map(|list| items(list).map(Value::Array))).collect::<Result<_>>()?
        }
        other => return Err(unexpected(other)),
    })
}

fn unexpected(data_type: &DataType) -> Error {
    Error::unsupported(format!(
        "a manifest with a field of type {data_type} is not supported"
    ))
}
