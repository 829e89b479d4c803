//! Walks through Thrift's compact protocol, in which a struct's fields go by number.
//!
//! It serves the pages' checksums, whose headers the Parquet library keeps private, and the footers
//! that the library refuses, such as Dremio's.

const STOP: u8 = 0;
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub(super) const I32: u8 = 5;
pub(super) const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
pub(super) const LIST: u8 = 9;
pub(super) const STRUCT: u8 = 12;

const MAX_DEPTH: usize = 16;

/// Each method gives `None` for bytes that are not valid.
pub(super) struct Thrift<'a>(pub(super) &'a [u8]);

impl Thrift<'_> {
    /// Moves `number` on to a struct's next field and gives its type, if there is one more.
    pub(super) fn field(&mut self, number: &mut i64) -> Option<Option<u8>> {
        let byte = *self.0.split_off_first()?;
        if byte == STOP {
            return Some(None);
        }
        *number = match byte >> 4 {
            0 => self.integer()?,
            step => number.checked_add(step.into())?,
        };
        Some(Some(byte & 0xf))
    }

    pub(super) fn integer(&mut self) -> Option<i64> {
        let zigzag = self.unsigned()?;
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn unsigned(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    /// How many items a list has, and their type.
    pub(super) fn list(&mut self) -> Option<(u64, u8)> {
        let byte = *self.0.split_off_first()?;
        let count = match byte >> 4 {
            0xf => self.unsigned()?,
            few => few.into(),
        };
        // Only in a list does a boolean take a byte of its own.
        Some(match byte & 0xf {
            TRUE | FALSE => (count, BYTE),
            kind => (count, kind),
        })
    }

    pub(super) fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let length = match kind {
            _ if depth > MAX_DEPTH => return None,
            TRUE | FALSE => 0,
            BYTE => 1,
            I16 | I32 | I64 => self.unsigned().map(|_| 0)?,
            DOUBLE => 8,
            BINARY => usize::try_from(self.unsigned()?).ok()?,
            LIST => {
                let (count, kind) = self.list()?;
                return (0..count).try_for_each(|_| self.skip(kind, depth + 1));
            }
            STRUCT => {
                while let Some(kind) = self.field(&mut 0)? {
                    self.skip(kind, depth + 1)?;
                }
                0
            }
            _ => return None,
        };
        self.0 = self.0.get(length..)?;
        Some(())
    }
}
