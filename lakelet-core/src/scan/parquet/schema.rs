//! The Arrow types of a Parquet file's columns.
//!
//! They follow Parquet's own types, as in Hive and Spark, and not the Arrow schema that some writers
//! leave in the footer. Arrow's reader fails on text that is not UTF-8, so it is given text as bytes.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::basic::{ConvertedType, Type as PhysicalType};
use datafusion::parquet::file::metadata::FileMetaData;
use datafusion::parquet::schema::types::{Type, TypePtr};

use crate::arrays::map_children;
use crate::scan::conversion::checked_cast;
use crate::scan::stored_types::Origin;
use crate::{Result, types};

pub(super) fn of_file(file: &FileMetaData) -> Result<Schema> {
    let descriptor = file.schema_descr();
    let mut noted = Vec::new();
    if let Ok(schema) = parquet_to_arrow_schema(descriptor, file.key_value_metadata()) {
        with_leaves(&schema, |leaf| {
            noted.push(leaf.data_type().clone());
            leaf
        });
    }
    let mut noted = noted.into_iter();
    let mut physical = descriptor.columns().iter().map(|leaf| leaf.physical_type());
    let schema = with_leaves(&parquet_to_arrow_schema(descriptor, None)?, |leaf| {
        let leaf = match noted.next() {
            // Arrow has times that Parquet lacks, such as in seconds, and stores those as bare integers.
            Some(time) if leaf.data_type().is_integer() && is_time(&time) => {
                leaf.with_data_type(time)
            }
            _ => leaf,
        };
        match physical.next() {
            // As nanoseconds, INT96 overflows outside the years 1677 to 2262.
            Some(PhysicalType::INT96) => {
                leaf.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, None))
            }
            _ if is_time(leaf.data_type()) => Origin::Integers.mark(leaf),
            _ => leaf,
        }
    });
    let with_view = |field: Field| match field.data_type() {
        DataType::Utf8 => field.with_data_type(DataType::Utf8View),
        _ => field,
    };
    let fields = schema.fields().iter().map(|field| field.as_ref().clone());
    Ok(Schema::new(Fields::from_iter(fields.map(with_view))))
}

fn is_time(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Date32 | Date64 | Time32(_) | Time64(_) | Timestamp(..)
    )
}

fn with_leaves(schema: &Schema, mut change: impl FnMut(Field) -> Field) -> Schema {
    let mut change = |field: Field| {
        if field.data_type().is_nested() {
            field
        } else {
            change(field)
        }
    };
    let fields = schema.fields().iter();
    let fields = fields.map(|field| types::rewrite(field, &mut change));
    Schema::new(Fields::from_iter(fields))
}

pub(super) fn with_text_as_bytes(schema: &Schema) -> Schema {
    with_leaves(schema, |leaf| match leaf.data_type() {
        DataType::Utf8 => leaf.with_data_type(DataType::Binary),
        DataType::Utf8View => leaf.with_data_type(DataType::BinaryView),
        _ => leaf,
    })
}

/// Arrow's reader goes by these annotations, whatever type it is asked for.
pub(super) fn without_text_annotations(node: &TypePtr) -> Result<TypePtr> {
    let info = node.get_basic_info();
    Ok(match node.as_ref() {
        Type::GroupType { fields, .. } => Arc::new(Type::GroupType {
            basic_info: info.clone(),
            fields: (fields.iter().map(without_text_annotations)).collect::<Result<_>>()?,
        }),
        _ if info.converted_type() == ConvertedType::UTF8 => Arc::new(
            Type::primitive_type_builder(info.name(), PhysicalType::BYTE_ARRAY)
                .with_repetition(info.repetition())
                .with_id(info.has_id().then(|| info.id()))
                .build()?,
        ),
        _ => Arc::clone(node),
    })
}

/// Undoes [`with_text_as_bytes`] in the values of a column whose type is `to`.
pub(super) fn with_bytes_as_text(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match to {
        _ if values.data_type() == to => Ok(Arc::clone(values)),
        DataType::Struct(_) | DataType::List(_) | DataType::Map(..) => {
            map_children(values, to, with_bytes_as_text)
        }
        _ => checked_cast(values, to),
    }
}
