//! Carries the keys of each hash join's built side down to the scans under its probing side.
//!
//! A filter says that the join will drop the rows that fail it. It may go down through any step
//! whose other rows do not depend on those: other joins, unions, and aggregates by that key.
//!
//! ```text
//! HashJoin ON a.k = b.k  =>  HashJoin ON a.k = b.k
//!   Scan a                     KeyCollector a.k over Scan a
//!   Scan b                     Scan b WHERE b.k is among those keys
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::with_new_children_if_necessary;
use lakelet_core::expressions::{as_column, column, with_columns_replaced};
use lakelet_core::scan::{self, InKeys, KeySet, KeySlot};

use super::key_collector::{KeyCollectorExec, Wanted};
use crate::upstream::{ForgetExec, Plan};

type Filter = Arc<dyn PhysicalExpr>;

/// A step gets those of the nearest joins. In a long chain, every scan would get one from every join.
const MOST_FILTERS: usize = 12;

pub(super) fn add_key_filters(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    // A recursive query runs its joins again and again, with other keys.
    if !config.optimizer.enable_join_dynamic_filter_pushdown
        || plan.exists(|step| Ok(step.is::<RecursiveQueryExec>()))?
    {
        return Ok(plan);
    }
    Descent::default().filtered(plan, Vec::new())
}

/// Whether a join that builds its left side has no use for the right rows without a match.
pub(super) fn may_filter_probe(kind: JoinType) -> bool {
    use JoinType::*;
    matches!(
        kind,
        Inner | Left | LeftSemi | RightSemi | LeftAnti | LeftMark
    )
}

#[derive(Default)]
struct Descent {
    /// The keys that have reached a scan.
    used: Vec<KeySlot>,
}

impl Descent {
    fn filtered(&mut self, step: Plan, mut filters: Vec<Filter>) -> Result<Plan> {
        // Other rows would take the places of those left out.
        if step.fetch().is_some() {
            filters.clear();
        }
        // With no column to follow, a filter would go into every input, even one that is shared.
        filters.retain(|filter| !collect_columns(filter).is_empty());
        filters.drain(..filters.len().saturating_sub(MOST_FILTERS));
        if !filters.is_empty()
            && let Some(scan) = scan::with_conditions(&step, &filters)?
        {
            self.used
                .extend(filters.iter().filter_map(slot_of).cloned());
            return Ok(scan);
        }
        if step.children().is_empty() {
            return Ok(step);
        }
        if let Some(join) = step.downcast_ref::<HashJoinExec>() {
            let sides = self.filtered_sides(join, &filters)?;
            return with_new_children_if_necessary(step, sides);
        }

        let inputs = step.children().into_iter().map(|input| {
            let in_input =
                |filter| with_columns_replaced(filter, |column| source(&step, input, column));
            let filters = filters.iter().filter_map(in_input).collect();
            self.filtered(Arc::clone(input), filters)
        });
        let inputs = inputs.collect::<Result<_>>()?;
        let step = with_new_children_if_necessary(step, inputs)?;

        // Scans skip only some of the rows of a group that fails, and a sum of the others could make
        // the query fail, as a divisor of zero.
        let ends_groups = |aggregate: &AggregateExec| {
            aggregate.mode().output_mode() == AggregateOutputMode::Final
        };
        if step.downcast_ref().is_some_and(ends_groups) {
            filters.retain(|filter| slot_of(filter).is_some_and(|slot| self.is_used(slot)));
            if let Some(all) = conjunction_opt(filters) {
                return Ok(Arc::new(FilterExec::try_new(all, step)?));
            }
        }
        Ok(step)
    }

