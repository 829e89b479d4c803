//! Names partitions for people, such as `ts_day=2026-01-01/id_bucket=3`.

use chrono::{DateTime, NaiveDate};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::array_value_to_string;
use iceberg::spec::Transform;
use lakelet_core::metastore::{NULL_PARTITION, partition_name};

use super::transform::result_type;
use crate::literal::Literal;
use crate::metadata::Metadata;
use crate::partition_spec::{PartitionField, PartitionSpec};
use crate::schema::type_of;

/// Names the partitions of one spec.
pub(crate) struct PartitionNamer<'a> {
    fields: Vec<(&'a PartitionField, DataType)>,
}

impl<'a> PartitionNamer<'a> {
    pub(crate) fn new(metadata: &Metadata, spec: &'a PartitionSpec) -> Self {
        let fields = spec.fields.iter().map(|field| {
            let source = field.source_id.and_then(|id| type_of(metadata, id));
            let source = source.unwrap_or(DataType::Null);
            (field, result_type(field.transform, &source))
        });
        let fields = fields.collect();
        Self { fields }
    }

    /// Empty for a spec that is unpartitioned.
    pub(crate) fn name(&self, partition: &[Option<Literal>]) -> String {
        let pairs = (self.fields.iter().zip(partition))
            .filter(|((field, _), _)| field.transform != Transform::Void)
            .map(|((field, data_type), value)| {
                let text = value.as_ref().map(|value| {
                    (period(field.transform, value).or_else(|| typed(value, data_type)))
                        .unwrap_or_else(|| untyped(value))
                });
                (&field.name, text.unwrap_or_else(|| NULL_PARTITION.into()))
            });
        partition_name(pairs)
    }
}

fn period(transform: Transform, value: &Literal) -> Option<String> {
    let Literal::Integer(count) = value else {
        return None;
    };
    let count = i64::from(i32::try_from(*count).ok()?);
    Some(match transform {
        Transform::Year => format!("{:04}", 1970 + count),
        Transform::Month => {
            let year = 1970 + count.div_euclid(12);
            format!("{year:04}-{:02}", 1 + count.rem_euclid(12))
        }
        Transform::Day => NaiveDate::from_epoch_days(count as i32)?.to_string(),
        Transform::Hour => {
            let start = DateTime::from_timestamp(count * 3600, 0)?;
            start.format("%Y-%m-%d-%H").to_string()
        }
        _ => return None,
    })
}

fn typed(value: &Literal, data_type: &DataType) -> Option<String> {
    array_value_to_string(&value.to_scalar(data_type)?.to_array().ok()?, 0).ok()
}

/// For a transform that is unknown, or a column that no schema has any more.
fn untyped(value: &Literal) -> String {
    match value {
        Literal::Integer(value) => value.to_string(),
        Literal::Float(bits) => f64::from_bits(*bits).to_string(),
        Literal::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
    }
}
