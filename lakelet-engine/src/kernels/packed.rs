//! Numbers distinct rows of flat columns. A row's values are packed into a few words, each string as its number.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayData, ArrayRef, AsArray, UInt32Array, make_array};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::error::Result;
use foldhash::quality::RandomState;

use super::slots::{CHUNK, Slots, failing};
use super::texts::Texts;

const WORD: usize = 64;
const ANY_WIDTH: usize = 0;
const FEW_KEYS: usize = 1 << 13;

pub(super) struct Packed {
    columns: Vec<(Column, Option<Texts>)>,
    used_bits: usize,
    keys: Rows,
    slots: Slots,
    /// While the keys are few and of one word: some of them, with their numbers.
    recent: Vec<(u64, usize)>,
    hasher: RandomState,
}

struct Column {
    data_type: DataType,
    bits: Range<usize>,
    /// It gets one when its first NULL comes.
    null_bit: Option<usize>,
}

struct Rows {
    words: Vec<u64>,
    width: usize,
}

fn bits_of(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::Boolean => Some(8),
        DataType::Interval(_) => None,
        _ if data_type.is_string() => Some(32),
        _ => data_type
            .primitive_width()
            .filter(|bytes| *bytes <= 16)
            .map(|bytes| 8 * bytes),
    }
}

impl Packed {
    /// `None` if a type cannot be packed.
    pub(super) fn new(types: &[DataType]) -> Option<Self> {
        let widths: Vec<_> = types.iter().map(bits_of).collect::<Option<_>>()?;
        // With the widest first, no value lies across the end of a word.
        let rank = |at: usize| (Reverse(widths[at]), at);
        let column = |(at, data_type): (usize, &DataType)| {
            let before = (0..types.len()).filter(|other| rank(*other) < rank(at));
            let start: usize = before.map(|other| widths[other]).sum();
            let column = Column {
                data_type: data_type.clone(),
                bits: start..start + widths[at],
                null_bit: None,
            };
            (column, data_type.is_string().then(Texts::default))
        };
        let used_bits: usize = widths.iter().sum();
        Some(Self {
            columns: types.iter().enumerate().map(column).collect(),
            used_bits,
            keys: Rows {
                words: Vec::new(),
                width: used_bits.div_ceil(WORD).max(1),
            },
            slots: Slots::default(),
            recent: Vec::new(),
            hasher: RandomState::default(),
        })
    }

    pub(super) fn number(&mut self, arrays: &[ArrayRef], numbers: &mut Vec<usize>) -> Result<()> {
        self.make_room_for_nulls(arrays);
        let rows = self.pack(arrays)?;
        // Each of the common widths gets code of its own.
        match rows.width {
            1 if (1..=FEW_KEYS).contains(&self.len()) => {
                self.look_up_among_few(&rows.words, numbers)
            }
            1 => self.look_up::<1>(&rows.words, numbers),
            2 => self.look_up::<2>(&rows.words, numbers),
            3 => self.look_up::<3>(&rows.words, numbers),
            _ => self.look_up::<ANY_WIDTH>(&rows.words, numbers),
        }
        Ok(())
    }

    fn make_room_for_nulls(&mut self, arrays: &[ArrayRef]) {
        for ((column, texts), array) in self.columns.iter_mut().zip(arrays) {
            if texts.is_none() && column.null_bit.is_none() && array.null_count() > 0 {
                column.null_bit = Some(self.used_bits);
                self.used_bits += 1;
            }
        }
        let (old_width, width) = (self.keys.width, self.used_bits.div_ceil(WORD));
        if width > old_width {
            let old = std::mem::replace(
                &mut self.keys,
                Rows {
                    words: Vec::new(),
                    width,
                },
            );
            self.slots = Slots::default();
            let padded = |key: &[u64]| [key, &vec![0; width - old_width]].concat();
            let keys = Vec::from_iter(old.words.chunks(old_width).flat_map(padded));
            self.look_up::<ANY_WIDTH>(&keys, &mut Vec::new());
        }
    }

