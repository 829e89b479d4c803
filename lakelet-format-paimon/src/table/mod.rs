//! A Paimon table, opened for one statement.

mod expiry;
mod inventory;
mod references;
mod survey;
mod upkeep;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use lakelet_core::format::upkeep::Upkeep;
use lakelet_core::format::{Alteration, Table, TableContext, TableDefinition, TableVersion};
use lakelet_core::metastore::TableRecord;
use lakelet_core::write::Transaction;
use lakelet_core::{Error, Result};

use crate::branch::Branch;
use crate::travel::{self, Selector};
use crate::version::Version;
use crate::write::{NextSchema, PaimonAlteration, PaimonTransaction};
use crate::{creation, metadata_tables, options, record, scan};

#[derive(Clone, Debug)]
pub(crate) struct PaimonTable {
    pub(crate) context: TableContext,
    pub(crate) record: Arc<TableRecord>,
    pub(crate) main: Arc<Branch>,
}

impl PaimonTable {
    async fn selector(&self, clause: Option<&TableVersion>) -> Result<Option<Selector>> {
        if let Some(clause) = clause {
            return Ok(Some(Selector::of_clause(clause)));
        }
        match Selector::of_session(&self.context)? {
            None => Selector::of_table(&self.main.latest_schema().await?.table),
            chosen => Ok(chosen),
        }
    }
}

#[async_trait]
impl Table for PaimonTable {
    async fn provider(&self, version: Option<&TableVersion>) -> Result<Arc<dyn TableProvider>> {
        let selector = self.selector(version).await?;
        let version = match &selector {
            Some(selector) => selector.find(&self.main).await?,
            None => Version::latest(&self.main).await?,
        };
        // A restriction such as `query-auth.enabled` also covers the versions from before it.
        options::check(&version.branch.latest_schema().await?.table)?;

        let time = match selector {
            Some(Selector::Time(millis)) => Some(millis),
            _ => version.travelled_to(),
        };
        let primary = linked_branch(&version, "scan.primary-branch", time).await?;
        let fallback = linked_branch(&version, "scan.fallback-branch", time).await?;
        let schema = Arc::clone(&version.schema);
        let layers = [primary, Some(version), fallback].into_iter().flatten();
        scan::provider(&self.context, &schema, layers.map(Arc::new).collect()).await
    }

    async fn transaction(&self) -> Result<Box<dyn Transaction>> {
        let base = Version::latest(&self.main).await?;
        let transaction =
            PaimonTransaction::new(self.context.clone(), Arc::clone(&self.record), base, None);
        Ok(Box::new(transaction.await?))
    }

    async fn alteration(&self, changes: &[Alteration]) -> Result<Box<dyn Transaction>> {
        let base = Version::latest(&self.main).await?;
        let next = NextSchema::altered(&base, changes)?;
        Ok(Box::new(
            PaimonAlteration::new(self.context.clone(), Arc::clone(&self.record), base, next)
                .await?,
        ))
    }

    async fn replacement(&self, definition: TableDefinition) -> Result<Box<dyn Transaction>> {
        let base = Version::latest(&self.main).await?;
        record::check_clauses(&definition)?;
        let next = NextSchema::replacing(&base, &creation::first_schema(&definition)?)?;
        let transaction =
            PaimonTransaction::new(self.context.clone(), Arc::clone(&self.record), base, next);
        Ok(Box::new(transaction.await?))
    }

    async fn definition(&self) -> Result<TableDefinition> {
        creation::definition_of(&self.main.latest_schema().await?.table)
    }

    fn upkeep(&self) -> Option<&dyn Upkeep> {
        Some(self)
    }

    fn metadata_table_names(&self) -> &'static [&'static str] {
        metadata_tables::NAMES
    }

    async fn metadata_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        metadata_tables::build(&self.main, name).await
    }
}

/// The branch that an option names as a second source of partitions, as it was at `time`.
async fn linked_branch(of: &Version, option: &str, time: Option<i64>) -> Result<Option<Version>> {
    let name = of.schema.table.options().get(option);
    let Some(name) = name.filter(|name| !name.trim().is_empty() && **name != of.branch.name) else {
        return Ok(None);
    };
    let branch = of.branch.sibling(name).await?.ok_or_else(|| {
        Error::not_found(format!("its `{option}` is '{name}', which does not exist"))
    })?;
    let linked = match time {
        None => Version::latest(&branch).await?,
        Some(millis) => match travel::last_by(&branch, millis).await? {
            Some(snapshot) => Version::at(&branch, snapshot).await?,
            // The branch had no commit by then, unless the snapshot of that commit has expired.
            None if branch.snapshot_ids().next().is_none_or(|id| id == 1) => return Ok(None),
            None => Selector::Time(millis).find(&branch).await?,
        },
    };
    options::check(&linked.schema.table)?;

    let shape = |version: &Version| {
        let columns = version.schema.columns();
        let columns = columns.fields().iter();
        let columns = columns.map(|column| (column.name().clone(), column.data_type().clone()));
        (Vec::from_iter(columns), version.schema.partition_columns())
    };
    if shape(&linked) != shape(of) {
        let problem = format!("its `{option}` is '{name}', which has other columns");
        return Err(Error::unsupported(problem));
    }
    Ok(Some(linked))
}
