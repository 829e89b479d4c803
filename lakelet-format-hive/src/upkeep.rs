//! A Hive table has no versions. It can be counted, cleared of what killed writers left, and handed over to
//! another format.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::Result;
use lakelet_core::format::upkeep::{
    Adoptable, Inventory, ListedFile, Partition, Retention, Survey, Upkeep,
};
use lakelet_core::format::{Partitioning, TableDefinition};
use lakelet_core::scan::{CUT, FileType, all_files};
use lakelet_core::storage::Location;

use crate::file_format::FileFormat;
use crate::symlinks;
use crate::table::HiveTable;
use crate::write::HiveTransaction;

#[async_trait]
impl Upkeep for HiveTable {
    async fn inventory(&self) -> Result<Inventory> {
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for file in all_files(self, &[]).await? {
            partitions
                .entry(format!("{:?}", file.constants))
                .or_default()
                .push(file.into());
        }
        let mut inventory = Inventory::default();
        inventory.partitions = partitions
            .into_iter()
            .map(|(id, files)| Partition::new(id, files))
            .collect();
        Ok(inventory)
    }

    /// Only on local disk are unfinished files built beside the others.
    fn folder(&self) -> Result<Option<Location>> {
        Ok(Some(self.layout.location.clone()).filter(|folder| !folder.is_remote()))
    }

    async fn survey(&self, retention: &Retention, _: &[ListedFile]) -> Result<Survey> {
        let mut survey = Survey::new(retention.cutoff(None)?, |_| false);
        if !self.journal().entries().await?.is_empty() {
            survey.expiry = Some(Box::new(HiveTransaction::ending_others(self.clone())?));
        }
        Ok(survey)
    }

    async fn adoptable(&self) -> Result<Adoptable> {
        let layout = &self.layout;
        let record = &layout.record;
        if layout.projection.is_some() || symlinks::are_used(&record.storage) {
            return Err(Adoptable::refusal(
                "its files are found by projection or through symlinks, so more may come at any time",
            ));
        }
        if !matches!(
            layout.file_format(&record.storage)?,
            FileFormat::Parquet | FileFormat::Orc | FileFormat::Avro
        ) {
            return Err(Adoptable::refusal(
                "its files are text, which the other formats do not have",
            ));
        }
        let mut definition = TableDefinition::default();
        definition.database.clone_from(&record.database);
        definition.name.clone_from(&record.name);
        definition.location = Some(layout.location.clone());
        definition.properties.extend(
            record
                .parameter("comment")
                .map(|text| ("comment".into(), text.into())),
        );
        definition.partitioning = layout
            .partition_keys
            .iter()
            .map(|key| Partitioning::by(key.name()))
            .collect();
        for (column, field) in layout.columns.iter().zip(layout.schema.fields()) {
            let name = &column.name;
            let mut parts = column.hive_type.split(['<', ',', ':']);
            if field.metadata().contains_key(CUT)
                || parts.any(|part| part.trim().to_lowercase().starts_with("char("))
            {
                return Err(Adoptable::refusal(format!(
                    "the text in column `{name}` is padded or cut as it is read"
                )));
            }
            let listed = record
                .storage
                .columns
                .iter()
                .chain(&record.partition_keys)
                .find(|listed| listed.name.eq_ignore_ascii_case(name));
            let mut column = column.clone();
            column.comment = column.comment.or_else(|| listed?.comment.clone());
            definition.columns.push(column);
        }

        let mut files = Vec::new();
        for file in all_files(self, &[]).await? {
            let file_type = FileType::of(file.reader.as_ref());
            let text = || {
                Adoptable::refusal(format!(
                    "file {} is text, which the other formats do not have",
                    file.location
                ))
            };
            let file_type = file_type.ok_or_else(text)?;
            files.push((file, file_type));
        }
        Ok(Adoptable {
            definition,
            schema: Arc::clone(&layout.schema),
            files,
        })
    }
}
