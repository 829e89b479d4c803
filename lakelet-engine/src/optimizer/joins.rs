//! Stands in for DataFusion's choice of joins, which keeps the order of the SQL text.
//!
//! ```text
//! HashJoin                      =>  HashJoin
//!   HashJoin                          Scan small
//!     Scan large, Scan medium         HashJoin
//!   Scan small                          Scan medium, Scan large
//! ```

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_plan::with_new_children_if_necessary;

use super::estimate::{Estimate, bytes_per_row};
use super::join_graph::JoinGraph;
use super::join_order::{self, Cost};
use super::join_tree::Assembly;
use super::key_filters::may_filter_probe;
use super::outer_joins::without_needless_padding;
use super::shared_result::SharedResultExec;
use crate::upstream::{Plan, shielded};

/// What a hash table takes for a row, beside two copies of its values.
const HASH_BYTES_PER_ROW: f64 = 32.0;

#[derive(Debug)]
pub(super) struct PlanJoins(pub(super) Budget);

/// For each step that must hold all of its input in memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub(super) bytes: f64,
    /// Whether to go by the most rows that an input can have, and not by the likely number.
    pub(super) assumes_worst_case: bool,
}

impl Budget {
    fn holds(self, input: &Plan, estimate: &Estimate) -> bool {
        let rows = if self.assumes_worst_case {
            estimate.most_rows
        } else {
            estimate.rows
        };
        rows * (2.0 * bytes_per_row(&input.schema()) + HASH_BYTES_PER_ROW) <= self.bytes
    }
}

impl PhysicalOptimizerRule for PlanJoins {
    fn optimize(&self, mut plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if config.optimizer.join_reordering {
            plan = without_needless_padding(plan, &[])?;
        }
        let budget = self.0;
        Ok(Methods { config, budget }.plan(plan)?.plan)
    }

    fn name(&self) -> &str {
        const DATAFUSIONS: &JoinSelection = &JoinSelection {};
        DATAFUSIONS.name()
    }

    /// The metadata of the inputs' schemas is merged in another order, and fewer columns are padded.
    fn schema_check(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub(super) struct Planned {
    pub(super) plan: Plan,
    pub(super) estimate: Estimate,
}

impl Planned {
    pub(super) fn new(plan: Plan, inputs: &[Estimate]) -> Self {
        let estimate = Estimate::of(&plan, inputs);
        Self { plan, estimate }
    }
}

pub(super) struct Methods<'a> {
    config: &'a ConfigOptions,
    budget: Budget,
}

impl Methods<'_> {
    fn plan(&self, plan: Plan) -> Result<Planned> {
        if self.config.optimizer.join_reordering
            && let Some(graph) = JoinGraph::of(&plan)?
        {
            let (inputs, estimates) = self.plan_all(&graph.inputs)?;
            if let Some(tree) = join_order::cheapest(&graph, &estimates) {
                let assembly = Assembly {
                    graph: &graph,
                    inputs: &inputs,
                    methods: self,
                };
                return assembly.plan(&tree, &plan.schema());
            }
        }
        let (inputs, estimates) = self.plan_all(plan.children())?;
        let inputs = inputs.into_iter().map(|input| input.plan).collect();
        let mut planned = Planned::new(with_new_children_if_necessary(plan, inputs)?, &estimates);
        planned.plan = shielded(self.choose(planned.plan, &estimates)?)?;
        Ok(planned)
    }

    fn plan_all<'a>(
        &self,
        plans: impl IntoIterator<Item = &'a Plan>,
    ) -> Result<(Vec<Planned>, Vec<Estimate>)> {
        let planned = plans.into_iter().map(|plan| self.plan(Arc::clone(plan)));
        let planned = planned.collect::<Result<Vec<_>>>()?;
        let estimates = planned.iter().map(|input| input.estimate.clone()).collect();
        Ok((planned, estimates))
    }

    /// How to run a step that stays in its place.
    fn choose(&self, step: Plan, inputs: &[Estimate]) -> Result<Plan> {
        let may_swap = self.config.optimizer.join_reordering;
        let shared = step.downcast_ref::<SharedResultExec>();
        let is_optional = shared.is_some_and(SharedResultExec::is_optional);
        match inputs {
            [input] if is_optional && !self.budget.holds(&step, input) => {
                Ok(Arc::clone(step.children()[0]))
            }
            [left, right] if let Some(join) = step.downcast_ref::<HashJoinExec>() => {
                let is_better_swapped = may_swap
                    && join.join_type.supports_swap()
                    && !join.null_aware
                    && builds_right_cheaper(join, left, right)
                    && self.budget.holds(join.right(), right);
                if is_better_swapped {
                    return join.swap_inputs(self.mode(right, left));
                }
                self.building_left(step, inputs)
            }
            [left, right] if may_swap && left.rows > right.rows => {
                let looping = step.downcast_ref::<NestedLoopJoinExec>();
                match (step.downcast_ref::<CrossJoinExec>(), looping) {
                    (Some(join), _) => join.swap_inputs(),
                    (_, Some(join)) if join.join_type().supports_swap() => join.swap_inputs(),
                    _ => Ok(step),
                }
            }
            _ => Ok(step),
        }
    }

    /// A hash join with its sides as they are, or a join that spills if the left one is too large.
    pub(super) fn building_left(&self, step: Plan, sides: &[Estimate]) -> Result<Plan> {
        let (Some(join), [left, right]) = (step.downcast_ref::<HashJoinExec>(), sides) else {
            return Ok(step);
        };
        // Only a hash join in one table knows the rule of NOT IN.
        if join.null_aware {
            let builder = join
                .builder()
                .with_partition_mode(PartitionMode::CollectLeft);
            return builder.build_exec();
        }
        if !self.budget.holds(join.left(), left) && can_merge(join) {
            return Ok(Arc::new(SortMergeJoinExec::try_new(
                Arc::clone(join.left()),
                Arc::clone(join.right()),
                join.on.clone(),
                join.filter.clone(),
                join.join_type,
                vec![SortOptions::default(); join.on.len()],
                join.null_equality,
            )?));
        }
        let mode = self.mode(left, right);
        join.builder().with_partition_mode(mode).build_exec()
    }

    /// One thread builds a shared table while the others wait. A table for each thread needs the
    /// rows of both sides dealt out by key.
    fn mode(&self, build: &Estimate, probe: &Estimate) -> PartitionMode {
        let options = &self.config.optimizer;
        let waiting = self.config.execution.target_partitions.saturating_sub(1) as f64;
        let is_small = build.rows <= options.hash_join_single_partition_threshold_rows as f64;
        if is_small || build.rows * waiting <= probe.rows || !options.repartition_joins {
            return PartitionMode::CollectLeft;
        }
        PartitionMode::Partitioned
    }
}

fn builds_right_cheaper(join: &HashJoinExec, left: &Estimate, right: &Estimate) -> bool {
    let matches = left.matches(right, join);
    let cost = |build, probe, kind| {
        let filters = may_filter_probe(kind);
        Cost::of_join(Cost::of(build), Cost::of(probe), matches, filters).total()
    };
    cost(right, left, join.join_type.swap()) < cost(left, right, join.join_type)
}

fn can_merge(join: &HashJoinExec) -> bool {
    let schema = join.left().schema();
    let is_plain = |key: &Arc<dyn datafusion::physical_expr::PhysicalExpr>| {
        key.data_type(&schema).is_ok_and(|kind| !kind.is_nested())
    };
    join.projection.is_none() && join.on.iter().all(|(key, _)| is_plain(key))
}
