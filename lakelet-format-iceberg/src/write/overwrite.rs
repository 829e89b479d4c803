//! Which files an overwrite replaces.

use std::collections::{BTreeMap, HashSet};

use futures::TryStreamExt;
use iceberg::spec::Transform;
use lakelet_core::write::{WriteMode, WrittenFile, overtaken};
use lakelet_core::{Error, Result};

use super::IcebergWriter;
use super::partitions::{BoundField, literals};
use crate::literal::Literal;
use crate::manifest::{self, Content, Entry};
use crate::table::IcebergTable;

/// A partition field by its source and its transform, which are the same in every spec.
type Key = (Option<i32>, Transform);

pub(super) struct Overwrite {
    keys: Vec<Key>,
    /// Each with a value for every key.
    partitions: HashSet<Vec<Option<Literal>>>,
    /// The files that held or deleted those partitions' rows when the statement began.
    seen: Files,
}

/// By path, with the partition of each that holds rows.
type Files = BTreeMap<String, Option<Box<[Option<Literal>]>>>;

/// How a file stands to the replaced partitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overlap {
    Outside,
    Inside,
    /// It was written under a spec that lacks some of the keys.
    Partly,
}

impl Overwrite {
    /// `None` if there is nothing to replace, and nothing to guard.
    pub(super) async fn plan(
        writer: &IcebergWriter,
        mode: &WriteMode,
        added: &[WrittenFile],
    ) -> Result<Option<Self>> {
        let fields = &writer.partitioner.fields;
        let key = |field: &BoundField| (field.source_id, field.transform);
        let (keys, partitions): (Vec<_>, HashSet<_>) = match mode {
            WriteMode::Append => return Ok(None),
            WriteMode::OverwriteNamed(named) => {
                let of_column = |(column, _): &(usize, _)| {
                    let is_own = |field: &&BoundField| field.identity_column() == Some(*column);
                    fields.iter().find(is_own).map(key)
                };
                let values = Vec::from_iter(named.iter().map(|(_, value)| value.clone()));
                (
                    named.iter().filter_map(of_column).collect(),
                    [literals(&values)?].into(),
                )
            }
            WriteMode::OverwriteWritten => {
                let is_real = |at: &usize| !fields[*at].path.is_empty();
                let real = Vec::from_iter((0..fields.len()).filter(is_real));
                let values = |file: &WrittenFile| {
                    literals(&Vec::from_iter(
                        real.iter().map(|at| file.partition[*at].clone()),
                    ))
                };
                let mut partitions = added.iter().map(values).collect::<Result<HashSet<_>>>()?;
                partitions.extend(real.is_empty().then(Vec::new));
                (
                    real.iter().map(|at| key(&fields[*at])).collect(),
                    partitions,
                )
            }
        };
        if partitions.is_empty() {
            return Ok(None);
        }
        let mut overwrite = Self {
            keys,
            partitions,
            seen: Files::new(),
        };
        overwrite.seen = overwrite.files_in(&writer.base).await?;
        Ok((!added.is_empty() || !overwrite.seen.is_empty()).then_some(overwrite))
    }

    /// Fails if committing on this version would undo what another writer did.
    pub(super) async fn check(&self, latest: &IcebergTable) -> Result<()> {
        match self.files_in(latest).await? == self.seen {
            true => Ok(()),
            false => Err(overtaken("changed the rows to be replaced")),
        }
    }

    /// How many data files it replaces, and in how many partitions.
    pub(super) fn extent(&self) -> (usize, usize) {
        let partitions = self.seen.values().flatten();
        (
            partitions.clone().count(),
            HashSet::<_>::from_iter(partitions).len(),
        )
    }

    pub(super) fn overlap(
        &self,
        table: &IcebergTable,
        spec_id: i32,
        file: &Entry,
    ) -> Result<Overlap> {
        let spec = &table.metadata.spec(spec_id)?.fields;
        let value = |key: &Key| {
            let position = spec
                .iter()
                .position(|it| (it.source_id, it.transform) == *key)?;
            file.partition.get(position).cloned()
        };
        let known = Vec::from_iter(self.keys.iter().map(value));
        let agrees = |partition: &Vec<Option<Literal>>| {
            (known.iter().zip(partition))
                .all(|(known, wanted)| known.as_ref().is_none_or(|it| it == wanted))
        };
        Ok(match known.iter().cloned().collect::<Option<Vec<_>>>() {
            Some(values) if self.partitions.contains(&values) => Overlap::Inside,
            None if self.partitions.iter().any(agrees) => Overlap::Partly,
            _ => Overlap::Outside,
        })
    }

    async fn files_in(&self, table: &IcebergTable) -> Result<Files> {
        let mut found = Files::new();
        let Some(snapshot) = table.metadata.current_snapshot()? else {
            return Ok(found);
        };
        let listed = manifest::manifests_of(table, snapshot).await?;
        let mut manifests = manifest::load_all(table, listed.iter());
        while let Some(manifest) = manifests.try_next().await? {
            for file in &manifest.entries {
                match (self.overlap(table, manifest.spec_id, file)?, &file.content) {
                    (Overlap::Outside, _) => {}
                    (Overlap::Partly, Content::Data) => return Err(of_older_spec(file)),
                    (_, content) => {
                        let holds_rows = matches!(content, Content::Data);
                        let partition = holds_rows.then(|| file.partition.clone());
                        found.insert(file.path.to_string(), partition);
                    }
                }
            }
        }
        Ok(found)
    }
}

fn of_older_spec(file: &Entry) -> Error {
    Error::unsupported(format!(
        "file {} was written under other partitioning, and may hold rows both in and beside those to replace",
        file.path
    ))
    .with_help("rewrite the table's files under its current partitioning first")
}
