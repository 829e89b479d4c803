//! What a table's files mean. A [`TableFormat`] claims metastore records and opens them.

mod alteration;
mod deep_json;
mod definition;
mod loose_files;
pub mod metadata_tables;
pub mod spark_types;
pub mod upkeep;
pub mod writable;

use std::fmt::{self, Debug};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;

pub use self::alteration::{
    Alteration, ColumnChange, ColumnPath, is_wider_type, type_change_refusal,
};
pub use self::deep_json::{json_member, parse_deep_json};
pub use self::definition::{Clause, Partitioning, TableDefinition};
pub use self::loose_files::{Inspection, LooseFiles};
use self::upkeep::{Adoptable, Upkeep};
pub use crate::context::{Notices, TableContext};
use crate::metastore::TableRecord;
use crate::scan::{FileReader, ReaderRecipe};
use crate::storage::{Location, Storage};
use crate::write::{StagedFiles, Transaction};
use crate::{Error, Result};

/// A way of laying a table out in files.
///
/// A format holds no state. It does its I/O through [`TableContext::storage`], and keeps what never
/// changes in that storage's cache. Its errors need not name the table, since the engine adds that.
#[async_trait]
pub trait TableFormat: Debug + Send + Sync {
    /// How surely the record is of this format, judged without I/O. Views are never offered.
    fn claim(&self, record: &TableRecord) -> Option<Claim>;

    /// Opens a claimed record. This runs once in each statement that names the table.
    async fn open(&self, record: TableRecord, context: TableContext) -> Result<Arc<dyn Table>>;

    /// Where the record's data is, for listings.
    fn location(&self, record: &TableRecord) -> Option<String> {
        record.storage.location.clone()
    }

    /// Whether a CREATE TABLE statement asks for this format.
    fn defines(&self, _definition: &TableDefinition) -> bool {
        false
    }

    /// What else than its name `format` may say, for the help on a mistyped one.
    fn variants(&self) -> &'static [&'static str] {
        &[]
    }

    /// Which of these its tables may have. The engine refuses the others.
    fn clauses(&self) -> &'static [Clause] {
        &[]
    }

    /// Whether a statement without a query describes a table that exists, rather than a new one.
    fn registers(&self, definition: &TableDefinition) -> bool {
        definition.columns.is_empty()
    }

    /// Makes the record for a table whose files are at a given place, with every marker that other
    /// engines look for. The engine stores it. A clause that cannot be honoured is an error.
    async fn register(
        &self,
        _definition: TableDefinition,
        _context: TableContext,
    ) -> Result<TableRecord> {
        Err(cannot_be("registered"))
    }

    /// Where a statement puts its new table. If nowhere, the engine picks a folder in the warehouse.
    fn chosen_location(&self, definition: &TableDefinition) -> Result<Option<Location>> {
        Ok(definition.location.clone())
    }

    /// The folder in a warehouse that holds a schema's tables of this format. Where that is a table's,
    /// or Hive could make it one, the engine takes `<schema>.db`.
    fn schema_folder(&self, schema: &str) -> String {
        schema.to_owned()
    }

    /// Writes the first files of an empty table, and makes its record as [`Self::register`] does.
    /// The definition has a location, unless [`Self::chosen_location`] found one elsewhere in it.
    async fn create(
        &self,
        _definition: TableDefinition,
        _context: TableContext,
        _staged: &StagedFiles,
    ) -> Result<TableRecord> {
        Err(cannot_be("created"))
    }

    /// In place of [`Self::create`]: what a [`MetadataKeeper`](crate::metastore::MetadataKeeper) is asked.
    fn creation_request(&self, _definition: &TableDefinition) -> Result<serde_json::Value> {
        Err(cannot_be("created by a catalog"))
    }

    /// Of the files in a managed table's folder, those that are the table's own, which DROP deletes.
    /// The others stay, since another table may have been put in that folder.
    async fn own_files(
        &self,
        _record: &TableRecord,
        files: Vec<Location>,
        _context: TableContext,
    ) -> Result<Vec<Location>> {
        Ok(files)
    }

    /// If a file at this path shows that a folder holds a table of this format: the start of the path
    /// that names that folder. VACUUM of another table then leaves the folder alone.
    fn table_marked_by<'a>(&self, _path: &'a str) -> Option<&'a str> {
        None
    }

    /// What to register for a query that names the folder of such a table, or else a file that marks it.
    /// `None` if that file is to be read as any other.
    fn at_path(&self, place: &Location, is_file: bool) -> Result<Option<TableDefinition>> {
        let location = Some(place.clone());
        Ok((!is_file).then(|| TableDefinition {
            location,
            ..TableDefinition::default()
        }))
    }

    /// Finds the columns of files that a query names by path. `None` if it reads no files of that type.
    async fn inspect(
        &self,
        _files: &LooseFiles,
        _context: &TableContext,
    ) -> Result<Option<Inspection>> {
        Ok(None)
    }

    /// Writes the first version of a table whose files exist, and makes its record as [`Self::create`] does.
    /// Until the engine has stored that, the old table's readers must see nothing new.
    async fn adopt(
        &self,
        _table: Adoptable,
        _context: TableContext,
        _staged: &StagedFiles,
    ) -> Result<TableRecord> {
        Err(cannot_be("made of files that exist"))
    }

    /// The `WITH` options, besides `format`, that would register this record's table again.
    fn registration_options(&self, record: &TableRecord) -> Vec<(&'static str, String)> {
        let location = self.location(record).map(|folder| ("location", folder));
        let writable = writable::of(record).map(|flag| (writable::OPTION, flag.to_string()));
        location.into_iter().chain(writable).collect()
    }

    /// The keys, in lower case, that `SET` takes for this format. See [`TableContext::setting`].
    fn settings(&self) -> &'static [&'static str] {
        &[]
    }

    /// Keys that steer only other engines on its tables. `SET` takes them, with a notice.
    fn ignored_settings(&self) -> &'static [&'static str] {
        &[]
    }

    /// Makes, on a worker, the reader that one of this format's described in [`FileReader::recipe`].
    fn reader_from(
        &self,
        recipe: &ReaderRecipe,
        _storage: &Storage,
    ) -> Result<Arc<dyn FileReader>> {
        let problem = format!("the worker cannot read files of format `{}`", recipe.format);
        Err(Error::unsupported(problem))
    }
}

