//! Gives the planner the meaning that a view's writer has for each operation.

use lakelet_core::Result;
use lakelet_core::types::children;

use super::dialect::Rules;
use super::value::{Kind, Value, no_rule};
use super::{functions, operators, untranslatable};
use crate::planner::{Clauses, Dialect, unpadded};

const COMPARISONS: [&str; 9] = ["=", "<>", "<", "<=", ">", ">=", "<=>", "BETWEEN", "IN"];

/// Other operations could show the padding of a CHAR(n), which one engine adds and another trims.
const BLIND_TO_PADDING: [&str; 10] = [
    "trim", "CASE", "CASE OF", "CAST", "RTRIM", "TRIM", "TRY_CAST", "coalesce", "nvl", "rtrim",
];

impl Dialect for Rules {
    fn operation(&self, name: &str, operands: &[Value]) -> Result<Value> {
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
        let translated = match operators::translate(*self, name, operands)? {
            None => functions::translate(*self, name, operands)?,
            found => found,
        };
        // Many translations use an argument twice.
        translated
            .ok_or_else(|| no_rule(name, operands))?
            .duplicate()
    }

    fn is_aggregate(&self, name: &str) -> bool {
        functions::is_aggregate(name)
    }

    fn aggregate(&self, name: &str, arguments: &[Value], clauses: &Clauses) -> Result<Value> {
        functions::aggregate(*self, name, arguments, clauses)
    }

    fn unify(&self, construct: &str, values: &[Value]) -> Result<Vec<Value>> {
        operators::unify(*self, construct, values)
    }

    fn members(&self, values: &[Value]) -> Result<Vec<Value>> {
        operators::members(*self, values)
    }

    fn check_unnest(&self, array: &Value) -> Result<()> {
        // Trino spreads the fields of a struct over columns.
        let spreads = (children(&array.data_type).iter())
            .any(|element| self.is_trino() && Kind::of(element.data_type()) == Kind::Struct);
        if array.kind() != Kind::Array || spreads {
            return Err(no_rule("UNNEST", std::slice::from_ref(array)));
        }
        Ok(())
    }

    fn nulls_first(&self, ascending: bool) -> bool {
        ascending && !self.is_trino()
    }
}
