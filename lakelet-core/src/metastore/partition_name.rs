//! Hive's partition names, such as `dt=2026-01-01/country=CN`, which are also folder names.

use std::fmt::Write;

/// What a metastore stores for a partition value that is NULL.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Joins keys and values into a name, escaped as Hive does.
pub fn partition_name(
    pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> String {
    let parts: Vec<_> = pairs
        .into_iter()
        .map(|(key, value)| format!("{}={}", escape(key.as_ref()), escape(value.as_ref())))
        .collect();
    parts.join("/")
}

/// Splits a name into its keys and values. `None` if a part has no `=`.
pub fn parse_partition_name(name: &str) -> Option<Vec<(String, String)>> {
    let pair = |(key, value)| (unescape(key), unescape(value));
    let pairs = name.split('/').map(|part| part.split_once('=').map(pair));
    pairs.collect()
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(character) {
            let _ = write!(escaped, "%{:02X}", character as u32);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Unlike in a URL, `+` is itself, and each `%XX` is a character rather than a byte.
fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece
            .get(..2)
            .filter(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(code) => {
                plain.push(char::from(code));
                plain.push_str(&piece[2..]);
            }
            None => {
                plain.push('%');
                plain.push_str(piece);
            }
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn escapes_what_hive_escapes() {
        assert_eq!(
            partition_name([("p", "a/b c+ü"), ("q", "x=y%z")]),
            "p=a%2Fb c+ü/q=x%3Dy%25z"
        );
    }

    #[test]
    fn a_stray_percent_sign_is_text() {
        assert_eq!(parse_partition_name("p=100%+1%é").unwrap()[0].1, "100%+1%é");
    }

    proptest! {
        #[test]
        fn names_round_trip(pairs in prop::collection::vec((".{1,6}", "(?s).{0,12}"), 1..4)) {
            prop_assert_eq!(parse_partition_name(&partition_name(pairs.clone())), Some(pairs));
        }

        #[test]
        fn any_text_parses_or_is_refused(name in "[%=/a-fé0-9]{0,16}") {
            let has_every_sign = name.split('/').all(|part| part.contains('='));
            prop_assert_eq!(parse_partition_name(&name).is_some(), has_every_sign);
        }
    }
}
