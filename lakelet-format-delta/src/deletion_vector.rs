//! Deletion vectors: the positions of a data file's deleted rows.
//!
//! The kernel's reader fetches a whole file for each of the many vectors that it may hold.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use lakelet_core::scan::{Deleted, Deletes};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, Result};
use object_store::ObjectStoreExt;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::uri;

/// Starts a bitmap in Roaring's portable 64-bit format.
const MAGIC: u32 = 1_681_511_377;

/// The length of a UUID in Z85.
const UUID_LENGTH: usize = 20;

/// In a file, a vector has its length before it and its checksum after it.
const FRAME_SIZE: u64 = 8;

/// A vector as the log spells it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VectorDescriptor {
    pub(crate) storage_type: String,
    pub(crate) path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) offset: Option<u64>,
    pub(crate) size_in_bytes: u64,
    pub(crate) cardinality: u64,
}

impl VectorDescriptor {
    pub(crate) fn resolve(&self, root: &Location) -> Result<DeletionVector> {
        DeletionVector::new(
            root,
            &self.storage_type,
            &self.path_or_inline_dv,
            self.offset,
            self.size_in_bytes,
            self.cardinality,
        )
    }
}

/// What that means.
#[derive(Clone, Debug)]
pub(crate) struct DeletionVector {
    place: Place,
    size: u64,
    /// How many rows it deletes.
    pub(crate) cardinality: u64,
}

#[derive(Clone, Debug)]
enum Place {
    /// In the log itself, in Z85.
    Inline(Arc<str>),
    File {
        location: Location,
        offset: u64,
    },
}

impl DeletionVector {
    pub(crate) fn new(
        root: &Location,
        storage_type: &str,
        path_or_inline: &str,
        offset: Option<u64>,
        size: u64,
        cardinality: u64,
    ) -> Result<Self> {
        // A file starts with one byte for its version.
        let offset = offset.unwrap_or(1);
        let in_file = |location| Place::File { location, offset };
        let place = match storage_type {
            "i" => Place::Inline(path_or_inline.into()),
            "p" => in_file(uri::resolve(root, path_or_inline)?),
            "u" => in_file(root.join(&relative_path(path_or_inline)?)?),
            other => {
                return Err(Error::unsupported(format!(
                    "deletion vectors of storage type '{other}' are not supported"
                )));
            }
        };
        Ok(Self {
            place,
            size,
            cardinality,
        })
    }

    /// What loads it for the shared scan. `identity` is that of its data file.
    pub(crate) fn deletes(&self, storage: &Storage, identity: String) -> Arc<dyn Deletes> {
        Arc::new(VectorLoader {
            vector: self.clone(),
            storage: storage.clone(),
            identity,
        })
    }

    /// `None` if it is in the log itself.
    pub(crate) fn file(&self) -> Option<&Location> {
        match &self.place {
            Place::Inline(_) => None,
            Place::File { location, .. } => Some(location),
        }
    }

    pub(crate) fn memory_size(&self) -> usize {
        size_of::<Self>()
            + match &self.place {
                Place::Inline(text) => text.len(),
                Place::File { location, .. } => location.path().as_ref().len(),
            }
    }

    fn decode_inline(&self, text: &str) -> Result<RoaringTreemap> {
        self.decode(&z85::decode(text).map_err(Error::corrupt)?)
    }

    fn decode_frame(&self, mut frame: Bytes) -> Result<RoaringTreemap> {
        if frame.len() as u64 != self.size + FRAME_SIZE {
            return Err(Error::corrupt("it is cut short"));
        }
        if u64::from(frame.get_u32()) != self.size {
            return Err(Error::corrupt("its length is not the one in the log"));
        }
        let bitmap = frame.split_to(frame.len() - size_of::<u32>());
        if frame.get_u32() != crc32fast::hash(&bitmap) {
            return Err(Error::corrupt("its checksum is wrong"));
        }
        self.decode(&bitmap)
    }

