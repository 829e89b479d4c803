//! CAST, and the conversions that operators make by themselves.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, Decimal128Array};
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::arrow::datatypes::{DataType, TimestampMicrosecondType};
use datafusion::functions::datetime::expr_fn::to_char;
use datafusion::functions::math::expr_fn::round;
use datafusion::functions::unicode::expr_fn::left;
use datafusion::logical_expr;
use datafusion::logical_expr::{lit, try_cast};
use lakelet_core::types::parse_hive_type;
use lakelet_core::{Error, Result};

use super::nested;
use super::parsing::{decimal_of, parse};
use crate::foreign::datum::Datum;
use crate::foreign::kernel::{doubles, kernel, map_datums, map_text};
use crate::foreign::rules::{Dialect, Rules, is_utc};
use crate::foreign::trino_types::parse_trino_type;
use crate::foreign::untranslatable;
use crate::foreign::value::{JSON, Kind, TIMESTAMP, Value, children, type_name};
use crate::foreign::{json, printing};
use crate::functions::calendar::{Clock, SECOND, zone_of};

/// A cast that the text asks for, to a type as it spells it. TRY_CAST `tries`.
pub(in crate::foreign) fn cast(
    rules: Rules,
    value: &Value,
    to: &str,
    tries: bool,
) -> Result<Value> {
    let (base, argument) = to.split_once('(').unwrap_or((to, ""));
    let argument = argument
        .split(')')
        .next()
        .and_then(|digits| digits.parse::<u32>().ok());
    let data_type =
        type_named(rules, to).ok_or_else(|| untranslatable(format!("a cast to {to}")))?;
    // A cast keeps the zone of a value that has one.
    let is_zoned = |data_type| zone_of(data_type).is_some();
    let data_type = if is_zoned(&data_type) && is_zoned(&value.data_type) {
        value.data_type.clone()
    } else {
        data_type
    };
    let converted = Conversion { rules, tries }.apply(value, &data_type)?;
    Ok(match (base, rules.dialect, argument) {
        ("varchar", Dialect::Hive | Dialect::Trino, Some(length)) => {
            // Trino cuts only strings. Anything else fails if it is too long.
            if rules.is_trino() && !matches!(value.kind(), Kind::Text | Kind::Null) {
                return Ok(no_longer_than(&converted, length as usize, tries, rules));
            }
            let cut = left(converted.expr, lit(i64::from(length)));
            Value::new(cut, converted.data_type)
        }
        ("timestamp" | "timestamp with time zone", Dialect::Trino, places) => {
            round_time(&converted, places.unwrap_or(3))
        }
        _ => converted,
    })
}

pub(in crate::foreign) fn type_named(rules: Rules, name: &str) -> Option<DataType> {
    let name = match (rules.dialect, name) {
        _ if name.starts_with("char") => return None,
        (Dialect::Trino, _) => return parse_trino_type(name).ok(),
        _ => name,
    };
    // Spark has a second name for several, also inside nested types, where a colon follows the name of a field.
    let words = name.split_inclusive(['<', '>', ',', ':']).map(|part| {
        let (word, end) = part.split_at(part.trim_end_matches(['<', '>', ',']).len());
        let (field, word) = word
            .trim()
            .rsplit_once(' ')
            .filter(|_| name.contains("struct<"))
            .map_or((String::new(), word.trim()), |(field, word)| {
                (format!("{field}:"), word)
            });
        let known = match word.to_lowercase().as_str() {
            "byte" => "tinyint",
            "short" => "smallint",
            "long" => "bigint",
            "real" => "float",
            "decimal" | "dec" | "numeric" => "decimal(10,0)",
            "timestamp_ntz" | "timestamp_ltz" => "timestamp",
            _ => word,
        };
        format!("{field}{known}{end}")
    });
    parse_hive_type(&String::from_iter(words)).ok()
}

pub(in crate::foreign) fn convert(rules: Rules, value: &Value, to: &DataType) -> Result<Value> {
    let tries = false;
    Conversion { rules, tries }.apply(value, to)
}

/// A date, a timestamp or a string as a time with no zone, ready for the calendar.
pub(in crate::foreign) fn wall_clock(rules: Rules, time: &Value) -> Result<Value> {
    check_zone(rules, &time.data_type)?;
    convert(rules, time, &TIMESTAMP)
}

/// Spark's timestamps are all instants, though a table shows them here as they are in UTC.
fn check_zone(rules: Rules, data_type: &DataType) -> Result<()> {
    match (data_type, rules.dialect) {
        (DataType::Timestamp(..), Dialect::Spark)
        | (DataType::Timestamp(_, Some(_)), Dialect::Hive) => rules.require_utc(),
        _ => Ok(()),
    }
}

