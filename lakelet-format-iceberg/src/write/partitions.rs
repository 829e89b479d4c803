//! Works out the partition of each row.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, LargeBinaryArray, RecordBatch, StringArray,
    new_null_array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use datafusion::common::ScalarValue;
use iceberg::spec::Transform;
use iceberg::transform::create_transform_function;
use lakelet_core::{Context, Error, Result};

use crate::literal::Literal;
use crate::partition::{PartitionSpec, periods_since_1970, result_type};
use crate::schema::{Field, Type};

/// The fields of the spec that new files are written under.
pub(super) struct Partitioner {
    pub(super) fields: Vec<BoundField>,
}

pub(super) struct BoundField {
    pub(super) id: i32,
    pub(super) name: String,
    pub(super) source_id: Option<i32>,
    pub(super) transform: Transform,
    /// The source's position in the table, unless the field is void.
    pub(super) column: Option<usize>,
    /// Of the partition values.
    pub(super) data_type: DataType,
    pub(super) is_uuid: bool,
}

impl Partitioner {
    pub(super) fn new(columns: &[Field], spec: &PartitionSpec) -> Result<Self> {
        let fields = spec.fields.iter().zip(1000..).map(|(field, usual_id)| {
            let column = columns.iter().position(|it| Some(it.id) == field.source_id);
            let source = column.map(|position| &columns[position]);
            let source_type = source.map(Field::to_arrow).transpose()?;
            let source_type = source_type.as_ref().map_or(&DataType::Int32, |it| it.data_type());
            let is_void = field.transform == Transform::Void;
            if !is_void && (column.is_none() || !can_transform(field.transform, source_type)) {
                return Err(Error::unsupported(format!(
                    "partition field `{}` cannot be written: its transform is unknown, or its source is no column",
                    field.name
                )));
            }
            let data_type = match is_void {
                true => source_type.clone(),
                false => result_type(field.transform, source_type),
            };
            let is_uuid = |it: &Field| matches!(&it.field_type, Type::Primitive(name) if name == "uuid");
            Ok(BoundField {
                id: field.field_id.unwrap_or(usual_id),
                name: field.name.clone(),
                source_id: field.source_id,
                transform: field.transform,
                column: column.filter(|_| !is_void),
                is_uuid: source.is_some_and(is_uuid),
                data_type,
            })
        });
        Ok(Self {
            fields: fields.collect::<Result<_>>()?,
        })
    }

    pub(super) fn identity_columns(&self) -> Vec<usize> {
        let fields = self
            .fields
            .iter()
            .filter(|it| it.transform == Transform::Identity);
        fields.filter_map(|field| field.column).collect()
    }

    pub(super) fn values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let values = |field: &BoundField| match field.column {
            Some(column) => transformed(field.transform, rows.column(column))
                .context(|| format!("a value does not fit partition field `{}`", field.name)),
            None => Ok(new_null_array(&field.data_type, rows.num_rows())),
        };
        self.fields.iter().map(values).collect()
    }
}

pub(crate) fn can_transform(transform: Transform, source: &DataType) -> bool {
    use DataType::*;
    match transform {
        Transform::Identity => !source.is_nested() && !source.is_null(),
        Transform::Bucket(1..=0x7fff_ffff) => {
            can_transform(Transform::Identity, source)
                && !source.is_floating()
                && *source != Boolean
        }
        Transform::Truncate(1..=0x7fff_ffff) => {
            matches!(source, Int32 | Int64 | Decimal128(..) | Utf8 | LargeBinary)
        }
        Transform::Year | Transform::Month | Transform::Day => {
            matches!(source, Date32 | Timestamp(..))
        }
        Transform::Hour => matches!(source, Timestamp(..)),
        _ => false,
    }
}

pub(super) fn literals(values: &[ScalarValue]) -> Result<Vec<Option<Literal>>> {
    let literal = |value: &ScalarValue| match Literal::of(value) {
        None if !value.is_null() => {
            Err(Error::internal(format!("{value:?} is no partition value")))
        }
        literal => Ok(literal),
    };
    values.iter().map(literal).collect()
}

/// Only the hash comes from the library, whose other transforms overflow.
fn transformed(transform: Transform, values: &ArrayRef) -> Result<ArrayRef> {
    match transform {
        Transform::Identity => Ok(Arc::clone(values)),
        Transform::Bucket(_) => create_transform_function(&transform)
            .and_then(|function| function.transform(Arc::clone(values)))
            .map_err(Error::invalid),
        Transform::Truncate(width) => truncated(values, width),
        _ => {
            let ticks = cast(values, &DataType::Int64)?;
            let periods: Int32Array = ticks.as_primitive::<Int64Type>().try_unary(|ticks| {
                let periods = periods_since_1970(transform, values.data_type(), ticks.into());
                periods
                    .and_then(|it| it.try_into().ok())
                    .ok_or_else(out_of_range)
            })?;
            Ok(Arc::new(periods))
        }
    }
}

fn truncated(values: &ArrayRef, width: u32) -> Result<ArrayRef> {
    let floor = |value: i128| value - value.rem_euclid(width.into());
    Ok(match values.data_type() {
        DataType::Int32 => Arc::new(
            values
                .as_primitive::<Int32Type>()
                .try_unary::<_, Int32Type, _>(|value| {
                    floor(value.into()).try_into().map_err(|_| out_of_range())
                })?,
        ),
        DataType::Int64 => Arc::new(
            values
                .as_primitive::<Int64Type>()
                .try_unary::<_, Int64Type, _>(|value| {
                    floor(value.into()).try_into().map_err(|_| out_of_range())
                })?,
        ),
        DataType::Decimal128(precision, _) => {
            let floors = values
                .as_primitive::<Decimal128Type>()
                .unary::<_, Decimal128Type>(floor);
            let floors = floors.with_data_type(values.data_type().clone());
            floors.validate_decimal_precision(*precision)?;
            Arc::new(floors)
        }
        DataType::Utf8 => {
            let end = |text: &str| {
                text.char_indices()
                    .nth(width as usize)
                    .map_or(text.len(), |it| it.0)
            };
            let texts = values.as_string::<i32>().iter();
            Arc::new(StringArray::from_iter(
                texts.map(|it| it.map(|text| &text[..end(text)])),
            ))
        }
        _ => {
            let all = values.as_binary::<i64>().iter();
            let kept = all.map(|it| it.map(|bytes| &bytes[..bytes.len().min(width as usize)]));
            Arc::new(LargeBinaryArray::from_iter(kept))
        }
    })
}

fn out_of_range() -> Error {
    Error::invalid("its partition value is out of range")
}
