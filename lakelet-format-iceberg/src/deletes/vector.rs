//! Deletion vectors: a bitmap of one data file's deleted positions, inside a Puffin file.
//!
//! The `iceberg` crate keeps its decoder private.

use std::ops::Range;
use std::sync::Arc;

use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use object_store::ObjectStoreExt;
use roaring::RoaringTreemap;

use crate::table::IcebergTable;

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

/// The manifest says where the vector is, so the Puffin footer is never read.
pub(super) async fn load(
    table: &IcebergTable,
    file: &Location,
    bytes: &Range<u64>,
) -> Result<Arc<RoaringTreemap>> {
    let load = async {
        let store = table.storage().store(file)?;
        let blob = store.get_range(file.path(), bytes.clone()).await?;
        let positions = decode(&blob)
            .ok_or_else(|| Error::corrupt("the deletion vector is damaged or cut short"))?;
        Ok((positions, blob.len()))
    };
    table.cached(file, bytes, load).await
}

fn decode(blob: &[u8]) -> Option<RoaringTreemap> {
    let (length, rest) = blob.split_first_chunk()?;
    let (body, checksum) = rest.split_last_chunk()?;
    let is_whole = u32::from_be_bytes(*length) as usize == body.len()
        && u32::from_be_bytes(*checksum) == crc32fast::hash(body);
    let bitmap = body.strip_prefix(&MAGIC).filter(|_| is_whole)?;
    RoaringTreemap::deserialize_from(bitmap).ok()
}
