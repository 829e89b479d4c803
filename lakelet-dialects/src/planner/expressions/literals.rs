//! Literals and parameters.

use datafusion::arrow::compute::kernels::cast_utils::{
    IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config,
};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::sql::sqlparser::ast::{self, Interval, TypedString};
use lakelet_core::operators::casts::{Cast, decimal_of};
use lakelet_core::types::Kind;
use lakelet_core::{Error, Result};

use crate::planner::{Planner, Scope, Value, refusal};

impl Planner<'_> {
    pub(super) fn literal(&self, literal: &ast::Value) -> Result<Value> {
        use ast::Value::*;
        Ok(match literal {
            Null => Value::null(),
            Boolean(truth) => Value::literal(*truth),
            Number(digits, _) => return self.number(digits),
            SingleQuotedString(text)
            | EscapedStringLiteral(text)
            | UnicodeStringLiteral(text)
            | NationalStringLiteral(text) => Value::literal(text.as_str()),
            DollarQuotedString(text) => Value::literal(text.value.as_str()),
            HexStringLiteral(digits) => {
                let bytes = hex::decode(format!("{}{digits}", "0".repeat(digits.len() % 2)));
                let bytes = bytes.map_err(|_| {
                    Error::syntax(format!("syntax error: {literal} is not hexadecimal"))
                })?;
                Value::literal(ScalarValue::Binary(Some(bytes)))
            }
            Placeholder(name) => return self.parameter(name),
            other => return Err(refusal(format!("the literal {other}"))),
        })
    }

    pub(super) fn number(&self, digits: &str) -> Result<Value> {
        match self.around.dialect {
            Some(dialect) => dialect.operation(
                "NUMBER",
                &[Value::literal(digits.to_lowercase().as_str())],
                self.around.state,
            ),
            None => number(&digits.replace('_', ""))
                .ok_or_else(|| Error::invalid(format!("{digits:.100} is out of range"))),
        }
    }

    fn parameter(&self, name: &str) -> Result<Value> {
        if let Some(key) = name
            .strip_prefix('$')
            .filter(|key| !key.starts_with(|sign: char| sign.is_ascii_digit()))
        {
            let value = self
                .around
                .named
                .and_then(|named| named.get(&key.to_lowercase()))
                .ok_or_else(|| {
                    Error::invalid(format!("the parameter {name} has no value"))
                        .with_help(format!(
                            "give it one, as with --param {key}=VALUE, or {key}=VALUE in Python"
                        ))
                        .about(name)
                })?;
            return self.as_read(Value::literal(value.clone()));
        }
        let position = name
            .strip_prefix('$')
            .and_then(|digits| digits.parse::<usize>().ok()?.checked_sub(1));
        let given = position.and_then(|position| self.around.parameters?.columns().get(position));
        if let Some(values) = given {
            return self.as_read(Value::literal(ScalarValue::try_from_array(values, 0)?));
        }
        let placeholder = Placeholder::new_with_field(name.into(), None);
        Ok(Value::new(Expr::Placeholder(placeholder), DataType::Null))
    }

    pub(super) fn typed_literal(&self, literal: &TypedString) -> Result<Value> {
        let text = literal.value.clone().into_string().unwrap_or_default();
        let places = text.rsplit_once('.').map_or(0, |(_, rest)| {
            rest.bytes().take_while(u8::is_ascii_digit).count()
        });
        let to = match (self.data_type(&literal.data_type)?, &literal.data_type) {
            (DataType::Timestamp(_, zone), ast::DataType::Timestamp(None, _))
                if places > 6 && !text.ends_with("000") =>
            {
                DataType::Timestamp(TimeUnit::Nanosecond, zone)
            }
            (_, ast::DataType::Decimal(ast::ExactNumberInfo::None))
                if let Some(exact) = number(text.trim()) =>
            {
                return Ok(super::coercion::as_decimal(exact));
            }
            (to, _) => to,
        };
        let cast = Cast {
            tries: false,
            zone: self.zone(),
        };
        let values = cast.apply(&ScalarValue::from(text).to_array()?, &to)?;
        Ok(Value::literal(ScalarValue::try_from_array(&values, 0)?))
    }

    pub(super) fn interval(&mut self, interval: &Interval, scope: &Scope) -> Result<Value> {
        let Interval {
            value,
            leading_field,
            leading_precision: None,
            last_field: None,
            fractional_seconds_precision: None,
        } = interval
        else {
            return Err(refusal(format!("`{interval}`")));
        };
        let count = self.expr(value, scope)?;
        let unit = leading_field
            .as_ref()
            .map_or(String::new(), ToString::to_string);
        let parse = |count: &str| {
            let config = IntervalParseConfig::new(IntervalUnit::Second);
            let length =
                parse_interval_month_day_nano_config(format!("{count} {unit}").trim(), config);
            let length = length.map_err(|_| {
                Error::invalid(format!("{interval} is no interval that can be read"))
            })?;
            let length = ScalarValue::IntervalMonthDayNano(Some(length));
            Ok(Value::literal(length))
        };
        match (count.as_text(), count.kind()) {
            (Some(text), _) => parse(text),
            (None, kind) if kind.is_number() || kind == Kind::Null => {
                self.scaled(parse("1")?, count)
            }
            _ => Err(super::mismatch("INTERVAL", &[count])),
        }
    }
}

/// A BIGINT if it fits, else an exact decimal, and a double if it has an exponent or over 38 digits.
pub(super) fn number(text: &str) -> Option<Value> {
    if let Ok(integer) = text.parse::<i64>() {
        return Some(Value::literal(integer));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let significant = whole.trim_start_matches(['+', '-']).trim_start_matches('0');
    let digits = significant.len() + fraction.len();
    if digits <= 38 && !text.contains(['e', 'E']) {
        let precision = digits.max(1) as u8;
        let scale = fraction.len() as i8;
        let unscaled = decimal_of(text, precision, scale)?;
        let decimal = ScalarValue::Decimal128(Some(unscaled), precision, scale);
        return Some(Value::literal(decimal));
    }
    let double: f64 = text.parse().ok()?;
    double.is_finite().then(|| Value::literal(double))
}
