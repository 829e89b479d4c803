//! Which changes of columns a table's files can follow. That depends on how readers find a column in them.

use datafusion::arrow::datatypes::{DataType, Field};
use lakelet_core::format::{
    ColumnChange, ColumnPath, is_wider_type, parse_deep_json, spark_types, type_change_refusal,
};
use lakelet_core::metastore::{
    Column, NOT_NULL, TableRecord, set_spark_schema_json, spark_schema_json,
};
use lakelet_core::types::{declared_field, declared_type, is_field_name, rewrite};
use lakelet_core::{Error, Result};
use serde_json::Value;

use crate::file_format::FileFormat;
use crate::layout::Layout;
use crate::text::STRICT;

/// Lists, in JSON, the names that old files may still have values under.
const DROPPED: &str = "lakelet.dropped_columns";

pub(super) fn alter(
    record: &mut TableRecord,
    layout: &Layout,
    path: &ColumnPath,
    change: &ColumnChange,
) -> Result<()> {
    let name = path.name.to_lowercase();
    let is_named = |column: &Column| column.name.to_lowercase() == name;
    let mut required = record.not_null_columns();
    required.retain(|own| own.to_lowercase() != name);
    let was_required = required != record.not_null_columns();
    if *change != ColumnChange::DropNotNull {
        check(record, layout, path, change)?;
    }

    let hive_type =
        |field: &Field| declared_type(field).ok_or_else(|| Error::internal("a type has no name"));
    let position = record.storage.columns.iter().position(is_named);
    match (
        change,
        position.map(|position| &mut record.storage.columns[position]),
    ) {
        (ColumnChange::Add(field, comment), _) => {
            let mut column = Column::new(&path.name, hive_type(field)?);
            column.comment.clone_from(comment);
            record.storage.columns.push(column);
        }
        (ColumnChange::DropNotNull, _) => {}
        (_, None) => {
            return Err(Error::unsupported(format!(
                "`{path}` is a partition column"
            )));
        }
        (ColumnChange::Drop, _) => {
            record.storage.columns.retain(|column| !is_named(column));
            let dropped = [dropped_names(record), vec![name.clone()]].concat();
            record
                .parameters
                .insert(DROPPED.into(), Value::from(dropped).to_string());
        }
        (ColumnChange::Rename(new), Some(column)) => {
            column.name.clone_from(new);
            required.extend(was_required.then(|| new.clone()));
        }
        (ColumnChange::Comment(text), Some(column)) => column.comment = Some(text.clone()),
        (ColumnChange::SetType(new), Some(column)) => {
            let old = declared_field(&column.name, &column.hive_type)?;
            if !is_wider_type(&old, new) {
                return Err(type_change_refusal(path, &old, new));
            }
            column.hive_type = hive_type(new)?;
        }
    }
    if matches!(
        change,
        ColumnChange::Drop | ColumnChange::DropNotNull | ColumnChange::Rename(_)
    ) {
        record.parameters.remove(NOT_NULL);
        record.set_not_null_columns(required);
    }
    alter_spark_schema(record, path, change)
}

fn check(
    record: &TableRecord,
    layout: &Layout,
    path: &ColumnPath,
    change: &ColumnChange,
) -> Result<()> {
    let storage = &record.storage;
    let is_on = |key| {
        layout
            .setting(storage, key)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    };
    let format = layout.file_format(storage)?;
    let by_position = matches!(format, FileFormat::Text | FileFormat::Csv);
    // Readers of ORC go by names or by positions, each as it is set.
    let by_name =
        !by_position && format != FileFormat::Orc && !is_on("parquet.column.index.access");
    let is_listed = |column: &Column| {
        layout
            .record
            .storage
            .columns
            .iter()
            .any(|own| own.name.eq_ignore_ascii_case(&column.name))
    };
    let is_new = |name: &String| !dropped_names(record).contains(&name.to_lowercase());
    let buckets = record
        .parameters
        .iter()
        .filter(|(key, _)| key.contains(".bucketCol."))
        .map(|(_, name)| name);
    let is_bucket = storage
        .bucket_columns
        .iter()
        .chain(buckets)
        .any(|name| name.eq_ignore_ascii_case(&path.name));

    let reason = match change {
        _ if layout.avro_schema.is_some() => "its columns are those of its Avro schema",
        _ if !layout.columns[..layout.data_column_count()]
            .iter()
            .all(is_listed) =>
        {
            "only Spark knows its columns"
        }
        _ if !path.parents.is_empty() => {
            "the fields inside the columns of a Hive table cannot be altered"
        }
        ColumnChange::Comment(_) => return Ok(()),
        _ if is_bucket => "its files are bucketed by that column",
        ColumnChange::SetType(_) => return Ok(()),
        _ if is_on(STRICT) && format == FileFormat::Csv => {
            "its files must have just the table's columns"
        }
        ColumnChange::Add(..) if is_on("serialization.last.column.takes.rest") => {
            "its last column takes the rest of each line"
        }
        ColumnChange::Add(..) if !is_new(&path.name) => {
            "its files still hold the values of a dropped column of that name"
        }
        ColumnChange::Add(..) if !is_field_name(&path.name) => "a metastore cannot hold that name",
        ColumnChange::Rename(new) if !is_field_name(new) => "a metastore cannot hold that name",
        ColumnChange::Drop if !by_name => {
            "readers find the columns of its files by position, and would misread the others"
        }
        ColumnChange::Rename(_) if !by_position => {
            "readers find the columns of its files by name, and would lose the values"
        }
        _ => return Ok(()),
    };
    Err(Error::unsupported(reason).context(format!("column `{path}` cannot be altered")))
}

fn dropped_names(record: &TableRecord) -> Vec<String> {
    record
        .parameter(DROPPED)
        .and_then(|listed| serde_json::from_str(listed).ok())
        .unwrap_or_default()
}

/// Spark prefers its own copy, which has the partition columns last.
fn alter_spark_schema(
    record: &mut TableRecord,
    path: &ColumnPath,
    change: &ColumnChange,
) -> Result<()> {
    let text = spark_schema_json(record)?;
    if text.is_empty() || *change == ColumnChange::DropNotNull {
        return Ok(());
    }
    let mut schema: Value = parse_deep_json(text.as_bytes()).map_err(Error::corrupt)?;
    if let ColumnChange::Add(field, comment) = change {
        // What Hive calls a timestamp is Spark's too.
        let field = rewrite(field, &mut |part| match part.data_type().clone() {
            DataType::Timestamp(unit, None) => {
                part.with_data_type(DataType::Timestamp(unit, Some("UTC".into())))
            }
            _ => part,
        });
        let columns = spark_types::members_at(&mut schema, &[])?;
        let place = columns.len().min(record.storage.columns.len() - 1);
        columns.insert(place, spark_types::member(&field, comment.as_deref()));
    } else {
        spark_types::alter(&mut schema, path, change)?;
    }
    set_spark_schema_json(record, &schema.to_string());
    Ok(())
}
