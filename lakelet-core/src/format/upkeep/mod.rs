//! What a format tells the engine, so that one OPTIMIZE, one VACUUM and one `table_changes` serve all.

mod adoption;
mod changes;
mod inventory;
mod survey;

use async_trait::async_trait;

pub use self::adoption::{Adoptable, Adoption, AdoptionRules};
pub use self::changes::{Changes, Stamp};
pub use self::inventory::{Inventory, KeyValues, Partition, RowOrder, SortKey, StoredFile};
pub use self::survey::{ListedFile, Need, Retention, Survey};
use super::TableVersion;
use crate::storage::Location;
use crate::write::{StagedFiles, Transaction};
use crate::{Error, Result};

/// The upkeep of one table, at the version that it was opened at. No method changes the table.
#[async_trait]
pub trait Upkeep: Send + Sync {
    /// Its data files, from metadata alone. OPTIMIZE then rewrites some of them, in a transaction that
    /// takes [`Operation::Optimize`](crate::write::Operation::Optimize).
    async fn inventory(&self) -> Result<Inventory>;

    /// The folder that VACUUM lists, if it could find anything there.
    fn folder(&self) -> Result<Option<Location>>;

    /// Which files the versions within the retention need. It must read all the metadata that could name
    /// a file, and fail on any doubt. The folder was listed before the table was opened.
    async fn survey(&self, retention: &Retention, listing: &[ListedFile]) -> Result<Survey>;

    /// Begins a write that gives the table the rows and the columns of an earlier version.
    async fn restoration(
        &self,
        _version: &TableVersion,
        _staged: &StagedFiles,
    ) -> Result<Box<dyn Transaction>> {
        Err(keeps_no_versions())
    }

    /// Begins a write that makes or drops a tag or a branch. The errors `AlreadyExists` and `NotFound`
    /// of this call are about that name.
    async fn reference_change(&self, change: &ReferenceChange) -> Result<Box<dyn Transaction>> {
        Err(Error::unsupported(format!(
            "a table of its format cannot have a {}",
            change.kind
        )))
    }

    /// The files that hold what these versions changed, with the columns of the last.
    async fn changes(
        &self,
        _first: &TableVersion,
        _last: Option<&TableVersion>,
    ) -> Result<Changes> {
        Err(keeps_no_versions())
    }

    /// Its definition and its files, for another format to take over.
    async fn adoptable(&self) -> Result<Adoptable> {
        Err(
            Error::unsupported("only a Hive table can be converted in place")
                .with_help("copy it with CREATE TABLE ... WITH (format = ...) AS SELECT"),
        )
    }
}

fn keeps_no_versions() -> Error {
    Error::unsupported("its format keeps no versions")
}

/// CREATE or DROP of a tag or a branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReferenceChange {
    /// Which of the two.
    pub kind: ReferenceKind,
    /// In the case that it was typed in.
    pub name: String,
    /// What happens to it.
    pub action: ReferenceAction,
}

/// A name for a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferenceKind {
    /// It stays at that version.
    Tag,
    /// Other engines can commit to it.
    Branch,
}

impl std::fmt::Display for ReferenceKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Tag => "tag",
            Self::Branch => "branch",
        })
    }
}

/// What happens to a tag or a branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReferenceAction {
    /// It is made at this version, or at the latest.
    Create(Option<TableVersion>),
    /// It goes, and its files stay until a VACUUM.
    Drop,
}

impl ReferenceChange {
    /// Fails unless the change suits what has its name now.
    pub fn check(&self, existing: Option<ReferenceKind>) -> Result<()> {
        let Self { kind, name, action } = self;
        match (action, existing) {
            (_, Some(other)) if other != *kind => {
                Err(Error::invalid(format!("'{name}' is the name of a {other}")))
            }
            (ReferenceAction::Create(_), Some(_)) => Err(Error::already_exists(format!(
                "{kind} '{name}' already exists"
            ))),
            (ReferenceAction::Drop, None) => {
                Err(Error::not_found(format!("it has no {kind} '{name}'")))
            }
            _ => Ok(()),
        }
    }

    /// The error for one that is to be made in a table without versions.
    pub fn nothing_to_name(&self) -> Error {
        Error::invalid(format!(
            "it has no version for a {} until it is first written",
            self.kind
        ))
    }
}
