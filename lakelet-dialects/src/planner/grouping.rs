//! GROUP BY, and the step that computes a SELECT's aggregates.

use std::collections::{HashMap, HashSet};

use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::{Expr, GroupingSet, LogicalPlan, ident, lit, when};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};
use lakelet_core::operators::keys::groups_by_bits;
use lakelet_core::types::Kind;
use lakelet_core::{Error, ErrorKind, Result};

use super::expressions::comparable;
use super::steps::{aggregate, as_given, contains, extend, named, parts, replaced, rewritten};
use super::windows::is_window;
use super::{Named, Planner, Scope, Value, refusal, subqueries};

const MAX_GROUPING_SETS: usize = 4_096;

/// Each has the positions of its keys.
type Sets = Vec<Vec<usize>>;

#[derive(Default)]
pub(super) struct Grouping {
    pub(super) keys: Vec<Value>,
    /// Empty if there is one group for each combination of all keys.
    sets: Sets,
    /// Whether rows are grouped even if no aggregate is called.
    pub(super) is_written: bool,
}

impl Grouping {
    pub(super) fn by(values: Vec<Value>) -> Self {
        let mut grouping = Self {
            is_written: true,
            ..Self::default()
        };
        for value in values {
            grouping.position_of(value);
        }
        grouping
    }

    fn position_of(&mut self, key: Value) -> usize {
        if let Some(position) = self.keys.iter().position(|known| known.expr == key.expr) {
            return position;
        }
        self.keys.push(key);
        self.keys.len() - 1
    }
}

pub(super) fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_))
}

