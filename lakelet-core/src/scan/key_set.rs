//! The keys that a join's built side holds, as a filter for the scans under its other side.

use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Date32Type, Int32Type, Int64Type, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, lit};

/// A bitmap has a bit for each number in the keys' range. It may take this much, or this much a key.
const SMALL_BITMAP_BITS: u64 = 1 << 26;
const BITMAP_BITS_PER_KEY: u64 = 128;

const BLOOM_BITS_PER_KEY: usize = 16;

/// So few keys are compared one by one with the bounds of files and pages.
const LISTED_KEYS: usize = 16;

/// Holds every key, and perhaps some others. It never holds NULL.
pub struct KeySet {
    members: Members,
    /// Every key is in one of these closed ranges.
    ranges: Vec<(ScalarValue, ScalarValue)>,
}

enum Members {
    Bitmap {
        least: i64,
        words: Vec<u64>,
    },
    /// A key sets a few bits in one word. There are a power of two of them.
    Bloom(Vec<u64>),
}

impl KeySet {
    /// Floats are left out, since their bounds mislead.
    pub fn suits(key: &DataType) -> bool {
        (key.is_primitive() && !key.is_floating() && !matches!(key, DataType::Interval(_)))
            || key.is_string()
    }

    /// From the keys of all threads.
    pub fn new(data_type: &DataType, keys: &[ArrayRef]) -> Result<Self> {
        let count: usize = keys.iter().map(|keys| keys.len()).sum();
        let mut least = MinAccumulator::try_new(data_type)?;
        let mut greatest = MaxAccumulator::try_new(data_type)?;
        for keys in keys.chunks(1) {
            least.update_batch(keys)?;
            greatest.update_batch(keys)?;
        }
        let least = least.evaluate()?;
        let greatest = greatest.evaluate()?;

        let most_bits = SMALL_BITMAP_BITS.max(count as u64 * BITMAP_BITS_PER_KEY);
        let members = match whole_number(&least).zip(whole_number(&greatest)) {
            Some((least, greatest)) if greatest.abs_diff(least) < most_bits => {
                bitmap(keys, least, greatest)?
            }
            _ => bloom(keys, count)?,
        };
        let ranges = if count <= LISTED_KEYS || least.is_null() {
            Vec::from_iter(each(keys)?.into_iter().map(|key| (key.clone(), key)))
        } else {
            vec![(least, greatest)]
        };
        Ok(Self { members, ranges })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub(super) fn contains(&self, keys: &ArrayRef) -> Result<BooleanBuffer> {
        let found = match &self.members {
            Members::Bitmap { least, words } => match keys.data_type() {
                DataType::Int32 => {
                    in_bitmap(keys.as_primitive::<Int32Type>().values(), *least, words)
                }
                DataType::Date32 => {
                    in_bitmap(keys.as_primitive::<Date32Type>().values(), *least, words)
                }
                _ => {
                    let keys = cast(keys, &DataType::Int64)?;
                    in_bitmap(keys.as_primitive::<Int64Type>().values(), *least, words)
                }
            },
            Members::Bloom(words) => {
                let hashes = hashes(keys)?;
                BooleanBuffer::collect_bool(hashes.len(), |row| {
                    let (word, bits) = bloom_bits(hashes[row], words.len());
                    words[word] & bits == bits
                })
            }
        };
        Ok(match keys.nulls() {
            Some(nulls) => &found & nulls.inner(),
            None => found,
        })
    }
}

fn whole_number(key: &ScalarValue) -> Option<i64> {
    match *key {
        ScalarValue::Int32(number) | ScalarValue::Date32(number) => number.map(i64::from),
        ScalarValue::Int64(number) => number,
        _ => None,
    }
}

fn each(keys: &[ArrayRef]) -> Result<HashSet<ScalarValue>> {
    let rows = (keys.iter()).flat_map(|keys| (0..keys.len()).map(move |row| (keys, row)));
    rows.filter(|(keys, row)| keys.is_valid(*row))
        .map(|(keys, row)| ScalarValue::try_from_array(keys, row))
        .collect()
}

fn bitmap(keys: &[ArrayRef], least: i64, greatest: i64) -> Result<Members> {
    // One word more stays empty, and stands for all the numbers outside the range.
    let mut words = vec![0; (greatest.abs_diff(least) / 64) as usize + 2];
    for keys in keys {
        let keys = cast(keys, &DataType::Int64)?;
        for key in keys.as_primitive::<Int64Type>().iter().flatten() {
            let bit = key.abs_diff(least);
            words[(bit / 64) as usize] |= 1 << (bit % 64);
        }
    }
    Ok(Members::Bitmap { least, words })
}

fn in_bitmap<T: Copy + Into<i64>>(keys: &[T], least: i64, words: &[u64]) -> BooleanBuffer {
    let last = words.len() as u64 - 1;
    BooleanBuffer::collect_bool(keys.len(), |row| {
        let bit = keys[row].into().wrapping_sub(least) as u64;
        words[(bit / 64).min(last) as usize] >> (bit % 64) & 1 == 1
    })
}

fn bloom(keys: &[ArrayRef], count: usize) -> Result<Members> {
    let mut words = vec![0; (count * BLOOM_BITS_PER_KEY / 64).next_power_of_two()];
    for keys in keys {
        for hash in hashes(keys)? {
            let (word, bits) = bloom_bits(hash, words.len());
            words[word] |= bits;
        }
    }
    Ok(Members::Bloom(words))
}

fn bloom_bits(hash: u64, words: usize) -> (usize, u64) {
    let bit = |shift: u32| 1 << ((hash >> shift) % 64);
    let word = (hash >> 24) as usize & (words - 1);
    (word, bit(0) | bit(6) | bit(12))
}

fn hashes(keys: &ArrayRef) -> Result<Vec<u64>> {
    let mut hashes = vec![0; keys.len()];
    create_hashes([keys], &RandomState::with_seed(0), &mut hashes)?;
    Ok(hashes)
}

/// Where a join leaves its keys, once it has them all.
pub type KeySlot = Arc<OnceLock<KeySet>>;

/// Whether a value may be among a join's keys. Until they are known, every value may.
pub struct InKeys {
    /// What is looked up.
    pub value: Arc<dyn PhysicalExpr>,
    /// Filled once the join has built its side.
    pub keys: KeySlot,
}

impl InKeys {
    /// A condition that can be checked against bounds, and that every value among the keys meets.
    pub(super) fn on_bounds(&self) -> Option<Arc<dyn PhysicalExpr>> {
        let binary = |left, operator, right| -> Arc<dyn PhysicalExpr> {
            Arc::new(BinaryExpr::new(left, operator, right))
        };
        let compare = |operator, key: &ScalarValue| {
            binary(Arc::clone(&self.value), operator, lit(key.clone()))
        };
        let within = |(least, greatest): &(_, _)| {
            if least == greatest {
                return compare(Operator::Eq, least);
            }
            let from = compare(Operator::GtEq, least);
            binary(from, Operator::And, compare(Operator::LtEq, greatest))
        };
        let ranges = self.keys.get()?.ranges.iter().map(within);
        let in_any = ranges.reduce(|a, b| binary(a, Operator::Or, b));
        Some(in_any.unwrap_or_else(|| lit(false)))
    }
}

impl PhysicalExpr for InKeys {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(false)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let Some(keys) = self.keys.get() else {
            return Ok(ScalarValue::from(true).into());
        };
        // A key that fails here is of a row that the join may never see.
        let Ok(values) = self.value.evaluate(batch) else {
            return Ok(ScalarValue::from(true).into());
        };
        let values = values.into_array(batch.num_rows())?;
        let found = BooleanArray::from(keys.contains(&values)?);
        Ok(ColumnarValue::Array(Arc::new(found)))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.value]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self {
            value: children.swap_remove(0),
            keys: Arc::clone(&self.keys),
        }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt_sql(f)?;
        f.write_str(" IN join_keys")
    }
}

impl fmt::Display for InKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} IN join_keys", self.value)
    }
}

impl fmt::Debug for InKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for InKeys {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.keys, &other.keys) && self.value.eq(&other.value)
    }
}

impl Eq for InKeys {}

impl Hash for InKeys {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}
