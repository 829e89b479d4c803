//! Turns a sort key into integers of the same order, with as few bits as its values need.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray, make_comparator};
use datafusion::arrow::compute::{SortOptions, cast, concat};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::error::Result;
use lakelet_core::cancellation;

use super::texts::Texts;

/// Whether [`images`] takes the type.
pub(crate) fn has_images(data_type: &DataType) -> bool {
    use DataType::{Boolean, Date32, Decimal128, Float32, Float64, Timestamp};
    data_type.is_integer()
        || matches!(
            data_type,
            Boolean | Date32 | Decimal128(..) | Float32 | Float64 | Timestamp(..)
        )
}

/// Integers in the order of the values. Decimals past 64 bits all get the least or the greatest.
pub(crate) fn images(values: &dyn Array) -> Vec<u64> {
    fn each<T: ArrowNativeType>(values: &dyn Array, image: impl Fn(T) -> u64) -> Vec<u64> {
        values.to_data().buffer::<T>(0)[..values.len()]
            .iter()
            .map(|value| image(*value))
            .collect()
    }
    let signed = |value: i64| (value ^ i64::MIN).cast_unsigned();
    use DataType::*;
    match values.data_type() {
        Boolean => values.as_boolean().values().iter().map(u64::from).collect(),
        UInt8 => each(values, |value: u8| value.into()),
        UInt16 => each(values, |value: u16| value.into()),
        UInt32 => each(values, |value: u32| value.into()),
        UInt64 => each(values, |value: u64| value),
        Int8 => each(values, |value: i8| signed(value.into())),
        Int16 => each(values, |value: i16| signed(value.into())),
        Int32 | Date32 => each(values, |value: i32| signed(value.into())),
        // A negative float is the less, the greater its bits are.
        Float32 => each(values, |bits: i32| {
            signed((bits ^ ((bits >> 31) & i32::MAX)).into())
        }),
        Float64 => each(values, |bits: i64| signed(bits ^ ((bits >> 63) & i64::MAX))),
        Decimal128(..) => each(values, |value: i128| {
            signed(value.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
        }),
        _ => each(values, signed),
    }
}

/// One key of the rows of several batches.
#[derive(Clone)]
pub(super) struct Key {
    pub(super) parts: Vec<ArrayRef>,
    pub(super) options: SortOptions,
}

impl Key {
    /// Whether its code takes much longer than a pass over the values.
    pub(super) fn is_costly(&self) -> bool {
        !has_images(self.parts[0].data_type())
    }
}

pub(super) struct Code<'a> {
    key: &'a Key,
    /// Of each row, where there are no images.
    ranks: Option<Vec<u32>>,
    least: u64,
    greatest: u64,
    has_nulls: bool,
}

impl<'a> Code<'a> {
    pub(super) fn of(key: &'a Key) -> Result<Self> {
        let has_nulls = key.parts.iter().any(|part| part.logical_null_count() > 0);
        let data_type = key.parts[0].data_type();
        if has_images(data_type) {
            let widen =
                |(least, greatest): (u64, u64), image: u64| (least.min(image), greatest.max(image));
            let (least, greatest) = key
                .parts
                .iter()
                .flat_map(|part| images(part))
                .fold((u64::MAX, 0), widen);
            if !matches!(data_type, DataType::Decimal128(..)) || (least > 0 && greatest < u64::MAX)
            {
                return Ok(Self {
                    key,
                    ranks: None,
                    least,
                    greatest,
                    has_nulls,
                });
            }
        }
        let ranks = if data_type.is_string() {
            ranks_of_text(&key.parts)?
        } else {
            ranks(key)?
        };
        let greatest = ranks.iter().max().map_or(0, |rank| u64::from(*rank));
        Ok(Self {
            key,
            ranks: Some(ranks),
            least: 0,
            greatest,
            has_nulls,
        })
    }

    /// At most 65.
    pub(super) fn bits(&self) -> u32 {
        self.bits_of_value() + u32::from(self.has_nulls)
    }

    fn bits_of_value(&self) -> u32 {
        u64::BITS - self.greatest.saturating_sub(self.least).leading_zeros()
    }

