//! Writes the `Expression` of `GetPartitions`. It may match more than is wanted, but never less.
//!
//! Whatever Glue might read otherwise than we mean it is left out, which only widens the result.

use lakelet_core::metastore::{Column, Comparison, KeyCondition, KeyValue};

const MAX_LENGTH: usize = 2048;

/// Names that SQL reads as a value. Glue refuses other keywords, and then we ask without a filter.
const VALUE_WORDS: [&str; 6] = [
    "null",
    "true",
    "false",
    "current_date",
    "current_time",
    "current_timestamp",
];

/// `None` if nothing can be said that would exclude a partition.
pub(crate) fn expression(condition: &KeyCondition, keys: &[Column]) -> Option<String> {
    within(MAX_LENGTH, condition, keys)
}

fn within(room: usize, condition: &KeyCondition, keys: &[Column]) -> Option<String> {
    let text = match condition {
        KeyCondition::Key(position, comparison, value) => {
            compare(keys.get(*position)?, *comparison, value)?
        }
        KeyCondition::All(parts) => {
            let mut text = String::new();
            for part in parts {
                let joint = if text.is_empty() { "" } else { " AND " };
                let room = room.saturating_sub(text.len() + joint.len());
                text.extend(within(room, part, keys).map(|part| format!("{joint}{part}")));
            }
            text
        }
        KeyCondition::Any(parts) => {
            let parts = parts.iter().map(|part| within(room, part, keys));
            let parts = parts.collect::<Option<Vec<_>>>()?;
            (!parts.is_empty()).then(|| format!("({})", parts.join(" OR ")))?
        }
        _ => return None,
    };
    (1..=room).contains(&text.len()).then_some(text)
}

fn compare(key: &Column, comparison: Comparison, value: &KeyValue) -> Option<String> {
    let declared = key.hive_type.to_lowercase();
    // Glue compares by the type in its record, which a Spark table's own schema may contradict.
    let literal = match (declared.split('(').next()?.trim(), value) {
        ("string" | "varchar", KeyValue::Text(text)) => quoted(text, comparison)?,
        ("tinyint" | "smallint" | "int" | "bigint" | "long", KeyValue::Integer(number)) => {
            number.to_string()
        }
        ("date", KeyValue::Date(date)) => format!("'{date}'"),
        _ => return None,
    };
    let sign = match comparison {
        Comparison::Equal => "=",
        Comparison::AtLeast => ">=",
        Comparison::AtMost => "<=",
    };
    is_plain_name(&key.name).then(|| format!("{} {sign} {literal}", key.name))
}

/// Glue documents no way to escape a character, so text that needs one is not sent. Nor is a bound
/// outside ASCII, where Java's order of strings is not ours.
fn quoted(text: &str, comparison: Comparison) -> Option<String> {
    let is_plain = |character: char| match character {
        '\'' | '"' | '\\' => false,
        ' '..='~' => true,
        _ => comparison == Comparison::Equal && character.is_alphanumeric(),
    };
    (!text.is_empty() && text.chars().all(is_plain)).then(|| format!("'{text}'"))
}

fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && (name.bytes()).all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !VALUE_WORDS.contains(&name)
}
