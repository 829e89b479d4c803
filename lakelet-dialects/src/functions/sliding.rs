//! Accumulators for window frames that rows leave as well as enter.

use std::collections::VecDeque;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::concat;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;

use super::aggregates::AccumulatorFactory;

const BLOCK_ROWS: usize = 256;

/// Aggregates the frame anew for each row, since taking a value back out of a sum of floats is not
/// exact, and out of most aggregates not possible. Full blocks of rows are aggregated only once.
#[derive(Debug)]
pub(super) struct Recomputed {
    factory: AccumulatorFactory,
    blocks: VecDeque<Block>,
}

#[derive(Debug)]
struct Block {
    columns: Vec<ArrayRef>,
    state: Option<Vec<ArrayRef>>,
}

impl Block {
    fn rows(&self) -> usize {
        self.columns[0].len()
    }
}

fn slice(columns: &[ArrayRef], start: usize, end: usize) -> Vec<ArrayRef> {
    let slice = |column: &ArrayRef| column.slice(start, end - start);
    columns.iter().map(slice).collect()
}

impl Recomputed {
    pub(super) fn new(factory: AccumulatorFactory) -> Self {
        Self {
            factory,
            blocks: VecDeque::new(),
        }
    }

    fn aggregate(&mut self) -> Result<Box<dyn Accumulator>> {
        let mut total = self.factory.make()?;
        for block in &mut self.blocks {
            if block.state.is_none() && block.rows() == BLOCK_ROWS {
                let mut part = self.factory.make()?;
                part.update_batch(&block.columns)?;
                let state: Result<_> = part.state()?.iter().map(ScalarValue::to_array).collect();
                block.state = Some(state?);
            }
            match &block.state {
                Some(state) => total.merge_batch(state)?,
                None => total.update_batch(&block.columns)?,
            }
        }
        Ok(total)
    }
}

impl Accumulator for Recomputed {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut columns = values.to_vec();
        if let Some(last) = self.blocks.pop_back_if(|last| last.rows() < BLOCK_ROWS) {
            for (column, before) in columns.iter_mut().zip(&last.columns) {
                *column = concat(&[before, column])?;
            }
        }
        let rows = columns[0].len();
        self.blocks
            .extend((0..rows).step_by(BLOCK_ROWS).map(|start| Block {
                columns: slice(&columns, start, rows.min(start + BLOCK_ROWS)),
                state: None,
            }));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut leaving = values[0].len();
        while leaving > 0
            && let Some(first) = self.blocks.pop_front()
        {
            if leaving < first.rows() {
                let columns = slice(&first.columns, leaving, first.rows());
                self.blocks.push_front(Block {
                    columns,
                    state: None,
                });
            }
            leaving = leaving.saturating_sub(first.rows());
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.aggregate()?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.aggregate()?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        exec_err!("a window frame cannot be merged with another")
    }

    fn size(&self) -> usize {
        let columns = self.blocks.iter().flat_map(|block| &block.columns);
        let sizes = columns.map(|column| column.get_array_memory_size());
        size_of_val(self) + sizes.sum::<usize>()
    }
}

/// DataFusion's sliding `min` and `max` keep their last value when only NULLs are left.
#[derive(Debug)]
pub(super) struct NullWhenEmpty {
    inner: Box<dyn Accumulator>,
    null: ScalarValue,
    values: usize,
}

impl NullWhenEmpty {
    pub(super) fn new(inner: Box<dyn Accumulator>, null: ScalarValue) -> Self {
        Self {
            inner,
            null,
            values: 0,
        }
    }
}

impl Accumulator for NullWhenEmpty {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values += values[0].len() - values[0].logical_null_count();
        self.inner.update_batch(values)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let leaving = values[0].len() - values[0].logical_null_count();
        self.values = self.values.saturating_sub(leaving);
        self.inner.retract_batch(values)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.values == 0 {
            Ok(self.null.clone())
        } else {
            self.inner.evaluate()
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.inner.size()
    }
}
