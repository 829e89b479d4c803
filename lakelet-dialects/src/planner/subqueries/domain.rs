//! Runs a subquery for all the values of its parameters at once.
//!
//! The domain has a row for each distinct list of arguments. Its product with the subquery's tables
//! takes their place, and each step above then works within the rows that belong to one list.
//! This is the dependent join of Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).

use std::sync::Arc;

use datafusion::common::{JoinType, ScalarValue};
use datafusion::functions_aggregate::expr_fn::{count, first_value, grouping};
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{
    Aggregate, Expr, FetchType, GroupingSet, Join, Limit, LogicalPlan, SkipType, Window, ident, lit,
};
use lakelet_core::Result;
use lakelet_core::operators::keys::{IDENTITY, groups_by_bits};
use lakelet_core::operators::picks::COALESCE;

use super::{is_correlated, with_arguments};
use crate::conditions::all;
use crate::once::{Once, unique_number};
use crate::planner::steps::{
    aggregate, columns_of, extend, filter, join, named, names_of, only_where, project, union,
};
use crate::planner::windows::first_rows;
use crate::planner::{Value, exprs_of, refusal};

/// True on the subquery's own rows, and NULL on those that only stand for a list of arguments.
const IS_REAL: &str = "IsReal";

pub(super) struct Domain {
    number: u64,
    plan: LogicalPlan,
    /// The first are the parameters' values.
    pub(super) columns: Vec<Value>,
}

impl Domain {
    /// With a row for each of the plan's.
    pub(super) fn of(plan: LogicalPlan, values: &[Value]) -> Result<Self> {
        let number = unique_number();
        let mut exprs = Vec::new();
        let mut columns = Vec::new();
        for (position, value) in values.iter().enumerate() {
            let name = format!("Outer{number}_{position}");
            exprs.push(named(value.expr.clone(), &name));
            columns.push(value.by(ident(name)));
        }
        Ok(Self {
            number,
            plan: project(plan, exprs)?,
            columns,
        })
    }

    pub(super) fn distinct(plan: LogicalPlan, arguments: &[Value]) -> Result<Self> {
        let mut domain = Self::of(plan, arguments)?;
        let (keys, carried) = domain.as_groups();
        let groups = aggregate(std::mem::take(&mut domain.plan), keys, carried)?;
        domain.plan = project(groups, domain.exprs())?;
        Ok(domain)
    }

    fn exprs(&self) -> Vec<Expr> {
        exprs_of(self.columns.clone())
    }

    /// Whether a row is for these arguments.
    pub(super) fn equals(&self, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        IDENTITY.call(arguments).eq(IDENTITY.call(self.exprs()))
    }

    /// The keys that keep lists of arguments apart, and the aggregates that carry the other columns.
    fn as_groups(&self) -> (Vec<Expr>, Vec<Expr>) {
        let mut keys = Vec::new();
        let mut carried = Vec::new();
        for Value {
            expr, data_type, ..
        } in &self.columns
        {
            if groups_by_bits(data_type) && !data_type.is_null() {
                keys.push(expr.clone());
            } else {
                keys.push(IDENTITY.call([expr.clone()]));
                let name = expr.schema_name().to_string();
                carried.push(first_value(expr.clone(), Vec::new()).alias(name));
            }
        }
        (keys, carried)
    }

    fn bind(&self, expr: Expr) -> Result<Expr> {
        with_arguments(expr, &self.exprs())
    }

