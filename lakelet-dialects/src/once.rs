//! A part of a plan that several others use, and that could give each of them other rows.

use std::collections::HashMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

pub(crate) fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Its copies run once between them. No filter and no choice of columns passes it, so that they stay alike.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Once {
    /// The same in all of its copies.
    pub number: u64,
    input: LogicalPlan,
}

impl Once {
    /// A plan that may now be copied.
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
        let node = Arc::new(Self { number, input });
        LogicalPlan::Extension(Extension { node })
    }

    /// The step, if it is one.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    /// How often each number occurs in a plan.
    pub fn count_copies(plan: &LogicalPlan) -> Result<HashMap<u64, usize>> {
        let mut copies = HashMap::new();
        plan.apply_with_subqueries(|step| {
            if let Some(once) = Self::of(step) {
                *copies.entry(once.number).or_default() += 1;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(copies)
    }

    /// What runs once.
    pub fn input(&self) -> &LogicalPlan {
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
