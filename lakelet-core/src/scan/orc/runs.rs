//! ORC's run-length encodings of bytes, booleans and integers.

use datafusion::arrow::array::BooleanBufferBuilder;
use datafusion::arrow::buffer::BooleanBuffer;

use super::stream::{Positions, Stream};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Bytes,
    V1 { signed: bool },
    V2 { signed: bool },
}

/// A stream of integers. Bytes come out signed.
pub(super) struct Integers {
    stream: Stream,
    encoding: Encoding,
    run: Vec<i64>,
    /// How many values of `run` have been given out.
    used: usize,
    packed: Vec<u8>,
}

impl Integers {
    pub(super) fn new(
        stream: Stream,
        encoding: Encoding,
        positions: &mut Positions<'_>,
    ) -> Result<Self> {
        let mut integers = Self {
            stream: stream.at(positions)?,
            encoding,
            run: Vec::new(),
            used: 0,
            packed: Vec::new(),
        };
        integers.take(positions.take()?)?;
        Ok(integers)
    }

    pub(super) fn take(&mut self, count: usize) -> Result<Vec<i64>> {
        // A damaged count must run into the end of the stream before it runs out of memory.
        let mut values = Vec::with_capacity(count.min(1 << 16));
        while values.len() < count {
            if self.used == self.run.len() {
                self.next_run()?;
            }
            let end = self.used + (self.run.len() - self.used).min(count - values.len());
            values.extend_from_slice(&self.run[self.used..end]);
            self.used = end;
        }
        Ok(values)
    }

    fn next_run(&mut self) -> Result<()> {
        self.run.clear();
        self.used = 0;
        let header = self.stream.byte()?;
        match self.encoding {
            Encoding::V2 { signed } => match header >> 6 {
                0 => self.short_repeat(header, signed),
                1 => self.direct(header, signed),
                2 => self.patched_base(header),
                _ => self.delta(header, signed),
            },
            _ if header >= 0x80 => (0..header.wrapping_neg()).try_for_each(|_| {
                let value = self.literal()?;
                self.run.push(value);
                Ok(())
            }),
            encoding => {
                let step = match encoding {
                    Encoding::Bytes => 0,
                    _ => self.stream.byte()? as i8,
                };
                let first = self.literal()?;
                self.progression(first, step.into(), usize::from(header) + 3);
                Ok(())
            }
        }
    }

    fn literal(&mut self) -> Result<i64> {
        Ok(match self.encoding {
            Encoding::Bytes => (self.stream.byte()? as i8).into(),
            Encoding::V1 { signed } | Encoding::V2 { signed } => {
                with_sign(self.stream.varint()? as i64, signed)
            }
        })
    }

    fn progression(&mut self, first: i64, step: i64, length: usize) {
        let values = (0..length as i64).map(|index| first.wrapping_add(step.wrapping_mul(index)));
        self.run.extend(values);
    }

    fn short_repeat(&mut self, header: u8, signed: bool) -> Result<()> {
        let value = self.big_endian((header >> 3 & 7) + 1)?;
        self.progression(with_sign(value, signed), 0, usize::from(header & 7) + 3);
        Ok(())
    }

    fn direct(&mut self, header: u8, signed: bool) -> Result<()> {
        let length = self.length(header)?;
        self.unpack(length, width(header >> 1))?;
        for value in &mut self.run {
            *value = with_sign(*value, signed);
        }
        Ok(())
    }

    fn patched_base(&mut self, header: u8) -> Result<()> {
        let damaged = || Error::corrupt("a run of integers is damaged");
        let length = self.length(header)?;
        let value_width = width(header >> 1);
        let third = self.stream.byte()?;
        let fourth = self.stream.byte()?;
        let base_bytes = (third >> 5) + 1;
        let patch_width = width(third);
        let gap_width = usize::from(fourth >> 5) + 1;
        let patches = usize::from(fourth & 0x1f);

        let mut base = self.big_endian(base_bytes)?;
        let sign = 1 << (base_bytes * 8 - 1);
        if base & sign != 0 {
            base = -(base & !sign);
        }
        let mut widths = (0..32).map(width);
        let entry_width = widths.find(|width| *width >= gap_width + patch_width);
        self.unpack(length, value_width)?;
        self.unpack(patches, entry_width.ok_or_else(damaged)?)?;

        let (values, entries) = self.run.split_at_mut(length);
        let mut position = 0usize;
        for entry in entries.iter().map(|entry| *entry as u64) {
            position = position.saturating_add((entry >> patch_width) as usize);
            let patch = (entry & ((1 << patch_width) - 1)).unbounded_shl(value_width as u32);
            *values.get_mut(position).ok_or_else(damaged)? |= patch as i64;
        }
        for value in values {
            *value = value.wrapping_add(base);
        }
        self.run.truncate(length);
        Ok(())
    }

