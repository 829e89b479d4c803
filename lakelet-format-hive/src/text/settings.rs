//! The settings of a SerDe, or the options of a Spark source.

use lakelet_core::{Error, Result};

/// Looks a setting up, whatever the case of its key.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'f, 'a>(pub(crate) &'f dyn Fn(&str) -> Option<&'a str>);

impl<'a> Settings<'_, 'a> {
    pub(crate) fn get(self, key: &str) -> Option<&'a str> {
        (self.0)(key)
    }

    pub(crate) fn is(self, key: &str, value: &str) -> bool {
        (self.get(key)).is_some_and(|stored| stored.eq_ignore_ascii_case(value))
    }

    /// What `parse` makes of a setting that is given. If it makes nothing, the setting is refused.
    pub(crate) fn parsed<T>(
        self,
        key: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>> {
        let parsed = |value| parse(value).ok_or_else(|| refusal(key, value));
        self.get(key).map(parsed).transpose()
    }

    /// A whole number, which is refused above `most`.
    pub(crate) fn count(self, key: &str, most: usize) -> Result<Option<usize>> {
        let parse = |text: &str| text.trim().parse().ok().filter(|count| *count <= most);
        self.parsed(key, parse)
    }
}

pub(super) fn refusal(key: &str, value: &str) -> Error {
    Error::unsupported(format!("{key}={value:?} is not supported"))
}
