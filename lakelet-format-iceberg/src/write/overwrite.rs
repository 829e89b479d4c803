//! Which files an overwrite replaces.

use std::collections::{BTreeSet, HashSet};

use futures::TryStreamExt;
use iceberg::spec::Transform;
use lakelet_core::write::{ChangeSet, LiveFile, WriteMode};
use lakelet_core::{Error, Result};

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
}

/// How a file stands to the replaced partitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overlap {
    Outside,
    Inside,
    /// It was written under a spec that lacks some of the keys.
    Partly,
}

impl Overwrite {
    /// `None` if nothing is replaced.
    pub(super) fn of(fields: &[BoundField], change: &ChangeSet) -> Result<Option<Self>> {
        let key = |field: &BoundField| (field.source_id, field.transform);
        let (keys, partitions): (Vec<_>, HashSet<_>) = match &change.mode {
            WriteMode::Append | WriteMode::ChangeRows(_) => return Ok(None),
            WriteMode::OverwriteNamed(named) => {
                let of_column = |(column, _): &(usize, _)| {
                    let is_own = |field: &&BoundField| field.identity_column() == Some(*column);
                    fields.iter().find(is_own).map(key)
                };
                let values = Vec::from_iter(named.iter().map(|(_, value)| value.clone()));
                let keys = named.iter().filter_map(of_column);
                (keys.collect(), [literals(&values)?].into())
            }
            WriteMode::OverwriteWritten => {
                let is_real = |at: &usize| !fields[*at].path.is_empty();
                let real = Vec::from_iter((0..fields.len()).filter(is_real));
                let mut partitions = HashSet::from_iter(real.is_empty().then(Vec::new));
                for file in &change.added {
                    let values = real.iter().map(|at| file.partition[*at].clone());
                    partitions.insert(literals(&Vec::from_iter(values))?);
                }
                let keys = real.iter().map(|at| key(&fields[*at]));
                (keys.collect(), partitions)
            }
        };
        Ok((!partitions.is_empty()).then_some(Self { keys, partitions }))
    }

    pub(super) fn overlap(
        &self,
        table: &IcebergTable,
        spec_id: i32,
        file: &Entry,
    ) -> Result<Overlap> {
        let spec = &table.metadata.spec(spec_id)?.fields;
        let value = |key: &Key| {
            let mut keys = spec.iter().map(|field| (field.source_id, field.transform));
            let position = keys.position(|own| own == *key)?;
            file.partition.get(position).cloned()
        };
        let known = Vec::from_iter(self.keys.iter().map(value));
        let agrees = |partition: &Vec<Option<Literal>>| {
            (known.iter().zip(partition))
                .all(|(known, wanted)| known.as_ref().is_none_or(|value| value == wanted))
        };
        Ok(match known.iter().cloned().collect::<Option<Vec<_>>>() {
            Some(values) if self.partitions.contains(&values) => Overlap::Inside,
            None if self.partitions.iter().any(agrees) => Overlap::Partly,
            _ => Overlap::Outside,
        })
    }

    /// The files that hold or delete rows of the replaced partitions.
    pub(super) async fn files_in(&self, table: &IcebergTable) -> Result<BTreeSet<LiveFile>> {
        let mut found = BTreeSet::new();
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
                        let partition = holds_rows.then(|| format!("{:?}", file.partition));
                        let id = file.path.to_string();
                        found.insert(LiveFile { id, partition });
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
