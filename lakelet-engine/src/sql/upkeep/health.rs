//! SHOW TABLES HEALTH, from metadata alone.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::metastore::TableRecord;
use lakelet_core::write::Operation;
use lakelet_core::{ErrorKind, Result};

use super::optimize::{label, target_size};
use super::{for_upkeep, upkeep_of};
use crate::catalog::{LISTING_CONCURRENCY, SchemaName, TableName};
use crate::rows::Rows;
use crate::scope::Scope;
use crate::sql::show_create::quoted;
use crate::sql::sources::transaction_on;

#[derive(Default)]
struct Health {
    name: String,
    format: Option<&'static str>,
    data_files: Option<usize>,
    small_files: Option<usize>,
    deleted_rows: Option<usize>,
    versions: Option<usize>,
    advice: Option<String>,
}

pub(in crate::sql) async fn tables_health(
    scope: Scope,
    schema: &SchemaName,
    names: Vec<String>,
) -> Result<Rows> {
    let own_scope = for_upkeep(&scope);
    let each = Vec::from_iter(
        names
            .iter()
            .map(|name| health(schema.table(name), &own_scope).boxed()),
    );
    let tables: Vec<_> = stream::iter(each)
        .buffered(LISTING_CONCURRENCY)
        .try_collect()
        .await?;
    let tables = Vec::from_iter(tables.into_iter().flatten());
    let texts = |text: fn(&Health) -> Option<&str>| {
        Arc::new(StringArray::from_iter(tables.iter().map(text))) as ArrayRef
    };
    let counts = |count: fn(&Health) -> Option<usize>| {
        Arc::new(Int64Array::from_iter(
            tables.iter().map(|table| i64::try_from(count(table)?).ok()),
        )) as ArrayRef
    };
    let columns = [
        ("table_name", texts(|table| Some(&table.name))),
        ("format", texts(|table| table.format)),
        ("data_files", counts(|table| table.data_files)),
        ("small_files", counts(|table| table.small_files)),
        ("deleted_rows", counts(|table| table.deleted_rows)),
        ("versions", counts(|table| table.versions)),
        ("advice", texts(|table| table.advice.as_deref())),
    ];
    Rows::of_columns(scope, columns)
}

/// `None` for a view. A table that cannot be read is a row without counts, and a notice.
async fn health(table: TableName, scope: &Scope) -> Result<Option<Health>> {
    let mut health = Health {
        name: table.name.clone(),
        ..Health::default()
    };
    let outcome = match table.find().await {
        Ok(Some(record)) if !record.kind.is_view() => {
            examine(&mut health, &table, record, scope).await
        }
        Ok(_) => return Ok(None),
        Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
        Err(error) => Err(error),
    };
    if let Err(error) = outcome {
        scope
            .notices
            .push(error.context(table.cannot_read()).summary());
    }
    Ok(Some(health))
}

async fn examine(
    health: &mut Health,
    table: &TableName,
    record: TableRecord,
    scope: &Scope,
) -> Result<()> {
    health.format = Some(scope.plugins().format_of(&record)?.name());
    let opened = table.open_record(record.clone(), scope).await?;
    let upkeep = upkeep_of(opened.as_ref())?;
    let inventory = upkeep.inventory().await?;
    let target_size = target_size(&inventory, scope);
    let files = || {
        inventory
            .partitions
            .iter()
            .flat_map(|partition| &partition.files)
    };
    health.data_files = Some(files().map(|file| file.parts.len()).sum());
    health.small_files = Some(files().map(|file| file.small_parts(target_size)).sum());
    health.deleted_rows = inventory.deleted_rows.try_into().ok();
    health.versions = inventory.versions;

    let label = label(None, target_size);
    let mut partitions = inventory.partitions.iter();
    let is_poor = inventory.is_untidy
        || partitions.any(|partition| {
            !partition
                .worth_rewriting(target_size, &label, false)
                .is_empty()
        });
    let name = [&table.schema.catalog.name, &table.schema.name, &table.name]
        .map(|part| quoted(part))
        .join(".");
    if is_poor && let Ok(transaction) = transaction_on(table, &record, opened.as_ref()).await {
        if transaction
            .capabilities()
            .require(Operation::Optimize)
            .is_ok()
        {
            health.advice = Some(format!("OPTIMIZE {name}"));
        } else if upkeep.adoptable().await.is_ok() {
            health.advice = Some(format!("ALTER TABLE {name} CONVERT TO ICEBERG"));
        }
    }
    if health.advice.is_none() && inventory.has_old_versions {
        health.advice = Some(format!("VACUUM {name}"));
    }
    Ok(())
}
