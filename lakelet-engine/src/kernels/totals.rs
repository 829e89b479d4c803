//! The groups of a GROUP BY, with the state of each aggregate.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::aggregates::{PhysicalGroupBy, evaluate_group_by};

use super::Groups;

/// A group is old once so many have come after it.
const LATEST_GROUPS: usize = 1 << 14;

pub(crate) struct Totals {
    keys: PhysicalGroupBy,
    sets: Vec<Set>,
}

/// One grouping set.
struct Set {
    groups: Groups,
    /// The keys that differ between its groups.
    used: Vec<usize>,
    /// Of its first row, for the other keys.
    first_keys: Vec<ScalarValue>,
    /// Each with the number of columns of its state.
    calls: Vec<(Box<dyn GroupsAccumulator>, usize)>,
}

/// The arguments of one call, and its FILTER.
pub(crate) type Arguments = (Vec<ArrayRef>, Option<ArrayRef>);

impl Totals {
    pub(crate) fn new(
        keys: &PhysicalGroupBy,
        input: &Schema,
        calls: &[Arc<AggregateFunctionExpr>],
    ) -> Result<Self> {
        let fields = keys.group_schema(input)?;
        let set = |is_left_out: &Vec<bool>| {
            let mut used = Vec::from_iter((0..is_left_out.len()).filter(|at| !is_left_out[*at]));
            // A grand total has only the number of its set.
            used.extend(used.is_empty().then_some(is_left_out.len()));
            let types = Vec::from_iter(used.iter().map(|at| fields.field(*at).data_type().clone()));
            let calls = calls.iter().map(|call| {
                Ok((
                    call.create_groups_accumulator()?,
                    call.state_fields()?.len(),
                ))
            });
            Ok(Set {
                groups: Groups::new(&types)?,
                used,
                first_keys: Vec::new(),
                calls: calls.collect::<Result<_>>()?,
            })
        };
        Ok(Self {
            sets: keys.groups().iter().map(set).collect::<Result<_>>()?,
            keys: keys.clone(),
        })
    }

    /// Gives how many of the rows went to old groups.
    pub(crate) fn add_rows(
        &mut self,
        batch: &RecordBatch,
        arguments: &[Arguments],
    ) -> Result<usize> {
        let mut in_old_groups = 0;
        for (set, keys) in self
            .sets
            .iter_mut()
            .zip(evaluate_group_by(&self.keys, batch)?)
        {
            let old = set.groups.count().saturating_sub(LATEST_GROUPS);
            let groups = set.number(&keys)?;
            for ((call, _), (values, filter)) in set.calls.iter_mut().zip(arguments) {
                call.update_batch(
                    values,
                    &groups,
                    filter.as_ref().map(AsArray::as_boolean),
                    set.groups.count(),
                )?;
            }
            if old > 0 {
                in_old_groups += groups.iter().filter(|group| **group < old).count();
            }
        }
        Ok(in_old_groups)
    }

    /// The states follow the keys in the batch.
    pub(crate) fn add_states(&mut self, batch: &RecordBatch) -> Result<()> {
        for (set, keys) in self
            .sets
            .iter_mut()
            .zip(evaluate_group_by(&self.keys, batch)?)
        {
            let groups = set.number(&keys)?;
            let mut states = &batch.columns()[self.keys.expr().len()..];
            for (call, width) in &mut set.calls {
                call.merge_batch(&states[..*width], &groups, None, set.groups.count())?;
                states = &states[*width..];
            }
        }
        Ok(())
    }

    pub(crate) fn can_leave_ungrouped(&self) -> bool {
        self.keys.is_single()
            && self.sets[0]
                .calls
                .iter()
                .all(|(call, _)| call.supports_convert_to_state())
    }

    /// The keys and the states, as if each row were a group.
    pub(crate) fn ungrouped(
        &self,
        batch: &RecordBatch,
        arguments: &[Arguments],
    ) -> Result<Vec<ArrayRef>> {
        let mut columns = evaluate_group_by(&self.keys, batch)?.swap_remove(0);
        for ((call, _), (values, filter)) in self.sets[0].calls.iter().zip(arguments) {
            columns
                .extend(call.convert_to_state(values, filter.as_ref().map(AsArray::as_boolean))?);
        }
        Ok(columns)
    }

    /// Of its groups.
    pub(crate) fn count(&self) -> usize {
        self.sets.iter().map(|set| set.groups.count()).sum()
    }

    /// In bytes.
    pub(crate) fn size(&self) -> usize {
        let of_set = |set: &Set| {
            set.groups.size() + set.calls.iter().map(|(call, _)| call.size()).sum::<usize>()
        };
        self.sets.iter().map(of_set).sum()
    }

    /// A row for each group: its keys, and then the results or else the states.
    pub(crate) fn finish(
        self,
        as_results: bool,
        schema: &SchemaRef,
        batch_size: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let sets = self.sets.into_iter().filter(|set| set.groups.count() > 0);
        let sets = sets.map(|set| set.finish(as_results, Arc::clone(schema), batch_size));
        Ok(sets.collect::<Result<Vec<_>>>()?.into_iter().flatten())
    }
}

impl Set {
    fn number(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        if self.first_keys.is_empty() && !keys[0].is_empty() {
            self.first_keys = keys
                .iter()
                .map(|key| ScalarValue::try_from_array(key, 0))
                .collect::<Result<_>>()?;
        }
        self.groups.number(&Vec::from_iter(
            self.used.iter().map(|at| Arc::clone(&keys[*at])),
        ))
    }

    fn finish(
        mut self,
        as_results: bool,
        schema: SchemaRef,
        batch_size: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        let count = self.groups.count();
        let keys = self.groups.finish()?;
        let mut totals = Vec::new();
        for (call, _) in &mut self.calls {
            if as_results {
                totals.push(call.evaluate(EmitTo::All)?);
            } else {
                totals.extend(call.state(EmitTo::All)?);
            }
        }
        Ok((0..count).step_by(batch_size).map(move |start| {
            let length = batch_size.min(count - start);
            let used = keys(start..start + length)?;
            let key = |(at, first): (usize, &ScalarValue)| match self.used.binary_search(&at) {
                Ok(position) => Ok(Arc::clone(&used[position])),
                Err(_) => first.to_array_of_size(length),
            };
            let mut columns = self
                .first_keys
                .iter()
                .enumerate()
                .map(key)
                .collect::<Result<Vec<_>>>()?;
            columns.extend(totals.iter().map(|total| total.slice(start, length)));
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        }))
    }
}
