//! The statements that create, drop and alter tables.

use lakelet_core::format::{RegisteredPartitions, Table};
use lakelet_core::storage::Location;
use lakelet_core::{Context, Error, ErrorKind, Result};

use super::alter::Alter;
use super::create::{CreateTable, record_to_change};
use super::cursor::Cursor;
use super::schema::unless;
use super::upkeep::{NamedVersion, convert};
use super::{counted, drop, refusal};
use crate::catalog::TableName;
use crate::scope::Scope;

#[derive(Debug)]
pub(crate) struct TableChange {
    name: Vec<String>,
    action: Action,
}

#[derive(Debug)]
enum Action {
    Create(Box<CreateTable>),
    Drop {
        if_exists: bool,
        purges: bool,
    },
    Repair,
    Alter(Alter),
    Name(Box<NamedVersion>),
    /// To the format of this name.
    Convert(String),
    AddPartitions {
        partitions: Vec<NewPartition>,
        if_not_exists: bool,
    },
    DropPartitions {
        partitions: Vec<PartitionValues>,
        if_exists: bool,
    },
}

/// Keys in lower case, each with a value or NULL.
pub(super) type PartitionValues = Vec<(String, Option<String>)>;

#[derive(Debug)]
struct NewPartition {
    values: PartitionValues,
    location: Option<Location>,
}

impl TableChange {
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let (name, action) = if cursor.take("create") {
            let (name, create) = CreateTable::parse(cursor)?;
            (name, Action::Create(Box::new(create)))
        } else if cursor.take("drop table") {
            let if_exists = cursor.take("if exists");
            let name = cursor.dotted_name()?;
            (
                name,
                Action::Drop {
                    if_exists,
                    purges: cursor.take("purge"),
                },
            )
        } else if cursor.take("comment") {
            let (name, alter) = Alter::parse_comment(cursor)?;
            (name, Action::Alter(alter))
        } else if cursor.take("alter table") {
            (cursor.dotted_name()?, parse_alteration(cursor)?)
        } else {
            cursor.take("msck");
            cursor.expect("repair table")?;
            let name = cursor.dotted_name()?;
            cursor.take("add partitions");
            (name, Action::Repair)
        };
        Ok(Self { name, action })
    }

    pub(super) fn dropped_name(&self) -> Option<&[String]> {
        matches!(self.action, Action::Drop { .. }).then_some(&self.name)
    }

    pub(super) async fn run(self, scope: &Scope) -> Result<()> {
        let table = scope.table(&self.name)?;
        let verb = match self.action {
            Action::Create(_) => "create",
            Action::Drop { .. } => "drop",
            Action::Repair => "repair",
            Action::Convert(_) => "convert",
            Action::Alter(_)
            | Action::Name(_)
            | Action::AddPartitions { .. }
            | Action::DropPartitions { .. } => "alter",
        };
        let outcome = self.action.run(&table, scope).await;
        outcome.context(|| format!("cannot {verb} table {table}"))
    }
}

impl Action {
    async fn run(self, table: &TableName, scope: &Scope) -> Result<()> {
        table.schema.require_writable().await?;
        match self {
            Self::Create(create) => create.run(table, scope).await,
            Self::Drop { if_exists, purges } => {
                let dropped = async {
                    match table.record().await? {
                        view if view.kind.is_view() => {
                            Err(Error::invalid("it is a view, not a table")
                                .with_help("use DROP VIEW"))
                        }
                        record => drop::table(table, &record, purges, scope).await,
                    }
                };
                unless(if_exists, ErrorKind::NotFound, dropped.await)
            }
            Self::Alter(alter) => alter.run(table, scope).await,
            Self::Name(named) => named.run(table, scope).await,
            Self::Convert(format) => convert(table, &format, scope).await,
            Self::Repair => {
                let record = record_to_change(table, scope).await?;
                let opened = table.open_record(record, scope).await?;
                let added = registered_partitions(opened.as_ref())?.repair().await?;
                let added = counted(added as u64, "partition");
                scope.notices.report(format!("{added} added to {table}"));
                Ok(())
            }
            Self::AddPartitions {
                partitions,
                if_not_exists,
            } => {
                let record = record_to_change(table, scope).await?;
                let opened = table.open_record(record, scope).await?;
                for NewPartition { values, location } in partitions {
                    if let Some(location) = &location {
                        scope.require_allowed(&table.schema.catalog, location)?;
                    }
                    let registered = registered_partitions(opened.as_ref())?;
                    if !registered.add(&values, location).await? && !if_not_exists {
                        let problem = format!("partition ({}) already exists", spelled(&values));
                        return Err(Error::already_exists(problem));
                    }
                }
                Ok(())
            }
            Self::DropPartitions {
                partitions,
                if_exists,
            } => drop::partitions(table, &partitions, if_exists, scope).await,
        }
    }
}

pub(super) fn registered_partitions(table: &dyn Table) -> Result<&dyn RegisteredPartitions> {
    let refusal = || Error::unsupported("its format keeps track of its own partitions");
    table.registered_partitions().ok_or_else(refusal)
}

pub(super) fn spelled(values: &PartitionValues) -> String {
    let pair = |(key, value): &(String, Option<String>)| {
        format!("{key}={}", value.as_deref().unwrap_or("NULL"))
    };
    values.iter().map(pair).collect::<Vec<_>>().join(", ")
}

fn parse_alteration(cursor: &mut Cursor<'_>) -> Result<Action> {
    if cursor.take("recover partitions") {
        return Ok(Action::Repair);
    }
    if cursor.take("convert to") {
        return Ok(Action::Convert(cursor.option_word()?.to_lowercase()));
    }
    if let Some(named) = NamedVersion::parse(cursor)? {
        return Ok(Action::Name(Box::new(named)));
    }
    if let Some(alter) = Alter::parse(cursor)? {
        return Ok(Action::Alter(alter));
    }
    let if_exists = cursor.take("drop if exists partition");
    if if_exists || cursor.take("drop partition") {
        let mut partitions = vec![partition_values(cursor)?];
        while cursor.take_sign(',') {
            cursor.expect("partition")?;
            partitions.push(partition_values(cursor)?);
        }
        return Ok(Action::DropPartitions {
            partitions,
            if_exists,
        });
    }
    let words = [0, 1].map(|ahead| cursor.word_at(ahead)).join(" ");
    let what = format!("ALTER TABLE ... {words}").to_uppercase();
    let if_not_exists = cursor.take("add if not exists");
    let mut partitions = Vec::new();
    if if_not_exists || cursor.take("add") {
        while cursor.take("partition") {
            let values = partition_values(cursor)?;
            let location = cursor.text_after("location")?;
            let location = location.as_deref().map(Location::from_user).transpose()?;
            partitions.push(NewPartition { values, location });
        }
    }
    if partitions.is_empty() {
        return Err(refusal(what.trim_end()));
    }
    Ok(Action::AddPartitions {
        partitions,
        if_not_exists,
    })
}

fn partition_values(cursor: &mut Cursor<'_>) -> Result<PartitionValues> {
    cursor.list(|cursor| {
        let key = cursor.name()?.to_lowercase();
        cursor.expect_sign('=')?;
        Ok((key, partition_value(cursor)?))
    })
}

/// As text, which the column's type gives its meaning. `None` for NULL.
pub(super) fn partition_value(cursor: &mut Cursor<'_>) -> Result<Option<String>> {
    cursor.take_any(&["date", "timestamp"]);
    let has_value = !cursor.take("null");
    has_value.then(|| cursor.option_word()).transpose()
}
