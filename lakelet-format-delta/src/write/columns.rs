//! A table's columns with all that a write must heed: NOT NULL, lengths, physical names and ids.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use delta_kernel::table_features::ColumnMappingMode;
use deltalake::kernel::{DataType as DeltaType, MetadataValue, StructField};
use lakelet_core::types::{TextLimit, children, declared_field, map_of};
use lakelet_core::{Error, Result};

use crate::schema::arrow_type;
use crate::snapshot::Snapshot;

/// Where Spark notes the type of a column that holds CHAR(n) or VARCHAR(n).
pub(crate) const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

pub(super) fn logical(table: &Snapshot) -> Result<Schema> {
    let mut read = table.schema.arrow.fields().iter();
    if let Some(column) = read.find(|column| column.data_type().is_null()) {
        let problem = format!("the type of column `{}` cannot be written", column.name());
        return Err(Error::unsupported(problem));
    }
    let schema = table.kernel.schema();
    Ok(Schema::new(
        schema
            .fields()
            .map(logical_field)
            .collect::<Result<Vec<_>>>()?,
    ))
}

/// The columns of data files, each with its position in the table.
pub(super) fn stored(table: &Snapshot) -> Result<Vec<(usize, Field)>> {
    let (schema, mode) = (
        table.kernel.schema(),
        table.kernel.table_configuration().column_mapping_mode(),
    );
    let columns = schema.fields().enumerate();
    let columns =
        columns.filter(|(position, _)| !table.schema.partition_columns.contains(position));
    columns
        .map(|(position, column)| Ok((position, field(column, mode)?)))
        .collect()
}

pub(crate) fn logical_field(column: &StructField) -> Result<Field> {
    field(column, ColumnMappingMode::None)
}

fn field(column: &StructField, mode: ColumnMappingMode) -> Result<Field> {
    let declared = match column.metadata.get(DECLARED_TYPE) {
        Some(MetadataValue::String(hive_type)) => declared_field("", hive_type).ok(),
        _ => None,
    };
    let field = part(
        column.physical_name(mode),
        column.data_type(),
        declared.as_ref(),
        mode,
    )?;
    let mut field = field.with_nullable(column.is_nullable());
    if let Some(id) = column
        .column_mapping_id()
        .filter(|_| mode != ColumnMappingMode::None)
    {
        (field.metadata_mut()).insert(PARQUET_FIELD_ID_META_KEY.into(), id.to_string());
    }
    Ok(field)
}

/// `declared` is the same part of the type that Spark noted, if it did.
fn part(
    name: &str,
    of: &DeltaType,
    declared: Option<&Field>,
    mode: ColumnMappingMode,
) -> Result<Field> {
    let inner = |index: usize, name, of| {
        part(
            name,
            of,
            declared
                .and_then(|it| children(it.data_type()).get(index))
                .map(AsRef::as_ref),
            mode,
        )
    };
    let data_type = match of {
        DeltaType::Array(array) => {
            let element = inner(0, "element", array.element_type())?;
            DataType::List(Arc::new(element.with_nullable(array.contains_null())))
        }
        DeltaType::Map(map) => {
            let value =
                inner(1, "value", map.value_type())?.with_nullable(map.value_contains_null());
            map_of(inner(0, "key", map.key_type())?, value)
        }
        DeltaType::Struct(members) => DataType::Struct(
            members
                .fields()
                .map(|it| field(it, mode))
                .collect::<Result<_>>()?,
        ),
        plain => arrow_type(plain).map_err(Error::unsupported)?,
    };
    let field = Field::new(name, data_type, true);
    Ok(match declared.and_then(TextLimit::of) {
        Some(limit) => limit.on(field),
        None => field,
    })
}
