//! Numbers as people write them: `1,234.5`, `1.234,5`, `1 234`, `(12)` or `12-`.

use std::borrow::Cow;

use lakelet_core::{Error, Result};

/// What stands between thousands wherever it is used.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// Whether the point of `1.234` is a decimal point, going by where the text stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Point {
    /// In a number of JSON.
    Certain,
    Likely,
    /// Spreadsheets separate fields by semicolons where the comma is taken for decimals.
    Doubtful,
}

/// The way that one column of one file writes numbers.
pub(super) struct Notation {
    /// The decimal separator, once the table or a value has shown it.
    pub(super) separator: Option<char>,
}

impl Notation {
    /// The number as programs write it, or `None` if it is no number.
    pub(super) fn plain<'a>(
        &mut self,
        text: &'a str,
        point: Point,
    ) -> Result<Option<Cow<'a, str>>> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let is_plain =
            |byte: u8| byte.is_ascii_digit() || (byte == b'.' && self.separator == Some('.'));
        let has_one_point = || unsigned.find('.') == unsigned.rfind('.');
        if point == Point::Certain || (unsigned.bytes().all(is_plain) && has_one_point()) {
            return Ok(Some(text.into()));
        }

        let (sign, unsigned) = signed(text);
        let (digits, exponent) =
            unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        let separator = match shown_separator(digits, !exponent.is_empty()) {
            Some(shown) => shown,
            None if !digits.contains(['.', ',']) => {
                let plain = |digits| format!("{sign}{digits}{exponent}").into();
                return Ok(ungrouped(digits, '.').map(plain));
            }
            None if let Some(known) = self.separator => known,
            None if point == Point::Likely && digits.contains('.') => '.',
            None => {
                let cause =
                    format!("`{text}` may have a decimal separator, or one between thousands");
                return Err(Error::invalid(cause)
                    .with_help("create the table with 'decimal.separator' = '.' or ',', or give read_csv decimal_separator"));
            }
        };
        let Some(digits) = ungrouped(digits, separator) else {
            return Ok(None);
        };
        match *self.separator.get_or_insert(separator) {
            known if known == separator => Ok(Some(format!("{sign}{digits}{exponent}").into())),
            known => Err(Error::invalid(format!(
                "`{text:.60}` does not go with the decimal separator `{known}` of its column"
            ))
            .with_help("write all its numbers one way, or create the table with the right 'decimal.separator'")),
        }
    }
}

fn signed(text: &str) -> (&'static str, &str) {
    let negated = (text.strip_prefix(['-', '\u{2212}']))
        .or_else(|| text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    match negated {
        Some(size) => ("-", size),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    }
}

/// The decimal separator, if the digits allow only one.
fn shown_separator(digits: &str, has_exponent: bool) -> Option<char> {
    let at = digits.rfind(['.', ','])?;
    let before = &digits[..at];
    let after = &digits[at + 1..];
    let last = char::from(digits.as_bytes()[at]);
    if before.contains(last) {
        return Some(other_separator(last));
    }
    let may_be_thousands = (1..=3).contains(&before.len())
        && !before.starts_with('0')
        && after.len() == 3
        && all_digits(before)
        && all_digits(after);
    (has_exponent || !may_be_thousands).then_some(last)
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn other_separator(separator: char) -> char {
    if separator == '.' { ',' } else { '.' }
}

/// With a decimal point and nothing between thousands, if those are where they belong.
fn ungrouped(digits: &str, separator: char) -> Option<String> {
    let (whole, fraction) = digits.split_once(separator).unwrap_or((digits, ""));
    let is_between = |mark| mark == other_separator(separator) || SPACERS.contains(&mark);
    let groups = Vec::from_iter(whole.split(is_between));
    // India groups by two, except for the last three digits.
    if let [first, middle @ .., last] = groups.as_slice()
        && !((1..=3).contains(&first.len())
            && middle.iter().all(|group| (2..=3).contains(&group.len()))
            && last.len() == 3)
    {
        return None;
    }
    let whole = groups.concat();
    match fraction {
        _ if !all_digits(&whole) || !all_digits(fraction) => None,
        "" => Some(whole),
        _ => Some(format!("{whole}.{fraction}")),
    }
}

/// Whether a plain number has nothing but zeros beyond so many decimal places.
pub(super) fn fits_places(plain: &str, places: i8) -> bool {
    let (digits, exponent) = plain.split_once(['e', 'E']).unwrap_or((plain, "0"));
    let (_, fraction) = digits.split_once('.').unwrap_or_default();
    let exponent = exponent.parse::<i32>().unwrap_or_default();
    let beyond = fraction.len() as i64 - i64::from(exponent) - i64::from(places);
    let from_the_end = digits.bytes().rev().filter(u8::is_ascii_digit);
    let mut dropped = from_the_end.take(beyond.max(0) as usize);
    dropped.all(|digit| digit == b'0')
}
