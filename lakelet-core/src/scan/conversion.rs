//! Turns the arrays that a file stores into those that its table declares.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Int64Type};
use datafusion::common::ScalarValue;

use super::legacy_time::units_in_second;
use super::stored_types::Origin;
use super::{ColumnSource, MatchBy};
use crate::arrays::{list_of, map_of, struct_of, unary};
use crate::operators::casts::Cast;
use crate::types::children;
use crate::{Context, Error, Result};

/// Where the values of a column, or of a field in a struct, come from.
#[derive(Debug)]
pub(super) enum Binding {
    Constant(ScalarValue),
    Stored {
        index: usize,
        conversion: Conversion,
    },
}

impl Binding {
    /// Looks for `wanted`, which is at `position` in the table, among a file's fields.
    pub(super) fn new(
        wanted: &FieldRef,
        position: usize,
        source: Option<&ColumnSource>,
        match_by: MatchBy,
        stored: &[FieldRef],
    ) -> Result<Self> {
        let name = wanted.name();
        let source = source.ok_or_else(|| Error::internal(format!("`{name}` is not mapped")))?;
        match (source.find(match_by, position, stored), &source.default) {
            (Some(index), _) => {
                let conversion =
                    Conversion::new(&stored[index], wanted.data_type(), source, match_by)?;
                Ok(Self::Stored { index, conversion })
            }
            (None, Some(default)) => Self::constant(default, wanted)
                .context(|| format!("the file lacks `{name}`, whose default is not valid")),
            (None, None) if wanted.is_nullable() => Self::constant(&ScalarValue::Null, wanted),
            (None, None) => Err(Error::corrupt(format!(
                "the file lacks `{name}`, which cannot be NULL"
            ))),
        }
    }

    pub(super) fn constant(value: &ScalarValue, wanted: &FieldRef) -> Result<Self> {
        if value.is_null() {
            return Ok(Self::Constant(wanted.data_type().try_into()?));
        }
        Ok(Self::Constant(value.cast_to(wanted.data_type())?))
    }

    /// `stored` gives the file's array for an index.
    pub(super) fn values<'a>(
        &self,
        rows: usize,
        stored: impl Fn(usize) -> &'a ArrayRef,
    ) -> Result<ArrayRef> {
        match self {
            Self::Constant(value) => Ok(value.to_array_of_size(rows)?),
            Self::Stored { index, conversion } => conversion.apply(stored(*index)),
        }
    }
}

/// Each variant holds the type to arrive at.
#[derive(Debug)]
pub(super) enum Conversion {
    Cast(DataType),
    /// By way of the first type, which gives integers their meaning.
    CastTwice(DataType, DataType),
    /// The integers that dates or times are stored as, once divided by this.
    Counts(i64, DataType),
    /// From positions to addresses, of which this is the first.
    Address(i64),
    /// To or from text, as TRY_CAST does it.
    Text(DataType),
    Struct(Fields, Vec<Binding>),
    List(FieldRef, Box<Conversion>),
    /// With whether its keys are sorted.
    Map(FieldRef, bool, Box<Conversion>),
}

impl Conversion {
    fn new(
        stored: &Field,
        to: &DataType,
        source: &ColumnSource,
        match_by: MatchBy,
    ) -> Result<Self> {
        let from = stored.data_type();
        let unmapped = || Error::internal(format!("the inside of {to} is not mapped"));
        // Elements, keys and values go by position, since writers name them as they please.
        let child = |index: usize| {
            let from = children(from).get(index).ok_or_else(unmapped)?;
            let to = children(to).get(index).ok_or_else(unmapped)?;
            let source = source.children.get(index).ok_or_else(unmapped)?;
            Self::new(from, to.data_type(), source, match_by)
        };
        match (from, to) {
            (DataType::Struct(stored), DataType::Struct(wanted)) => {
                let bind =
                    |(i, field)| Binding::new(field, i, source.children.get(i), match_by, stored);
                let bindings = wanted.iter().enumerate().map(bind).collect::<Result<_>>()?;
                Ok(Self::Struct(wanted.clone(), bindings))
            }
            (
                DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..),
                DataType::List(element),
            ) => Ok(Self::List(Arc::clone(element), Box::new(child(0)?))),
            (DataType::Map(..), DataType::Map(entry, sorted)) => {
                let bind =
                    |index| child(index).map(|conversion| Binding::Stored { index, conversion });
                let entries = Self::Struct(children(to).into(), vec![bind(0)?, bind(1)?]);
                Ok(Self::Map(Arc::clone(entry), *sorted, Box::new(entries)))
            }
            _ if let Some(meant) = &source.integers_as
                && from.is_integer()
                && keeps_meaning(meant, to) =>
            {
                Ok(Self::CastTwice(meant.clone(), to.clone()))
            }
            _ if keeps_meaning(from, to) => Ok(Self::Cast(to.clone())),
            _ => Self::of_retyped(stored, to).ok_or_else(|| {
                let problem = format!("the file stores {from}, which cannot be read as {to}");
                Error::unsupported(problem)
            }),
        }
    }

    /// What Hive or Spark reads where a table's type is of another kind than the file's.
    fn of_retyped(stored: &Field, to: &DataType) -> Option<Self> {
        use DataType::*;
        let is_parsed = to.is_numeric() || matches!(to, Date32 | Timestamp(..));
        let to = to.clone();
        match (Origin::of(stored), stored.data_type()) {
            (Some(Origin::Integers), _) if to.is_integer() => Some(Self::Counts(1, to)),
            (Some(Origin::Milliseconds), _) if to.is_integer() => Some(Self::Counts(1000, to)),
            (Some(Origin::OrcText), _) if is_parsed => Some(Self::Text(to)),
            (_, Float32 | Float64 | Timestamp(_, None)) if to.is_string() => Some(Self::Text(to)),
            _ => None,
        }
    }

    fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let given = array.data_type();
        let mismatch = || Error::internal(format!("the reader gave {given} against its schema"));
        Ok(match self {
            Self::Cast(to) => checked_cast(array, to)?,
            Self::CastTwice(meant, to) => checked_cast(&checked_cast(array, meant)?, to)?,
            Self::Counts(divisor, to) => checked_cast(&counts(array, *divisor)?, to)?,
            Self::Address(first) => unary::<Int64Type, Int64Type>(array, |at| first | at),
            Self::Text(to) => Cast::TRY_IN_UTC.apply(array, to)?,
            Self::Struct(fields, bindings) => {
                let stored = array.as_struct_opt().ok_or_else(mismatch)?;
                let values =
                    |binding: &Binding| binding.values(stored.len(), |index| stored.column(index));
                let columns = bindings.iter().map(values).collect::<Result<_>>()?;
                Arc::new(struct_of(fields, columns, stored.nulls(), stored.len())?)
            }
            Self::List(element, elements) => {
                let stored_element = children(array.data_type()).first().ok_or_else(mismatch)?;
                let list = checked_cast(array, &DataType::List(Arc::clone(stored_element)))?;
                let list = list.as_list::<i32>();
                let values = elements.apply(list.values())?;
                list_of(element, list.offsets(), values, list.nulls())?
            }
            Self::Map(entry, sorted, entries) => {
                let map = array.as_map_opt().ok_or_else(mismatch)?;
                let entries = entries.apply(&(Arc::new(map.entries().clone()) as ArrayRef))?;
                let entries = entries.as_struct().clone();
                map_of(entry, *sorted, map.offsets(), entries, map.nulls())?
            }
        })
    }
}

