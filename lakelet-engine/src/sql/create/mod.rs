//! CREATE TABLE: registers a table that exists, or makes a new one, perhaps from a query.

mod columns;
mod in_keeper;
mod keys;
mod replace;
mod syntax;
mod unfinished;

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use lakelet_core::format::{TableDefinition, TableFormat};
use lakelet_core::metastore::{AWAITS_PARTITIONS, CREATION_ID, Column, TableRecord};
use lakelet_core::retry::persistently;
use lakelet_core::storage::{FolderClaim, Location, Service};
use lakelet_core::write::{Commit, StagedFiles, Transaction};
use lakelet_core::{Error, ErrorKind, Result};

use self::columns::Columns;
pub(super) use self::columns::find_column;
pub(super) use self::keys::checked as checked_key;
pub(super) use self::syntax::{partition_field, properties};
pub(super) use self::unfinished::record_to_change;
use super::insert;
use super::query::Query;
use super::schema::unless;
use crate::catalog::PendingTable;
use crate::catalog::TableName;
use crate::folders::{ownership, placement};
use crate::scope::Scope;
use crate::write::{Assignment, AssignmentCast, Finish, QueryRows, transact, until_it_lands};

#[derive(Clone, Debug)]
pub(super) struct CreateTable {
    /// Without the table's name and its columns.
    definition: TableDefinition,
    columns: Columns,
    if_not_exists: bool,
    replaces: bool,
    query: Option<Query>,
}

impl CreateTable {
    pub(super) async fn run(self, table: &TableName, scope: &Scope) -> Result<()> {
        if self.replaces {
            return until_it_lands(scope, || {
                self.clone().create_or_replace(table, scope).boxed()
            })
            .await;
        }
        let if_not_exists = self.if_not_exists;
        let created = self.create(table, scope).await;
        unless(if_not_exists, ErrorKind::AlreadyExists, created)
    }

    async fn create(self, table: &TableName, scope: &Scope) -> Result<()> {
        check_name(table)?;
        table.schema.require().await?;
        require_absent(table).await?;
        let mut definition = self.definition;
        definition.database.clone_from(&table.schema.name);
        definition.name.clone_from(&table.name);
        ownership::disown(&mut definition.properties);
        definition.properties.remove(AWAITS_PARTITIONS);
        let format = format_for(&mut definition, table.metastore().only_format(), scope)?;
        let catalog = &table.schema.catalog;
        for location in named_locations(&definition, format) {
            scope.require_allowed(catalog, &location)?;
        }
        scope.admit(catalog, None);
        for location in named_locations(&definition, format) {
            scope.storage.refuse_unreadable_keys(&location).await?;
        }
        let plan = match self.query {
            Some(query) => Some(query.plan(scope).await?),
            None => None,
        };
        let result = plan.as_ref().map(|plan| plan.schema().fields());
        let has_chosen_types = !self.columns.listed.is_empty();
        self.columns.complete(&mut definition, result)?;

        if plan.is_none() && format.registers(&definition) {
            let context = scope.table_context(table);
            let record = format.register(definition, context).await?;
            require_allowed(&record, None, table, scope)?;
            return store(table, record).await;
        }
        let rows = plan.map(|plan| (plan, has_chosen_types));
        if table.metastore().keeper().is_some() {
            return in_keeper::create(table, format, definition, rows, scope).await;
        }

        let is_in_warehouse = format.chosen_location(&definition)?.is_none();
        let folder = place(&mut definition, format, table, scope).await?;
        scope.admit(catalog, Some(&folder));
        let must_be_empty = is_in_warehouse || rows.is_some();
        let (storage, claim) = scope.storage.claiming(&folder, must_be_empty);
        let own_folder = is_in_warehouse.then(|| folder.clone());
        let tidy = tidy(table.clone(), scope.clone(), Arc::clone(&claim), own_folder);
        let scope = Scope {
            storage,
            ..scope.clone()
        };
        let new = NewTable {
            rows,
            table: table.clone(),
            scope: scope.clone(),
            format,
            definition,
            claim,
            empty_folder: must_be_empty.then_some(folder),
        };
        match transact(&scope, |staged| new.stage(staged), tidy).await {
            // The files in the way may be those of a table that was created meanwhile.
            Err(error) if error.kind() == ErrorKind::Invalid => {
                require_absent(table).await.and(Err(error))
            }
            outcome => outcome,
        }
    }
}

