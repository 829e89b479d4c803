//! New partition specs.

use iceberg::spec::Transform;
use lakelet_core::format::Partitioning;
use lakelet_core::{Error, Result};
use serde_json::{Value, json};

use crate::types::Field;
use crate::write::partitions::can_transform;

const OF_TIME: [&str; 4] = ["year", "month", "day", "hour"];

/// Makes the fields of the next spec.
pub(super) struct NextSpec<'a> {
    pub(super) fields: Vec<Value>,
    pub(super) columns: &'a [Field],
    /// The fields of all the table's specs.
    pub(super) earlier: Vec<Value>,
    pub(super) last_id: i64,
    /// Version 1 knows a field by its position, so none can go or come back.
    pub(super) is_positional: bool,
}

impl<'a> NextSpec<'a> {
    pub(super) fn add(&mut self, item: &Partitioning) -> Result<()> {
        let (transform, suffix) = transform_of(item)?;
        let source = self.source(item)?;
        if !can_transform(transform, source.to_arrow()?.data_type()) {
            let problem = "does not suit its column's type, or has a number out of range";
            return Err(Error::invalid(format!("{item} {problem}")));
        }
        let transform = transform.to_string();
        let is_same =
            |field: &&Value| field["source-id"] == source.id && field["transform"] == transform;
        let is_of_time = |field: &Value| {
            field["source-id"] == source.id
                && OF_TIME.iter().any(|name| field["transform"] == *name)
        };
        if self.fields.iter().any(|field| is_same(&field)) {
            return Err(Error::already_exists(format!(
                "it is partitioned by {item} already"
            )));
        }
        if OF_TIME.contains(&transform.as_str()) && self.fields.iter().any(is_of_time) {
            let problem = format!("{item} cannot stand beside another period of the same column");
            return Err(Error::invalid(problem).with_help("keep one of them"));
        }
        if let Some(known) = self
            .earlier
            .iter()
            .rfind(is_same)
            .filter(|_| !self.is_positional)
        {
            self.fields.push(known.clone());
            return Ok(());
        }

        let mut name = format!("{}{suffix}", item.column);
        let has_name = |fields: &[Value]| fields.iter().any(|field| field["name"] == name);
        if has_name(&self.fields)
            || (!suffix.is_empty() && self.columns.iter().any(|column| column.name == name))
        {
            return Err(Error::invalid(format!(
                "{item} needs the name `{name}`, which is taken"
            )));
        }
        let id = self.last_id + 1;
        // Java's metadata tables have the fields of all specs side by side.
        if has_name(&self.earlier) {
            name = format!("{name}_{id}");
        }
        self.fields.push(
            json!({"name": name, "transform": transform, "source-id": source.id, "field-id": id}),
        );
        self.last_id = id;
        Ok(())
    }

    pub(super) fn drop(&mut self, item: &Partitioning) -> Result<()> {
        let transform = transform_of(item)?.0.to_string();
        let source = self.source(item).ok().map(|source| source.id);
        let is_named = |field: &Value| {
            item.transform.is_none() && field["name"] == item.column && field["transform"] != "void"
        };
        let is_same = |field: &Value| {
            source.is_some_and(|id| field["source-id"] == id) && field["transform"] == transform
        };
        let position = self
            .fields
            .iter()
            .position(|field| is_same(field) || is_named(field));
        let position =
            position.ok_or_else(|| Error::invalid(format!("it is not partitioned by {item}")))?;
        if self.is_positional {
            let field = &mut self.fields[position];
            field["transform"] = "void".into();
            field["name"] = format!(
                "{}_{}",
                field["name"].as_str().unwrap_or_default(),
                field["field-id"]
            )
            .into();
        } else {
            self.fields.remove(position);
        }
        Ok(())
    }

    fn source(&self, item: &Partitioning) -> Result<&'a Field> {
        let found = self
            .columns
            .iter()
            .find(|column| column.name == item.column);
        found.ok_or_else(|| Error::invalid(format!("it has no column `{}`", item.column)))
    }
}

/// With what Java adds to the column's name, to name the field.
fn transform_of(item: &Partitioning) -> Result<(Transform, &'static str)> {
    Ok(match (item.transform.as_deref(), item.argument) {
        (None | Some("identity"), None) => (Transform::Identity, ""),
        (Some("year" | "years"), None) => (Transform::Year, "_year"),
        (Some("month" | "months"), None) => (Transform::Month, "_month"),
        (Some("day" | "days" | "date"), None) => (Transform::Day, "_day"),
        (Some("hour" | "hours" | "date_hour"), None) => (Transform::Hour, "_hour"),
        (Some("bucket"), Some(count)) => (Transform::Bucket(count), "_bucket"),
        (Some("truncate"), Some(width)) => (Transform::Truncate(width), "_trunc"),
        _ => {
            let error = Error::invalid(format!("{item} is not one of Iceberg's transforms"));
            let help =
                "they are year(c), month(c), day(c), hour(c), bucket(n, c) and truncate(n, c)";
            return Err(error.with_help(help));
        }
    })
}
