//! LIKE, and matches of regular expressions.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use datafusion::sql::sqlparser::ast::ValueWithSpan;
use lakelet_core::operators::picks::LIKE_PATTERN;
use lakelet_core::types::Kind;
use lakelet_core::{Error, Result};

use super::mismatch;
use crate::planner::{Planner, Value};

impl Planner<'_> {
    pub(super) fn like(
        &self,
        text: Value,
        mut pattern: Value,
        escape: Option<&ValueWithSpan>,
        ignores_case: bool,
    ) -> Result<Expr> {
        if let Some(written) = escape {
            let escape = written.clone().into_string();
            let Some(escape) = escape.filter(|text| text.chars().count() <= 1) else {
                return Err(Error::invalid(format!(
                    "ESCAPE needs one character, not {written}"
                )));
            };
            let escaped = LIKE_PATTERN.call([pattern.expr, lit(escape)]);
            pattern = Value::new(escaped, DataType::Utf8);
        }
        let [text, pattern] = self.texts("LIKE", [text, pattern])?;
        Ok(if ignores_case {
            text.ilike(pattern)
        } else {
            text.like(pattern)
        })
    }

    /// SIMILAR TO and `~`.
    pub(super) fn matches_whole(
        &self,
        text: Value,
        operator: Operator,
        pattern: Value,
    ) -> Result<Expr> {
        let [text, pattern] = self.texts("a match of a regular expression", [text, pattern])?;
        let anchored = [pattern, view(")$")].into_iter();
        let anchored = anchored.fold(view("^(?:"), |left, right| {
            binary_expr(left, Operator::StringConcat, right)
        });
        Ok(binary_expr(text, operator, anchored))
    }

    fn texts(&self, construct: &str, values: [Value; 2]) -> Result<[Expr; 2]> {
        let is_text =
            |value: &Value| matches!(value.kind(), Kind::Text | Kind::Binary | Kind::Null);
        if !values.iter().all(is_text) {
            return Err(mismatch(construct, &values));
        }
        let [text, pattern] = values.map(|value| self.convert(value, &DataType::Utf8View));
        Ok([text?.expr, pattern?.expr])
    }
}

fn view(text: &str) -> Expr {
    lit(datafusion::common::ScalarValue::new_utf8view(text))
}
