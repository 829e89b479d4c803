//! The size of a batch. Arrow counts the whole of every buffer of which it has a slice.

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, MutableArrayData, RecordBatch, make_array,
};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use std::sync::Arc;

use crate::Result;
use crate::arrays::batch_of;

/// A reader's batch of wide rows ends at about this size.
const BATCH_BYTES: usize = 8 << 20;

/// A copy would save too little to be worth its time.
const HARMLESS_WASTE: usize = 64 << 10;

/// How many rows a reader should give at a time, if so many `rows` take so many `bytes`.
pub fn rows_per_batch(batch_size: usize, rows: usize, bytes: usize) -> usize {
    let bytes_per_row = bytes / rows.max(1);
    (BATCH_BYTES / bytes_per_row.max(1)).min(batch_size).max(1)
}

/// What its own rows take.
pub fn used_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|array| used_by(array)).sum()
}

fn used_by(array: &dyn Array) -> usize {
    const VIEW_BYTES: usize = 16;
    let of_items = |items: &dyn Array, offsets: &[i32]| {
        let start = offsets[0] as usize;
        let end = offsets[offsets.len() - 1] as usize;
        size_of_val(offsets) + used_by(&items.slice(start, end - start))
    };
    let views = array.len() * VIEW_BYTES;
    match array.data_type() {
        DataType::Utf8View => views + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => views + array.as_binary_view().total_buffer_bytes_used(),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            of_items(lists.values(), lists.value_offsets())
        }
        DataType::Map(..) => of_items(array.as_map().entries(), array.as_map().value_offsets()),
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter();
            fields.map(|field| used_by(field)).sum()
        }
        _ => (array.to_data().get_slice_memory_size())
            .unwrap_or_else(|_| array.get_buffer_memory_size()),
    }
}

/// The same rows, in buffers of their own if they would keep much larger ones alive.
pub fn compacted(batch: RecordBatch) -> Result<RecordBatch> {
    let held = get_record_batch_memory_size(&batch);
    if held <= HARMLESS_WASTE || held <= 2 * used_bytes(&batch) + HARMLESS_WASTE {
        return Ok(batch);
    }
    let columns = batch.columns().iter().map(|array| {
        if array.get_buffer_memory_size() <= 2 * used_by(array) {
            return Ok(Arc::clone(array));
        }
        copied(array)
    });
    let columns = columns.collect::<Result<_>>()?;
    batch_of(batch.schema_ref(), columns, batch.num_rows())
}

fn copied(array: &ArrayRef) -> Result<ArrayRef> {
    let data = array.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, data.len());
    copy.extend(0, 0, data.len());
    with_own_text(&make_array(copy.freeze()))
}

/// A copy of a view still points into the buffers of the original.
fn with_own_text(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        nested @ (DataType::List(_) | DataType::Map(..) | DataType::Struct(_)) => {
            crate::arrays::map_children(array, nested, |child, _| with_own_text(child))?
        }
        _ => Arc::clone(array),
    })
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::{Int64Array, ListArray, StringViewArray};
    use datafusion::arrow::buffer::OffsetBuffer;
    use datafusion::arrow::datatypes::Field;

    use super::*;

    #[test]
    fn a_slice_is_charged_for_its_own_rows() -> Result<()> {
        const ROWS: usize = 20_000;
        let texts = (0..ROWS).map(|row| format!("a text too long for its view: {row}"));
        let texts: ArrayRef = Arc::new(StringViewArray::from_iter_values(texts));
        let item = Arc::new(Field::new_list_field(DataType::Utf8View, true));
        let offsets = OffsetBuffer::from_lengths(vec![1; ROWS]);
        let lists = Arc::new(ListArray::new(item, offsets, Arc::clone(&texts), None));
        let numbers = Arc::new(Int64Array::from_iter_values(0..ROWS as i64));
        for column in [texts, lists, numbers] {
            let slice = RecordBatch::try_from_iter([("c", column)])?.slice(500, 10);
            assert!(used_bytes(&slice) < 1_000);
            let compact = compacted(slice.clone())?;
            assert_eq!(compact, slice);
            assert!(get_record_batch_memory_size(&compact) < 2_000);
        }
        Ok(())
    }
}
