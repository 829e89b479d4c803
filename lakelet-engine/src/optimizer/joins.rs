//! Stands in for DataFusion's choice of joins, which keeps the order of the SQL text.
//!
//! ```text
//! HashJoin                      =>  HashJoin
//!   HashJoin                          Scan small
//!     Scan large, Scan medium         HashJoin
//!   Scan small                          Scan medium, Scan large
//! ```

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::with_new_children_if_necessary;
use lakelet_core::cancellation;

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
pub(super) struct PlanJoins {
    /// How many bytes a step can expect to hold before it spills.
    pub(super) room: f64,
}

impl PhysicalOptimizerRule for PlanJoins {
    fn optimize(&self, mut plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if config.optimizer.join_reordering {
            plan = without_needless_padding(plan, &[])?;
        }
        let room = self.room;
        Ok(Methods { config, room }.plan(plan)?.plan)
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
    room: f64,
}

impl Methods<'_> {
    fn holds(&self, input: &Plan, estimate: &Estimate) -> bool {
        estimate.rows * (2.0 * bytes_per_row(&input.schema()) + HASH_BYTES_PER_ROW) <= self.room
    }

    fn plan(&self, plan: Plan) -> Result<Planned> {
        cancellation::check()?;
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
            [input] if is_optional && !self.holds(&step, input) => {
                Ok(Arc::clone(step.children()[0]))
            }
            [left, right] if let Some(join) = step.downcast_ref::<HashJoinExec>() => {
                let is_better_swapped = may_swap
                    && join.join_type.supports_swap()
                    && !join.null_aware
                    && builds_right_cheaper(join, left, right)
                    && (self.holds(join.right(), right) || right.rows < left.rows);
                if is_better_swapped {
                    return join.swap_inputs(self.mode(join.right(), right, left));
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

    /// A hash join with its sides as they are.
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
        let mode = self.mode(join.left(), left, right);
        join.builder().with_partition_mode(mode).build_exec()
    }

    /// One thread builds a shared table while the others wait. A table for each thread needs the
    /// rows of both sides dealt out by key, but also spills on all threads.
    fn mode(&self, built: &Plan, build: &Estimate, probe: &Estimate) -> PartitionMode {
        let options = &self.config.optimizer;
        let waiting = self.config.execution.target_partitions.saturating_sub(1) as f64;
        let is_small = build.rows <= options.hash_join_single_partition_threshold_rows as f64;
        let is_quick = build.rows * waiting <= probe.rows && self.holds(built, build);
        if is_small || is_quick || !options.repartition_joins {
            return PartitionMode::CollectLeft;
        }
        PartitionMode::Partitioned
    }
}

fn builds_right_cheaper(join: &HashJoinExec, left: &Estimate, right: &Estimate) -> bool {
    let matches = left.matches(right, join);
    let cost = |build, probe, kind| Cost::of_join(build, probe, matches, may_filter_probe(kind));
    let left = Cost::of(left, &join.left().schema());
    let right = Cost::of(right, &join.right().schema());
    cost(right, left, join.join_type.swap()).total() < cost(left, right, join.join_type).total()
}
