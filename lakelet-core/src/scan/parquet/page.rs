//! One data page of a column that is not nested, readable at any row, for [`super::column`].

use std::ops::Range;

use bytes::Bytes;
use datafusion::arrow::array::NullBufferBuilder;
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::column::page::Page;

use super::hybrid::{self, Hybrid, window};
use super::plain::{Layout, Plain};
use super::selection::Positions;
use super::validity::Validity;
use crate::scan::file_bytes::{cut_short, split_front};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct DataPage {
    /// Within the row group.
    pub(super) rows: Range<u32>,
    pub(super) values: Values,
    validity: Option<Validity>,
}

/// NULLs have none.
#[derive(Debug)]
pub(super) enum Values {
    Absent,
    Plain(Plain),
    /// Positions in the column's dictionary.
    Keys(Hybrid),
}

impl DataPage {
    pub(super) fn new(
        page: &Page,
        rows: Range<u32>,
        layout: Layout,
        is_optional: bool,
    ) -> Result<Self> {
        let mut count = rows.end - rows.start;
        if page.num_values() != count {
            return Err(cut_short());
        }
        let mut bytes = page.buffer().clone();
        let present = take_levels(page, &mut bytes, is_optional)?;
        let validity = present
            .map(Validity::new)
            .filter(|validity| validity.values < count);
        count = validity.as_ref().map_or(count, |validity| validity.values);

        let values = match page.encoding() {
            _ if count == 0 => Values::Absent,
            Encoding::PLAIN => Values::Plain(Plain::new(bytes, layout, count)?),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let width = take(&mut bytes, 1)?[0];
                Values::Keys(Hybrid::new(bytes, width, count)?)
            }
            Encoding::RLE if layout == Layout::Bits => {
                let bits = hybrid::bits(&take_with_length(&mut bytes)?, count)?;
                let bits = bits.unwrap_or_else(|| BooleanBuffer::new_set(count as usize));
                Values::Plain(Plain::new(bits.values().to_vec().into(), layout, count)?)
            }
            other => return Err(unlisted(other)),
        };
        Ok(Self {
            rows,
            values,
            validity,
        })
    }

    /// Notes which of these rows of the page are NULL, then calls `read` with the positions of their
    /// values. A NULL gets the position of a neighbour.
    pub(super) fn locate<T>(
        &self,
        rows: &Positions<'_>,
        nulls: &mut NullBufferBuilder,
        read: impl FnOnce(&Positions<'_>, &mut NullBufferBuilder) -> T,
    ) -> T {
        let Some(validity) = &self.validity else {
            nulls.append_n_non_nulls(rows.len());
            return read(rows, nulls);
        };
        let (present, positions) = validity.locate(rows);
        nulls.append_buffer(&NullBuffer::new(present));
        read(&Positions::listed(&positions), nulls)
    }
}

/// Takes the levels off the front of a page, and gives the rows that have a value, if not all have.
fn take_levels(page: &Page, bytes: &mut Bytes, is_optional: bool) -> Result<Option<BooleanBuffer>> {
    let rows = page.num_values();
    let levels = match page {
        Page::DataPageV2 {
            rep_levels_byte_len,
            def_levels_byte_len,
            ..
        } => {
            take(bytes, *rep_levels_byte_len as usize)?;
            take(bytes, *def_levels_byte_len as usize)?
        }
        Page::DataPage { .. } if !is_optional => return Ok(None),
        Page::DataPage {
            def_level_encoding: encoding,
            ..
        } => {
            if *encoding != Encoding::RLE {
                return Err(unlisted(*encoding));
            }
            take_with_length(bytes)?
        }
        Page::DictionaryPage { .. } => return Err(cut_short()),
    };
    if !is_optional {
        return Ok(None);
    }
    hybrid::bits(&levels, rows)
}

fn take(bytes: &mut Bytes, length: usize) -> Result<Bytes> {
    split_front(bytes, length).ok_or_else(cut_short)
}

fn take_with_length(bytes: &mut Bytes) -> Result<Bytes> {
    let length = u32::from_le_bytes(window(&take(bytes, 4)?, 0));
    take(bytes, length as usize)
}

fn unlisted(encoding: Encoding) -> Error {
    Error::corrupt(format!(
        "a page has the encoding {encoding}, which the file's footer does not list"
    ))
}
