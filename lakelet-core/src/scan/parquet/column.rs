//! A column chunk that is not nested. Only the pages and the values of wanted rows are decoded.
//!
//! Arrow's reader decodes scattered rows no faster than all of them, and hides the dictionary. This
//! one lets a filter that passes few rows save nearly all the work on the other columns.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, NullBufferBuilder, UInt32Array, new_empty_array, new_null_array,
};
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;

use super::compression::Pages;
use super::hybrid::SHORT_RUN;
use super::page::{DataPage, Values};
use super::plain::{Layout, Plain};
use super::selection::{Positions, Selection};
use crate::Result;
use crate::scan::file_bytes::cut_short;

pub(super) struct FlatColumn {
    reader: Pages,
    data_type: DataType,
    layout: Layout,
    is_optional: bool,
    rows: u32,
    /// The first row of the page that the reader is at.
    next_row: u32,
    pages: VecDeque<DataPage>,
    dictionary: Option<Plain>,
    decoded_dictionary: Option<ArrayRef>,
}

impl FlatColumn {
    /// How the chunk's values are stored, if it can be read here.
    pub(super) fn layout(chunk: &ColumnChunkMetaData, read_as: &DataType) -> Option<Layout> {
        use Encoding::*;
        #[expect(deprecated, reason = "Java lists it for levels that a column lacks")]
        const KNOWN: [Encoding; 5] = [PLAIN, PLAIN_DICTIONARY, RLE_DICTIONARY, RLE, BIT_PACKED];
        let is_known = |encoding| KNOWN.contains(&encoding);
        let column = chunk.column_descr();
        let is_flat = column.max_rep_level() == 0 && column.path().parts().len() == 1;
        let lists_values = chunk.encodings().any(|used| is_known(used) && used != RLE);
        Layout::of(column, read_as)
            .filter(|_| is_flat && lists_values && chunk.encodings().all(is_known))
    }

    pub(super) fn new(
        reader: Pages,
        chunk: &ColumnChunkMetaData,
        rows: u32,
        layout: Layout,
        data_type: DataType,
    ) -> Self {
        Self {
            reader,
            data_type,
            layout,
            is_optional: chunk.column_descr().max_def_level() > 0,
            rows,
            next_row: 0,
            pages: VecDeque::new(),
            dictionary: None,
            decoded_dictionary: None,
        }
    }

    /// No row before this one will be asked for again.
    pub(super) fn advance_to(&mut self, row: u32) {
        self.pages.retain(|page| page.rows.end > row);
    }

    /// Until the next [`Self::advance_to`], later reads must be of rows among these.
    pub(super) fn read(&mut self, rows: &Selection) -> Result<ArrayRef> {
        if let Some(keys) = self.keys(rows)? {
            return self.look_up(&keys);
        }
        let mut parts = Vec::new();
        for index in 0..self.pages.len() {
            let page = &self.pages[index];
            let wanted = rows.within(&page.rows);
            match &page.values {
                _ if wanted.is_empty() => {}
                Values::Plain(values) => {
                    let mut nulls = NullBufferBuilder::new(wanted.len());
                    parts.push(page.locate(&wanted, &mut nulls, |positions, nulls| {
                        values.read(positions, nulls.finish(), &self.data_type)
                    })?);
                }
                _ => {
                    let keys = self.keys_of([page], rows)?;
                    parts.push(self.look_up(&keys)?);
                }
            }
        }
        Ok(match parts.as_slice() {
            [] => new_empty_array(&self.data_type),
            [only] => Arc::clone(only),
            _ => concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?,
        })
    }

    /// The positions in the dictionary of these rows' values, if they all have one.
    pub(super) fn keys(&mut self, rows: &Selection) -> Result<Option<UInt32Array>> {
        if !self.has_keys(rows)? {
            return Ok(None);
        }
        self.keys_of(&self.pages, rows).map(Some)
    }

    /// How many values the dictionary has, as far as the pages read so far show.
    pub(super) fn dictionary_size(&self) -> usize {
        self.dictionary.as_ref().map_or(0, |all| all.count as usize)
    }

