//! Numbers distinct strings, NULL among them.
//!
//! Strings from one dictionary have the same view, and so have equal short strings. So the number of a
//! recent view is remembered, and most text is grouped without a look at its bytes.

use std::hash::BuildHasher;
use std::hint::{black_box, select_unpredictable};

use datafusion::arrow::array::{Array, ArrayBuilder, StringViewArray, StringViewBuilder};
use datafusion::arrow::buffer::Buffer;
use foldhash::quality::RandomState;

use super::slots::{CHUNK, Slots, failing};

const INLINE_BYTES: u32 = 12;
const RECENT_PER_TEXT: usize = 64;
const MOST_RECENT: usize = 1 << 14;

#[derive(Default)]
pub(super) struct Texts {
    values: StringViewBuilder,
    slots: Slots,
    hasher: RandomState,
    null: Option<u32>,
    /// Marks with their numbers, each at its [`place_of`].
    recent: Vec<(Mark, u32)>,
    /// What the views of long strings point into. They are held, so that no others get their addresses.
    buffers: Vec<Buffer>,
    /// Counts the changes of those.
    generation: u32,
}

/// The halves of a view. That of a long string has the generation in place of its prefix.
type Mark = [u64; 2];
const NO_MARK: Mark = [u64::MAX; 2];

#[inline(always)]
fn mark_of(view: u128, generation: u32) -> Mark {
    let length = view as u32;
    let of_long = u64::from(generation) << 32 | u64::from(length);
    [
        select_unpredictable(length <= INLINE_BYTES, view as u64, of_long),
        (view >> 64) as u64,
    ]
}

#[inline(always)]
fn place_of([low, high]: Mark, places: usize) -> usize {
    const MIXER: u128 = 0x9e37_79b9_7f4a_7c15;
    let product = u128::from(low ^ high.rotate_left(21)) * MIXER;
    ((product >> 64) as usize ^ (product as u64 >> 32) as usize) & (places - 1)
}

impl Texts {
    /// Adds the number of each string to `numbers`.
    pub(super) fn number(&mut self, texts: &StringViewArray, numbers: &mut Vec<u32>) {
        self.notice_buffers(texts.data_buffers());
        let first = numbers.len();
        numbers.resize(first + texts.len(), 0);
        let numbers = &mut numbers[first..];
        let nulls = texts.nulls().filter(|nulls| nulls.null_count() > 0);
        let (mut positions, mut rows) = ([0; CHUNK], Vec::new());
        for (start, views) in (0..).step_by(CHUNK).zip(texts.views().chunks(CHUNK)) {
            let wanted = (RECENT_PER_TEXT * self.len())
                .next_power_of_two()
                .min(MOST_RECENT);
            if wanted > self.recent.len() {
                self.recent = vec![(NO_MARK, 0); wanted];
            }
            let (recent, generation) = (self.recent.as_slice(), self.generation);
            let are_recent = views
                .iter()
                .zip(&mut numbers[start..])
                .map(|(view, number)| {
                    let mark = mark_of(*view, generation);
                    let (known, its_number) = recent[place_of(mark, recent.len())];
                    *number = its_number;
                    (known[0] ^ mark[0]) | (known[1] ^ mark[1]) == 0
                });
            rows.clear();
            rows.extend(
                failing(are_recent, &mut positions)
                    .iter()
                    .map(|at| start + usize::from(*at)),
            );
            if let Some(nulls) = nulls {
                rows.retain(|row| nulls.is_valid(*row));
            }
            if !rows.is_empty() {
                self.look_up(texts, &rows, numbers);
            }
        }
        if let Some(nulls) = nulls {
            let null = self.null();
            (!nulls.inner())
                .set_indices()
                .for_each(|row| numbers[row] = null);
        }
    }

    fn notice_buffers(&mut self, buffers: &[Buffer]) {
        let mut pairs = buffers.iter().zip(&self.buffers);
        if buffers.len() != self.buffers.len() || !pairs.all(|(new, old)| new.ptr_eq(old)) {
            self.buffers = buffers.to_vec();
            self.generation = self.generation.wrapping_add(1);
            if self.generation == 0 {
                self.recent.clear();
            }
        }
    }

    /// Of at most a chunk of rows.
    fn look_up(&mut self, texts: &StringViewArray, rows: &[usize], numbers: &mut [u32]) {
        let hashes = Vec::from_iter(
            rows.iter()
                .map(|row| self.hasher.hash_one(texts.value(*row).as_bytes())),
        );
        self.slots.reserve(self.len());
        if self.len() > MOST_RECENT {
            self.load_ahead(&hashes);
        }
        for (row, hash) in rows.iter().zip(hashes) {
            let (text, next) = (texts.value(*row), self.len());
            let is_same = |number| self.values.get_value(number) == text.as_bytes();
            let number = self.slots.number(hash, next, is_same) as u32;
            if number as usize == next {
                self.values.append_value(text);
            }
            numbers[*row] = number;
            let mark = mark_of(texts.views()[*row], self.generation);
            let place = place_of(mark, self.recent.len());
            self.recent[place] = (mark, number);
        }
    }

    /// Brings the likely strings into the cache, many at once.
    fn load_ahead(&self, hashes: &[u64]) {
        let mut guesses = vec![0; hashes.len()];
        self.slots.guess(hashes, &mut guesses);
        let texts = Vec::from_iter(
            guesses
                .into_iter()
                .map(|number| self.values.get_value(number)),
        );
        let ends = texts
            .iter()
            .map(|text| text.first().unwrap_or(&0) ^ text.last().unwrap_or(&0));
        black_box(ends.fold(0, u8::wrapping_add));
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
