//! The assignment cast, which converts values to the type of their column.
//! One that does not fit is an error, never NULL.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Float64Type, Int64Type,
};
use lakelet_core::operators::calendar::{Clock, from_ticks, ticks_in};
use lakelet_core::operators::casts::{Cast, map_parts, pairing};
use lakelet_core::operators::lengths;
use lakelet_core::scan::PADDED;
use lakelet_core::types::{TextLimit, children, without_views};
use lakelet_core::{Context, Error, Result};

use crate::scope::Scope;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AssignmentCast {
    /// The session's, in which a time without a zone is taken and given.
    zone: Arc<str>,
    cuts_timestamps: bool,
}

impl AssignmentCast {
    /// As INSERT does it: decimals are rounded, and timestamps cut, to their column's precision.
    pub(crate) fn new(scope: &Scope) -> Self {
        Self {
            zone: scope.zone().into(),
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
            lakelet_core::types::declared_type(&field)
                .unwrap_or_else(|| without_views(&field).data_type().to_string())
        };
        let name = column.name();
        let [from, to] = [from, column.data_type()].map(shown);
        let problem = format!("column `{name}` is of type {to}, and its value of type {from}");
        Err(Error::invalid(problem).with_help("check the order of the columns, or use CAST"))
    }

    pub(crate) fn column(&self, values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
        let name = column.name();
        let converted = self.field(values, column);
        let converted = converted.context(|| format!("a value does not fit column `{name}`"))?;
        if !column.is_nullable() && converted.null_count() > 0 {
            return Err(Error::invalid(format!("column `{name}` cannot be NULL")));
        }
        Ok(converted)
    }

    fn field(&self, values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
        let converted = self.values(values, field.data_type())?;
        match TextLimit::of(field).zip(converted.as_string_opt::<i32>()) {
            Some((limit, texts)) => within(texts, limit, field.metadata().contains_key(PADDED)),
            None => Ok(converted),
        }
    }

    fn values(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        match (values.data_type(), to) {
            (Dictionary(_, plain), _) => self.values(&self.cast(values, plain)?, to),
            (Null, _) => self.cast(values, to),
            _ if to.is_nested() => map_parts(values, to, &|part, field| self.field(part, field)),
            (from, Timestamp(unit, zone)) if from != to => {
                let given = match from {
                    Timestamp(given, _) => given,
                    _ => unit,
                };
                let zone = zone.as_ref().map(|_| Arc::clone(&self.zone));
                self.in_unit(&self.cast(values, &Timestamp(*given, zone))?, to)
            }
            _ => self.scalars(values, to),
        }
    }

    fn cast(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let zone = &self.zone;
        Cast { tries: false, zone }.apply(values, to)
    }

    /// The same counts, in the unit of another type of timestamp.
    fn in_unit(&self, times: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let given = Clock::of(times.data_type())?;
        let wanted = Clock::of(to)?;
        let rescaled = ticks_in(times)?.try_unary::<_, Int64Type, _>(|ticks| {
            let nanos = given.nanos(ticks);
            let cut = wanted.ticks(nanos);
            let cut = cut.ok_or_else(|| Error::invalid("the timestamp is out of range"))?;
            if self.cuts_timestamps || wanted.nanos(cut) == nanos {
                return Ok(cut);
            }
            Err(Error::invalid("a timestamp is finer than a microsecond")
                .with_help("cut it with date_trunc('microsecond', ...)"))
        });
        from_ticks(&rescaled?, to)
    }

    fn scalars(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let from = values.data_type();
        let converted = self.cast(values, to)?;
        let doubles = |values| self.cast(values, &DataType::Float64);
        let count = |values: &ArrayRef, test: fn(&f64) -> bool| {
            let numbers = values.as_primitive::<Float64Type>().iter().flatten();
            numbers.filter(test).count()
        };
        if to.is_integer() {
            let has_fraction = match from {
                _ if from.is_floating() => {
                    count(&doubles(values)?, |value| value.fract() != 0.0) > 0
                }
                _ => from.is_decimal() && self.cast(&converted, from)?.as_ref() != values.as_ref(),
            };
            if has_fraction {
                return Err(
                    Error::invalid("it is not a whole number").with_help("use round() or CAST")
                );
            }
        } else if (from, to) == (&DataType::Float64, &DataType::Float32) {
            if count(&doubles(&converted)?, |value| value.is_infinite())
                > count(values, |value| value.is_infinite())
            {
                return Err(Error::invalid("it is too large for a float"));
            }
        } else if let DataType::Decimal128(precision, _) = to {
            // A file or a function can give more digits than its type says.
            (converted.as_primitive::<Decimal128Type>()).validate_decimal_precision(*precision)?;
        }
        Ok(converted)
    }
}

/// Only spaces may be dropped, which a longer CHAR(n) brings along.
fn within(texts: &StringArray, limit: TextLimit, pads: bool) -> Result<ArrayRef> {
    let length = limit.length as usize;
    if !pads && texts.iter().flatten().all(|text| text.len() <= length) {
        return Ok(Arc::new(texts.clone()));
    }
    let mut converted = StringBuilder::new();
    for text in texts {
        let Some(text) = text else {
            converted.append_null();
            continue;
        };
        let kept = lengths::cut(text, length);
        if text[kept.len()..].bytes().any(|byte| byte != b' ') {
            let problem = format!("'{text:.60}' is too long for {limit}");
            return Err(Error::invalid(problem));
        }
        converted.append_value(lengths::padded(kept, if pads { length } else { 0 }));
    }
    Ok(Arc::new(converted.finish()))
}

fn is_assignable(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let is_bytes =
        |kind: &DataType| matches!(kind, Binary | LargeBinary | BinaryView | FixedSizeBinary(_));
    let given = children(from);
    let wanted = children(to);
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
        _ if from.is_string() || to.is_string() => true,
        _ => from == to || (from.is_numeric() && to.is_numeric()),
    }
}
