//! A table's constraints, and its columns that fill themselves, ready to evaluate.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::physical_expr::PhysicalExpr;
use lakelet_core::expressions::columns_of;
use lakelet_core::{Context, Error, Result};
use lakelet_dialects::view::spark_expression;

use crate::scope::Scope;

/// An expression that a table has stored.
#[derive(Clone, Debug)]
pub(super) struct Formula {
    pub(super) text: String,
    expr: Arc<dyn PhysicalExpr>,
}

/// The table's columns while a row is being made, when any may still be NULL.
pub(super) fn draft_of(table: &Schema) -> SchemaRef {
    let fields = table
        .fields()
        .iter()
        .map(|field| Field::new(field.name(), field.data_type().clone(), true));
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

impl Formula {
    pub(super) fn new(text: &str, draft: &Schema, scope: &Scope) -> Result<Self> {
        let expr = spark_expression(text, draft, &scope.datafusion);
        let refusal = |error: Error| {
            Error::unsupported(error.summary())
                .context(format!("cannot apply the table's expression `{text}`"))
                .with_help("write this table with Spark")
        };
        Ok(Self {
            expr: expr.map_err(refusal)?,
            text: text.to_owned(),
        })
    }

    pub(super) fn values(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let values = self
            .expr
            .evaluate(rows)
            .and_then(|values| values.into_array(rows.num_rows()));
        values.context(|| format!("cannot compute `{}`", self.text))
    }

    /// Fails, with the values that it uses, at the first row for which it is not true.
    pub(super) fn require(&self, name: &str, rows: &RecordBatch) -> Result<()> {
        let verdicts = self.values(rows)?;
        let verdicts = verdicts.as_boolean_opt();
        let verdicts = verdicts
            .ok_or_else(|| Error::invalid(format!("the constraint `{name}` is no condition")))?;
        let Some(row) = verdicts.iter().position(|verdict| verdict != Some(true)) else {
            return Ok(());
        };
        let shown = |column: usize| {
            let values = rows.column(column);
            let text = array_value_to_string(values, row)
                .ok()
                .filter(|_| values.is_valid(row));
            let name = rows.schema_ref().field(column).name();
            format!(", with {name} = {:.60}", text.as_deref().unwrap_or("NULL"))
        };
        let values = String::from_iter(columns_of(&self.expr).into_iter().map(shown));
        Err(Error::invalid(format!(
            "a row breaks the constraint `{name}`, CHECK ({}){values}",
            self.text
        )))
    }
}
