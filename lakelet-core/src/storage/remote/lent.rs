//! Gives `object_store` the keys of a secret, which are asked for anew with each request if they are lent.

use std::sync::Arc;

use async_trait::async_trait;
use object_store::{CredentialProvider, StaticCredentialProvider};

use crate::Error;
use crate::storage::Secret;
use crate::storage::loan::Renewal;

#[derive(Debug)]
struct Lent<T> {
    renewal: Renewal,
    keys_in: fn(&Secret) -> Option<T>,
}

/// `None` if the secret has no such keys.
pub(super) fn provider<T>(
    secret: &Secret,
    keys_in: fn(&Secret) -> Option<T>,
) -> Option<Arc<dyn CredentialProvider<Credential = T>>>
where
    T: std::fmt::Debug + Send + Sync + 'static,
{
    let keys = keys_in(secret)?;
    Some(match secret.renewal.clone() {
        Some(renewal) => Arc::new(Lent { renewal, keys_in }),
        None => Arc::new(StaticCredentialProvider::new(keys)),
    })
}

#[async_trait]
impl<T: std::fmt::Debug + Send + Sync> CredentialProvider for Lent<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let keys = (self.keys_in)(&self.renewal.secret().await?);
        Ok(Arc::new(keys.ok_or_else(|| {
            Error::corrupt("the catalog now lends another kind of keys")
        })?))
    }
}
