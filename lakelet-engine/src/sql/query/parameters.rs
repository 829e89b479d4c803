//! The `?` and `$1` of prepared statements. The planner puts a constant in the place of each, so a
//! value never passes through SQL text.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::catalog::{MemTable, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::error::Result as PlanResult;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, SelectItem, SetExpr, Value, VisitMut, visit_expressions_mut,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakelet_core::{Error, ErrorKind, Result};

use super::Query;
use crate::scope::Scope;
use crate::sql::counted;

const MAX_PARAMETERS: usize = 65_535;

/// The table function that gives several rows of parameters.
const BOUND_ROWS: &str = "bound_rows";

/// Respells each `?` as `$1`, `$2` and so on, and says how many parameters there are.
pub(super) fn number(tokens: &mut [TokenWithSpan]) -> Result<usize> {
    let mut plain = 0;
    let mut highest = 0;
    for token in tokens {
        match &mut token.token {
            Token::Placeholder(name) if name == "?" => {
                plain += 1;
                *name = name_at(plain - 1);
            }
            Token::Placeholder(name)
                if name.strip_prefix('$').is_some_and(|name| {
                    name.starts_with(|sign: char| sign.is_alphabetic() || sign == '_')
                }) => {}
            Token::Placeholder(name) => {
                let position = position_of(name).ok_or_else(|| {
                    Error::syntax(format!("syntax error: `{name}` is not a parameter"))
                        .with_help("write ?, $name, or $1, $2 and so on")
                })?;
                highest = highest.max(position + 1);
            }
            _ => {}
        }
    }
    if plain > 0 && highest > 0 {
        return Err(Error::syntax(
            "syntax error: the statement has parameters of both kinds, ? and $1",
        ));
    }
    if plain + highest > MAX_PARAMETERS {
        let message = format!("the statement has more than {MAX_PARAMETERS} parameters");
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    Ok(plain + highest)
}

pub(super) fn name_at(position: usize) -> String {
    format!("${}", position + 1)
}

fn position_of(name: &str) -> Option<usize> {
    let number: usize = name.strip_prefix('$')?.parse().ok()?;
    number.checked_sub(1)
}

fn as_parameter(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Value(value) if let Value::Placeholder(name) = &value.value => position_of(name),
        _ => None,
    }
}

fn replace_parameters(within: &mut impl VisitMut, by: impl Fn(String) -> Expr) {
    let _ = visit_expressions_mut(within, |expr| {
        if let Some(position) = as_parameter(expr) {
            *expr = by(name_at(position));
        }
        ControlFlow::<()>::Continue(())
    });
}

impl Query {
    /// There must be one row, with a value for each parameter.
    pub(in crate::sql) fn check_parameters(&self, values: Option<&RecordBatch>) -> Result<()> {
        self.check_count(values)?;
        match values.map(RecordBatch::num_rows) {
            None | Some(1) => Ok(()),
            Some(rows) => Err(Error::unsupported(format!(
                "{} of parameters are bound",
                counted(rows as u64, "row")
            ))
            .with_help("bind one; only an INSERT with one row of VALUES takes several")),
        }
    }

    pub(in crate::sql) fn is_one_row_of_values(&mut self) -> bool {
        let body = self.body_mut().map(|query| query.body.as_ref());
        matches!(body, Ok(SetExpr::Values(values)) if values.rows.len() == 1)
    }

    /// Makes `VALUES (?, ?)` a query over all the rows that are bound, so that they are one commit.
    pub(in crate::sql) fn read_bound_rows(&mut self, scope: &mut Scope) -> Result<()> {
        self.check_count(scope.parameters.as_ref())?;
        let SetExpr::Values(values) = self.body_mut()?.body.as_mut() else {
            return Ok(());
        };
        let [row] = values.rows.as_mut_slice() else {
            return Ok(());
        };
        let Some(bound) = scope.parameters.take_if(|bound| bound.num_rows() != 1) else {
            return Ok(());
        };
        let items = row.iter().enumerate().map(|(position, value)| {
            let mut expr = value.clone();
            replace_parameters(&mut expr, |name| Expr::Identifier(Ident::new(name)));
            let alias = Ident::new(format!("column{}", position + 1));
            SelectItem::ExprWithAlias { expr, alias }
        });
        let mut over_rows = Self::parse(&format!("SELECT 1 FROM {BOUND_ROWS}()"))?;
        let mut body = over_rows.body_mut()?.body.clone();
        if let SetExpr::Select(select) = body.as_mut() {
            select.projection = items.collect();
        }
        self.body_mut()?.body = body;
        self.names.parameters = 0;
        let rows = Arc::new(BoundRows::new(&bound)?);
        scope.datafusion.register_udtf(BOUND_ROWS, rows);
        Ok(())
    }

    /// The types of the parameters that are themselves values for these columns.
    pub(in crate::sql) fn types_in_values(&mut self, columns: &Fields) -> Vec<Option<DataType>> {
        let mut types = vec![None; self.names.parameters];
        if let Ok(SetExpr::Values(values)) = self.body_mut().map(|query| query.body.as_ref()) {
            for (value, column) in values.rows.iter().flat_map(|row| row.iter().zip(columns)) {
                if let Some(position) = as_parameter(value) {
                    types[position] = Some(column.data_type().clone());
                }
            }
        }
        types
    }

    fn check_count(&self, values: Option<&RecordBatch>) -> Result<()> {
        let bound = values.map_or(0, RecordBatch::num_columns);
        match self.names.parameters {
            wanted if wanted == bound => Ok(()),
            wanted => Err(Error::invalid(format!(
                "the statement has {}, and values are bound for {bound}",
                counted(wanted as u64, "parameter")
            ))),
        }
    }
}

#[derive(Debug)]
struct BoundRows(Arc<MemTable>);

impl BoundRows {
    fn new(bound: &RecordBatch) -> Result<Self> {
        let fields = (bound.columns().iter().enumerate()).map(|(position, column)| {
            Field::new(name_at(position), column.data_type().clone(), true)
        });
        let schema = Arc::new(Schema::new(Fields::from_iter(fields)));
        let rows = RecordBatch::try_new(Arc::clone(&schema), bound.columns().to_vec())?;
        Ok(Self(Arc::new(MemTable::try_new(schema, vec![vec![rows]])?)))
    }
}

impl TableFunctionImpl for BoundRows {
    fn call_with_args(&self, _: TableFunctionArgs) -> PlanResult<Arc<dyn TableProvider>> {
        Ok(Arc::clone(&self.0) as _)
    }
}
