//! Where the NULLs of a page are, and so where each row's value is.

use datafusion::arrow::buffer::BooleanBuffer;

use super::selection::Positions;

/// For each byte, how many ones lie below each of its bits.
static ONES_BELOW: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut at = 0;
    while at < 256 * 8 {
        table[at / 8][at % 8] = ((at / 8) & ((1 << (at % 8)) - 1)).count_ones() as u8;
        at += 1;
    }
    table
};

#[derive(Debug)]
pub(super) struct Validity {
    /// It starts at its first byte's first bit.
    present: BooleanBuffer,
    /// For each eight rows, the number of values before them.
    before: Vec<u32>,
    pub(super) values: u32,
}

impl Validity {
    pub(super) fn new(present: BooleanBuffer) -> Self {
        let bytes = present.values()[..present.len().div_ceil(8)].iter();
        let mut ones = 0;
        let before = bytes.map(move |byte| {
            let in_byte = ONES_BELOW[usize::from(*byte)][7] + (byte >> 7);
            let after = ones + u32::from(in_byte);
            std::mem::replace(&mut ones, after)
        });
        Self {
            before: before.collect(),
            values: present.count_set_bits() as u32,
            present,
        }
    }

    /// Which of these rows have a value, and its position. A NULL gets the position of a neighbour.
    pub(super) fn locate(&self, rows: &Positions<'_>) -> (BooleanBuffer, Vec<u32>) {
        let (bytes, before) = (self.present.values(), self.before.as_slice());
        let (present, mut positions) = match *rows {
            Positions::Range(ref range) => {
                let (start, end) = (range.start as usize, range.end as usize);
                let eights = start / 8..end.div_ceil(8);
                let eights = bytes[eights.clone()].iter().zip(&before[eights]);
                let of_eight = |(byte, before): (&u8, &u32)| {
                    ONES_BELOW[usize::from(*byte)].map(|below| before + u32::from(below))
                };
                let mut positions = Vec::from_iter(eights.map(of_eight)).into_flattened();
                positions.drain(..start % 8);
                positions.truncate(range.len());
                (self.present.slice(start, range.len()), positions)
            }
            Positions::Listed { list, base } => {
                let is_present = |at: usize| {
                    let row = (list[at] - base) as usize;
                    bytes[row / 8] >> (row % 8) & 1 == 1
                };
                let position = move |row: usize| {
                    before[row / 8] + u32::from(ONES_BELOW[usize::from(bytes[row / 8])][row % 8])
                };
                let present = BooleanBuffer::collect_bool(list.len(), is_present);
                (present, rows.map(position))
            }
        };
        let with_values = positions.partition_point(|position| *position < self.values);
        positions[with_values..].fill(self.values.saturating_sub(1));
        (present, positions)
    }
}
