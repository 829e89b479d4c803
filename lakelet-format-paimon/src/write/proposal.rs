//! Has the library write the manifests of the next snapshot.

use datafusion::common::ScalarValue;
use lakelet_core::write::{Attempt, WriteMode};
use lakelet_core::{Error, Result};
use paimon::spec::TableSchema;
use serde_json::Value;

use super::{PaimonTransaction, datum, library_table, merging, partitions, removals, writers};
use crate::error::{from_library, guarded};

impl PaimonTransaction {
    /// The snapshot, with its id. `None` if it would change nothing.
    pub(super) async fn propose(&self, attempt: &Attempt<'_>) -> Result<Option<(i64, String)>> {
        let latest = self.latest();
        // Again, since a writer that is not safe may have come while the statement ran.
        let is_alone = writers::require_safe(latest, &self.record, &self.context).await?;
        let (table, files) = library_table(latest, attempt.staged).await?;
        let user = writers::commit_user(is_alone);
        let builder = table.new_write_builder().with_commit_user(user);
        let own_kind = self
            .mode
            .compacts()
            .then_some("COMPACT")
            .or(self.is_restoration.then_some("OVERWRITE"));
        let proposer = builder
            .map_err(from_library)?
            .new_commit()
            .with_ignore_empty_commit(own_kind.is_none());
        match self.replaced(attempt.change) {
            Some(replaced) => {
                let named = named_partition(self.table_schema(), &self.mode)?;
                let (messages, named) =
                    partitions::overwrite(&self.messages, named, &replaced, latest).await?;
                guarded(proposer.overwrite(messages, named)).await?;
            }
            None => {
                let mut messages = removals::of(attempt.change, &self.merged, latest).await?;
                messages.extend(removals::of_vectors(&messages, latest, attempt.staged).await?);
                messages.extend(self.messages.iter().cloned());
                guarded(proposer.commit(messages)).await?;
            }
        }
        match files.take_proposal() {
            None if !attempt.change.added.is_empty()
                || !attempt.change.edits.dropped.is_empty() =>
            {
                Err(Error::internal("the library proposed no snapshot"))
            }
            None => Ok(None),
            Some(proposed) => {
                let mut snapshot: Value =
                    serde_json::from_slice(&proposed).map_err(Error::internal)?;
                if let Some(kind) = own_kind {
                    snapshot["commitKind"] = kind.into();
                }
                merging::join_manifests(
                    &mut snapshot,
                    latest,
                    self.mode.compacts(),
                    attempt.staged,
                )
                .await?;
                Ok(Some((files.next_id(), format!("{snapshot:#}"))))
            }
        }
    }
}

fn named_partition(schema: &TableSchema, mode: &WriteMode) -> Result<Option<partitions::Named>> {
    let WriteMode::OverwriteNamed(named) = mode else {
        return Ok(None);
    };
    let pair = |(column, value): &(usize, ScalarValue)| {
        let field = &schema.fields()[*column];
        Ok((field.name().to_owned(), datum(value, field)?))
    };
    named.iter().map(pair).collect::<Result<_>>().map(Some)
}
