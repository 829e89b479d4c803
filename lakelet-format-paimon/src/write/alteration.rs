//! ALTER TABLE: the next schema file, if no other writer has made it.

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::Result;
use lakelet_core::format::TableContext;
use lakelet_core::metastore::{TableLock, TableRecord};
use lakelet_core::write::{Attempt, ChangeSet, Since, StagedFiles, SwapOutcome, Transaction};

use super::{NextSchema, writers};
use crate::branch::Branch;
use crate::record;
use crate::version::Version;

pub(crate) struct PaimonAlteration {
    context: TableContext,
    record: Arc<TableRecord>,
    base: Version,
    next: NextSchema,
}

impl PaimonAlteration {
    pub(crate) async fn new(
        context: TableContext,
        record: Arc<TableRecord>,
        base: Version,
        next: NextSchema,
    ) -> Result<Self> {
        writers::require_safe(&base, &record, &context).await?;
        Ok(Self {
            context,
            record,
            base,
            next,
        })
    }
}

#[async_trait]
impl Transaction for PaimonAlteration {
    fn has_own_changes(&self) -> bool {
        true
    }

    async fn prepare(&mut self, _: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        self.context
            .metastore()
            .lock_table(&self.record.database, &self.record.name)
            .await
    }

    async fn refresh(&mut self) -> Result<Since> {
        let branch = Branch::main(self.context.storage(), self.base.branch.root.clone()).await?;
        let latest = Version::latest(&branch).await?;
        // Some options can change only until the first commit.
        let is_alike = branch.next_schema_id() == self.base.branch.next_schema_id()
            && latest.schema.table == self.base.schema.table
            && latest.snapshot.is_some() == self.base.snapshot.is_some();
        Ok(if is_alike {
            Since::Unchanged
        } else {
            Since::Altered("changed the table's columns or options")
        })
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        attempt
            .create_file(&self.next.file, self.next.text(false))
            .await
    }

    async fn finish(&mut self, outcome: Result<()>, _: &StagedFiles) -> Result<()> {
        outcome?;
        record::follow(
            &self.record,
            &self.base.schema.table,
            &self.next.schema.table,
            &self.context,
        )
        .await;
        Ok(())
    }
}
