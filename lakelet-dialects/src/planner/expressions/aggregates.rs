//! Calls of aggregates and of window functions.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::function::WindowUDFFieldArgs;
use datafusion::logical_expr::{
    AggregateUDF, Expr, Operator, SortExpr, WindowFunctionDefinition, WindowUDF, cast,
};
use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Function, FunctionArgumentClause, FunctionArguments, OrderByExpr,
};
use lakelet_core::operators::arithmetic::DIVIDE;
use lakelet_core::operators::calendar::INTERVAL;
use lakelet_core::operators::decimals::{decimal_type, digits};
use lakelet_core::operators::keys::{FROM_ORDERED_BITS, ORDERED_BITS};
use lakelet_core::operators::sum::checked_sum;
use lakelet_core::types::Kind;
use lakelet_core::{Error, Result};

use super::calls::has_unsigned;
use super::comparison::comparable;
use super::mismatch;
use crate::planner::grouping::forbid_aggregates;
use crate::planner::steps::{contains, only_where};
use crate::planner::windows::{Window, is_window};
use crate::planner::{Planner, Scope, Value, refusal, refuse_any};

/// As which DataFusion can add intervals up, and order them.
const DURATION: DataType = DataType::Duration(TimeUnit::Microsecond);

/// What a call has beside its function and its arguments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clauses {
    pub(crate) is_distinct: bool,
    pub(crate) filter: Option<Expr>,
    pub(crate) null_treatment: Option<NullTreatment>,
    order_by: Vec<SortExpr>,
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
        let arguments = arguments
            .into_iter()
            .map(|it| only_where(self.filter.as_ref(), it))
            .collect();
        if self.has_window() {
            return self.window(function.into(), arguments);
        }
        let (filter, order_by) = (self.filter.clone().map(Box::new), self.order_by.clone());
        Expr::AggregateFunction(AggregateFunction::new_udf(
            function,
            arguments,
            self.is_distinct,
            filter,
            order_by,
            self.null_treatment,
        ))
    }

    pub(crate) fn window(&self, fun: WindowFunctionDefinition, args: Vec<Expr>) -> Expr {
        let Some(Window {
            partition_by,
            order_by,
            frame,
        }) = self.window.clone()
        else {
            return Expr::default();
        };
        let params = WindowFunctionParams {
            args,
            partition_by,
            order_by,
            window_frame: frame,
            filter: self.filter.clone().map(Box::new),
            null_treatment: self.null_treatment,
            distinct: self.is_distinct,
        };
        Expr::from(WindowFunction { fun, params })
    }
}

