//! From a Delta schema to Arrow's types, and to where each column is in a data file.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use delta_kernel::table_configuration::TableConfiguration;
use delta_kernel::table_features::ColumnMappingMode;
use deltalake::kernel::{DataType as DeltaType, MetadataValue, PrimitiveType, StructField};
use lakelet_core::format::parse_deep_json;
use lakelet_core::format::spark_types::DECLARED_TYPE;
use lakelet_core::scan::{ColumnMapping, ColumnSource, MatchBy, padded_column, unreadable_column};
use lakelet_core::types::{TextLimit, children, declared_field, map_of, map_type};
use serde::Deserialize;
use serde_json::Value;

/// The kernel cannot parse a schema with much more than this many levels of JSON.
const KERNEL_DEPTH: usize = 96;

/// A schema's text, with a stand-in for each column whose type the kernel does not know.
pub(crate) struct DeclaredSchema {
    json: Value,
    fields: Vec<StructField>,
    /// By column, why it cannot be read.
    unknown: HashMap<usize, String>,
}

impl DeclaredSchema {
    pub(crate) fn parse(text: &str) -> serde_json::Result<Self> {
        let mut json: Value = parse_deep_json(text.as_bytes())?;
        let mut unknown = HashMap::new();
        let fields = json.get_mut("fields").and_then(Value::as_array_mut);
        for (column, field) in fields.into_iter().flatten().enumerate() {
            if let Some(data_type) = field.get_mut("type")
                && let Err(error) = DeltaType::deserialize(&*data_type)
            {
                unknown.insert(column, error.to_string());
                *data_type = "binary".into();
            }
        }
        Ok(Self {
            fields: Vec::deserialize(&json["fields"])?,
            json,
            unknown,
        })
    }

    /// It needs the types only to replay the log, which the innermost play no part in.
    pub(crate) fn for_kernel(&self) -> String {
        let mut json = self.json.clone();
        cut_short(&mut json, KERNEL_DEPTH);
        json.to_string()
    }
}

/// Puts a stand-in for each type that starts below so many levels.
fn cut_short(json: &mut Value, levels: usize) {
    let is_nested_type = json.get("name").is_none()
        && matches!(json["type"].as_str(), Some("struct" | "array" | "map"));
    let inner = |part: &mut Value| cut_short(part, levels.saturating_sub(1));
    match json {
        _ if is_nested_type && levels == 0 => *json = "binary".into(),
        Value::Array(items) => items.iter_mut().for_each(inner),
        Value::Object(members) => members.values_mut().for_each(inner),
        _ => {}
    }
}

