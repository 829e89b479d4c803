//! Local disk, with a listing of its own. The library's looks each file up twice by its whole path, and
//! makes a URL of that, which takes five times as long.

use std::fs::{File, Metadata};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::time::UNIX_EPOCH;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, Result,
};

use super::staged::blocking;
use crate::{Context, Error};

#[derive(Debug, Default)]
pub(super) struct LocalStore(LocalFileSystem);

/// It follows symbolic links, and passes over what is deleted meanwhile.
fn add_files_under(folder: &str, files: &mut Vec<ObjectMeta>) -> crate::Result<()> {
    let entries = unless_gone(std::fs::read_dir(format!("/{folder}")));
    for entry in entries
        .context(|| format!("cannot list /{folder}"))?
        .into_iter()
        .flatten()
    {
        let entry = entry?;
        let name = entry.file_name().into_string();
        let name =
            name.map_err(|name| Error::unsupported(format!("the name {name:?} is not UTF-8")))?;
        let found = entry.metadata().and_then(|found| {
            if found.is_symlink() {
                entry.path().metadata()
            } else {
                Ok(found)
            }
        });
        let path = format!("{folder}/{name}");
        match unless_gone(found).context(|| format!("cannot look at /{path}"))? {
            Some(found) if found.is_dir() => add_files_under(&path, files)?,
            Some(found) if found.is_file() && !is_unfinished(&name) => {
                files.push(described(
                    Path::parse(path).map_err(object_store::Error::from)?,
                    &found,
                )?);
            }
            _ => {}
        }
    }
    Ok(())
}

fn unless_gone<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    match found {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        found => found.map(Some),
    }
}

/// The library writes a file under such a name first.
fn is_unfinished(name: &str) -> bool {
    name.split_once('#').is_some_and(|(_, number)| {
        !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// The ETag must be the one that the library gives when the file is read.
fn described(location: Path, file: &Metadata) -> io::Result<ObjectMeta> {
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(file);
    #[cfg(not(unix))]
    let inode = 0;
    let (modified, size) = (file.modified()?, file.len());
    let micros = modified
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_micros();
    Ok(ObjectMeta {
        location,
        last_modified: modified.into(),
        size,
        e_tag: Some(format!("{inode:x}-{micros:x}-{size:x}")),
        version: None,
    })
}

/// For a file that has just been read. The system still knows it, so this need not wait on another thread.
pub(super) fn described_again(path: &Path) -> Result<ObjectMeta> {
    let found = std::fs::metadata(format!("/{path}"));
    (found.and_then(|found| described(path.clone(), &found))).map_err(|error| failure(path, error))
}

/// Unlike the library, it does not first fill the buffers with zeros.
fn read_parts(path: &Path, parts: Vec<(Range<u64>, Vec<u8>)>) -> io::Result<Vec<Bytes>> {
    let mut file = File::open(format!("/{path}"))?;
    let read = |(range, mut bytes): (Range<u64>, Vec<u8>)| {
        file.seek(SeekFrom::Start(range.start))?;
        let mut part = (&file).take(range.end.saturating_sub(range.start));
        if part.read_to_end(&mut bytes)? == 0 && !range.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes.into())
    };
    parts.into_iter().map(read).collect()
}

fn failure(path: &Path, error: io::Error) -> object_store::Error {
    match error.kind() {
        NotFound => object_store::Error::NotFound {
            path: format!("/{path}"),
            source: error.into(),
        },
        _ => (Error::from(error).context(format!("cannot read /{path}"))).into(),
    }
}

impl fmt::Display for LocalStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for LocalStore {
    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let folder = prefix.map(Path::to_string).unwrap_or_default();
        let files = blocking(move || {
            let mut files = Vec::new();
            add_files_under(&folder, &mut files).map(|()| files)
        });
        files
            .map_ok(|files| stream::iter(files).map(Ok))
            .err_into()
            .try_flatten_stream()
            .boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.0.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.0.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        // Made here, since the allocator keeps megabytes for each thread that has asked it for much.
        let with_room = |range: &Range<u64>| {
            let length = range.end.saturating_sub(range.start);
            (range.clone(), Vec::with_capacity(length as usize))
        };
        let (parts, path) = (Vec::from_iter(ranges.iter().map(with_room)), path.clone());
        let read = move || read_parts(&path, parts).map_err(|error| failure(&path, error));
        Ok(blocking(move || Ok(read())).await??)
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(paths)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        self.0.rename_opts(from, to, options).await
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use futures::TryStreamExt;

    use super::*;

    #[tokio::test]
    async fn it_lists_what_the_library_does_and_ends_in_a_loop_of_links() -> crate::Result<()> {
        let folder = tempfile::tempdir()?;
        let root = folder.path().canonicalize()?;
        std::fs::create_dir_all(root.join("p=a%3Ab/empty"))?;
        for name in [".hidden", "a b+ü?", "half#1", "whole#1a", "p=a%3Ab/file"] {
            std::fs::write(root.join(name), name)?;
        }
        for (target, link) in [
            ("p=a%3Ab", "to_folder"),
            (".hidden", "to_file"),
            ("gone", "to_nothing"),
        ] {
            symlink(target, root.join(link))?;
        }
        let list = async |store: &dyn ObjectStore, below: &str| {
            let prefix = Path::parse(format!("{}{below}", root.display()))?;
            let mut files: Vec<_> = store.list(Some(&prefix)).try_collect().await?;
            files.sort_by(|one, other| one.location.cmp(&other.location));
            Result::<_>::Ok(files)
        };
        let store = LocalStore::default();
        for (below, count) in [("", 6), ("/to_folder", 1), ("/missing", 0), ("/.hidden", 0)] {
            let files = list(&store, below).await?;
            assert_eq!((files.len(), files), (count, list(&store.0, below).await?));
        }
        symlink(".", root.join("loop"))?;
        assert!(list(&store, "").await.is_err());
        Ok(())
    }
}
