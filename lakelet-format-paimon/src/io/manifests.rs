//! Manifests, manifest lists and index manifests. Their names are unique, and they never change.

use std::sync::Arc;

use bytes::Bytes;
use lakelet_core::scan::FileType;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, Result};
use paimon::spec::{IndexManifest, Manifest, ManifestList};

use super::{Expected, service, transcode};
use crate::error::{cannot_read, guarded};

/// The file in Avro, the only form that the library takes, and known to decode.
pub(super) async fn read(storage: &Storage, file: &Location, expected: Expected) -> Result<Bytes> {
    let avro = async { (load(storage, file, expected).await).context(|| cannot_read(file)) };
    super::cached(storage, file, "manifest", avro).await
}

async fn load(storage: &Storage, file: &Location, expected: Expected) -> Result<Bytes> {
    let stored = storage.read(file).await?;
    let size = stored.len() as u64;
    if let Some(expected) = expected.size.filter(|expected| *expected != size) {
        let problem = format!("it has {size} bytes, and should have {expected}");
        return Err(Error::corrupt(problem));
    }
    let avro = match stored.as_ref() {
        [b'O', b'R', b'C', ..] => transcode::to_avro(storage, file, size, FileType::Orc).await?,
        [b'P', b'A', b'R', b'1', ..] => {
            transcode::to_avro(storage, file, size, FileType::Parquet).await?
        }
        _ => stored,
    };
    let records = count_records(file, avro.clone()).await?;
    match expected.records {
        Some(expected) if expected != records => Err(Error::corrupt(format!(
            "it has {records} entries, and should have {expected}"
        ))),
        _ => Ok(avro),
    }
}

async fn count_records(file: &Location, avro: Bytes) -> Result<usize> {
    let io = service::file_io(Arc::new(avro))?;
    let path = file.to_string();
    Ok(match file.file_name() {
        name if name.starts_with("manifest-list-") => {
            guarded(ManifestList::read(&io, &path)).await?.len()
        }
        name if name.starts_with("index-manifest-") => {
            guarded(IndexManifest::read(&io, &path)).await?.len()
        }
        _ => guarded(Manifest::read(&io, &path)).await?.len(),
    })
}
