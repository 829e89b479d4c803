//! Walks the Avro files that manifests and manifest lists are.
//!
//! General Avro readers build a tree of values for each record, which for a manifest entry means
//! hundreds of allocations. This one hands each field to a visitor, and skips what that ignores.

pub(crate) mod encoder;
mod shape;
#[cfg(test)]
mod tests;
mod value;

use std::collections::HashMap;

use apache_avro::Codec;
use lakelet_core::{Error, Result};

use self::shape::Shape;
use self::value::Input;
pub(crate) use self::value::Value;

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_LENGTH: usize = 16;

/// A container file whose header has been read.
pub(crate) struct AvroFile<'a> {
    properties: HashMap<&'a [u8], &'a [u8]>,
    sync: &'a [u8],
    blocks: Input<'a>,
}

impl<'a> AvroFile<'a> {
    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self> {
        let rest = bytes.strip_prefix(MAGIC);
        let mut input = Input(rest.ok_or_else(|| Error::corrupt("it is not an Avro file"))?);
        let mut properties = HashMap::new();
        input.items(|input| {
            properties.insert(input.bytes()?, input.bytes()?);
            Ok(())
        })?;
        Ok(Self {
            properties,
            sync: input.take(SYNC_LENGTH)?,
            blocks: input,
        })
    }

    pub(crate) fn property(&self, key: &str) -> Option<&'a str> {
        str::from_utf8(self.properties.get(key.as_bytes())?).ok()
    }

    /// The type of one field of its records, as JSON.
    pub(crate) fn field_schema(&self, name: &str) -> Option<serde_json::Value> {
        let mut schema: serde_json::Value =
            serde_json::from_str(self.property("avro.schema")?).ok()?;
        let mut fields = schema.get_mut("fields")?.as_array_mut()?.iter_mut();
        Some(
            fields
                .find(|field| field["name"] == name)?
                .get_mut("type")?
                .take(),
        )
        .filter(|it| it.is_object())
    }

    /// Visits each record. Avro has no end marker, so a file that was cut between two blocks passes:
    /// callers must know how much to expect.
    pub(crate) fn records(
        mut self,
        mut visit: impl FnMut(&mut Value<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let shape = Shape::parse(self.property("avro.schema").unwrap_or_default())?;
        let codec = self.property("avro.codec").unwrap_or("null");
        let codec: Codec = codec
            .parse()
            .map_err(|_| Error::unsupported(format!("Avro's codec `{codec}` is not supported")))?;
        while !self.blocks.0.is_empty() {
            let count = self.blocks.long()?;
            let mut block = self.blocks.bytes()?.to_vec();
            // A Snappy block ends in a checksum, without which the decoder would panic.
            let lacks_checksum = codec == Codec::Snappy && block.len() < 4;
            if self.blocks.take(SYNC_LENGTH)? != self.sync || lacks_checksum {
                return Err(damaged());
            }
            codec.decompress(&mut block).map_err(Error::corrupt)?;
            let mut input = Input(&block);
            for _ in 0..input.check_count(count)? {
                input.value(&shape, &mut visit)?;
            }
            if !input.0.is_empty() {
                return Err(damaged());
            }
        }
        Ok(())
    }
}

fn damaged() -> Error {
    Error::corrupt("its Avro data is damaged or cut short")
}

/// The value of a field that the specification requires.
pub(crate) fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Error::corrupt(format!("an entry has no `{name}`")))
}
