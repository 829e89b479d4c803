//! New schemas. A field id is never used twice.

use datafusion::arrow::datatypes::{DataType, Field};
use lakelet_core::format::{
    ColumnChange, ColumnPath, TableDefinition, is_wider_type, type_change_refusal,
};
use lakelet_core::types::children;
use lakelet_core::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::types;

/// A column keeps its id if it keeps its name and a type that is not nested.
pub(super) fn of_definition(
    definition: &TableDefinition,
    old: &Value,
    last_id: &mut usize,
) -> Result<Value> {
    let fields = definition.fields()?;
    let mut columns = members(Vec::from_iter(&fields), last_id);
    for (column, given) in columns.iter_mut().zip(&definition.columns) {
        let is_same = |old: &&Value| old["name"] == column["name"] && old["type"] == column["type"];
        if let Some(old) = old["fields"].as_array().into_iter().flatten().find(is_same) {
            column["id"] = old["id"].clone();
        }
        if let Some(comment) = &given.comment {
            column["doc"] = comment.as_str().into();
        }
    }
    Ok(json!({"type": "struct", "fields": columns}))
}

/// Returns the field as it was, unless it is new.
pub(super) fn alter(
    schema: &mut Value,
    path: &ColumnPath,
    change: &ColumnChange,
    last_id: &mut usize,
) -> Result<Option<types::Field>> {
    let missing = || Error::corrupt(format!("its schema has no `{path}`"));
    let siblings = members_at(schema, &path.parents).ok_or_else(missing)?;
    if let ColumnChange::Add(field, comment) = change {
        let mut new = members(vec![field], last_id).swap_remove(0);
        if let Some(comment) = comment {
            new["doc"] = comment.as_str().into();
        }
        siblings.push(new);
        return Ok(None);
    }
    let position = siblings
        .iter()
        .position(|field| field["name"] == path.name)
        .ok_or_else(missing)?;
    let field = &mut siblings[position];
    let old = types::Field::deserialize(&*field).map_err(Error::corrupt)?;
    match change {
        ColumnChange::Add(..) => {}
        ColumnChange::Drop => drop(siblings.remove(position)),
        ColumnChange::Rename(name) => field["name"] = name.as_str().into(),
        ColumnChange::DropNotNull => field["required"] = false.into(),
        ColumnChange::Comment(text) => field["doc"] = text.as_str().into(),
        ColumnChange::SetType(new) => {
            let mut promoted = field.clone();
            promoted["type"] = iceberg_type(new.data_type(), &mut 0);
            let stored = types::Field::deserialize(&promoted)
                .map_err(Error::internal)?
                .to_arrow()?;
            let from = old.to_arrow()?;
            let widens = from.data_type().is_numeric() && is_wider_type(&from, &stored);
            if !widens && promoted["type"] != field["type"] {
                return Err(type_change_refusal(path, &from, new));
            }
            *field = promoted;
        }
    }
    Ok(Some(old))
}

fn members_at<'a>(schema: &'a mut Value, parents: &[String]) -> Option<&'a mut Vec<Value>> {
    let inner = parents.iter().try_fold(schema, |outer, name| {
        if outer["type"] != "struct" {
            return outer.get_mut(name);
        }
        let mut fields = outer.get_mut("fields")?.as_array_mut()?.iter_mut();
        fields.find(|field| field["name"] == *name)?.get_mut("type")
    });
    inner?.get_mut("fields")?.as_array_mut()
}

/// As in Java, the fields of a struct get their ids before any field inside them does.
fn members(fields: Vec<&Field>, last_id: &mut usize) -> Vec<Value> {
    let first_id = *last_id + 1;
    *last_id += fields.len();
    let member = |(field, id): (&Field, usize)| {
        let of = iceberg_type(field.data_type(), last_id);
        json!({"id": id, "name": field.name(), "required": !field.is_nullable(), "type": of})
    };
    fields.into_iter().zip(first_id..).map(member).collect()
}

fn iceberg_type(data_type: &DataType, last_id: &mut usize) -> Value {
    let parts = children(data_type).iter().map(AsRef::as_ref);
    let parts = members(parts.collect(), last_id);
    match (data_type, parts.as_slice()) {
        (DataType::Struct(_), _) => json!({"type": "struct", "fields": parts}),
        (_, [element]) => json!({
            "type": "list", "element-id": element["id"], "element": element["type"], "element-required": false,
        }),
        (_, [key, value]) => json!({
            "type": "map", "key-id": key["id"], "key": key["type"],
            "value-id": value["id"], "value": value["type"], "value-required": false,
        }),
        (DataType::Decimal128(precision, scale), _) => {
            format!("decimal({precision}, {scale})").into()
        }
        (DataType::Boolean, _) => "boolean".into(),
        (DataType::Int8 | DataType::Int16 | DataType::Int32, _) => "int".into(),
        (DataType::Int64, _) => "long".into(),
        (DataType::Float32, _) => "float".into(),
        (DataType::Float64, _) => "double".into(),
        (DataType::Date32, _) => "date".into(),
        (DataType::Timestamp(_, None), _) => "timestamp".into(),
        (DataType::Timestamp(..), _) => "timestamptz".into(),
        (DataType::Binary, _) => "binary".into(),
        _ => "string".into(),
    }
}
