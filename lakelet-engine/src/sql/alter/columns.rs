//! Checks the columns that a statement names against those of its table.

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use lakelet_core::format::{Alteration, ColumnChange, ColumnPath};
use lakelet_core::types::{children, is_field_name};
use lakelet_core::{Error, Result};

use super::Step;

/// With each name as the table spells it, and without the steps that IF [NOT] EXISTS leaves out.
pub(super) fn resolve(steps: &[Step], table: &Fields) -> Result<Vec<Alteration>> {
    let mut changes = Vec::new();
    for step in steps {
        let change = match step {
            Step::Column {
                path,
                change,
                is_lenient,
            } => of_column(path, change, *is_lenient, table, &changes)?,
            Step::Table(change) => {
                let mut change = change.clone();
                if let Alteration::AddPartitionField(item) | Alteration::DropPartitionField(item) =
                    &mut change
                    && let Some(column) = find(table, &item.column)
                {
                    item.column.clone_from(column.name());
                }
                Some(change)
            }
        };
        changes.extend(change);
    }
    Ok(changes)
}

fn of_column(
    typed: &[String],
    change: &ColumnChange,
    is_lenient: bool,
    table: &Fields,
    earlier: &[Alteration],
) -> Result<Option<Alteration>> {
    let name = &typed[typed.len() - 1];
    let (parents, siblings) = struct_at(&typed[..typed.len() - 1], table)?;
    let found = find(siblings, name);
    let path = ColumnPath {
        name: found.map_or(name, |field| field.name()).clone(),
        parents,
    };
    let beside = Vec::from_iter(earlier.iter().filter_map(|change| match change {
        Alteration::Column(other, _) if other.parents == path.parents => {
            Some(other.name.to_lowercase())
        }
        _ => None,
    }));
    let new_name = match change {
        ColumnChange::Add(..) => Some(name),
        ColumnChange::Rename(name) => Some(name),
        _ => None,
    };
    let is_another = |other: &FieldRef| found.is_none_or(|own| own.name() != other.name());
    let problem = match (change, found) {
        _ if beside.contains(&name.to_lowercase()) => format!("`{path}` is listed twice"),
        (ColumnChange::Add(..), Some(_)) if is_lenient => return Ok(None),
        (ColumnChange::Add(..), Some(_)) => {
            return Err(Error::already_exists(format!("it already has `{path}`")));
        }
        (ColumnChange::Rename(new), Some(_)) if find(siblings, new).is_some_and(is_another) => {
            return Err(Error::already_exists(format!("it already has `{new}`")));
        }
        (ColumnChange::Drop, Some(_)) if siblings.len() == beside.len() + 1 => {
            format!("`{path}` is the last that is left, and cannot be dropped")
        }
        _ if let Some(new) =
            new_name.filter(|new| !path.parents.is_empty() && !is_field_name(new)) =>
        {
            format!("a metastore cannot hold the field name `{new}`")
        }
        (ColumnChange::Add(..), None) | (_, Some(_)) => {
            return Ok(Some(Alteration::Column(path, change.clone())));
        }
        (_, None) if is_lenient => return Ok(None),
        (_, None) => return Err(missing(&path.to_string(), name, siblings)),
    };
    Err(Error::invalid(problem))
}

/// The fields of the struct that some names lead to, and those names as the table has them.
fn struct_at<'a>(typed: &[String], table: &'a Fields) -> Result<(Vec<String>, &'a [FieldRef])> {
    let mut names: Vec<String> = Vec::new();
    let mut outer = None::<&DataType>;
    for name in typed {
        let lower = name.to_lowercase();
        let (name, inner) = match (outer, lower.as_str()) {
            (Some(list @ DataType::List(_)), "element") => (lower.clone(), &children(list)[0]),
            (Some(map @ DataType::Map(..)), "value") => (lower.clone(), &children(map)[1]),
            (Some(DataType::Map(..)), "key") => {
                return Err(Error::unsupported("the keys of a map cannot be altered"));
            }
            _ => {
                let members = members_of(outer, &names, table)?;
                let found = find(members, name).ok_or_else(|| missing(name, name, members))?;
                (found.name().clone(), found)
            }
        };
        names.push(name);
        outer = Some(inner.data_type());
    }
    let members = members_of(outer, &names, table)?;
    Ok((names, members))
}

fn members_of<'a>(
    outer: Option<&'a DataType>,
    names: &[String],
    table: &'a Fields,
) -> Result<&'a [FieldRef]> {
    match outer {
        None => Ok(table),
        Some(DataType::Struct(members)) => Ok(members),
        Some(_) => Err(
            Error::invalid(format!("`{}` is no struct", names.join("."))).with_help(
                "the structs in a list are `list.element`, and those in a map `map.value`",
            ),
        ),
    }
}

fn find<'a>(fields: &'a [FieldRef], name: &str) -> Option<&'a FieldRef> {
    fields
        .iter()
        .find(|field| field.name().to_lowercase() == name.to_lowercase())
}

fn missing(path: &str, name: &str, others: &[FieldRef]) -> Error {
    Error::invalid(format!("it has no column `{path}`"))
        .suggesting(name, others.iter().map(|field| field.name()))
}
