//! CASE, and the functions that are short for it. Only the chosen value is computed.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr, Operator};
use datafusion::sql::sqlparser::ast::{self, CaseWhen};
use lakelet_core::Result;
use lakelet_core::operators::picks::COALESCE;

use crate::planner::{Planner, Scope, Value};

impl Planner<'_> {
    pub(super) fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&ast::Expr>,
        scope: &Scope,
    ) -> Result<Value> {
        let operand = operand.map(|it| self.expr(it, scope)).transpose()?;
        let mut tests = self.exprs(branches.iter().map(|it| &it.condition), scope)?;
        let mut results =
            self.exprs(branches.iter().map(|it| &it.result).chain(otherwise), scope)?;
        results.resize(tests.len() + 1, Value::null());
        let Some(operand) = operand else {
            let tests = tests.into_iter().map(|it| self.truth(it));
            return self.choose("CASE", None, tests.collect::<Result<_>>()?, results);
        };
        tests.insert(0, operand);
        let mut keys = self.members("CASE", tests)?.into_iter().map(|it| it.expr);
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
        let like = like_all(&results);
        let mut results = results.into_iter().map(|it| Box::new(it.expr));
        let branches = tests.into_iter().map(Box::new).zip(&mut results).collect();
        Ok(like.by(Expr::Case(Case::new(
            operand.map(Box::new),
            branches,
            results.next(),
        ))))
    }

    /// `None` if the name and the number of arguments are not those of such a function.
    pub(super) fn choice(&self, name: &str, arguments: &[Value]) -> Option<Result<Value>> {
        let choose = |test: Result<Expr>, then: &Value, otherwise: &Value| {
            self.choose(
                name,
                None,
                vec![test?],
                vec![then.clone(), otherwise.clone()],
            )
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
        match self.compare(value.again()?, Operator::Eq, other.clone())? {
            // This computes the value once.
            Expr::BinaryExpr(test) if *test.left == value.expr => Ok(value.by(
                datafusion::functions::core::expr_fn::nullif(*test.left, *test.right),
            )),
            test => self.choose(
                "nullif",
                None,
                vec![test],
                vec![Value::null(), value.clone()],
            ),
        }
    }

    pub(in crate::planner) fn coalesce(&self, values: Vec<Value>) -> Result<Value> {
        let mut values = self.unify("coalesce", values)?;
        let like = like_all(&values);
        values.retain(|it| !it.expr.as_literal().is_some_and(ScalarValue::is_null));
        let mut exprs = values
            .iter()
            .map(|it| Ok(it.again()?.expr))
            .collect::<Result<Vec<_>>>()?;
        let is_at_hand = |it: &Expr| {
            matches!(
                it,
                Expr::Column(_) | Expr::Literal(..) | Expr::OuterReferenceColumn(..)
            )
        };
        let last_computed = exprs.iter().rposition(|it| !is_at_hand(it)).unwrap_or(0);
        // CASE would compute its operand twice, and get two values if that is random.
        let eager_from = exprs
            .iter()
            .position(Expr::is_volatile)
            .unwrap_or(last_computed)
            .min(last_computed);
        let mut eager = exprs.split_off(eager_from);
        let rest = match eager.len() {
            0 => Expr::Literal(ScalarValue::try_new_null(&like.data_type)?, None),
            1 => eager.swap_remove(0),
            _ => COALESCE.call(eager),
        };
        let branches = Vec::from_iter(
            exprs
                .into_iter()
                .map(|it| (Box::new(it.clone().is_not_null()), Box::new(it))),
        );
        Ok(like.by(match branches.is_empty() {
            true => rest,
            false => Expr::Case(Case::new(None, branches, Some(Box::new(rest)))),
        }))
    }
}

/// The type of a value that is any one of these.
fn like_all(values: &[Value]) -> Value {
    let mut like = values[0].by(Expr::default());
    like.is_padded = values.iter().any(|it| it.is_padded)
        && values
            .iter()
            .all(|it| it.is_padded || it.expr.as_literal().is_some());
    like
}
