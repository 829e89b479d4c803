//! Gives the planner the meaning that an engine has for each operation.

use datafusion::execution::SessionState;
use lakelet_core::Result;

use super::functions::{self, Site};
use super::rules::Rules;
use super::value::Value;
use super::{operators, untranslatable};
use crate::planner::{Clauses, Dialect, Lambdas, Role, unpadded};

const COMPARISONS: [&str; 9] = ["=", "<>", "<", "<=", ">", ">=", "<=>", "BETWEEN", "IN"];

/// Other operations could show the padding of a CHAR(n), which one engine adds and another trims.
const BLIND_TO_PADDING: [&str; 10] = [
    "trim", "CASE", "CASE OF", "CAST", "RTRIM", "TRIM", "TRY_CAST", "coalesce", "nvl", "rtrim",
];

impl Dialect for Rules {
    fn role(&self, name: &str) -> Option<Role> {
        functions::role(self.dialect, name)
    }

    fn names(&self) -> Vec<String> {
        functions::list_functions(self.dialect)
            .into_iter()
            .map(|function| function.name)
            .collect()
    }

    fn operation(&self, name: &str, operands: &[Value], state: &SessionState) -> Result<Value> {
        let operands = match operands.iter().find(|value| value.is_padded) {
            Some(_) if COMPARISONS.contains(&name) => &unpadded(operands.to_vec()),
            Some(padded) if !BLIND_TO_PADDING.contains(&name) => {
                let column = padded.expr.try_as_col();
                let column = column.map_or(String::new(), |column| format!(" `{}`", column.name));
                return Err(untranslatable(format!(
                    "the CHAR column{column} in a function or a pattern"
                )));
            }
            _ => operands,
        };
        // Many translations use an argument twice.
        Site::new(*self, state).apply(name, operands)?.duplicate()
    }

    fn with_lambdas(
        &self,
        name: &str,
        arguments: &[Value],
        lambdas: &mut dyn Lambdas,
        state: &SessionState,
    ) -> Result<Value> {
        Site::new(*self, state).with_lambdas(name, arguments, lambdas)
    }

    fn aggregate(
        &self,
        name: &str,
        arguments: &[Value],
        clauses: &Clauses,
        state: &SessionState,
    ) -> Result<Value> {
        Site::new(*self, state).aggregate(name, arguments, clauses)
    }

    fn generator(
        &self,
        name: &str,
        arguments: &[Value],
        state: &SessionState,
    ) -> Result<Vec<(String, Value)>> {
        Site::new(*self, state).generator(name, arguments)
    }

    fn unify(&self, construct: &str, values: &[Value]) -> Result<Vec<Value>> {
        operators::unify(*self, construct, values)
    }

    fn members(&self, values: &[Value]) -> Result<Vec<Value>> {
        operators::members(*self, values)
    }

    fn nulls_first(&self, ascending: bool) -> bool {
        ascending && !self.is_trino()
    }

    fn column_of_values(&self, position: usize) -> String {
        if self.is_trino() {
            format!("_col{position}")
        } else {
            format!("col{}", position + 1)
        }
    }
}
