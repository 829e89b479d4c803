//! What a table demands of its new rows, beyond their types.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::{ArrayRef, Int64Array};

use crate::{Error, Result};

/// The engine enforces each. Their expressions are in Spark's SQL, and columns go by position.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Rule {
    /// Every row must make it true. NULL is not enough.
    Check {
        /// For the error.
        name: String,
        /// Over the table's columns.
        condition: String,
    },
    /// The column always has the value of this expression.
    Generated(usize, String),
    /// The column has the value of this expression where a statement gives none.
    Default(usize, String),
    /// The column is numbered.
    Identity(usize, Arc<Identity>),
}

/// Hands out the numbers of a column.
#[derive(Debug)]
pub struct Identity {
    first: i128,
    step: i64,
    taken: AtomicU64,
    /// Whether a statement may give values of its own.
    pub takes_values: bool,
}

impl Identity {
    /// From the next number, which may be past the last that a column can hold.
    pub fn new(first: i128, step: i64, takes_values: bool) -> Self {
        Self {
            first,
            step,
            taken: AtomicU64::new(0),
            takes_values,
        }
    }

    /// So many new numbers.
    pub fn take(&self, count: usize) -> Result<ArrayRef> {
        let start = self.taken.fetch_add(count as u64, Ordering::Relaxed);
        let numbers = self
            .numbers(start..start + count as u64)
            .collect::<Option<Vec<_>>>();
        let numbers =
            numbers.ok_or_else(|| Error::invalid("its identity column has run out of numbers"))?;
        Ok(Arc::new(Int64Array::from(numbers)))
    }

    /// The last number that was handed out, which the commit must record.
    pub fn last(&self) -> Option<i64> {
        let taken = self.taken.load(Ordering::Relaxed);
        self.numbers(taken.checked_sub(1)?..taken).next()?
    }

    fn numbers(&self, places: Range<u64>) -> impl Iterator<Item = Option<i64>> {
        places.map(|place| {
            (self.first + i128::from(place) * i128::from(self.step))
                .try_into()
                .ok()
        })
    }
}
