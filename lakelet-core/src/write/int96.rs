//! Writes timestamps as INT96, which the Parquet library's Arrow writer cannot.
//!
//! The pages of an INT96 column are those of a column of 12-byte strings. So the timestamps pass
//! through the writer disguised as such, and the footer then reveals what they are.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray};
use datafusion::arrow::datatypes::{DataType, Field, TimeUnit, TimestampMicrosecondType};
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use crate::Result;
use crate::arrays::map_children;
use crate::types::rewrite;

const WIDTH: i32 = 12;
const MICROS_PER_DAY: i64 = 86_400_000_000;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

pub(super) fn disguised_field(field: &Field) -> Field {
    rewrite(field, &mut |field| match field.data_type() {
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            field.with_data_type(DataType::FixedSizeBinary(WIDTH))
        }
        _ => field,
    })
}

/// The values in the type of their [`disguised_field`].
pub(super) fn disguised(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type() == to {
        return Ok(Arc::clone(values));
    }
    if let Some(times) = values.as_primitive_opt::<TimestampMicrosecondType>() {
        let mut bytes = Vec::with_capacity(times.len() * WIDTH as usize);
        for micros in times.values() {
            bytes.extend((micros.rem_euclid(MICROS_PER_DAY) * 1000).to_le_bytes());
            let day = micros.div_euclid(MICROS_PER_DAY) + JULIAN_DAY_OF_1970;
            bytes.extend((day as i32).to_le_bytes());
        }
        let nulls = times.nulls().cloned();
        let disguised = FixedSizeBinaryArray::try_new(WIDTH, bytes.into(), nulls)?;
        return Ok(Arc::new(disguised));
    }
    map_children(values, to, disguised)
}

pub(super) fn revealed_schema(disguised: &SchemaDescriptor) -> Result<SchemaDescriptor> {
    revealed(&disguised.root_schema_ptr()).map(SchemaDescriptor::new)
}

fn revealed(node: &TypePtr) -> Result<TypePtr> {
    Ok(Arc::new(match node.as_ref() {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(revealed).collect::<Result<_>>()?,
        },
        // A decimal may have the same width.
        Type::PrimitiveType {
            basic_info,
            type_length: WIDTH,
            ..
        } if basic_info.logical_type_ref().is_none() => {
            Type::primitive_type_builder(basic_info.name(), PhysicalType::INT96)
                .with_repetition(basic_info.repetition())
                .build()?
        }
        other => other.clone(),
    }))
}

/// If the column is INT96, says so, and drops the statistics, which are those of strings.
pub(super) fn reveal(chunk: &mut ColumnCloseResult, column: ColumnDescPtr) -> Result<()> {
    if column.physical_type() == PhysicalType::INT96 {
        let written = &chunk.metadata;
        chunk.metadata = ColumnChunkMetaData::builder(column)
            .set_compression(written.compression())
            .set_encodings_mask(*written.encodings_mask())
            .set_total_compressed_size(written.compressed_size())
            .set_total_uncompressed_size(written.uncompressed_size())
            .set_num_values(written.num_values())
            .set_data_page_offset(written.data_page_offset())
            .set_dictionary_page_offset(written.dictionary_page_offset())
            .build()?;
        chunk.column_index = None;
    }
    Ok(())
}
