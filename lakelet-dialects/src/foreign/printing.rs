//! Numbers as the engines spell them.

/// The shortest digits, as `1.5e-3` or `1e0`.
fn scientific(number: f64, is_single: bool) -> Option<(String, i32)> {
    let text = if is_single {
        format!("{:e}", number as f32)
    } else {
        format!("{number:e}")
    };
    let (digits, exponent) = text.split_once('e')?;
    let point = if digits.contains('.') { "" } else { ".0" };
    Some((format!("{digits}{point}"), exponent.parse().ok()?))
}

fn not_finite(number: f64) -> String {
    number.to_string().replace("inf", "Infinity")
}

pub(super) fn java_float(number: f64, is_single: bool) -> String {
    match scientific(number, is_single) {
        None => not_finite(number),
        Some((_, -3..7)) if is_single => format!("{:?}", number as f32),
        Some((_, -3..7)) => format!("{number:?}"),
        Some((digits, exponent)) => format!("{digits}E{exponent}"),
    }
}

pub(super) fn trino_float(number: f64, is_single: bool) -> String {
    match scientific(number, is_single) {
        None => not_finite(number),
        Some(_) if number == 0.0 => format!("{number:E}"),
        Some((digits, exponent)) => format!("{digits}E{exponent}"),
    }
}

pub(super) fn decimal(unscaled: i128, scale: i8) -> String {
    let places = scale.max(0) as usize;
    let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    let sign = if unscaled < 0 { "-" } else { "" };
    let point = if places > 0 { "." } else { "" };
    format!("{sign}{whole}{point}{fraction}")
}
