//! A part of a plan that several others use, and that could give each of them other rows.

use std::collections::HashMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

pub(crate) fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Its copies run once between them. No filter and no choice of columns passes it, so that they stay alike.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct Once {
    pub(super) number: u64,
    input: LogicalPlan,
}

impl Once {
    pub(crate) fn over(input: LogicalPlan) -> LogicalPlan {
        Self::numbered(unique_number(), input)
    }

    /// For a rewrite that is made to several copies. Those with the same `change` are copies still.
    pub(crate) fn anew(&self, change: u64, input: LogicalPlan) -> LogicalPlan {
        let mut hasher = DefaultHasher::new();
        (self.number, change).hash(&mut hasher);
        Self::numbered(hasher.finish(), input)
    }

    fn numbered(number: u64, input: LogicalPlan) -> LogicalPlan {
        LogicalPlan::Extension(Extension {
            node: Arc::new(Self { number, input }),
        })
    }

    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    pub(crate) fn input(&self) -> &LogicalPlan {
        &self.input
    }
}

impl UserDefinedLogicalNodeCore for Once {
    fn name(&self) -> &str {
        "Once"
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

    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.schema().fields().len()).collect()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(UserDefinedLogicalNodeCore::name(self))
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            number: self.number,
            input: inputs.swap_remove(0),
        })
    }
}

/// One with no copy would only stand in the optimizer's way.
#[derive(Debug)]
pub(crate) struct DropLoneOnce {
    /// DataFusion drops columns of a recursive query that its own next round needs.
    pub(crate) spares_recursion: bool,
}

impl OptimizerRule for DropLoneOnce {
    fn name(&self) -> &str {
        "drop_lone_once"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut copies = HashMap::<_, usize>::new();
        plan.apply_with_subqueries(|step| {
            if let Some(once) = Once::of(step) {
                *copies.entry(once.number).or_default() += 1;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        if copies.values().all(|count| *count > 1) {
            return Ok(Transformed::no(plan));
        }
        plan.transform_up_with_subqueries(|step| match Once::of(&step) {
            Some(Once {
                input: LogicalPlan::RecursiveQuery(_),
                ..
            }) if self.spares_recursion => Ok(Transformed::no(step)),
            Some(once) if copies[&once.number] == 1 => Ok(Transformed::yes(once.input.clone())),
            _ => Ok(Transformed::no(step)),
        })
    }
}
