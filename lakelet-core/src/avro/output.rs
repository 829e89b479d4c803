//! Writes Avro's binary encoding, a value at a time.

/// Values in Avro's binary encoding.
#[derive(Debug, Default)]
pub struct Output(Vec<u8>);

impl Output {
    /// An `int` or a `long`.
    pub fn long(&mut self, number: i64) -> &mut Self {
        let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.raw(&[zigzag as u8])
    }

    /// A `long` that is never negative.
    pub fn count(&mut self, number: u64) -> &mut Self {
        self.long(number.cast_signed())
    }

    /// `bytes` or a `string`.
    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.long(bytes.as_ref().len() as i64).raw(bytes.as_ref())
    }

    /// Bytes that are encoded already.
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    /// A union of `null` and one other type, in that order.
    pub fn optional<T>(
        &mut self,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        match value {
            Some(value) => write(self.long(1), value),
            None => self.long(0),
        }
    }

    /// An array or a map.
    pub fn items<T>(
        &mut self,
        items: Vec<T>,
        write: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        if !items.is_empty() {
            self.long(items.len() as i64);
        }
        items.into_iter().fold(self, write).long(0)
    }

    /// All that has been written.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
