//! Sorts the rows of several batches.
//!
//! The codes of as many keys as fit are packed into one integer, above the row's number, and those integers
//! are sorted. Rows that tie there go through another round, by the remaining keys.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{SortOptions, interleave};
use datafusion::error::Result;
use datafusion::physical_expr::LexOrdering;
use lakelet_core::arrays::batch_of;
use lakelet_core::cancellation;

use super::codes::{Code, Key};

/// The first `limit` rows. Those that tie keep their order. No batch may be empty.
pub(crate) fn sorted(
    batches: Vec<RecordBatch>,
    ordering: &LexOrdering,
    limit: usize,
    batch_size: usize,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    let mut keys = Vec::new();
    for sort in ordering {
        let part = |batch: &RecordBatch| sort.expr.evaluate(batch)?.into_array(batch.num_rows());
        keys.push(Key {
            parts: batches.iter().map(part).collect::<Result<_>>()?,
            options: sort.options,
        });
    }
    let rows = if batches.is_empty() || limit == 0 {
        Vec::new()
    } else {
        order(&keys, limit, 0)?
    };
    let places = Places::new(batches.iter().map(RecordBatch::num_rows));
    Ok((0..rows.len()).step_by(batch_size).map(move |start| {
        let wanted = places.of(&rows[start..rows.len().min(start + batch_size)]);
        let column = |at| {
            interleave(
                &Vec::from_iter(batches.iter().map(|batch| batch.column(at).as_ref())),
                &wanted,
            )
        };
        let columns = (0..batches[0].num_columns())
            .map(column)
            .collect::<Result<_, _>>()?;
        Ok(batch_of(batches[0].schema_ref(), columns, wanted.len())?)
    }))
}

/// The numbers of the first rows. The key at `required` is coded in this round, whatever it costs.
#[recursive::recursive]
fn order(keys: &[Key], limit: usize, required: usize) -> Result<Vec<u32>> {
    let count: usize = keys[0].parts.iter().map(Array::len).sum();
    let row_bits = usize::BITS - count.leading_zeros();
    let (mut codes, mut bits, mut whole) = (Vec::new(), row_bits, 0);
    for key in keys {
        let expects_few_ties = bits >= 2 * row_bits || limit < count / 8;
        if bits == u128::BITS || (whole > required && key.is_costly() && expects_few_ties) {
            break;
        }
        cancellation::check()?;
        let code = Code::of(key)?;
        let kept = code.bits().min(u128::BITS - bits);
        bits += kept;
        whole += usize::from(kept == code.bits());
        codes.push((code, kept));
    }
    let round = Round {
        codes,
        count,
        row_bits,
        limit,
        is_last: whole == keys.len(),
    };
    let (mut rows, ties) = if bits <= u64::BITS {
        round.run(|word| word as u64)
    } else {
        round.run(|word| word)
    };
    if !ties.is_empty() {
        break_ties(&mut rows, &ties, &keys[whole..], limit)?;
    }
    rows.truncate(limit);
    Ok(rows)
}

struct Round<'a> {
    /// Each with how many of its top bits are used.
    codes: Vec<(Code<'a>, u32)>,
    count: usize,
    row_bits: u32,
    limit: usize,
    is_last: bool,
}

/// A position among the sorted rows, and where the rows start with which it ties.
type Tie = (u32, u32);

impl Round<'_> {
    fn run<W: Copy + Ord + Into<u128>>(self, narrow: impl Fn(u128) -> W) -> (Vec<u32>, Vec<Tie>) {
        let mut words = vec![narrow(0); self.count];
        for (code, kept) in self.codes {
            let dropped = code.bits() - kept;
            code.write(&mut words, |word, code| {
                *word = narrow((*word).into() << kept | code >> dropped)
            });
        }
        for (row, word) in words.iter_mut().enumerate() {
            *word = narrow((*word).into() << self.row_bits | row as u128);
        }
        let key = |word: &W| (*word).into() >> self.row_bits;
        if self.limit < self.count {
            let (_, last, _) = words.select_nth_unstable(self.limit - 1);
            let last = *last;
            words.retain(|word| *word <= last || (!self.is_last && key(word) == key(&last)));
        }
        words.sort_unstable();

        let (mut ties, mut start) = (Vec::new(), 0);
        if !self.is_last {
            for same in words.chunk_by(|a, b| key(a) == key(b)) {
                let end = start + same.len() as u32;
                if same.len() > 1 {
                    ties.extend((start..end).map(|position| (position, start)));
                }
                start = end;
            }
        }
        let row = |word: &W| ((*word).into() & ((1 << self.row_bits) - 1)) as u32;
        (words.iter().map(row).collect(), ties)
    }
}

fn break_ties(rows: &mut [u32], ties: &[Tie], keys: &[Key], limit: usize) -> Result<()> {
    const PART: usize = 8192;
    let tied = Vec::from_iter(ties.iter().map(|(position, _)| rows[*position as usize]));
    let starts: ArrayRef = Arc::new(UInt32Array::from_iter_values(
        ties.iter().map(|(_, start)| *start),
    ));
    let mut their_keys = vec![Key {
        parts: vec![starts],
        options: SortOptions::default(),
    }];
    let places = Places::new(keys[0].parts.iter().map(Array::len));
    for key in keys {
        let all = Vec::from_iter(key.parts.iter().map(AsRef::as_ref));
        let parts = tied
            .chunks(PART)
            .map(|some| interleave(&all, &places.of(some)));
        their_keys.push(Key {
            parts: parts.collect::<Result<_, _>>()?,
            options: key.options,
        });
    }
    let wanted = ties.partition_point(|(position, _)| (*position as usize) < limit);
    for ((position, _), next) in ties.iter().zip(order(&their_keys, wanted, 1)?) {
        rows[*position as usize] = tied[next as usize];
    }
    Ok(())
}

/// Finds the batch of a row by its number.
struct Places {
    /// The first row of each batch, and then the number of rows.
    starts: Vec<usize>,
    /// The batch of every `STRIDE`th row.
    marks: Vec<usize>,
}

impl Places {
    const STRIDE: usize = 256;

    fn new(lengths: impl Iterator<Item = usize>) -> Self {
        let (mut starts, mut marks) = (vec![0], Vec::new());
        for (batch, length) in lengths.enumerate() {
            let end = starts[batch] + length;
            marks.resize(end.div_ceil(Self::STRIDE), batch);
            starts.push(end);
        }
        Self { starts, marks }
    }

    /// For each row its batch, and its position in that.
    fn of(&self, rows: &[u32]) -> Vec<(usize, usize)> {
        let place = |row: &u32| {
            let row = *row as usize;
            let mut batch = self.marks[row / Self::STRIDE];
            while self.starts[batch + 1] <= row {
                batch += 1;
            }
            (batch, row - self.starts[batch])
        };
        rows.iter().map(place).collect()
    }
}