    fn pack(&mut self, arrays: &[ArrayRef]) -> Result<Rows> {
        let (length, width) = (arrays[0].len(), self.keys.width);
        let mut rows = Rows {
            words: vec![0; length * width],
            width,
        };
        for ((column, texts), array) in self.columns.iter_mut().zip(arrays) {
            let start = column.bits.start;
            if let Some(texts) = texts {
                let mut numbers = Vec::new();
                texts.number(
                    cast(array, &DataType::Utf8View)?.as_string_view(),
                    &mut numbers,
                );
                rows.put(start, numbers.into_iter().map(u64::from));
                continue;
            }
            let data = match array.data_type() {
                DataType::Boolean => cast(array, &DataType::UInt8)?.to_data(),
                _ => array.to_data(),
            };
            match column.bits.len() {
                8 => rows.put_values(start, &data, |value: u8| value.into()),
                16 => rows.put_values(start, &data, |value: u16| value.into()),
                32 => rows.put_values(start, &data, |value: u32| value.into()),
                64 => rows.put_values(start, &data, |value: u64| value),
                _ => {
                    rows.put_values(start, &data, |value: i128| value as u64);
                    rows.put_values(start + WORD, &data, |value: i128| (value >> WORD) as u64);
                }
            }
            if let (Some(bit), Some(nulls)) = (column.null_bit, array.nulls()) {
                rows.put(bit, nulls.iter().map(|is_valid| u64::from(!is_valid)));
            }
        }
        Ok(rows)
    }

