//! Parquet's mix of repeated and bit-packed numbers, readable at any position.
//!
//! The Parquet library's decoder only reads on from where it is. [`super::column`] says why that matters.

use std::ops::Range;

use bytes::Bytes;
use datafusion::arrow::buffer::BooleanBuffer;

use super::selection::Positions;
use crate::Result;
use crate::scan::file_bytes::cut_short;

/// Where more than one in this many numbers is wanted, unpacking them all is quicker.
const DENSE: usize = 8;
/// So many repeats are written at once.
pub(super) const SHORT_RUN: usize = 32;

#[derive(Debug)]
pub(super) struct Hybrid {
    bytes: Bytes,
    width: usize,
    runs: Vec<Run>,
}

#[derive(Debug)]
struct Run {
    positions: Range<u32>,
    numbers: Numbers,
}

#[derive(Clone, Copy, Debug)]
enum Numbers {
    Repeated(u32),
    PackedAt(usize),
}

impl Hybrid {
    /// Finds the runs that hold the first `count` numbers, of `width` bits each.
    pub(super) fn new(bytes: Bytes, width: u8, count: u32) -> Result<Self> {
        let width = usize::from(width);
        if width > 32 {
            return Err(cut_short());
        }
        let mut runs = Vec::new();
        for_each_run(&bytes, width, count, |run| runs.push(run))?;
        Ok(Self { bytes, width, runs })
    }

    /// Appends the numbers at these positions, which must not descend.
    pub(super) fn read(&self, positions: &Positions<'_>, into: &mut Vec<u32>) {
        let (list, base) = match positions {
            Positions::Range(range) => return self.read_range(range.clone(), into),
            Positions::Listed { list, base } => (*list, *base),
        };
        let (Some(first), Some(last)) = (list.first(), list.last()) else {
            return;
        };
        let span = first - base..last - base + 1;
        if list.len() * DENSE > span.len() {
            let mut all = Vec::new();
            self.read_range(span, &mut all);
            let (all, first) = (all.as_slice(), *first);
            return into.extend(list.iter().map(move |at| all[(at - first) as usize]));
        }
        let mut runs = self.runs_from(span.start);
        into.extend(list.iter().map(|at| {
            while runs[0].positions.end <= at - base {
                runs = &runs[1..];
            }
            match runs[0].numbers {
                Numbers::Repeated(number) => number,
                Numbers::PackedAt(offset) => {
                    self.packed(offset, (at - base - runs[0].positions.start) as usize)
                }
            }
        }));
    }

    fn read_range(&self, wanted: Range<u32>, into: &mut Vec<u32>) {
        into.reserve(wanted.len() + SHORT_RUN);
        let runs = self.runs_from(wanted.start).iter();
        for run in runs.take_while(|run| run.positions.start < wanted.end) {
            let Range { start, end } = run.positions;
            let from = (wanted.start.max(start) - start) as usize;
            let to = (wanted.end.min(end) - start) as usize;
            match run.numbers {
                // A fixed length takes no loop, whose end could not be foreseen.
                Numbers::Repeated(number) if to - from <= SHORT_RUN => {
                    into.extend([number; SHORT_RUN]);
                    into.truncate(into.len() - SHORT_RUN + to - from);
                }
                Numbers::Repeated(number) => into.resize(into.len() + to - from, number),
                Numbers::PackedAt(offset) => {
                    let eights = from.div_ceil(8)..(to / 8).max(from.div_ceil(8));
                    let one = |index| self.packed(offset, index);
                    into.extend((from..to.min(eights.start * 8)).map(one));
                    let bytes = self.bytes.get(offset + eights.start * self.width..);
                    UNPACK[self.width](bytes.unwrap_or_default(), eights.len(), into);
                    into.extend((eights.end * 8..to).map(one));
                }
            }
        }
    }

    fn runs_from(&self, position: u32) -> &[Run] {
        &self.runs[(self.runs).partition_point(|run| run.positions.end <= position)..]
    }

    #[inline]
    fn packed(&self, offset: usize, index: usize) -> u32 {
        let bit = index * self.width;
        let word = u64::from_le_bytes(window(&self.bytes, offset + bit / 8));
        ((word >> (bit % 8)) & mask(self.width)) as u32
    }
}