    pub(super) fn dictionary(&mut self) -> Result<ArrayRef> {
        let decoded = match (self.decoded_dictionary.take(), &self.dictionary) {
            (Some(decoded), _) => decoded,
            (None, Some(all)) => {
                all.read(&Positions::Range(0..all.count), None, &self.data_type)?
            }
            (None, None) => return Ok(new_empty_array(&self.data_type)),
        };
        Ok(Arc::clone(self.decoded_dictionary.insert(decoded)))
    }

    pub(super) fn has_keys(&mut self, rows: &Selection) -> Result<bool> {
        self.load(rows)?;
        let is_plain = |page: &DataPage| matches!(page.values, Values::Plain(_));
        Ok(!self.pages.iter().any(is_plain))
    }

    fn look_up(&mut self, keys: &UInt32Array) -> Result<ArrayRef> {
        match &self.dictionary {
            _ if keys.null_count() == keys.len() => Ok(new_null_array(&self.data_type, keys.len())),
            Some(numbers) if self.layout != Layout::Text => {
                let positions = Positions::listed(keys.values());
                numbers.read(&positions, keys.nulls().cloned(), &self.data_type)
            }
            // Text is checked once for the whole dictionary, not once for each row.
            _ => Ok(take(&self.dictionary()?, keys, None)?),
        }
    }

    fn keys_of<'a>(
        &self,
        pages: impl IntoIterator<Item = &'a DataPage>,
        rows: &Selection,
    ) -> Result<UInt32Array> {
        let mut keys = Vec::with_capacity(rows.len() + SHORT_RUN);
        let mut nulls = NullBufferBuilder::new(rows.len());
        for page in pages {
            let wanted = rows.within(&page.rows);
            let start = keys.len();
            match &page.values {
                _ if wanted.is_empty() => {}
                Values::Keys(all) => {
                    page.locate(&wanted, &mut nulls, |at, _| all.read(at, &mut keys));
                    if !are_below(&keys[start..], self.dictionary_size() as u32) {
                        return Err(cut_short());
                    }
                }
                _ => {
                    keys.resize(start + wanted.len(), 0);
                    nulls.append_n_nulls(wanted.len());
                }
            }
        }
        Ok(UInt32Array::new(keys.into(), nulls.finish()))
    }

    /// Decompresses the pages that hold these rows, and skips those between them.
    fn load(&mut self, rows: &Selection) -> Result<()> {
        while self.next_row < rows.end() {
            let next = self.reader.stored.peek_next_page()?.ok_or_else(cut_short)?;
            if next.is_dict {
                self.load_dictionary()?;
                continue;
            }
            let count = next.num_levels.or(next.num_rows);
            let end = count.and_then(|count| self.next_row.checked_add(count.try_into().ok()?));
            let page_rows =
                self.next_row..end.filter(|end| *end <= self.rows).ok_or_else(cut_short)?;
            self.next_row = page_rows.end;
            if rows.within(&page_rows).is_empty() {
                self.reader.stored.skip_next_page()?;
                continue;
            }
            let page = self.reader.next_page()?;
            let page = DataPage::new(&page, page_rows, self.layout, self.is_optional)?;
            self.pages.push_back(page);
        }
        Ok(())
    }

    fn load_dictionary(&mut self) -> Result<()> {
        let page = self.reader.next_page()?;
        if !page.is_dictionary_page() || self.dictionary.is_some() {
            return Err(cut_short());
        }
        let values = Plain::new(page.buffer().clone(), self.layout, page.num_values())?;
        self.dictionary = Some(values);
        Ok(())
    }
}

/// By the signs of differences, since that is vectorised on any processor. The limit has 31 bits.
fn are_below(keys: &[u32], limit: u32) -> bool {
    let last = limit.wrapping_sub(1);
    let signs = (keys.iter()).fold(0, |signs, key| signs | key | last.wrapping_sub(*key));
    signs.cast_signed() >= 0
}
