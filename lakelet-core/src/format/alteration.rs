//! What an ALTER TABLE statement says.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};

use super::Partitioning;
use crate::types::{TextLimit, children, declared_type};
use crate::{Error, Result};

/// One change to a table's definition. The engine has checked that what it names exists, or does not.
#[derive(Clone, Debug, PartialEq)]
pub enum Alteration {
    /// To the column, or the field of a struct, at this path.
    Column(ColumnPath, ColumnChange),
    /// Sets a property, or with `None` removes it. The table's comment is the property `comment`.
    Property(String, Option<String>),
    /// For the files that are written from now on.
    AddPartitionField(Partitioning),
    /// The reverse.
    DropPartitionField(Partitioning),
}

/// A column, or a field inside one, spelled as the table has it.
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnPath {
    /// From the column inwards. A list is entered by `element`, and a map by `value`.
    pub parents: Vec<String>,
    /// Its own.
    pub name: String,
}

impl ColumnPath {
    /// The column that it is, or is in.
    pub fn column(&self) -> &str {
        self.parents.first().unwrap_or(&self.name)
    }

    /// The field that it leads to among a table's columns.
    pub fn field_in<'a>(&self, columns: &'a [FieldRef]) -> Result<&'a Field> {
        let named = |fields: &'a [FieldRef], name: &String| {
            fields.iter().find(|field| field.name() == name)
        };
        let mut names = self.parents.iter().chain([&self.name]);
        let column = names.next().and_then(|name| named(columns, name));
        let found = names.fold(column, |outer, name| match outer?.data_type() {
            DataType::Struct(members) => named(members, name),
            collection => children(collection).last(),
        });
        found
            .map(AsRef::as_ref)
            .ok_or_else(|| Error::unsupported(format!("the type of `{self}` is not known")))
    }
}

impl std::fmt::Display for ColumnPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.parents
            .iter()
            .try_for_each(|parent| write!(f, "{parent}."))?;
        f.write_str(&self.name)
    }
}

/// What happens to a column.
#[derive(Clone, Debug, PartialEq)]
pub enum ColumnChange {
    /// It is new, with this comment. It comes last, and may be NULL.
    Add(Field, Option<String>),
    /// It goes.
    Drop,
    /// It gets this name.
    Rename(String),
    /// It gets the type of this field.
    SetType(Field),
    /// It may be NULL from now on.
    DropNotNull,
    /// It gets this comment.
    Comment(String),
}

/// Whether the second type holds each value of the first, in a way that readers can convert.
pub fn is_wider_type(from: &Field, to: &Field) -> bool {
    use DataType::*;
    match (from.data_type(), to.data_type()) {
        (Utf8, Utf8) => match (TextLimit::of(from), TextLimit::of(to)) {
            (from, to) if from == to => true,
            (Some(from), to) if !from.is_fixed => {
                to.is_none_or(|to| !to.is_fixed && to.length >= from.length)
            }
            _ => false,
        },
        (Float32, Float64) => true,
        (Decimal128(digits, scale), Decimal128(more, same)) => digits <= more && scale == same,
        (from, to) if from.is_signed_integer() && to.is_signed_integer() => {
            from.primitive_width() <= to.primitive_width()
        }
        _ => declared_type(from).is_some() && declared_type(from) == declared_type(to),
    }
}

/// The error for a change of type that old files could not follow.
pub fn type_change_refusal(path: &ColumnPath, from: &Field, to: &Field) -> Error {
    let [from, to] = [from, to]
        .map(|field| declared_type(field).unwrap_or_else(|| field.data_type().to_string()));
    Error::unsupported(format!(
        "the type of `{path}` cannot change from {from} to {to}, as its files would be misread"
    ))
    .with_help("add a column of the new type, and fill it with UPDATE")
}
