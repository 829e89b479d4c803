//! The requests that create and replace a view.

use datafusion::arrow::datatypes::{DataType, Field};
use lakelet_core::metastore::{TableRecord, VIEW_CATALOG, VIEW_DIALECT, VIEW_SCHEMA};
use lakelet_core::types::{children, hive_type_name, parse_hive_type};
use lakelet_core::{Error, Result};
use serde_json::{Map, Value, json};

/// Spark's mode when the view was made, under the key that it has in a Hive Metastore.
pub(crate) const IS_ANSI: &str = "view.sqlConfig.spark.sql.ansi.enabled";
pub(crate) const QUERY_COLUMNS: &str = "spark.query-column-names";
/// In an update: the one that was added last.
const LAST_ADDED: i32 = -1;

pub(crate) fn creation(view: &TableRecord, name: &str) -> Result<Value> {
    Ok(
        json!({"name": name, "schema": schema(view)?, "view-version": version(view, 1, 0), "properties": properties(view)}),
    )
}

/// The new version is numbered here, since Java Iceberg 1.10 keeps the number that it is sent.
pub(crate) fn replacement(view: &TableRecord, loaded: &Value) -> Result<Value> {
    let versions = loaded["metadata"]["versions"]
        .as_array()
        .into_iter()
        .flatten();
    let last = versions
        .filter_map(|version| version["version-id"].as_i64())
        .max();
    let number = last.unwrap_or(0).saturating_add(1);
    let properties = properties(view);
    let removals = Vec::from_iter(
        ["comment", IS_ANSI, QUERY_COLUMNS]
            .into_iter()
            .filter(|key| !properties.contains_key(*key)),
    );
    Ok(json!({"requirements": [], "updates": [
        {"action": "add-schema", "schema": schema(view)?},
        {"action": "add-view-version", "view-version": version(view, number, LAST_ADDED)},
        {"action": "set-current-view-version", "view-version-id": LAST_ADDED},
        {"action": "remove-properties", "removals": removals},
        {"action": "set-properties", "updates": properties},
    ]}))
}

fn version(view: &TableRecord, number: i64, schema_id: i32) -> Value {
    let mut version = json!({
        "version-id": number,
        "timestamp-ms": chrono::Utc::now().timestamp_millis(),
        "schema-id": schema_id,
        "summary": {"engine-name": "lakelet"},
        "representations": [{"type": "sql", "sql": view.view_original_text, "dialect": view.parameter(VIEW_DIALECT)}],
        "default-namespace": Vec::from_iter(view.parameter(VIEW_SCHEMA).unwrap_or(&view.database).split('.')),
    });
    if let Some(catalog) = view.parameter(VIEW_CATALOG) {
        version["default-catalog"] = catalog.into();
    }
    version
}

fn properties(view: &TableRecord) -> Map<String, Value> {
    let kept = ["comment", IS_ANSI]
        .into_iter()
        .filter_map(|key| Some((key.to_owned(), view.parameter(key)?.into())));
    let names =
        Vec::from_iter((0..).map_while(|at| view.parameter(&format!("view.query.out.col.{at}"))));
    // Without them, columns go by position.
    let can_list = !names.iter().any(|name| name.contains(','));
    kept.chain(can_list.then(|| (QUERY_COLUMNS.to_owned(), names.join(",").into())))
        .collect()
}

fn schema(view: &TableRecord) -> Result<Value> {
    let mut last_id = 0;
    let mut fields = Vec::new();
    for column in &view.storage.columns {
        let mut field = field(
            &Field::new(&column.name, parse_hive_type(&column.hive_type)?, true),
            &mut last_id,
        )?;
        if let Some(comment) = &column.comment {
            field["doc"] = comment.as_str().into();
        }
        fields.push(field);
    }
    Ok(json!({"type": "struct", "schema-id": 0, "fields": fields}))
}

fn field(of: &Field, last_id: &mut u32) -> Result<Value> {
    use DataType::*;
    *last_id += 1;
    let id = *last_id;
    let parts = children(of.data_type())
        .iter()
        .map(|part| field(part, last_id))
        .collect::<Result<Vec<_>>>()?;
    let spelled = match (of.data_type(), parts.as_slice()) {
        (Struct(_), fields) => json!({"type": "struct", "fields": fields}),
        (List(_), [element]) => {
            json!({"type": "list", "element-id": element["id"], "element": element["type"], "element-required": false})
        }
        (Map(..), [key, value]) => json!({
            "type": "map", "key-id": key["id"], "key": key["type"], "value-id": value["id"], "value": value["type"], "value-required": false,
        }),
        (Int8 | Int16 | Int32, _) => "int".into(),
        (Int64, _) => "long".into(),
        (Timestamp(_, Some(_)), _) => "timestamptz".into(),
        (
            plain @ (Boolean | Float32 | Float64 | Decimal128(..) | Date32 | Timestamp(..) | Utf8
            | Binary),
            _,
        ) => hive_type_name(plain).into(),
        (other, _) => {
            return Err(Error::unsupported(format!(
                "Iceberg has no type {}",
                hive_type_name(other)
            )));
        }
    };
    Ok(json!({"id": id, "name": of.name(), "required": false, "type": spelled}))
}
