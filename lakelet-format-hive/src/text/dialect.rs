//! The settings of LazySimpleSerDe, and how they cut a line into fields.

use std::borrow::Cow;

use lakelet_core::{Error, Result};

/// Looks a SerDe's setting up.
pub(crate) type Settings<'f, 'a> = &'f dyn Fn(&str) -> Option<&'a str>;

/// The separator of each level of nesting. The gaps are the control characters that mean something else.
const SEPARATORS: [u8; 25] = [
    1, 2, 3, 4, 5, 6, 7, 8, 11, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 28, 29, 30,
];

#[derive(Debug, Default)]
pub(super) struct Dialect {
    separators: [u8; SEPARATORS.len()],
    escape: Option<u8>,
    null: Option<Vec<u8>>,
    pub(super) last_column_takes_rest: bool,
    pub(super) short_booleans: bool,
    pub(super) binary_is_base64: bool,
    /// Set if timestamps are in formats of the table's own.
    pub(super) timestamp_formats: Option<String>,
    pub(super) header_lines: usize,
    pub(super) footer_lines: usize,
}

impl Dialect {
    pub(super) fn new(setting: Settings<'_, '_>) -> Result<Self> {
        let refusal =
            |key, value: &str| Error::unsupported(format!("{key}={value:?} is not supported"));
        for (key, supported) in [
            ("line.delim", &["\n", "10", "\r\n"][..]),
            ("textinputformat.record.delimiter", &["\n"]),
            ("serialization.encoding", &["utf-8", "utf8", "us-ascii"]),
        ] {
            if let Some(value) =
                setting(key).filter(|value| !supported.contains(&value.to_lowercase().as_str()))
            {
                return Err(refusal(key, value));
            }
        }

        let mut separators = SEPARATORS;
        let keys: [&[&str]; 3] = [
            &["field.delim", "serialization.format"],
            &["collection.delim", "colelction.delim"],
            &["mapkey.delim"],
        ];
        for (separator, keys) in separators.iter_mut().zip(keys) {
            *separator = keys
                .iter()
                .find_map(|key| setting(key))
                .and_then(byte)
                .unwrap_or(*separator);
        }
        let is =
            |key, flag: &str| setting(key).is_some_and(|value| value.eq_ignore_ascii_case(flag));
        let count = |key| {
            setting(key).map_or(Ok(0), |value| {
                value.trim().parse().map_err(|_| refusal(key, value))
            })
        };
        Ok(Self {
            separators,
            escape: setting("escape.delim").map(|value| byte(value).unwrap_or(b'\\')),
            null: Some(setting("serialization.null.format").unwrap_or("\\N").into()),
            last_column_takes_rest: is("serialization.last.column.takes.rest", "true"),
            short_booleans: is("hive.lazysimple.extended_boolean_literal", "true"),
            binary_is_base64: !is("hive.serialization.decode.binary.as.base64", "false"),
            timestamp_formats: setting("timestamp.formats").map(str::to_owned),
            header_lines: count("skip.header.line.count")?,
            footer_lines: count("skip.footer.line.count")?,
        })
    }

    pub(super) fn has_level(&self, level: usize) -> bool {
        level < self.separators.len()
    }

    /// The fields of a line at level 0, or the items of a value nested so deep.
    pub(super) fn split<'a>(&self, text: &'a [u8], level: usize) -> Split<'a> {
        Split {
            rest: Some(text),
            separator: self.separators[level],
            escape: self.escape,
        }
    }

    pub(super) fn unless_null<'a>(&self, text: Option<&'a [u8]>) -> Option<&'a [u8]> {
        text.filter(|text| Some(*text) != self.null.as_deref())
    }

    pub(super) fn unescape<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(escape) = self.escape.filter(|escape| text.contains(escape)) else {
            return text.into();
        };
        let (mut plain, mut bytes) = (Vec::with_capacity(text.len()), text.iter().copied());
        while let Some(byte) = bytes.next() {
            plain.push(match (byte == escape).then(|| bytes.next()).flatten() {
                Some(b'n') => b'\n',
                Some(b'r') => b'\r',
                escaped => escaped.unwrap_or(byte),
            });
        }
        plain.into()
    }
}

/// A number is that byte, so `9` is a tab. Of any other text, Hive takes the first character's low byte.
fn byte(setting: &str) -> Option<u8> {
    setting
        .parse::<i8>()
        .map(|number| number as u8)
        .ok()
        .or_else(|| Some(setting.chars().next()? as u8))
}

/// The pieces between separators that are not escaped. There is always at least one.
pub(super) struct Split<'a> {
    rest: Option<&'a [u8]>,
    separator: u8,
    escape: Option<u8>,
}

impl<'a> Split<'a> {
    /// All that is left, as one piece.
    pub(super) fn rest(&mut self) -> Option<&'a [u8]> {
        self.rest.take()
    }
}

impl<'a> Iterator for Split<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (text, mut end) = (self.rest.take()?, 0);
        while let Some(&byte) = text.get(end) {
            if byte == self.separator {
                self.rest = Some(&text[end + 1..]);
                return Some(&text[..end]);
            }
            end += if Some(byte) == self.escape { 2 } else { 1 };
        }
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn escaped_fields_come_back_whole(fields in prop::collection::vec("[a,\\\\n\né]{0,6}", 1..5)) {
            let setting = |key: &str| [("field.delim", ","), ("escape.delim", "\\")].iter().find(|pair| pair.0 == key).map(|pair| pair.1);
            let dialect = Dialect::new(&setting).unwrap();
            let escaped = fields.iter().map(|field| field.replace('\\', "\\\\").replace(',', "\\,").replace('\n', "\\n"));
            let line = escaped.collect::<Vec<_>>().join(",");
            let read = dialect.split(line.as_bytes(), 0).map(|field| String::from_utf8(dialect.unescape(field).into()).unwrap());
            prop_assert_eq!(read.collect::<Vec<_>>(), fields);
        }
    }
}
