//! Reads the values of settings, all of which arrive as text.

use std::time::Duration;

use crate::{Error, Result};

/// `true` or `false`, in any case.
pub fn flag(text: &str) -> Result<bool> {
    text.to_lowercase()
        .parse()
        .map_err(|_| Error::config(format!("'{text}' is neither true nor false")))
}

/// Bytes, from a size such as `512MiB`.
pub fn size(text: &str) -> Option<usize> {
    let (number, unit) = quantity(text)?;
    let scale = match unit.as_str() {
        "" | "b" => 1.0,
        _ => {
            let power = "kmgt".find(unit.get(..1)?)? as i32 + 1;
            match &unit[1..] {
                "b" => 1000f64.powi(power),
                "" | "ib" => 1024f64.powi(power),
                _ => return None,
            }
        }
    };
    Some((number * scale) as usize).filter(|bytes| *bytes > 0)
}

/// Such as `30s`, `500ms` or `2m`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration> {
    let duration = quantity(text).and_then(|(number, unit)| {
        let seconds = match unit.as_str() {
            "ms" => number / 1000.0,
            "" | "s" => number,
            "m" | "min" => number * 60.0,
            "h" => number * 3600.0,
            _ => return None,
        };
        Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|duration| !duration.is_zero() && duration.as_secs() <= 86_400)
    });
    duration.ok_or_else(|| {
        Error::config(format!(
            "'{text}' is not a duration of up to a day, such as \"30s\" or \"500ms\""
        ))
    })
}

/// A number, and its unit in lower case.
pub fn quantity(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text.strip_suffix(unit)?;
    Some((number.parse().ok()?, unit.trim().to_lowercase()))
}
