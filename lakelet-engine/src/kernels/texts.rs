//! Numbers distinct strings, NULL among them.
//!
//! Strings from one dictionary have the same view, and so have equal short strings. So the number of a
//! recent view is remembered, and most text is grouped without a look at its bytes.

use std::hash::BuildHasher;

use datafusion::arrow::array::{Array, ArrayBuilder, StringViewArray, StringViewBuilder};
use datafusion::arrow::buffer::Buffer;
use foldhash::quality::RandomState;

use super::slots::{CHUNK, Slots};

const INLINE_BYTES: u32 = 12;
const RECENT: std::ops::RangeInclusive<usize> = 256..=1 << 14;

#[derive(Default)]
pub(super) struct Texts {
    values: StringViewBuilder,
    slots: Slots,
    hasher: RandomState,
    null: Option<u32>,
    recent: Vec<Recent>,
    /// What the views of long strings point into. They are held, so that no others get their addresses.
    buffers: Vec<Buffer>,
    /// Counts the changes of those, from 1.
    generation: u32,
}

#[derive(Clone, Copy, Default)]
struct Recent {
    view: (u64, u64, u32),
    number: u32,
}

impl Texts {
    /// Adds the number of each string to `numbers`.
    pub(super) fn number(&mut self, texts: &StringViewArray, numbers: &mut Vec<u32>) {
        self.prepare_for(texts);
        let first = numbers.len();
        numbers.resize(first + texts.len(), 0);
        let numbers = &mut numbers[first..];
        let nulls = texts.nulls().filter(|nulls| nulls.null_count() > 0);
        let null = nulls.map_or(0, |_| self.null());
        let mut unknown = [0; CHUNK];
        for start in (0..texts.len()).step_by(CHUNK) {
            let end = texts.len().min(start + CHUNK);
            let mut count = 0;
            for (row, view) in (start..end).zip(&texts.views()[start..end]) {
                let (place, view) = self.place_of(*view);
                let recent = &self.recent[place];
                let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
                numbers[row] = if is_null { null } else { recent.number };
                unknown[count] = row;
                count += usize::from(!is_null & (recent.view != view));
            }
            self.look_up(texts, &unknown[..count], numbers);
        }
    }

    fn prepare_for(&mut self, texts: &StringViewArray) {
        let buffers = texts.data_buffers();
        let mut pairs = buffers.iter().zip(&self.buffers);
        if buffers.len() != self.buffers.len() || !pairs.all(|(new, old)| new.ptr_eq(old)) {
            self.buffers = buffers.to_vec();
            self.generation += 1;
        }
        let wanted = (8 * self.len())
            .next_power_of_two()
            .clamp(*RECENT.start(), *RECENT.end());
        if wanted > self.recent.len() || self.generation > u32::MAX / 2 {
            self.recent = vec![Recent::default(); wanted];
            self.generation = 1;
        }
    }

    /// Its place among the recent views, and what stands there if it is known.
    #[inline(always)]
    fn place_of(&self, view: u128) -> (usize, (u64, u64, u32)) {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let (low, high) = (view as u64, (view >> 64) as u64);
        let generation = if low as u32 <= INLINE_BYTES {
            u32::MAX
        } else {
            self.generation
        };
        let hash = (low.rotate_right(29) ^ high.rotate_right(32)).wrapping_mul(MIXER);
        let place = hash >> (u64::BITS - self.recent.len().trailing_zeros());
        (place as usize, (low, high, generation))
    }

    fn look_up(&mut self, texts: &StringViewArray, rows: &[usize], numbers: &mut [u32]) {
        if rows.is_empty() {
            return;
        }
        let hashes = Vec::from_iter(
            rows.iter()
                .map(|row| self.hasher.hash_one(texts.value(*row))),
        );
        self.slots.reserve(self.len() + rows.len());
        if self.len() > 0 {
            let last_byte = |number| {
                self.values
                    .get_value(number)
                    .last()
                    .map_or(0, |byte| u64::from(*byte))
            };
            self.slots.warm(&hashes, last_byte);
        }
        for (row, hash) in rows.iter().zip(hashes) {
            let (text, next) = (texts.value(*row), self.len());
            let is_same = |number| self.values.get_value(number) == text.as_bytes();
            let number = self.slots.number(hash, next, is_same) as u32;
            if number as usize == next {
                self.values.append_value(text);
            }
            numbers[*row] = number;
            let (place, view) = self.place_of(texts.views()[*row]);
            self.recent[place] = Recent { view, number };
        }
    }

    fn null(&mut self) -> u32 {
        *self.null.get_or_insert_with(|| {
            self.values.append_null();
            self.values.len() as u32 - 1
        })
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    pub(super) fn size(&self) -> usize {
        self.values.allocated_size() + self.slots.size() + size_of_val(self.recent.as_slice())
    }

    /// The strings, by their numbers.
    pub(super) fn finish(mut self) -> StringViewArray {
        self.values.finish()
    }
}
