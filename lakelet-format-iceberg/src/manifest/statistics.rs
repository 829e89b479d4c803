//! The null counts and bounds of a manifest's files. They are most of a manifest, so they are kept
//! compactly, in one array for each column, and decoded only for the columns that a query uses.

use std::collections::BTreeMap;

use datafusion::arrow::array::{
    Array, ArrayBuilder, LargeBinaryArray, LargeBinaryBuilder, UInt64Array, UInt64Builder,
};
use lakelet_core::Result;

use crate::avro::Value;

/// Each map is by field id. An array ends at the last file that has a value for it.
#[derive(Debug)]
pub(crate) struct Statistics {
    nulls: BTreeMap<i32, UInt64Array>,
    lower: BTreeMap<i32, LargeBinaryArray>,
    upper: BTreeMap<i32, LargeBinaryArray>,
}

/// What is known of one column in one file.
pub(crate) struct ColumnStatistics<'a> {
    pub(crate) nulls: Option<u64>,
    pub(crate) lower: Option<&'a [u8]>,
    pub(crate) upper: Option<&'a [u8]>,
}

impl Statistics {
    pub(super) fn get(&self, file: usize, field_id: i32) -> ColumnStatistics<'_> {
        fn known<A: Array>(arrays: &BTreeMap<i32, A>, file: usize, id: i32) -> Option<&A> {
            (arrays.get(&id)).filter(|array| file < array.len() && array.is_valid(file))
        }
        ColumnStatistics {
            nulls: known(&self.nulls, file, field_id).map(|array| array.value(file)),
            lower: known(&self.lower, file, field_id).map(|array| array.value(file)),
            upper: known(&self.upper, file, field_id).map(|array| array.value(file)),
        }
    }

    pub(super) fn memory_size(&self) -> usize {
        let bounds = self.lower.values().chain(self.upper.values());
        (self.nulls.values().map(Array::get_array_memory_size))
            .chain(bounds.map(Array::get_array_memory_size))
            .sum()
    }
}

#[derive(Default)]
pub(super) struct StatisticsBuilder {
    nulls: BTreeMap<i32, UInt64Builder>,
    lower: BTreeMap<i32, LargeBinaryBuilder>,
    upper: BTreeMap<i32, LargeBinaryBuilder>,
}

impl StatisticsBuilder {
    /// Files must come in order.
    pub(super) fn of(&mut self, file: usize) -> FileStatistics<'_> {
        FileStatistics { all: self, file }
    }

    pub(super) fn finish(self) -> Statistics {
        // A copy leaves the builders' spare capacity behind.
        fn finish<B, A>(builders: BTreeMap<i32, B>, copy: fn(&B) -> A) -> BTreeMap<i32, A> {
            BTreeMap::from_iter(builders.iter().map(|(id, builder)| (*id, copy(builder))))
        }
        Statistics {
            nulls: finish(self.nulls, UInt64Builder::finish_cloned),
            lower: finish(self.lower, LargeBinaryBuilder::finish_cloned),
            upper: finish(self.upper, LargeBinaryBuilder::finish_cloned),
        }
    }
}

/// Takes the statistics of one file.
pub(super) struct FileStatistics<'a> {
    all: &'a mut StatisticsBuilder,
    file: usize,
}

impl FileStatistics<'_> {
    pub(super) fn read_null_counts(&mut self, map: &mut Value<'_, '_>) -> Result<()> {
        for_each_pair(map, |id, value| {
            let empty = || UInt64Builder::with_capacity(0);
            let counts = self.all.nulls.entry(id).or_insert_with(empty);
            if let Some(gap) = self.file.checked_sub(counts.len()) {
                counts.extend(std::iter::repeat_n(None, gap));
                counts.append_option(value.count()?);
            }
            Ok(())
        })
    }

    pub(super) fn read_lower_bounds(&mut self, map: &mut Value<'_, '_>) -> Result<()> {
        read_bounds(&mut self.all.lower, self.file, map)
    }

    pub(super) fn read_upper_bounds(&mut self, map: &mut Value<'_, '_>) -> Result<()> {
        read_bounds(&mut self.all.upper, self.file, map)
    }
}

fn read_bounds(
    builders: &mut BTreeMap<i32, LargeBinaryBuilder>,
    file: usize,
    map: &mut Value<'_, '_>,
) -> Result<()> {
    for_each_pair(map, |id, value| {
        let empty = || LargeBinaryBuilder::with_capacity(0, 0);
        let bounds = builders.entry(id).or_insert_with(empty);
        if let Some(gap) = file.checked_sub(bounds.len()) {
            (0..gap).for_each(|_| bounds.append_null());
            bounds.append_value(value.bytes()?);
        }
        Ok(())
    })
}

/// Avro's own maps have only text keys, so these are arrays of records.
fn for_each_pair(
    map: &mut Value<'_, '_>,
    mut visit: impl FnMut(i32, &mut Value<'_, '_>) -> Result<()>,
) -> Result<()> {
    map.items(|pair| {
        let mut key = None;
        pair.fields(|name, value| match (name, key) {
            ("key", _) => value.number().map(|id| key = Some(id)),
            ("value", Some(id)) => visit(id, value),
            _ => Ok(()),
        })
    })
}
