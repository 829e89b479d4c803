//! Writes Avro files, a value at a time.

use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use lakelet_core::Result;
use serde_json::{Value as Json, json};

use super::MAGIC;

/// Values in Avro's binary encoding.
#[derive(Default)]
pub(crate) struct Output(Vec<u8>);

impl Output {
    pub(crate) fn long(&mut self, number: i64) -> &mut Self {
        let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.raw(&[zigzag as u8])
    }

    pub(crate) fn count(&mut self, number: u64) -> &mut Self {
        self.long(number.cast_signed())
    }

    pub(crate) fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.long(bytes.as_ref().len() as i64).raw(bytes.as_ref())
    }

    /// Bytes that are encoded already.
    pub(crate) fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    /// For a field that is [`optional`].
    pub(crate) fn optional<T>(
        &mut self,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        match value {
            Some(value) => write(self.long(1), value),
            None => self.long(0),
        }
    }

    /// An array or a map.
    pub(crate) fn items<T>(
        &mut self,
        items: Vec<T>,
        write: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        if !items.is_empty() {
            self.long(items.len() as i64);
        }
        items.into_iter().fold(self, write).long(0)
    }

    /// A file of these records, in one block.
    pub(crate) fn into_file(
        self,
        records: usize,
        schema: &Json,
        properties: &[(&str, String)],
    ) -> Result<Vec<u8>> {
        let mut header = vec![
            ("avro.schema", schema.to_string()),
            ("avro.codec", "deflate".into()),
        ];
        header.extend_from_slice(properties);
        let sync = uuid::Uuid::new_v4().into_bytes();
        let mut file = Self::default();
        file.raw(MAGIC)
            .items(header, |out, (key, value)| out.bytes(key).bytes(value));
        file.raw(&sync);
        if records > 0 {
            let mut block = DeflateEncoder::new(Vec::new(), Compression::default());
            block.write_all(&self.0)?;
            file.long(records as i64).bytes(block.finish()?).raw(&sync);
        }
        Ok(file.0)
    }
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
