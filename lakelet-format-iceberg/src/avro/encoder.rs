//! The schemas of manifests and manifest lists, and their files.

use lakelet_core::Result;
use lakelet_core::avro::{Compression, ContainerWriter, Output};
use serde_json::{Value as Json, json};

/// A file of so many records, in one block.
pub(crate) fn file_of(
    records: &Output,
    count: usize,
    schema: &Json,
    properties: &[(&str, String)],
) -> Result<Vec<u8>> {
    let container = ContainerWriter::new(Compression::Deflate);
    let properties = properties.iter().map(|(key, value)| (*key, value.as_str()));
    let mut file = container.header(&schema.to_string(), &Vec::from_iter(properties));
    if count > 0 {
        container.add_block(count, records, &mut file)?;
    }
    Ok(file)
}

/// The schema of a record.
pub(crate) fn record(name: &str, fields: impl IntoIterator<Item = Json>) -> Json {
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields)})
}

pub(crate) fn field(id: i32, name: &str, of: impl Into<Json>) -> Json {
    json!({"name": name, "type": of.into(), "field-id": id})
}

pub(crate) fn optional(id: i32, name: &str, of: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", of.into()], "default": null, "field-id": id})
}

pub(crate) fn array(element_id: i32, of: impl Into<Json>) -> Json {
    json!({"type": "array", "items": of.into(), "element-id": element_id})
}
