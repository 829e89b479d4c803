//! The condition that a row sorts before another. Under a LIMIT it lets a sort, and the scan below it, pass over rows.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Operator::{self, And, Eq, Gt, Lt, Or};
use datafusion::physical_expr::expressions::{BinaryExpr, is_not_null, is_null, lit};
use datafusion::physical_expr::{LexOrdering, PhysicalExpr};

type Expr = Arc<dyn PhysicalExpr>;

/// Of a batch with one row.
pub(super) fn before(row: &RecordBatch, ordering: &LexOrdering) -> Result<Expr> {
    let binary = |left: Expr, operator: Operator, right: Expr| {
        Arc::new(BinaryExpr::new(left, operator, right)) as Expr
    };
    let mut by_later_keys = None;
    for sort in ordering.iter().rev() {
        let key = || Arc::clone(&sort.expr);
        let value = ScalarValue::try_from_array(&key().evaluate(row)?.into_array(1)?, 0)?;
        let (is_before, ties) = if value.is_null() {
            (
                if sort.options.nulls_first {
                    lit(false)
                } else {
                    is_not_null(key())?
                },
                is_null(key())?,
            )
        } else {
            let is_before = binary(
                key(),
                if sort.options.descending { Gt } else { Lt },
                lit(value.clone()),
            );
            let is_before = if sort.options.nulls_first {
                binary(is_null(key())?, Or, is_before)
            } else {
                is_before
            };
            (is_before, binary(key(), Eq, lit(value)))
        };
        by_later_keys = Some(match by_later_keys {
            Some(later) => binary(is_before, Or, binary(ties, And, later)),
            None => is_before,
        });
    }
    Ok(by_later_keys.unwrap_or(lit(true)))
}
