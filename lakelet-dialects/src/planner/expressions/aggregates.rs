//! Calls of aggregates and of window functions.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::function::WindowUDFFieldArgs;
use datafusion::logical_expr::when;
use datafusion::logical_expr::{
    AggregateUDF, Expr, Operator, SortExpr, WindowFunctionDefinition, WindowUDF, cast,
};
use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Function, FunctionArgumentClause, FunctionArguments, OrderByExpr,
};
use lakelet_core::operators::arithmetic::DIVIDE;
use lakelet_core::operators::calendar::INTERVAL;
use lakelet_core::operators::decimals::{decimal_type, digits};
use lakelet_core::operators::keys::{FROM_ORDERED_BITS, IDENTITY, ORDERED_BITS, comparable_type};
use lakelet_core::operators::sum::checked_sum;
use lakelet_core::types::Kind;
use lakelet_core::{Error, Result};

use super::calls::has_unsigned;
use super::comparison::comparable;
use super::mismatch;
use crate::conditions::all;
use crate::planner::grouping::forbid_aggregates;
use crate::planner::steps::{contains, only_where};
use crate::planner::windows::{Window, is_window};
use crate::planner::{Planner, Scope, Value, exprs_of, refusal, refuse_if};

/// As which DataFusion can add intervals up, and order them.
const DURATION: DataType = DataType::Duration(TimeUnit::Microsecond);

/// What a call has beside its function and its arguments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clauses {
    pub(crate) is_distinct: bool,
    pub(crate) filter: Option<Expr>,
    pub(crate) null_treatment: Option<NullTreatment>,
    pub(crate) order_by: Vec<SortExpr>,
    window: Option<Window>,
}

impl Clauses {
    pub(in crate::planner) fn over(window: Window) -> Self {
        Self {
            window: Some(window),
            ..Self::default()
        }
    }

    pub(crate) fn has_window(&self) -> bool {
        self.window.is_some()
    }

    pub(crate) fn aggregate(&self, function: Arc<AggregateUDF>, arguments: Vec<Expr>) -> Expr {
        let filtered = |argument| only_where(self.filter.as_ref(), argument);
        let arguments = arguments.into_iter().map(filtered).collect();
        if self.has_window() {
            return self.window(function.into(), arguments);
        }

        Expr::AggregateFunction(AggregateFunction::new_udf(
            function,
            arguments,
            self.is_distinct,
            self.filter.clone().map(Box::new),
            self.order_by.clone(),
            self.null_treatment,
        ))
    }

    pub(crate) fn window(&self, fun: WindowFunctionDefinition, args: Vec<Expr>) -> Expr {
        let Some(window) = self.window.clone() else {
            return Expr::default();
        };
        let params = WindowFunctionParams {
            args,
            partition_by: window.partition_by,
            order_by: window.order_by,
            window_frame: window.frame,
            filter: self.filter.clone().map(Box::new),
            null_treatment: self.null_treatment,
            distinct: self.is_distinct,
        };
        Expr::from(WindowFunction { fun, params })
    }
}

/// `min` or `max`.
pub(super) fn extreme(function: Arc<AggregateUDF>, value: Value, clauses: &Clauses) -> Value {
    let of = |argument| clauses.aggregate(function, vec![argument]);
    match value.kind() {
        Kind::Float => {
            let bits = of(ORDERED_BITS.call([value.clone().widened(&DataType::Float64).expr]));
            Value::new(FROM_ORDERED_BITS.call([bits]), DataType::Float64).widened(&value.data_type)
        }
        _ => value.by(of(value.expr.clone())),
    }
}

