//! A table as one statement sees it: its versions and its metadata tables.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};
use datafusion::catalog::TableProvider;
use delta_kernel::Version;
use lakelet_core::format::{Table, TableContext, TableDefinition, TableVersion, metadata_tables};
use lakelet_core::metastore::TableRecord;
use lakelet_core::scan::SharedScan;
use lakelet_core::write::Transaction;
use lakelet_core::{Error, Result};

use crate::files::{File, Files};
use crate::history::History;
use crate::log::Log;
use crate::planner::DeltaPlanner;
use crate::snapshot::Snapshot;
use crate::write::DeltaTransaction;
use crate::{creation, writers};

#[derive(Debug)]
pub(crate) struct DeltaTable {
    context: TableContext,
    record: Arc<TableRecord>,
    log: Arc<Log>,
}

impl DeltaTable {
    pub(crate) fn new(context: TableContext, record: TableRecord, log: Log) -> Self {
        Self {
            context,
            record: Arc::new(record),
            log: Arc::new(log),
        }
    }

    async fn latest(&self) -> Result<Arc<Snapshot>> {
        Snapshot::load(&self.log, self.log.latest_version()).await
    }

    async fn latest_files(&self) -> Result<Arc<Files>> {
        let latest = self.latest().await?;
        latest.files(&self.log, self.context.time_zone()).await
    }

    async fn version_number(&self, version: &TableVersion) -> Result<Version> {
        let number = match version {
            TableVersion::Time(time) => {
                let history = History::new(&self.log, &*self.latest().await?);
                return history.version_at(*time).await;
            }
            TableVersion::Number(number) => Version::try_from(*number).ok(),
            TableVersion::Name(name) => name.parse().ok(),
        };
        let latest = self.log.latest_version();
        number.filter(|number| *number <= latest).ok_or_else(|| {
            Error::not_found(format!("it has no {version}")).with_help(format!(
                "its versions are numbered, and the latest is {latest}"
            ))
        })
    }

    async fn data_files(&self) -> Result<Arc<dyn TableProvider>> {
        let files = self.latest_files().await?;
        let (list, rows) = (files.list.iter(), files.statistics.rows());
        let (locations, names) = (files.locate(list.clone())?, files.partitions.names()?);
        let partition = |file: &File| Some(&names[file.partition]).filter(|name| !name.is_empty());
        let deleted = |file: &File| {
            let vector = file.deletion_vector.as_ref();
            Some(vector.map_or(0, |vector| vector.cardinality))
        };
        let partitions = StringArray::from_iter(list.clone().map(partition));
        metadata_tables::data_files(
            (locations.iter().zip(list.clone())).map(|(at, file)| (at.to_string(), file.size)),
            vec![
                ("partition", Arc::new(partitions)),
                (
                    "record_count",
                    counts((0..list.len()).map(|file| rows.get(file))),
                ),
                ("deleted_record_count", counts(list.map(deleted))),
            ],
        )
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
            None => self.log.latest_version(),
        };
        let planner = DeltaPlanner {
            snapshot: Snapshot::load(&self.log, version).await?,
            log: Arc::clone(&self.log),
            session_zone: self.context.time_zone().to_owned(),
        };
        Ok(SharedScan::provider(
            self.context.clone(),
            Arc::new(planner),
        ))
    }

    async fn transaction(&self) -> Result<Box<dyn Transaction>> {
        let transaction = DeltaTransaction::new(
            self.context.clone(),
            Arc::clone(&self.record),
            Arc::clone(&self.log),
            self.latest().await?,
        )?;
        writers::require_safe(&self.log, &self.record).await?;
        Ok(Box::new(transaction))
    }

    async fn definition(&self) -> Result<TableDefinition> {
        creation::definition_of(&*self.latest().await?)
    }

    fn metadata_table_names(&self) -> &'static [&'static str] {
        &["data_files", "history", "partitions"]
    }

    async fn metadata_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        match name {
            "data_files" => self.data_files().await,
            "history" => {
                let history = History::new(&self.log, &*self.latest().await?);
                history.table().await
            }
            "partitions" => self.partitions().await,
            _ => Err(Error::not_found(format!(
                "it has no metadata table `${name}`"
            ))),
        }
    }
}
