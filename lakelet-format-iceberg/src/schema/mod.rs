//! A table's columns, as the shared scan takes them.

mod defaults;
mod names;

use std::sync::Arc;

use datafusion::arrow::datatypes as arrow;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use lakelet_core::scan::{ColumnMapping, ColumnSource, MatchBy, unreadable_column};
use lakelet_core::{Error, Result};

pub(crate) use self::defaults::default_value;
use self::names::StoredNames;
use crate::metadata::Metadata;
use crate::types::{Field, Schema, Type};

/// Some fields, in the same order in each of three forms.
#[derive(Debug)]
pub(crate) struct Columns {
    pub(crate) fields: Vec<Field>,
    pub(crate) arrow: SchemaRef,
    pub(crate) mapping: Arc<ColumnMapping>,
}

impl Columns {
    /// All the columns of a schema. One that cannot be read fails only the queries that use it.
    pub(crate) fn new(metadata: &Metadata, schema: &Schema) -> Result<Self> {
        let names = StoredNames::of(metadata)?;
        let converted = schema.fields.iter().map(|field| {
            convert(field, &names).unwrap_or_else(|error| {
                let unreadable = unreadable_column(&field.name, error.summary());
                (unreadable, ColumnSource::default())
            })
        });
        Ok(Self::from_parts(schema.fields.clone(), converted.collect()))
    }

    /// A column for each field id, also if the table has since dropped it. A field inside a struct
    /// comes as that struct, with nothing else in it.
    pub(crate) fn with_ids(metadata: &Metadata, ids: &[i32]) -> Result<Self> {
        let names = StoredNames::of(metadata)?;
        let fields = ids.iter().map(|id| {
            // The newest, since that has the widest type.
            let mut schemas = metadata.schemas.iter().rev();
            (schemas.find_map(|schema| path_to(&schema.fields, *id)))
                .ok_or_else(|| Error::corrupt(format!("no schema has a field with id {id}")))
        });
        let fields = fields.collect::<Result<Vec<_>>>()?;
        let converted = fields.iter().map(|field| convert(field, &names));
        let converted = converted.collect::<Result<_>>()?;
        Ok(Self::from_parts(fields, converted))
    }

    fn from_parts(fields: Vec<Field>, converted: Vec<(arrow::Field, ColumnSource)>) -> Self {
        let (arrow, sources): (Vec<_>, _) = converted.into_iter().unzip();
        Self {
            fields,
            arrow: Arc::new(arrow::Schema::new(arrow)),
            mapping: Arc::new(ColumnMapping::new(MatchBy::FieldId, sources)),
        }
    }

    /// The position of the column with this field id, unless it cannot be read.
    pub(crate) fn position(&self, id: i32) -> Option<usize> {
        let position = self.fields.iter().position(|field| field.id == id)?;
        (!self.data_type(position).is_null()).then_some(position)
    }

    pub(crate) fn data_type(&self, position: usize) -> &DataType {
        self.arrow.field(position).data_type()
    }
}

/// The newest type of a field at any depth of structs, also if the table has since dropped it.
pub(crate) fn type_of(metadata: &Metadata, id: i32) -> Option<DataType> {
    let mut schemas = metadata.schemas.iter().rev();
    let mut field = &schemas.find_map(|schema| path_to(&schema.fields, id))?;
    while field.id != id {
        field = field.field_type.children().first()?;
    }
    field.field_type.to_arrow().ok()
}

fn convert(field: &Field, names: &StoredNames) -> Result<(arrow::Field, ColumnSource)> {
    Ok((field.to_arrow()?, source_of(field, names)?))
}

fn source_of(field: &Field, names: &StoredNames) -> Result<ColumnSource> {
    let mut source = ColumnSource::default();
    source.field_id = Some(field.id);
    source.names = names.of_field(field.id).to_vec();
    source.default = default_value(field, field.initial_default.as_ref())?;
    source.children = (field.field_type.children().iter())
        .map(|child| source_of(child, names))
        .collect::<Result<_>>()?;
    Ok(source)
}

/// The field with this id, inside the structs that lead to it. Each is optional, since a column may
/// have held NULL at another time.
fn path_to(fields: &[Field], id: i32) -> Option<Field> {
    fields.iter().find_map(|field| {
        let field_type = match &field.field_type {
            whole if field.id == id => whole.clone(),
            Type::Struct(inner) => Type::Struct(vec![path_to(inner, id)?]),
            _ => return None,
        };
        Some(Field {
            field_type,
            required: false,
            ..field.clone()
        })
    })
}
