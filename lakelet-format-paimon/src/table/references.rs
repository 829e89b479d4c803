//! Makes and drops tags and branches, which are copies of a snapshot's file.
//!
//! When Java expires snapshots it looks at the tags of the main branch, but not at other branches. So each
//! branch has a tag there too, which holds its files.

use async_trait::async_trait;
use lakelet_core::format::upkeep::{ReferenceAction, ReferenceChange, ReferenceKind};
use lakelet_core::metastore::TableLock;
use lakelet_core::write::{Attempt, ChangeSet, Since, SwapOutcome, Transaction};
use lakelet_core::{Error, Result};

use super::PaimonTable;
use crate::branch::{Branch, MAIN};
use crate::version::Version;

const HOLDER: &str = "branch-";

pub(super) struct References {
    table: PaimonTable,
    change: ReferenceChange,
    /// What is to be named.
    version: Option<Version>,
}

impl References {
    pub(super) async fn begin(
        table: &PaimonTable,
        latest: Version,
        change: &ReferenceChange,
    ) -> Result<Self> {
        let name = &change.name;
        if name == MAIN {
            return Err(Error::invalid("the branch 'main' is the table itself"));
        }
        change.check(kind_of(&table.main, name).await?)?;
        if let Some(branch) = name
            .strip_prefix(HOLDER)
            .filter(|_| change.kind == ReferenceKind::Tag)
            && (change.action != ReferenceAction::Drop
                || table.main.sibling_names().await?.contains(branch))
        {
            return Err(Error::invalid(format!(
                "the tag '{name}' is for holding the files of the branch '{branch}'"
            )));
        }
        let options = latest.schema.table.options();
        if let Some(key) = [
            "scan.fallback-branch",
            "scan.primary-branch",
            "scan.tag-name",
        ]
        .into_iter()
        .find(|key| options.get(*key) == Some(name))
            && change.action == ReferenceAction::Drop
        {
            return Err(Error::invalid(format!("its `{key}` is '{name}'")));
        }
        let version = match &change.action {
            ReferenceAction::Create(Some(version)) => Some(table.on_main(version).await?),
            ReferenceAction::Create(None) if latest.snapshot.is_none() => {
                return Err(change.nothing_to_name());
            }
            ReferenceAction::Create(None) => Some(latest),
            ReferenceAction::Drop => None,
        };
        Ok(Self {
            table: table.clone(),
            change: change.clone(),
            version,
        })
    }

    /// Until its schemas follow its snapshot, a read of the branch fails rather than finding it empty.
    async fn create_branch(
        &self,
        version: &Version,
        snapshot: String,
        attempt: &Attempt<'_>,
    ) -> Result<SwapOutcome> {
        let (main, name) = (&self.table.main, &self.change.name);
        let branch = Branch::unlisted(&main.storage, &main.root, name)?;
        for of in [main, &branch] {
            attempt
                .staged
                .put(
                    &of.path("tag", format!("{HOLDER}{name}"))?,
                    snapshot.clone(),
                )
                .await?;
        }
        let outcome = attempt
            .create_file(&branch.path("snapshot", version.id())?, snapshot)
            .await?;
        let ids = Vec::from_iter(
            main.schema_ids()
                .filter(|id| *id <= version.schema.table.id()),
        );
        for id in ids
            .into_iter()
            .rev()
            .filter(|_| matches!(outcome, SwapOutcome::Applied))
        {
            attempt
                .staged
                .copy(&main.path("schema", id)?, &branch.path("schema", id)?)
                .await?;
        }
        Ok(outcome)
    }

    async fn drop_branch(&self) -> Result<()> {
        let (main, name) = (&self.table.main, &self.change.name);
        let folder = Branch::unlisted(&main.storage, &main.root, name)?.folder;
        main.storage.delete_folder(&folder.join("schema")?).await?;
        main.storage.delete_folder(&folder).await?;
        main.storage
            .delete(vec![main.path("tag", format!("{HOLDER}{name}"))?])
            .await
    }
}

async fn kind_of(main: &Branch, name: &str) -> Result<Option<ReferenceKind>> {
    if main.tag(name).await?.is_some() {
        return Ok(Some(ReferenceKind::Tag));
    }
    Ok(main
        .sibling_names()
        .await?
        .contains(name)
        .then_some(ReferenceKind::Branch))
}

#[async_trait]
impl Transaction for References {
    fn has_own_changes(&self) -> bool {
        true
    }

    async fn prepare(&mut self, _: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        self.table.lock().await
    }

    async fn refresh(&mut self) -> Result<Since> {
        let main = Branch::main(&self.table.main.storage, self.table.main.root.clone()).await?;
        if self
            .change
            .check(kind_of(&main, &self.change.name).await?)
            .is_err()
        {
            return Ok(Since::Altered("made or dropped it"));
        }
        if let Some(id) = self.version.as_ref().map(Version::id)
            && !main.snapshot_ids().any(|kept| kept == id)
            && main
                .all_tags()
                .await?
                .iter()
                .all(|(_, tag)| tag.commit.id() != id)
        {
            return Ok(Since::Altered("expired the version"));
        }
        Ok(Since::Unchanged)
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let main = &self.table.main;
        let tag = main.path("tag", &self.change.name)?;
        let Some((version, snapshot)) = self
            .version
            .as_ref()
            .and_then(|version| Some((version, version.snapshot.as_ref()?)))
        else {
            attempt.ensure_locked().await?;
            match self.change.kind {
                ReferenceKind::Tag => main.storage.delete(vec![tag]).await?,
                ReferenceKind::Branch => self.drop_branch().await?,
            }
            return Ok(SwapOutcome::Applied);
        };
        // The copy of a tag must not expire with it.
        let mut json = snapshot.json.as_object().cloned().unwrap_or_default();
        json.retain(|key, _| !key.starts_with("tag"));
        let text = format!("{:#}", serde_json::Value::Object(json));
        match self.change.kind {
            ReferenceKind::Tag => attempt.create_file(&tag, text).await,
            ReferenceKind::Branch => self.create_branch(version, text, attempt).await,
        }
    }
}
