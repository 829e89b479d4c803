//! Describes a new data file or delete file to a manifest.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use iceberg::metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_PATH;
use iceberg::spec::Transform;
use lakelet_core::avro::Output;
use lakelet_core::scan::FileType;
use lakelet_core::storage::Location;
use lakelet_core::write::WrittenFile;
use lakelet_core::{Error, Result};
use serde_json::{Value as Json, json};

use super::deletes::NewDeletes;
use super::partitions::{BoundField, literals};
use crate::avro::encoder::{array, field, optional, record};
use crate::literal::Literal;
use crate::manifest::FieldSummary;
use crate::types::Field;

/// Version 1 requires a block size, which no reader uses.
const BLOCK_SIZE: i64 = 64 << 20;
const UNUSED_FIELDS: usize = 6;

pub(super) const FIRST_ROW_ID: &str = "first_row_id";

pub(super) fn first_row_id() -> Json {
    optional(142, FIRST_ROW_ID, "long")
}

pub(super) struct NewEntry<'a> {
    location: &'a Location,
    format: &'static str,
    pub(super) partition: Vec<Option<Literal>>,
    pub(super) rows: u64,
    size: u64,
    /// Of values and of NULLs, by field id.
    counts: [Vec<(i32, u64)>; 2],
    /// Lower and upper, by field id.
    limits: [Vec<(i32, Vec<u8>)>; 2],
    pub(super) deletes: Option<&'a NewDeletes>,
}

impl<'a> NewEntry<'a> {
    pub(super) fn of_data(file: &'a WrittenFile, columns: &[Field]) -> Result<Self> {
        let mut counts = [Vec::new(), Vec::new()];
        let mut limits = [Vec::new(), Vec::new()];
        let encoded = |value: &ScalarValue| Literal::of(value)?.to_bound(&value.data_type());
        for (column, bounds) in &file.bounds {
            let id = columns[*column].id;
            for (pairs, count) in counts.iter_mut().zip([Some(file.rows), bounds.nulls]) {
                pairs.extend(count.map(|count| (id, count)));
            }
            for (pairs, limit) in limits.iter_mut().zip([&bounds.min, &bounds.max]) {
                pairs.extend(limit.as_ref().and_then(encoded).map(|bytes| (id, bytes)));
            }
        }
        Ok(Self {
            location: &file.location,
            format: match file.file_type {
                FileType::Orc => "ORC",
                FileType::Avro => "AVRO",
                _ => "PARQUET",
            },
            partition: literals(&file.partition)?,
            rows: file.rows,
            size: file.size,
            counts,
            limits,
            deletes: None,
        })
    }

    pub(super) fn of_deletes(new: &'a NewDeletes, fields: &[BoundField]) -> Result<Self> {
        let partition = respelled(&new.data.partition, fields);
        // Readers that do not know `referenced_data_file` go by these.
        let path = (
            RESERVED_FIELD_ID_DELETE_FILE_PATH,
            new.data.path.as_bytes().to_vec(),
        );
        let bounds = Vec::from_iter(new.vector.is_none().then_some(path));
        Ok(Self {
            location: &new.location,
            format: if new.vector.is_some() {
                "PUFFIN"
            } else {
                "PARQUET"
            },
            partition: partition.ok_or_else(|| {
                Error::corrupt(format!(
                    "the partition of file {} does not fit its spec",
                    new.data.path
                ))
            })?,
            rows: new.rows,
            size: new.size,
            counts: Default::default(),
            limits: [bounds.clone(), bounds],
            deletes: Some(new),
        })
    }

    /// By its [`Self::schema`].
    pub(super) fn encode(&self, out: &mut Output, fields: &[BoundField], version: u64) {
        let vector = self.deletes.and_then(|new| new.vector.as_ref());
        if version > 1 {
            out.long(self.deletes.is_some().into());
        }
        out.bytes(self.location.to_string()).bytes(self.format);
        for (field, value) in fields.iter().zip(&self.partition) {
            out.optional(value.as_ref(), |out, value| {
                partition_value(out, field, value)
            });
        }
        out.count(self.rows).count(self.size);
        if version == 1 {
            out.long(BLOCK_SIZE);
        }
        for pairs in &self.counts {
            out.long(1)
                .items(Vec::from_iter(pairs), |out, (id, count)| {
                    out.long((*id).into()).count(*count)
                });
        }
        for pairs in &self.limits {
            out.long(1)
                .items(Vec::from_iter(pairs), |out, (id, bytes)| {
                    out.long((*id).into()).bytes(bytes)
                });
        }
        out.raw(&[0; UNUSED_FIELDS]);
        if let Some(new) = self.deletes {
            out.long(1).bytes(new.data.path.as_bytes());
        }
        match vector {
            Some(bytes) => out
                .long(1)
                .count(bytes.start)
                .long(1)
                .count(bytes.end - bytes.start),
            None if version > 2 => out.long(0),
            None => out,
        };
    }

