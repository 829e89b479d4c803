//! The statements that list and change a table's partitions in the metastore.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::RegisteredPartitions;
use lakelet_core::metastore::NULL_PARTITION;
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};

use crate::table::HiveTable;
use crate::{folders, partition_values};

#[async_trait]
impl RegisteredPartitions for HiveTable {
    async fn names(&self) -> Result<Option<Vec<String>>> {
        if self.require_registered_partitions().is_err() || self.layout.record.awaits_partitions() {
            return Ok(None);
        }
        let partitions = self
            .context
            .metastore()
            .list_partitions(&self.layout.record)
            .await?;
        Ok(Some(
            partitions
                .iter()
                .map(|values| self.name_of(values))
                .collect(),
        ))
    }

    async fn repair(&self) -> Result<usize> {
        self.require_registered_partitions()?;
        let metastore = self.context.metastore();
        let mut known: HashSet<_> = metastore
            .list_partitions(&self.layout.record)
            .await?
            .into_iter()
            .collect();
        let mut found = self.discover_partitions().await?;
        found.retain(|partition| !known.contains(&partition.values));
        if let Some(twin) = found
            .iter()
            .find(|partition| !known.insert(partition.values.clone()))
        {
            return Err(Error::invalid(format!(
                "two folders spell partition {}",
                self.name_of(&twin.values)
            )));
        }
        metastore
            .add_partitions(&self.layout.record, &found)
            .await?;
        Ok(found.len())
    }

    async fn add(
        &self,
        given: &[(String, Option<String>)],
        location: Option<Location>,
    ) -> Result<bool> {
        self.require_registered_partitions()?;
        let keys = &self.layout.partition_keys;
        let values = keys.iter().map(|key| {
            let (_, value) = given
                .iter()
                .find(|(name, _)| *name == key.name().to_lowercase())?;
            Some(
                value
                    .clone()
                    .filter(|value| !value.is_empty())
                    .unwrap_or_else(|| NULL_PARTITION.into()),
            )
        });
        let values = values
            .collect::<Option<Vec<_>>>()
            .filter(|_| given.len() == keys.len())
            .ok_or_else(|| {
                let names: Vec<_> = keys.iter().map(|key| key.name().as_str()).collect();
                Error::invalid(format!(
                    "a partition needs one value for each of: {}",
                    names.join(", ")
                ))
            })?;
        let mut mistyped = None;
        partition_values::typed(keys, &[&values], |key, _| mistyped = Some(Arc::clone(key)))?;
        if let Some(key) = mistyped {
            return Err(Error::invalid(format!(
                "the value of `{}` is not {}",
                key.name(),
                key.data_type()
            )));
        }

        let metastore = self.context.metastore();
        if metastore
            .list_partitions(&self.layout.record)
            .await?
            .contains(&values)
        {
            return Ok(false);
        }
        let folder = match location {
            Some(chosen) => {
                self.context.refuse_unused_prefix(&chosen).await?;
                chosen
            }
            None => {
                let usual = self.layout.location.join(&self.name_of(&values))?;
                self.context.storage().create_folder(&usual).await?;
                usual
            }
        };
        metastore
            .add_partitions(&self.layout.record, &[self.partition_at(values, &folder)])
            .await?;
        Ok(true)
    }

    async fn find(&self, given: &[(String, Option<String>)]) -> Result<Vec<Vec<String>>> {
        self.require_registered_partitions()?;
        let registered = self
            .context
            .metastore()
            .list_partitions(&self.layout.record);
        partition_values::matching(&self.layout.partition_keys, registered.await?, given)
    }
}

impl HiveTable {
    /// For a scan that found no partition. It is only advice, so it does not fail.
    pub(crate) async fn notice_unregistered(&self) {
        if self.require_registered_partitions().is_err() || self.layout.record.awaits_partitions() {
            return;
        }
        let has_any = self.context.metastore().has_partitions(&self.layout.record);
        if matches!(has_any.await, Ok(false))
            && folders::has_partitions(&self.context, &self.layout).await
        {
            let name = self.context.name();
            self.context.notices().push(format!(
                "{name} has partition folders, but no partition is registered; MSCK REPAIR TABLE {name} registers them"
            ));
        }
    }

    fn require_registered_partitions(&self) -> Result<()> {
        match (self.is_partitioned(), self.layout.discovers_partitions) {
            (false, _) => Err(Error::invalid("it is not partitioned")),
            (true, true) => Err(Error::unsupported(
                "its partitions are found from its folders, not registered",
            )),
            (true, false) if self.layout.projection.is_some() => Err(Error::unsupported(
                "its partitions are projected, not registered",
            )),
            (true, false) => Ok(()),
        }
    }
}
