//! Runs a GROUP BY with [`Totals`].
//!
//! A first phase passes its groups on whenever its table is large or does not pay. A last phase that runs out
//! of memory hands its groups, and the rest of its input, to DataFusion's operator, which spills.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode,
};
use datafusion::physical_plan::metrics::Time;
use futures::{StreamExt, TryStreamExt, stream};

use super::aggregates::charged;
use super::pool::GROUPING;
use super::run::{keeping, lazily};
use super::supplied::Supplied;
use super::{Batches, Run};
use crate::kernels::{Arguments, MOST_ROWS, Totals};

/// The most that one thread's first phase holds.
const FIRST_PHASE_BYTES: usize = 24 << 20;
/// A table of fewer groups stays in the cache, and so costs little even if it saves nothing.
const CHEAP_GROUPS: usize = 1 << 16;
/// A larger one pays if at least one row in so many belongs to an old group.
const ROWS_PER_OLD_GROUP: usize = 8;

pub(super) fn suits(step: &AggregateExec) -> bool {
    let groups = step.group_expr();
    let mut calls = step.aggr_expr().iter();
    !groups.expr().is_empty()
        && (groups.is_single() || *step.mode() == AggregateMode::Partial)
        && *step.mode() != AggregateMode::PartialReduce
        && step.properties().output_ordering().is_none()
        && step.limit_options().is_none()
        && calls.all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty())
}

pub(super) fn group(run: Run) -> Result<Batches> {
    let (grouping, input) = (Grouping::new(&run)?, run.input()?);
    if grouping.step.mode().output_mode() == AggregateOutputMode::Final {
        return Ok(lazily(grouping.results(input)));
    }
    let is_single = grouping.step.group_expr().is_single();
    let states = run.counted(grouping.states(input));
    if is_single {
        return Ok(states);
    }
    // A grand total has a row even if there are none to group.
    let of_no_rows = run.rows_of(&run.step_over(stream::empty().boxed())?, run.partition)?;
    Ok(states.chain(of_no_rows).boxed())
}

struct Grouping {
    run: Run,
    step: AggregateExec,
    /// The keys, and then the state of each call.
    of_states: SchemaRef,
    totals: Totals,
    /// That went into those.
    rows: usize,
    reservation: MemoryReservation,
    clock: Time,
}

fn no_totals(step: &AggregateExec) -> Result<Totals> {
    Totals::new(step.group_expr(), &step.input().schema(), step.aggr_expr())
}

impl Grouping {
    fn new(run: &Run) -> Result<Self> {
        let step = run.step_as::<AggregateExec>()?.clone();
        let mut fields = step
            .group_expr()
            .group_schema(&step.input().schema())?
            .fields()
            .to_vec();
        for call in step.aggr_expr() {
            fields.extend(call.state_fields()?);
        }
        let is_partial = *step.mode() == AggregateMode::Partial;
        Ok(Self {
            of_states: if is_partial {
                run.step.schema()
            } else {
                Arc::new(Schema::new(fields))
            },
            totals: no_totals(&step)?,
            rows: 0,
            reservation: run.memory().spillable(GROUPING),
            clock: run.clock(),
            run: run.clone(),
            step,
        })
    }

    fn arguments(&self, batch: &RecordBatch) -> Result<Vec<Arguments>> {
        let calls = self.step.aggr_expr().iter().zip(self.step.filter_expr());
        let arguments = calls.map(|(call, filter)| {
            let filter = evaluate_expressions_to_arrays(filter, batch)?.pop();
            Ok((
                evaluate_expressions_to_arrays(&call.expressions(), batch)?,
                filter,
            ))
        });
        arguments.collect()
    }

    /// Whether enough of its rows belong to old groups for the table to pay.
    fn add(&mut self, batch: &RecordBatch) -> Result<bool> {
        let _timer = self.clock.timer();
        if batch.num_rows() == 0 {
            return Ok(true);
        }
        if self.step.mode().input_mode() == AggregateInputMode::Partial {
            return self.totals.add_states(batch).map(|()| true);
        }
        let known = self.totals.count();
        let in_old_groups = self.totals.add_rows(batch, &self.arguments(batch)?)?;
        self.rows += batch.num_rows();
        Ok(known < CHEAP_GROUPS || in_old_groups * ROWS_PER_OLD_GROUP >= batch.num_rows())
    }

    fn fits(&self) -> bool {
        self.totals.count() < MOST_ROWS && self.reservation.try_resize(self.totals.size()).is_ok()
    }

    /// Gives the groups, and starts again with none.
    fn take(&mut self, as_results: bool) -> Result<Batches> {
        let _timer = self.clock.timer();
        let totals = std::mem::replace(&mut self.totals, no_totals(&self.step)?);
        self.rows = 0;
        let schema = if as_results {
            self.run.step.schema()
        } else {
            Arc::clone(&self.of_states)
        };
        let batches = totals.finish(as_results, &schema, self.run.batch_size())?;
        Ok(keeping(
            stream::iter(batches).boxed(),
            self.reservation.take(),
        ))
    }

    fn states(self, input: Batches) -> Batches {
        let next = async |state: Option<(Self, Batches)>| match state {
            Some((grouping, input)) => grouping.next_states(input).await.map(Some),
            None => Ok(None),
        };
        stream::try_unfold(Some((self, input)), next)
            .try_flatten()
            .boxed()
    }

    /// Some states, and what gives the rest.
    async fn next_states(
        mut self,
        mut input: Batches,
    ) -> Result<(Batches, Option<(Self, Batches)>)> {
        while let Some(batch) = input.try_next().await? {
            let pays = self.add(&batch)?;
            if pays && self.fits() && self.reservation.size() <= FIRST_PHASE_BYTES {
                continue;
            }
            let saves_little = 4 * self.totals.count() > 3 * self.rows;
            let states = self.take(false)?;
            if !pays && saves_little && self.totals.can_leave_ungrouped() {
                let ungrouped = input.map(move |batch| self.ungrouped(&batch?)).boxed();
                return Ok((stream::iter([states, ungrouped]).flatten().boxed(), None));
            }
            return Ok((states, Some((self, input))));
        }
        Ok((self.take(false)?, None))
    }

    fn ungrouped(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.totals.ungrouped(batch, &self.arguments(batch)?)?;
        Ok(RecordBatch::try_new(Arc::clone(&self.of_states), columns)?)
    }

    async fn results(mut self, mut input: Batches) -> Result<Batches> {
        while let Some(batch) = input.try_next().await? {
            self.add(&batch)?;
            if !self.fits() {
                return self.spilling(input);
            }
        }
        let results = self.take(true)?;
        Ok(self.run.counted(results))
    }

    fn spilling(mut self, rest: Batches) -> Result<Batches> {
        let (run, step, schema) = (
            self.run.clone(),
            self.step.clone(),
            Arc::clone(&self.of_states),
        );
        let so_far = self.take(false)?;
        let rest = if step.mode().input_mode() == AggregateInputMode::Raw {
            self.states(rest)
        } else {
            rest
        };
        let states = stream::iter([so_far, rest]).flatten().boxed();
        let last_phase = AggregateExec::try_new(
            AggregateMode::Final,
            step.group_expr().as_final(),
            step.aggr_expr().to_vec(),
            vec![None; step.aggr_expr().len()],
            Supplied::unordered(schema, states),
            step.input_schema(),
        )?;
        Ok(charged(&run, run.execute(Arc::new(last_phase), 0)?))
    }
}
