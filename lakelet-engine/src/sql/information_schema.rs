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
    let field = |name| {
        Field::new(
            name,
            if name == "ordinal_position" {
                DataType::Int64
            } else {
                DataType::Utf8
            },
            true,
        )
    };
    let schema = Arc::new(Schema::new(
        headings.into_iter().map(field).collect::<Vec<_>>(),
    ));
    let catalogs = only.map_or_else(
        || scope.catalogs.values().cloned().collect(),
        |catalog| vec![catalog],
    );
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
struct Narrowing<'a> {
    schema: &'a Schema,
    filters: &'a [Expr],
    session: &'a dyn Session,
}

impl Narrowing<'_> {
    /// The names that pass, given the values of the columns before theirs.
    fn keep(&self, before: &[&str], names: Vec<String>) -> Result<Vec<String>> {
        let filter = ValueFilter::new(
            Schema::new(&self.schema.fields()[..=before.len()]),
            self.filters,
            self.session,
        )?;
        let columns = before
            .iter()
            .map(|value| StringArray::from(vec![*value; names.len()]));
        let columns = columns
            .chain([StringArray::from_iter_values(&names)])
            .map(|values| Arc::new(values) as ArrayRef);
        let passing = filter.matches(names.len(), &columns.collect::<Vec<_>>())?;
        Ok(names
            .into_iter()
            .zip(passing)
            .filter_map(|(name, passes)| passes.then_some(name))
            .collect())
    }
}

impl Listing {
    async fn rows(&self, narrowing: &Narrowing<'_>) -> Result<Vec<Row>> {
        let wanted = narrowing.keep(
            &[],
            self.catalogs
                .iter()
                .map(|catalog| catalog.name.clone())
                .collect(),
        )?;
        let mut rows = Vec::new();
        for catalog in self
            .catalogs
            .iter()
            .filter(|catalog| wanted.contains(&catalog.name))
        {
            let is_named =
                wanted.len() == 1 || self.scope.current_catalog.as_ref() == Some(&catalog.name);
            match self.rows_of_catalog(catalog, narrowing).await {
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
        narrowing: &Narrowing<'_>,
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for name in narrowing.keep(&[&catalog.name], catalog.schema_names().await?)? {
            if self.subject == Subject::Schemata {
                rows.push(vec![Some(catalog.name.clone()), Some(name)]);
                continue;
            }
            let schema = catalog.schema(&name);
            let tables = narrowing.keep(&[&catalog.name, &name], schema.table_names().await?)?;
            let described: Vec<_> = tables
                .iter()
                .map(|table| self.rows_of_table(schema.table(table)).boxed())
                .collect();
            rows.extend(
                stream::iter(described)
                    .buffered(LISTING_CONCURRENCY)
                    .try_concat()
                    .await?,
            );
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
        Ok(details
            .into_iter()
            .map(|details| names.iter().cloned().chain(details).collect())
            .collect())
    }

    async fn details(&self, table: &TableName) -> Result<Vec<Row>> {
        let Some(record) = table.find().await? else {
            return Ok(Vec::new());
        };
        let is_view = record.kind.is_view();
        Ok(match self.subject {
            Subject::Tables => vec![vec![Some(
                if is_view { "VIEW" } else { "BASE TABLE" }.into(),
            )]],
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
        self.scope.notices.push(format!(
            "{INFORMATION_SCHEMA} leaves out {name}: {}",
            error.summary()
        ));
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
        let rows = self
            .rows(&Narrowing {
                schema: &self.schema,
                filters,
                session,
            })
            .await?;
        let columns = self
            .schema
            .fields()
            .iter()
            .enumerate()
            .map(|(index, field)| {
                cast(
                    &rows
                        .iter()
                        .map(|row| row[index].as_deref())
                        .collect::<StringArray>(),
                    field.data_type(),
                )
            });
        let batch = RecordBatch::try_new(self.schema(), columns.collect::<Result<_, _>>()?)?;
        MemTable::try_new(self.schema(), vec![vec![batch]])?
            .scan(session, projection, &[], None)
            .await
    }
}