impl Planner<'_> {
    pub(super) fn aggregate_call(
        &mut self,
        name: &str,
        call: &Function,
        scope: &Scope,
    ) -> Result<Value> {
        let state = self.around.state;
        let has_over = call.over.is_some();
        let window_function = state.window_functions().get(name).filter(|_| has_over);
        let aggregate = state.aggregate_functions().get(name);
        let aggregate = aggregate.filter(|_| window_function.is_none());
        let signature = aggregate.map(|function| function.signature());
        let signature = signature.or(window_function.map(|function| function.signature()));
        let scope = if has_over {
            scope
        } else {
            &scope.columns_first()
        };
        let mut arguments = self.arguments(name, call, signature, scope)?;
        let (mut clauses, order) = self.clauses(name, call, scope)?;

        let is_of_ordered_set = self.around.dialect.is_none()
            && aggregate.is_some_and(|function| function.supports_within_group_clause());
        if !call.within_group.is_empty() && (!is_of_ordered_set || order.len() > 1) {
            return Err(Error::invalid(format!(
                "`{name}` takes no such WITHIN GROUP"
            )));
        }
        for written in order {
            refuse_if(written.with_fill.is_some(), "WITH FILL")?;
            let collects = name.starts_with("collect_");
            refuse_if(collects, "ORDER BY in `collect_list` or `collect_set`")?;
            refuse_if(has_over, "ORDER BY or WITHIN GROUP beside OVER")?;
            let key = self.expr(&written.expr, scope)?;
            if is_of_ordered_set {
                let replaces_first = call.within_group.is_empty() && arguments.len() > 1;
                arguments.splice(..usize::from(replaces_first), [key.clone()]);
            }
            clauses.order_by.push(self.sort_key(key, &written.options)?);
        }
        for part in (arguments
            .iter()
            .map(|value| &value.expr)
            .chain(&clauses.filter))
        .chain(clauses.order_by.iter().map(|key| &key.expr))
        {
            if !has_over {
                forbid_aggregates(part, "an aggregate")?;
            } else if contains(part, is_window) {
                return Err(Error::invalid("a window function cannot use another"));
            }
        }

        let value = match (self.around.dialect, aggregate, window_function) {
            (Some(dialect), ..) => dialect.aggregate(name, &arguments, &clauses, state)?,
            (None, Some(function), _) => self.aggregate(function, arguments, &clauses)?,
            (None, None, Some(function)) => self.window_call(function, arguments, &clauses)?,
            _ if state.scalar_functions().contains_key(name) => {
                return Err(Error::invalid(format!(
                    "`{name}` is no aggregate, and takes no DISTINCT, ORDER BY, FILTER or OVER"
                ))
                .about(name));
            }
            _ => self.provided(name, |dialect| {
                dialect.aggregate(name, &arguments, &clauses, state)
            })?,
        };
        if has_over {
            return Ok(value);
        }
        self.in_own_query(value)
    }

    /// The order is left to plan.
    fn clauses<'c>(
        &mut self,
        name: &str,
        call: &'c Function,
        scope: &Scope,
    ) -> Result<(Clauses, &'c [OrderByExpr])> {
        let mut order = call.within_group.as_slice();
        let filter = call.filter.as_ref().map(|test| self.condition(test, scope));
        let filter = filter.transpose()?;
        let window = call.over.as_ref().map(|over| self.window(over, scope));
        let mut clauses = Clauses {
            filter,
            null_treatment: call.null_treatment.map(Into::into),
            window: window.transpose()?,
            ..Clauses::default()
        };
        if let FunctionArguments::List(list) = &call.args {
            clauses.is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
            for clause in &list.clauses {
                match clause {
                    FunctionArgumentClause::IgnoreOrRespectNulls(treatment)
                        if clauses.null_treatment.is_none() =>
                    {
                        clauses.null_treatment = Some((*treatment).into());
                    }
                    FunctionArgumentClause::OrderBy(keys) if order.is_empty() => order = keys,
                    other => return Err(refusal(format!("`{other}` in this call of `{name}`"))),
                }
            }
        }
        Ok((clauses, order))
    }

    pub(in crate::planner) fn aggregate(
        &self,
        function: &Arc<AggregateUDF>,
        mut arguments: Vec<Value>,
        clauses: &Clauses,
    ) -> Result<Value> {
        let name = function.name();
        if clauses.null_treatment.is_some() && !function.supports_null_handling_clause() {
            return Err(Error::invalid(format!(
                "`{name}` takes no IGNORE NULLS or RESPECT NULLS"
            )));
        }
        let counts = matches!(name, "count" | "approx_distinct");
        if clauses.is_distinct || name == "approx_distinct" {
            for value in &mut arguments {
                if counts || matches!(value.kind(), Kind::Float | Kind::Text) {
                    let key_type = comparable_type(&value.data_type);
                    *value = Value::new(comparable(value.clone())?, key_type);
                }
            }
        }
        match (name, arguments.as_slice()) {
            ("count", []) => arguments.push(Value::literal(1_i64)),
            // A row counts if none of them is NULL.
            ("count", [_, _, ..]) if clauses.is_distinct => {
                let are_known = arguments
                    .iter()
                    .map(|value| value.expr.clone().is_not_null());
                let row = when(
                    all(are_known).unwrap_or_default(),
                    IDENTITY.call(exprs_of(arguments.clone())),
                )
                .end()?;
                return Ok(Value::new(
                    clauses.aggregate(Arc::clone(function), vec![row]),
                    DataType::Int64,
                ));
            }
            ("sum" | "avg" | "min" | "max", [value]) if value.data_type == INTERVAL => {
                let durations = self.convert(value.clone(), &DURATION)?;
                let duration = self.aggregate(function, vec![durations], clauses)?;
                return self.convert(duration, &INTERVAL);
            }
            ("min" | "max", [value]) => {
                let clauses = Clauses {
                    is_distinct: false,
                    ..clauses.clone()
                };
                return Ok(extreme(Arc::clone(function), value.clone(), &clauses));
            }
            ("sum", [value]) if value.kind() != Kind::Interval => {
                return self.sum(value.clone(), clauses);
            }
            ("avg", [value]) if value.kind() != Kind::Interval => {
                return self.average(value.clone(), clauses);
            }
            ("grouping", [_, ..]) => {
                let call = Clauses::default().aggregate(Arc::clone(function), exprs_of(arguments));
                return Ok(Value::new(call, DataType::Int32));
            }
            _ => {}
        }
        let written = Vec::from_iter(arguments.iter().map(|value| comparable(value.clone()).ok()));
        let arguments = self.coerced(name, function.as_ref(), arguments)?;
        let result = function.return_field(&Vec::from_iter(arguments.iter().map(Value::field)))?;
        let mut clauses = clauses.clone();
        // With DISTINCT, DataFusion orders only by the very argument.
        for key in clauses.order_by.iter_mut().filter(|_| clauses.is_distinct) {
            let has_key = |argument: &Expr| contains(argument, |part| *part == key.expr);
            let is_source = |argument: &Option<Expr>| argument.as_ref().is_some_and(has_key);
            if let Some(position) = written.iter().position(is_source) {
                key.expr = only_where(clauses.filter.as_ref(), arguments[position].expr.clone());
            }
        }
        let is_count = !has_unsigned(&arguments);
        let call = clauses.aggregate(Arc::clone(function), exprs_of(arguments));
        self.signed(Value::new(call, result.data_type().clone()), is_count)
    }

    fn sum(&self, value: Value, clauses: &Clauses) -> Result<Value> {
        let (term, result) = match (value.kind(), digits(&value.data_type)) {
            (Kind::Decimal, Some((precision, scale))) => (
                value.data_type.clone(),
                decimal_type((precision + 10, scale)),
            ),
            (Kind::Integer | Kind::Null, _) => (DataType::Int64, DataType::Int64),
            (Kind::Float, _) => (DataType::Float64, DataType::Float64),
            _ => return Err(mismatch("function `sum` or `avg`", &[value])),
        };
        // DataFusion's DISTINCT sum wraps around, so it gets a type in which it cannot.
        let roomy = match digits(&value.data_type).filter(|_| clauses.is_distinct) {
            Some((precision @ 29.., scale)) => DataType::Decimal256(precision as u8, scale as i8),
            Some((20, _)) if term == DataType::Int64 && !clauses.has_window() => {
                DataType::Decimal128(20, 0)
            }
            _ => term,
        };
        let sum = checked_sum();
        let total = sum.return_type(std::slice::from_ref(&roomy))?;
        let call = clauses.aggregate(sum, vec![self.convert(value, &roomy)?.expr]);
        self.convert(Value::new(call, total), &result)
    }

    /// That of decimals has four more places, and is rounded to them.
    fn average(&self, value: Value, clauses: &Clauses) -> Result<Value> {
        let value = match value.kind() {
            Kind::Integer | Kind::Null if !clauses.is_distinct => {
                self.convert(value, &DataType::Float64)?
            }
            _ => value,
        };
        let count = clauses.aggregate(count_udaf(), vec![value.expr.clone()]);
        let sum = self.sum(value.clone(), clauses)?;
        match digits(&value.data_type).filter(|_| value.kind() == Kind::Decimal) {
            Some((precision, scale)) => {
                let result = decimal_type((precision + 4, (scale + 4).min(38)));
                let count = cast(count, DataType::Decimal128(20, 0));
                let quotient = DIVIDE.call_as(&result, [sum.expr, count])?;
                Ok(Value::new(quotient, result))
            }
            None => {
                let sum = self.convert(sum, &DataType::Float64)?;
                self.arithmetic(sum, Operator::Divide, Value::new(count, DataType::Int64))
            }
        }
    }

    pub(in crate::planner) fn window_call(
        &self,
        function: &Arc<WindowUDF>,
        mut arguments: Vec<Value>,
        clauses: &Clauses,
    ) -> Result<Value> {
        let name = function.name();
        let picks_a_row = ["lag", "lead", "first_value", "last_value", "nth_value"].contains(&name);
        if clauses.is_distinct
            || clauses.filter.is_some()
            || (clauses.null_treatment.is_some() && !picks_a_row)
        {
            return Err(Error::invalid(format!(
                "`{name}` takes no DISTINCT, FILTER or such treatment of NULLs"
            )));
        }
        if let ("lag" | "lead", [value, _, default]) = (name, arguments.as_mut_slice())
            && let [one, other] = &self.unify(name, vec![value.clone(), default.clone()])?[..]
        {
            *value = one.clone();
            *default = other.clone();
        }
        let is_padded = picks_a_row && arguments.first().is_some_and(|value| value.is_padded);
        let arguments = self.coerced(name, function.as_ref(), arguments)?;
        let fields = Vec::from_iter(arguments.iter().map(Value::field));
        let result = function.field(WindowUDFFieldArgs::new(&fields, name))?;
        let is_count = !has_unsigned(&arguments);
        let expr = clauses.window(Arc::clone(function).into(), exprs_of(arguments));
        let mut value = Value::new(expr, result.data_type().clone());
        value.is_padded = is_padded;
        self.signed(value, is_count)
    }
}
