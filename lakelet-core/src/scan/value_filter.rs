//! Evaluates filters on values that are known without reading any file.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;

use super::conversion::checked_cast;
use crate::Result;
use crate::arrays::batch_of;

/// The filters of a query that use only some given columns, such as a table's partition columns.
#[derive(Clone, Debug)]
pub struct ValueFilter {
    schema: SchemaRef,
    conditions: Vec<Arc<dyn PhysicalExpr>>,
}

impl ValueFilter {
    /// Takes those of the filters that the values of these columns alone decide.
    pub fn new(columns: Schema, filters: &[Expr], session: &dyn Session) -> Result<Self> {
        let schema = Arc::new(columns);
        let planning_schema = DFSchema::try_from(Arc::clone(&schema))?;
        let conditions = filters
            .iter()
            .filter(|filter| Self::settles(&schema, filter))
            .map(|filter| session.create_physical_expr(filter.clone(), &planning_schema))
            .collect::<Result<_, _>>()?;
        Ok(Self { schema, conditions })
    }

    pub(super) fn none(columns: Schema) -> Self {
        Self {
            schema: Arc::new(columns),
            conditions: Vec::new(),
        }
    }

    /// Whether the values of these columns alone decide a filter.
    pub(crate) fn settles(columns: &Schema, filter: &Expr) -> bool {
        let is_given = |used: &Column| columns.index_of(&used.name).is_ok();
        is_repeatable(filter) && filter.column_refs().into_iter().all(is_given)
    }

    /// Whether there is no condition, so that everything passes.
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }

    /// The conditions that use no column but this one, to narrow its values apart from the others'.
    #[must_use]
    pub fn only_on(&self, column: usize) -> Self {
        let mut narrowed = self.clone();
        (narrowed.conditions).retain(|condition| {
            (collect_columns(condition).iter()).all(|used| used.index() == column)
        });
        narrowed
    }

    /// Which of `rows` rows pass, given one array for each column.
    pub fn matches(&self, rows: usize, columns: &[ArrayRef]) -> Result<Vec<bool>> {
        let columns = columns.iter().zip(self.schema.fields());
        let columns = columns.map(|(values, field)| checked_cast(values, field.data_type()));
        let batch = batch_of(&self.schema, columns.collect::<Result<_>>()?, rows)?;
        let mut passing = vec![true; rows];
        for condition in &self.conditions {
            // Only on the rows still in, since an earlier condition may guard a cast in a later one.
            let verdicts =
                condition.evaluate_selection(&batch, &BooleanArray::from(passing.clone()));
            // One that can fail is tested again on the rows, where other columns may guard it.
            let Ok(verdicts) = verdicts else { continue };
            let verdicts = checked_cast(&verdicts.into_array(rows)?, &DataType::Boolean)?;
            for (passes, verdict) in passing.iter_mut().zip(verdicts.as_boolean()) {
                *passes &= verdict == Some(true);
            }
        }
        Ok(passing)
    }
}

/// Whether a filter can be evaluated while planning, and gives the same answer every time.
pub(crate) fn is_repeatable(filter: &Expr) -> bool {
    let needs_execution = filter.exists(|expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::Exists(_)
                | Expr::SetComparison(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::Placeholder(_)
        ))
    });
    !filter.is_volatile() && matches!(needs_execution, Ok(false))
}
