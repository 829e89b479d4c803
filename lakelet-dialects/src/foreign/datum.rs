//! One value outside its array, for functions that work a row at a time.

use std::collections::HashSet;
use std::sync::Arc;

use chrono::{NaiveDate, NaiveDateTime};
use datafusion::arrow::array::*;
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::*;
use lakelet_core::{Error, Result};
use ordered_float::OrderedFloat;

use super::value::{INTERVAL, Kind, children, type_name};

/// They are ordered as Spark orders them: NULL is least, NaN greatest, and there is one zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Datum {
    #[default]
    Null,
    Boolean(bool),
    /// Also the days of a date, and the ticks of a time or a timestamp.
    Integer(i64),
    /// Without its point.
    Decimal(i128),
    Float(OrderedFloat<f64>),
    Text(String),
    Bytes(Vec<u8>),
    Interval(IntervalMonthDayNano),
    /// The elements of an array, the fields of a struct, or the entries of a map, each as a list of two.
    List(Vec<Datum>),
}

macro_rules! datum_from {
    ($($type:ty => $make:expr;)*) => {$(
        impl From<$type> for Datum {
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )*};
}

datum_from! {
    bool => Self::Boolean;
    i64 => Self::Integer;
    i32 => |number: i32| Self::Integer(number.into());
    u32 => |number: u32| Self::Integer(number.into());
    usize => |count| Self::Integer(count as i64);
    f64 => |number| Self::Float(OrderedFloat(number));
    String => Self::Text;
    &str => |text: &str| Self::Text(text.into());
    Vec<u8> => Self::Bytes;
    &[u8] => |bytes: &[u8]| Self::Bytes(bytes.into());
    Vec<Datum> => Self::List;
    IntervalMonthDayNano => Self::Interval;
    NaiveDate => |date: NaiveDate| Self::Integer(date.to_epoch_days().into());
    NaiveDateTime => |time: NaiveDateTime| Self::Integer(time.and_utc().timestamp_micros());
}

impl<T: Into<Datum>> From<Option<T>> for Datum {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Datum>> FromIterator<T> for Datum {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl Datum {
    pub(super) fn pair(first: impl Into<Self>, second: impl Into<Self>) -> Self {
        Self::List(vec![first.into(), second.into()])
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(super) fn has_null(&self) -> bool {
        self.is_null() || self.items().iter().any(Self::has_null)
    }

    /// NULL has none.
    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// NULL if there is none.
    pub(super) fn item(&self, position: usize) -> &Self {
        self.items().get(position).unwrap_or(&Self::Null)
    }

    pub(super) fn flag(&self) -> Option<bool> {
        if let Self::Boolean(flag) = self {
            Some(*flag)
        } else {
            None
        }
    }

    pub(super) fn integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self {
            Some(*number)
        } else {
            None
        }
    }

    pub(super) fn double(&self) -> Option<f64> {
        if let Self::Float(number) = self {
            Some(number.0)
        } else {
            None
        }
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }

    pub(super) fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self {
            Some(bytes)
        } else {
            None
        }
    }
}

pub(super) fn datums_of(array: &ArrayRef) -> Result<Vec<Datum>> {
    let data_type = array.data_type();
    let plain = |to| cast(array, &to);
    let present = |row: usize, datum: Datum| {
        if array.is_valid(row) {
            datum
        } else {
            Datum::Null
        }
    };
    let in_lists = |offsets: &OffsetBuffer<i32>, all: ArrayRef| -> Result<Vec<Datum>> {
        let (first, end) = (offsets[0] as usize, offsets[array.len()] as usize);
        let mut items = datums_of(&all.slice(first, end - first))?.into_iter();
        let lists = offsets.lengths().enumerate();
        Ok(lists
            .map(|(row, length)| present(row, items.by_ref().take(length).collect()))
            .collect())
    };
    Ok(match (data_type, Kind::of(data_type)) {
        (_, Kind::Null) => vec![Datum::Null; array.len()],
        (_, Kind::Boolean) => array.as_boolean().iter().map(Into::into).collect(),
        (_, Kind::Integer | Kind::Date | Kind::Time | Kind::Timestamp) => {
            exactly(array, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .iter()
                .map(Into::into)
                .collect()
        }
        (DataType::Decimal128(..), _) => {
            let digits = array.as_primitive::<Decimal128Type>().iter();
            digits
                .map(|digits| digits.map(Datum::Decimal).into())
                .collect()
        }
        (_, Kind::Float) => plain(DataType::Float64)?
            .as_primitive::<Float64Type>()
            .iter()
            .map(Into::into)
            .collect(),
        (_, Kind::Text) => plain(DataType::Utf8View)?
            .as_string_view()
            .iter()
            .map(Into::into)
            .collect(),
        (_, Kind::Binary) => plain(DataType::Binary)?
            .as_binary::<i32>()
            .iter()
            .map(Into::into)
            .collect(),
        (_, Kind::Interval) => plain(INTERVAL)?
            .as_primitive::<IntervalMonthDayNanoType>()
            .iter()
            .map(Into::into)
            .collect(),
        (DataType::List(_), _) => in_lists(
            array.as_list().offsets(),
            Arc::clone(array.as_list::<i32>().values()),
        )?,
        (DataType::Map(..), _) => in_lists(
            array.as_map().offsets(),
            Arc::new(array.as_map().entries().clone()),
        )?,
        (DataType::Struct(_), _) => {
            let fields = array
                .as_struct()
                .columns()
                .iter()
                .map(|field| Ok(datums_of(field)?.into_iter()));
            let mut fields = fields.collect::<Result<Vec<_>>>()?;
            (0..array.len())
                .map(|row| present(row, fields.iter_mut().map(Iterator::next).collect()))
                .collect()
        }
        _ => return Err(has_no_datums(data_type)),
    })
}

/// Fails for a number that does not fit, and for a map with a key that is NULL or repeated.
pub(super) fn array_of(datums: &[&Datum], to: &DataType) -> Result<ArrayRef> {
    let all = || datums.iter().copied();
    let nulls = || Some(NullBuffer::from_iter(all().map(|datum| !datum.is_null())));
    let offsets = || OffsetBuffer::from_lengths(all().map(|datum| datum.items().len()));
    let items = |field: &FieldRef| {
        array_of(
            &Vec::from_iter(all().flat_map(Datum::items)),
            field.data_type(),
        )
    };
    let array: ArrayRef = match (to, Kind::of(to)) {
        (_, Kind::Null) => new_null_array(to, datums.len()),
        (_, Kind::Boolean) => Arc::new(BooleanArray::from_iter(all().map(Datum::flag))),
        (_, Kind::Integer | Kind::Date | Kind::Time | Kind::Timestamp) => {
            Arc::new(Int64Array::from_iter(all().map(Datum::integer)))
        }
        (DataType::Decimal128(..), _) => {
            let digits = all().map(|datum| {
                if let Datum::Decimal(digits) = datum {
                    Some(*digits)
                } else {
                    None
                }
            });
            Arc::new(Decimal128Array::from_iter(digits).with_data_type(to.clone()))
        }
        (_, Kind::Float) => Arc::new(Float64Array::from_iter(all().map(Datum::double))),
        (_, Kind::Text) => Arc::new(LargeStringArray::from_iter(all().map(Datum::text))),
        (_, Kind::Binary) => Arc::new(LargeBinaryArray::from_iter(all().map(Datum::bytes))),
        (_, Kind::Interval) => {
            let lengths = all().map(|datum| {
                if let Datum::Interval(length) = datum {
                    Some(*length)
                } else {
                    None
                }
            });
            Arc::new(IntervalMonthDayNanoArray::from_iter(lengths))
        }
        (DataType::List(field), _) => Arc::new(ListArray::try_new(
            Arc::clone(field),
            offsets(),
            items(field)?,
            nulls(),
        )?),
        (DataType::Map(field, is_sorted), _) => {
            all().try_for_each(check_keys)?;
            let entries = items(field)?.as_struct().clone();
            Arc::new(MapArray::try_new(
                Arc::clone(field),
                offsets(),
                entries,
                nulls(),
                *is_sorted,
            )?)
        }
        (DataType::Struct(fields), _) => {
            let column = |(position, field): (usize, &FieldRef)| {
                array_of(
                    &Vec::from_iter(all().map(|datum| datum.item(position))),
                    field.data_type(),
                )
            };
            let columns = children(to)
                .iter()
                .enumerate()
                .map(column)
                .collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                nulls(),
                datums.len(),
            )?)
        }
        _ => return Err(has_no_datums(to)),
    };
    exactly(&array, to)
}

pub(super) fn array_from(datums: &[Datum], to: &DataType) -> Result<ArrayRef> {
    array_of(&Vec::from_iter(datums), to)
}

fn exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(array, to, &options)?)
}

fn check_keys(map: &Datum) -> Result<()> {
    let mut seen = HashSet::new();
    match map
        .items()
        .iter()
        .map(|entry| entry.item(0))
        .find(|key| key.is_null() || !seen.insert(*key))
    {
        None => Ok(()),
        Some(Datum::Null) => Err(Error::invalid("the key of a map is NULL")),
        Some(_) => Err(Error::invalid("a map has a key twice")),
    }
}

fn has_no_datums(data_type: &DataType) -> Error {
    Error::unsupported(format!(
        "this function does not take {}",
        type_name(data_type)
    ))
}