#[derive(Debug)]
pub(crate) struct TableSchema {
    pub(crate) arrow: SchemaRef,
    pub(crate) mapping: Arc<ColumnMapping>,
    /// Each column as the log declares it.
    pub(crate) columns: Vec<Column>,
    /// By position, in the order of partitioning.
    pub(crate) partition_columns: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Column {
    /// Its name in data files, statistics and partition values.
    pub(crate) physical_name: String,
    pub(crate) field: StructField,
}

impl TableSchema {
    pub(crate) fn new(table: &TableConfiguration, declared: &DeclaredSchema) -> Self {
        let mode = table.column_mapping_mode();
        let fields = declared.fields.iter().enumerate().map(|(column, field)| {
            let data_type = match declared.unknown.get(&column) {
                Some(reason) => Err(reason.clone()),
                None => field_type(field),
            };
            let of_type = |data_type| Field::new(field.name(), data_type, field.is_nullable());
            match data_type {
                Ok(DataType::Null) => Field::new(field.name(), DataType::Null, true),
                Ok(DataType::Utf8) => with_limits(of_type(DataType::Utf8), field),
                Ok(data_type) => of_type(data_type),
                Err(reason) => unreadable_column(field.name(), reason),
            }
        });
        let columns = declared.fields.iter().map(|field| Column {
            physical_name: field.physical_name(mode).to_owned(),
            field: field.clone(),
        });
        let match_by = match mode {
            ColumnMappingMode::Id => MatchBy::FieldId,
            ColumnMappingMode::Name | ColumnMappingMode::None => MatchBy::Name,
        };
        let sources = (declared.fields.iter()).map(|field| field_source(field, mode));
        let partition_names = table.metadata().partition_columns().iter();
        Self {
            arrow: Arc::new(Schema::new(Vec::from_iter(fields))),
            mapping: Arc::new(ColumnMapping::new(match_by, sources.collect())),
            columns: columns.collect(),
            // The kernel has checked that each is a column.
            partition_columns: partition_names
                .filter_map(|name| table.logical_schema().index_of(name))
                .collect(),
        }
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &StructField> {
        self.columns.iter().map(|column| &column.field)
    }
}

/// Marks the CHAR(n) and VARCHAR(n) that Spark has noted on a column or on a struct's field.
pub(crate) fn with_limits(field: Field, of: &StructField) -> Field {
    if let Some(MetadataValue::String(hive_type)) = of.metadata.get(DECLARED_TYPE)
        && let Ok(declared) = declared_field("", hive_type)
    {
        return limited_as(field, &declared);
    }
    field
}

fn limited_as(field: Field, declared: &Field) -> Field {
    let parts = children(field.data_type());
    let declared_parts = children(declared.data_type());
    if parts.len() != declared_parts.len() {
        return field;
    }
    let parts = parts.iter().zip(declared_parts);
    let parts = Vec::from_iter(parts.map(|(part, of)| limited_as(Field::clone(part), of)));
    let data_type = match (field.data_type(), parts.as_slice(), TextLimit::of(declared)) {
        (DataType::Utf8, _, Some(limit)) if limit.is_fixed => {
            return padded_column(limit.on(field));
        }
        (DataType::Utf8, _, Some(limit)) => return limit.on(field),
        (DataType::Struct(_), _, _) => DataType::Struct(parts.into()),
        (DataType::List(_), [element], _) => DataType::List(Arc::new(element.clone())),
        (DataType::Map(..), [key, value], _) => map_of(key.clone(), value.clone()),
        _ => return field,
    };
    field.with_data_type(data_type)
}

/// A field's type, or why it cannot be read.
fn field_type(field: &StructField) -> Result<DataType, String> {
    if let Some(MetadataValue::Other(changes)) = field.metadata.get("delta.typeChanges") {
        for change in changes.as_array().into_iter().flatten() {
            let from = &change["fromType"];
            let to = &change["toType"];
            let types = PrimitiveType::deserialize(from).ok();
            let types = types.zip(PrimitiveType::deserialize(to).ok());
            if !types.is_some_and(|(from, to)| is_widening(&from, &to)) {
                return Err(format!(
                    "its type was changed from {from} to {to}, which is not supported"
                ));
            }
        }
    }
    arrow_type(field.data_type())
}

/// Everything inside a column may be NULL, since writers do not enforce what they declare there.
pub(crate) fn arrow_type(delta_type: &DeltaType) -> Result<DataType, String> {
    let primitive = match delta_type {
        DeltaType::Primitive(primitive) => primitive,
        DeltaType::Array(array) => {
            let element = Field::new("element", arrow_type(array.element_type())?, true);
            return Ok(DataType::List(Arc::new(element)));
        }
        DeltaType::Map(map) => {
            let key = arrow_type(map.key_type())?;
            return Ok(map_type(key, arrow_type(map.value_type())?));
        }
        DeltaType::Struct(inner) => {
            let field =
                |field: &StructField| Ok(Field::new(field.name(), field_type(field)?, true));
            let fields: Result<_, String> = inner.fields().map(field).collect();
            return Ok(DataType::Struct(fields?));
        }
        DeltaType::Variant(_) => return Err("the type `variant` is not supported".into()),
    };
    Ok(match primitive {
        PrimitiveType::Boolean => DataType::Boolean,
        PrimitiveType::Byte => DataType::Int8,
        PrimitiveType::Short => DataType::Int16,
        PrimitiveType::Integer => DataType::Int32,
        PrimitiveType::Long => DataType::Int64,
        PrimitiveType::Float => DataType::Float32,
        PrimitiveType::Double => DataType::Float64,
        PrimitiveType::Decimal(decimal) => {
            DataType::Decimal128(decimal.precision(), decimal.scale().cast_signed())
        }
        PrimitiveType::String => DataType::Utf8,
        PrimitiveType::Binary => DataType::Binary,
        PrimitiveType::Date => DataType::Date32,
        PrimitiveType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        PrimitiveType::TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
        PrimitiveType::Void => DataType::Null,
        other => return Err(format!("the type `{other}` is not supported")),
    })
}

/// Whether the protocol allows this change of type, which leaves old files as they are.
pub(crate) fn is_widening(from: &PrimitiveType, to: &PrimitiveType) -> bool {
    use PrimitiveType::*;
    let digits = |number: &PrimitiveType| match number {
        Byte | Short | Integer => Some((10, 0)),
        Long => Some((20, 0)),
        Decimal(decimal) => Some((decimal.precision() - decimal.scale(), decimal.scale())),
        _ => None,
    };
    match (from, to) {
        (Byte, Short) | (Byte | Short, Integer) | (Byte | Short | Integer, Long) => true,
        (Byte | Short | Integer | Float, Double) | (Date, TimestampNtz) => true,
        (_, Decimal(_)) => digits(from)
            .zip(digits(to))
            .is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1),
        _ => from == to,
    }
}

fn field_source(field: &StructField, mode: ColumnMappingMode) -> ColumnSource {
    let mut source = type_source(field.data_type(), mode);
    source.names = vec![field.physical_name(mode).to_owned()];
    source.field_id = field.column_mapping_id().and_then(|id| id.try_into().ok());
    source
}

fn type_source(delta_type: &DeltaType, mode: ColumnMappingMode) -> ColumnSource {
    let mut source = ColumnSource::default();
    source.children = match delta_type {
        DeltaType::Struct(inner) => Vec::from_iter(inner.fields().map(|f| field_source(f, mode))),
        DeltaType::Array(array) => vec![type_source(array.element_type(), mode)],
        DeltaType::Map(map) => vec![
            type_source(map.key_type(), mode),
            type_source(map.value_type(), mode),
        ],
        DeltaType::Primitive(_) | DeltaType::Variant(_) => Vec::new(),
    };
    source
}
