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
    Aggregate, Expr, FetchType, GroupingSet, Join, Limit, LogicalPlan, SkipType, SortExpr, Window,
    ident, lit,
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
use crate::planner::{Value, refusal};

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
        let names = (0..values.len()).map(|position| format!("Outer{number}_{position}"));
        let exprs = values
            .iter()
            .zip(names.clone())
            .map(|(value, name)| named(value.expr.clone(), name));
        let columns = values
            .iter()
            .zip(names)
            .map(|(value, name)| value.by(ident(name)))
            .collect();
        Ok(Self {
            number,
            plan: project(plan, exprs.collect())?,
            columns,
        })
    }

    pub(super) fn distinct(plan: LogicalPlan, arguments: &[Value]) -> Result<Self> {
        let mut domain = Self::of(plan, arguments)?;
        let (keys, carried) = domain.as_groups();
        domain.plan = project(
            aggregate(std::mem::take(&mut domain.plan), keys, carried)?,
            domain.exprs(),
        )?;
        Ok(domain)
    }

    fn exprs(&self) -> Vec<Expr> {
        self.columns.iter().map(|it| it.expr.clone()).collect()
    }

    /// Whether a row is for these arguments.
    pub(super) fn equals(&self, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        IDENTITY.call(arguments).eq(IDENTITY.call(self.exprs()))
    }

    /// The keys that keep lists of arguments apart, and the aggregates that carry the other columns.
    fn as_groups(&self) -> (Vec<Expr>, Vec<Expr>) {
        let (mut keys, mut carried) = (Vec::new(), Vec::new());
        for Value {
            expr, data_type, ..
        } in &self.columns
        {
            if groups_by_bits(data_type) && !data_type.is_null() {
                keys.push(expr.clone());
            } else {
                keys.push(IDENTITY.call([expr.clone()]));
                carried.push(
                    first_value(expr.clone(), Vec::new()).alias(expr.schema_name().to_string()),
                );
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
        let (names, own) = (names_of(&plan), columns_of(&plan));
        let into = |input: Arc<LogicalPlan>| self.push(Arc::unwrap_or_clone(input));
        let pushed = match plan {
            LogicalPlan::EmptyRelation(it) if it.produce_one_row => self.plan.clone(),
            _ if !is_correlated(&plan) && !is_of_one_row(&plan) => {
                join(self.plan.clone(), JoinType::Inner, plan, None)?
            }
            LogicalPlan::Filter(step) => {
                filter(into(step.input)?, Some(self.bind(step.predicate)?))?
            }
            LogicalPlan::Projection(step) => {
                let exprs = step
                    .expr
                    .into_iter()
                    .zip(names)
                    .map(|(expr, name)| Ok(named(self.bind(expr)?, name)));
                project(
                    into(step.input)?,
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
        let (input, order) = match Arc::unwrap_or_clone(limit.input) {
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
        let order = order.into_iter().map(|key| {
            Ok(SortExpr {
                expr: self.bind(key.expr)?,
                ..key
            })
        });
        first_rows(
            self.push(input)?,
            self.as_groups().0,
            order.collect::<Result<_>>()?,
            skip,
            fetch,
        )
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
        Ok(LogicalPlan::Window(Window::try_new(
            calls,
            Arc::new(input),
        )?))
    }

    /// A grand total has a row even where there is nothing to add up. So each list of arguments gets
    /// one more row, which makes a group but which no aggregate sees.
    fn aggregate(&self, step: Aggregate, keeps_empty: bool) -> Result<LogicalPlan> {
        let (keys, carried) = self.as_groups();
        let mut input = self.push(Arc::unwrap_or_clone(step.input))?;
        let (groups, has_total, set_keys) = match step.group_expr.as_slice() {
            [Expr::GroupingSet(sets @ GroupingSet::GroupingSets(lists))] => {
                let widened = lists
                    .iter()
                    .map(|it| [it.clone(), keys.clone()].concat())
                    .collect();
                let set_keys = Vec::from_iter(sets.distinct_expr().into_iter().cloned());
                (
                    vec![Expr::GroupingSet(GroupingSet::GroupingSets(widened))],
                    lists.iter().any(Vec::is_empty),
                    set_keys,
                )
            }
            groups => {
                let bound = groups
                    .iter()
                    .map(|it| self.bind(it.clone()))
                    .collect::<Result<Vec<_>>>()?;
                ([bound, keys].concat(), groups.is_empty(), Vec::new())
            }
        };
        let (has_total, mut calls) = (has_total && keeps_empty, Vec::new());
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
        let is_left_out = |position| ident(format!("LeftOut{position}"));
        calls.extend(
            set_keys
                .iter()
                .zip(0..)
                .map(|(key, it)| grouping(key.clone()).alias(format!("LeftOut{it}"))),
        );
        calls.push(count(ident(IS_REAL)).alias("RealRows"));
        let is_total =
            all((0..set_keys.len()).map(|it| is_left_out(it).eq(lit(1)))).unwrap_or_default();
        filter(
            aggregate(input, groups, calls)?,
            Some(ident("RealRows").gt(lit(0_i64)).or(is_total)),
        )
    }

    fn with_stand_ins(&self, rows: LogicalPlan) -> Result<LogicalPlan> {
        let stand_in = rows.schema().fields().iter().map(|field| {
            Ok(
                match self
                    .plan
                    .schema()
                    .has_column_with_unqualified_name(field.name())
                {
                    true => ident(field.name()),
                    false => lit(ScalarValue::try_new_null(field.data_type())?).alias(field.name()),
                },
            )
        });
        let stand_ins = project(self.plan.clone(), stand_in.collect::<Result<_>>()?)?;
        let marked = |plan, mark| extend(plan, [lit(ScalarValue::Boolean(mark)).alias(IS_REAL)]);
        union(vec![marked(rows, Some(true))?, marked(stand_ins, None)?])
    }

    fn join(&self, step: Join) -> Result<LogicalPlan> {
        use JoinType::*;
        let (left, right) = (
            Arc::unwrap_or_clone(step.left),
            Arc::unwrap_or_clone(step.right),
        );
        let (kind, condition) = (
            step.join_type,
            step.filter.map(|it| self.bind(it)).transpose()?,
        );
        if matches!(kind, Inner | Left | LeftSemi | LeftAnti) && !is_correlated(&right) {
            return join(self.push(left)?, kind, right, condition);
        }
        if matches!(kind, Inner | Right | RightSemi | RightAnti) && !is_correlated(&left) {
            return join(left, kind, self.push(right)?, condition);
        }
        // Both sides get the domain, and rows meet only if they are for the same arguments.
        let names = Vec::from_iter(self.exprs().iter().map(|it| it.schema_name().to_string()));
        let twins = Vec::from_iter(names.iter().map(|name| format!("{name}Right")));
        let renamed = [
            columns_of(&right),
            self.exprs()
                .into_iter()
                .zip(&twins)
                .map(|(it, twin)| it.alias(twin))
                .collect(),
        ];
        let right = project(self.push(right)?, renamed.concat())?;
        let is_same = self.equals(twins.iter().map(ident));
        let joined = join(
            self.push(left)?,
            kind,
            right,
            all([is_same].into_iter().chain(condition)),
        )?;
        let merged = names.iter().zip(&twins).map(|(name, twin)| match kind {
            Right | RightSemi | RightAnti => ident(twin).alias(name),
            Full => COALESCE.call([ident(name), ident(twin)]).alias(name),
            _ => ident(name),
        });
        let own = step.schema.fields().iter().map(|it| ident(it.name()));
        project(joined, own.chain(merged).collect())
    }
}

/// Whether it starts from the one row of a SELECT with no FROM, and looks at each row by itself.
pub(super) fn is_of_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(it) => it.produce_one_row,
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
        let (params, is_real) = (&mut function.params, ident(IS_REAL));
        for expr in params
            .args
            .iter_mut()
            .chain(params.order_by.iter_mut().map(|it| &mut it.expr))
        {
            *expr = only_where(Some(&is_real), std::mem::take(expr));
        }
        params.filter = Some(Box::new(
            params
                .filter
                .take()
                .map_or(is_real.clone(), |it| is_real.and(*it)),
        ));
    }
    call
}
