//! ALTER TABLE. A table's definition is its record, and its files stay as they are.

mod columns;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use lakelet_core::format::{Alteration, TableDefinition};
use lakelet_core::metastore::{Column, PartitionFilter, StorageDescriptor, TableRecord};
use lakelet_core::types::parse_hive_type;
use lakelet_core::write::{Attempt, StagedFiles, SwapOutcome, Transaction, conflict};
use lakelet_core::{Context, Error, Result};

use crate::register;
use crate::table::HiveTable;

pub(crate) struct HiveAlteration {
    table: HiveTable,
    altered: TableRecord,
}

impl HiveAlteration {
    pub(crate) async fn new(table: HiveTable, changes: &[Alteration]) -> Result<Self> {
        let mut altered = table.layout.record.clone();
        for change in changes {
            match change {
                Alteration::Column(path, change) => {
                    columns::alter(&mut altered, &table.layout, path, change)?
                }
                Alteration::Property(key, value) => {
                    altered
                        .parameters
                        .retain(|own, _| !own.eq_ignore_ascii_case(key) || own == key);
                    match value {
                        Some(value) => altered.parameters.insert(key.clone(), value.clone()),
                        None => altered.parameters.remove(key),
                    };
                }
                Alteration::AddPartitionField(_) | Alteration::DropPartitionField(_) => {
                    return Err(Error::unsupported(
                        "the partitioning of a Hive table cannot change",
                    ));
                }
            }
        }
        let opened = HiveTable::open(altered.clone(), table.context.clone()).await;
        opened.context(|| "it could not be read afterwards")?;
        Ok(Self { table, altered })
    }

    /// As Hive's CASCADE does, but a partition with columns of its own keeps them.
    async fn cascade(&self) -> Result<()> {
        let old = &self.table.layout.record;
        if old.partition_keys.is_empty() || old.storage.columns == self.altered.storage.columns {
            return Ok(());
        }
        let metastore = self.table.context.metastore();
        let mut partitions = metastore
            .get_partitions(old, &PartitionFilter::all())
            .await?;
        partitions.retain(|partition| {
            !partition.storage.columns.is_empty()
                && shapes(&old.storage.columns).starts_with(&shapes(&partition.storage.columns))
        });
        metastore
            .set_partition_columns(&self.altered, &partitions)
            .await
    }
}

#[async_trait]
impl Transaction for HiveAlteration {
    fn has_own_changes(&self) -> bool {
        true
    }

    async fn attempt(&mut self, _: &Attempt<'_>) -> Result<SwapOutcome> {
        match self
            .table
            .context
            .metastore()
            .alter_table(&self.altered, None)
            .await?
        {
            SwapOutcome::Conflict => Err(conflict("altered the table")),
            outcome => Ok(outcome),
        }
    }

    async fn has_landed(&self) -> Result<bool> {
        let read = &self.table.layout.record;
        let stored = self
            .table
            .context
            .metastore()
            .get_table(&read.database, &read.name)
            .await?;
        Ok(stored.is_some_and(|stored| {
            let mut keys = read.parameters.keys().chain(self.altered.parameters.keys());
            let is_as_wanted = |key| {
                [read, &stored]
                    .iter()
                    .any(|record| record.parameters.get(key) == self.altered.parameters.get(key))
            };
            shapes(&stored.storage.columns) == shapes(&self.altered.storage.columns)
                && keys.all(is_as_wanted)
        }))
    }

    async fn finish(&mut self, outcome: Result<()>, _: &StagedFiles) -> Result<()> {
        outcome?;
        self.cascade()
            .await
            .context(|| "it is altered, but some of its partitions still have the old columns")
    }
}

impl HiveTable {
    /// No commit could change its record and its files together, so CREATE OR REPLACE replaces only rows.
    pub(crate) async fn require_same_definition(&self, definition: TableDefinition) -> Result<()> {
        let names_format = !definition.format_is("hive");
        let given = definition.properties.clone();
        let new = register::record(definition, &self.context).await?;
        let own = &self.layout.record;
        let encoding = |of: &StorageDescriptor| (of.serde.clone(), of.input_format.clone());
        let has = |(key, value): (&String, &String)| {
            self.layout.setting(&own.storage, key) == Some(value)
        };
        let difference = if shapes(&new.storage.columns) != shapes(&own.storage.columns)
            || new.not_null_columns() != own.not_null_columns()
        {
            "columns"
        } else if shapes(&new.partition_keys) != shapes(&own.partition_keys) {
            "partitioning"
        } else if names_format
            && (encoding(&new.storage) != encoding(&own.storage)
                || !new.storage.serde_parameters.iter().all(has))
        {
            "type of file"
        } else if !given.iter().all(has) {
            "properties"
        } else {
            return Ok(());
        };
        Err(Error::unsupported(format!(
            "a Hive table has no versions, so replacing it cannot change its {difference}"
        ))
        .with_help("drop it first; Iceberg and Delta Lake tables can be replaced by any others"))
    }
}

/// What decides how files are read.
fn shapes(columns: &[Column]) -> Vec<(String, Option<DataType>)> {
    let shape = |column: &Column| {
        (
            column.name.to_lowercase(),
            parse_hive_type(&column.hive_type).ok(),
        )
    };
    columns.iter().map(shape).collect()
}
