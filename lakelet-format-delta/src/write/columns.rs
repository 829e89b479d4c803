//! A table's columns with all that a write must heed: NOT NULL, lengths, physical names and ids.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use delta_kernel::table_features::ColumnMappingMode;
use deltalake::kernel::{DataType as DeltaType, StructField};
use lakelet_core::types::map_of;
use lakelet_core::{Error, Result};

use crate::schema::{arrow_type, with_limits};
use crate::snapshot::Snapshot;

pub(super) fn logical(table: &Snapshot) -> Result<Schema> {
    let mut read = table.schema.arrow.fields().iter();
    if let Some(column) = read.find(|column| column.data_type().is_null()) {
        let problem = format!("the type of column `{}` cannot be written", column.name());
        return Err(Error::unsupported(problem));
    }
    let fields = table.schema.fields().map(logical_field);
    Ok(Schema::new(fields.collect::<Result<Vec<_>>>()?))
}

/// The columns of data files, each with its position in the table.
pub(super) fn stored(table: &Snapshot) -> Result<Vec<(usize, Field)>> {
    let mode = table.kernel.table_configuration().column_mapping_mode();
    (table.schema.fields().enumerate())
        .filter(|(position, _)| !table.schema.partition_columns.contains(position))
        .map(|(position, column)| Ok((position, field(column, mode)?)))
        .collect()
}

pub(crate) fn logical_field(column: &StructField) -> Result<Field> {
    field(column, ColumnMappingMode::None)
}

fn field(column: &StructField, mode: ColumnMappingMode) -> Result<Field> {
    let field = part(column.physical_name(mode), column.data_type(), mode)?;
    let mut field = with_limits(field, column).with_nullable(column.is_nullable());
    if mode != ColumnMappingMode::None
        && let Some(id) = column.column_mapping_id()
    {
        (field.metadata_mut()).insert(PARQUET_FIELD_ID_META_KEY.into(), id.to_string());
    }
    Ok(field)
}

fn part(name: &str, of: &DeltaType, mode: ColumnMappingMode) -> Result<Field> {
    let data_type = match of {
        DeltaType::Array(array) => {
            let element = part("element", array.element_type(), mode)?;
            DataType::List(Arc::new(element.with_nullable(array.contains_null())))
        }
        DeltaType::Map(map) => {
            let key = part("key", map.key_type(), mode)?;
            let value = part("value", map.value_type(), mode)?;
            map_of(key, value.with_nullable(map.value_contains_null()))
        }
        DeltaType::Struct(members) => {
            let members = members.fields().map(|member| field(member, mode));
            DataType::Struct(members.collect::<Result<_>>()?)
        }
        plain => arrow_type(plain).map_err(Error::unsupported)?,
    };
    Ok(Field::new(name, data_type, true))
}
