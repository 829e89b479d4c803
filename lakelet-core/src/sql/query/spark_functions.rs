//! Functions that users of Hive and Spark expect, under names that DataFusion leaves free.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

const SCALARS: &str = "add_months base64 bin bit_count char crc32 date_add date_diff date_sub elt \
    format_string hex hour if last_day map_from_arrays map_from_entries minute mod next_day \
    parse_url pmod rint second sha1 sha2 shiftleft shiftright shiftrightunsigned size slice soundex \
    space str_to_map unbase64 unhex unix_date url_decode url_encode xxhash64";

const AGGREGATES: [&str; 2] = ["collect_list", "collect_set"];

/// These would refuse a string or a timestamp for a date, or a literal for an INT.
const TAKE_A_DATE: [&str; 4] = ["add_months", "date_add", "date_sub", "last_day"];
const TAKE_AN_INT: [&str; 3] = ["char", "sha2", "space"];

pub(super) fn add(builder: &mut SessionStateBuilder) {
    let mut scalars = datafusion_spark::all_default_scalar_functions();
    scalars.retain(|function| SCALARS.split(' ').any(|name| name == function.name()));
    let scalars = scalars.into_iter().map(Casting::where_needed);
    builder
        .scalar_functions()
        .get_or_insert_default()
        .extend(scalars);

    let mut aggregates = datafusion_spark::all_default_aggregate_functions();
    aggregates.retain(|function| AGGREGATES.contains(&function.name()));
    builder
        .aggregate_functions()
        .get_or_insert_default()
        .extend(aggregates);
}

/// The same function, with the casts that Spark makes for its arguments.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Casting {
    function: Arc<ScalarUDF>,
    signature: Signature,
}

impl Casting {
    fn where_needed(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
        if !TAKE_A_DATE.contains(&function.name()) && !TAKE_AN_INT.contains(&function.name()) {
            return function;
        }
        let signature = Signature::user_defined(function.signature().volatility);
        Arc::new(ScalarUDF::new_from_impl(Self {
            function,
            signature,
        }))
    }
}

impl ScalarUDFImpl for Casting {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let fields = given.iter().map(|data_type| {
            let wanted = match data_type {
                _ if data_type.is_integer() => &DataType::Int32,
                _ if TAKE_A_DATE.contains(&self.name())
                    && (data_type.is_string() || data_type.is_temporal()) =>
                {
                    &DataType::Date32
                }
                other => other,
            };
            Arc::new(Field::new("", wanted.clone(), true))
        });
        let fields = fields_with_udf(&fields.collect::<Vec<_>>(), self.function.as_ref())?;
        Ok(fields
            .iter()
            .map(|field| field.data_type().clone())
            .collect())
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.function.return_type(arguments)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.function.return_field_from_args(arguments)
    }

    fn simplify(
        &self,
        arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        self.function.simplify(arguments, context)
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.function.invoke_with_args(arguments)
    }
}