pub(super) fn forbid_aggregates(expr: &Expr, place: &str) -> Result<()> {
    let kind = match (contains(expr, is_aggregate), contains(expr, is_window)) {
        (_, true) => "a window function",
        (true, _) => "an aggregate",
        _ if contains(expr, |part| matches!(part, Expr::Unnest(_))) && place != GROUP_BY => {
            "unnest"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{place} cannot use {kind}")))
}

const GROUP_BY: &str = "GROUP BY";

impl Planner<'_> {
    pub(super) fn grouping(
        &mut self,
        clause: Option<&GroupByExpr>,
        items: &[Named],
        scope: &Scope,
    ) -> Result<Grouping> {
        let (elements, modifiers) = match clause {
            None => return Ok(Grouping::default()),
            Some(GroupByExpr::Expressions(elements, modifiers)) => (elements, modifiers),
            Some(GroupByExpr::All(modifiers)) if modifiers.is_empty() => {
                let is_key = |value: &Value| {
                    value.expr.any_column_refs() && forbid_aggregates(&value.expr, GROUP_BY).is_ok()
                };
                let keys =
                    Vec::from_iter(items.iter().map(|item| item.value.clone()).filter(is_key));
                if keys.is_empty() {
                    return Ok(Grouping::default());
                }
                return Ok(Grouping::by(keys));
            }
            Some(all) => return Err(refusal(all)),
        };
        let singly = || elements.iter().map(|key| vec![key.clone()]).collect();
        let elements = match modifiers.as_slice() {
            [] => elements.clone(),
            [GroupByWithModifier::Rollup] => vec![ast::Expr::Rollup(singly())],
            [GroupByWithModifier::Cube] => vec![ast::Expr::Cube(singly())],
            [GroupByWithModifier::GroupingSets(sets)] => vec![sets.clone()],
            [.., other] => return Err(refusal(format!("{other} after the keys of GROUP BY"))),
        };
        let mut grouping = Grouping {
            is_written: !elements.is_empty(),
            ..Grouping::default()
        };
        let scope = scope.with_items(items, |_| false);
        let sets = self.sets_of(&elements, &mut |planner, key| {
            let key = planner.key(key, items, &scope, GROUP_BY)?;
            forbid_aggregates(&key.expr, GROUP_BY)?;
            Ok(grouping.position_of(key))
        })?;
        grouping.sets = if sets.len() > 1 { sets } else { Vec::new() };
        Ok(grouping)
    }

    /// Every way to take one set from each element.
    fn sets_of(
        &mut self,
        elements: &[ast::Expr],
        position_of: &mut dyn FnMut(&mut Self, &ast::Expr) -> Result<usize>,
    ) -> Result<Sets> {
        let mut sets = vec![Vec::new()];
        for element in elements {
            let mut each = |lists: &[Vec<ast::Expr>]| -> Result<Sets> {
                let lists = lists.iter().map(|list| self.sets_of(list, position_of));
                Ok(lists.collect::<Result<Vec<_>>>()?.concat())
            };
            let choices = match element {
                ast::Expr::GroupingSets(lists) => each(lists)?,
                ast::Expr::Tuple(keys) => each(std::slice::from_ref(keys))?,
                ast::Expr::Rollup(lists) => {
                    let levels = each(lists)?;
                    let lengths = (0..=levels.len()).rev();
                    lengths.map(|length| levels[..length].concat()).collect()
                }
                ast::Expr::Cube(lists) => (each(lists)?.into_iter())
                    .try_fold(vec![Vec::new()], |sets, keys| {
                        product(&sets, &[keys, Vec::new()])
                    })?,
                key => vec![vec![position_of(self, key)?]],
            };
            sets = product(&sets, &choices)?;
        }
        Ok(sets)
    }

    /// Groups the rows, and puts the expressions in terms of the groups.
    pub(super) fn group(
        &mut self,
        plan: LogicalPlan,
        grouping: Grouping,
        exprs: &mut [&mut Expr],
    ) -> Result<LogicalPlan> {
        let Grouping { keys, sets, .. } = grouping;
        let written_calls = parts(exprs.iter().map(|expr| &**expr), is_aggregate)?;
        let mut values = Vec::from_iter(keys.iter().map(|key| key.expr.clone()));
        let plan = self.unnest(plan, &mut Vec::from_iter(&mut values))?;
        let mut calls = written_calls.clone();
        let mut plan =
            subqueries::attach(plan, values.iter_mut().chain(&mut calls), &mut self.names)?;

        let mut groups = Vec::new();
        let mut columns = Vec::new();
        let mut results = Vec::new();
        let mut firsts = Vec::new();
        for (key, value) in keys.iter().zip(values) {
            let compared = comparable(key.by(value.clone()))?;
            let name = match compared.try_as_col() {
                Some(column) => column.name.clone(),
                None => self.names.fresh("key"),
            };
            // Arrow groups most nested values as they are. For the others, bytes stand in.
            let is_plain = key.kind().is_nested() && groups_by_bits(&key.data_type);
            let group = if is_plain { value.clone() } else { compared };
            groups.push(named(group, &name));
            let mut result = ident(&name);
            let has_stand_in = key.kind().is_nested() || key.kind() == Kind::Interval;
            if (has_stand_in && !is_plain) || key.is_padded {
                let first = self.names.fresh("first");
                firsts.push(first_value(value, Vec::new()).alias(&first));
                result = when(result.is_not_null(), ident(first)).end()?;
            }
            columns.push((key.expr.clone(), ident(name)));
            results.push((key.expr.clone(), result));
        }
        if !sets.is_empty() && !groups.is_empty() {
            let computed = groups.iter().filter(|group| group.try_as_col().is_none());
            plan = extend(plan, computed.cloned())?;
            let set = |keys: &Vec<usize>| keys.iter().map(|key| columns[*key].1.clone()).collect();
            let sets = GroupingSet::GroupingSets(sets.iter().map(set).collect());
            groups = vec![Expr::GroupingSet(sets)];
        } else if !sets.is_empty() {
            return Err(refusal("more than one grouping set, all of them empty,"));
        }

        let mut taken = HashSet::new();
        let mut totals = HashMap::new();
        for (written, call) in written_calls.into_iter().zip(&mut calls) {
            if let Expr::AggregateFunction(function) = &written
                && function.func.name() == "grouping"
            {
                let is_key = |argument: &Expr| keys.iter().any(|key| key.expr == *argument);
                if !function.params.args.iter().all(is_key) {
                    return Err(Error::invalid(
                        "the arguments of `grouping` must be keys of GROUP BY",
                    ));
                }
                *call = replaced(written.clone(), &columns)?;
            }
            // DataFusion plans a DISTINCT call better if it has no alias.
            let mut name = call.schema_name().to_string();
            if taken.contains(&name) || call.contains_outer() {
                name = self.names.fresh("aggregate");
                *call = std::mem::take(call).alias(&name);
            }
            totals.insert(written, ident(&name));
            taken.insert(name);
        }
        calls.extend(firsts);
        if groups.is_empty() && calls.is_empty() {
            calls.push(count(lit(1_i64)));
        }
        for expr in exprs {
            **expr = over_groups(std::mem::take(*expr), &results, &totals)?;
        }
        aggregate(plan, groups, calls)
    }
}

fn product(sets: &[Vec<usize>], choices: &[Vec<usize>]) -> Result<Sets> {
    if sets.len() * choices.len() > MAX_GROUPING_SETS {
        let message = format!("GROUP BY has more than {MAX_GROUPING_SETS} grouping sets");
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    let mut product = Vec::new();
    for set in sets {
        for more in choices {
            let keys = std::collections::BTreeSet::from_iter(set.iter().chain(more).copied());
            product.push(Vec::from_iter(keys));
        }
    }
    Ok(product)
}

/// A constant key stands only for a whole item, and not for each use of that constant.
fn over_groups(expr: Expr, keys: &[(Expr, Expr)], totals: &HashMap<Expr, Expr>) -> Result<Expr> {
    let is_constant = expr.as_literal().is_some();
    rewritten(expr, |part| {
        if is_aggregate(part) {
            return Ok(totals.get(part).cloned());
        }
        match (keys.iter().find(|(written, _)| written == part), part) {
            (_, Expr::Literal(..)) if !is_constant => Ok(None),
            (Some((_, result)), _) => Ok(Some(result.clone())),
            (None, Expr::Column(column)) => {
                let name = as_given(&column.name);
                Err(Error::invalid(format!(
                    "column `{name}` must be in GROUP BY, or inside an aggregate"
                ))
                .about(name))
            }
            _ => Ok(None),
        }
    })
}