/// What the clocks of its own zone show.
fn local_time(time: &Value) -> Value {
    if zone_of(&time.data_type).is_none_or(is_utc) {
        return time.clone().widened(&TIMESTAMP);
    }
    let clock = Clock::of(&time.data_type);
    let clock = clock.map_err(Error::from);
    map_datums(
        "local_time",
        &time.clone().widened(&DataType::Timestamp(
            TimeUnit::Microsecond,
            zone_of(&time.data_type).map(Into::into),
        )),
        TIMESTAMP,
        move |instant| {
            let clock = clock.clone()?;
            Ok(instant
                .integer()
                .map(|instant| clock.local(instant))
                .transpose()?
                .into())
        },
    )
}

#[derive(Clone, Copy)]
struct Conversion {
    rules: Rules,
    tries: bool,
}

impl Conversion {
    fn apply(self, value: &Value, to: &DataType) -> Result<Value> {
        use Kind::{Binary, Boolean, Date, Decimal, Float, Integer, Null, Text, Timestamp};
        let from = &value.data_type;
        let dialect = self.rules.dialect;
        if from == to || value.kind() == Null {
            return Ok(value.clone().widened(to));
        }
        check_zone(self.rules, from).and(check_zone(self.rules, to))?;
        // How a value that does not fit ends.
        let outcome = self.rules.with_strict(self.rules.strict && !self.tries);
        let arrow = |value: Value| {
            if self.tries {
                return Value::new(try_cast(value.expr, to.clone()), to.clone());
            }
            value.widened(to)
        };
        let value = value.clone();
        Ok(match (value.kind(), Kind::of(to)) {
            _ if self.rules.is_trino() && (*from == JSON || *to == JSON) => {
                json::cast(&value, to, self.tries).ok_or_else(|| refusal(from, to))?
            }
            (Date | Text | Timestamp, Timestamp) if zone_of(to).is_some() => {
                if zone_of(from).is_some() {
                    return Ok(value.widened(to));
                }
                self.rules.require_utc()?;
                self.apply(&value, &TIMESTAMP)?.widened(to)
            }
            (one, other)
                if one == other
                    && one.is_nested()
                    && children(from).len() == children(to).len() =>
            {
                let name = outcome.name(if self.tries {
                    "try_parts"
                } else {
                    "cast_parts"
                });
                nested::converted(name, &value, to, |part, to| self.apply(part, to))?
            }
            (Float, Text) => {
                let is_single = *from == DataType::Float32;
                let print = if self.rules.is_trino() {
                    printing::trino_float
                } else {
                    printing::java_float
                };
                map_datums(
                    self.rules.name("float_as_text"),
                    &value,
                    DataType::Utf8,
                    move |float| Ok(float.double().map(|float| print(float, is_single)).into()),
                )
            }
            (Decimal | Float, Boolean) if dialect != Dialect::Hive => {
                value.widened(&DataType::Float64).widened(to)
            }
            (Text, Binary) => Value::new(logical_expr::cast(value.expr, to.clone()), to.clone()),
            (Binary, Text) if !self.rules.is_trino() => {
                map_datums("lossy_text", &value, DataType::Utf8, |bytes| {
                    Ok(bytes
                        .bytes()
                        .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
                        .into())
                })
            }
            (Integer, Timestamp) if dialect == Dialect::Spark => {
                map_datums("timestamp_of_seconds", &value, to.clone(), |seconds| {
                    Ok(seconds
                        .integer()
                        .map(|seconds| seconds.saturating_mul(SECOND))
                        .into())
                })
            }
            (Timestamp, Integer | Float) if dialect == Dialect::Spark => {
                let is_whole = to.is_integer();
                map_datums(
                    "seconds_of",
                    &value.widened(&TIMESTAMP),
                    to.clone(),
                    move |micros| {
                        Ok(micros.integer().map_or(Datum::Null, |micros| {
                            if is_whole {
                                micros.div_euclid(SECOND).into()
                            } else {
                                (micros as f64 / 1e6).into()
                            }
                        }))
                    },
                )
            }
            (Float, Integer) if dialect == Dialect::Trino => {
                arrow(Value::new(round(vec![value.expr]), value.data_type))
            }
            (Decimal, Integer) if dialect == Dialect::Trino => {
                arrow(value.widened(&DataType::Decimal128(38, 0)))
            }
            (Integer | Decimal | Float, Integer) => arrow(value),
            (Integer | Decimal, Decimal) if !outcome.strict && !self.always_fits(from, to) => {
                Value::new(try_cast(value.expr, to.clone()), to.clone())
            }
            (Float, Decimal) => float_to_decimal(outcome, &value, to),
            (Integer | Decimal, Decimal | Float)
            | (Float | Boolean, Float)
            | (Boolean, Integer)
            | (Integer, Boolean)
            | (Integer | Date | Text, Text)
            | (Date, Timestamp) => value.widened(to),
            (Timestamp, Date | Timestamp) if self.rules.is_trino() => {
                local_time(&value).widened(to)
            }
            (Timestamp, Date | Timestamp) => value.widened(&TIMESTAMP).widened(to),
            (Boolean, Text) if dialect != Dialect::Hive => value.widened(to),
            // Without ANSI mode Spark writes smaller numbers with an exponent.
            (Decimal, Text)
                if dialect != Dialect::Hive
                    && (self.rules.strict || matches!(from, DataType::Decimal128(_, ..=6))) =>
            {
                value.widened(to)
            }
            (Timestamp, Text) if dialect != Dialect::Trino => timestamp_to_text(value),
            (Text, Boolean) if dialect == Dialect::Hive => return Err(refusal(from, to)),
            (Text, Boolean | Integer | Decimal | Float | Date | Timestamp) => {
                parse(outcome, self.rules.strict || self.tries, &value, to)
            }
            _ if type_name(from) == type_name(to) => value,
            _ => return Err(refusal(from, to)),
        })
    }

