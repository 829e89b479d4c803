//! Converts each value of an INSERT's VALUES to its column's type.
//!
//! A query would first give a whole column of values one type, which fails for `1` beside `'NaN'`,
//! and rounds a long decimal that stands beside a double.

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::error::Result as PlanResult;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::sql::sqlparser::ast::{
    self, Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident, SetExpr,
};
use lakelet_core::Result;

use super::Query;
use crate::scope::Scope;
use crate::write::{Assignment, AssignmentCast};

impl Query {
    /// Does nothing unless the query is a VALUES list. The scope gets the functions that it now calls.
    pub(in crate::sql) fn cast_values(
        &mut self,
        columns: &Fields,
        cast: &AssignmentCast,
        scope: &mut Scope,
    ) -> Result<()> {
        let SetExpr::Values(values) = self.body_mut()?.body.as_mut() else {
            return Ok(());
        };
        for row in &mut values.rows {
            Assignment::check_width(row.len(), columns.len())?;
            for (position, value) in row.iter_mut().enumerate() {
                let given = std::mem::replace(value, Expr::value(ast::Value::Null));
                *value = call(function_name(position), given);
            }
        }
        for (position, column) in columns.iter().enumerate() {
            let function = ScalarUDF::from(AssignValue {
                name: function_name(position),
                signature: Signature::any(1, Volatility::Immutable),
                column: column.as_ref().clone(),
                cast: cast.clone(),
            });
            scope.datafusion.register_udf(function.into())?;
        }
        Ok(())
    }
}

fn function_name(position: usize) -> String {
    format!("AssignToColumn{position}")
}

fn call(name: String, argument: Expr) -> Expr {
    Expr::Function(Function {
        name: vec![Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: vec![FunctionArg::Unnamed(argument.into())],
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct AssignValue {
    name: String,
    signature: Signature,
    column: Field,
    cast: AssignmentCast,
}

impl ScalarUDFImpl for AssignValue {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, given: &[DataType]) -> PlanResult<DataType> {
        AssignmentCast::check(&given[0], &self.column)?;
        Ok(self.column.data_type().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> PlanResult<ColumnarValue> {
        let given = call.args[0].to_array(call.number_rows)?;
        Ok(self.cast.column(&given, &self.column)?.into())
    }
}
