//! Cuts the rows of RFC 4180 into fields.
//!
//! The `csv` crate would not do: it accepts any misplaced quote, and does not tell `""` from NULL.

use std::borrow::Cow;

use lakelet_core::{Error, Result};
use memchr::{memchr, memchr2, memchr3_iter};

use crate::text::strict::numbers::Point;
use crate::text::strides::{STRIDE, positions};

#[derive(Clone, Copy, Debug)]
pub(super) struct Marks {
    pub(super) separator: char,
    pub(super) quote: char,
    /// Inside quotes it may stand before a quote or itself. Anywhere else it is an ordinary character.
    pub(super) escape: char,
}

pub(super) struct Field<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) is_quoted: bool,
}

impl Field<'_> {
    pub(super) fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty()
    }
}

impl Marks {
    /// The fields of the row that `text` starts with, and its length with the line end. `None` if
    /// the text ends inside quotes.
    pub(super) fn split<'a>(
        self,
        text: &'a str,
        fields: &mut Vec<Field<'a>>,
    ) -> Result<Option<usize>> {
        fields.clear();
        let is_padding = |character| character == ' ' && self.separator != ' ';
        let mut rest = text;
        loop {
            rest = self.after_plain_fields(rest, fields);
            let inside = rest.trim_start_matches(is_padding).strip_prefix(self.quote);
            let is_quoted = inside.is_some();
            if let Some(inside) = inside {
                let Some((text, after)) = self.quoted(inside) else {
                    return Ok(None);
                };
                rest = after.trim_start_matches(is_padding);
                fields.push(Field { text, is_quoted });
            } else {
                let (plain, after) = rest.split_at(self.end_of_field(rest));
                rest = after;
                let text = plain.into();
                fields.push(Field { text, is_quoted });
            }
            if let Some(next) = rest.strip_prefix(self.separator) {
                rest = next;
                continue;
            }
            let line_end = match rest.as_bytes() {
                [b'\r', b'\n', ..] => 2,
                [b'\r' | b'\n', ..] => 1,
                [] => 0,
                _ => {
                    let cause = format!("field {} has text after its closing quote", fields.len());
                    return Err(Error::invalid(cause).with_help(
                        "double each quote inside quotes, or create the table with the file's separatorChar or escapeChar",
                    ));
                }
            };
            return Ok(Some(text.len() - rest.len() + line_end));
        }
    }

    /// Adds the fields that end in a separator before any quote or line end, many at once.
    fn after_plain_fields<'a>(self, text: &'a str, fields: &mut Vec<Field<'a>>) -> &'a str {
        if !self.separator.is_ascii() || !self.quote.is_ascii() {
            return text;
        }
        let mut start = 0;
        for (number, stride) in text.as_bytes().as_chunks::<STRIDE>().0.iter().enumerate() {
            let of = |mark: char| positions(stride, mark as u8);
            let stops = of(self.quote) | of('\n') | of('\r');
            let before_first_stop = stops.wrapping_sub(1) & !stops;
            let mut ends = of(self.separator) & before_first_stop;
            while ends != 0 {
                let end = number * STRIDE + ends.trailing_zeros() as usize;
                fields.push(Field {
                    text: text[start..end].into(),
                    is_quoted: false,
                });
                start = end + 1;
                ends &= ends - 1;
            }
            if stops != 0 {
                break;
            }
        }
        &text[start..]
    }

    pub(super) fn point(self) -> Point {
        if self.separator == ';' {
            Point::Doubtful
        } else {
            Point::Likely
        }
    }

    /// Whether [`Self::split`] would be inside quotes after some whole lines. The marks are ASCII.
    pub(super) fn ends_in_quotes(self, lines: &[u8], mut is_inside: bool) -> bool {
        let [separator, quote, escape] =
            [self.separator, self.quote, self.escape].map(|mark| mark as u8);
        let mut at = 0;
        loop {
            let found = if is_inside {
                memchr2(quote, escape, &lines[at..])
            } else {
                memchr(quote, &lines[at..])
            };
            let Some(mark) = found.map(|distance| at + distance) else {
                return is_inside;
            };
            at = mark + 1;
            if !is_inside {
                let before = lines[..mark]
                    .iter()
                    .rfind(|byte| **byte != b' ' || separator == b' ');
                is_inside = before.is_none_or(|byte| [separator, b'\n', b'\r'].contains(byte));
            } else if lines
                .get(at)
                .is_some_and(|next| [quote, lines[mark]].contains(next))
            {
                at += 1;
            } else {
                is_inside = lines[mark] != quote;
            }
        }
    }

    fn end_of_field(self, text: &str) -> usize {
        let first_byte = self.separator.encode_utf8(&mut [0; 4]).as_bytes()[0];
        let mut ends = memchr3_iter(first_byte, b'\n', b'\r', text.as_bytes());
        let is_end = |at: &usize| text[*at..].starts_with([self.separator, '\n', '\r']);
        ends.find(is_end).unwrap_or(text.len())
    }

    /// The value up to the closing quote, and what follows that.
    fn quoted(self, mut text: &str) -> Option<(Cow<'_, str>, &str)> {
        let mut value = Cow::Borrowed("");
        loop {
            let (plain, marked) = text.split_at(text.find([self.quote, self.escape])?);
            value += plain;
            let mut after = marked.chars();
            let mark = after.next()?;
            text = after.as_str();
            match after.next() {
                Some(next) if next == self.quote || next == mark => {
                    value.to_mut().push(next);
                    text = after.as_str();
                }
                _ if mark == self.quote => return Some((value, text)),
                _ => value.to_mut().push(mark),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn fields_are_the_same_wherever_a_stride_ends(
            written in prop::collection::vec(r#"[aé ]{0,20}|a"a|"[aé,\r\n]{0,9}""#, 1..30),
            end in "(\n|\r\n|\r)[a,]{0,90}",
        ) {
            let marks = Marks { separator: ',', quote: '"', escape: '"' };
            let (text, mut fields) = (written.join(",") + &end, Vec::new());
            marks.split(&text, &mut fields).unwrap();
            let expected = written.iter().map(|field| field.trim_matches('"'));
            prop_assert!(fields.iter().map(|field| field.text.as_ref()).eq(expected));
        }

        #[test]
        fn a_file_is_cut_only_between_its_rows(lines in prop::collection::vec(r#"[a ,"\\]{0,5}\n"#, 1..5)) {
            let marks = Marks { separator: ',', quote: '"', escape: '\\' };
            let is_open = lines.iter().fold(false, |is_open, line| marks.ends_in_quotes(line.as_bytes(), is_open));
            let text = lines.concat();
            let mut at = 0;
            while at < text.len() {
                match marks.split(&text[at..], &mut Vec::new()) {
                    Ok(Some(length)) => at += length,
                    Ok(None) => break,
                    Err(_) => return Ok(()),
                }
            }
            prop_assert_eq!(is_open, at < text.len());
        }
    }
}
