//! Aggregates that work on every window frame, and honour DISTINCT.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, SetMonotonicity,
    Signature, StatisticsArgs,
};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion_spark::function::aggregate::{collect_list, collect_set};

use super::distinct::Distinct;
use super::percentiles;
use super::sliding::{NullWhenEmpty, Recomputed};

/// DataFusion's for these need no help, or are the planner's concern.
const UNCHANGED: [&str; 7] = [
    "avg",
    "count",
    "first_value",
    "grouping",
    "last_value",
    "nth_value",
    "sum",
];

pub(super) fn functions() -> Vec<AggregateUDF> {
    let ours = percentiles::functions();
    let mut originals = all_default_aggregate_functions();
    let is_ours = |name: &str| ours.iter().any(|function| function.name() == name);
    originals.retain(|original| !UNCHANGED.contains(&original.name()) && !is_ours(original.name()));
    originals.extend(ours.map(Arc::new));
    originals.extend([collect_list(), collect_set()]);
    originals.into_iter().map(Aggregate::over).collect()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Aggregate {
    original: Arc<AggregateUDF>,
    signature: Signature,
}

impl Aggregate {
    fn over(original: Arc<AggregateUDF>) -> AggregateUDF {
        let signature = match original.name() {
            "approx_distinct" => Signature::user_defined(original.signature().volatility),
            _ => original.signature().clone(),
        };
        AggregateUDF::new_from_impl(Self {
            original,
            signature,
        })
    }

    fn is_extreme(&self) -> bool {
        matches!(self.name(), "min" | "max")
    }

    /// These can sort their own rows. DataFusion would instead run one backwards, to share a sort
    /// with another, and then merge its parts in the wrong order.
    fn sorts_itself(&self) -> bool {
        matches!(self.name(), "array_agg" | "string_agg")
    }

    /// Whether repeated rows must be dropped before the original sees them.
    fn drops_repeats(&self, is_distinct: bool) -> bool {
        let needs_no_help = matches!(
            self.name(),
            "approx_distinct"
                | "array_agg"
                | "bit_and"
                | "bit_or"
                | "bool_and"
                | "bool_or"
                | "collect_set"
                | "max"
                | "min"
                | "string_agg"
        );
        is_distinct && !needs_no_help
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        self.original.name()
    }

    fn aliases(&self) -> &[String] {
        self.original.aliases()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        match (self.name(), given) {
            // The original counts only some types, and text stands for the others.
            ("approx_distinct", [value])
                if value.is_integer() || value.is_string() || value.is_binary() =>
            {
                Ok(given.to_vec())
            }
            ("approx_distinct", _) => Ok(vec![DataType::Utf8]),
            _ => self.original.coerce_types(given),
        }
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.original.return_type(arguments)
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        self.original.return_field(arguments)
    }

    fn is_nullable(&self) -> bool {
        self.original.is_nullable()
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        match (self.name(), data_type) {
            ("approx_distinct" | "regr_count", _) => ScalarValue::new_zero(data_type),
            ("collect_list" | "collect_set", DataType::List(element)) => Ok(ScalarValue::List(
                ScalarValue::new_list_nullable(&[], element.data_type()),
            )),
            _ => self.original.default_value(data_type),
        }
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if !self.drops_repeats(arguments.is_distinct) {
            return self.original.accumulator(arguments);
        }
        let arguments = AccumulatorArgs {
            is_distinct: false,
            ..arguments
        };
        let factory = AccumulatorFactory::new(Arc::clone(&self.original), &arguments);
        Ok(Box::new(Distinct::new(factory)?))
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if !self.drops_repeats(arguments.is_distinct) {
            return self.original.state_fields(arguments);
        }
        let list = |(position, field): (usize, &FieldRef)| {
            let list = DataType::new_list(field.data_type().clone(), true);
            let name = format!("{}[{position}]", arguments.name);
            Field::new(name, list, true).into()
        };
        let fields = arguments.input_fields.iter().enumerate();
        Ok(fields.map(list).collect())
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs) -> bool {
        // That of `corr` subtracts sums of squares, which loses every digit of large numbers.
        self.name() != "corr"
            && !self.drops_repeats(arguments.is_distinct)
            && self.original.groups_accumulator_supported(arguments)
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        self.original.create_groups_accumulator(arguments)
    }

    fn create_sliding_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        if self.is_extreme() {
            let null = ScalarValue::try_from(arguments.return_type())?;
            let inner = self.original.create_sliding_accumulator(arguments)?;
            return Ok(Box::new(NullWhenEmpty::new(inner, null)));
        }
        let function = Arc::new(Self::over(Arc::clone(&self.original)));
        let factory = AccumulatorFactory::new(function, &arguments);
        Ok(Box::new(Recomputed::new(factory)))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        if self.sorts_itself() {
            return AggregateOrderSensitivity::SoftRequirement;
        }
        self.original.order_sensitivity()
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        match self.original.reverse_udf() {
            _ if self.sorts_itself() => ReversedUDAF::NotSupported,
            ReversedUDAF::Reversed(reversed) => {
                ReversedUDAF::Reversed(Arc::new(Self::over(reversed)))
            }
            other => other,
        }
    }

    fn is_descending(&self) -> Option<bool> {
        self.original.is_descending()
    }

    fn value_from_stats(&self, statistics: &StatisticsArgs) -> Option<ScalarValue> {
        self.original.value_from_stats(statistics)
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.original.supports_null_handling_clause()
    }

    fn supports_within_group_clause(&self) -> bool {
        self.original.supports_within_group_clause()
    }

    fn set_monotonicity(&self, data_type: &DataType) -> SetMonotonicity {
        self.original.inner().set_monotonicity(data_type)
    }
}

/// Makes empty accumulators for one call of an aggregate.
#[derive(Clone, Debug)]
pub(super) struct AccumulatorFactory {
    function: Arc<AggregateUDF>,
    return_field: FieldRef,
    schema: Schema,
    ignore_nulls: bool,
    order_bys: Vec<PhysicalSortExpr>,
    is_reversed: bool,
    is_distinct: bool,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) fields: Vec<FieldRef>,
}

impl AccumulatorFactory {
    pub(super) fn new(function: Arc<AggregateUDF>, arguments: &AccumulatorArgs) -> Self {
        Self {
            function,
            return_field: Arc::clone(&arguments.return_field),
            schema: arguments.schema.clone(),
            ignore_nulls: arguments.ignore_nulls,
            order_bys: arguments.order_bys.to_vec(),
            is_reversed: arguments.is_reversed,
            is_distinct: arguments.is_distinct,
            exprs: arguments.exprs.to_vec(),
            fields: arguments.expr_fields.to_vec(),
        }
    }

    pub(super) fn make(&self) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(self.arguments())
    }

    /// One that can also forget rows.
    pub(super) fn make_sliding(self) -> Result<Box<dyn Accumulator>> {
        match self.function.create_sliding_accumulator(self.arguments()) {
            Ok(sliding) if sliding.supports_retract_batch() && !self.is_distinct => Ok(sliding),
            _ => Ok(Box::new(Recomputed::new(self))),
        }
    }

    fn arguments(&self) -> AccumulatorArgs<'_> {
        AccumulatorArgs {
            return_field: Arc::clone(&self.return_field),
            schema: &self.schema,
            ignore_nulls: self.ignore_nulls,
            order_bys: &self.order_bys,
            is_reversed: self.is_reversed,
            name: self.function.name(),
            is_distinct: self.is_distinct,
            exprs: &self.exprs,
            expr_fields: &self.fields,
        }
    }
}