/// A value that does not fit is an error, never NULL. Bytes that are not UTF-8 become U+FFFD in
/// text, as in Java, and a time is cut towards the past.
pub(crate) fn checked_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let cast = |array: &dyn Array, to: &DataType| cast_with_options(array, to, &options);
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => Arc::clone(array),
        (Binary | LargeBinary | BinaryView, _) if to.is_string() => {
            cast(array, to).or_else(|_| {
                let bytes = cast(array, &BinaryView)?;
                let texts =
                    (bytes.as_binary_view().iter()).map(|bytes| bytes.map(String::from_utf8_lossy));
                cast(&StringViewArray::from_iter(texts), to)
            })?
        }
        // Arrow cuts towards 1970.
        (Timestamp(fine, zone), Timestamp(coarse, _)) if fine > coarse => {
            let counts = counts(array, units_in_second(*fine) / units_in_second(*coarse))?;
            cast(&cast(&counts, &Timestamp(*coarse, zone.clone()))?, to)?
        }
        _ => cast(array, to)?,
    })
}

/// The integers that dates or times are held as, divided and rounded down.
fn counts(times: &ArrayRef, divisor: i64) -> Result<ArrayRef> {
    let integers = match times.data_type().primitive_width() {
        Some(4) => checked_cast(times, &DataType::Int32)?,
        _ => Arc::clone(times),
    };
    let integers = checked_cast(&integers, &DataType::Int64)?;
    let divided = |count: i64| count.div_euclid(divisor);
    Ok(unary::<Int64Type, Int64Type>(&integers, divided))
}

/// Whether a cast gives what the table means. Arrow would also take a number for a date, parse
/// text, or cut a fraction off.
fn keeps_meaning(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let is_bytes = |t: &DataType| {
        t.is_string() || matches!(t, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
    };
    match (from, to) {
        (Null, _) => true,
        (Dictionary(_, values), _) => keeps_meaning(values, to),
        (Date32 | Date64 | Timestamp(..), Date32 | Timestamp(..)) => true,
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => true,
        _ if from == to => true,
        _ if to.is_integer() => from.is_integer() || matches!(from, Decimal128(_, 0)),
        _ if to.is_numeric() => from.is_numeric(),
        _ if is_bytes(from) => is_bytes(to),
        _ => {
            to.is_string()
                && (from.is_integer() || matches!(from, Boolean | Date32 | Decimal128(..)))
        }
    }
}

/// Whether a cast keeps every value and their order, so that what a file's statistics say of the
/// stored column holds for the table's. Floats never qualify: their statistics leave NaN out.
pub(super) fn keeps_order(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let is_utc = |zone: &Option<Arc<str>>| matches!(zone.as_deref(), None | Some("UTC" | "+00:00"));
    match (from, to) {
        _ if from.is_floating() || from.is_nested() => false,
        _ if from == to => true,
        (Decimal128(p, s), Decimal128(wider, same)) => p <= wider && s == same,
        (Timestamp(unit, zone), Timestamp(same, other)) => {
            unit == same && is_utc(zone) && is_utc(other)
        }
        _ if from.is_signed_integer() && to.is_signed_integer() => {
            from.primitive_width() <= to.primitive_width()
        }
        _ => from.is_string() && to.is_string(),
    }
}
