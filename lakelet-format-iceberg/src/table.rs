//! A table, as one metadata file describes it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use lakelet_core::format::{Table, TableContext, TableVersion};
use lakelet_core::scan::SharedScan;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Result};

use crate::metadata::Metadata;
use crate::paths::Paths;
use crate::planner::SnapshotPlanner;
use crate::schema::Columns;
use crate::{library, metadata_tables};

#[derive(Clone, Debug)]
pub(crate) struct IcebergTable {
    pub(crate) context: TableContext,
    pub(crate) metadata_file: Location,
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) paths: Paths,
}

impl IcebergTable {
    pub(crate) async fn open(
        context: TableContext,
        metadata_file: Location,
        moved_to: Option<Location>,
    ) -> Result<Self> {
        let metadata = Metadata::load(context.storage(), &metadata_file).await?;
        let paths = match moved_to {
            Some(to) => Paths::Moved {
                from: metadata.location.clone(),
                to,
            },
            None => Paths::AsWritten {
                metadata_file: metadata_file.clone(),
            },
        };
        Ok(Self {
            context,
            metadata_file,
            metadata,
            paths,
        })
    }

    pub(crate) fn storage(&self) -> &Storage {
        self.context.storage()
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

#[async_trait]
impl Table for IcebergTable {
    async fn provider(&self, version: Option<&TableVersion>) -> Result<Arc<dyn TableProvider>> {
        let metadata = &self.metadata;
        let past = version
            .map(|version| {
                (metadata.snapshot_at(version))
                    .context(|| format!("cannot find {version} in {}", self.metadata_file))
            })
            .transpose()?;
        if self.context.library_reader() {
            return library::provider(self, past.map(|snapshot| snapshot.snapshot_id)).await;
        }
        let (snapshot, schema) = match past {
            Some(snapshot) => (past, metadata.schema_of(snapshot)?),
            None => (metadata.current_snapshot()?, metadata.current_schema()?),
        };
        let planner = SnapshotPlanner {
            table: self.clone(),
            snapshot: snapshot.cloned(),
            columns: Columns::new(metadata, schema)?,
        };
        Ok(SharedScan::provider(
            self.context.clone(),
            Arc::new(planner),
        ))
    }

    fn metadata_table_names(&self) -> &'static [&'static str] {
        metadata_tables::NAMES
    }

    async fn metadata_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        metadata_tables::build(self, name).await
    }
}
