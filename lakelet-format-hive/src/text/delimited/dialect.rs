//! The settings of LazySimpleSerDe, and how they cut a value into items.

use std::sync::Arc;

use lakelet_core::Result;

use crate::text::columns::Spelling;
use crate::text::settings::Settings;
use crate::text::times::Times;
use crate::time_pattern::Library;

/// The separator of each level of nesting. The gaps are the control characters that mean something else.
const SEPARATORS: [u8; 25] = [
    1, 2, 3, 4, 5, 6, 7, 8, 11, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 28, 29, 30,
];

#[derive(Debug)]
pub(in crate::text) struct Dialect {
    pub(super) separators: [u8; SEPARATORS.len()],
    null: Option<Vec<u8>>,
    pub(super) last_column_takes_rest: bool,
    pub(super) spelling: Arc<Spelling>,
}

impl Dialect {
    pub(in crate::text) fn new(settings: Settings<'_, '_>) -> Result<Self> {
        let mut separators = SEPARATORS;
        let keys: [&[&str]; 3] = [
            &["field.delim", "serialization.format"],
            &["collection.delim", "colelction.delim"],
            &["mapkey.delim"],
        ];
        for (separator, keys) in separators.iter_mut().zip(keys) {
            let given = keys.iter().find_map(|key| settings.get(key));
            *separator = given.and_then(byte).unwrap_or(*separator);
        }
        let spelling = Spelling {
            escape: (settings.get("escape.delim")).map(|value| byte(value).unwrap_or(b'\\')),
            short_booleans: settings.is("hive.lazysimple.extended_boolean_literal", "true"),
            binary_is_base64: !settings.is("hive.serialization.decode.binary.as.base64", "false"),
            timestamps: Times::of_serde(settings, Library::Joda)?,
            ..Spelling::default()
        };
        let null = settings.get("serialization.null.format").unwrap_or("\\N");
        Ok(Self {
            separators,
            null: Some(null.into()),
            last_column_takes_rest: settings.is("serialization.last.column.takes.rest", "true"),
            spelling: Arc::new(spelling),
        })
    }

    /// Each line is one value, which is never NULL.
    pub(in crate::text) fn whole_lines() -> Self {
        Self {
            separators: SEPARATORS,
            null: None,
            last_column_takes_rest: true,
            spelling: Arc::default(),
        }
    }

    /// The fields of a line at level 0, or the items of a value nested so deep.
    pub(super) fn split<'a>(&self, text: &'a [u8], level: usize) -> Split<'a> {
        Split {
            rest: Some(text),
            separator: self.separators[level],
            escape: self.spelling.escape,
        }
    }

    pub(super) fn null(&self) -> &[u8] {
        self.null.as_deref().unwrap_or_default()
    }

    #[inline]
    pub(super) fn is_null(&self, text: &[u8]) -> bool {
        // The first byte nearly always settles it, without a call to compare the rest.
        (self.null.as_deref()).is_some_and(|null| null.first() == text.first() && null == text)
    }

    pub(super) fn unless_null<'a>(&self, text: Option<&'a [u8]>) -> Option<&'a [u8]> {
        text.filter(|text| !self.is_null(text))
    }
}

/// A number is that byte, so `9` is a tab. Of any other text, Hive takes the first character's low byte.
fn byte(setting: &str) -> Option<u8> {
    let number = setting.parse::<i8>().ok().map(|number| number as u8);
    number.or_else(|| Some(setting.chars().next()? as u8))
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
        let text = self.rest.take()?;
        let mut end = 0;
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
