//! Which expressions can fail on some value, and so must never meet a row that the query excludes.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator as Sign, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility, ident,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use super::casts::is_left_to_arrow;
use super::{Operator, arithmetic};

/// Functions that take every value, if their other arguments are constants that they take at all.
const TOTAL_FUNCTIONS: [&str; 27] = [
    "array_element",
    "array_has",
    "array_length",
    "btrim",
    "cardinality",
    "character_length",
    "concat",
    "contains",
    "date_part",
    "date_trunc",
    "ends_with",
    "get_field",
    "isnan",
    "left",
    "lower",
    "ltrim",
    "map_extract",
    "nullif",
    "regexp_like",
    "replace",
    "right",
    "rtrim",
    "split_part",
    "starts_with",
    "strpos",
    "substr",
    "upper",
];

/// Where it is not known, the answer is yes.
pub fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    expr.exists(|part| Ok(!is_total(part, schema)))
        .unwrap_or(true)
}

/// Whether this step succeeds whenever its operands do.
fn is_total(expr: &Expr, schema: &DFSchema) -> bool {
    let is_constant = |expr: &Expr| matches!(expr, Expr::Literal(..));
    match expr {
        _ if let Some((operator, operands)) = Operator::of(expr) => {
            !operator.can_fail || arithmetic::always_succeeds(operator, operands)
        }
        Expr::ScalarFunction(call) => {
            MayHold::of(expr).is_some()
                || (TOTAL_FUNCTIONS.contains(&call.name())
                    && call.args.iter().skip(1).all(is_constant))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Sign::RegexMatch | Sign::RegexIMatch | Sign::RegexNotMatch | Sign::RegexNotIMatch => {
                is_constant(right)
            }
            _ if op.is_numerical_operators() => left
                .get_type(schema)
                .as_ref()
                .is_ok_and(DataType::is_floating),
            _ => true,
        },
        Expr::Cast(cast) => (cast.expr.get_type(schema))
            .is_ok_and(|from| is_left_to_arrow(&from, cast.field.data_type())),
        Expr::HigherOrderFunction(_) | Expr::SimilarTo(_) => false,
        _ => true,
    }
}

/// A condition that passes the rows on which it would fail, and some others with them.
///
/// It may so drop rows early, provided that the condition itself is tested in its own place.
#[derive(Debug)]
pub struct MayHold {
    /// Its columns are named by their positions among the arguments.
    condition: Expr,
    schema: SchemaRef,
    compiled: Arc<dyn PhysicalExpr>,
    signature: Signature,
}

impl MayHold {
    /// `None` unless the condition depends on columns, and on nothing else.
    pub fn call(condition: &Expr, schema: &DFSchema, props: &ExecutionProps) -> Option<Expr> {
        let mut columns = Vec::from_iter(condition.column_refs());
        columns.sort();
        let mut fields = Vec::new();
        for (position, column) in columns.iter().enumerate() {
            let (_, field) = schema.qualified_field_from_column(column).ok()?;
            let data_type = field.data_type().clone();
            fields.push(Field::new(position.to_string(), data_type, true));
        }
        let numbered = with_columns_replaced(condition, |column| {
            let position = columns.iter().position(|known| *known == column)?;
            Some(ident(position.to_string()))
        })?;
        let schema = Arc::new(Schema::new(fields));
        let planning_schema = DFSchema::try_from(Arc::clone(&schema)).ok()?;
        let function = ScalarUDF::new_from_impl(Self {
            compiled: create_physical_expr(&numbered, &planning_schema, props).ok()?,
            condition: numbered,
            schema,
            signature: Signature::variadic_any(Volatility::Immutable),
        });
        let arguments = columns.iter().copied().cloned().map(Expr::Column);
        (!columns.is_empty() && !condition.is_volatile())
            .then(|| function.call(arguments.collect()))
    }

    /// The condition, if the expression is such a call.
    pub fn of(expr: &Expr) -> Option<Expr> {
        let Expr::ScalarFunction(call) = expr else {
            return None;
        };
        let function = call.func.inner().downcast_ref::<Self>()?;
        with_columns_replaced(&function.condition, |column| {
            Some(call.args[column.name.parse::<usize>().ok()?].clone())
        })
    }
}

/// A column that has no replacement stays.
fn with_columns_replaced(expr: &Expr, new: impl Fn(&Column) -> Option<Expr>) -> Option<Expr> {
    let replaced = expr.clone().transform_up(|part| {
        let new = part.try_as_col().and_then(&new);
        Ok(new.map_or(Transformed::no(part), Transformed::yes))
    });
    Some(replaced.ok()?.data)
}

impl PartialEq for MayHold {
    fn eq(&self, other: &Self) -> bool {
        (&self.condition, &self.schema) == (&other.condition, &other.schema)
    }
}

impl Eq for MayHold {}

impl Hash for MayHold {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.condition.hash(state);
    }
}

impl ScalarUDFImpl for MayHold {
    fn name(&self) -> &str {
        "MayHold"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns = call.args.iter().map(|arg| arg.to_array(call.number_rows));
        let rows = RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_>>()?)?;
        Ok((self.compiled.evaluate(&rows)).unwrap_or_else(|_| ScalarValue::from(true).into()))
    }
}
