//! RESTORE, and the forms of ALTER TABLE that name versions.

use futures::FutureExt;
use lakelet_core::format::upkeep::{ReferenceAction, ReferenceChange, ReferenceKind};
use lakelet_core::{Context, Error, ErrorKind, Result};

use super::vacuum::deletions_of;
use super::{for_upkeep, open_to_change, upkeep_of};
use crate::catalog::TableName;
use crate::scope::Scope;
use crate::sql::cursor::Cursor;
use crate::sql::lexer::Kind;
use crate::sql::query::AsOf;
use crate::write::{commit_alone, until_it_lands};

const LONGEST_NAME: usize = 200;

#[derive(Debug)]
pub(crate) struct Restore {
    name: Vec<String>,
    version: AsOf,
}

impl Restore {
    pub(in crate::sql) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        cursor.expect("restore")?;
        cursor.take("table");
        let name = cursor.dotted_name()?;
        cursor.take("to");
        let by_time = cursor.take("timestamp as of");
        if !by_time && !cursor.take("version as of") {
            return Err(cursor.expected("VERSION AS OF or TIMESTAMP AS OF"));
        }
        Ok(Self {
            name,
            version: AsOf::rest_of(cursor, by_time)?,
        })
    }

    pub(in crate::sql) async fn run(self, scope: &Scope) -> Result<()> {
        let (table, scope) = (&scope.table(&self.name)?, &for_upkeep(scope));
        let cannot_restore = || format!("cannot restore table {table}");
        let version = self.version.resolve(scope).context(cannot_restore)?;
        table
            .schema
            .require_writable()
            .await
            .context(cannot_restore)?;
        let restore = || {
            let version = version.clone();
            let once = async move {
                let opened = open_to_change(table, scope).await?;
                commit_alone(scope, |staged| async move {
                    upkeep_of(opened.as_ref())?
                        .restoration(&version, &staged)
                        .await
                })
                .await
            };
            once.boxed()
        };
        deletions_of(table)
            .while_locked(until_it_lands(scope, restore))
            .await
            .context(cannot_restore)?;
        scope
            .notices
            .report(format!("{table} restored to its {version}"));
        Ok(())
    }
}

/// CREATE or DROP of a tag or a branch.
#[derive(Debug)]
pub(in crate::sql) struct NamedVersion {
    kind: ReferenceKind,
    name: String,
    creates: bool,
    version: Option<AsOf>,
    /// Whether it has IF EXISTS or IF NOT EXISTS.
    is_lenient: bool,
}

impl NamedVersion {
    /// `None` if no such change comes next.
    pub(in crate::sql) fn parse(cursor: &mut Cursor<'_>) -> Result<Option<Self>> {
        let creates = cursor.word_at(0) == "create";
        let kind = if cursor.take_any(&["create tag", "drop tag"]) {
            ReferenceKind::Tag
        } else if cursor.take_any(&["create branch", "drop branch"]) {
            ReferenceKind::Branch
        } else {
            return Ok(None);
        };
        let is_lenient = cursor.take(if creates {
            "if not exists"
        } else {
            "if exists"
        });
        let name = if cursor.kind_at(0) == Some(Kind::Text) {
            cursor.text()?
        } else {
            cursor.name()?
        };
        let by_time = creates && cursor.take("as of timestamp");
        let has_version = by_time || (creates && cursor.take("as of version"));
        let version = has_version
            .then(|| AsOf::rest_of(cursor, by_time))
            .transpose()?;
        Ok(Some(Self {
            kind,
            name,
            creates,
            version,
            is_lenient,
        }))
    }

    pub(in crate::sql) async fn run(self, table: &TableName, scope: &Scope) -> Result<()> {
        let scope = &for_upkeep(scope);
        let (action, forgiven) = if self.creates {
            self.check_name()?;
            let version = self
                .version
                .map(|version| version.resolve(scope))
                .transpose()?;
            (ReferenceAction::Create(version), ErrorKind::AlreadyExists)
        } else {
            (ReferenceAction::Drop, ErrorKind::NotFound)
        };
        let change = ReferenceChange {
            kind: self.kind,
            name: self.name,
            action,
        };
        let once = || async {
            let opened = open_to_change(table, scope).await?;
            match upkeep_of(opened.as_ref())?.reference_change(&change).await {
                Err(error) if self.is_lenient && error.kind() == forgiven => Ok(()),
                transaction => commit_alone(scope, |_| async { transaction }).await,
            }
        };
        until_it_lands(scope, || once().boxed()).await
    }

    /// AS OF must find it, and it may become the name of a file.
    fn check_name(&self) -> Result<()> {
        let name = &self.name;
        let is_plain = name
            .chars()
            .all(|character| character.is_alphanumeric() || " -_.".contains(character));
        if !is_plain
            || name.len() > LONGEST_NAME
            || name.trim() != name
            || name.is_empty()
            || name.parse::<i64>().is_ok()
            || name == "main"
        {
            return Err(Error::invalid(format!("'{name:.60}' cannot name a {}", self.kind)).with_help(format!(
                "use up to {LONGEST_NAME} letters, digits, `-`, `_` and `.`, but not a number or 'main'"
            )));
        }
        Ok(())
    }
}
