//! Reads JSON that holds a table's types. A struct takes three levels of it, and `serde_json` stops
//! at 128.

use serde::de::{DeserializeOwned, Error as _, IgnoredAny};
use serde_json::{Deserializer, Error, Map, Result, Value};
use std::ops::Range;

use crate::types::MAX_TYPE_DEPTH;

/// Room for the deepest type, and for what a metadata file puts around it.
const MAX_DEPTH: usize = 3 * MAX_TYPE_DEPTH + 8;

/// As `serde_json::from_slice`, for types that nest as deeply as a table's may.
pub fn parse_deep_json<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    match serde_json::from_slice(text) {
        Err(error) if error.to_string().starts_with("recursion limit exceeded") => {
            // This checks the syntax at any depth, so `next_value` can pass over the punctuation.
            serde_json::from_slice::<IgnoredAny>(text)?;
            let mut rest = text;
            serde_json::from_value(next_value(&mut rest, 0)?.unwrap_or_default())
        }
        parsed => parsed,
    }
}

/// Where the value of one member of a JSON object is, for passing it on unparsed. `None` if the object lacks
/// it, or is damaged before its end.
pub fn json_member(object: &[u8], key: &str) -> Option<Range<usize>> {
    let mut at = 0;
    loop {
        let (name, _) = after_sign::<String>(object, &mut at)?;
        let (IgnoredAny, start) = after_sign(object, &mut at)?;
        if name == key {
            return Some(start..at);
        }
    }
}

/// The value after the next sign, and where it starts.
fn after_sign<T: DeserializeOwned>(text: &[u8], at: &mut usize) -> Option<(T, usize)> {
    let rest = text[*at..].trim_ascii_start().get(1..)?.trim_ascii_start();
    let mut values = Deserializer::from_slice(rest).into_iter();
    let value = values.next()?.ok()?;
    let start = text.len() - rest.len();
    *at = start + values.byte_offset();
    Some((value, start))
}

/// `None` at the end of an array or an object.
fn next_value(rest: &mut &[u8], depth: usize) -> Result<Option<Value>> {
    if depth > MAX_DEPTH {
        let problem = format!("a type nests more than {MAX_TYPE_DEPTH} deep");
        return Err(Error::custom(problem));
    }
    while let Some((&first, after)) = rest.split_first() {
        let whole = std::mem::replace(rest, after);
        match first {
            b' ' | b'\t' | b'\r' | b'\n' | b',' | b':' => {}
            b']' | b'}' => break,
            b'[' => {
                let items = std::iter::from_fn(|| next_value(rest, depth + 1).transpose());
                return items.collect::<Result<Value>>().map(Some);
            }
            b'{' => {
                let mut members = Map::new();
                while let Some(Value::String(key)) = next_value(rest, depth + 1)? {
                    members.insert(key, next_value(rest, depth + 1)?.unwrap_or_default());
                }
                return Ok(Some(members.into()));
            }
            _ => {
                let mut scalars = Deserializer::from_slice(whole).into_iter();
                let scalar = scalars.next().transpose()?;
                *rest = &whole[scalars.byte_offset()..];
                return Ok(scalar);
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn deep_text_gives_what_was_written() {
        let mut value = json!([1, -2.5, null, true, "a\"]}, :", {}, []]);
        for level in 0..100 {
            value = json!({"level": level, "inner": [value], "last": false});
        }
        for text in [format!("{value}"), format!("{value:#}")] {
            assert!(parse_deep_json::<Value>(text.as_bytes()).unwrap() == value);
            assert!(parse_deep_json::<Value>(&text.as_bytes()[..text.len() - 1]).is_err());
        }
    }

    #[test]
    fn there_is_still_a_limit() {
        let text = "[".repeat(100_000) + &"]".repeat(100_000);
        let error = parse_deep_json::<Value>(text.as_bytes()).unwrap_err();
        assert_eq!(error.to_string(), "a type nests more than 100 deep");
    }
}
