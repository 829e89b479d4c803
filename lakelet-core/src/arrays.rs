//! Puts Arrow's arrays and batches together.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, ListArray, MapArray, RecordBatch,
    RecordBatchOptions, StructArray, make_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::arrow::row::{RowConverter, SortField};

use crate::Result;

/// It has so many rows even if it has no columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?;
    Ok(batch)
}

/// The same rows, with one more column at the end.
pub fn with_column(rows: &RecordBatch, name: &str, values: ArrayRef) -> Result<RecordBatch> {
    let field = Arc::new(Field::new(name, values.data_type().clone(), true));
    let fields = rows.schema_ref().fields().iter().cloned().chain([field]);
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    batch_of(
        &schema,
        [rows.columns(), &[values]].concat(),
        rows.num_rows(),
    )
}

pub(crate) fn struct_of(
    fields: &[FieldRef],
    columns: Vec<ArrayRef>,
    nulls: Option<&NullBuffer>,
    rows: usize,
) -> Result<StructArray> {
    let structs = StructArray::try_new_with_length(fields.into(), columns, nulls.cloned(), rows)?;
    Ok(structs)
}

pub(crate) fn list_of(
    element: &FieldRef,
    offsets: &OffsetBuffer<i32>,
    items: ArrayRef,
    nulls: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let lists = ListArray::try_new(Arc::clone(element), offsets.clone(), items, nulls.cloned())?;
    Ok(Arc::new(lists))
}

pub(crate) fn map_of(
    entry: &FieldRef,
    is_sorted: bool,
    offsets: &OffsetBuffer<i32>,
    entries: StructArray,
    nulls: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let entry = Arc::clone(entry);
    let maps = MapArray::try_new(entry, offsets.clone(), entries, nulls.cloned(), is_sorted)?;
    Ok(Arc::new(maps))
}

/// A field of a struct, which is NULL wherever the struct is.
pub fn masked(structs: &StructArray, position: usize) -> Result<ArrayRef> {
    let values = structs.column(position);
    if structs.null_count() == 0 || values.data_type().is_null() {
        return Ok(Arc::clone(values));
    }
    Ok(nullif(values, &is_null(structs)?)?)
}

/// Nested values as the type `to`. `change` is given each child, and the type that `to` has for it.
pub(crate) fn map_children(
    values: &ArrayRef,
    to: &DataType,
    mut change: impl FnMut(&ArrayRef, &DataType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let data = values.to_data();
    let mut children = Vec::new();
    for (position, child) in data.child_data().iter().enumerate() {
        let wanted = match to {
            DataType::Struct(fields) if position < fields.len() => fields[position].data_type(),
            DataType::List(field) | DataType::Map(field, _) => field.data_type(),
            _ => child.data_type(),
        };
        children.push(change(&make_array(child.clone()), wanted)?.to_data());
    }
    let changed = data.into_builder().data_type(to.clone());
    Ok(make_array(changed.child_data(children).build()?))
}

/// The same bits, as another type.
pub(crate) fn retyped(values: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let data = values.to_data().into_builder().data_type(to.clone());
    Ok(make_array(data.build()?))
}

/// Changes each value, and what lies under each NULL.
pub(crate) fn unary<From: ArrowPrimitiveType, To: ArrowPrimitiveType>(
    values: &ArrayRef,
    change: impl Fn(From::Native) -> To::Native,
) -> ArrayRef {
    Arc::new(values.as_primitive::<From>().unary::<_, To>(change))
}

/// For keys whose columns have these types.
pub(crate) fn row_converter<'a>(types: impl Iterator<Item = &'a DataType>) -> Result<RowConverter> {
    let fields = types.cloned().map(SortField::new).collect();
    Ok(RowConverter::new(fields)?)
}
