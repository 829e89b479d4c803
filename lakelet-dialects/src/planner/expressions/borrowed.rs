//! Calls that go to another dialect: all of those in its own queries, and in Lakelet's those whose name is free.

use datafusion::sql::sqlparser::ast::{
    self, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
};
use lakelet_core::{Error, ErrorKind, Result};

use super::calls::has_clauses;
use super::mismatch;
use crate::planner::lambdas::Written;
use crate::planner::{Dialect, Planner, Scope, Value};

/// The planner has these itself.
const SYNTAX: [&str; 7] = [
    "coalesce", "if", "ifnull", "make_map", "nullif", "nvl", "nvl2",
];

impl<'a> Planner<'a> {
    /// The dialects that a call of this name goes to, in turn.
    pub(in crate::planner) fn providers(
        &self,
        name: &str,
    ) -> impl Iterator<Item = &'a dyn Dialect> + use<'a> {
        let state = self.around.state;
        let is_taken = SYNTAX.contains(&name)
            || state.scalar_functions().contains_key(name)
            || state.aggregate_functions().contains_key(name)
            || state.window_functions().contains_key(name);
        let lenders = self
            .around
            .lenders
            .map(|lender| lender.filter(|lender| !is_taken && lender.role(name).is_some()));
        self.around
            .dialect
            .into_iter()
            .chain(lenders.into_iter().flatten())
    }

    pub(in crate::planner) fn provided<T>(
        &self,
        name: &str,
        call: impl Fn(&dyn Dialect) -> Result<T>,
    ) -> Result<T> {
        first_that_takes(self.providers(name), call)
            .unwrap_or_else(|| Err(self.missing_function(name)))
    }

    /// `None` if the call has no lambda.
    pub(super) fn with_lambdas(
        &mut self,
        name: &str,
        call: &Function,
        scope: &Scope,
    ) -> Result<Option<Value>> {
        let FunctionArguments::List(list) = &call.args else {
            return Ok(None);
        };
        // The argument of `try` is computed only where its failures can be caught.
        let deferred = match list.args.as_slice() {
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(body))] if name == "try" => {
                Some(ast::LambdaFunction {
                    params: ast::OneOrManyWithParens::Many(Vec::new()),
                    body: Box::new(body.clone()),
                    syntax: ast::LambdaSyntax::Arrow,
                })
            }
            _ => None,
        };
        let (mut values, mut lambdas) = (Vec::new(), Vec::from_iter(&deferred));
        for argument in list.args.iter().filter(|_| deferred.is_none()) {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Lambda(lambda))) => {
                    lambdas.push(lambda)
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if lambdas.is_empty() => {
                    values.push(value)
                }
                _ => return Ok(None),
            }
        }
        if lambdas.is_empty() || has_clauses(call) {
            return Ok(None);
        }
        let values = self.exprs(values, scope)?;
        let around = self.around;
        // No function of Lakelet's own takes a lambda, so each name is free for this.
        let lenders = around
            .lenders
            .into_iter()
            .flatten()
            .filter(|lender| lender.role(name).is_some());
        let mut written = Written {
            planner: self,
            scope,
            lambdas: &lambdas,
        };
        let planned = first_that_takes(around.dialect.into_iter().chain(lenders), |dialect| {
            dialect.with_lambdas(name, &values, &mut written, around.state)
        });
        planned
            .unwrap_or_else(|| {
                Err(mismatch(
                    format!("function `{name}`, with a lambda,"),
                    &values,
                ))
            })
            .map(Some)
    }
}

fn first_that_takes<'d, T>(
    dialects: impl Iterator<Item = &'d dyn Dialect>,
    mut call: impl FnMut(&dyn Dialect) -> Result<T>,
) -> Option<Result<T>> {
    let mut refusal: Option<Error> = None;
    for dialect in dialects {
        match call(dialect) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                refusal = refusal.or(Some(error))
            }
            outcome => return Some(outcome),
        }
    }
    refusal.map(Err)
}
