//! A hash table from keys to their numbers. Its user keeps the keys.
//!
//! Rows are looked up a chunk at a time. First each gets the number in its own slot, which is most often the
//! right one. That takes no branch, so the processor waits for many slots and keys at once.

use std::hint::select_unpredictable;

pub(super) const CHUNK: usize = 256;

/// A table that fits in the cache is kept nearly empty, so that few keys are out of their own slots.
const SPARSE_SLOTS: usize = 1 << 14;
const SLOTS_PER_KEY_IF_SPARSE: usize = 16;

/// A slot has a key's hash, and below that its number plus one. The top of the hash is its place, so
/// growing needs no key, and goes through memory in order.
#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<u64>,
    shift: u32,
}

impl Slots {
    /// Makes room for a chunk of keys beside so many.
    pub(super) fn reserve(&mut self, keys: usize) {
        let sparse = (SLOTS_PER_KEY_IF_SPARSE * keys).min(SPARSE_SLOTS);
        let length = (5 * (keys + CHUNK) / 3).max(sparse).next_power_of_two();
        if length <= self.slots.len() {
            return;
        }
        let old = std::mem::replace(&mut self.slots, vec![0; length]);
        self.shift = u64::BITS - length.ilog2();
        let mut used = [0; CHUNK];
        for chunk in old.chunks(CHUNK) {
            let mut count = 0;
            for slot in chunk {
                used[count % CHUNK] = *slot;
                count += usize::from(*slot != 0);
            }
            for slot in &used[..count] {
                let mut place = (slot >> self.shift) as usize;
                while self.slots[place] != 0 {
                    place = (place + 1) & (length - 1);
                }
                self.slots[place] = *slot;
            }
        }
    }

    /// For each hash the number that its key most likely has, or 0.
    #[inline(always)]
    pub(super) fn guess(&self, hashes: &[u64], numbers: &mut [usize]) {
        let (slots, last) = (self.slots.as_slice(), self.slots.len() - 1);
        for (number, hash) in numbers.iter_mut().zip(hashes) {
            let place = (hash >> self.shift) as usize;
            let (own, next) = (slots[place], slots[(place + 1) & last]);
            let slot = select_unpredictable((own ^ hash) >> 32 == 0, own, next);
            let found = (slot as u32).saturating_sub(1);
            *number = select_unpredictable((slot ^ hash) >> 32 == 0, found, 0) as usize;
        }
    }

    /// The number of the key that `is_same`. If there is none, the key gets `next`.
    #[inline(always)]
    pub(super) fn number(
        &mut self,
        hash: u64,
        next: usize,
        is_same: impl Fn(usize) -> bool,
    ) -> usize {
        let mut place = (hash >> self.shift) as usize;
        loop {
            let slot = self.slots[place];
            if slot == 0 {
                self.slots[place] = (hash >> 32 << 32) | (next as u64 + 1);
                return next;
            }
            let number = slot as u32 as usize - 1;
            if (slot ^ hash) >> 32 == 0 && is_same(number) {
                return number;
            }
            place = (place + 1) & (self.slots.len() - 1);
        }
    }

    pub(super) fn size(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }
}

/// The positions in a chunk at which a test fails, found with no branch.
#[inline(always)]
pub(super) fn failing(passes: impl Iterator<Item = bool>, positions: &mut [u8; CHUNK]) -> &[u8] {
    let mut count = 0;
    for (position, passes) in passes.enumerate() {
        positions[count % CHUNK] = position as u8;
        count += usize::from(!passes);
    }
    &positions[..count]
}
