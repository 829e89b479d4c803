//! The statements that change a table's record. None of them touches data files.

use std::collections::BTreeSet;

use super::create_table::CreateTable;
use super::cursor::Cursor;
use super::refusal;
use super::schema::unless;
use crate::catalog::TableName;
use crate::format::{TableDefinition, detect};
use crate::metastore::TableKind;
use crate::session::Scope;
use crate::storage::Location;
use crate::{Context, Error, ErrorKind, Result};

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
    },
    Repair,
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
type PartitionValues = Vec<(String, Option<String>)>;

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
            (cursor.dotted_name()?, Action::Drop { if_exists })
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

    pub(super) async fn run(self, scope: &Scope) -> Result<()> {
        let table = scope.table(&self.name)?;
        let verb = match self.action {
            Action::Create(_) => "create",
            Action::Drop { .. } => "drop",
            Action::Repair => "repair",
            Action::AddPartitions { .. } | Action::DropPartitions { .. } => "alter",
        };
        self.action
            .run(&table, scope)
            .await
            .context(|| format!("cannot {verb} table {table}"))
    }
}

impl Action {
    async fn run(self, table: &TableName, scope: &Scope) -> Result<()> {
        let metastore = table.schema.catalog.writable()?;
        match self {
            Self::Create(create) => unless(
                create.if_not_exists,
                ErrorKind::AlreadyExists,
                register(table, *create, scope).await,
            ),
            Self::Drop { if_exists } => {
                let dropped = async {
                    match table.record().await?.kind {
                        TableKind::External => {
                            metastore.drop_table(&table.schema.name, &table.name).await
                        }
                        _ => Err(Error::unsupported("only external tables can be dropped")),
                    }
                };
                unless(if_exists, ErrorKind::NotFound, dropped.await)
            }
            Self::Repair => {
                let added = table
                    .open_record(table.record().await?, scope)
                    .await?
                    .repair_partitions()
                    .await?;
                scope.notices.push(format!(
                    "{added} partition{} added to {table}",
                    if added == 1 { "" } else { "s" }
                ));
                Ok(())
            }
            Self::AddPartitions {
                partitions,
                if_not_exists,
            } => {
                let opened = table.open_record(table.record().await?, scope).await?;
                for NewPartition { values, location } in partitions {
                    if !opened.add_partition(&values, location).await? && !if_not_exists {
                        return Err(Error::already_exists(format!(
                            "partition ({}) already exists",
                            spelled(&values)
                        )));
                    }
                }
                Ok(())
            }
            Self::DropPartitions {
                partitions,
                if_exists,
            } => drop_partitions(table, &partitions, if_exists, scope).await,
        }
    }
}

/// Finds them all first, so that a mistyped one drops none.
async fn drop_partitions(
    table: &TableName,
    partitions: &[PartitionValues],
    if_exists: bool,
    scope: &Scope,
) -> Result<()> {
    let record = table.record().await?;
    let opened = table.open_record(record.clone(), scope).await?;
    let mut found = BTreeSet::new();
    for values in partitions {
        let matches = opened.find_partitions(values).await?;
        if matches.is_empty() && !if_exists {
            let message = format!("partition ({}) does not exist", spelled(values));
            return Err(Error::not_found(message));
        }
        found.extend(matches);
    }
    if record.kind != TableKind::External {
        return Err(Error::unsupported(
            "it is a managed table, whose partitions go only with their files",
        )
        .with_help("drop them with the engine that manages it"));
    }
    for values in &found {
        let dropped = table.metastore().drop_partition(&record, values).await;
        unless(if_exists, ErrorKind::NotFound, dropped)?;
    }
    let plural = if found.len() == 1 { "" } else { "s" };
    (scope.notices).push(format!(
        "{} partition{plural} dropped from {table}",
        found.len()
    ));
    Ok(())
}

fn spelled(values: &PartitionValues) -> String {
    let pair = |(key, value): &(String, Option<String>)| {
        format!("{key}={}", value.as_deref().unwrap_or("NULL"))
    };
    values.iter().map(pair).collect::<Vec<_>>().join(", ")
}

async fn register(table: &TableName, create: CreateTable, scope: &Scope) -> Result<()> {
    if table.name.contains('$') || table.schema.is_information_schema() {
        return Err(Error::invalid(
            "its name is reserved for tables of metadata",
        ));
    }
    table.schema.require().await?;
    if table.find().await?.is_some() {
        return Err(Error::already_exists("it already exists"));
    }
    let definition = TableDefinition {
        database: table.schema.name.clone(),
        name: table.name.clone(),
        ..create.definition
    };
    // EXTERNAL describes files that exist, so a mistyped folder must not turn into an empty table.
    let new_folder = definition.location.clone().filter(|_| !create.external);
    let record = detect::of_definition(&definition)?
        .format
        .register(definition, scope.table_context(table))
        .await?;
    if let Some(folder) = new_folder {
        scope.storage.create_folder(&folder).await?;
    }
    table.metastore().create_table(&record).await
}

fn parse_alteration(cursor: &mut Cursor<'_>) -> Result<Action> {
    if cursor.take("recover partitions") {
        return Ok(Action::Repair);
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
    let what = format!(
        "ALTER TABLE ... {} {}",
        cursor.word_at(0),
        cursor.word_at(1)
    )
    .to_uppercase();
    let if_not_exists = cursor.take("add if not exists");
    let mut partitions = Vec::new();
    if if_not_exists || cursor.take("add") {
        while cursor.take("partition") {
            let values = partition_values(cursor)?;
            let location = cursor
                .text_after("location")?
                .as_deref()
                .map(Location::from_user)
                .transpose()?;
            partitions.push(NewPartition { values, location });
        }
    }
    if partitions.is_empty() {
        Err(refusal(what.trim_end()))
    } else {
        Ok(Action::AddPartitions {
            partitions,
            if_not_exists,
        })
    }
}

fn partition_values(cursor: &mut Cursor<'_>) -> Result<PartitionValues> {
    cursor.list(|cursor| {
        let key = cursor.name()?.to_lowercase();
        cursor.expect_sign('=')?;
        cursor.take_any(&["date", "timestamp"]);
        let value = (!cursor.take("null")).then(|| cursor.option_word());
        Ok((key, value.transpose()?))
    })
}
