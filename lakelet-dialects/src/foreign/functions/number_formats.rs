//! Numbers by a pattern, such as `$99,999.00`.

use lakelet_core::operators::casts::decimal_of;

use super::prelude::*;
use super::rounding::Direction;
use crate::foreign::printing;

pub(super) const FUNCTIONS: &[Function] = &[
    built(SPARK, "to_number", "text text", |c| {
        let (text, format) = Format::of(c)?;
        let result = DataType::Decimal128(
            (format.whole.replace(',', "").len() + format.places) as u8,
            format.places as i8,
        );
        Ok(c.rows(&text, result, &c.args[..1], move |r| {
            format
                .read(r.text(0))
                .map(Datum::Decimal)
                .ok_or_else(|| r.invalid(format!("cannot read '{:.100}' by its format", r.text(0))))
        }))
    }),
    built(SPARK, "to_char, to_varchar", "decimal text", |c| {
        let (text, format) = Format::of(c)?;
        Ok(c.rows(&text, DataType::Utf8, &c.args[..1], move |r| {
            ok(format
                .write(&exact_text(r))
                .ok_or_else(|| r.unusual("a number that does not fit its format"))?)
        }))
    }),
    built(HIVE_SPARK, "format_number", "number text", |c| {
        Err(c.refusal())
    }),
    rows(HIVE_SPARK, "format_number", "number integer", Text, |r| {
        let Ok(places @ ..=30) = usize::try_from(r.int(1)) else {
            return if r.int(1) < 0 {
                ok(Datum::Null)
            } else {
                Err(r.unusual("over 30 places"))
            };
        };
        let text = match r.datum(0) {
            Datum::Float(number) if number.is_finite() && number.abs() < 1e15 => {
                format!("{:.places$}", number.0)
            }
            Datum::Float(_) => return Err(r.unusual("such a number")),
            _ => rounded(&exact_text(r), places).ok_or_else(|| r.unusual("such a number"))?,
        };
        let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
        let digits = whole.trim_start_matches('-');
        let groups = Vec::from_iter(
            digits
                .as_bytes()
                .rchunks(3)
                .rev()
                .map(String::from_utf8_lossy),
        );
        ok(format!(
            "{}{}{fraction}",
            &whole[..whole.len() - digits.len()],
            groups.join(",")
        ))
    }),
];

fn exact_text(row: &Row<'_>) -> String {
    match (row.datum(0), row.data_type(0)) {
        (Datum::Decimal(digits), DataType::Decimal128(_, scale)) => {
            printing::decimal(digits, *scale)
        }
        _ => row.int(0).to_string(),
    }
}

fn rounded(text: &str, places: usize) -> Option<String> {
    let shown = text
        .split_once('.')
        .map_or(0, |(_, fraction)| fraction.len())
        .max(places);
    let digits =
        Direction::HalfEven.cut(decimal_of(text, 38, shown as i8)?, (shown - places) as u32);
    let lost_sign = if digits == 0 && text.starts_with('-') {
        "-"
    } else {
        ""
    };
    Some(format!(
        "{lost_sign}{}",
        printing::decimal(digits, places as i8)
    ))
}

struct Format {
    has_dollar: bool,
    /// Of `0`, `9` and commas.
    whole: String,
    places: usize,
    ends_in_sign: bool,
}

impl Format {
    fn of(call: &Call<'_>) -> Result<(String, Self)> {
        let text = call.word(1)?;
        let plain = text.to_uppercase().replace('G', ",").replace('D', ".");
        let digits = plain.strip_prefix('$').unwrap_or(&plain);
        let digits = digits.strip_suffix('S').unwrap_or(digits);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let are_digits =
            |part: &str| !part.is_empty() && part.chars().all(|digit| "09".contains(digit));
        if !whole.split(',').all(are_digits)
            || (digits.contains('.') && !are_digits(fraction))
            || digits.len() > 38
        {
            return Err(untranslatable(format!("the number format '{text}'")));
        }
        let format = Self {
            has_dollar: plain.starts_with('$'),
            whole: whole.into(),
            places: fraction.len(),
            ends_in_sign: plain.ends_with('S'),
        };
        Ok((text, format))
    }

    fn read(&self, text: &str) -> Option<i128> {
        let text = text.replace(' ', "");
        let text = if self.has_dollar {
            text.strip_prefix('$')?
        } else {
            &text
        };
        let unsigned = text
            .strip_suffix(['+', '-'])
            .filter(|_| self.ends_in_sign)
            .unwrap_or(text);
        let (whole, fraction) = unsigned
            .split_once('.')
            .filter(|_| self.places > 0)
            .unwrap_or((unsigned, ""));
        let mut given = whole.rsplit(',');
        let fits = |wanted: &str| {
            let length = given.next().unwrap_or_default().len();
            length == wanted.len() || (length < wanted.len() && !wanted.starts_with('0'))
        };
        let are_digits = whole
            .chars()
            .chain(fraction.chars())
            .all(|digit| digit.is_ascii_digit() || digit == ',');
        if !self.whole.rsplit(',').all(fits)
            || given.next().is_some()
            || !are_digits
            || fraction.len() > self.places
        {
            return None;
        }
        let sign = if text.ends_with('-') { -1 } else { 1 };
        Some(
            sign * decimal_of(
                &format!("0{}.{fraction}0", whole.replace(',', "")),
                38,
                self.places as i8,
            )?,
        )
    }

    /// `None` for a number that Spark marks or spells in a way of its own.
    fn write(&self, number: &str) -> Option<String> {
        let unsigned = number.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let fraction = fraction.trim_end_matches('0');
        let pads_with_zeros = self.whole.starts_with('0');
        let is_mixed = self.whole.contains('0') && self.whole.contains('9');
        if fraction.len() > self.places || is_mixed || (whole == "0" && !pads_with_zeros) {
            return None;
        }
        let mut digits = whole.chars().rev().peekable();
        let shown = Vec::from_iter(self.whole.chars().rev().map(|place| {
            match place {
                ',' if pads_with_zeros || digits.peek().is_some() => ',',
                ',' => ' ',
                _ => digits
                    .next()
                    .unwrap_or(if pads_with_zeros { '0' } else { ' ' }),
            }
        }));
        let mut text = String::from_iter(
            self.has_dollar
                .then_some('$')
                .into_iter()
                .chain(shown.into_iter().rev()),
        );
        if self.places > 0 {
            text += &format!(".{fraction:0<width$}", width = self.places);
        }
        text.extend(
            self.ends_in_sign
                .then_some(if unsigned == number { '+' } else { '-' }),
        );
        digits.next().is_none().then_some(text)
    }
}
