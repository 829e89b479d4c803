//! Physical expressions, by the positions of their columns. Names repeat in joins, so they cannot
//! tell columns apart.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;

/// The column at a position.
pub fn column(schema: &Schema, position: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(schema.field(position).name(), position))
}

/// The position of the column, if the expression is just that.
pub fn as_column(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// Ascending.
pub fn columns_of(expr: &Arc<dyn PhysicalExpr>) -> Vec<usize> {
    let columns = BTreeSet::from_iter(collect_columns(expr).iter().map(Column::index));
    columns.into_iter().collect()
}

/// `None` if a column has no replacement.
pub fn with_columns_replaced(
    expr: &Arc<dyn PhysicalExpr>,
    replacement: impl Fn(usize) -> Option<Arc<dyn PhysicalExpr>>,
) -> Option<Arc<dyn PhysicalExpr>> {
    let mut is_complete = true;
    let replaced = Arc::clone(expr).transform_up(|expr| {
        let new = as_column(&expr).map(&replacement);
        is_complete &= !matches!(new, Some(None));
        Ok((new.flatten()).map_or(Transformed::no(expr), Transformed::yes))
    });
    Some(replaced.ok()?.data).filter(|_| is_complete)
}
