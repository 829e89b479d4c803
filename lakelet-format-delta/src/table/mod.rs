//! A table as one statement sees it: its versions and its metadata tables.

mod changes;
mod survey;
mod upkeep;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};
use datafusion::catalog::TableProvider;
use delta_kernel::Version;
use lakelet_core::format::upkeep::Upkeep;
use lakelet_core::format::{
    Alteration, Table, TableContext, TableDefinition, TableVersion, metadata_tables,
};
use lakelet_core::metastore::TableRecord;
use lakelet_core::scan::SharedScan;
use lakelet_core::write::Transaction;
use lakelet_core::{Error, Result};

use crate::definition::Definition;
use crate::files::{File, Files};
use crate::history::History;
use crate::log::Log;
use crate::planner::DeltaPlanner;
use crate::snapshot::Snapshot;
use crate::write::DeltaTransaction;
use crate::{creation, writers};

#[derive(Debug)]
pub(crate) struct DeltaTable {
    pub(crate) context: TableContext,
    pub(crate) record: Arc<TableRecord>,
    pub(crate) log: Arc<Log>,
}

impl DeltaTable {
    /// A new definition comes with the name of its operation.
    async fn begin(
        &self,
        base: Arc<Snapshot>,
        new: Option<(&'static str, Definition)>,
    ) -> Result<Box<DeltaTransaction>> {
        let mut redefinition = None;
        if let Some((operation, definition)) = new {
            let (protocol, metadata) = definition.into_actions();
            redefinition = Some((
                operation,
                Snapshot::redefined(&self.log, protocol, metadata).await?,
            ));
        }
        let record = Arc::clone(&self.record);
        let transaction = DeltaTransaction::new(
            self.context.clone(),
            record,
            Arc::clone(&self.log),
            base,
            redefinition,
        )?;
        writers::require_safe(&self.log, &self.record).await?;
        Ok(Box::new(transaction))
    }

    async fn history(&self) -> Result<History<'_>> {
        let latest = Snapshot::latest(&self.log).await?;
        Ok(History::new(&self.log, &latest))
    }

    async fn latest_files(&self) -> Result<Arc<Files>> {
        let latest = Snapshot::latest(&self.log).await?;
        Files::load(&latest, &self.log, self.context.time_zone()).await
    }

    async fn version_number(&self, version: &TableVersion) -> Result<Version> {
        let number = match version {
            TableVersion::Time(time) => return self.history().await?.version_at(*time).await,
            TableVersion::Number(number) => Version::try_from(*number).ok(),
            TableVersion::Name(name) => name.parse().ok(),
        };
        let latest = self.log.latest;
        number.filter(|number| *number <= latest).ok_or_else(|| {
            let help = format!("its versions are numbered, and the latest is {latest}");
            Error::not_found(format!("it has no {version}")).with_help(help)
        })
    }

    async fn planner(&self, version: Version) -> Result<DeltaPlanner> {
        Ok(DeltaPlanner {
            snapshot: Snapshot::load(&self.log, version).await?,
            log: Arc::clone(&self.log),
            session_zone: self.context.time_zone().to_owned(),
        })
    }

    async fn data_files(&self) -> Result<Arc<dyn TableProvider>> {
        let files = self.latest_files().await?;
        let list = files.list.iter();
        let rows = files.statistics.rows();
        let locations = files.locate(list.clone())?;
        let names = files.partitions.names()?;
        let partition = |file: &File| Some(&names[file.partition]).filter(|name| !name.is_empty());
        let deleted = |file: &File| {
            let vector = file.deletion_vector.as_ref();
            Some(vector.map_or(0, |vector| vector.cardinality))
        };
        let partitions = StringArray::from_iter(list.clone().map(partition));
        let row_counts = counts((0..list.len()).map(|file| rows.get(file)));
        let own_columns = vec![
            ("partition", Arc::new(partitions) as ArrayRef),
            ("record_count", row_counts),
            ("deleted_record_count", counts(list.clone().map(deleted))),
        ];
        let paths = locations.iter().map(ToString::to_string);
        metadata_tables::data_files(paths.zip(list.map(|file| file.size)), own_columns)
    }

    async fn partitions(&self) -> Result<Arc<dyn TableProvider>> {
        let files = self.latest_files().await?;
        let names = files.partitions.names()?;
        let sizes = (files.list.iter())
            .map(|file| (names[file.partition].clone(), [file.size]))
            .filter(|(name, _)| !name.is_empty());
        metadata_tables::partitions(sizes)
    }
}

fn counts(values: impl Iterator<Item = Option<u64>>) -> ArrayRef {
    let signed = values.map(|count| i64::try_from(count?).ok());
    Arc::new(Int64Array::from_iter(signed))
}

#[async_trait]
impl Table for DeltaTable {
    async fn provider(&self, version: Option<&TableVersion>) -> Result<Arc<dyn TableProvider>> {
        let version = match version {
            Some(version) => self.version_number(version).await?,
            None => self.log.latest,
        };
        let planner = Arc::new(self.planner(version).await?);
        Ok(SharedScan::provider(self.context.clone(), planner))
    }

    async fn transaction(&self) -> Result<Box<dyn Transaction>> {
        Ok(self.begin(Snapshot::latest(&self.log).await?, None).await?)
    }

    async fn alteration(&self, changes: &[Alteration]) -> Result<Box<dyn Transaction>> {
        let base = Snapshot::latest(&self.log).await?;
        let (operation, definition) = Definition::altered(&base, changes)?;
        Ok(self.begin(base, Some((operation, definition))).await?)
    }

    async fn replacement(&self, definition: TableDefinition) -> Result<Box<dyn Transaction>> {
        let base = Snapshot::latest(&self.log).await?;
        let definition = Definition::new(definition, Some(&base))?;
        Ok(self
            .begin(
                base,
                Some(("CREATE OR REPLACE TABLE AS SELECT", definition)),
            )
            .await?)
    }

    async fn definition(&self) -> Result<TableDefinition> {
        creation::definition_of(&*Snapshot::latest(&self.log).await?)
    }

    fn upkeep(&self) -> Option<&dyn Upkeep> {
        Some(self)
    }

    fn metadata_table_names(&self) -> &'static [&'static str] {
        &["data_files", "history", "partitions"]
    }

    async fn metadata_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        match name {
            "data_files" => self.data_files().await,
            "history" => self.history().await?.table().await,
            "partitions" => self.partitions().await,
            _ => Err(Error::not_found(format!(
                "it has no metadata table `${name}`"
            ))),
        }
    }
}