    fn look_up_among_few(&mut self, rows: &[u64], numbers: &mut Vec<usize>) {
        // It spreads small integers evenly.
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let length = (64 * self.len()).next_power_of_two().min(2 * FEW_KEYS);
        if length > self.recent.len() {
            self.recent = vec![(self.keys.words[0], 0); length];
        }
        let place_of =
            |key: u64| (key.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - length.ilog2())) as usize;
        let (mut positions, mut found) = ([0; CHUNK], Vec::new());
        numbers.resize(rows.len(), 0);
        for (chunk, numbers) in rows.chunks(CHUNK).zip(numbers.chunks_mut(CHUNK)) {
            let recent = self.recent.as_slice();
            let are_recent = chunk.iter().zip(numbers.iter_mut()).map(|(key, number)| {
                let (known, its_number) = recent[place_of(*key)];
                *number = its_number;
                known == *key
            });
            let unknown = failing(are_recent, &mut positions);
            if unknown.is_empty() {
                continue;
            }
            let keys = Vec::from_iter(unknown.iter().map(|at| chunk[usize::from(*at)]));
            self.look_up::<1>(&keys, &mut found);
            for ((at, key), number) in unknown.iter().zip(keys).zip(&found) {
                numbers[usize::from(*at)] = *number;
                self.recent[place_of(key)] = (key, *number);
            }
        }
    }

    fn look_up<const WIDTH: usize>(&mut self, rows: &[u64], numbers: &mut Vec<usize>) {
        let any_width = self.keys.width;
        let width = move || if WIDTH == ANY_WIDTH { any_width } else { WIDTH };
        let is_key = |keys: &[u64], number: usize, row: &[u64]| {
            let words = keys[number * width()..][..width()]
                .iter()
                .zip(&row[..width()]);
            words.fold(0, |difference, (ours, theirs)| difference | (ours ^ theirs)) == 0
        };
        let (keys, hasher) = (&mut self.keys.words, self.hasher.clone());
        let (mut hashes, mut positions) = ([0; CHUNK], [0; CHUNK]);
        let mut count = keys.len() / width();
        numbers.resize(rows.len() / width(), 0);
        for (chunk, numbers) in rows.chunks(CHUNK * width()).zip(numbers.chunks_mut(CHUNK)) {
            for (hash, row) in hashes.iter_mut().zip(chunk.chunks_exact(width())) {
                let mut hasher = hasher.build_hasher();
                row.iter().for_each(|word| hasher.write_u64(*word));
                *hash = hasher.finish();
            }
            self.slots.reserve(count);
            self.slots.guess(&hashes, numbers);
            let guesses = numbers.iter().zip(chunk.chunks_exact(width()));
            let are_right = guesses.map(|(number, row)| count > 0 && is_key(keys, *number, row));
            for at in failing(are_right, &mut positions)
                .iter()
                .map(|at| usize::from(*at))
            {
                let row = &chunk[at * width()..][..width()];
                numbers[at] = self
                    .slots
                    .number(hashes[at], count, |number| is_key(keys, number, row));
                if numbers[at] == count {
                    keys.extend_from_slice(row);
                    count += 1;
                }
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.keys.words.len() / self.keys.width
    }

    pub(super) fn size(&self) -> usize {
        let texts = self.columns.iter().filter_map(|(_, texts)| texts.as_ref());
        self.keys.words.capacity() * size_of::<u64>()
            + self.slots.size()
            + size_of_val(self.recent.as_slice())
            + texts.map(Texts::size).sum::<usize>()
    }

    /// What gives the columns of the rows with some numbers.
    pub(super) fn finish(self) -> impl Fn(Range<usize>) -> Result<Vec<ArrayRef>> {
        let finished = |(column, texts): (Column, Option<Texts>)| {
            (
                column,
                texts.map(|texts| Arc::new(texts.finish()) as ArrayRef),
            )
        };
        let columns = Vec::from_iter(self.columns.into_iter().map(finished));
        let keys = self.keys;
        move |numbers| {
            let unpacked = |(column, texts): &(Column, Option<ArrayRef>)| {
                keys.unpack(column, texts.as_ref(), &numbers)
            };
            columns.iter().map(unpacked).collect()
        }
    }
}

impl Rows {
    #[inline(always)]
    fn put(&mut self, bit: usize, values: impl Iterator<Item = u64>) {
        let put = |(word, value): (&mut u64, u64)| *word |= value << (bit % WORD);
        match self.width {
            // This one is vectorised.
            1 => self.words.iter_mut().zip(values).for_each(put),
            width => (self
                .words
                .chunks_exact_mut(width)
                .map(|row| &mut row[bit / WORD])
                .zip(values))
            .for_each(put),
        }
    }

    /// A NULL is 0, whatever its array stores.
    fn put_values<T: ArrowNativeType>(
        &mut self,
        bit: usize,
        data: &ArrayData,
        word: impl Fn(T) -> u64,
    ) {
        let values = data.buffer::<T>(0).iter().map(|value| word(*value));
        match data.nulls() {
            Some(nulls) => self.put(
                bit,
                values
                    .zip(nulls)
                    .map(|(value, is_valid)| value * u64::from(is_valid)),
            ),
            None => self.put(bit, values),
        }
    }

    fn unpack(
        &self,
        column: &Column,
        texts: Option<&ArrayRef>,
        numbers: &Range<usize>,
    ) -> Result<ArrayRef> {
        let from = |bit: usize| {
            numbers
                .clone()
                .map(move |row| self.words[row * self.width + bit / WORD] >> (bit % WORD))
        };
        let words = from(column.bits.start);
        if let Some(texts) = texts {
            let numbers = UInt32Array::from_iter_values(words.map(|word| word as u32));
            return Ok(cast(&take(texts, &numbers, None)?, &column.data_type)?);
        }
        let values = match column.bits.len() {
            _ if column.data_type == DataType::Boolean => {
                BooleanBuffer::from_iter(words.map(|word| word & 1 == 1)).into_inner()
            }
            8 => Buffer::from_vec(words.map(|word| word as u8).collect()),
            16 => Buffer::from_vec(words.map(|word| word as u16).collect()),
            32 => Buffer::from_vec(words.map(|word| word as u32).collect()),
            64 => Buffer::from_vec(words.collect()),
            _ => {
                let halves = words.zip(from(column.bits.start + WORD));
                Buffer::from_vec(
                    halves
                        .map(|(low, high)| i128::from(high) << WORD | i128::from(low))
                        .collect(),
                )
            }
        };
        let nulls = column
            .null_bit
            .map(|bit| NullBuffer::from_iter(from(bit).map(|word| word & 1 == 0)));
        let data = ArrayData::builder(column.data_type.clone()).len(numbers.len());
        Ok(make_array(data.add_buffer(values).nulls(nulls).build()?))
    }
}