/// `only` is the one format that the catalog holds, if it has only one.
fn format_for(
    definition: &mut TableDefinition,
    only: Option<&str>,
    scope: &Scope,
) -> Result<&'static dyn TableFormat> {
    if !names_format(definition) {
        definition.format = only.map(str::to_owned);
    }
    let plugin = scope.plugins().format_for(definition)?;
    match only {
        Some(only) if only != plugin.name() => Err(Error::unsupported(format!(
            "its catalog holds only tables of format {only}"
        ))),
        _ => Ok(plugin.format),
    }
}

fn names_format(definition: &TableDefinition) -> bool {
    let named = [
        &definition.format,
        &definition.storage_handler,
        &definition.serde,
        &definition.input_format,
    ];
    named.iter().any(|name| name.is_some())
}

/// Gives the definition its location, and returns the folder that its files go to.
async fn place(
    definition: &mut TableDefinition,
    format: &dyn TableFormat,
    table: &TableName,
    scope: &Scope,
) -> Result<Location> {
    if let Some(chosen) = format.chosen_location(definition)? {
        return Ok(chosen);
    }
    if definition.says_external {
        return Err(Error::invalid("it has no location")
            .with_help("give the folder of its files with LOCATION, or leave EXTERNAL out"));
    }
    let folder = placement::managed_folder(table, format, scope).await?;
    let mut properties = definition.properties.iter();
    definition.is_managed = !properties.any(|(key, value)| {
        key.eq_ignore_ascii_case("EXTERNAL") && value.eq_ignore_ascii_case("true")
    });
    definition.location = Some(folder.clone());
    Ok(folder)
}

struct NewTable {
    table: TableName,
    scope: Scope,
    format: &'static dyn TableFormat,
    definition: TableDefinition,
    /// The query, and whether the statement gives the columns' types.
    rows: Option<(LogicalPlan, bool)>,
    claim: Arc<FolderClaim>,
    /// The table's folder, if that must hold no files yet.
    empty_folder: Option<Location>,
}

impl NewTable {
    /// The record is stored last, so that no one sees the table while its query runs.
    async fn stage(self, staged: StagedFiles) -> Result<Finish> {
        let Self {
            table,
            scope,
            definition,
            claim,
            ..
        } = self;
        if let Some(folder) = &self.empty_folder {
            scope.storage.require_empty(folder).await?;
        }
        let names = definition.columns.clone();
        let is_managed = definition.is_managed;
        let context = scope.table_context(&table);
        let folder = definition.location.clone();
        let mut record = self.format.create(definition, context, &staged).await?;
        require_allowed(&record, folder.as_ref(), &table, &scope)?;
        if is_managed {
            ownership::claim(&mut record);
        }
        let Some((plan, has_chosen_types)) = self.rows else {
            let finish = async move {
                claim.hold().await?;
                store_record(&table, record, &staged, &claim).await?;
                claim.release().await;
                Ok(())
            };
            return Ok(finish.boxed());
        };

        let pending = Arc::new(PendingTable::new(record.clone()));
        let context = scope.table_context(&table).with_metastore(pending.clone());
        let format = scope.plugins().format_of(&record)?.format;
        let transaction = format.open(record, context).await?.transaction().await?;
        let rows = rows_for(transaction.as_ref(), &names, plan, has_chosen_types, &scope)?;
        let mut insertion = rows.insertion(staged.clone());
        insertion.fills_new_table = true;
        let commit = Commit::stage(transaction, insertion).await?;
        let finish = async move {
            claim.hold().await?;
            // A rival that has taken the name may have taken the folder too.
            require_absent(&table).await?;
            commit.run().await?;
            store_filled(&table, &pending, &staged, &claim).await?;
            claim.release().await;
            insert::report_inserted(rows.count(), &table, &scope);
            Ok(())
        };
        Ok(finish.boxed())
    }
}

/// The query's rows. Its columns go to those of the table that have these names.
fn rows_for(
    transaction: &dyn Transaction,
    names: &[Column],
    plan: LogicalPlan,
    has_chosen_types: bool,
    scope: &Scope,
) -> Result<Arc<QueryRows>> {
    let schema = transaction.schema();
    let position = |column: &Column| insert::position(&schema, &column.name);
    let targets = names.iter().map(position).collect::<Result<Vec<_>>>()?;
    let mut cast = AssignmentCast::new(scope);
    if !has_chosen_types {
        cast = cast.exactly();
    }
    let query = plan.schema().fields();
    let given = Assignment::in_order(query, &targets, schema.fields().len())?;
    let assignment = Assignment::new(transaction, given, query, cast, scope)?;
    Ok(QueryRows::new(scope.clone(), plan, assignment))
}