/// `min` or `max`.
pub(crate) fn extreme(function: Arc<AggregateUDF>, value: Value, clauses: &Clauses) -> Value {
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
        let window_function = state
            .window_functions()
            .get(name)
            .filter(|_| call.over.is_some());
        let aggregate = state
            .aggregate_functions()
            .get(name)
            .filter(|_| window_function.is_none());
        let signature = aggregate
            .map(|it| it.signature())
            .or(window_function.map(|it| it.signature()));
        let scope = &if call.over.is_some() {
            scope.clone()
        } else {
            scope.columns_first()
        };
        let mut arguments = self.arguments(name, call, signature, scope)?;
        let (mut clauses, order) = self.clauses(name, call, scope)?;

        let is_of_ordered_set = aggregate.is_some_and(|it| it.supports_within_group_clause());
        if !call.within_group.is_empty() && (!is_of_ordered_set || order.len() > 1) {
            return Err(Error::invalid(format!(
                "`{name}` takes no such WITHIN GROUP"
            )));
        }
        for OrderByExpr {
            expr,
            options,
            with_fill,
        } in order
        {
            refuse_any([
                (with_fill.is_some(), "WITH FILL"),
                (
                    name.starts_with("collect_"),
                    "ORDER BY in `collect_list` or `collect_set`",
                ),
                (clauses.has_window(), "ORDER BY or WITHIN GROUP beside OVER"),
            ])?;
            let key = self.expr(expr, scope)?;
            if is_of_ordered_set {
                arguments.splice(
                    ..usize::from(call.within_group.is_empty() && arguments.len() > 1),
                    [key.clone()],
                );
            }
            clauses.order_by.push(self.sort_key(key, options)?);
        }
        for part in (arguments.iter().map(|it| &it.expr).chain(&clauses.filter))
            .chain(clauses.order_by.iter().map(|it| &it.expr))
        {
            match clauses.has_window() {
                true if contains(part, is_window) => {
                    return Err(Error::invalid("a window function cannot use another"));
                }
                true => {}
                false => forbid_aggregates(part, "an aggregate")?,
            }
        }

        let value = match (self.around.dialect, aggregate, window_function) {
            (Some(dialect), ..) => dialect.aggregate(name, &arguments, &clauses)?,
            (None, Some(function), _) => self.aggregate(function, arguments, &clauses)?,
            (None, None, Some(function)) => self.window_call(function, arguments, &clauses)?,
            _ if state.scalar_functions().contains_key(name) => {
                return Err(Error::invalid(format!(
                    "`{name}` is no aggregate, and takes no DISTINCT, ORDER BY, FILTER or OVER"
                ))
                .about(name));
            }
            _ => return Err(self.missing_function(name)),
        };
        if clauses.has_window() {
            Ok(value)
        } else {
            self.in_own_query(value)
        }
    }

    /// The order is left to plan.
    fn clauses<'c>(
        &mut self,
        name: &str,
        call: &'c Function,
        scope: &Scope,
    ) -> Result<(Clauses, &'c [OrderByExpr])> {
        let mut order = call.within_group.as_slice();
        let mut clauses = Clauses {
            filter: call
                .filter
                .as_ref()
                .map(|it| self.condition(it, scope))
                .transpose()?,
            null_treatment: call.null_treatment.map(Into::into),
            window: call
                .over
                .as_ref()
                .map(|it| self.window(it, scope))
                .transpose()?,
            ..Clauses::default()
        };
        if let FunctionArguments::List(list) = &call.args {
            clauses.is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
            for clause in &list.clauses {
                match clause {
                    FunctionArgumentClause::IgnoreOrRespectNulls(it)
                        if clauses.null_treatment.is_none() =>
                    {
                        clauses.null_treatment = Some((*it).into());
                    }
                    FunctionArgumentClause::OrderBy(keys) if order.is_empty() => order = keys,
                    other => return Err(refusal(format!("`{other}` in this call of `{name}`"))),
                }
            }
        }
        Ok((clauses, order))
    }

    fn aggregate(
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
            for value in arguments
                .iter_mut()
                .filter(|it| counts || matches!(it.kind(), Kind::Float | Kind::Text))
            {
                *value = Value::new(
                    comparable(value.clone())?,
                    lakelet_core::operators::keys::comparable_type(&value.data_type),
                );
            }
        }
        match (name, arguments.as_slice()) {
            ("count", []) => arguments.push(Value::literal(1_i64)),
            ("sum" | "avg" | "min" | "max", [value]) if value.data_type == INTERVAL => {
                let duration = self.aggregate(
                    function,
                    vec![self.convert(value.clone(), &DURATION)?],
                    clauses,
                )?;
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
                let keys = arguments.into_iter().map(|it| it.expr).collect();
                return Ok(Value::new(
                    Clauses::default().aggregate(Arc::clone(function), keys),
                    DataType::Int32,
                ));
            }
            _ => {}
        }
        let written = Vec::from_iter(arguments.iter().map(|it| comparable(it.clone()).ok()));
        let arguments = self.coerced(name, function.as_ref(), arguments)?;
        let result = function.return_field(&Vec::from_iter(arguments.iter().map(Value::field)))?;
        let mut clauses = clauses.clone();
        // With DISTINCT, DataFusion orders only by the very argument.
        for key in clauses.order_by.iter_mut().filter(|_| clauses.is_distinct) {
            let is_it = |it: &Option<Expr>| {
                it.as_ref()
                    .is_some_and(|it| *it == key.expr || contains(it, |part| *part == key.expr))
            };
            if let Some(position) = written.iter().position(is_it) {
                key.expr = only_where(clauses.filter.as_ref(), arguments[position].expr.clone());
            }
        }
        let is_count = !has_unsigned(&arguments);
        let call = clauses.aggregate(
            Arc::clone(function),
            arguments.into_iter().map(|it| it.expr).collect(),
        );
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
        let total = Value::new(
            clauses.aggregate(sum, vec![self.convert(value, &roomy)?.expr]),
            total,
        );
        self.convert(total, &result)
    }

    /// That of decimals has four more places, and is rounded to them.
    fn average(&self, value: Value, clauses: &Clauses) -> Result<Value> {
        let value = match value.kind() {
            Kind::Integer | Kind::Null if !clauses.is_distinct => {
                self.convert(value, &DataType::Float64)?
            }
            _ => value,
        };
        let count = Value::new(
            clauses.aggregate(count_udaf(), vec![value.expr.clone()]),
            DataType::Int64,
        );
        let sum = self.sum(value.clone(), clauses)?;
        match digits(&value.data_type).filter(|_| value.kind() == Kind::Decimal) {
            Some((precision, scale)) => {
                let result = decimal_type((precision + 4, (scale + 4).min(38)));
                let count = cast(count.expr, DataType::Decimal128(20, 0));
                Ok(Value::new(
                    DIVIDE.call_as(&result, [sum.expr, count])?,
                    result,
                ))
            }
            None => self.arithmetic(
                self.convert(sum, &DataType::Float64)?,
                Operator::Divide,
                count,
            ),
        }
    }

    fn window_call(
        &self,
        function: &Arc<WindowUDF>,
        mut arguments: Vec<Value>,
        clauses: &Clauses,
    ) -> Result<Value> {
        let name = function.name();
        let picks_a_row = matches!(
            name,
            "lag" | "lead" | "first_value" | "last_value" | "nth_value"
        );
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
            (*value, *default) = (one.clone(), other.clone());
        }
        let is_padded = picks_a_row && arguments.first().is_some_and(|it| it.is_padded);
        let arguments = self.coerced(name, function.as_ref(), arguments)?;
        let result = function.field(WindowUDFFieldArgs::new(
            &Vec::from_iter(arguments.iter().map(Value::field)),
            name,
        ))?;
        let is_count = !has_unsigned(&arguments);
        let expr = clauses.window(
            Arc::clone(function).into(),
            arguments.into_iter().map(|it| it.expr).collect(),
        );
        self.signed(
            Value {
                expr,
                data_type: result.data_type().clone(),
                is_padded,
            },
            is_count,
        )
    }
}