    /// Hands each row's slot to `put`, with that row's code.
    pub(super) fn write<T>(&self, slots: &mut [T], put: impl Fn(&mut T, u128)) {
        let SortOptions {
            descending,
            nulls_first,
        } = self.key.options;
        let flag = u128::from(self.has_nulls) << self.bits_of_value();
        let (of_null, of_value) = if nulls_first { (0, flag) } else { (flag, 0) };
        let code = |image: u64| {
            of_value
                | u128::from(if descending {
                    self.greatest - image
                } else {
                    image - self.least
                })
        };
        let mut start = 0;
        for part in &self.key.parts {
            let rows = start..start + part.len();
            start = rows.end;
            let images = match &self.ranks {
                Some(ranks) => ranks[rows.clone()]
                    .iter()
                    .map(|rank| u64::from(*rank))
                    .collect(),
                None => images(part),
            };
            let each = slots[rows].iter_mut().zip(images);
            match part.logical_nulls() {
                Some(nulls) => (each.zip(&nulls)).for_each(|((slot, image), is_valid)| {
                    put(slot, if is_valid { code(image) } else { of_null })
                }),
                None => each.for_each(|(slot, image)| put(slot, code(image))),
            }
        }
    }
}

/// Ascending, and the same for equal values.
fn ranks(key: &Key) -> Result<Vec<u32>> {
    let all = concat(&Vec::from_iter(key.parts.iter().map(AsRef::as_ref)))?;
    // The NULLs inside a value must end up where the key's own do.
    let nulls_first = key.options.nulls_first != key.options.descending;
    let compare = make_comparator(&all, &all, SortOptions::new(false, nulls_first))?;
    let mut rows = Vec::from_iter(0..all.len());
    rows.sort_unstable_by(|a, b| compare(*a, *b));
    let mut ranks = vec![0; rows.len()];
    for (rank, equal) in (0..).zip(rows.chunk_by(|a, b| compare(*a, *b).is_eq())) {
        equal.iter().for_each(|row| ranks[*row] = rank);
    }
    Ok(ranks)
}

fn ranks_of_text(parts: &[ArrayRef]) -> Result<Vec<u32>> {
    let (mut texts, mut numbers) = (Texts::default(), Vec::new());
    for part in parts {
        cancellation::check()?;
        texts.number(
            cast(part, &DataType::Utf8View)?.as_string_view(),
            &mut numbers,
        );
    }
    let mut ranks = vec![0; texts.len()];
    for (rank, (_, number)) in (0..).zip(in_order(&texts.finish())?) {
        ranks[number as usize] = rank;
    }
    numbers
        .iter_mut()
        .for_each(|number| *number = ranks[*number as usize]);
    Ok(numbers)
}

/// Sorts by seven bytes at a time, which are compared as one integer. Each pair ends in a string's position.
fn in_order(texts: &StringViewArray) -> Result<Vec<(u64, u32)>> {
    const STEP: usize = 7;
    const FEW: usize = 8;
    let mut items = Vec::from_iter((0..texts.len() as u32).map(|number| (0, number)));
    let mut unsorted = vec![(0..items.len(), 0)];
    while let Some((range, depth)) = unsorted.pop() {
        let rest = |number: u32| &texts.value(number as usize).as_bytes()[depth..];
        let part = &mut items[range.clone()];
        if part.len() <= FEW {
            part.sort_unstable_by_key(|(_, number)| rest(*number));
            continue;
        }
        cancellation::check()?;
        for (prefix, number) in part.iter_mut() {
            let (rest, mut bytes) = (rest(*number), [0; STEP + 1]);
            match rest.first_chunk() {
                Some(first) => bytes = *first,
                None => bytes[..rest.len()].copy_from_slice(rest),
            }
            bytes[STEP] = rest.len().min(STEP + 1) as u8;
            *prefix = u64::from_be_bytes(bytes);
        }
        part.sort_unstable_by_key(|(prefix, _)| *prefix);
        let mut start = range.start;
        for same in part.chunk_by(|a, b| a.0 == b.0) {
            if same.len() > 1 && usize::from(same[0].0 as u8) > STEP {
                unsorted.push((start..start + same.len(), depth + STEP));
            }
            start += same.len();
        }
    }
    Ok(items)
}
