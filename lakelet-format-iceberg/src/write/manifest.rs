//! Writes manifests: one for the new files, and a copy of each that loses some.
//!
//! The library's writer decodes and encodes each entry, which drops the fields that it does not know.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use iceberg::spec::Transform;
use lakelet_core::avro::Output;
use lakelet_core::write::WrittenFile;
use lakelet_core::{Error, Result};
use serde_json::{Value as Json, json};

use super::partitions::{BoundField, literals};
use super::snapshot::NextSnapshot;
use crate::avro::encoder::{array, field, file_of, optional, record};
use crate::avro::{AvroFile, required};
use crate::literal::Literal;
use crate::manifest::{ADDED, DELETED, EXISTING, FieldSummary, FileCounts, Manifest, ManifestFile};
use crate::types::Field;

/// Version 1 requires a block size, which no reader uses.
const BLOCK_SIZE: i64 = 64 << 20;

impl NextSnapshot<'_> {
    pub(super) async fn write_new_manifest(&self) -> Result<ManifestFile> {
        let files = &self.change.added;
        let fields = &self.layout.partition_fields;
        let base = &self.layout.metadata;
        let columns = &base.current_schema()?.fields;
        let partitions = files.iter().map(|file| literals(&file.partition));
        let partitions = partitions.collect::<Result<Vec<_>>>()?;

        let mut entries = Output::default();
        for (file, partition) in files.iter().zip(&partitions) {
            // It takes its sequence numbers from the manifest list.
            self.start_entry(&mut entries, ADDED, self.id, None, None);
            if self.has_sequence_numbers() {
                entries.long(0);
            }
            entries.bytes(file.location.to_string()).bytes("PARQUET");
            for (field, value) in fields.iter().zip(partition) {
                entries.optional(value.as_ref(), |out, value| {
                    partition_value(out, field, value)
                });
            }
            entries.count(file.rows).count(file.size);
            if !self.has_sequence_numbers() {
                entries.long(BLOCK_SIZE);
            }
            statistics(&mut entries, file, columns);
        }

        let spec_id = base.default_spec()?.spec_id;
        let schema = self.entry_schema(self.data_file_schema(fields));
        let properties = self.manifest_properties(spec_id, false)?;
        let bytes = file_of(&entries, files.len(), &schema, &properties)?;
        let only_added = |added| FileCounts {
            added,
            ..FileCounts::default()
        };
        Ok(ManifestFile {
            spec_id: Some(spec_id),
            counts: Some(only_added(files.len() as u64)),
            rows: only_added(files.iter().map(|file| file.rows).sum()),
            partitions: summaries(fields, &partitions).unwrap_or_default(),
            ..self.store_manifest(bytes).await?
        })
    }

    /// Each file's description is copied as it is, so that nothing another writer recorded is lost.
    pub(super) async fn rewrite_manifest(
        &self,
        listed: &ManifestFile,
        manifest: &Manifest,
        are_removed: &[bool],
    ) -> Result<ManifestFile> {
        let location = self.table.paths.resolve(&listed.path)?;
        let bytes = self.table.storage().read(&location).await?;
        let avro = AvroFile::open(&bytes)?;
        let schema = self.entry_schema(required(avro.field_schema("data_file"), "data_file")?);
        let mut counts = FileCounts::default();
        let mut rows = FileCounts::default();
        let mut entries = Output::default();
        let mut live = manifest.entries.iter().zip(are_removed);
        let mut oldest = self.sequence_number;
        avro.records(|record| {
            let [mut status, mut snapshot_id, mut file_sequence_number] = [None; 3];
            let mut file = None;
            record.fields(|name, value| {
                match name {
                    "status" => status = Some(value.number()?),
                    "snapshot_id" => snapshot_id = Some(value.number()?),
                    "file_sequence_number" => file_sequence_number = Some(value.number()?),
                    "data_file" => file = Some(value.encoded()?),
                    _ => {}
                }
                Ok(())
            })?;
            if status == Some(DELETED) {
                return Ok(());
            }
            let changed = || Error::corrupt("a manifest has changed");
            let (entry, is_removed) = live.next().ok_or_else(changed)?;
            let inherits = status == Some(ADDED) || listed.sequence_number == 0;
            let of_file = file_sequence_number.or(inherits.then_some(listed.sequence_number));
            let of_data = Some(entry.sequence_number);
            if *is_removed {
                counts.deleted += 1;
                rows.deleted += entry.rows.unwrap_or(0);
                self.start_entry(&mut entries, DELETED, self.id, of_data, of_file);
            } else {
                counts.existing += 1;
                rows.existing += entry.rows.unwrap_or(0);
                oldest = oldest.min(entry.sequence_number);
                let added_by = required(snapshot_id.or(listed.added_snapshot_id), "snapshot_id")?;
                self.start_entry(&mut entries, EXISTING, added_by, of_data, of_file);
            }
            entries.raw(required(file, "data_file")?);
            Ok(())
        })?;

        let properties = self.manifest_properties(manifest.spec_id, listed.holds_deletes)?;
        let bytes = file_of(&entries, manifest.entries.len(), &schema, &properties)?;
        Ok(ManifestFile {
            spec_id: Some(manifest.spec_id),
            holds_deletes: listed.holds_deletes,
            min_sequence_number: oldest,
            counts: Some(counts),
            rows,
            partitions: listed.partitions.clone(),
            ..self.store_manifest(bytes).await?
        })
    }

    async fn store_manifest(&self, bytes: Vec<u8>) -> Result<ManifestFile> {
        let name = format!("{}-m0.avro", uuid::Uuid::new_v4());
        let length = Some(bytes.len() as u64);
        Ok(ManifestFile {
            path: self.store(&name, bytes).await?.to_string(),
            length,
            sequence_number: self.sequence_number,
            min_sequence_number: self.sequence_number,
            added_snapshot_id: Some(self.id),
            ..ManifestFile::default()
        })
    }

    fn manifest_properties(
        &self,
        spec_id: i32,
        holds_deletes: bool,
    ) -> Result<Vec<(&'static str, String)>> {
        let schema_id = self.table.metadata.current_schema()?.schema_id;
        let schema = self.document.schema(schema_id);
        let spec = self.document.partition_fields(spec_id);
        let version = self.table.metadata.format_version;
        let content = if holds_deletes { "deletes" } else { "data" };
        Ok(vec![
            ("schema", schema.to_string()),
            ("schema-id", schema_id.to_string()),
            ("partition-spec", spec.to_string()),
            ("partition-spec-id", spec_id.to_string()),
            ("format-version", version.to_string()),
            ("content", content.into()),
        ])
    }

    fn entry_schema(&self, data_file: Json) -> Json {
        let mut fields = vec![field(0, "status", "int")];
        if self.has_sequence_numbers() {
            fields.extend([
                optional(1, "snapshot_id", "long"),
                optional(3, "sequence_number", "long"),
                optional(4, "file_sequence_number", "long"),
            ]);
        } else {
            fields.push(field(1, "snapshot_id", "long"));
        }
        fields.push(field(2, "data_file", data_file));
        record("manifest_entry", fields)
    }

    fn start_entry(
        &self,
        out: &mut Output,
        status: i64,
        snapshot_id: i64,
        of_data: Option<i64>,
        of_file: Option<i64>,
    ) {
        out.long(status);
        if self.has_sequence_numbers() {
            for number in [Some(snapshot_id), of_data, of_file] {
                out.optional(number, Output::long);
            }
        } else {
            out.long(snapshot_id);
        }
    }

    fn data_file_schema(&self, partition: &[BoundField]) -> Json {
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
        if self.has_sequence_numbers() {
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
        record("r2", fields.into_iter().chain(unused))
    }
}