    fn delta(&mut self, header: u8, signed: bool) -> Result<()> {
        let length = self.length(header)?;
        let first = with_sign(self.stream.varint()? as i64, signed);
        let step = with_sign(self.stream.varint()? as i64, true);
        if header >> 1 & 0x1f == 0 {
            self.progression(first, step, length);
            return Ok(());
        }
        self.progression(first, step, length.min(2));
        self.unpack(length.saturating_sub(2), width(header >> 1))?;
        let direction = if step < 0 { -1 } else { 1 };
        let mut last = first.wrapping_add(step);
        for value in self.run.iter_mut().skip(2) {
            last = last.wrapping_add(value.wrapping_mul(direction));
            *value = last;
        }
        Ok(())
    }

    fn length(&mut self, header: u8) -> Result<usize> {
        Ok((usize::from(header & 1) << 8 | usize::from(self.stream.byte()?)) + 1)
    }

    fn big_endian(&mut self, bytes: u8) -> Result<i64> {
        let append = |value: i64, _| Ok(value << 8 | i64::from(self.stream.byte()?));
        (0..bytes).try_fold(0, append)
    }

    /// Adds `count` values of `width` bits to the run.
    fn unpack(&mut self, count: usize, width: usize) -> Result<()> {
        self.packed.clear();
        (self.stream).append((count * width).div_ceil(8), &mut self.packed)?;
        // Widths that are not whole bytes are at most 30, so each value lies within eight bytes.
        self.packed.extend([0; 8]);
        self.run.extend((0..count).map(|index| {
            let bit = index * width;
            let word = self.packed[bit / 8..].first_chunk().copied();
            (u64::from_be_bytes(word.unwrap_or_default()) << (bit % 8) >> (64 - width)) as i64
        }));
        Ok(())
    }
}

/// The width in bits that the low five bits of `code` stand for.
fn width(code: u8) -> usize {
    match usize::from(code & 0x1f) {
        code @ ..24 => code + 1,
        code @ 24..28 => 26 + (code - 24) * 2,
        code => 40 + (code - 28) * 8,
    }
}

fn with_sign(value: i64, signed: bool) -> i64 {
    if signed {
        (value as u64 >> 1) as i64 ^ -(value & 1)
    } else {
        value
    }
}

/// A stream of booleans, eight to a byte.
pub(super) struct Booleans {
    bytes: Integers,
    /// The bits that are left of the last byte.
    spare: BooleanBuffer,
}

impl Booleans {
    pub(super) fn new(stream: Stream, positions: &mut Positions<'_>) -> Result<Self> {
        let mut booleans = Self {
            bytes: Integers::new(stream, Encoding::Bytes, positions)?,
            spare: BooleanBuffer::new_unset(0),
        };
        booleans.take(positions.take()?)?;
        Ok(booleans)
    }

    pub(super) fn take(&mut self, count: usize) -> Result<BooleanBuffer> {
        let bytes = (self.bytes).take(count.saturating_sub(self.spare.len()).div_ceil(8))?;
        let bytes = Vec::from_iter(bytes.iter().map(|byte| (*byte as u8).reverse_bits()));
        let mut bits = BooleanBufferBuilder::new(self.spare.len() + bytes.len() * 8);
        bits.append_buffer(&self.spare);
        bits.append_packed_range(0..bytes.len() * 8, &bytes);
        let bits = bits.finish();
        self.spare = bits.slice(count, bits.len() - count);
        Ok(bits.slice(0, count))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const V1: Encoding = Encoding::V1 { signed: false };
    const V2: Encoding = Encoding::V2 { signed: false };

    fn decode(encoding: Encoding, bytes: &[u8], count: usize) -> Result<Vec<i64>> {
        let stream = Stream::new(bytes.to_vec().into(), None);
        Integers::new(stream, encoding, &mut Positions::new(None))?.take(count)
    }

    #[test]
    fn each_kind_of_run_decodes() {
        let check = |encoding, bytes: &[u8], values: &[i64]| {
            assert_eq!(decode(encoding, bytes, values.len()).unwrap(), values);
            assert!(decode(encoding, bytes, values.len() + 1).is_err());
        };
        check(Encoding::Bytes, &[0, 0xff, 0xfe, 1, 2], &[-1, -1, -1, 1, 2]);
        check(V1, &[1, 0xfe, 9, 0xff, 0x81, 1], &[9, 7, 5, 3, 129]);
        check(V2, &[0x08, 1, 0], &[256; 3]);
        check(V2, &[0x44, 2, 0b1010_1111, 0b1000_0000], &[5, 3, 7]);
        check(V2, &[0xc2, 3, 20, 3, 0b0111_0000], &[20, 18, 17, 14]);
        // Base -5, values of 2 bits, and 0b11 patched onto the third.
        check(
            V2,
            &[0x82, 2, 0x01, 0x21, 0x85, 0b0001_1000, 0b1011_0000],
            &[-5, -4, 9],
        );
    }

    proptest! {
        #[test]
        fn any_bytes_end_in_an_error(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
            for encoding in [Encoding::Bytes, V1, V2, Encoding::V2 { signed: true }] {
                prop_assert!(decode(encoding, &bytes, usize::MAX).is_err());
            }
        }
    }
}
