//! The little of a page's header that checking it needs. The Parquet library keeps headers private.

use datafusion::parquet::basic::{Encoding, PageType};

use super::thrift::{I32, STRUCT, Thrift};
use crate::avro::Output;

const PAGE_TYPE: i64 = 1;
const COMPRESSED_SIZE: i64 = 3;
const CHECKSUM: i64 = 4;
const DATA_PAGE: i64 = 5;
const DATA_PAGE_V2: i64 = 8;
const DEFINITION_ENCODING: i64 = 3;
const REPETITION_ENCODING: i64 = 4;

/// One page as it is stored.
#[derive(Debug, Default)]
pub(crate) struct StoredPage<'a> {
    header: &'a [u8],
    pub(super) body: &'a [u8],
    checksum: Option<u32>,
    /// Where in the header the checksum is, or would be.
    checksum_place: usize,
    /// Whether it is a data page, and does not say how many values it has. Nothing is then taken.
    pub(super) lacks_details: bool,
    pub(super) has_bit_packed_definitions: bool,
    pub(super) has_bit_packed_repetitions: bool,
}

impl<'a> StoredPage<'a> {
    /// Takes the page that `bytes` start with, if they hold a whole one.
    pub(crate) fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        #[expect(deprecated, reason = "old files have it")]
        let bit_packed = Encoding::BIT_PACKED as i64;
        let mut page = Self::default();
        let mut size = None;
        // The field that its type calls for, until that is seen.
        let mut details = None;
        let mut thrift = Thrift(bytes);
        let mut field = 0;
        while let Some(kind) = thrift.field(&mut field)? {
            details.take_if(|details| *details == field);
            match (field, kind) {
                (PAGE_TYPE, I32) => {
                    details = match thrift.integer()? {
                        it if it == PageType::DATA_PAGE as i64 => Some(DATA_PAGE),
                        it if it == PageType::DATA_PAGE_V2 as i64 => Some(DATA_PAGE_V2),
                        _ => None,
                    };
                }
                (COMPRESSED_SIZE, I32) => {
                    size = usize::try_from(thrift.integer()?).ok();
                    page.checksum_place = bytes.len() - thrift.0.len();
                }
                (CHECKSUM, I32) => page.checksum = Some(thrift.integer()? as u32),
                (DATA_PAGE, STRUCT) => {
                    let mut field = 0;
                    while let Some(kind) = thrift.field(&mut field)? {
                        match (field, kind) {
                            (DEFINITION_ENCODING, I32) => {
                                page.has_bit_packed_definitions = thrift.integer()? == bit_packed;
                            }
                            (REPETITION_ENCODING, I32) => {
                                page.has_bit_packed_repetitions = thrift.integer()? == bit_packed;
                            }
                            _ => thrift.skip(kind, 1)?,
                        }
                    }
                }
                _ => thrift.skip(kind, 0)?,
            }
        }
        if details.is_some() {
            page.lacks_details = true;
            return Some(page);
        }
        page.header = &bytes[..bytes.len() - thrift.0.len()];
        (page.body, *bytes) = thrift.0.split_at_checked(size?)?;
        Some(page)
    }

    pub(super) fn fails_its_checksum(&self) -> bool {
        (self.checksum).is_some_and(|checksum| checksum != crc32fast::hash(self.body))
    }

    /// For a page that the Parquet library wrote, which has no checksum, and a later field.
    pub(crate) fn write_with_checksum(&self, out: &mut Vec<u8>) -> Option<()> {
        let (before, after) = self.header.split_at(self.checksum_place);
        // A field's first byte says how far its number is from the one before it.
        const ONE_FURTHER: u8 = 1 << 4;
        let (next, rest) = after.split_first()?;
        if *next < 2 * ONE_FURTHER {
            return None;
        }
        out.extend_from_slice(before);
        out.push(ONE_FURTHER | I32);
        let checksum = crc32fast::hash(self.body) as i32;
        // Thrift encodes an integer as Avro does.
        out.extend(Output::default().long(checksum.into()).as_bytes());
        out.push(next - ONE_FURTHER);
        out.extend_from_slice(rest);
        out.extend_from_slice(self.body);
        Some(())
    }
}