#[inline(always)]
fn for_each_run(bytes: &[u8], width: usize, count: u32, mut visit: impl FnMut(Run)) -> Result<()> {
    let mut offset = 0;
    let mut start = 0;
    while start < count {
        let header = varint(bytes, &mut offset).ok_or_else(cut_short)?;
        let size = (header >> 1) as usize;
        let left = (count - start) as usize;
        let (length, numbers, needed, stored) = if header & 1 == 1 {
            // Some writers leave out the padding of the last eight.
            let length = (size * 8).min(left);
            let needed = (length * width).div_ceil(8);
            (length, Numbers::PackedAt(offset), needed, size * width)
        } else {
            let stored = width.div_ceil(8);
            let number = u64::from_le_bytes(window(bytes, offset)) & mask(8 * stored);
            let numbers = Numbers::Repeated(number as u32);
            (size.min(left), numbers, stored, stored)
        };
        if offset + needed > bytes.len() {
            return Err(cut_short());
        }
        let positions = start..start + length as u32;
        offset += stored;
        start = positions.end;
        visit(Run { positions, numbers });
    }
    Ok(())
}

/// `count` numbers of one bit, as a bitmap. `None` if all are plainly 1.
pub(super) fn bits(bytes: &[u8], count: u32) -> Result<Option<BooleanBuffer>> {
    // A run ends inside a word, and the next overwrites the rest of that. So a short run needs no loop.
    let mut words = Vec::new();
    for_each_run(bytes, 1, count, |Run { positions, numbers }| {
        if words.is_empty() {
            if positions == (0..count) && matches!(numbers, Numbers::Repeated(1)) {
                return;
            }
            words = vec![0_u64; count as usize / 64 + 2];
        }
        let (first, used) = (positions.start as usize / 64, positions.start % 64);
        for step in 0..positions.len().div_ceil(64) {
            let bits = match numbers {
                Numbers::Repeated(bit) => u64::from(bit == 1).wrapping_neg(),
                Numbers::PackedAt(at) => u64::from_le_bytes(window(bytes, at + 8 * step)),
            };
            let word = first + step;
            words[word] = words[word] & mask(used as usize) | bits << used;
            words[word + 1] = bits >> 1 >> (63 - used);
        }
    })?;
    words.iter_mut().for_each(|word| *word = word.to_le());
    Ok((!words.is_empty()).then(|| BooleanBuffer::new(words.into(), 0, count as usize)))
}

/// With the width a constant, each eight numbers compile to shifts without branches.
fn unpack<const WIDTH: usize>(bytes: &[u8], eights: usize, into: &mut Vec<u32>) {
    let start = into.len();
    into.resize(start + eights * 8, 0);
    for (eight, numbers) in into[start..].as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let mut unpack_from = |bytes: &[u8; 40]| {
            for (index, number) in numbers.iter_mut().enumerate() {
                let bit = index * WIDTH;
                let word = u64::from_le_bytes(window(bytes, bit / 8));
                *number = ((word >> (bit % 8)) & mask(WIDTH)) as u32;
            }
        };
        match bytes.get(eight * WIDTH..).and_then(<[u8]>::first_chunk) {
            Some(bytes) => unpack_from(bytes),
            None => unpack_from(&window(bytes, eight * WIDTH)),
        }
    }
}

type Unpack = fn(&[u8], usize, &mut Vec<u32>);

macro_rules! for_widths {
    ($($width:literal)*) => { [$(unpack::<$width>),*] };
}

const UNPACK: [Unpack; 33] = for_widths!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
);

const fn mask(bits: usize) -> u64 {
    (1 << bits) - 1
}

/// The bytes from `offset` on, with zeros past the end.
#[inline(always)]
pub(super) fn window<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(rest: &[u8]) -> [u8; N] {
        std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))
    }
    let rest = bytes.get(offset..).unwrap_or_default();
    rest.first_chunk().copied().unwrap_or_else(|| padded(rest))
}

#[inline(always)]
fn varint(bytes: &[u8], offset: &mut usize) -> Option<u32> {
    let mut number = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *bytes.get(*offset)?;
        *offset += 1;
        number |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
