//! Finds a table's columns in a file that may have been written under another schema.

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::ScalarValue;
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::types::children;

/// What identifies a column, or a field of a struct, in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatchBy {
    /// One of its names: exactly, or failing that in any case.
    Name,
    /// Its field id; or one of its names, where it or the file's fields at that level have no ids.
    FieldId,
    /// Its position.
    Position,
    /// As `Name`; but its position where all the fields at that level are named `_col0`, `_col1`...
    NameUnlessNumbered,
}

/// Where each of a table's columns is in a file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ColumnMapping {
    /// The rule, at every level of nesting.
    pub match_by: MatchBy,
    /// One for each column of the table, in order.
    pub columns: Vec<ColumnSource>,
}

impl ColumnMapping {
    /// A mapping from its parts.
    pub fn new(match_by: MatchBy, columns: Vec<ColumnSource>) -> Self {
        Self { match_by, columns }
    }

    /// The fields of the record that an Avro schema describes, and a mapping by name that knows their
    /// aliases and defaults.
    pub fn of_avro_schema(schema: &str) -> crate::Result<(Fields, Self)> {
        #[cfg(feature = "avro")]
        return super::avro::columns(schema);
        #[cfg(not(feature = "avro"))]
        {
            let _ = schema;
            Err(super::reader::left_out("Avro", "avro"))
        }
    }

    /// Takes each column's name, and its `PARQUET:field_id` if it has one, from the table's fields.
    pub fn of_fields(match_by: MatchBy, fields: &Fields) -> Self {
        let columns = fields.iter().map(ColumnSource::of_field).collect();
        Self::new(match_by, columns)
    }
}

/// How to find one column, or one field inside it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ColumnSource {
    /// Its field id.
    pub field_id: Option<i32>,
    /// The names that it may have in a file.
    pub names: Vec<String>,
    /// Its value where a file lacks it, if that is not NULL.
    pub default: Option<ScalarValue>,
    /// What a bare integer in a file counts, if the table says: days, or a timestamp's unit.
    pub integers_as: Option<DataType>,
    /// One for each field of a struct, for the element of a list, or for a map's key and value.
    pub children: Vec<ColumnSource>,
}

impl ColumnSource {
    /// Takes names and `PARQUET:field_id`s from a field and the fields in it.
    pub fn of_field(field: &FieldRef) -> Self {
        let children = children(field.data_type());
        Self {
            field_id: field_id(field),
            names: vec![field.name().clone()],
            children: children.iter().map(Self::of_field).collect(),
            ..Self::default()
        }
    }

    /// Its place among a file's fields, given its place among the table's.
    pub(crate) fn find(
        &self,
        match_by: MatchBy,
        position: usize,
        stored: &[FieldRef],
    ) -> Option<usize> {
        let is_numbered = |field: &FieldRef| {
            (field.name().strip_prefix("_col")).is_some_and(|number| number.parse::<u32>().is_ok())
        };
        match match_by {
            MatchBy::Position => (position < stored.len()).then_some(position),
            MatchBy::NameUnlessNumbered if stored.iter().all(is_numbered) => {
                self.find(MatchBy::Position, position, stored)
            }
            MatchBy::FieldId
                if let Some(id) = self.field_id
                    && stored.iter().any(|field| field_id(field).is_some()) =>
            {
                stored.iter().position(|field| field_id(field) == Some(id))
            }
            MatchBy::FieldId | MatchBy::Name | MatchBy::NameUnlessNumbered => {
                let stored_names = || stored.iter().map(|field| field.name());
                let exact = stored_names().position(|name| self.names.contains(name));
                exact.or_else(|| {
                    let names: Vec<_> = self.names.iter().map(|name| name.to_lowercase()).collect();
                    stored_names().position(|name| names.contains(&name.to_lowercase()))
                })
            }
        }
    }
}

fn field_id(field: &FieldRef) -> Option<i32> {
    let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY)?;
    id.parse().ok()
}
