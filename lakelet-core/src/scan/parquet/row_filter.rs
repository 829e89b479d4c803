//! Leaves out rows that fail the predicate, before their other columns are decoded.
//!
//! The plan tests the rows again, so each condition is used only while it pays: the one that rules
//! out most comes first, and one that passes nearly all rows is rested.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, conjunction, split_conjunction};
use datafusion::physical_plan::metrics::{Count, MetricBuilder};

use super::column::FlatColumn;
use super::row_group::Columns;
use super::selection::Selection;
use crate::Result;
use crate::arrays::batch_of;
use crate::expressions::{columns_of, with_columns_replaced};
use crate::operators::like::quickened;
use crate::scan::ReadRequest;

/// A condition that passes more than this share of a window's rows sits out the next windows.
const WORTHWHILE_SHARE: f64 = 0.7;
const RESTED_WINDOWS: usize = 24;

/// Testing text that has no dictionary costs about this many times more than other tests do.
const TEXT_COST: f64 = 8.0;

pub(super) struct RowFilter {
    conditions: Vec<Condition>,
    skipped: Count,
}

struct Condition {
    /// Positions among the requested columns. The test is over a batch of just these.
    columns: Vec<usize>,
    test: Arc<dyn PhysicalExpr>,
    reads_text: bool,
    /// The share of rows that it last ruled out, for its cost.
    gain: f64,
    windows_to_rest: usize,
    matches: Option<DictionaryMatches>,
}

/// Whether each value of a dictionary passes.
struct DictionaryMatches {
    of_values: Vec<bool>,
    of_null: bool,
}

impl RowFilter {
    pub(super) fn new(request: &ReadRequest, schema: &Schema) -> Self {
        let mut by_columns = BTreeMap::<_, Vec<_>>::new();
        for part in request.predicate.iter().flat_map(split_conjunction) {
            let stored = columns_of(part);
            by_columns.entry(stored).or_default().push(Arc::clone(part));
        }
        let condition = |(stored, parts): (Vec<usize>, _)| {
            let requested = |column| request.columns.binary_search(column).ok();
            let test = with_columns_replaced(&conjunction(parts), |column| {
                let position = stored.binary_search(&column).ok()?;
                Some(Arc::new(Column::new("", position)))
            });
            let reads_text = (stored.iter()).any(|at| schema.field(*at).data_type().is_string());
            Some(Condition {
                columns: stored.iter().map(requested).collect::<Option<_>>()?,
                test: quickened(&test?, &request.config).ok()?,
                reads_text,
                gain: 1.0 / (stored.len() + usize::from(reads_text)).max(1) as f64,
                windows_to_rest: 0,
                matches: None,
            })
        };
        Self {
            conditions: by_columns.into_iter().filter_map(condition).collect(),
            skipped: MetricBuilder::new(&request.metrics)
                .counter("rows_skipped", request.partition),
        }
    }

    pub(super) fn start_row_group(&mut self) {
        for condition in &mut self.conditions {
            condition.matches = None;
        }
    }

    pub(super) fn narrow(&mut self, rows: &mut Selection, columns: &mut Columns) -> Result<()> {
        self.conditions.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        for condition in &mut self.conditions {
            let before = rows.len();
            if before == 0 {
                break;
            }
            if condition.windows_to_rest > 0 {
                condition.windows_to_rest -= 1;
                continue;
            }
            // A test can fail on a row that the query never tests, such as by a division by zero.
            let Some(passing) = condition.passing(rows, columns)? else {
                condition.windows_to_rest = usize::MAX;
                continue;
            };
            rows.retain(&passing);
            self.skipped.add(before - rows.len());

            let share = rows.len() as f64 / before as f64;
            let is_costly = condition.reads_text && condition.matches.is_none();
            condition.gain = (1.0 - share) / if is_costly { TEXT_COST } else { 1.0 };
            if share > WORTHWHILE_SHARE {
                condition.windows_to_rest = RESTED_WINDOWS;
            }
        }
        Ok(())
    }
}

impl Condition {
    /// A bit for each row, or `None` if the test fails.
    fn passing(&mut self, rows: &Selection, all: &mut Columns) -> Result<Option<BooleanBuffer>> {
        if let [only] = self.columns[..]
            && let Some(column) = all.flat(only)
            && column.has_keys(rows)?
            && self.filter_dictionary(column, rows.len())?
            && let (Some(matches), Some(keys)) = (&self.matches, column.keys(rows)?)
        {
            let (_, keys, nulls) = keys.into_parts();
            let keys = keys.as_ref();
            let of_values = matches.of_values.as_slice();
            let bits = BooleanBuffer::collect_bool(keys.len(), |row| of_values[keys[row] as usize]);
            return Ok(Some(match nulls.as_ref().map(|nulls| nulls.inner()) {
                Some(present) if matches.of_null => &bits | &!present,
                Some(present) => &bits & present,
                None => bits,
            }));
        }
        let arrays = all.arrays(self.columns.iter().copied(), rows)?;
        Ok(self.evaluate(&unnamed_batch(arrays, rows.len())?))
    }

    /// Whether the dictionary has been tested now. One of numbers is not, for fewer rows than it has.
    fn filter_dictionary(&mut self, column: &mut FlatColumn, rows: usize) -> Result<bool> {
        let size = column.dictionary_size();
        if self.matches.is_none() && size > 0 && (self.reads_text || size <= rows) {
            let values = column.dictionary()?;
            let null = unnamed_batch(vec![new_null_array(values.data_type(), 1)], 1)?;
            let of_values = self.evaluate(&unnamed_batch(vec![values], size)?);
            self.matches =
                (of_values.zip(self.evaluate(&null))).map(|(values, null)| DictionaryMatches {
                    of_values: values.iter().collect(),
                    of_null: null.value(0),
                });
        }
        Ok(self.matches.is_some())
    }

    fn evaluate(&self, batch: &RecordBatch) -> Option<BooleanBuffer> {
        let result = self.test.evaluate(batch).ok()?;
        let result = result.into_array(batch.num_rows()).ok()?;
        let result = result.as_boolean_opt()?;
        Some(match result.nulls() {
            Some(nulls) => result.values() & nulls.inner(),
            None => result.values().clone(),
        })
    }
}

/// A test takes its columns by position.
fn unnamed_batch(arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields = (arrays.iter()).map(|array| Field::new("", array.data_type().clone(), true));
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    batch_of(&schema, arrays, rows)
}