    pub(super) fn schema(partition: &[BoundField], version: u64, holds_deletes: bool) -> Json {
        let by_column = |id, name, key_id: i32, value: &str| {
            let key = field(key_id, "key", "int");
            let value = field(key_id + 1, "value", value);
            let items = record(&format!("k{key_id}_v{}", key_id + 1), [key, value]);
            let map = json!({"type": "array", "logicalType": "map", "items": items});
            optional(id, name, map)
        };
        let member = |of: &BoundField| optional(of.id, &avro_name(&of.name), partition_type(of));
        let partition = record("r102", partition.iter().map(member));
        let mut fields = vec![
            field(100, "file_path", "string"),
            field(101, "file_format", "string"),
            field(102, "partition", partition),
            field(103, "record_count", "long"),
            field(104, "file_size_in_bytes", "long"),
        ];
        if version > 1 {
            fields.insert(0, field(134, "content", "int"));
        } else {
            fields.push(field(105, "block_size_in_bytes", "long"));
        }
        fields.extend([
            by_column(109, "value_counts", 119, "long"),
            by_column(110, "null_value_counts", 121, "long"),
            by_column(125, "lower_bounds", 126, "bytes"),
            by_column(128, "upper_bounds", 129, "bytes"),
        ]);
        // Some readers expect these, though they are optional.
        let unused: [_; UNUSED_FIELDS] = [
            by_column(108, "column_sizes", 117, "long"),
            by_column(137, "nan_value_counts", 138, "long"),
            optional(131, "key_metadata", "bytes"),
            optional(132, "split_offsets", array(133, "long")),
            optional(135, "equality_ids", array(136, "int")),
            optional(140, "sort_order_id", "int"),
        ];
        fields.extend(unused);
        fields.extend(holds_deletes.then(|| optional(143, "referenced_data_file", "string")));
        match (version, holds_deletes) {
            (..=2, _) => {}
            (_, false) => fields.push(first_row_id()),
            (_, true) => fields.extend([
                optional(144, "content_offset", "long"),
                optional(145, "content_size_in_bytes", "long"),
            ]),
        }
        record("r2", fields)
    }
}

/// A stored partition by way of its types, since writers spell some values in more than one way.
pub(super) fn respelled(
    partition: &[Option<Literal>],
    fields: &[BoundField],
) -> Option<Vec<Option<Literal>>> {
    let value = |(value, field): (&Option<Literal>, &BoundField)| match value {
        Some(value) => Literal::of(&value.to_scalar(&field.data_type)?).map(Some),
        None => Some(None),
    };
    partition.iter().zip(fields).map(value).collect()
}

/// `None` if a field's values have no bounds, since a summary without them means that all are NULL.
pub(super) fn summaries<'a>(
    fields: &[BoundField],
    partitions: impl Iterator<Item = &'a Vec<Option<Literal>>> + Clone,
) -> Option<Vec<FieldSummary>> {
    let summary = |(position, field): (usize, &BoundField)| {
        let values = partitions
            .clone()
            .map(|partition| partition[position].as_ref());
        let bound = |value: Option<&Literal>| match value {
            Some(value) => Some(Some(value.to_bound(&field.data_type)?.into())),
            None => Some(None),
        };
        Some(FieldSummary {
            contains_null: values.clone().any(|value| value.is_none()),
            contains_nan: Some(false),
            lower: bound(values.clone().flatten().min())?,
            upper: bound(values.flatten().max())?,
        })
    };
    fields.iter().enumerate().map(summary).collect()
}

fn partition_type(field: &BoundField) -> Json {
    let fixed = |size: usize| json!({"type": "fixed", "name": format!("fixed_of_{}", field.id), "size": size});
    match &field.data_type {
        DataType::Boolean => json!("boolean"),
        DataType::Int32 if field.transform != Transform::Day => json!("int"),
        DataType::Int32 | DataType::Date32 => json!({"type": "int", "logicalType": "date"}),
        DataType::Int64 => json!("long"),
        DataType::Float32 => json!("float"),
        DataType::Float64 => json!("double"),
        DataType::Utf8 => json!("string"),
        DataType::Time64(_) => json!({"type": "long", "logicalType": "time-micros"}),
        DataType::Timestamp(unit, zone) => {
            let logical = match unit {
                TimeUnit::Nanosecond => "timestamp-nanos",
                _ => "timestamp-micros",
            };
            json!({"type": "long", "logicalType": logical, "adjust-to-utc": zone.is_some()})
        }
        DataType::Decimal128(precision, scale) => {
            let mut decimal = fixed(decimal_width(*precision));
            decimal["logicalType"] = "decimal".into();
            decimal["precision"] = (*precision).into();
            decimal["scale"] = (*scale).into();
            decimal
        }
        DataType::FixedSizeBinary(size) => {
            let mut bytes = fixed(*size as usize);
            if field.is_uuid {
                bytes["logicalType"] = "uuid".into();
            }
            bytes
        }
        _ => json!("bytes"),
    }
}

fn partition_value<'a>(out: &'a mut Output, field: &BoundField, value: &Literal) -> &'a mut Output {
    match (value, &field.data_type) {
        (Literal::Integer(flag), DataType::Boolean) => out.raw(&[*flag as u8]),
        (Literal::Integer(digits), DataType::Decimal128(precision, _)) => {
            out.raw(&digits.to_be_bytes()[16 - decimal_width(*precision)..])
        }
        (Literal::Integer(number), _) => out.long(*number as i64),
        (Literal::Float(bits), DataType::Float32) => {
            out.raw(&(f64::from_bits(*bits) as f32).to_le_bytes())
        }
        (Literal::Float(bits), _) => out.raw(&bits.to_le_bytes()),
        (Literal::Bytes(bytes), DataType::FixedSizeBinary(_)) => out.raw(bytes),
        (Literal::Bytes(bytes), _) => out.bytes(bytes),
    }
}

/// The bytes that so many digits take, with their sign.
fn decimal_width(precision: u8) -> usize {
    let bits = (10u128.pow(precision.into()) - 1).ilog2() + 2;
    bits.div_ceil(8) as usize
}

/// As Java spells a name that Avro does not allow. Readers go by the field id.
fn avro_name(name: &str) -> String {
    let spell = |(position, character): (usize, char)| match character {
        '0'..='9' if position == 0 => format!("_{character}"),
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' => character.to_string(),
        _ => format!("_x{:X}", u32::from(character)),
    };
    name.chars().enumerate().map(spell).collect()
}
