//! Finds out how a store is asked to create a file only if it is absent.
//!
//! Some stores that speak S3's protocol ignore its condition, and two commits would then both succeed.

use bytes::Bytes;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutOptions};

use crate::storage::Location;
use crate::{Error, ErrorKind, Result};

/// Marks a request that is to carry [`FORBID_OVERWRITE`].
#[derive(Clone, Copy)]
pub(super) struct ForbidOverwrite;

/// The headers that OSS and COS take in place of `If-None-Match`.
pub(super) const FORBID_OVERWRITE: [&str; 2] = ["x-oss-forbid-overwrite", "x-cos-forbid-overwrite"];

/// The options that the store is seen to honour, on a small file beside `near`.
pub(super) async fn probe(store: &dyn ObjectStore, near: &Location) -> Result<PutOptions> {
    let mut by_header = PutOptions::default();
    by_header.extensions.insert(ForbidOverwrite);
    let file = near.join(&format!("../.lakelet-probe-{}", uuid::Uuid::new_v4()))?;
    let put = |options| store.put_opts(file.path(), Bytes::from_static(b"?").into(), options);

    put(PutOptions::default()).await?;
    let mut found = Err(Error::unsupported(
        "the store does not honour create-if-absent, without which a commit could undo another",
    ));
    for options in [PutMode::Create.into(), by_header] {
        // A conditional request is not repeated by itself, but this one may be.
        let attempt = || async { Ok(put(options.clone()).await.map(drop)?) };
        let outcome = match attempt().await {
            Err::<(), Error>(error) if error.kind() == ErrorKind::Unavailable => attempt().await,
            outcome => outcome,
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                found = Ok(options);
                break;
            }
            Err(error) if error.kind() == ErrorKind::Unavailable => found = Err(error),
            _ => {}
        }
    }
    let _ = store.delete(file.path()).await;
    found
}
