//! Makes views of the strings in a page, where each follows its length. Bytes that are not UTF-8 are replaced.

#![expect(
    unsafe_code,
    reason = "Arrow checks one string at a time, which takes longer than all else"
)]

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, StringViewArray};
use datafusion::arrow::buffer::{Buffer, NullBuffer};

use super::hybrid::window;
use super::selection::Positions;

/// A view holds this many bytes itself.
const INLINE_BYTES: u32 = 12;
const LENGTH_BYTES: u32 = 4;

/// For a view of each length up to that, the bits that it uses.
const INLINE_MASKS: [u128; 16] = {
    let mut masks = [u128::MAX; 16];
    let mut length = 0;
    while length < INLINE_BYTES {
        masks[length as usize] = (1 << (8 * (LENGTH_BYTES + length))) - 1;
        length += 1;
    }
    masks
};

/// `offsets` has where each string's length stands, and then where the last ends.
pub(super) fn read(
    page: &Bytes,
    offsets: &[u32],
    positions: &Positions<'_>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let spans = positions.map(|at| offsets[at] + LENGTH_BYTES..offsets[at + 1]);
    if !are_utf8(page, &spans) {
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let text =
            |(row, span)| is_valid(row).then(|| String::from_utf8_lossy(bytes_at(page, span)));
        return Arc::new(StringViewArray::from_iter(
            spans.iter().enumerate().map(text),
        ));
    }
    let mut used = 0;
    let views = Vec::from_iter(spans.iter().map(|span| {
        let length = span.end - span.start;
        let start = u128::from_le_bytes(window(page, (span.start - LENGTH_BYTES) as usize));
        let start = start >> 32 << 32 | u128::from(length);
        let is_long = length > INLINE_BYTES;
        used += u64::from(length) * u64::from(is_long);
        let long = u128::from(start as u64) | u128::from(span.start) << 96;
        select_unpredictable(is_long, long, start & INLINE_MASKS[length as usize % 16])
    }));
    assert!(
        nulls
            .as_ref()
            .is_none_or(|nulls| nulls.len() == views.len())
    );
    // Without a buffer, short strings compare faster.
    let buffers = Vec::from_iter((used > 0).then(|| Buffer::from(page.clone())));
    // SAFETY: each span lies in the page and is UTF-8, as `are_utf8` has seen. Its view has its length, and either
    // its bytes and then zeros, or its first four bytes and its offset in the one buffer.
    let texts = unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) };

    // A few strings must not keep their page alive.
    let extent = (spans.first().zip(spans.last()))
        .map_or(0, |(first, last)| last.end.saturating_sub(first.start));
    let is_sparse =
        matches!(positions, Positions::Listed { .. }) && (1..u64::from(extent) / 4).contains(&used);
    Arc::new(if is_sparse { texts.gc() } else { texts })
}

fn bytes_at<'a>(page: &'a [u8], span: &Range<u32>) -> &'a [u8] {
    &page[span.start as usize..span.end as usize]
}

/// Neighbours are checked as one, if the length between them is ASCII. Then no character lies across it.
fn are_utf8(page: &[u8], spans: &[Range<u32>]) -> bool {
    let are_joined = |one: &Range<u32>, next: &Range<u32>| {
        let between = u32::from_le_bytes(window(page, one.end as usize));
        one.end + LENGTH_BYTES == next.start
            && next.start <= next.end
            && one.start <= one.end
            && between & 0x8080_8080 == 0
    };
    spans.chunk_by(are_joined).all(|run| {
        let bytes = bytes_at(page, &(run[0].start..run[run.len() - 1].end));
        bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()
    })
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::{Array, AsArray};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_bytes_give_valid_views_of_the_same_text(
            values in prop::collection::vec(prop_oneof![
                20 => "[aé😀]{0,16}|[aé]{100,200}".prop_map(String::into_bytes),
                1 => prop::collection::vec(prop::sample::select(&b"a\xc3\xa9"[..]), 0..4),
            ], 1..12),
        ) {
            let (mut page, mut offsets) = (Vec::new(), vec![0]);
            for value in &values {
                page.extend((value.len() as u32).to_le_bytes().iter().chain(value));
                offsets.push(page.len() as u32);
            }
            let texts = read(&page.into(), &offsets, &Positions::Range(0..values.len() as u32), None);
            texts.to_data().validate_full().unwrap();
            let expected = values.iter().map(|value| String::from_utf8_lossy(value));
            prop_assert!(texts.as_string_view().iter().flatten().eq(expected));
        }
    }
}
