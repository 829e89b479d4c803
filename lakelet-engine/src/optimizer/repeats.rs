//! Finds the aggregates that a query has more than once, as where it uses a WITH query twice.
//!
//! ```text
//! Join                      =>  Join
//!   Aggregate over Scan t         SharedResult over Aggregate over Scan t
//!   Aggregate over Scan t         SharedResult, with the same rows: only one input runs
//! ```

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use lakelet_dialects::once::Once;
use parking_lot::Mutex;

use super::barriers::{Barrier, with_barriers};
use super::shared_result::{SharedResult, SharedResultExec};
use crate::upstream::{ForgetExec, Plan};

/// DataFusion's planner, after the barriers are put in and the repeats are marked.
#[derive(Debug, Default)]
pub(super) struct Planner {
    /// Of the one query that is being planned, by their numbers.
    onces: Mutex<HashMap<u64, Arc<SharedResult>>>,
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &SessionState) -> Result<Plan> {
        let with_barriers = with_barriers(plan)?;
        let plan = with_barriers.as_ref().unwrap_or(plan);
        let repeats = find(plan)?;
        let planner =
            DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self::default())]);
        if repeats.is_empty() {
            return planner.create_physical_plan(plan, state).await;
        }
        let marked = mark(plan.clone(), &repeats)?.data;
        planner.create_physical_plan(&marked, state).await
    }
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Plan],
        state: &SessionState,
    ) -> Result<Option<Plan>> {
        if node.as_any().is::<Barrier>() {
            return Ok(Some(ForgetExec::hiding_statistics(Arc::clone(&inputs[0]))));
        }
        let threads = state.config().target_partitions();
        let result = match node.as_any().downcast_ref::<Once>() {
            Some(once) => {
                let mut onces = self.onces.lock();
                let required = || Arc::new(SharedResult::required());
                Some(onces.entry(once.number).or_insert_with(required).clone())
            }
            None => {
                (node.as_any().downcast_ref::<Repeat>()).map(|repeat| Arc::clone(&repeat.result))
            }
        };
        Ok(result.map(|result| SharedResultExec::over(Arc::clone(&inputs[0]), result, threads)))
    }
}

/// An aggregate, and the addresses of its tables. Plans compare tables by name alone, but in a view
/// a name can mean another table.
type Identity = (LogicalPlan, Vec<usize>);
type Repeats = HashMap<Identity, Arc<SharedResult>>;

fn find(plan: &LogicalPlan) -> Result<Repeats> {
    let mut aggregates = 0;
    let mut is_recursive = false;
    plan.apply_with_subqueries(|step| {
        aggregates += usize::from(matches!(step, LogicalPlan::Aggregate(_)));
        is_recursive |= matches!(step, LogicalPlan::RecursiveQuery(_));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if aggregates < 2 || is_recursive {
        return Ok(Repeats::new());
    }

    let mut counts = HashMap::<_, usize>::new();
    plan.apply_with_subqueries(|step| {
        let Some(identity) = identity(step)? else {
            return Ok(TreeNodeRecursion::Continue);
        };
        let count = counts.entry(identity).or_default();
        *count += 1;
        // What lies inside a repeat runs once with it.
        Ok(match count {
            1 => TreeNodeRecursion::Continue,
            _ => TreeNodeRecursion::Jump,
        })
    })?;
    let repeated = counts.into_iter().filter(|(_, count)| *count > 1);
    Ok(repeated.map(|(key, _)| (key, Arc::default())).collect())
}

/// `None` unless the plan is an aggregate that gives the same rows each time.
fn identity(plan: &LogicalPlan) -> Result<Option<Identity>> {
    if !matches!(plan, LogicalPlan::Aggregate(_)) {
        return Ok(None);
    }
    let mut tables = Vec::new();
    let mut is_repeatable = true;
    plan.apply_with_subqueries(|step| {
        is_repeatable &= !step.expressions().iter().any(Expr::is_volatile);
        if let LogicalPlan::TableScan(scan) = step {
            let table = source_as_provider(&scan.source).ok();
            is_repeatable &= table.is_some();
            tables.extend(table.map(|table| Arc::as_ptr(&table).addr()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(is_repeatable.then(|| (plan.clone(), tables)))
}

fn mark(plan: LogicalPlan, repeats: &Repeats) -> Result<Transformed<LogicalPlan>> {
    let result = identity(&plan)?.and_then(|key| repeats.get(&key)).cloned();
    let input = (plan.map_subqueries(|inner| mark(inner, repeats))?)
        .transform_data(|plan| plan.map_children(|inner| mark(inner, repeats)))?;
    let Some(result) = result else {
        return Ok(input);
    };
    let input = input.data;
    let node = Arc::new(Repeat { input, result });
    Ok(Transformed::yes(LogicalPlan::Extension(Extension { node })))
}

#[derive(Debug)]
struct Repeat {
    input: LogicalPlan,
    result: Arc<SharedResult>,
}

impl UserDefinedLogicalNodeCore for Repeat {
    fn name(&self) -> &str {
        "Repeat"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(UserDefinedLogicalNodeCore::name(self))
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            input: inputs.swap_remove(0),
            result: Arc::clone(&self.result),
        })
    }
}

impl PartialEq for Repeat {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.result, &other.result)
    }
}

impl Eq for Repeat {}

impl PartialOrd for Repeat {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for Repeat {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.result).hash(state);
    }
}
