//! One change of ALTER TABLE, made to the JSON of a schema file.

use std::sync::Arc;

use lakelet_core::format::{ColumnChange, ColumnPath, is_wider_type, type_change_refusal};
use lakelet_core::{Error, Result};
use paimon::spec::{SchemaChange, TableSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::creation::library_type;
use crate::error::from_library;
use crate::schema::writable_field;

/// Options whose values are names of columns.
const OF_COLUMNS: [&str; 5] = [
    "bucket-key",
    "rowkind.field",
    "sequence.field",
    ".columns",
    ".sequence-group",
];

pub(super) fn apply(json: &mut Value, change: SchemaChange) -> Result<()> {
    let table = TableSchema::deserialize(&*json).map_err(Error::internal)?;
    let changed = table.apply_changes(vec![change]);
    let changed = changed.map_err(|error| Error::invalid(from_library(error).summary()))?;
    *json = serde_json::to_value(changed).map_err(Error::internal)?;
    Ok(())
}

pub(super) fn property_change(key: &str, value: Option<String>) -> Result<SchemaChange> {
    if key.starts_with("scan.") || ["branch", "partition", "primary-key"].contains(&key) {
        return Err(Error::unsupported(format!(
            "`{key}` cannot be set on a table"
        )));
    }
    let key = key.to_owned();
    Ok(match value {
        comment if key == "comment" => SchemaChange::UpdateComment { comment },
        Some(value) => SchemaChange::SetOption { key, value },
        None => SchemaChange::RemoveOption { key },
    })
}

pub(super) fn alter_column(
    json: &mut Value,
    path: &ColumnPath,
    change: &ColumnChange,
) -> Result<()> {
    let table = TableSchema::deserialize(&*json).map_err(Error::internal)?;
    let change = column_change(path, change, &table)?;
    if path.parents.is_empty() {
        return apply(json, change);
    }
    // The library alters only a table's own columns, so a struct is shown to it as a table.
    let mut as_table = json.clone();
    let members = members_at(json, &path.parents);
    let members = members.ok_or_else(|| Error::invalid(format!("`{path}` is in no struct")))?;
    as_table["fields"] = members.take();
    as_table["partitionKeys"] = json!([]);
    as_table["primaryKeys"] = json!([]);
    as_table["options"] = json!({});
    apply(&mut as_table, change)?;
    *members = as_table["fields"].take();
    json["highestFieldId"] = as_table["highestFieldId"].take();
    Ok(())
}

fn members_at<'a>(mut inner: &'a mut Value, parents: &[String]) -> Option<&'a mut Value> {
    for name in parents {
        inner = if inner["fields"].is_array() {
            let mut members = inner["fields"].as_array_mut()?.iter_mut();
            members
                .find(|member| member["name"] == **name)?
                .get_mut("type")?
        } else {
            inner.get_mut(name)?
        };
    }
    inner.get_mut("fields")
}

fn column_change(
    path: &ColumnPath,
    change: &ColumnChange,
    table: &TableSchema,
) -> Result<SchemaChange> {
    let field_names = vec![path.name.clone()];
    if let Some(role) = role_of(path.column(), table)
        .filter(|_| !matches!(change, ColumnChange::Add(..) | ColumnChange::Comment(_)))
    {
        return Err(Error::unsupported(format!("`{}` is {role}", path.column())));
    }
    Ok(match change {
        ColumnChange::Add(field, comment) => SchemaChange::AddColumn {
            field_names,
            data_type: library_type(field)?,
            comment: comment.clone(),
            column_move: None,
        },
        ColumnChange::Drop => SchemaChange::DropColumn { field_names },
        ColumnChange::Rename(name) => SchemaChange::RenameColumn {
            field_names,
            new_name: name.clone(),
        },
        ColumnChange::DropNotNull => SchemaChange::UpdateColumnNullability {
            field_names,
            new_nullability: true,
        },
        ColumnChange::Comment(text) => SchemaChange::UpdateColumnComment {
            field_names,
            new_comment: text.clone(),
        },
        ColumnChange::SetType(new) => {
            let columns = table
                .fields()
                .iter()
                .map(|field| writable_field(field).map(Arc::new));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let old = path.field_in(&columns)?;
            if !is_wider_type(old, new)
                || new.data_type().is_nested()
                || new.data_type().is_temporal()
            {
                return Err(type_change_refusal(path, old, new));
            }
            SchemaChange::UpdateColumnType {
                field_names,
                new_data_type: library_type(new)?,
                keep_nullability: true,
            }
        }
    })
}

/// Why a column must stay as it is, if it must.
fn role_of(column: &str, table: &TableSchema) -> Option<String> {
    if table.partition_keys().iter().any(|key| key == column) {
        return Some("a partition column".into());
    }
    if table.primary_keys().iter().any(|key| key == column) {
        return Some("part of the primary key".into());
    }
    let lists = |names: &str| names.split([',', '.']).any(|name| name.trim() == column);
    let (key, _) = table.options().iter().find(|(key, value)| {
        key.strip_prefix("fields.").is_some_and(lists)
            || (OF_COLUMNS.iter().any(|end| key.ends_with(end)) && lists(value))
    })?;
    Some(format!("named by the option `{key}`"))
}
