//! Finds all the fields of a block in one pass, 64 bytes at a time.

use crate::text::columns::Span;
use crate::text::strides::{STRIDE, positions};

#[derive(Default)]
pub(super) struct FieldIndex {
    /// Where each field starts, and then the length of the block. A field ends a byte before the next.
    starts: Vec<u32>,
    /// The first field of each line, and then the number of fields.
    lines: Vec<u32>,
}

impl FieldIndex {
    /// `text` is whole lines. The escape hides a separator or itself, but never a line's end.
    pub(super) fn build(&mut self, text: &[u8], separator: u8, escape: Option<u8>) {
        let Self { starts, lines } = self;
        for list in [&mut *starts, &mut *lines] {
            list.clear();
            list.push(0);
        }
        let (strides, tail) = text.as_chunks::<STRIDE>();
        let mut last = [0; STRIDE];
        last[..tail.len()].copy_from_slice(tail);
        let mut first_is_escaped = false;

        for (number, stride) in strides.iter().chain([&last]).enumerate() {
            // One bit for each byte of the stride.
            let mut line_ends = positions(stride, b'\n');
            let mut separators = positions(stride, separator);
            if let Some(escape) = escape {
                let escapes = positions(stride, escape) & !(separators | line_ends);
                separators &= !escaped(escapes, &mut first_is_escaped);
            }
            let mut ends = separators | line_ends;
            if number == strides.len() {
                ends &= (1 << tail.len()) - 1;
            }

            let fields_before = starts.len() as u32 - 1;
            while line_ends != 0 {
                let through_it = line_ends ^ (line_ends - 1);
                lines.push(fields_before + (ends & through_it).count_ones());
                line_ends &= line_ends - 1;
            }
            let offset = (number * STRIDE) as u32;
            // From a range, so that there is one check of capacity for the whole stride.
            starts.extend((0..ends.count_ones()).map(move |_| {
                let end = offset + ends.trailing_zeros();
                ends &= ends - 1;
                end + 1
            }));
        }
    }

    /// The field at `position` in each line, with the rest of that line if `takes_rest`.
    #[inline]
    pub(super) fn column(
        &self,
        position: usize,
        takes_rest: bool,
    ) -> impl Iterator<Item = Option<Span>> {
        self.lines.windows(2).map(move |line| {
            let field = line[0] as usize + position;
            let next_line = line[1] as usize;
            (field < next_line).then(|| Span {
                start: self.starts[field],
                end: self.starts[if takes_rest { next_line } else { field + 1 }] - 1,
            })
        })
    }

    /// The lines that have no separator.
    pub(super) fn undivided_lines(&self) -> impl Iterator<Item = Span> {
        let undivided = self.lines.windows(2).filter(|line| line[1] == line[0] + 1);
        let span = |line: &[u32]| Span {
            start: self.starts[line[0] as usize],
            end: self.starts[line[1] as usize] - 1,
        };
        undivided.map(span)
    }
}

/// The bytes after the escapes that are not escaped themselves. The flag carries to the next stride.
#[inline]
fn escaped(mut escapes: u64, first_is_escaped: &mut bool) -> u64 {
    let mut escaped = u64::from(std::mem::take(first_is_escaped));
    escapes &= !escaped;
    while escapes != 0 {
        let escape = escapes & escapes.wrapping_neg();
        *first_is_escaped = escape >> (STRIDE - 1) == 1;
        escaped |= escape << 1;
        escapes &= !(escape | escape << 1);
    }
    escaped
}
