//! Schemas in Spark's JSON, which Delta Lake's log and the records of Spark's tables hold.

use datafusion::arrow::datatypes::{DataType, Field};
use serde_json::{Value, json};

use super::{ColumnChange, ColumnPath};
use crate::types::{TextLimit, children, declared_type, hive_type_name};
use crate::{Error, Result};

/// Where Spark notes the type of a column that holds CHAR(n) or VARCHAR(n).
pub const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

/// A column, or a field of a struct.
pub fn member(field: &Field, comment: Option<&str>) -> Value {
    let declared = declared_type(field).filter(|_| has_limit(field));
    let notes = [("comment", comment), (DECLARED_TYPE, declared.as_deref())];
    let given = notes
        .iter()
        .filter_map(|(key, text)| Some((*key, (*text)?)));
    json!({
        "name": field.name(),
        "type": spark_type(field),
        "nullable": field.is_nullable(),
        "metadata": Value::from_iter(given),
    })
}

/// The fields of the struct that a path leads into.
pub fn members_at<'a>(schema: &'a mut Value, parents: &[String]) -> Result<&'a mut Vec<Value>> {
    let mut inner = Some(schema);
    for name in parents {
        inner = inner.and_then(|outer| match outer["type"].as_str() {
            Some("array") => outer.get_mut("elementType"),
            Some("map") => outer.get_mut("valueType"),
            _ => named(outer.get_mut("fields")?.as_array_mut()?, name)?.get_mut("type"),
        });
    }
    let members = inner.and_then(|inner| inner.get_mut("fields")?.as_array_mut());
    members
        .ok_or_else(|| Error::corrupt(format!("its schema has no struct `{}`", parents.join("."))))
}

/// The field at a path.
pub fn member_at<'a>(schema: &'a mut Value, path: &ColumnPath) -> Result<&'a mut Value> {
    let found = named(members_at(schema, &path.parents)?, &path.name);
    found.ok_or_else(|| Error::corrupt(format!("its schema has no `{path}`")))
}

/// Makes the change, whether or not old files could follow it.
pub fn alter(schema: &mut Value, path: &ColumnPath, change: &ColumnChange) -> Result<()> {
    match change {
        ColumnChange::Add(field, comment) => {
            members_at(schema, &path.parents)?.push(member(field, comment.as_deref()));
        }
        ColumnChange::Drop => {
            members_at(schema, &path.parents)?.retain(|member| !is_named(member, &path.name))
        }
        ColumnChange::Rename(name) => member_at(schema, path)?["name"] = name.as_str().into(),
        ColumnChange::DropNotNull => member_at(schema, path)?["nullable"] = true.into(),
        ColumnChange::Comment(text) => {
            member_at(schema, path)?["metadata"]["comment"] = text.as_str().into()
        }
        // What is inside a nested type cannot change, and has notes of its own.
        ColumnChange::SetType(field) if field.data_type().is_nested() => {}
        ColumnChange::SetType(field) => {
            let mut new = member(field, None);
            let old = member_at(schema, path)?;
            old["type"] = new["type"].take();
            if let Some(notes) = old["metadata"].as_object_mut() {
                notes.remove(DECLARED_TYPE);
                notes.extend(new["metadata"].as_object().cloned().unwrap_or_default());
            }
        }
    }
    // Spark notes the limits inside a column on the column too, where they would now be stale.
    if !path.parents.is_empty()
        && !matches!(change, ColumnChange::Comment(_) | ColumnChange::DropNotNull)
    {
        let column = named(members_at(schema, &[])?, path.column());
        if column.is_some_and(|column| column["metadata"].get(DECLARED_TYPE).is_some()) {
            let problem = format!(
                "the fields of `{}` cannot change, as it holds CHAR or VARCHAR",
                path.column()
            );
            return Err(Error::unsupported(problem));
        }
    }
    Ok(())
}

fn named<'a>(members: &'a mut [Value], name: &str) -> Option<&'a mut Value> {
    members.iter_mut().find(|member| is_named(member, name))
}

fn is_named(member: &Value, name: &str) -> bool {
    member["name"]
        .as_str()
        .is_some_and(|own| own.to_lowercase() == name.to_lowercase())
}

fn has_limit(field: &Field) -> bool {
    TextLimit::of(field).is_some()
        || children(field.data_type())
            .iter()
            .any(|part| has_limit(part))
}

fn spark_type(field: &Field) -> Value {
    match (field.data_type(), children(field.data_type())) {
        (DataType::Struct(_), fields) => {
            let members = fields.iter().map(|field| member(field, None));
            json!({"type": "struct", "fields": Vec::from_iter(members)})
        }
        (_, [element]) => {
            json!({"type": "array", "elementType": spark_type(element), "containsNull": true})
        }
        (_, [key, value]) => json!({
            "type": "map",
            "keyType": spark_type(key),
            "valueType": spark_type(value),
            "valueContainsNull": true,
        }),
        (DataType::Int8, _) => "byte".into(),
        (DataType::Int16, _) => "short".into(),
        (DataType::Int32, _) => "integer".into(),
        (DataType::Int64, _) => "long".into(),
        (DataType::Timestamp(_, None), _) => "timestamp_ntz".into(),
        (DataType::Timestamp(..), _) => "timestamp".into(),
        (same, _) => hive_type_name(same).into(),
    }
}
