//! Works out the partition of each row.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, LargeBinaryArray, RecordBatch, StringArray,
    new_null_array,
};
use datafusion::arrow::compute::{cast, is_null, nullif};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use datafusion::common::ScalarValue;
use iceberg::spec::Transform;
use iceberg::transform::create_transform_function;
use lakelet_core::{Context, Error, Result};

use crate::literal::Literal;
use crate::partition::{PartitionField, PartitionSpec, periods_since_1970, result_type};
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
    /// The source's position in the table, and then in each struct. Empty if the field is void.
    pub(super) path: Vec<usize>,
    /// Of the partition values.
    pub(super) data_type: DataType,
    pub(super) is_uuid: bool,
}

impl Partitioner {
    pub(super) fn new(columns: &[Field], spec: &PartitionSpec) -> Result<Self> {
        let fields = spec.fields.iter().zip(1000..);
        let fields = fields.map(|(field, usual_id)| BoundField::new(field, usual_id, columns));
        Ok(Self {
            fields: fields.collect::<Result<_>>()?,
        })
    }

    pub(super) fn identity_columns(&self) -> Vec<usize> {
        let fields = self.fields.iter();
        fields.filter_map(BoundField::identity_column).collect()
    }

    pub(super) fn values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let values = |field: &BoundField| match field.source_values(rows)? {
            Some(values) => transformed(field.transform, &values)
                .context(|| format!("a value does not fit partition field `{}`", field.name)),
            None => Ok(new_null_array(&field.data_type, rows.num_rows())),
        };
        self.fields.iter().map(values).collect()
    }
}

impl BoundField {
    fn new(field: &PartitionField, usual_id: i32, columns: &[Field]) -> Result<Self> {
        let (path, source) = field.source_id.and_then(|id| find(columns, id)).unzip();
        let source_type = match source {
            Some(source) => source.to_arrow()?.data_type().clone(),
            None => DataType::Int32,
        };
        let (path, data_type) = match path {
            _ if field.transform == Transform::Void => (Vec::new(), source_type),
            Some(path) if can_transform(field.transform, &source_type) => {
                (path, result_type(field.transform, &source_type))
            }
            _ => {
                return Err(Error::unsupported(format!(
                    "partition field `{}` cannot be written: its transform is unknown, or its source is no column",
                    field.name
                )));
            }
        };
        let is_uuid =
            |source: &Field| matches!(&source.field_type, Type::Primitive(name) if name == "uuid");
        Ok(Self {
            id: field.field_id.unwrap_or(usual_id),
            name: field.name.clone(),
            source_id: field.source_id,
            transform: field.transform,
            path,
            data_type,
            is_uuid: source.is_some_and(is_uuid),
        })
    }

    /// The position of the column whose values are this field's own.
    pub(super) fn identity_column(&self) -> Option<usize> {
        match (self.transform, self.path.as_slice()) {
            (Transform::Identity, [column]) => Some(*column),
            _ => None,
        }
    }

    /// A field of a struct that is NULL is NULL too. `None` if the partition field is void.
    fn source_values(&self, rows: &RecordBatch) -> Result<Option<ArrayRef>> {
        let Some((column, members)) = self.path.split_first() else {
            return Ok(None);
        };
        let mut values = Arc::clone(rows.column(*column));
        for member in members {
            values = nullif(values.as_struct().column(*member), &is_null(&values)?)?;
        }
        Ok(Some(values))
    }
}

/// The field with this id at any depth of structs, and the positions that lead to it.
fn find(fields: &[Field], id: i32) -> Option<(Vec<usize>, &Field)> {
    fields.iter().enumerate().find_map(|(position, field)| {
        let (mut path, found) = match &field.field_type {
            _ if field.id == id => (Vec::new(), field),
            Type::Struct(members) => find(members, id)?,
            _ => return None,
        };
        path.insert(0, position);
        Some((path, found))
    })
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
