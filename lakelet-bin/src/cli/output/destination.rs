//! Standard output, a pipe, or a file that appears only when it is complete.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use lakelet_core::storage::Location;
use lakelet_core::{Context, Error, Result};
use tempfile::NamedTempFile;

use crate::cli::{Outcome, Stop};

pub(super) struct Destination {
    name: String,
    sink: Sink,
}

enum Sink {
    Stream(Box<dyn Write>),
    File(StagedFile),
    /// It is built here first.
    Store(StagedFile, Location),
}

impl Destination {
    pub(super) fn open(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path.filter(|path| !matches!(path.to_str(), Some("-" | "/dev/stdout")))
        else {
            return Ok(Self {
                name: "standard output".into(),
                sink: Sink::Stream(Box::new(io::stdout())),
            });
        };
        let name = path.display().to_string();
        let remote = name
            .contains("://")
            .then(|| Location::from_user(&name))
            .transpose()?;
        let sink = if let Some(target) = remote {
            StagedFile::create(
                &std::env::temp_dir().join(format!("lakelet-{}", std::process::id())),
            )
            .map(|file| Sink::Store(file, target))
        } else if is_stream(path) {
            let stream = OpenOptions::new().append(true).open(path);
            stream.map(|stream| Sink::Stream(Box::new(stream)))
        } else {
            StagedFile::create(path).map(Sink::File)
        };
        Ok(Self {
            sink: sink.context(|| format!("cannot write {name}"))?,
            name,
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn is_file(&self) -> bool {
        !matches!(self.sink, Sink::Stream(_))
    }

    pub(super) fn for_store(&self) -> Option<(&Path, &Location)> {
        if let Sink::Store(staged, target) = &self.sink {
            Some((staged.file.path(), target))
        } else {
            None
        }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Outcome {
        let written = match &mut self.sink {
            Sink::Stream(stream) => stream.write_all(bytes).and_then(|()| stream.flush()),
            Sink::File(file) | Sink::Store(file, _) => file.write_all(bytes),
        };
        written.map_err(|error| failure(error, &self.name))
    }

    pub(super) fn commit(self) -> Outcome {
        match self.sink {
            Sink::Stream(_) => Ok(()),
            Sink::Store(..) => {
                Err(Error::unsupported("only the result of -c or -f can go to a store").into())
            }
            Sink::File(file) => file.commit().map_err(|error| failure(error, &self.name)),
        }
    }
}

/// Whether renaming a file onto this path would replace a device, a pipe, or a file that the
/// calling shell holds open.
fn is_stream(path: &Path) -> bool {
    ["/dev/fd", "/dev/stderr", "/proc/self/fd"]
        .iter()
        .any(|descriptors| path.starts_with(descriptors))
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

fn failure(error: io::Error, name: &str) -> Stop {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Stop::ClosedPipe,
        _ => Stop::from(Error::from(error).context(format!("cannot write {name}"))),
    }
}

/// The temporary name of every staged file, for an exit that runs no destructors.
static STAGED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn staged() -> MutexGuard<'static, Vec<PathBuf>> {
    STAGED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the files that were not committed.
pub(in crate::cli) fn discard_staged_files() {
    for path in staged().drain(..) {
        let _ = fs::remove_file(path);
    }
}

/// A file written under a hidden name beside its target, and removed unless it is committed.
pub(in crate::cli) struct StagedFile {
    file: NamedTempFile,
    target: PathBuf,
}

impl StagedFile {
    pub(in crate::cli) fn create(path: &Path) -> io::Result<Self> {
        if path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        // A link stays a link, and what it points to is replaced.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        // Opening it checks that it may be written, which a rename would not.
        let permissions = match OpenOptions::new().append(true).open(&target) {
            Ok(existing) => Some(existing.metadata()?.permissions()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let mut staged = staged();
        // Made by hand to get the usual permissions, and errors without the temporary name.
        let folder = target.parent().unwrap_or(&target);
        let file = tempfile::Builder::new()
            .prefix(".lakelet-")
            .make_in(folder, |path| File::create_new(path))?;
        staged.push(file.path().to_owned());
        if let Some(permissions) = permissions {
            file.as_file().set_permissions(permissions)?;
        }
        Ok(Self { file, target })
    }

    pub(in crate::cli) fn commit(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist(&self.target)?;
        Ok(())
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
