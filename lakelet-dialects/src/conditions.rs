//! Conditions. Chains of AND and OR are built as balanced trees, so that long ones stay shallow.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Operator, binary_expr};

/// Joined by AND. `None` if there are none.
pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    chain(Operator::And, conditions)
}

/// Joined by OR. `None` if there are none.
pub fn any(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    chain(Operator::Or, conditions)
}

/// The operands stay in their order.
pub fn chain(operator: Operator, operands: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    let mut level = Vec::from_iter(operands);
    while level.len() > 1 {
        let mut operands = std::mem::take(&mut level).into_iter();
        while let Some(left) = operands.next() {
            level.push(match operands.next() {
                Some(right) => binary_expr(left, operator, right),
                None => left,
            });
        }
    }
    level.pop()
}

/// In the order in which they were written.
pub fn operands(operator: Operator, chain: Expr) -> Vec<Expr> {
    let mut pending = vec![chain];
    let mut found = Vec::new();
    while let Some(part) = pending.pop() {
        match part {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op == operator => {
                pending.extend([*right, *left])
            }
            Expr::Alias(alias) => pending.push(*alias.expr),
            other => found.push(other),
        }
    }
    found
}

/// The operands of its ANDs.
pub fn conjuncts(condition: Expr) -> Vec<Expr> {
    operands(Operator::And, condition)
}

/// NOT, moved inside as far as it goes.
#[recursive::recursive]
pub fn negated(condition: Expr) -> Expr {
    match condition {
        Expr::Not(inner) => *inner,
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (op, op.negate()) {
            (Operator::And, _) => negated(*left).or(negated(*right)),
            (Operator::Or, _) => negated(*left).and(negated(*right)),
            (_, Some(opposite)) => binary_expr(*left, opposite, *right),
            (_, None) => !binary_expr(*left, op, *right),
        },
        Expr::IsNull(value) => Expr::IsNotNull(value),
        Expr::IsNotNull(value) => Expr::IsNull(value),
        Expr::InList(list) => list.expr.in_list(list.list, !list.negated),
        other => !other,
    }
}

pub(crate) fn negated_if(is_negated: bool, test: Expr) -> Expr {
    if is_negated { negated(test) } else { test }
}

/// CASE. A result that follows those of the tests is its ELSE.
pub(crate) fn case_of(operand: Option<Expr>, tests: Vec<Expr>, results: Vec<Expr>) -> Expr {
    let mut results = results.into_iter().map(Box::new);
    let branches = tests.into_iter().map(Box::new).zip(&mut results).collect();
    Expr::Case(Case::new(operand.map(Box::new), branches, results.next()))
}

/// How many nodes it has.
pub fn size_of_tree(expr: &Expr) -> usize {
    let mut parts = 0;
    let counted = expr.apply(|_| {
        parts += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    counted.map_or(usize::MAX, |_| parts)
}
