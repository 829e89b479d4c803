//! Sorts the rows that OPTIMIZE rewrites.
//!
//! A Z-order interleaves the bits of each value's rank in a sample, not those of the value. So every column
//! counts alike, whatever its type, its range and its skew.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt64Array};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility, create_udf, ident};
use futures::TryStreamExt;
use lakelet_core::Result;
use lakelet_core::format::upkeep::{RowOrder, SortKey};

use crate::optimizer;

pub(crate) const MAX_INTERLEAVED: usize = 16;
const MOST_RANK_BITS: usize = 12;
/// A sample has between half as many rows and so many, if there are that many.
const SAMPLE_ROWS: usize = 1 << 15;
/// Values that agree in so many bytes have one rank.
const RANKED_BYTES: usize = 128;

/// The same rows in order. Columns may follow their own.
pub(super) async fn sorted(rows: DataFrame, order: &RowOrder) -> Result<DataFrame> {
    let keys = match order {
        RowOrder::Sorted(keys) => keys
            .iter()
            .map(|key| (sort_key(&rows, key), key.options))
            .collect(),
        RowOrder::Interleaved(columns) => {
            vec![(interleaved(&rows, columns).await?, SortOptions::default())]
        }
    };
    let mut columns = Vec::from_iter(rows.schema().columns().into_iter().map(Expr::Column));
    let mut sorts = Vec::new();
    for (number, (mut key, options)) in keys.into_iter().enumerate() {
        // A sort would work it out again for each merge.
        if key.try_as_col().is_none() {
            let name = format!("$key_{number}");
            columns.push(std::mem::replace(&mut key, ident(&name)).alias(name));
        }
        sorts.push(key.sort(!options.descending, options.nulls_first));
    }
    Ok(rows.select(columns)?.sort(sorts)?)
}

fn column_at(rows: &DataFrame, position: usize) -> Expr {
    rows.schema().qualified_field(position).into()
}

fn sort_key(rows: &DataFrame, key: &SortKey) -> Expr {
    match key.derived.clone() {
        Some((data_type, values)) => call(rows, &[key.column], data_type, move |columns| {
            values(&columns[0])
        }),
        None => column_at(rows, key.column),
    }
}

fn call(
    rows: &DataFrame,
    columns: &[usize],
    returns: DataType,
    function: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Expr {
    let types = columns
        .iter()
        .map(|column| rows.schema().field(*column).data_type().clone());
    let body = move |arguments: &[ColumnarValue]| {
        Ok(function(&ColumnarValue::values_to_arrays(arguments)?)?.into())
    };
    let function = create_udf(
        "sort_key",
        types.collect(),
        returns,
        Volatility::Immutable,
        Arc::new(body),
    );
    function.call(
        columns
            .iter()
            .map(|column| column_at(rows, *column))
            .collect(),
    )
}

async fn interleaved(rows: &DataFrame, columns: &[usize]) -> Result<Expr> {
    let mut ranks = Vec::new();
    for (place, column) in columns.iter().enumerate() {
        let values = rows.clone().select([column_at(rows, *column)])?;
        ranks.push(Ranks::of(values, place, columns.len()).await?);
    }
    Ok(call(rows, columns, DataType::UInt64, move |columns| {
        let mut keys = vec![0; columns[0].len()];
        for (ranks, values) in ranks.iter().zip(columns) {
            ranks.add_to(&mut keys, values)?;
        }
        Ok(Arc::new(UInt64Array::from(keys)))
    }))
}

/// Cuts the values of one column into ranges with about as many rows in each.
struct Ranks {
    encoder: RowConverter,
    /// The last value of each range but the last.
    ends: Vec<(u128, Box<[u8]>)>,
    /// For each range, its bits of the key.
    bits: Vec<u64>,
}

impl Ranks {
    /// For the column at this place among so many.
    async fn of(values: DataFrame, place: usize, columns: usize) -> Result<Self> {
        let encoder = RowConverter::new(vec![SortField::new(
            values.schema().field(0).data_type().clone(),
        )])?;
        let mut sample = sample(values, &encoder).await?;
        sample.sort_unstable();
        let width = MOST_RANK_BITS.min(u64::BITS as usize / columns);
        let ranges = 1_usize << width;
        let ends = (1..ranges).filter_map(|range| sample.get(range * sample.len() / ranges));
        let spread = |rank: u64| {
            (0..width)
                .map(|bit| (rank >> bit & 1) << (bit * columns + columns - 1 - place))
                .sum()
        };
        Ok(Self {
            ends: ends.map(|end| (ranked(end).0, end.clone())).collect(),
            bits: (0..ranges as u64).map(spread).collect(),
            encoder,
        })
    }

    fn add_to(&self, keys: &mut [u64], values: &ArrayRef) -> Result<()> {
        let encoded = self.encoder.convert_columns(std::slice::from_ref(values))?;
        for (key, value) in keys.iter_mut().zip(&encoded) {
            let value = ranked(value.data());
            *key |= self.bits[self
                .ends
                .partition_point(|(start, bytes)| (*start, &**bytes) < value)];
        }
        Ok(())
    }
}

/// The bytes that count, after their start as a number, which settles most comparisons.
fn ranked(bytes: &[u8]) -> (u128, &[u8]) {
    let mut start = [0; 16];
    start
        .iter_mut()
        .zip(bytes)
        .for_each(|(to, from)| *to = *from);
    (
        u128::from_be_bytes(start),
        &bytes[..bytes.len().min(RANKED_BYTES)],
    )
}

/// The steps between its rows vary, since a fixed one could fall in with a pattern in the data.
async fn sample(values: DataFrame, encoder: &RowConverter) -> Result<Vec<Box<[u8]>>> {
    let mut batches = optimizer::execute(values).await?;
    let mut sample = Vec::new();
    let (mut mean_step, mut next) = (1, 0);
    while let Some(batch) = batches.try_next().await? {
        let mut picks = Vec::new();
        while next < batch.num_rows() as u64 {
            picks.push(next);
            next += 1 + BuildHasherDefault::<DefaultHasher>::new()
                .hash_one(sample.len() + picks.len())
                % (2 * mean_step - 1);
        }
        next -= batch.num_rows() as u64;
        let picked =
            encoder.convert_columns(&[take(batch.column(0), &UInt64Array::from(picks), None)?])?;
        sample.extend(picked.iter().map(|value| Box::from(ranked(value.data()).1)));
        if sample.len() > SAMPLE_ROWS {
            sample = sample.into_iter().step_by(2).collect();
            mean_step *= 2;
        }
    }
    Ok(sample)
}
