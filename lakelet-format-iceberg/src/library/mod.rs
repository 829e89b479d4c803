//! Reads a table wholly through `iceberg-datafusion`, under `lakelet.scan.reader = 'library'`.

mod storage;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use iceberg::io::FileIOBuilder;
use iceberg::spec::TableMetadata;
use iceberg::table::Table;
use iceberg::{Runtime, TableIdent};
use iceberg_datafusion::IcebergStaticTableProvider;
use lakelet_core::{Context, Error, Result};

use self::storage::LibraryStorage;
use crate::metadata::{self, Snapshot};
use crate::table::IcebergTable;
use crate::types::Schema;

/// The rows of a past snapshot, or the latest.
pub(crate) async fn provider(
    table: &IcebergTable,
    past: Option<&Snapshot>,
    schema: &Schema,
) -> Result<Arc<dyn TableProvider>> {
    let written_with = past.and_then(|snapshot| snapshot.schema_id);
    if written_with.is_some_and(|id| id != schema.schema_id) {
        let cause = "the table's schema has changed since the branch was last written";
        return Err(refusal(cause));
    }
    let metadata = load_metadata(table).await?;
    // The library filters as if a column that a file lacks were NULL, whatever its default.
    let has_defaults = (metadata.schemas_iter())
        .flat_map(|schema| schema.as_struct().fields())
        .any(|field| field.initial_default.is_some());
    let open = async {
        let opened = Table::builder()
            .identifier(TableIdent::from_strs(["lakelet", table.context.name()])?)
            .metadata(metadata)
            .file_io(FileIOBuilder::new(Arc::new(LibraryStorage::new(table))).build())
            .runtime(Runtime::try_current()?)
            .readonly(true)
            .build()?;
        match past.map(|snapshot| snapshot.snapshot_id) {
            Some(id) => IcebergStaticTableProvider::try_new_from_table_snapshot(opened, id).await,
            None => IcebergStaticTableProvider::try_new_from_table(opened).await,
        }
    };
    Ok(Arc::new(LibraryScan {
        inner: open.await.map_err(refusal)?,
        pruning: table.context.pruning() && !has_defaults,
    }))
}

async fn load_metadata(table: &IcebergTable) -> Result<Arc<TableMetadata>> {
    let storage = table.storage();
    let file = &table.metadata_file;
    let load = async {
        let json = metadata::read_json(storage, file).await?;
        let parsed = serde_json::from_slice(&json).map_err(refusal);
        let parsed = parsed.context(|| metadata::cannot_read(file))?;
        Ok((parsed, 4 * json.len()))
    };
    let identity = metadata::identity(storage, file).await?;
    storage.cached(file, identity, load).await
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::unsupported(cause)
        .context("the `iceberg` library cannot read it")
        .with_help("SET lakelet.scan.reader = 'shared'")
}

/// The library's table, kept from the filters that it must not skip by.
#[derive(Debug)]
struct LibraryScan {
    inner: IcebergStaticTableProvider,
    pruning: bool,
}

#[async_trait]
impl TableProvider for LibraryScan {
    fn schema(&self) -> SchemaRef {
        self.inner.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        // The library ignores casts, and its comparisons differ from SQL's on NaN.
        let is_unsafe = |expr: &Expr| {
            Ok(match expr {
                Expr::Cast(_) | Expr::TryCast(_) => true,
                Expr::Literal(value, _) => value.data_type().is_floating(),
                _ => false,
            })
        };
        let support = |filter: &&Expr| {
            if self.pruning && !filter.exists(is_unsafe)? {
                return Ok(TableProviderFilterPushDown::Inexact);
            }
            Ok(TableProviderFilterPushDown::Unsupported)
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        self.inner.scan(session, projection, filters, limit).await
    }
}
