//! CASE, and the functions that are short for it. Only the chosen value is computed.

use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::nullif;
use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast::{self, CaseWhen};
use lakelet_core::Result;
use lakelet_core::operators::picks::{COALESCE, COALESCE_LAZILY};

use crate::conditions::{case_of, size_of_tree};
use crate::planner::steps::contains;
use crate::planner::{Planner, Scope, Value, exprs_of, subqueries};

/// CASE has a copy of each operand of `coalesce`. Nested, those would double a tree at each level.
const MOST_COPIED_PARTS: usize = 40;

impl Planner<'_> {
    pub(super) fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&ast::Expr>,
        scope: &Scope,
    ) -> Result<Value> {
        let operand = operand
            .map(|operand| self.expr(operand, scope))
            .transpose()?;
        let mut tests = self.exprs(branches.iter().map(|branch| &branch.condition), scope)?;
        let mut results = self.exprs(
            branches
                .iter()
                .map(|branch| &branch.result)
                .chain(otherwise),
            scope,
        )?;
        results.resize(tests.len() + 1, Value::null());
        let Some(operand) = operand else {
            let tests = tests.into_iter().map(|test| self.truth(test));
            return self.choose("CASE", None, tests.collect::<Result<_>>()?, results);
        };
        tests.insert(0, operand);
        let mut keys = self.members("CASE", tests)?.into_iter().map(|key| key.expr);
        self.choose("CASE", keys.next(), keys.collect(), results)
    }

    /// There is one more result than there are tests.
    fn choose(
        &self,
        construct: &str,
        operand: Option<Expr>,
        tests: Vec<Expr>,
        results: Vec<Value>,
    ) -> Result<Value> {
        let results = self.unify(construct, results)?;
        Ok(like_all(&results).by(case_of(operand, tests, exprs_of(results))))
    }

    /// `None` if the name and the number of arguments are not those of such a function.
    pub(super) fn choice(&self, name: &str, arguments: &[Value]) -> Option<Result<Value>> {
        let choose = |test: Result<Expr>, then: &Value, otherwise: &Value| {
            let results = vec![then.clone(), otherwise.clone()];
            self.choose(name, None, vec![test?], results)
        };
        Some(match (name, arguments) {
            ("coalesce", [_, ..]) | ("nvl" | "ifnull", [_, _]) => self.coalesce(arguments.to_vec()),
            ("if", [test, then, otherwise]) => choose(self.truth(test.clone()), then, otherwise),
            ("nvl2", [tested, then, otherwise]) => {
                choose(Ok(tested.expr.clone().is_not_null()), then, otherwise)
            }
            ("nullif", [value, other]) => self.null_if(value, other),
            _ => return None,
        })
    }

    fn null_if(&self, value: &Value, other: &Value) -> Result<Value> {
        match self.compare(value.duplicate()?, Operator::Eq, other.clone())? {
            // This computes the value once.
            Expr::BinaryExpr(test) if *test.left == value.expr => {
                Ok(value.by(nullif(*test.left, *test.right)))
            }
            test => {
                let results = vec![Value::null(), value.clone()];
                self.choose("nullif", None, vec![test], results)
            }
        }
    }

    pub(in crate::planner) fn coalesce(&self, values: Vec<Value>) -> Result<Value> {
        let mut values = self.unify("coalesce", values)?;
        let like = like_all(&values);
        values.retain(|value| !value.expr.as_literal().is_some_and(ScalarValue::is_null));
        let copies = values.iter().map(Value::duplicate);
        let mut exprs = exprs_of(copies.collect::<Result<Vec<_>>>()?);
        let is_at_hand = |expr: &Expr| {
            matches!(
                expr,
                Expr::Column(_) | Expr::Literal(..) | Expr::OuterReferenceColumn(..)
            )
        };
        let last_computed = exprs
            .iter()
            .rposition(|expr| !is_at_hand(expr))
            .unwrap_or(0);
        // CASE would compute its operand twice, and get two values if that is random.
        let first_volatile = exprs.iter().position(Expr::is_volatile);
        let eager_from = first_volatile.unwrap_or(last_computed).min(last_computed);
        let mut eager = exprs.split_off(eager_from);
        let rest = match eager.len() {
            0 => Expr::Literal(ScalarValue::try_new_null(&like.data_type)?, None),
            1 => eager.swap_remove(0),
            _ => COALESCE.call(eager),
        };
        if exprs.is_empty() {
            return Ok(like.by(rest));
        }
        // A subquery is guarded by the CASE that it is in.
        let has_subquery = |expr: &Expr| contains(expr, subqueries::is_call);
        if exprs
            .iter()
            .any(|expr| size_of_tree(expr) > MOST_COPIED_PARTS)
            && !exprs[1..].iter().chain([&rest]).any(has_subquery)
        {
            let before = |rest, first| COALESCE_LAZILY.call([first, rest]);
            return Ok(like.by(exprs.into_iter().rfold(rest, before)));
        }
        let tests = exprs.iter().cloned().map(Expr::is_not_null).collect();
        exprs.push(rest);
        Ok(like.by(case_of(None, tests, exprs)))
    }
}

/// The type of a value that is any one of these.
fn like_all(values: &[Value]) -> Value {
    let mut like = values[0].by(Expr::default());
    let may_be_padded = |value: &Value| value.is_padded || value.expr.as_literal().is_some();
    like.is_padded = values.iter().any(|value| value.is_padded) && values.iter().all(may_be_padded);
    like
}
