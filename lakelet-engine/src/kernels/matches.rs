//! Finds the rows of a join's built side that have a key, where that is one whole number.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Date32Type, Int32Type, Int64Type};
use datafusion::error::Result;
use foldhash::quality::RandomState;

use super::slots::{CHUNK, failing};

/// Keys are their own places if their range is at most this long, or this long for each row.
const SMALL_RANGE: usize = 1 << 18;
const RANGE_PER_ROW: usize = 8;
/// A hash table that fits in the cache is kept nearly empty, so that few keys are out of their own slots.
const SPARSE_SLOTS: usize = 1 << 16;
const SLOTS_PER_ROW_IF_SPARSE: usize = 8;

/// A built row's position plus one, or 0 for none.
pub(crate) type Link = u32;

pub(crate) struct Matches {
    places: Places,
    /// The first row of each key.
    firsts: Vec<Link>,
    /// The next row with the same key. Empty if no key occurs twice.
    nexts: Vec<Link>,
}

enum Places {
    /// A key's place is its distance from this one. The last stays empty, for all keys out of range.
    From(i64),
    /// With the key of each link.
    Hashed(RandomState, Vec<i64>),
}

impl Matches {
    pub(crate) fn suits(key: &DataType) -> bool {
        use DataType::*;
        key.is_signed_integer() || matches!(key, Date32 | Timestamp(..))
    }

    /// NULL matches nothing.
    pub(crate) fn new(keys: &ArrayRef) -> Result<Self> {
        let keys = cast(keys, &DataType::Int64)?;
        let keys = keys.as_primitive::<Int64Type>();
        let mut matches = Self::with_room_for(keys);
        for row in (0..keys.len()).rev().filter(|row| keys.is_valid(*row)) {
            let place = matches.place_of(keys.value(row));
            let next = std::mem::replace(&mut matches.firsts[place], row as Link + 1);
            if next != 0 {
                matches.nexts.resize(keys.len(), 0);
                matches.nexts[row] = next;
            }
        }
        Ok(matches)
    }

    fn with_room_for(keys: &Int64Array) -> Self {
        let rows = keys.len();
        let least = datafusion::arrow::compute::min(keys).unwrap_or(0);
        let range = datafusion::arrow::compute::max(keys)
            .unwrap_or(0)
            .abs_diff(least);
        let (places, length) = if range < SMALL_RANGE.max(RANGE_PER_ROW * rows) as u64 {
            (Places::From(least), range as usize + 2)
        } else {
            let sparse = (SLOTS_PER_ROW_IF_SPARSE * rows).min(SPARSE_SLOTS);
            let of_links = [&[0], keys.values().as_ref()].concat();
            let places = Places::Hashed(RandomState::default(), of_links);
            (places, sparse.max(2 * rows).next_power_of_two())
        };
        Self {
            places,
            firsts: vec![0; length],
            nexts: Vec::new(),
        }
    }

    /// Where the key is, or would be.
    #[inline(always)]
    fn place_of(&self, key: i64) -> usize {
        let last = self.firsts.len() - 1;
        match &self.places {
            Places::From(least) => (key.wrapping_sub(*least) as u64).min(last as u64) as usize,
            Places::Hashed(hasher, keys) => {
                let mut place = hasher.hash_one(key) as usize & last;
                while self.firsts[place] != 0 && keys[self.firsts[place] as usize] != key {
                    place = (place + 1) & last;
                }
                place
            }
        }
    }

    /// The first row that has each of these keys.
    pub(crate) fn firsts(&self, keys: &ArrayRef) -> Result<Vec<Link>> {
        let mut links = match keys.data_type() {
            DataType::Int32 => self.find(keys.as_primitive::<Int32Type>().values()),
            DataType::Date32 => self.find(keys.as_primitive::<Date32Type>().values()),
            _ => {
                let keys = cast(keys, &DataType::Int64)?;
                self.find(keys.as_primitive::<Int64Type>().values())
            }
        };
        if let Some(nulls) = keys.nulls().filter(|nulls| nulls.null_count() > 0) {
            (!nulls.inner())
                .set_indices()
                .for_each(|row| links[row] = 0);
        }
        Ok(links)
    }

    fn find<T: Copy + Into<i64>>(&self, wanted: &[T]) -> Vec<Link> {
        let (firsts, last) = (self.firsts.as_slice(), self.firsts.len() - 1);
        let wanted_keys = wanted.iter().map(|key| (*key).into());
        let (hasher, keys) = match &self.places {
            &Places::From(least) => {
                let place = move |key: i64| (key.wrapping_sub(least) as u64).min(last as u64);
                return wanted_keys.map(|key| firsts[place(key) as usize]).collect();
            }
            Places::Hashed(hasher, keys) => (hasher.clone(), keys.as_slice()),
        };
        // Each key's own slot is tried with no branch, so that the processor waits for many at once.
        let in_own_slot = |key: i64| firsts[hasher.hash_one(key) as usize & last];
        let mut links = Vec::from_iter(wanted_keys.map(in_own_slot));
        let mut positions = [0; CHUNK];
        for (wanted, links) in wanted.chunks(CHUNK).zip(links.chunks_mut(CHUNK)) {
            let is_settled = |(key, link): (&T, &Link)| {
                select_unpredictable(*link == 0, true, keys[*link as usize] == (*key).into())
            };
            for at in failing(wanted.iter().zip(&*links).map(is_settled), &mut positions) {
                let at = usize::from(*at);
                links[at] = firsts[self.place_of(wanted[at].into())];
            }
        }
        links
    }

    /// Up to `most` pairs of a built row and a probing one, from the probing row `start` on, which it moves.
    /// The links are those of [`Self::firsts`], and are used up.
    pub(crate) fn pairs(
        &self,
        links: &mut [Link],
        start: &mut usize,
        most: usize,
    ) -> (Vec<u32>, Vec<u32>) {
        if self.has_unique_keys() {
            let rows = *start..links.len();
            *start = rows.end;
            let (mut built, mut probing) = (vec![0; rows.len()], vec![0; rows.len()]);
            let mut count = 0;
            for row in rows {
                (built[count], probing[count]) = (links[row].wrapping_sub(1), row as u32);
                count += usize::from(links[row] != 0);
            }
            built.truncate(count);
            probing.truncate(count);
            return (built, probing);
        }
        let (mut built, mut probing) = (Vec::with_capacity(most), Vec::with_capacity(most));
        while *start < links.len() && built.len() < most {
            match links[*start].checked_sub(1) {
                Some(row) => {
                    built.push(row);
                    probing.push(*start as u32);
                    links[*start] = self.nexts[row as usize];
                }
                None => *start += 1,
            }
        }
        (built, probing)
    }

    pub(crate) fn has_unique_keys(&self) -> bool {
        self.nexts.is_empty()
    }
}
