//! Proves, from the file list alone, that every row of a file meets a condition.
//!
//! Skipping needs only that no row may meet one. That does not turn around: bounds leave NULL out,
//! and a NULL meets neither a comparison nor its opposite.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, InListExpr, IsNotNullExpr, IsNullExpr, Literal, lit,
};

use super::DataFile;
use crate::arrays::batch_of;
use crate::expressions::{as_column, with_columns_replaced};

type Condition = Arc<dyn PhysicalExpr>;

/// The whole condition of a DELETE.
#[derive(Debug)]
pub(crate) struct Cover {
    pub(crate) condition: Condition,
    /// Whether a file is read, if that is the only way to count its rows.
    pub(crate) counts_rows: bool,
    /// A change feed must name either all of a commit's deleted rows or none.
    pub(crate) is_all_or_none: bool,
}

impl Cover {
    pub(super) fn takes_all_of(&self, file: &DataFile, table: &Schema) -> bool {
        Facts { file, table }.prove(&self.condition)
    }
}

struct Facts<'a> {
    file: &'a DataFile,
    table: &'a Schema,
}

impl Facts<'_> {
    fn prove(&self, condition: &Condition) -> bool {
        let nulls = |of: &Condition| self.file.bounds_of(as_column(of)?).nulls;
        match condition {
            _ if let Some(verdict) = self.on_constants(condition) => verdict,
            _ if let Some(test) = condition.downcast_ref::<IsNotNullExpr>() => {
                nulls(test.arg()) == Some(0)
            }
            _ if let Some(test) = condition.downcast_ref::<IsNullExpr>() => {
                self.file.rows.is_some() && nulls(test.arg()) == self.file.rows
            }
            _ if let Some(test) = condition.downcast_ref::<InListExpr>() => {
                let mut items = test.list().iter();
                if test.negated() {
                    return items.all(|item| self.compares(test.expr(), Operator::NotEq, item));
                }
                items.any(|item| self.compares(test.expr(), Operator::Eq, item))
            }
            _ if let Some(pair) = condition.downcast_ref::<BinaryExpr>() => match *pair.op() {
                Operator::And => self.prove(pair.left()) && self.prove(pair.right()),
                Operator::Or => self.prove(pair.left()) || self.prove(pair.right()),
                operator => self.compares(pair.left(), operator, pair.right()),
            },
            _ => false,
        }
    }

    /// `None` unless each of its columns has one value in the whole file.
    fn on_constants(&self, condition: &Condition) -> Option<bool> {
        let constant = |column| self.typed(self.file.constant(column)?, column).map(lit);
        let condition = with_columns_replaced(condition, constant)?;
        let one_row = batch_of(&Arc::new(Schema::empty()), Vec::new(), 1).ok()?;
        let verdict = condition
            .evaluate(&one_row)
            .and_then(|value| value.into_array(1));
        let verdict = verdict.and_then(|verdict| ScalarValue::try_from_array(&verdict, 0));
        Some(verdict.is_ok_and(|verdict| verdict == true.into()))
    }

    fn compares(&self, column: &Condition, operator: Operator, value: &Condition) -> bool {
        let Some((least, greatest)) = self.against(column, value) else {
            return false;
        };
        match operator {
            Operator::Eq => least.is_eq() && greatest.is_eq(),
            Operator::NotEq => least.is_gt() || greatest.is_lt(),
            Operator::Gt => least.is_gt(),
            Operator::GtEq => least.is_ge(),
            Operator::Lt => greatest.is_lt(),
            Operator::LtEq => greatest.is_le(),
            _ => false,
        }
    }

    /// How the bounds of a column without NULLs stand to a literal.
    fn against(&self, column: &Condition, value: &Condition) -> Option<(Ordering, Ordering)> {
        let column = as_column(column)?;
        let value = value.downcast_ref::<Literal>()?.value();
        let bounds = self.file.bounds_of(column);
        if bounds.nulls != Some(0) || value.is_null() || value.data_type().is_floating() {
            return None;
        }
        let order = |bound: Option<ScalarValue>| {
            let bound = self
                .typed(&bound?, column)
                .filter(|bound| !bound.is_null())?;
            bound.partial_cmp(value)
        };
        order(bounds.min).zip(order(bounds.max))
    }

    fn typed(&self, value: &ScalarValue, column: usize) -> Option<ScalarValue> {
        let data_type = self.table.field(column).data_type();
        if value.is_null() {
            return ScalarValue::try_new_null(data_type).ok();
        }
        value.cast_to(data_type).ok()
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch};
    use datafusion::physical_expr::expressions::{Column, is_not_null, is_null};
    use proptest::prelude::*;

    use super::*;
    use crate::scan::{ColumnBounds, ColumnMapping, FileType, MatchBy};
    use crate::storage::Location;

    fn any_condition() -> impl Strategy<Value = Condition> {
        use Operator::*;
        let x = || Arc::new(Column::new("x", 0)) as Condition;
        let pair =
            |left, operator, right| Arc::new(BinaryExpr::new(left, operator, right)) as Condition;
        let comparison = prop::sample::select(vec![Eq, NotEq, Lt, LtEq, Gt, GtEq]);
        let leaf = prop_oneof![
            6 => (comparison, prop::option::weighted(0.9, 0..5))
                .prop_map(move |(operator, value)| pair(x(), operator, lit(ScalarValue::Int32(value)))),
            1 => Just(is_null(x()).unwrap()),
            1 => Just(is_not_null(x()).unwrap()),
        ];
        leaf.prop_recursive(2, 4, 2, move |inner| {
            (inner.clone(), prop::sample::select(vec![And, Or]), inner)
                .prop_map(move |(left, operator, right)| pair(left, operator, right))
        })
    }

    proptest! {
        #[test]
        fn every_row_of_a_covered_file_meets_the_condition(
            values in prop::collection::vec(prop::option::weighted(0.8, 0..5), 1..4),
            knows_nulls in any::<bool>(),
            condition in any_condition(),
        ) {
            let column: ArrayRef = Arc::new(Int32Array::from(values.clone()));
            let nulls = knows_nulls.then_some(column.null_count() as u64);
            let rows = RecordBatch::try_from_iter([("x", column)]).unwrap();
            let mapping = Arc::new(ColumnMapping::new(MatchBy::Name, Vec::new()));
            let reader = FileType::Parquet.reader().unwrap();
            let mut file = DataFile::new(Location::parse("/f").unwrap(), 1, reader, mapping);
            let present = || values.iter().flatten().copied();
            let [least, greatest] = [present().min(), present().max()].map(|bound| bound.map(Into::into));
            file.bounds = vec![(0, ColumnBounds::new(least, greatest, nulls))];
            file.rows = Some(values.len() as u64);

            let verdicts = condition.evaluate(&rows).unwrap().into_array(values.len()).unwrap();
            let facts = Facts { file: &file, table: rows.schema_ref() };
            prop_assert!(!facts.prove(&condition) || verdicts.as_boolean().true_count() == values.len());
        }
    }
}
