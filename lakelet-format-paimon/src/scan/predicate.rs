//! Translates filters for the library, which skips manifests, buckets and files by them.
//!
//! Only partition and key columns are of use: an old value of another column may fail a filter and
//! still matter to the merge. Rows are always filtered again, so a translation may let more through.

use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use paimon::spec::{DataField, Datum, Predicate, PredicateBuilder, TableSchema};

use crate::schema::has_long_nulls;
use crate::values;

/// What the filters say of these columns.
pub(super) fn over(
    columns: &[String],
    schema: &TableSchema,
    filters: &[Expr],
) -> Option<Predicate> {
    let is_chosen = |field: &&DataField| columns.iter().any(|name| name == field.name());
    let translator = Translator {
        fields: schema.fields().iter().filter(is_chosen).collect(),
        builder: PredicateBuilder::new(schema.fields()),
    };
    let conditions = filters.iter().filter_map(|one| translator.translate(one));
    all(conditions.collect())
}

pub(super) fn all(conditions: Vec<Predicate>) -> Option<Predicate> {
    (!conditions.is_empty()).then(|| Predicate::and(conditions))
}

struct Translator<'a> {
    fields: Vec<&'a DataField>,
    builder: PredicateBuilder,
}

impl Translator<'_> {
    fn translate(&self, filter: &Expr) -> Option<Predicate> {
        match filter {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => {
                    let sides = [self.translate(left), self.translate(right)];
                    all(sides.into_iter().flatten().collect())
                }
                Operator::Or => {
                    let sides = vec![self.translate(left)?, self.translate(right)?];
                    Some(Predicate::or(sides))
                }
                _ => (self.comparison(left, *op, right))
                    .or_else(|| self.comparison(right, op.swap()?, left)),
            },
            Expr::InList(list) if !list.negated => {
                let field = self.field(&list.expr)?;
                let items = list.list.iter().map(|item| literal(item, field));
                let items = items.collect::<Option<_>>()?;
                self.builder.is_in(field.name(), items).ok()
            }
            Expr::IsNull(column) => {
                // The library would look the partition up by its bytes.
                let field = self.field(column)?;
                let test = self.builder.is_null(field.name()).ok();
                test.filter(|_| !has_long_nulls(field.data_type()))
            }
            _ => None,
        }
    }

    fn comparison(&self, column: &Expr, operator: Operator, value: &Expr) -> Option<Predicate> {
        let field = self.field(column)?;
        let compare = match operator {
            Operator::Eq => PredicateBuilder::equal,
            Operator::Lt => PredicateBuilder::less_than,
            Operator::LtEq => PredicateBuilder::less_or_equal,
            Operator::Gt => PredicateBuilder::greater_than,
            Operator::GtEq => PredicateBuilder::greater_or_equal,
            _ => return None,
        };
        compare(&self.builder, field.name(), literal(value, field)?).ok()
    }

    fn field(&self, column: &Expr) -> Option<&DataField> {
        let name = &column.try_as_col()?.name;
        let mut fields = self.fields.iter().copied();
        fields.find(|field| field.name() == name)
    }
}

fn literal(value: &Expr, field: &DataField) -> Option<Datum> {
    values::datum(value.as_literal()?, field.data_type())
}
