//! What commits changed: their change files if they have any, and else the files that they add and remove.

use std::sync::Arc;

use delta_kernel::Version;
use deltalake::arrow::array::{MapBuilder, StringBuilder};
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::format::upkeep::{Changes, Stamp};
use lakelet_core::scan::{DataFile, FileType};
use lakelet_core::{Context, Error, Result};
use serde_json::Value;

use super::DeltaTable;
use crate::file_actions::{FileAction, FileActions};
use crate::log::CONCURRENT_READS;
use crate::partition::PartitionsBuilder;
use crate::snapshot::Snapshot;
use crate::uri;
use crate::write::live_files::{self, Wanted};

impl DeltaTable {
    pub(super) async fn changes_between(&self, first: Version, last: Version) -> Result<Changes> {
        if first > last {
            return Err(Changes::out_of_order(
                first.cast_signed(),
                last.cast_signed(),
            ));
        }
        let table = Snapshot::load(&self.log, last).await?;
        let history = self.history().await?;
        let mut changes = Changes::new(self.context.clone(), Arc::clone(&table.schema.arrow))?;
        let read = |version| {
            let history = &history;
            async move {
                let millis = history.time_of(version).await?;
                Ok::<_, Error>((
                    version,
                    millis,
                    FileActions::of_commit(&self.log.commits[&version], &self.log.storage).await?,
                ))
            }
        };
        let mut commits =
            stream::iter(Vec::from_iter((first..=last).map(read))).buffered(CONCURRENT_READS);
        while let Some((version, millis, mut actions)) = commits.try_next().await? {
            let stamp = Stamp {
                version: version.cast_signed(),
                millis,
            };
            let cannot_read = || format!("cannot read the changes of version {version}");
            if !actions.feed.is_empty() {
                changes.add_recorded(
                    stamp,
                    self.planned(&actions.feed, &table)
                        .await
                        .context(cannot_read)?,
                );
                continue;
            }
            for files in [&mut actions.added, &mut actions.removed] {
                files.retain(|file| file.data_change != Some(false));
            }
            let removed = self
                .in_full(actions.removed, version)
                .await
                .context(cannot_read)?;
            let both = futures::try_join!(
                self.planned(&removed, &table),
                self.planned(&actions.added, &table)
            );
            let (before, after) = both.context(cannot_read)?;
            changes.add_compared(stamp, before, after).await?;
        }
        Ok(changes)
    }

    /// From the version before, if a writer has left details out.
    async fn in_full(&self, removed: Vec<FileAction>, version: Version) -> Result<Vec<FileAction>> {
        if removed
            .iter()
            .all(|file| file.size.is_some() && file.partition_values.is_some())
        {
            return Ok(removed);
        }
        let wanted = removed
            .iter()
            .map(|file| uri::resolve(&self.log.root, &file.path))
            .collect::<Result<_>>()?;
        let before = Snapshot::load(&self.log, version.saturating_sub(1)).await?;
        let adds = live_files::of(
            &self.log,
            &before,
            Wanted::Files(wanted),
            self.context.time_zone(),
        )
        .await?;
        serde_json::to_value(adds)
            .and_then(serde_json::from_value)
            .map_err(Error::internal)
    }

    async fn planned(&self, files: &[FileAction], table: &Snapshot) -> Result<Vec<DataFile>> {
        let schema = &table.schema;
        let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
        for file in files {
            let values = Vec::from_iter(file.partition_values.iter().flatten());
            let is_key = |name: &String| {
                schema.partition_columns.iter().any(|column| {
                    schema.columns[*column]
                        .physical_name
                        .eq_ignore_ascii_case(name)
                })
            };
            if values.len() != schema.partition_columns.len()
                || !values.iter().all(|(name, _)| is_key(name))
            {
                return Err(
                    Error::unsupported("the table was partitioned otherwise then")
                        .with_help("start after the version that replaced it"),
                );
            }
            for (name, value) in values {
                maps.keys().append_value(name);
                maps.values().append_option(
                    (!value.is_null())
                        .then(|| value.as_str().map_or(value.to_string(), str::to_owned)),
                );
            }
            maps.append(true).map_err(Error::internal)?;
        }
        let maps = maps.finish();
        let mut partitions = PartitionsBuilder::new(Arc::clone(schema));
        let places = Vec::from_iter((0..files.len()).map(|row| partitions.add(&maps, row)));
        let partitions = partitions.finish(
            table
                .partition_zone(&self.log, self.context.time_zone())
                .await?,
        )?;

        let root = &self.log.root;
        let plan = |(action, place): (&FileAction, usize)| {
            let size = action
                .size
                .ok_or_else(|| Error::corrupt(format!("file {} has no size", action.path)))?;
            let mut file = DataFile::new(
                uri::resolve(root, &action.path)?,
                size,
                FileType::Parquet.reader()?,
                Arc::clone(&schema.mapping),
            );
            file.constants = partitions.values(place)?;
            file.heeds_writer_marks = true;
            file.rows = action.stats.as_ref().and_then(|stats| {
                serde_json::from_str::<Value>(stats).ok()?["numRecords"].as_u64()
            });
            if let Some(vector) = &action.deletion_vector {
                file.deletes = Some(
                    vector
                        .resolve(root)?
                        .deletes(&self.log.storage, file.identity()),
                );
            }
            Ok(file)
        };
        files.iter().zip(places).map(plan).collect()
    }
}
