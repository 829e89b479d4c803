//! Lets `s LIKE 'ab%'` skip by bounds.
//!
//! DataFusion tries to, but compares the prefix with string views as another type. That fails, and
//! then the rest of the predicate skips nothing either.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, LikeExpr, Literal, lit};

/// Conditions without LIKE that every row meets if it meets this one.
pub(super) fn implied_by(condition: &Arc<dyn PhysicalExpr>) -> Vec<Arc<dyn PhysicalExpr>> {
    match condition.downcast_ref::<LikeExpr>() {
        Some(like) => range_of(like).unwrap_or_default(),
        None if (condition.exists(|expr| Ok(expr.is::<LikeExpr>()))).unwrap_or(true) => Vec::new(),
        None => vec![Arc::clone(condition)],
    }
}

fn range_of(like: &LikeExpr) -> Option<Vec<Arc<dyn PhysicalExpr>>> {
    if like.negated() || like.case_insensitive() {
        return None;
    }
    let pattern = like.pattern().downcast_ref::<Literal>()?;
    let ScalarValue::Utf8View(Some(pattern)) = pattern.value() else {
        return None;
    };
    let Range { start, end } = range_of_like(pattern)?;

    let compare = |operator, text: String| {
        let text = lit(ScalarValue::Utf8View(Some(text)));
        Arc::new(BinaryExpr::new(Arc::clone(like.expr()), operator, text)) as _
    };
    let from = compare(Operator::GtEq, start);
    Some(vec![from, compare(Operator::Lt, end)])
}

/// The strings that start as a pattern does, up to its first special character.
pub fn range_of_like(pattern: &str) -> Option<Range<String>> {
    let prefix = pattern.split(['%', '_', '\\']).next()?;
    let mut beyond = prefix.to_owned();
    let last = beyond.pop()?;
    beyond.push((last..=char::MAX).nth(1)?);
    Some(prefix.to_owned()..beyond)
}