    fn decode(&self, bytes: &[u8]) -> Result<RoaringTreemap> {
        let bitmap = bytes
            .strip_prefix(&MAGIC.to_le_bytes())
            .ok_or_else(|| Error::corrupt("it is not a portable Roaring bitmap"))?;
        let positions = RoaringTreemap::deserialize_from(bitmap).map_err(Error::corrupt)?;
        if positions.len() != self.cardinality {
            return Err(Error::corrupt(format!(
                "it deletes {} rows, and the log says {}",
                positions.len(),
                self.cardinality
            )));
        }
        Ok(positions)
    }
}

/// The path that a folder's name and a UUID stand for.
fn relative_path(text: &str) -> Result<String> {
    let path = || {
        let (folder, id) = text.split_at_checked(text.len().checked_sub(UUID_LENGTH)?)?;
        let id = Uuid::from_slice(&z85::decode(id).ok()?).ok()?;
        Some(format!("{folder}/deletion_vector_{id}.bin"))
    };
    path().ok_or_else(|| Error::corrupt(format!("'{text}' names no deletion vector")))
}

#[derive(Debug)]
struct VectorLoader {
    vector: DeletionVector,
    storage: Storage,
    identity: String,
}

impl VectorLoader {
    async fn read(&self, file: &Location, offset: u64) -> Result<Arc<RoaringTreemap>> {
        let size = self.vector.size;
        let cardinality = self.vector.cardinality;
        let load = async {
            let store = self.storage.store(file)?;
            let frame = store.get_range(file.path(), offset..offset + size + FRAME_SIZE);
            let positions = self.vector.decode_frame(frame.await?)?;
            let memory = 2 * positions.serialized_size();
            Ok((positions, memory))
        };
        let identity = format!("{offset} {size} {cardinality} {}", self.identity);
        self.storage.cached(file, identity, load).await
    }
}

#[async_trait]
impl Deletes for VectorLoader {
    async fn load(&self) -> Result<Deleted> {
        let positions = match &self.vector.place {
            Place::Inline(text) => (self.vector.decode_inline(text).map(Arc::new))
                .context(|| "cannot read its deletion vector in the log")?,
            Place::File { location, offset } => (self.read(location, *offset).await)
                .context(|| format!("cannot read deletion vector {location}"))?,
        };
        let mut deleted = Deleted::default();
        deleted.positions = Some(positions);
        Ok(deleted)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn framed(positions: &RoaringTreemap) -> (DeletionVector, Vec<u8>) {
        let mut bitmap = MAGIC.to_le_bytes().to_vec();
        positions.serialize_into(&mut bitmap).unwrap();
        let size = bitmap.len() as u32;
        let checksum = crc32fast::hash(&bitmap);
        let vector = DeletionVector {
            place: Place::Inline("".into()),
            size: size.into(),
            cardinality: positions.len(),
        };
        let frame = [&size.to_be_bytes()[..], &bitmap, &checksum.to_be_bytes()].concat();
        (vector, frame)
    }

    #[test]
    fn a_relative_vector_may_be_in_a_folder() {
        let id = Uuid::from_u128(0x0123_4567_89ab_cdef_0123_4567_89ab_cdef);
        assert_eq!(
            relative_path(&format!("xy{}", z85::encode(id))).unwrap(),
            format!("xy/deletion_vector_{id}.bin")
        );
    }

    proptest! {
        #[test]
        fn any_damage_to_a_frame_is_noticed(
            positions in prop::collection::vec(0..1u64 << 34, 0..20),
            at in any::<prop::sample::Index>(),
            flipped in 1..=u8::MAX,
        ) {
            let positions = RoaringTreemap::from_iter(positions);
            let (vector, mut frame) = framed(&positions);
            prop_assert_eq!(vector.decode_frame(frame.clone().into()).unwrap(), positions);

            let at = at.index(frame.len());
            prop_assert!(vector.decode_frame(frame[..at].to_vec().into()).is_err());
            frame[at] ^= flipped;
            prop_assert!(vector.decode_frame(frame.into()).is_err());
        }

        #[test]
        fn stray_text_is_no_vector(text in "[#0a%é]{0,19}") {
            let (vector, _) = framed(&RoaringTreemap::new());
            prop_assert!(vector.decode_inline(&text).is_err());
            prop_assert!(relative_path(&(text + "é")).is_err());
        }
    }
}