    fn always_fits(self, from: &DataType, to: &DataType) -> bool {
        let digits = |data_type| super::digits(self.rules, data_type);
        (digits(from).zip(digits(to)))
            .is_some_and(|((p1, s1), (p2, s2))| s1 <= s2 && p1 - s1 <= p2 - s2)
    }
}

fn refusal(from: &DataType, to: &DataType) -> Error {
    let [from, to] = [from, to].map(type_name);
    untranslatable(format!("a cast from {from} to {to}"))
}

/// Java rounds a float's shortest digits, and not its exact value: 1.005 becomes 1.01.
fn float_to_decimal(rules: Rules, float: &Value, to: &DataType) -> Value {
    let single = float.data_type == DataType::Float32 && rules.dialect != Dialect::Spark;
    let name = type_name(to);
    let result = to.clone();
    let function = rules.name(&format!("as_{name}"));
    kernel(function, to.clone(), [float], move |arrays| {
        let floats = doubles(&arrays[0])?;
        let decimals = floats.iter().map(|float| {
            let Some(float) = float else { return Ok(None) };
            let text = if single {
                (float as f32).to_string()
            } else {
                float.to_string()
            };
            match decimal_of(&text, &result) {
                None if float.is_finite() || rules.is_trino() => {
                    rules.failure(|| format!("cannot cast {float:e} to {name}"))
                }
                decimal => Ok(decimal),
            }
        });
        let decimals = decimals.collect::<Result<Decimal128Array>>()?;
        Ok(Arc::new(decimals.with_data_type(result.clone())))
    })
}

fn timestamp_to_text(time: Value) -> Value {
    let text = to_char(time.widened(&TIMESTAMP).expr, lit("%Y-%m-%d %H:%M:%S%.6f"));
    let text = Value::new(text, DataType::Utf8);
    map_text("without_zero_places", &text, |text| {
        let trimmed = text.trim_end_matches('0').trim_end_matches('.');
        Ok(Some(trimmed.to_owned()))
    })
}

fn no_longer_than(text: &Value, length: usize, tries: bool, rules: Rules) -> Value {
    let rules = rules.with_strict(!tries);
    let name = rules.name(&format!("as_varchar_{length}"));
    map_text(name, text, move |text| {
        if text.len() > length {
            return rules.failure(|| format!("cannot cast {text} to varchar({length})"));
        }
        Ok(Some(text.to_owned()))
    })
}

pub(in crate::foreign) fn round_time(time: &Value, places: u32) -> Value {
    let step = 10_i64.pow(6_u32.saturating_sub(places));
    let name = format!("as_timestamp_{places}");
    kernel(name, time.data_type.clone(), [time], move |arrays| {
        let times = arrays[0].as_primitive::<TimestampMicrosecondType>();
        let rounded = |micros: i64| {
            let steps = micros.saturating_add(step / 2).div_euclid(step);
            steps.saturating_mul(step)
        };
        let rounded = times.unary::<_, TimestampMicrosecondType>(rounded);
        Ok(Arc::new(rounded.with_data_type(times.data_type().clone())))
    })
}
