//! A hash table from keys to their numbers. Its user keeps the keys.

/// Rows are looked up so many at a time, so that what [`Slots::warm`] loads stays in the cache.
pub(super) const CHUNK: usize = 512;

/// A table of up to this many slots stays in the cache anyway.
const CACHED_SLOTS: usize = 1 << 15;

/// A slot has a key's hash, and below that its number plus one. The top of the hash is its place, so
/// growing needs no key, and goes through memory in order.
#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<u64>,
    shift: u32,
}

impl Slots {
    /// Makes room for so many keys in all.
    pub(super) fn reserve(&mut self, keys: usize) {
        if 3 * keys < 2 * self.slots.len() {
            return;
        }
        let length = (2 * keys).next_power_of_two().max(2);
        let old = std::mem::replace(&mut self.slots, vec![0; length]);
        self.shift = u64::BITS - length.ilog2();
        for slot in old.into_iter().filter(|slot| *slot != 0) {
            let mut place = (slot >> self.shift) as usize;
            while self.slots[place] != 0 {
                place = (place + 1) & (length - 1);
            }
            self.slots[place] = slot;
        }
    }

    /// Loads the slots of these hashes, and has `touch` load their keys. With no branch between them,
    /// the processor waits for many at once.
    #[inline(always)]
    pub(super) fn warm(&self, hashes: &[u64], touch: impl Fn(usize) -> u64) {
        if self.slots.len() <= CACHED_SLOTS {
            return;
        }
        let mut numbers = [0; CHUNK];
        for (number, hash) in numbers.iter_mut().zip(hashes) {
            let slot = self.slots[(hash >> self.shift) as usize];
            let is_likely = u32::from((slot ^ hash) >> 32 == 0);
            *number = (slot as u32).saturating_sub(1) * is_likely;
        }
        let touched = numbers[..hashes.len()]
            .iter()
            .map(|number| touch(*number as usize));
        std::hint::black_box(touched.fold(0, u64::wrapping_add));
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
