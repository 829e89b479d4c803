//! Walks the Avro files that manifests and manifest lists are.
//!
//! General Avro readers build a tree of values for each record, which for a manifest entry means
//! hundreds of allocations. This one hands each field to a visitor, and skips what that ignores.
//! It also takes manifests that the `iceberg` crate refuses: those of early writers, and those that
//! lack their `schema` header.

pub(crate) mod encoder;
mod shape;
#[cfg(test)]
mod tests;
mod value;

use lakelet_core::avro::{Header, Input, damaged};
use lakelet_core::{Error, Result};
use serde_json::Value as Json;

use self::shape::Shape;
pub(crate) use self::value::Value;

/// A container file whose header has been read.
pub(crate) struct AvroFile<'a> {
    header: Header,
    blocks: Input<'a>,
}

impl<'a> AvroFile<'a> {
    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self> {
        let mut blocks = Input::new(bytes);
        let header = Header::read(&mut blocks)?;
        Ok(Self { header, blocks })
    }

    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        self.header.metadata.get(key).map(String::as_str)
    }

    /// The type of one field of its records, as JSON.
    pub(crate) fn field_schema(&self, name: &str) -> Option<Json> {
        let schema: Json = serde_json::from_str(self.property("avro.schema")?).ok()?;
        let fields = schema["fields"].as_array()?;
        let field = fields.iter().find(|field| field["name"] == name)?;
        field["type"].is_object().then(|| field["type"].clone())
    }

    /// Visits each record. Avro has no end marker, so a file that was cut between two blocks passes:
    /// callers must know how much to expect.
    pub(crate) fn records(
        mut self,
        mut visit: impl FnMut(&mut Value<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let shape = Shape::parse(self.property("avro.schema").unwrap_or_default())?;
        while !self.blocks.rest().is_empty() {
            let block = self.header.block(&mut self.blocks)?;
            let records = self.header.decompress(block.stored)?;
            if block.records > records.len() as u64 {
                return Err(damaged());
            }
            let mut input = Input::new(&records);
            for _ in 0..block.records {
                value::walk(&mut input, &shape, &mut visit)?;
            }
            if !input.rest().is_empty() {
                return Err(damaged());
            }
        }
        Ok(())
    }
}

/// The value of a field that the specification requires.
pub(crate) fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Error::corrupt(format!("an entry has no `{name}`")))
}
