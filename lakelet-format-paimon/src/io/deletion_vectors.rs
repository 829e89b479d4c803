//! Deletion vectors: the positions of the rows in a data file that are deleted or replaced.
//!
//! An index file is a version byte, and then for each vector its length, its bytes and their CRC.
//! The library keeps its decoder private.

use async_trait::async_trait;
use bytes::Bytes;
use lakelet_core::scan::{Deleted, Deletes};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, Result};
use paimon::DeletionFile;
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::error::cannot_read;

const MAGIC_32_BIT: [u8; 4] = 1_581_511_376_u32.to_be_bytes();
const MAGIC_64_BIT: [u8; 4] = 1_681_511_377_u32.to_le_bytes();

#[derive(Debug)]
pub(crate) struct DeletionVector {
    storage: Storage,
    file: Location,
    offset: i64,
}

impl DeletionVector {
    pub(crate) fn new(storage: &Storage, entry: &DeletionFile) -> Result<Self> {
        Ok(Self {
            storage: storage.clone(),
            file: Location::parse(entry.path())?,
            offset: entry.offset(),
        })
    }
}

#[async_trait]
impl Deletes for DeletionVector {
    async fn load(&self) -> Result<Deleted> {
        let Self { storage, file, .. } = self;
        let load = async {
            let index = index_file(storage, file).await?;
            let positions = decode(&index, self.offset).context(|| cannot_read(file))?;
            let size = positions.serialized_size();
            Ok((positions, size))
        };
        let mut deleted = Deleted::default();
        deleted.positions = Some(storage.cached(file, self.offset.to_string(), load).await?);
        Ok(deleted)
    }
}

/// A whole index file, whose checksums are right.
pub(crate) async fn index_file(storage: &Storage, file: &Location) -> Result<Bytes> {
    let load = async {
        let bytes = storage.read(file).await?;
        check(&bytes).context(|| cannot_read(file))?;
        Ok(bytes)
    };
    super::cached(storage, file, "index", load).await
}

fn check(index: &[u8]) -> Result<()> {
    let no_index = || Error::corrupt("it is no index of deletion vectors");
    let mut rest = index.strip_prefix(&[1]).ok_or_else(no_index)?;
    while !rest.is_empty() {
        let (vector, checksum, after) = split_entry(rest).ok_or_else(cut_short)?;
        if crc32fast::hash(vector) != checksum {
            return Err(Error::corrupt("a deletion vector fails its checksum"));
        }
        rest = after;
    }
    Ok(())
}

/// The first vector, its checksum, and what follows.
fn split_entry(bytes: &[u8]) -> Option<(&[u8], u32, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (vector, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    let (checksum, rest) = rest.split_first_chunk()?;
    Some((vector, u32::from_be_bytes(*checksum), rest))
}

/// The vector that starts at an offset, with its length and its checksum.
pub(crate) fn entry_at(index: &[u8], offset: i32) -> Result<&[u8]> {
    let rest = usize::try_from(offset)
        .ok()
        .and_then(|at| index.get(at..))
        .ok_or_else(cut_short)?;
    let (.., after) = split_entry(rest).ok_or_else(cut_short)?;
    Ok(&rest[..rest.len() - after.len()])
}

fn decode(index: &[u8], offset: i64) -> Result<RoaringTreemap> {
    let entry = usize::try_from(offset).ok().and_then(|at| index.get(at..));
    let (vector, ..) = entry.and_then(split_entry).ok_or_else(cut_short)?;
    match vector.split_first_chunk() {
        Some((&MAGIC_32_BIT, bitmap)) => RoaringBitmap::deserialize_from(bitmap)
            .map(|positions| RoaringTreemap::from_bitmaps([(0, positions)])),
        Some((&MAGIC_64_BIT, bitmap)) => RoaringTreemap::deserialize_from(bitmap),
        _ => return Err(Error::corrupt("a deletion vector is of no known kind")),
    }
    .map_err(Error::corrupt)
}

fn cut_short() -> Error {
    Error::corrupt("it ends before a deletion vector does")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn index_of(positions: &RoaringBitmap, is_64_bit: bool) -> Vec<u8> {
        let mut vector = Vec::from(if is_64_bit {
            MAGIC_64_BIT
        } else {
            MAGIC_32_BIT
        });
        if is_64_bit {
            vector.extend(1_u64.to_le_bytes());
            vector.extend(0_u32.to_le_bytes());
        }
        positions.serialize_into(&mut vector).unwrap();
        let length = (vector.len() as u32).to_be_bytes();
        let checksum = crc32fast::hash(&vector).to_be_bytes();
        [&[1], &length[..], &vector, &checksum].concat()
    }

    proptest! {
        #[test]
        fn both_kinds_decode(positions: Vec<u32>, is_64_bit: bool) {
            let positions = RoaringBitmap::from_iter(positions);
            let index = index_of(&positions, is_64_bit);
            prop_assert!(check(&index).is_ok());
            prop_assert!(decode(&index, 1).unwrap().iter().eq(positions.iter().map(u64::from)));
        }

        #[test]
        fn any_changed_byte_or_cut_is_noticed(
            positions: Vec<u32>,
            at: prop::sample::Index,
            flip in 1..=u8::MAX,
        ) {
            let mut index = index_of(&RoaringBitmap::from_iter(positions), false);
            let at = at.index(index.len());
            prop_assert!(decode(&index[..at], 1).is_err());
            index[at] ^= flip;
            prop_assert!(check(&index).is_err());
        }
    }
}
