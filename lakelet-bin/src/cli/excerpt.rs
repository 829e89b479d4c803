//! The line of a statement that an error is about, with a mark under the place.

use std::ops::Range;

use console::{measure_text_width, style};

use super::secrecy::may_hold_secret;

/// How many characters are shown on each side of the place's start.
const REACH: usize = 60;

pub(super) fn of(statement: &str, span: Range<usize>) -> Option<String> {
    if may_hold_secret(statement) {
        return None;
    }
    let before = statement.get(..span.start)?.rsplit(['\n', '\r']).next()?;
    let after = statement[span.start..].split(['\n', '\r']).next()?;
    let first = before.char_indices().nth_back(REACH);
    let start = first.map_or(0, |(at, _)| at);
    let last = after.char_indices().nth(REACH);
    let end = last.map_or(after.len(), |(at, _)| at);
    let dots = |is_cut| if is_cut { "..." } else { "" };
    let printable = |text: &str| text.replace(char::is_control, " ");

    let left = format!("{}{}", dots(start > 0), printable(&before[start..]));
    let right = format!("{}{}", printable(&after[..end]), dots(end < after.len()));
    let marked = printable(after.get(..span.len().min(end))?);
    let indent = " ".repeat(measure_text_width(&left));
    let mark = style("^".repeat(measure_text_width(&marked).max(1)));
    let mark = mark.for_stderr().red().bold();
    Some(format!("  | {left}{right}\n  | {indent}{mark}"))
}