    /// The plan's columns and then the domain's, with the plan's rows for each row of the domain.
    #[recursive::recursive]
    pub(super) fn push(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let names = names_of(&plan);
        let own = columns_of(&plan);
        let into = |input: Arc<LogicalPlan>| self.push(Arc::unwrap_or_clone(input));
        let pushed = match plan {
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => self.plan.clone(),
            _ if !is_correlated(&plan) && !is_of_one_row(&plan) => {
                join(self.plan.clone(), JoinType::Inner, plan, None)?
            }
            LogicalPlan::Filter(step) => {
                filter(into(step.input)?, Some(self.bind(step.predicate)?))?
            }
            LogicalPlan::Projection(step) => {
                let input = into(step.input)?;
                let exprs = step.expr.into_iter().zip(names);
                let exprs = exprs.map(|(expr, name)| Ok(named(self.bind(expr)?, name)));
                project(
                    input,
                    [exprs.collect::<Result<_>>()?, self.exprs()].concat(),
                )?
            }
            LogicalPlan::Sort(step) => into(step.input)?,
            LogicalPlan::Limit(step) => self.limit(step)?,
            LogicalPlan::Aggregate(step) => self.aggregate(step, true)?,
            LogicalPlan::Window(step) => self.window(step)?,
            LogicalPlan::Join(step) => self.join(step)?,
            LogicalPlan::Union(step) => {
                union(step.inputs.into_iter().map(into).collect::<Result<_>>()?)?
            }
            LogicalPlan::Unnest(step) => {
                unnest_with_options(into(step.input)?, step.exec_columns, step.options)?
            }
            _ if let Some(once) = Once::of(&plan) => {
                once.anew(self.number, self.push(once.input().clone())?)
            }
            _ => {
                return Err(refusal(
                    "a recursive query that uses a column of an outer query",
                ));
            }
        };
        project(pushed, [own, self.exprs()].concat())
    }

    /// For totals: like [`Self::push`], but with no row for the arguments that have nothing to add up.
    pub(super) fn push_groups(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let columns = [columns_of(&plan), self.exprs()].concat();
        match plan {
            LogicalPlan::Aggregate(totals) => project(self.aggregate(totals, false)?, columns),
            other => self.push(other),
        }
    }

