//! The sum of the doubles in a moving window, with no trace of those that have left it.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::{ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;

/// A queue as two stacks, so that nothing is ever subtracted.
#[derive(Debug, Default)]
pub(super) struct SlidingSum {
    /// For each older term, its sum with the older terms after it. The oldest is last.
    leaving: Vec<f64>,
    arrived: Vec<f64>,
    sum_of_arrived: f64,
}

impl Accumulator for SlidingSum {
    fn update_batch(&mut self, terms: &[ArrayRef]) -> Result<()> {
        for term in terms[0].as_primitive::<Float64Type>().iter().flatten() {
            self.arrived.push(term);
            self.sum_of_arrived += term;
        }
        Ok(())
    }

    fn retract_batch(&mut self, terms: &[ArrayRef]) -> Result<()> {
        for _ in 0..terms[0].len() - terms[0].null_count() {
            if self.leaving.is_empty() {
                let running = |sum: &mut f64, term| {
                    *sum += term;
                    Some(*sum)
                };
                self.leaving
                    .extend(self.arrived.drain(..).rev().scan(0.0, running));
                self.sum_of_arrived = 0.0;
            }
            self.leaving.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let has_terms = !self.leaving.is_empty() || !self.arrived.is_empty();
        let sum = self.leaving.last().unwrap_or(&0.0) + self.sum_of_arrived;
        Ok(has_terms.then_some(sum).into())
    }

    fn size(&self) -> usize {
        size_of_val(self) + (self.leaving.capacity() + self.arrived.capacity()) * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        not_impl_err!("a moving sum in parts")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        not_impl_err!("a moving sum in parts")
    }
}
