//! Folders, in the stores that have real ones. In an object store a folder is only a common prefix.

use std::fmt::Debug;

use async_trait::async_trait;
use object_store::path::Path;

use crate::Result;

#[async_trait]
pub(super) trait Folders: Debug + Send + Sync {
    /// Whether there is a folder or a file.
    async fn exists(&self, path: &Path) -> Result<bool>;

    /// Makes a folder and its parents.
    async fn create(&self, path: &Path) -> Result<()>;

    /// Deletes a folder with all that is in it, or a file. A missing one is no error.
    async fn delete(&self, path: &Path) -> Result<()>;
}

#[derive(Debug)]
pub(super) struct LocalFolders;

#[async_trait]
impl Folders for LocalFolders {
    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(tokio::fs::try_exists(format!("/{path}")).await?)
    }

    async fn create(&self, path: &Path) -> Result<()> {
        Ok(tokio::fs::create_dir_all(format!("/{path}")).await?)
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        let path = format!("/{path}");
        Ok(match tokio::fs::symlink_metadata(&path).await {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            Ok(found) if found.is_dir() => tokio::fs::remove_dir_all(path).await,
            _ => tokio::fs::remove_file(path).await,
        }?)
    }
}
