//! The operators and casts of Lakelet's SQL, where Arrow's would wrap, cut or guess.
//!
//! Each is a function that holds no state and is registered by name, so that it can travel to a
//! worker. No SQL can call one, since names in SQL are in lower case.

pub mod arithmetic;
pub mod calendar;
pub mod casts;
pub mod decimals;
pub mod failures;
pub mod keys;
pub mod lengths;
pub mod like;
pub mod picks;
mod sliding;
pub mod sum;

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::Result;

static ALL: [&Operator; 22] = [
    &arithmetic::ADD,
    &arithmetic::SUBTRACT,
    &arithmetic::MULTIPLY,
    &arithmetic::DIVIDE,
    &arithmetic::REMAINDER,
    &arithmetic::NEGATE,
    &calendar::SHIFT,
    &calendar::ELAPSED,
    &calendar::SCALE,
    &casts::CAST,
    &casts::TRY_CAST,
    &casts::CONVERT,
    &keys::COMPARABLE,
    &keys::IDENTITY,
    &keys::ORDERED_BITS,
    &keys::FROM_ORDERED_BITS,
    &lengths::PAD,
    &lengths::CUT,
    &picks::COALESCE,
    &picks::FIELD,
    &picks::ONLY_ROW,
    &picks::LIKE_PATTERN,
];

/// Registers them all, for plans that arrive by name.
pub fn install(builder: &mut SessionStateBuilder) {
    let scalars = builder.scalar_functions().get_or_insert_default();
    scalars.extend(ALL.map(|operator| Arc::new(operator.function())));
    let aggregates = builder.aggregate_functions().get_or_insert_default();
    aggregates.push(sum::checked_sum());
}

/// From the types of the operands. An operator that is told its type gets a NULL of it, last.
type ResultType = fn(&[DataType]) -> DataType;
type Kernel = fn(&Operands<'_>) -> Result<ArrayRef>;

/// A function that only the planner calls.
#[derive(Debug)]
pub struct Operator {
    /// As plans show it.
    pub name: &'static str,
    result: ResultType,
    run: Kernel,
    /// Whether some values make it fail.
    pub(crate) can_fail: bool,
    /// Whether it gives NULL whenever a column among its operands is NULL.
    pub keeps_null: bool,
}

impl Operator {
    /// One that takes every value, and gives NULL for NULL.
    const fn infallible(name: &'static str, result: ResultType, run: Kernel) -> Self {
        Self {
            name,
            result,
            run,
            can_fail: false,
            keeps_null: true,
        }
    }

    /// One that fails on some values, and gives NULL for NULL.
    const fn fallible(name: &'static str, result: ResultType, run: Kernel) -> Self {
        let mut operator = Self::infallible(name, result, run);
        operator.can_fail = true;
        operator
    }

    /// The same, but a NULL operand need not make the result NULL.
    const fn called_on_null(mut self) -> Self {
        self.keeps_null = false;
        self
    }

    /// The expression that applies it.
    pub fn call(&'static self, operands: impl IntoIterator<Item = Expr>) -> Expr {
        self.function().call(operands.into_iter().collect())
    }

    /// For an operator whose last operand says what type it gives.
    pub fn call_as(
        &'static self,
        result: &DataType,
        operands: impl IntoIterator<Item = Expr>,
    ) -> Result<Expr> {
        // DataFusion compares timestamps without their zones, and would take two casts for one.
        let zone = match result {
            DataType::Timestamp(_, Some(zone)) => {
                Some(BTreeMap::from([("zone".into(), zone.to_string())]).into())
            }
            _ => None,
        };
        let null = Expr::Literal(ScalarValue::try_new_null(result)?, zone);
        Ok(self.call(operands.into_iter().chain([null])))
    }

    /// The operator that an expression calls, with its operands.
    pub fn of(expr: &Expr) -> Option<(&'static Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else {
            return None;
        };
        let function = call.func.inner().downcast_ref::<Function>()?;
        Some((function.operator, &call.args))
    }

    fn function(&'static self) -> ScalarUDF {
        ScalarUDF::new_from_impl(Function {
            operator: self,
            signature: Signature::variadic_any(Volatility::Immutable),
        })
    }
}

impl PartialEq for Operator {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Operator {}

impl Hash for Operator {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

fn type_of_first(types: &[DataType]) -> DataType {
    types[0].clone()
}

fn type_of_last(types: &[DataType]) -> DataType {
    types[types.len() - 1].clone()
}

struct Operands<'a> {
    values: &'a [ColumnarValue],
    rows: usize,
    result: &'a DataType,
    /// The session's.
    zone: &'a str,
}

impl Operands<'_> {
    fn array(&self, position: usize) -> Result<ArrayRef> {
        Ok(self.values[position].to_array(self.rows)?)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    operator: &'static Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.operator.name
    }

    /// DataFusion asks for this whenever it asks for a type, so it must not grow with the operands.
    fn schema_name(&self, operands: &[Expr]) -> Result<String, DataFusionError> {
        let shown = |operand: &Expr| operand.try_as_col().map_or("_".into(), Column::flat_name);
        let operands = Vec::from_iter(operands.iter().map(shown)).join(", ");
        Ok(format!("{}({operands})", self.name()))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType, DataFusionError> {
        Ok((self.operator.result)(types))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue, DataFusionError> {
        let is_scalar = |value: &ColumnarValue| matches!(value, ColumnarValue::Scalar(_));
        // With no row, not even a constant may fail.
        let is_constant = call.number_rows > 0 && call.args.iter().all(is_scalar);
        let zone = &call.config_options.execution.time_zone;
        let result = (self.operator.run)(&Operands {
            values: &call.args,
            rows: if is_constant { 1 } else { call.number_rows },
            result: call.return_field.data_type(),
            zone: zone.as_deref().unwrap_or("UTC"),
        })?;
        if is_constant {
            return Ok(ScalarValue::try_from_array(&result, 0)?.into());
        }
        Ok(result.into())
    }
}