const UNUSED_FIELDS: usize = 6;

/// The fields of a `data_file` that follow its size.
fn statistics(out: &mut Output, file: &WrittenFile, columns: &[Field]) {
    let mut counts = [Vec::new(), Vec::new()];
    let mut limits = [Vec::new(), Vec::new()];
    let encoded = |value: &ScalarValue| Literal::of(value)?.to_bound(&value.data_type());
    for (column, bounds) in &file.bounds {
        let id = i64::from(columns[*column].id);
        for (pairs, count) in counts.iter_mut().zip([Some(file.rows), bounds.nulls]) {
            pairs.extend(count.map(|count| (id, count)));
        }
        for (pairs, limit) in limits.iter_mut().zip([&bounds.min, &bounds.max]) {
            pairs.extend(limit.as_ref().and_then(encoded).map(|bytes| (id, bytes)));
        }
    }
    for pairs in counts {
        out.long(1)
            .items(pairs, |out, (id, count)| out.long(id).count(count));
    }
    for pairs in limits {
        out.long(1)
            .items(pairs, |out, (id, bytes)| out.long(id).bytes(bytes));
    }
    out.raw(&[0; UNUSED_FIELDS]);
}

/// `None` if a field's values have no bounds, since a summary without them means that all are NULL.
fn summaries(
    fields: &[BoundField],
    partitions: &[Vec<Option<Literal>>],
) -> Option<Vec<FieldSummary>> {
    let summary = |(position, field): (usize, &BoundField)| {
        let values = partitions.iter().map(|values| values[position].as_ref());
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
