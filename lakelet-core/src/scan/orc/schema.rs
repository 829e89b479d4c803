//! From the flat list of types in an ORC footer to a tree of Arrow fields.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Fields, TimeUnit,
    validate_decimal_precision_and_scale,
};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use orc_rust::proto::Type;
use orc_rust::proto::r#type::Kind;

use crate::scan::stored_types::{Origin, union_type};
use crate::types::{MAX_TYPE_DEPTH, map_of};
use crate::{Error, Result};

/// A column of the file, or a field inside one. The whole row is a struct with id 0.
#[derive(Clone, Debug)]
pub(super) struct Column {
    /// Its own id, then those of everything in it.
    pub(super) ids: Range<u32>,
    pub(super) kind: Kind,
    pub(super) field: FieldRef,
    pub(super) children: Vec<Column>,
}

impl Column {
    pub(super) fn root(types: &[Type]) -> Result<Self> {
        let root = Self::parse(types, 0, "", 0)?;
        match root.kind {
            Kind::Struct => Ok(root),
            _ => Err(Error::unsupported("its rows are not structs of columns")),
        }
    }

    pub(super) fn id(&self) -> u32 {
        self.ids.start
    }

    pub(super) fn fields(&self) -> Fields {
        fields(&self.children)
    }

    /// This struct with only some of its fields.
    pub(super) fn project(&self, positions: &[usize]) -> Self {
        let children = Vec::from_iter(positions.iter().map(|at| self.children[*at].clone()));
        Self {
            ids: self.ids.clone(),
            kind: self.kind,
            field: Arc::new(Field::new_struct("", fields(&children), true)),
            children,
        }
    }

    /// Whether `id` is that of this column or of one in it.
    pub(super) fn holds(&self, id: u32) -> bool {
        id == self.id() || self.children.iter().any(|child| child.ids.contains(&id))
    }

    fn parse(types: &[Type], id: u32, name: &str, depth: usize) -> Result<Self> {
        if depth > MAX_TYPE_DEPTH {
            return Err(Error::unsupported("its types are nested too deeply"));
        }
        let stored = types.get(id as usize).ok_or_else(damaged)?;
        let kind = Kind::try_from(stored.kind.unwrap_or_default())
            .map_err(|_| Error::unsupported(format!("`{name}` has an unknown ORC type")))?;

        // Types are listed parent first, which also rules out cycles.
        let mut next = id + 1;
        let mut children = Vec::new();
        for (position, child) in stored.subtypes.iter().enumerate() {
            let name = match (kind, position) {
                _ if *child != next => return Err(damaged()),
                (Kind::Struct, _) => stored.field_names.get(position).ok_or_else(damaged)?,
                (Kind::List, _) => "element",
                (Kind::Map, 0) => "key",
                _ => "value",
            };
            let child = Self::parse(types, next, name, depth + 1)?;
            next = child.ids.end;
            children.push(child);
        }

        let data_type = match data_type(kind, stored, &children)? {
            DataType::Utf8 if depth == 1 => DataType::Utf8View,
            other => other,
        };
        let field_id = attribute(stored, "iceberg.id")
            .map(|id| (PARQUET_FIELD_ID_META_KEY.to_string(), id.to_string()));
        let mut field =
            Field::new(name, data_type, true).with_metadata(HashMap::from_iter(field_id));
        if field.data_type().is_string() {
            field = Origin::OrcText.mark(field);
        }
        Ok(Self {
            ids: id..next,
            kind,
            field: Arc::new(field),
            children,
        })
    }
}

fn data_type(kind: Kind, stored: &Type, children: &[Column]) -> Result<DataType> {
    let says = |key, value| attribute(stored, key) == Some(value);
    let unit = if says("iceberg.timestamp-unit", "NANOS") {
        TimeUnit::Nanosecond
    } else {
        TimeUnit::Microsecond
    };
    Ok(match (kind, children) {
        (Kind::Struct, _) => DataType::Struct(fields(children)),
        (Kind::List, [element]) => DataType::List(Arc::clone(&element.field)),
        (Kind::Map, [key, value]) => map_of(Field::clone(&key.field), Field::clone(&value.field)),
        (Kind::Union, [_, ..]) => union_type(&fields(children)),
        (Kind::List | Kind::Map | Kind::Union, _) | (_, [_, ..]) => return Err(damaged()),
        (Kind::Boolean, _) => DataType::Boolean,
        (Kind::Byte, _) => DataType::Int8,
        (Kind::Short, _) => DataType::Int16,
        (Kind::Int, _) => DataType::Int32,
        (Kind::Long, _) if says("iceberg.long-type", "TIME") => DataType::Time64(unit),
        (Kind::Long, _) if says("spark.sql.catalyst.type", "timestamp_ntz") => {
            DataType::Timestamp(unit, None)
        }
        (Kind::Long, _) => DataType::Int64,
        (Kind::Float, _) => DataType::Float32,
        (Kind::Double, _) => DataType::Float64,
        (Kind::String | Kind::Varchar | Kind::Char, _) => DataType::Utf8,
        (Kind::Binary, _) if says("iceberg.binary-type", "UUID") => DataType::FixedSizeBinary(16),
        // The table's type gives a fixed length, and the cast to it checks each value.
        (Kind::Binary, _) => DataType::Binary,
        (Kind::Date, _) => DataType::Date32,
        (Kind::Timestamp, _) => DataType::Timestamp(unit, None),
        (Kind::TimestampInstant, _) => DataType::Timestamp(unit, Some("UTC".into())),
        // Hive 0.11 had no precision and scale.
        (Kind::Decimal, _) if stored.precision() == 0 => DataType::Decimal128(38, 10),
        (Kind::Decimal, _) => {
            let precision = stored.precision().try_into().map_err(|_| damaged())?;
            let scale = stored.scale().try_into().map_err(|_| damaged())?;
            validate_decimal_precision_and_scale::<Decimal128Type>(precision, scale)
                .map_err(|_| damaged())?;
            DataType::Decimal128(precision, scale)
        }
    })
}

fn fields(columns: &[Column]) -> Fields {
    columns.iter().map(|column| column.field.clone()).collect()
}

fn attribute<'a>(stored: &'a Type, key: &str) -> Option<&'a str> {
    let pair = stored.attributes.iter().find(|pair| pair.key() == key)?;
    Some(pair.value())
}

fn damaged() -> Error {
    Error::corrupt("its schema is damaged")
}
