//! A table, as one metadata file describes it.

use std::sync::Arc;

use bytes::Bytes;
use lakelet_core::format::TableContext;
use lakelet_core::metastore::TableRecord;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, Result};

use crate::metadata::{Metadata, read_json};
use crate::paths::Paths;
use crate::registration::{HOW_TO_REGISTER, METADATA_LOCATION, MOVED};

#[derive(Clone, Debug)]
pub(crate) struct IcebergTable {
    pub(crate) context: TableContext,
    pub(crate) record: Arc<TableRecord>,
    pub(crate) metadata_file: Location,
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) paths: Paths,
}

/// The text of the metadata file that a record points to.
pub(crate) async fn json_of(
    record: &TableRecord,
    file: &Location,
    storage: &Storage,
) -> Result<Bytes> {
    match &record.enclosure.metadata {
        Some(json) => Ok(json.clone()),
        None => read_json(storage, file).await,
    }
}

impl IcebergTable {
    pub(crate) async fn open(context: TableContext, record: TableRecord) -> Result<Self> {
        let metadata_file = record.parameter(METADATA_LOCATION).ok_or_else(|| {
            Error::invalid("it is an Iceberg table, but its record has no `metadata_location`")
                .with_help(HOW_TO_REGISTER)
        })?;
        let metadata_file = Location::parse(metadata_file)?;
        let moved_to = (record.storage.location.as_deref())
            .filter(|_| record.parameter_is(MOVED, "true"))
            .map(Location::parse)
            .transpose()?;
        let metadata = match &record.enclosure.metadata {
            Some(json) => Arc::new(
                Metadata::parse(json)
                    .context(|| "cannot read the metadata that its catalog sends")?,
            ),
            None => Metadata::load(context.storage(), &metadata_file).await?,
        };
        let paths = match moved_to {
            Some(to) => Paths::Moved {
                from: metadata.location.clone(),
                to,
            },
            None => Paths::AsWritten(metadata_file.clone()),
        };
        Ok(Self {
            context,
            record: Arc::new(record),
            metadata_file,
            metadata,
            paths,
        })
    }

    pub(crate) fn storage(&self) -> &Storage {
        self.context.storage()
    }

    /// Whether its catalog writes its metadata files.
    pub(crate) fn has_keeper(&self) -> bool {
        self.context.metastore().keeper().is_some()
    }

    pub(crate) fn root(&self) -> Result<Location> {
        self.paths.resolve(&self.metadata.location)
    }

    /// Where new files of one kind go: as a property says, or else in the usual subfolder.
    fn subfolder(&self, property: &str, usual: &str) -> Result<Location> {
        match self.metadata.property(property) {
            Some(folder) => self.paths.resolve(folder),
            None => self.root()?.join(usual),
        }
    }

    pub(crate) fn metadata_folder(&self) -> Result<Location> {
        self.subfolder("write.metadata.path", "metadata")
    }

    pub(crate) fn data_folder(&self) -> Result<Location> {
        self.subfolder("write.data.path", "data")
    }

    /// What `load` makes of one of the table's files. A table never rewrites a file, but another
    /// table may come to use the same name, so the table's UUID is part of the identity.
    pub(crate) async fn cached<T: Send + Sync + 'static>(
        &self,
        file: &Location,
        identity: impl std::fmt::Debug,
        load: impl Future<Output = Result<(T, usize)>>,
    ) -> Result<Arc<T>> {
        let identity = format!("{:?} {identity:?}", self.metadata.table_uuid);
        self.storage().cached(file, identity, load).await
    }
}
