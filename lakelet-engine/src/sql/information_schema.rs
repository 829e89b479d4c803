//! `information_schema`, which asks the metastores only for what a query's filters leave.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::scan::ValueFilter;
use lakelet_core::{Error, ErrorKind, Result, types};
use lakelet_dialects::view::query_text;

use crate::catalog::{
    Catalog, INFORMATION_SCHEMA, INFORMATION_TABLES, LISTING_CONCURRENCY, TableName,
};
use crate::scope::Scope;
use crate::sql::columns_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Subject {
    Schemata,
    Tables,
    Views,
    Columns,
}

/// Every value as text; the one number is cast afterwards.
type Row = Vec<Option<String>>;

/// One of the tables, over a catalog if one is named, and otherwise over all.
pub(crate) fn table(
    name: &str,
    only: Option<Arc<Catalog>>,
    scope: &Scope,
) -> Result<Arc<dyn TableProvider>> {
    let subject = match name {
        "columns" => Subject::Columns,
        "schemata" => Subject::Schemata,
        "tables" => Subject::Tables,
        "views" => Subject::Views,
        _ => {
            let missing =
                Error::not_found(format!("table {INFORMATION_SCHEMA}.{name} does not exist"));
            return Err(missing.suggesting(name, INFORMATION_TABLES));
        }
    };
    let of_table =
        |more: &[&'static str]| [&["table_catalog", "table_schema", "table_name"], more].concat();
    let headings = match subject {
        Subject::Schemata => vec!["catalog_name", "schema_name"],
        Subject::Tables => of_table(&["table_type"]),
        Subject::Views => of_table(&["view_definition"]),
        Subject::Columns => of_table(&[
            "column_name",
            "ordinal_position",
            "column_default",
            "is_nullable",
            "data_type",
        ]),
    };
    let field = |name| match name {
        "ordinal_position" => Field::new(name, DataType::Int64, true),
        _ => Field::new(name, DataType::Utf8, true),
    };
    let schema = Arc::new(Schema::new(Vec::from_iter(headings.into_iter().map(field))));
    let all = || scope.catalogs.values().cloned().collect();
    let catalogs = only.map_or_else(all, |catalog| vec![catalog]);
    Ok(Arc::new(Listing {
        subject,
        schema,
        catalogs,
        scope: scope.clone(),
    }))
}

#[derive(Debug)]
struct Listing {
    subject: Subject,
    schema: SchemaRef,
    catalogs: Vec<Arc<Catalog>>,
    scope: Scope,
}

/// The filters of one query, applied to names as they become known.
struct Pruning<'a> {
    schema: &'a Schema,
    filters: &'a [Expr],
    session: &'a dyn Session,
}

impl Pruning<'_> {
    /// The names that pass, given the values of the columns before theirs.
    fn keep(&self, before: &[&str], names: Vec<String>) -> Result<Vec<String>> {
        let known = Schema::new(&self.schema.fields()[..=before.len()]);
        let filter = ValueFilter::new(known, self.filters, self.session)?;
        let mut columns: Vec<ArrayRef> = Vec::new();
        for value in before {
            columns.push(Arc::new(StringArray::from(vec![*value; names.len()])));
        }
        columns.push(Arc::new(StringArray::from_iter_values(&names)));
        let passing = filter.matches(names.len(), &columns)?;
        let kept = names.into_iter().zip(passing).filter(|(_, passes)| *passes);
        Ok(kept.map(|(name, _)| name).collect())
    }
}

impl Listing {
    async fn rows(&self, pruning: &Pruning<'_>) -> Result<Vec<Row>> {
        let names = self.catalogs.iter().map(|catalog| catalog.name.clone());
        let wanted = pruning.keep(&[], names.collect())?;
        let mut rows = Vec::new();
        let is_wanted = |catalog: &&Arc<Catalog>| wanted.contains(&catalog.name);
        for catalog in self.catalogs.iter().filter(is_wanted) {
            let is_named =
                wanted.len() == 1 || self.scope.current_catalog.as_ref() == Some(&catalog.name);
            match self.rows_of_catalog(catalog, pruning).await {
                Err(error) if error.kind() == ErrorKind::Unavailable && !is_named => {
                    self.leave_out(&catalog.name, &error)
                }
                found => rows.extend(found?),
            }
        }
        Ok(rows)
    }

    async fn rows_of_catalog(
        &self,
        catalog: &Arc<Catalog>,
        pruning: &Pruning<'_>,
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for name in pruning.keep(&[&catalog.name], catalog.schema_names().await?)? {
            if self.subject == Subject::Schemata {
                rows.push(vec![Some(catalog.name.clone()), Some(name)]);
                continue;
            }
            let schema = catalog.schema(&name);
            let tables = pruning.keep(&[&catalog.name, &name], schema.table_names().await?)?;
            let describe = |table: &String| self.rows_of_table(schema.table(table)).boxed();
            let described = stream::iter(Vec::from_iter(tables.iter().map(describe)));
            rows.extend(described.buffered(LISTING_CONCURRENCY).try_concat().await?);
        }
        Ok(rows)
    }

    /// One table that cannot be read never breaks the listing of the others.
    async fn rows_of_table(&self, table: TableName) -> Result<Vec<Row>> {
        let details = match self.details(&table).await {
            Err(error) if error.kind() != ErrorKind::Unavailable => {
                self.leave_out(&table.to_string(), &error);
                Vec::new()
            }
            details => details?,
        };
        let names = [&table.schema.catalog.name, &table.schema.name, &table.name]
            .map(|name| Some(name.clone()));
        let row = |details: Row| names.iter().cloned().chain(details).collect();
        Ok(details.into_iter().map(row).collect())
    }

    async fn details(&self, table: &TableName) -> Result<Vec<Row>> {
        let Some(record) = table.find().await? else {
            return Ok(Vec::new());
        };
        let is_view = record.kind.is_view();
        Ok(match self.subject {
            Subject::Tables if is_view => vec![vec![Some("VIEW".into())]],
            Subject::Tables => vec![vec![Some("BASE TABLE".into())]],
            Subject::Views if is_view => vec![vec![query_text(&record)]],
            Subject::Views | Subject::Schemata => Vec::new(),
            Subject::Columns => {
                let schema = columns_of(table, record, &self.scope).await?;
                let column = |(field, position): (&Arc<Field>, u32)| {
                    let nullable = if field.is_nullable() { "YES" } else { "NO" };
                    let data_type = types::without_views(field).data_type().to_string();
                    vec![
                        Some(field.name().clone()),
                        Some(position.to_string()),
                        None,
                        Some(nullable.into()),
                        Some(data_type),
                    ]
                };
                schema.fields().iter().zip(1..).map(column).collect()
            }
        })
    }

    fn leave_out(&self, name: &str, error: &Error) {
        let cause = error.summary();
        let notice = format!("{INFORMATION_SCHEMA} leaves out {name}: {cause}");
        self.scope.notices.push(notice);
    }
}

#[async_trait]
impl TableProvider for Listing {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let pruning = Pruning {
            schema: &self.schema,
            filters,
            session,
        };
        let rows = self.rows(&pruning).await?;
        let mut columns = Vec::new();
        for (index, field) in self.schema.fields().iter().enumerate() {
            let texts = StringArray::from_iter(rows.iter().map(|row| row[index].as_deref()));
            columns.push(cast(&texts, field.data_type())?);
        }
        let batch = RecordBatch::try_new(self.schema(), columns)?;
        let table = MemTable::try_new(self.schema(), vec![vec![batch]])?;
        table.scan(session, projection, &[], None).await
    }
}