    fn limit(&self, limit: Limit) -> Result<LogicalPlan> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(refusal(
                "this LIMIT in a subquery that uses a column of an outer query",
            ));
        };
        let (input, mut order) = match Arc::unwrap_or_clone(limit.input) {
            LogicalPlan::Sort(sort) => (Arc::unwrap_or_clone(sort.input), sort.expr),
            // The order may be by a column that the projection drops.
            LogicalPlan::Projection(mut step) if is_correlated(&step.input) => {
                step.input = Arc::new(LogicalPlan::Limit(Limit {
                    input: step.input,
                    ..limit
                }));
                return self.push(LogicalPlan::Projection(step));
            }
            input => (input, Vec::new()),
        };
        let input = self.push(input)?;
        for key in &mut order {
            key.expr = self.bind(std::mem::take(&mut key.expr))?;
        }
        first_rows(input, self.as_groups().0, order, skip, fetch)
    }

    fn window(&self, window: Window) -> Result<LogicalPlan> {
        let mut calls = Vec::new();
        for call in window.window_expr {
            let name = call.schema_name().to_string();
            let mut call = self.bind(call.unalias())?;
            if let Expr::WindowFunction(function) = &mut call {
                function.params.partition_by.extend(self.as_groups().0);
            }
            calls.push(call.alias(name));
        }
        let input = self.push(Arc::unwrap_or_clone(window.input))?;
        let window = Window::try_new(calls, Arc::new(input))?;
        Ok(LogicalPlan::Window(window))
    }

    /// A grand total has a row even where there is nothing to add up. So each list of arguments gets
    /// one more row, which makes a group but which no aggregate sees.
    fn aggregate(&self, step: Aggregate, keeps_empty: bool) -> Result<LogicalPlan> {
        let (keys, carried) = self.as_groups();
        let mut input = self.push(Arc::unwrap_or_clone(step.input))?;
        let (groups, has_total, set_keys) = match step.group_expr.as_slice() {
            [Expr::GroupingSet(sets @ GroupingSet::GroupingSets(lists))] => {
                let widened = lists.iter().map(|list| [&list[..], &keys].concat());
                let widened = Expr::GroupingSet(GroupingSet::GroupingSets(widened.collect()));
                let set_keys = Vec::from_iter(sets.distinct_expr().into_iter().cloned());
                (vec![widened], lists.iter().any(Vec::is_empty), set_keys)
            }
            groups => {
                let bound = groups.iter().map(|group| self.bind(group.clone()));
                let bound = bound.collect::<Result<Vec<_>>>()?;
                ([bound, keys].concat(), groups.is_empty(), Vec::new())
            }
        };
        let has_total = has_total && keeps_empty;
        let mut calls = Vec::new();
        for call in step.aggr_expr {
            let name = call.schema_name().to_string();
            let call = self.bind(call.unalias())?;
            calls.push(if has_total { of_real_rows(call) } else { call }.alias(name));
        }
        calls.extend(carried);
        if !has_total {
            return aggregate(input, groups, calls);
        }
        input = self.with_stand_ins(input)?;
        if set_keys.is_empty() {
            return aggregate(input, groups, calls);
        }
        let mut are_left_out = Vec::new();
        for (position, key) in set_keys.into_iter().enumerate() {
            let name = format!("LeftOut{position}");
            calls.push(grouping(key).alias(&name));
            are_left_out.push(ident(name).eq(lit(1)));
        }
        calls.push(count(ident(IS_REAL)).alias("RealRows"));
        let is_total = all(are_left_out).unwrap_or_default();
        let is_kept = ident("RealRows").gt(lit(0_i64)).or(is_total);
        filter(aggregate(input, groups, calls)?, Some(is_kept))
    }

    fn with_stand_ins(&self, rows: LogicalPlan) -> Result<LogicalPlan> {
        let own = self.plan.schema();
        let stand_in = rows.schema().fields().iter().map(|field| {
            if own.has_column_with_unqualified_name(field.name()) {
                return Ok(ident(field.name()));
            }
            Ok(lit(ScalarValue::try_new_null(field.data_type())?).alias(field.name()))
        });
        let stand_ins = project(self.plan.clone(), stand_in.collect::<Result<_>>()?)?;
        let marked = |plan, mark| extend(plan, [lit(ScalarValue::Boolean(mark)).alias(IS_REAL)]);
        union(vec![marked(rows, Some(true))?, marked(stand_ins, None)?])
    }

    fn join(&self, step: Join) -> Result<LogicalPlan> {
        use JoinType::*;
        let left = Arc::unwrap_or_clone(step.left);
        let right = Arc::unwrap_or_clone(step.right);
        let kind = step.join_type;
        let condition = step.filter.map(|filter| self.bind(filter)).transpose()?;
        if matches!(kind, Inner | Left | LeftSemi | LeftAnti) && !is_correlated(&right) {
            return join(self.push(left)?, kind, right, condition);
        }
        if matches!(kind, Inner | Right | RightSemi | RightAnti) && !is_correlated(&left) {
            return join(left, kind, self.push(right)?, condition);
        }
        // Both sides get the domain, and rows meet only if they are for the same arguments.
        let names = Vec::from_iter(
            self.exprs()
                .iter()
                .map(|expr| expr.schema_name().to_string()),
        );
        let twins = Vec::from_iter(names.iter().map(|name| format!("{name}Right")));
        let renamed = self.exprs().into_iter().zip(&twins);
        let mut exprs = columns_of(&right);
        exprs.extend(renamed.map(|(column, twin)| column.alias(twin)));
        let right = project(self.push(right)?, exprs)?;
        let is_same = self.equals(twins.iter().map(ident));
        let condition = all([is_same].into_iter().chain(condition));
        let joined = join(self.push(left)?, kind, right, condition)?;
        let merged = names.iter().zip(&twins).map(|(name, twin)| match kind {
            Right | RightSemi | RightAnti => ident(twin).alias(name),
            Full => COALESCE.call([ident(name), ident(twin)]).alias(name),
            _ => ident(name),
        });
        let own = step.schema.fields().iter().map(|field| ident(field.name()));
        project(joined, own.chain(merged).collect())
    }
}

/// Whether it starts from the one row of a SELECT with no FROM, and looks at each row by itself.
pub(super) fn is_of_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) => {
            is_of_one_row(plan.inputs()[0])
        }
        _ => false,
    }
}

fn of_real_rows(mut call: Expr) -> Expr {
    if let Expr::AggregateFunction(function) = &mut call
        && function.func.name() != "grouping"
    {
        let params = &mut function.params;
        let is_real = ident(IS_REAL);
        let keys = params.order_by.iter_mut().map(|key| &mut key.expr);
        for expr in params.args.iter_mut().chain(keys) {
            *expr = only_where(Some(&is_real), std::mem::take(expr));
        }
        let filter = params.filter.take().map(|filter| *filter);
        params.filter = all([is_real].into_iter().chain(filter)).map(Box::new);
    }
    call
}
