//! The groups of a GROUP BY, with the state of each aggregate.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::Groups;

pub(crate) struct Totals {
    pub(crate) groups: Groups,
    /// Each with the number of columns of its state.
    calls: Vec<(Box<dyn GroupsAccumulator>, usize)>,
}

/// The arguments of one call, and its FILTER.
type Arguments = (Vec<ArrayRef>, Option<ArrayRef>);

impl Totals {
    pub(crate) fn new(keys: &[DataType], calls: &[Arc<AggregateFunctionExpr>]) -> Result<Self> {
        let calls = calls.iter().map(|call| {
            Ok((
                call.create_groups_accumulator()?,
                call.state_fields()?.len(),
            ))
        });
        Ok(Self {
            groups: Groups::new(keys)?,
            calls: calls.collect::<Result<_>>()?,
        })
    }

    /// Gives each row's group.
    pub(crate) fn add_rows(
        &mut self,
        keys: &[ArrayRef],
        arguments: &[Arguments],
    ) -> Result<Vec<usize>> {
        let groups = self.groups.number(keys)?;
        for ((call, _), (values, filter)) in self.calls.iter_mut().zip(arguments) {
            let filter = filter.as_ref().map(AsArray::as_boolean);
            call.update_batch(values, &groups, filter, self.groups.count())?;
        }
        Ok(groups)
    }

    pub(crate) fn add_states(&mut self, keys: &[ArrayRef], mut states: &[ArrayRef]) -> Result<()> {
        let groups = self.groups.number(keys)?;
        for (call, width) in &mut self.calls {
            call.merge_batch(&states[..*width], &groups, None, self.groups.count())?;
            states = &states[*width..];
        }
        Ok(())
    }

    pub(crate) fn has_states_of_rows(&self) -> bool {
        self.calls
            .iter()
            .all(|(call, _)| call.supports_convert_to_state())
    }

    /// As if each row were a group.
    pub(crate) fn states_of_rows(&self, arguments: &[Arguments]) -> Result<Vec<ArrayRef>> {
        let mut states = Vec::new();
        for ((call, _), (values, filter)) in self.calls.iter().zip(arguments) {
            states.extend(call.convert_to_state(values, filter.as_ref().map(AsArray::as_boolean))?);
        }
        Ok(states)
    }

    /// In bytes.
    pub(crate) fn size(&self) -> usize {
        self.groups.size()
            + self
                .calls
                .iter()
                .map(|(call, _)| call.size())
                .sum::<usize>()
    }

    /// A row for each group: its keys, and then the results or else the states.
    pub(crate) fn finish(
        mut self,
        as_results: bool,
        schema: SchemaRef,
        batch_size: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let count = self.groups.count();
        let keys = self.groups.finish()?;
        let mut totals = Vec::new();
        for (call, _) in self.calls.iter_mut().filter(|_| count > 0) {
            if as_results {
                totals.push(call.evaluate(EmitTo::All)?);
            } else {
                totals.extend(call.state(EmitTo::All)?);
            }
        }
        Ok((0..count).step_by(batch_size).map(move |start| {
            let length = batch_size.min(count - start);
            let mut columns = keys(start..start + length)?;
            columns.extend(totals.iter().map(|total| total.slice(start, length)));
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        }))
    }
}
