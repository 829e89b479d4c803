//! Rewrites an ORC or Parquet manifest (see the option `manifest.format`) as Avro.

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Fields, Int8Type, Int16Type, Int32Type, Int64Type, TimeUnit, TimestampMillisecondType,
};
use futures::TryStreamExt;
use lakelet_core::avro::{Compression, ContainerWriter, Output};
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
        encode(&fields, &batches)
    };
    without_panic(transcode).await
}

fn encode(fields: &Fields, batches: &[RecordBatch]) -> Result<Bytes> {
    let container = ContainerWriter::new(Compression::Snappy);
    let mut file = container.header(&record_type("entry", fields)?.to_string(), &[]);
    for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
        let mut entries = Output::default();
        for row in 0..batch.num_rows() {
            write_record(&mut entries, batch.columns(), row)?;
        }
        container.add_block(batch.num_rows(), &entries, &mut file)?;
    }
    Ok(file.into())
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

fn write_record(out: &mut Output, columns: &[ArrayRef], row: usize) -> Result<()> {
    (columns.iter()).try_for_each(|column| write_nullable(out, column, row))
}

fn write_nullable(out: &mut Output, array: &ArrayRef, row: usize) -> Result<()> {
    if array.is_null(row) {
        out.long(0);
        return Ok(());
    }
    write_value(out.long(1), array, row)
}

fn write_value(out: &mut Output, array: &ArrayRef, row: usize) -> Result<()> {
    match array.data_type() {
        DataType::Int8 => out.long(array.as_primitive::<Int8Type>().value(row).into()),
        DataType::Int16 => out.long(array.as_primitive::<Int16Type>().value(row).into()),
        DataType::Int32 => out.long(array.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 => out.long(array.as_primitive::<Int64Type>().value(row)),
        DataType::Timestamp(_, zone) => {
            let in_millis = DataType::Timestamp(TimeUnit::Millisecond, zone.clone());
            let millis = cast(&array.slice(row, 1), &in_millis)?;
            out.long(millis.as_primitive::<TimestampMillisecondType>().value(0))
        }
        DataType::Utf8 => out.bytes(array.as_string::<i32>().value(row)),
        DataType::Utf8View => out.bytes(array.as_string_view().value(row)),
        DataType::Binary => out.bytes(array.as_binary::<i32>().value(row)),
        DataType::BinaryView => out.bytes(array.as_binary_view().value(row)),
        DataType::Struct(_) => return write_record(out, array.as_struct().columns(), row),
        DataType::List(item) => {
            let items = array.as_list::<i32>().value(row);
            let is_text = item.data_type().is_string();
            let write = if is_text { write_value } else { write_nullable };
            if !items.is_empty() {
                out.count(items.len() as u64);
            }
            (0..items.len()).try_for_each(|index| write(out, &items, index))?;
            out.long(0)
        }
        other => return Err(unexpected(other)),
    };
    Ok(())
}

fn unexpected(data_type: &DataType) -> Error {
    Error::unsupported(format!(
        "a manifest with a field of type {data_type} is not supported"
    ))
}