    fn filtered_sides(&mut self, join: &HashJoinExec, filters: &[Filter]) -> Result<Vec<Plan>> {
        let on_side = |side| {
            let in_side =
                |filter| with_columns_replaced(filter, |column| source_in_join(join, side, column));
            Vec::from_iter(filters.iter().filter_map(in_side))
        };
        let on_build = on_side(JoinSide::Left);
        let mut on_probe = on_side(JoinSide::Right);

        let mut wanted: Vec<Wanted> = Vec::new();
        let drops_nulls = join.null_equality == NullEquality::NullEqualsNothing && !join.null_aware;
        for (built, probing) in join.on() {
            let suits = KeySet::suits(&built.data_type(&join.left().schema())?);
            if suits
                && drops_nulls
                && may_filter_probe(join.join_type)
                && as_column(built).is_some()
            {
                let value = Arc::clone(probing);
                let keys = KeySlot::default();
                wanted.push((Arc::clone(built), Arc::clone(&keys)));
                on_probe.push(Arc::new(InKeys { value, keys }));
            }
        }
        let probe = self.filtered(Arc::clone(join.right()), on_probe)?;
        wanted.retain(|(_, slot)| self.is_used(slot));

        let must_start_late = !on_build.is_empty();
        let mut build = self.filtered(Arc::clone(join.left()), on_build)?;
        if build.is::<RepartitionExec>() && !wanted.is_empty() {
            // Under it, all keys are known before any thread has ended its part of the table.
            let dealt = KeyCollectorExec::over(Arc::clone(build.children()[0]), wanted);
            build = build.with_new_children(vec![dealt])?;
        } else if must_start_late || !wanted.is_empty() {
            build = KeyCollectorExec::over(build, wanted);
        }
        Ok(vec![build, probe])
    }

    fn is_used(&self, slot: &KeySlot) -> bool {
        self.used.iter().any(|used| Arc::ptr_eq(used, slot))
    }
}

fn slot_of(filter: &Filter) -> Option<&KeySlot> {
    Some(&filter.downcast_ref::<InKeys>()?.keys)
}

/// What a column of a step is in terms of its input, if rows may be left out of that input by it.
fn source(step: &Plan, input: &Plan, position: usize) -> Option<Arc<dyn PhysicalExpr>> {
    let expr = if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        Arc::clone(&projection.expr().get(position)?.expr)
    } else if let Some(filter) = step.downcast_ref::<FilterExec>() {
        let picks = filter.projection().as_ref();
        let position = picks.map_or(position, |picks| picks[position]);
        column(&input.schema(), position)
    } else if let Some(aggregate) = step.downcast_ref::<AggregateExec>() {
        let groups = aggregate.group_expr();
        let is_plain = groups.is_single() && aggregate.limit_options().is_none();
        Arc::clone(&groups.expr().get(position).filter(|_| is_plain)?.0)
    } else if step.is::<RepartitionExec>()
        || step.is::<CoalescePartitionsExec>()
        || step.is::<CooperativeExec>()
        || step.is::<ForgetExec>()
        || step.is::<SortExec>()
        || step.is::<UnionExec>()
        || step.is::<InterleaveExec>()
    {
        column(&input.schema(), position)
    } else {
        return None;
    };
    Some(expr).filter(|expr| !is_volatile(expr))
}

/// What a column of a join is in terms of one side, if leaving rows out of that side by it only
/// takes rows out of the join.
fn source_in_join(
    join: &HashJoinExec,
    side: JoinSide,
    position: usize,
) -> Option<Arc<dyn PhysicalExpr>> {
    use JoinType::*;
    let left = join.left().schema();
    let right = join.right().schema();
    let picks = join.projection.as_ref();
    let position = picks.map_or(position, |picks| picks[position]);
    let origin = (build_join_schema(&left, &right, &join.join_type).1).swap_remove(position);
    let is_left = side == JoinSide::Left;
    let needs_match = matches!(join.join_type, Inner | LeftSemi | RightSemi);
    let is_kept = match side {
        JoinSide::Left => matches!(join.join_type, Left | LeftAnti | LeftMark),
        _ => matches!(join.join_type, Right | RightAnti | RightMark),
    };
    if origin.side == side && (needs_match || is_kept) && !join.null_aware {
        return Some(column(if is_left { &left } else { &right }, origin.index));
    }
    // A key of the other side has the same value on this one.
    let mut keys = (join.on().iter()).map(|(a, b)| if is_left { (a, b) } else { (b, a) });
    let (ours, _) = keys.find(|(_, theirs)| as_column(theirs) == Some(origin.index))?;
    let key_type = ours.data_type(if is_left { &left } else { &right });
    let is_exact = key_type.is_ok_and(|key_type| KeySet::suits(&key_type));
    (needs_match && origin.side == side.negate() && is_exact).then(|| Arc::clone(ours))
}
