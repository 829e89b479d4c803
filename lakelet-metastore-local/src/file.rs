//! The SQLite file: its creation, its format version, and transactions on it.
//!
//! Every transaction opens the file anew and checks its version, so a long-lived process notices
//! when a newer Lakelet has upgraded it. The journal is SQLite's default: unlike a write-ahead log,
//! it lets a folder that is read-only be read.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lakelet_core::{Error, ErrorKind, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

const FILE_NAME: &str = "catalog.sqlite";
/// Tells a catalog from any other SQLite file.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"LKLT");
const FORMAT_VERSION: i32 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// Why a transaction failed.
pub(crate) enum Fault {
    /// The request makes no sense for these records, as when its table is missing.
    Request(Error),
    /// The file cannot be used. The message will name it.
    File(Error),
}

/// A catalog's file. All its methods block.
#[derive(Debug)]
pub(crate) struct CatalogFile {
    folder: PathBuf,
    found_intact: AtomicBool,
}

impl CatalogFile {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            found_intact: AtomicBool::new(false),
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Runs `query` on one state of the records. A catalog not yet created reads as a new one.
    pub(crate) fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T> {
        let result = self.begin_read().and_then(|records| query(&records));
        result.map_err(|fault| self.explain(fault))
    }

    /// Runs `change` while no one else writes, and keeps all of it or none.
    ///
    /// After the outer error nothing has changed. The inner one is the commit's, which may or may
    /// not have reached the disk.
    pub(crate) fn write<T>(
        &self,
        change: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<Result<T>> {
        let records = self.begin_write().map_err(|fault| self.explain(fault))?;
        let value = change(&records).map_err(|fault| self.explain(fault))?;
        Ok(match records.execute_batch("COMMIT") {
            Ok(()) => Ok(value),
            Err(error) => Err(self.explain(error.into())),
        })
    }

    fn begin_read(&self) -> Result<Connection, Fault> {
        if self.path().try_exists()? {
            let records = self.open(OpenFlags::empty())?;
            records.execute_batch("BEGIN")?;
            if !is_blank(&records, &self.path())? {
                return Ok(records);
            }
        }
        let records = Connection::open_in_memory()?;
        create(&records)?;
        Ok(records)
    }

    fn begin_write(&self) -> Result<Connection, Fault> {
        std::fs::create_dir_all(&self.folder)?;
        let records = self.open(OpenFlags::SQLITE_OPEN_CREATE)?;
        records.execute_batch("PRAGMA foreign_keys = ON; BEGIN IMMEDIATE")?;
        if is_blank(&records, &self.path())? {
            create(&records)?;
        } else if !self.found_intact.load(Ordering::Relaxed) {
            check_pages(&records)?;
            self.found_intact.store(true, Ordering::Relaxed);
        }
        Ok(records)
    }

    fn open(&self, flags: OpenFlags) -> Result<Connection, Fault> {
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let records = Connection::open_with_flags(self.path(), flags)?;
        records.busy_timeout(BUSY_TIMEOUT)?;
        // Closing would otherwise fold another program's write-ahead log into its file.
        records.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok(records)
    }

    fn path(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }

    fn explain(&self, fault: Fault) -> Error {
        match fault {
            Fault::Request(error) => error,
            Fault::File(error) => {
                error.context(format!("cannot use the catalog {}", self.path().display()))
            }
        }
    }
}

/// Runs work on files off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(Error::internal)?
}

/// Whether the file holds nothing yet. Fails unless it is that, or a catalog of our version.
fn is_blank(records: &Connection, path: &Path) -> Result<bool, Fault> {
    let number = |query| records.query_row(query, [], |row| row.get::<_, i32>(0));
    let application = number("PRAGMA application_id")?;
    match (application, number("PRAGMA user_version")?) {
        (APPLICATION_ID, FORMAT_VERSION) => Ok(false),
        (APPLICATION_ID, version) if version > FORMAT_VERSION => Err(Fault::File(
            Error::unsupported(format!(
                "it has format version {version}, and this build reads version {FORMAT_VERSION}"
            ))
            .with_help("use a newer Lakelet"),
        )),
        (0, 0) if path.metadata()?.len() == 0 => Ok(true),
        _ => Err(foreign()),
    }
}

fn create(records: &Connection) -> rusqlite::Result<()> {
    records.execute_batch(include_str!("schema.sql"))?;
    records.pragma_update(None, "application_id", APPLICATION_ID)?;
    records.pragma_update(None, "user_version", FORMAT_VERSION)
}

/// Writing to a damaged file could spoil what can still be rescued from it.
fn check_pages(records: &Connection) -> Result<(), Fault> {
    let verdict: String = records.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    match verdict.as_str() {
        "ok" => Ok(()),
        _ => Err(damaged(verdict.replace('\n', " "))),
    }
}

fn foreign() -> Fault {
    Fault::File(
        Error::corrupt("it is not a Lakelet catalog")
            .with_help("move it away, or name another folder in the catalog's `uri`"),
    )
}

fn damaged(cause: impl std::fmt::Display) -> Fault {
    Fault::File(
        Error::corrupt(format!("it is damaged: {cause}"))
            .with_help("restore it from a backup, or move it away to start an empty catalog"),
    )
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::File(error.into())
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        damaged(format!("a record does not parse: {error}"))
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => foreign(),
            // The statements are fixed, so one that SQLite rejects has met a changed schema.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => damaged(error),
            Some(ErrorCode::DatabaseBusy) => Self::File(Error::unavailable(format!(
                "another process has kept it locked for {BUSY_TIMEOUT:?}"
            ))),
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                Self::File(Error::new(ErrorKind::Denied, error))
            }
            Some(_) => Self::File(Error::new(ErrorKind::Io, error)),
        }
    }
}
