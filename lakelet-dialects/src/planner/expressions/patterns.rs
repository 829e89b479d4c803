//! LIKE, and matches of regular expressions.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr, lit};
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
            let escape = written
                .clone()
                .into_string()
                .filter(|it| it.chars().count() <= 1);
            let escape = escape.ok_or_else(|| {
                Error::invalid(format!("ESCAPE needs one character, not {written}"))
            })?;
            pattern = Value::new(
                LIKE_PATTERN.call([pattern.expr, lit(escape)]),
                DataType::Utf8,
            );
        }
        let [text, pattern] = self.texts("LIKE", [text, pattern])?;
        Ok(Expr::Like(Like::new(
            false,
            Box::new(text),
            Box::new(pattern),
            None,
            ignores_case,
        )))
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
        if !values
            .iter()
            .all(|it| matches!(it.kind(), Kind::Text | Kind::Binary | Kind::Null))
        {
            return Err(mismatch(construct, &values));
        }
        let [text, pattern] = values.map(|it| self.convert(it, &DataType::Utf8View));
        Ok([text?.expr, pattern?.expr])
    }
}

fn view(text: &str) -> Expr {
    lit(datafusion::common::ScalarValue::new_utf8view(text))
}