fn cannot_be(done: &str) -> Error {
    Error::unsupported(format!("tables of this format cannot be {done}"))
}

/// How surely a format claims a record. The greatest claim wins, and a tie is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Claim {
    /// Only by its input format and SerDe, which other formats' records carry as decoys.
    FileLayout,
    /// By a property that other formats' records may carry too.
    Hint,
    /// By a marker that names the format. Where a record has the markers of two, as when one format
    /// mirrors another, the higher precedence wins. Lakelet's own are below 100, and 0 is that of a
    /// refusal of records with unknown markers.
    Marker(u8),
}

/// A table, opened for one statement. Every call sees the same latest version.
#[async_trait]
pub trait Table: Debug + Send + Sync {
    /// The rows of a version, with that version's schema, or the latest rows.
    ///
    /// Most formats return a [`SharedScan`](crate::scan::SharedScan). A version that does not exist
    /// is an error, as is any version of a table that keeps none.
    async fn provider(&self, version: Option<&TableVersion>) -> Result<Arc<dyn TableProvider>>;

    /// Begins one write on the latest version, and changes nothing yet. The error says why the table
    /// cannot be written, and listings show it.
    async fn transaction(&self) -> Result<Box<dyn Transaction>> {
        Err(cannot_be("written"))
    }

    /// Begins a write that makes these changes, all or none, and keeps the metastore's record in step.
    /// A change that old files could not follow is an error.
    async fn alteration(&self, _changes: &[Alteration]) -> Result<Box<dyn Transaction>> {
        Err(cannot_be("altered"))
    }

    /// Begins a write that gives the table this definition in place of its own. The engine has it
    /// overwrite all the rows, with ones of the new columns.
    async fn replacement(&self, _definition: TableDefinition) -> Result<Box<dyn Transaction>> {
        Err(cannot_be("replaced"))
    }

    /// The columns, keys, partitioning and properties that would create a table like this one.
    async fn definition(&self) -> Result<TableDefinition> {
        Err(cannot_be("created"))
    }

    /// The names that may follow `$` in a table's name.
    fn metadata_table_names(&self) -> &'static [&'static str] {
        &[]
    }

    /// One of the [`Table::metadata_table_names`].
    async fn metadata_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        let problem = format!("it has no metadata table `${name}`");
        Err(Error::not_found(problem))
    }

    /// For OPTIMIZE, VACUUM and the other statements that look after a table.
    fn upkeep(&self) -> Option<&dyn Upkeep> {
        None
    }

    /// For a table whose partitions each have a record in the metastore.
    fn registered_partitions(&self) -> Option<&dyn RegisteredPartitions> {
        None
    }
}

/// The partitions of a table that its metastore keeps track of.
#[async_trait]
pub trait RegisteredPartitions: Send + Sync {
    /// Their names, if those come cheaper than through `$partitions`.
    async fn names(&self) -> Result<Option<Vec<String>>>;

    /// Registers the partitions that have files but no record, and says how many there were.
    async fn repair(&self) -> Result<usize>;

    /// Registers one partition, given by key and value. False if it exists already.
    async fn add(
        &self,
        values: &[(String, Option<String>)],
        location: Option<Location>,
    ) -> Result<bool>;

    /// Those that have these values for some of their keys, each by all of its values as the
    /// metastore stores them.
    async fn find(&self, values: &[(String, Option<String>)]) -> Result<Vec<Vec<String>>>;
}

/// The version that an `AS OF` clause names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TableVersion {
    /// A version number or snapshot id.
    Number(i64),
    /// A tag or a branch.
    Name(String),
    /// The version that was the latest at this time.
    Time(DateTime<Utc>),
}

impl fmt::Display for TableVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "version {number}"),
            Self::Name(name) => write!(f, "version '{name}'"),
            Self::Time(time) => write!(f, "version as of {time}"),
        }
    }
}