pub(super) fn check_name(table: &TableName) -> Result<()> {
    if table.name.contains('$') || table.schema.is_information_schema() {
        return Err(Error::invalid(
            "its name is reserved for tables of metadata",
        ));
    }
    Ok(())
}

async fn store_filled(
    table: &TableName,
    pending: &PendingTable,
    staged: &StagedFiles,
    claim: &FolderClaim,
) -> Result<()> {
    let metastore = table.metastore();
    let (mut record, partitions) = pending.records();
    if partitions.is_empty() {
        return store_record(table, record, staged, claim).await;
    }
    unfinished::mark(&mut record);
    store_record(table, record.clone(), staged, claim).await?;
    let Err(error) = persistently(|| metastore.add_partitions(&record, &partitions)).await else {
        // The table is whole either way, and its next change tries again.
        let _ = unfinished::unmark(table).await;
        return Ok(());
    };
    match metastore.drop_table(&table.schema.name, &table.name).await {
        Ok(()) => {
            staged.reopen();
            Err(error.context("cannot register its partitions"))
        }
        Err(_) => Err(error
            .context("it is left behind without all of its partitions")
            .with_help("drop it, and run the statement again")),
    }
}

/// The places that a statement names.
fn named_locations(definition: &TableDefinition, format: &dyn TableFormat) -> Vec<Location> {
    let values = (definition.properties.values()).chain(definition.serde_properties.values());
    let mut locations = in_stores(values);
    locations.extend(definition.location.clone());
    locations.extend(format.chosen_location(definition).ok().flatten());
    locations
}

/// The places among the values of properties. Local ones are left to the storage layer, since a value
/// such as the delimiter `/` would pass for one.
pub(super) fn in_stores<'a>(values: impl Iterator<Item = &'a String>) -> Vec<Location> {
    let is_in_store =
        |location: &Location| !matches!(location.store_key().0, Service::Local | Service::Unknown);
    values
        .flat_map(|value| Location::parse(value))
        .filter(is_in_store)
        .collect()
}

/// A stored record opens its folder to clients, so they cannot store one that points elsewhere.
fn require_allowed(
    record: &TableRecord,
    checked: Option<&Location>,
    table: &TableName,
    scope: &Scope,
) -> Result<()> {
    let folder = scope.plugins().folder_of(record);
    match folder.filter(|folder| Some(folder) != checked) {
        Some(folder) => scope.require_allowed(&table.schema.catalog, &folder),
        None => Ok(()),
    }
}

async fn store_record(
    table: &TableName,
    record: TableRecord,
    staged: &StagedFiles,
    claim: &FolderClaim,
) -> Result<()> {
    // A format's own commit has kept the files, but no record refers to them yet.
    claim.seal().await.inspect_err(|_| staged.reopen())?;
    staged.keep();
    store(table, record).await.inspect_err(|error| {
        if error.kind() != ErrorKind::UnknownOutcome {
            staged.reopen();
        }
    })
}

/// After any error but `UnknownOutcome`, the metastore does not have this record.
async fn store(table: &TableName, mut record: TableRecord) -> Result<()> {
    let id = uuid::Uuid::new_v4().to_string();
    record.parameters.insert(CREATION_ID.into(), id.clone());
    let Err(error) = table.metastore().create_table(&record).await else {
        return Ok(());
    };
    let may_have_arrived = matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Io);
    match table.find().await {
        Ok(Some(found)) if found.parameter(CREATION_ID) == Some(&id) => Ok(()),
        Ok(Some(_)) => Err(already_exists()),
        Ok(None) if error.kind() != ErrorKind::Unavailable => Err(error),
        _ if may_have_arrived || error.kind() == ErrorKind::AlreadyExists => {
            Err(Error::unknown_outcome(error.summary()))
        }
        _ => Err(error),
    }
}

async fn require_absent(table: &TableName) -> Result<()> {
    let found = table.find().await?;
    found.map_or(Ok(()), |_| Err(already_exists()))
}

fn already_exists() -> Error {
    Error::already_exists("it already exists")
}

/// Gives up the claim, and removes the empty folders that a failure leaves,
/// unless another writer's table has them now.
async fn tidy(table: TableName, scope: Scope, claim: Arc<FolderClaim>, folder: Option<Location>) {
    claim.release().await;
    if let Some(folder) = folder
        && require_absent(&table).await.is_ok()
    {
        scope.storage.remove_if_empty(&folder).await;
    }
}
