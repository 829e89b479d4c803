//! Lambdas. A body is planned as a subquery is, with a parameter for each value of its row that it uses.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::ident;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::sqlparser::ast::LambdaFunction;
use lakelet_core::{Error, Result};

use super::grouping::forbid_aggregates;
use super::scope::Level;
use super::steps::contains;
use super::{Named, Planner, Scope, Value, compiled, exprs_of, refuse_if, subqueries};

/// Those of one call. Only the function knows the types of their parameters.
pub(crate) trait Lambdas {
    fn count(&self) -> usize;

    /// The lambda may leave out the last of the parameters that are offered.
    fn plan(&mut self, position: usize, offered: &[DataType]) -> Result<Lambda>;
}

pub(crate) struct Lambda {
    pub(crate) parameters: Vec<DataType>,
    /// The values of the row that it uses.
    pub(crate) captured: Vec<Value>,
    pub(crate) body: Value,
}

/// It takes an array for each parameter, and then one for each captured value.
pub(crate) struct CompiledLambda {
    inputs: SchemaRef,
    body: Arc<dyn PhysicalExpr>,
    result: DataType,
}

fn inputs_from<'a>(first: usize, types: impl IntoIterator<Item = &'a DataType>) -> Vec<Value> {
    let input = |(position, data_type): (usize, &DataType)| {
        Value::new(ident(format!("Input{position}")), data_type.clone())
    };
    (first..).zip(types).map(input).collect()
}

impl Lambda {
    /// One that no SQL spells.
    pub(crate) fn of(
        parameters: Vec<DataType>,
        body: impl FnOnce(&[Value]) -> Result<Value>,
    ) -> Result<Self> {
        let body = body(&inputs_from(0, &parameters))?;
        Ok(Self {
            parameters,
            captured: Vec::new(),
            body,
        })
    }

    pub(crate) fn compile(&self, state: &SessionState) -> Result<CompiledLambda> {
        let captured = self.captured.iter().map(|value| &value.data_type);
        let inputs = inputs_from(0, self.parameters.iter().chain(captured)).into_iter();
        let fields = inputs.map(|input| Field::new(input.expr.to_string(), input.data_type, true));
        let inputs = Arc::new(Schema::new(Vec::from_iter(fields)));
        Ok(CompiledLambda {
            body: compiled::physical(
                self.body.expr.clone(),
                &DFSchema::try_from(Arc::clone(&inputs))?,
                state,
            )?,
            result: self.body.data_type.clone(),
            inputs,
        })
    }
}

impl CompiledLambda {
    pub(crate) fn apply(&self, inputs: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let columns = inputs
            .iter()
            .zip(self.inputs.fields())
            .map(|(input, field)| cast(input, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(
            Arc::clone(&self.inputs),
            columns.collect::<Result<_, _>>()?,
            &options,
        )?;
        if rows == 0 {
            return Ok(datafusion::arrow::array::new_empty_array(&self.result));
        }
        Ok(cast(
            &self.body.evaluate(&batch)?.into_array(rows)?,
            &self.result,
        )?)
    }
}

pub(super) struct Written<'p, 'a> {
    pub(super) planner: &'p mut Planner<'a>,
    pub(super) scope: &'p Scope,
    pub(super) lambdas: &'p [&'p LambdaFunction],
}

impl Lambdas for Written<'_, '_> {
    fn count(&self) -> usize {
        self.lambdas.len()
    }

    fn plan(&mut self, position: usize, offered: &[DataType]) -> Result<Lambda> {
        let lambda = self.lambdas[position];
        let parameters = offered.get(..lambda.params.len()).ok_or_else(|| {
            Error::invalid(format!(
                "a lambda has {} parameters, and may have {} here",
                lambda.params.len(),
                offered.len()
            ))
        })?;
        let columns = lambda.params.iter().zip(inputs_from(0, parameters));
        let columns = Vec::from_iter(
            columns.map(|(parameter, input)| Named::new(&parameter.name.value, input)),
        );

        self.planner.levels.push(Level::new(self.scope.clone()));
        let body = self.planner.expr(&lambda.body, &Scope::of(&columns));
        let captured = self
            .planner
            .levels
            .pop()
            .map(|level| level.arguments)
            .unwrap_or_default();
        let mut body = body?;
        forbid_aggregates(&body.expr, "a lambda")?;
        refuse_if(
            contains(&body.expr, subqueries::is_call),
            "a subquery in a lambda",
        )?;
        let inputs = inputs_from(
            parameters.len(),
            captured.iter().map(|value| &value.data_type),
        );
        body.expr = subqueries::with_arguments(body.expr, &exprs_of(inputs))?;
        Ok(Lambda {
            parameters: parameters.to_vec(),
            captured,
            body,
        })
    }
}
