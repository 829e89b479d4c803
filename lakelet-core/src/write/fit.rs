//! Converts values to the type of their column. One that does not fit is an error, never NULL.

use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Fields, Float64Type, Int64Type, TimeUnit,
};

use crate::scan::checked_cast as cast;
use crate::session::Scope;
use crate::types::{TextLimit, children, without_views};
use crate::{Context, Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fit {
    /// The session's, in which a time without a zone is taken and given.
    zone: Arc<str>,
    cuts_timestamps: bool,
}

impl Fit {
    /// As INSERT does it: decimals are rounded, and timestamps cut, to their column's precision.
    pub(crate) fn new(scope: &Scope) -> Self {
        let zone = &scope.datafusion.config().options().execution.time_zone;
        Self {
            zone: zone.as_deref().unwrap_or("UTC").into(),
            cuts_timestamps: true,
        }
    }

    /// For columns whose types the user did not choose, which must lose nothing.
    pub(crate) fn exactly(self) -> Self {
        Self {
            cuts_timestamps: false,
            ..self
        }
    }

    /// Fails for a type that only a CAST should convert, such as a number for a date.
    pub(crate) fn check(from: &DataType, column: &Field) -> Result<()> {
        if is_assignable(from, column.data_type()) {
            return Ok(());
        }
        let shown = |data_type: &DataType| {
            let field = Field::new("", data_type.clone(), true);
            crate::types::declared_type(&field)
                .unwrap_or_else(|| without_views(&field).data_type().to_string())
        };
        let (name, from, to) = (column.name(), shown(from), shown(column.data_type()));
        let problem = format!("column `{name}` is of type {to}, and its value of type {from}");
        Err(Error::invalid(problem).with_help("check the order of the columns, or use CAST"))
    }

    pub(crate) fn column(&self, values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
        let name = column.name();
        let fitted = self.field(values, column);
        let fitted = fitted.context(|| format!("a value does not fit column `{name}`"))?;
        match !column.is_nullable() && fitted.null_count() > 0 {
            true => Err(Error::invalid(format!("column `{name}` cannot be NULL"))),
            false => Ok(fitted),
        }
    }

    fn field(&self, values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
        let fitted = self.values(values, field.data_type())?;
        if let Some((limit, texts)) = TextLimit::of(field).zip(fitted.as_string_opt::<i32>()) {
            let most = limit.length as usize;
            let is_long = |text: &&str| text.len() > most && text.chars().count() > most;
            if let Some(text) = texts.iter().flatten().find(is_long) {
                return Err(Error::invalid(format!(
                    "'{text:.60}' is too long for {limit}"
                )));
            }
        }
        Ok(fitted)
    }

    fn values(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        match (values.data_type(), to) {
            (Null, _) => Ok(new_null_array(to, values.len())),
            (Dictionary(_, plain), _) => self.values(&cast(values, plain)?, to),
            (Struct(_), Struct(fields)) => Ok(Arc::new(self.record(values.as_struct(), fields)?)),
            (from, List(element)) => {
                let given = children(from).first().unwrap_or(element);
                let lists = cast(values, &List(Arc::clone(given)))?;
                let lists = lists.as_list::<i32>();
                let (offsets, used) = rebased(lists.offsets());
                let items = self.field(&lists.values().slice(used.start, used.len()), element)?;
                let nulls = lists.nulls().cloned();
                let lists = ListArray::try_new(Arc::clone(element), offsets, items, nulls)?;
                Ok(Arc::new(lists))
            }
            (Map(..), Map(entry, is_sorted)) => {
                let maps = values.as_map();
                let (offsets, used) = rebased(maps.offsets());
                let entries = maps.entries().slice(used.start, used.len());
                let entries = self.record(&entries, &children(to).into())?;
                let (entry, nulls) = (Arc::clone(entry), maps.nulls().cloned());
                let maps = MapArray::try_new(entry, offsets, entries, nulls, *is_sorted)?;
                Ok(Arc::new(maps))
            }
            (from, Timestamp(unit, zone)) if from != to => {
                cast(&self.ticks(values, *unit, zone.is_some())?, to)
            }
            (Timestamp(_, Some(_)), Date32) => cast(&self.wall_clock(values)?, to),
            _ => scalars(values, to),
        }
    }

    fn record(&self, given: &StructArray, fields: &Fields) -> Result<StructArray> {
        let columns = (pairing(given.fields(), fields).into_iter().zip(fields))
            .map(|(position, field)| self.field(given.column(position), field));
        let (columns, nulls) = (columns.collect::<Result<_>>()?, given.nulls().cloned());
        Ok(StructArray::try_new_with_length(
            fields.clone(),
            columns,
            nulls,
            given.len(),
        )?)
    }

    /// Timestamps as counts of a unit.
    fn ticks(&self, values: &ArrayRef, unit: TimeUnit, has_zone: bool) -> Result<ArrayRef> {
        let from = values.data_type();
        let (given_unit, had_zone) = match from {
            DataType::Timestamp(unit, zone) => (*unit, zone.is_some()),
            _ => (unit, false),
        };
        let local = DataType::Timestamp(given_unit, None);
        let zoned = DataType::Timestamp(given_unit, Some(Arc::clone(&self.zone)));
        let times = match (had_zone, has_zone) {
            (true, true) => Arc::clone(values),
            (true, false) => self.wall_clock(values)?,
            (false, true) if from.is_string() => cast(values, &zoned)?,
            (false, true) => cast(&cast(values, &local)?, &zoned)?,
            (false, false) => cast(values, &local)?,
        };
        let (given, wanted) = (per_second(given_unit), per_second(unit));
        map_ticks(&times, |ticks| match given > wanted {
            true if ticks % (given / wanted) != 0 && !self.cuts_timestamps => {
                Err(Error::invalid("a timestamp is finer than a microsecond")
                    .with_help("cut it with date_trunc('microsecond', ...)"))
            }
            true => Ok(ticks.div_euclid(given / wanted)),
            false => ticks.checked_mul(wanted / given).ok_or_else(out_of_range),
        })
    }

    /// What the clocks of the session's zone show at these instants.
    fn wall_clock(&self, instants: &ArrayRef) -> Result<ArrayRef> {
        let DataType::Timestamp(unit, _) = instants.data_type() else {
            return Ok(Arc::clone(instants));
        };
        let (zone, scale) = (self.zone.parse::<Tz>()?, per_second(*unit));
        let shifted = map_ticks(instants, |ticks| {
            let time = DateTime::from_timestamp(ticks.div_euclid(scale), 0);
            let offset = zone.offset_from_utc_datetime(&time.ok_or_else(out_of_range)?.naive_utc());
            let offset = i64::from(offset.fix().local_minus_utc()) * scale;
            ticks.checked_add(offset).ok_or_else(out_of_range)
        })?;
        cast(&shifted, &DataType::Timestamp(*unit, None))
    }
}

fn scalars(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    let fitted = match from.is_decimal() && to.is_floating() {
        // Arrow divides by a power of ten, which can miss the nearest float.
        true => cast(&cast(values, &DataType::Utf8)?, to)?,
        false => cast(values, to)?,
    };
    let doubles = |values| cast(values, &DataType::Float64);
    let count = |values: &ArrayRef, test: fn(&f64) -> bool| {
        let numbers = values.as_primitive::<Float64Type>().iter().flatten();
        numbers.filter(test).count()
    };
    if to.is_integer() {
        let has_fraction = match from {
            _ if from.is_floating() => count(&doubles(values)?, |it| it.fract() != 0.0) > 0,
            _ => from.is_decimal() && cast(&fitted, from)?.as_ref() != values.as_ref(),
        };
        if has_fraction {
            return Err(Error::invalid("it is not a whole number").with_help("use round() or CAST"));
        }
    } else if (from, to) == (&DataType::Float64, &DataType::Float32) {
        if count(&doubles(&fitted)?, |it| it.is_infinite()) > count(values, |it| it.is_infinite()) {
            return Err(Error::invalid("it is too large for a float"));
        }
    } else if let DataType::Decimal128(precision, _) = to {
        // Sums and products can hold more digits than their type says.
        (fitted.as_primitive::<Decimal128Type>()).validate_decimal_precision(*precision)?;
    }
    Ok(fitted)
}

fn is_assignable(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let is_bytes =
        |it: &DataType| matches!(it, Binary | LargeBinary | BinaryView | FixedSizeBinary(_));
    let (given, wanted) = (children(from), children(to));
    let parts_fit = || {
        let fits = |(position, field): (usize, &FieldRef)| {
            is_assignable(given[position].data_type(), field.data_type())
        };
        given.len() == wanted.len() && pairing(given, wanted).into_iter().zip(wanted).all(fits)
    };
    match (from, to) {
        (Null, _) => true,
        (Dictionary(_, plain), _) => is_assignable(plain, to),
        (Struct(_), Struct(_)) | (Map(..), Map(..)) => parts_fit(),
        (List(_) | LargeList(_) | FixedSizeList(..), List(_) | FixedSizeList(..)) => parts_fit(),
        _ if from.is_nested() || to.is_nested() => false,
        (Date32 | Date64 | Timestamp(..), Date32 | Timestamp(..)) => true,
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => true,
        _ if is_bytes(from) => is_bytes(to),
        _ => {
            from == to
                || from.is_string()
                || to.is_string()
                || (from.is_numeric() && to.is_numeric())
        }
    }
}

/// Which given field fills each wanted one: by name if all the names are there, else by position.
fn pairing(given: &[FieldRef], wanted: &[FieldRef]) -> Vec<usize> {
    let position = |field: &FieldRef| {
        let name = field.name().to_lowercase();
        given.iter().position(|it| it.name().to_lowercase() == name)
    };
    let by_name: Option<Vec<_>> = wanted.iter().map(position).collect();
    by_name.unwrap_or_else(|| (0..wanted.len()).collect())
}

/// The offsets of a slice as if it stood alone, and the items that it uses.
fn rebased(offsets: &OffsetBuffer<i32>) -> (OffsetBuffer<i32>, Range<usize>) {
    let used = offsets[0] as usize..offsets[offsets.len() - 1] as usize;
    (OffsetBuffer::from_lengths(offsets.lengths()), used)
}

fn map_ticks(times: &ArrayRef, change: impl Fn(i64) -> Result<i64>) -> Result<ArrayRef> {
    let ticks = cast(times, &DataType::Int64)?;
    let changed = ticks
        .as_primitive::<Int64Type>()
        .try_unary::<_, Int64Type, _>(change)?;
    Ok(Arc::new(changed))
}

fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

fn out_of_range() -> Error {
    Error::invalid("the timestamp is out of range")
}
