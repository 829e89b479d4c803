//! Works out the partition of each row.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int32Array, RecordBatch, new_null_array,
};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::compute::kernels::substring::{substring, substring_by_char};
use datafusion::arrow::compute::{cast, is_null, nullif};
use datafusion::arrow::datatypes::Field as ArrowField;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use datafusion::common::ScalarValue;
use iceberg::spec::Transform;
use iceberg::transform::create_transform_function;
use lakelet_core::format::upkeep::SortKey;
use lakelet_core::types::without_views;
use lakelet_core::{Context, Error, Result};
use serde_json::Value as Json;

use crate::literal::Literal;
use crate::metadata::Metadata;
use crate::partition::{periods_since_1970, result_type};
use crate::partition_spec::{PartitionField, PartitionSpec};
use crate::types::{Field, Type};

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

pub(super) fn bind(columns: &[Field], spec: &PartitionSpec) -> Result<Vec<BoundField>> {
    let bind = |(field, usual_id)| BoundField::new(field, usual_id, columns);
    spec.fields.iter().zip(1000..).map(bind).collect()
}

/// Any spec of the table, under the newest schema that has its sources.
pub(super) fn bind_old(metadata: &Metadata, spec: &PartitionSpec) -> Result<Vec<BoundField>> {
    let mut older = metadata.schemas.iter().rev();
    let current = bind(&metadata.current_schema()?.fields, spec);
    current.or_else(|error| {
        older
            .find_map(|schema| bind(&schema.fields, spec).ok())
            .ok_or(error)
    })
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

    /// The partition value of each row. A field of a struct that is NULL is NULL too.
    pub(super) fn values(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let Some((column, members)) = self.path.split_first() else {
            return Ok(new_null_array(&self.data_type, rows.num_rows()));
        };
        let mut values = Arc::clone(rows.column(*column));
        for member in members {
            values = nullif(values.as_struct().column(*member), &is_null(&values)?)?;
        }
        transformed(self.transform, &values)
            .context(|| format!("a value does not fit partition field `{}`", self.name))
    }
}

/// For a field of a sort order, which has a source and a transform as that of a partition does.
pub(crate) fn sort_key(columns: &[Field], field: &Json) -> Option<SortKey> {
    let unnamed = PartitionField {
        name: "the sort order".into(),
        field_id: None,
        source_id: field["source-id"].as_i64()?.try_into().ok(),
        transform: field["transform"].as_str()?.parse().ok()?,
    };
    let mut bound = BoundField::new(&unnamed, 0, columns).ok()?;
    let is_plain = bound.identity_column().is_some();
    let column = std::mem::take(bound.path.first_mut()?);
    let data_type = bound.data_type.clone();
    let values = move |values: &ArrayRef| {
        let plain = without_views(&ArrowField::new("", values.data_type().clone(), true));
        let key = bound.values(&RecordBatch::try_from_iter([(
            "",
            cast(values, plain.data_type())?,
        )])?)?;
        Ok(cast(&key, &bound.data_type)?)
    };
    Some(SortKey {
        column,
        derived: (!is_plain).then(|| (data_type, Arc::new(values) as _)),
        options: SortOptions {
            descending: field["direction"] == "desc",
            nulls_first: field["null-order"] == "nulls-first",
        },
    })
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

pub(super) fn can_transform(transform: Transform, source: &DataType) -> bool {
    use DataType::*;
    match transform {
        Transform::Identity => !source.is_nested() && !source.is_null(),
        Transform::Bucket(1..=0x7fff_ffff) => {
            !source.is_nested() && !source.is_floating() && !matches!(source, Null | Boolean)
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
                narrowed(periods.ok_or_else(out_of_range)?)
            })?;
            Ok(Arc::new(periods))
        }
    }
}

fn truncated(values: &ArrayRef, width: u32) -> Result<ArrayRef> {
    let length = Some(width.into());
    let floor = |value: i128| value - value.rem_euclid(width.into());
    Ok(match values.data_type() {
        DataType::Int32 => {
            let ints = values.as_primitive::<Int32Type>();
            Arc::new(ints.try_unary::<_, Int32Type, _>(|int| narrowed(floor(int.into())))?)
        }
        DataType::Int64 => {
            let longs = values.as_primitive::<Int64Type>();
            Arc::new(longs.try_unary::<_, Int64Type, _>(|long| narrowed(floor(long.into())))?)
        }
        DataType::Decimal128(precision, _) => {
            let floors: Decimal128Array = values.as_primitive::<Decimal128Type>().unary(floor);
            let floors = floors.with_data_type(values.data_type().clone());
            floors.validate_decimal_precision(*precision)?;
            Arc::new(floors)
        }
        DataType::Utf8 => Arc::new(substring_by_char(values.as_string::<i32>(), 0, length)?),
        _ => substring(values, 0, length)?,
    })
}

fn narrowed<T: TryFrom<i128>>(value: i128) -> Result<T> {
    value.try_into().map_err(|_| out_of_range())
}

fn out_of_range() -> Error {
    Error::invalid("its partition value is out of range")
}
