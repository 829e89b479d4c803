//! Lakelet's own operations, for another dialect to use where it agrees with them.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use lakelet_core::{Error, Result};

use super::{Clauses, Planner, Surroundings, Value};

pub(crate) struct Own<'a>(Planner<'a>);

impl<'a> Own<'a> {
    pub(crate) fn new(state: &'a SessionState) -> Self {
        Self(Surroundings::new(state).planner())
    }

    pub(crate) fn call(&self, name: &str, arguments: &[Value]) -> Result<Value> {
        self.0.call(name, arguments.to_vec())
    }

    pub(crate) fn aggregate(
        &self,
        name: &str,
        arguments: &[Value],
        clauses: &Clauses,
    ) -> Result<Value> {
        let function = self.0.around.state.aggregate_functions().get(name);
        self.0.aggregate(
            function.ok_or_else(|| Error::internal(format!("there is no `{name}`")))?,
            arguments.to_vec(),
            clauses,
        )
    }

    pub(crate) fn window(
        &self,
        name: &str,
        arguments: &[Value],
        clauses: &Clauses,
    ) -> Result<Value> {
        let function = self.0.around.state.window_functions().get(name);
        self.0.window_call(
            function.ok_or_else(|| Error::internal(format!("there is no `{name}`")))?,
            arguments.to_vec(),
            clauses,
        )
    }

    pub(crate) fn cast(&self, value: &Value, to: &DataType) -> Result<Value> {
        self.0.convert(value.clone(), to)
    }

    /// `None` if it has no one value before the query runs.
    pub(crate) fn constant(&self, value: &Value) -> Option<ScalarValue> {
        self.0.constant(value)
    }
}
