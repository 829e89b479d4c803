//! The statements that list and change a table's partitions in the metastore.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::RegisteredPartitions;
use lakelet_core::metastore::{NULL_PARTITION, PartitionRecord};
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
        let partitions = self.registered().await?;
        let names = partitions.iter().map(|values| self.name_of(values));
        Ok(Some(names.collect()))
    }

    async fn repair(&self) -> Result<usize> {
        self.require_registered_partitions()?;
        let mut known: HashSet<_> = self.registered().await?.into_iter().collect();
        let mut found = self.discover_partitions().await?;
        found.retain(|partition| !known.contains(&partition.values));
        for partition in &found {
            if !known.insert(partition.values.clone()) {
                let name = self.name_of(&partition.values);
                return Err(Error::invalid(format!(
                    "two folders spell partition {name}"
                )));
            }
        }
        self.register(&found).await?;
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
            let key = key.name().to_lowercase();
            let (_, value) = given.iter().find(|(name, _)| *name == key)?;
            let value = value.as_deref().filter(|value| !value.is_empty());
            Some(value.unwrap_or(NULL_PARTITION).to_owned())
        });
        let values: Option<Vec<_>> = values.collect();
        let Some(values) = values.filter(|_| given.len() == keys.len()) else {
            let names = Vec::from_iter(keys.iter().map(|key| key.name().as_str())).join(", ");
            return Err(Error::invalid(format!(
                "a partition needs one value for each of: {names}"
            )));
        };
        let mut mistyped = None;
        partition_values::typed(keys, &[&values], |key, _| mistyped = Some(Arc::clone(key)))?;
        if let Some(key) = mistyped {
            let problem = format!("the value of `{}` is not {}", key.name(), key.data_type());
            return Err(Error::invalid(problem));
        }

        if self.registered().await?.contains(&values) {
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
        self.register(&[self.partition_at(values, &folder)]).await?;
        Ok(true)
    }

    async fn find(&self, given: &[(String, Option<String>)]) -> Result<Vec<Vec<String>>> {
        self.require_registered_partitions()?;
        partition_values::matching(&self.layout.partition_keys, self.registered().await?, given)
    }
}

impl HiveTable {
    async fn registered(&self) -> Result<Vec<Vec<String>>> {
        let metastore = self.context.metastore();
        metastore.list_partitions(&self.layout.record).await
    }

    async fn register(&self, new: &[PartitionRecord]) -> Result<()> {
        let metastore = self.context.metastore();
        metastore.add_partitions(&self.layout.record, new).await
    }

    /// For a scan that found no partition. It is only advice, so it does not fail.
    pub(crate) async fn notice_unregistered(&self) {
        if self.require_registered_partitions().is_err() || self.layout.record.awaits_partitions() {
            return;
        }
        let has_any = self.context.metastore().has_partitions(&self.layout.record);
        let first_key = self.layout.partition_keys[0].name();
        if matches!(has_any.await, Ok(false))
            && folders::has_partitions(&self.context, &self.layout.location, first_key).await
        {
            let name = self.context.name();
            self.context.notices().push(format!(
                "{name} has partition folders, but no partition is registered; MSCK REPAIR TABLE {name} registers them"
            ));
        }
    }

    fn require_registered_partitions(&self) -> Result<()> {
        if !self.is_partitioned() {
            return Err(Error::invalid("it is not partitioned"));
        }
        let how = match self.layout.projection {
            _ if self.layout.discovers_partitions => "found from its folders",
            Some(_) => "projected",
            None => return Ok(()),
        };
        let problem = format!("its partitions are {how}, not registered");
        Err(Error::unsupported(problem))
    }
}
