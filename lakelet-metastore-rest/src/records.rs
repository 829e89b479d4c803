//! Makes core's records of the catalog's namespaces, tables and views.

use lakelet_core::format::{json_member, writable};
use lakelet_core::metastore::{
    Column, DatabaseRecord, Properties, TableKind, TableRecord, VIEW_CATALOG, VIEW_DIALECT,
    VIEW_SCHEMA,
};
use lakelet_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::answer::Answer;
use crate::vending::Grants;
use crate::views::{IS_ANSI, QUERY_COLUMNS};

pub(crate) const METADATA_LOCATION: &str = "metadata_location";
/// The properties that put a table's files elsewhere than its folder.
pub(crate) const OTHER_FOLDERS: [&str; 2] = ["write.data.path", "write.metadata.path"];
/// Of several texts of a view, the first in one of these is run.
const DIALECTS: [&str; 5] = ["spark", "trino", "athena", "presto", "hive"];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata_location: Option<String>,
    metadata: Metadata,
    config: Option<Map<String, Value>>,
    storage_credentials: Option<Vec<Value>>,
}

/// Of a table or a view.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    location: Option<String>,
    schemas: Option<Vec<Value>>,
    #[serde(default)]
    current_schema_id: Value,
    #[serde(default)]
    properties: Value,
    versions: Option<Vec<Value>>,
    #[serde(default)]
    current_version_id: Value,
}

pub(crate) fn database(name: &str, answer: &Answer) -> Result<DatabaseRecord> {
    let mut database = DatabaseRecord::default();
    database.name = name.to_owned();
    database.parameters = texts(&answer.json::<Value>()?["properties"]);
    database.location = database.parameters.remove("location");
    database.comment = database.parameters.remove("comment");
    Ok(database)
}

pub(crate) fn properties_of(database: &DatabaseRecord) -> Properties {
    let own = [
        ("location", &database.location),
        ("comment", &database.comment),
    ];
    let own = own
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)));
    database.parameters.clone().into_iter().chain(own).collect()
}

/// With the keys that the answer has for its files.
pub(crate) fn table(database: &str, name: &str, answer: &Answer) -> Result<(TableRecord, Grants)> {
    let Loaded {
        metadata_location,
        metadata,
        config,
        storage_credentials,
    } = answer.json()?;
    let config = config.unwrap_or_default();
    if config
        .get("scan-planning-mode")
        .is_some_and(|mode| mode == "server")
    {
        return Err(Error::new(
            ErrorKind::Denied,
            "its catalog lets only its own server plan a scan of it",
        ));
    }
    let location = metadata.location.as_deref().ok_or_else(Answer::garbled)?;
    let mut table = named(database, name);
    table.storage.location = Some(location.to_owned());
    table.storage.columns = metadata.columns(&metadata.current_schema_id);
    // Any other could pass for the marker of another format, or for the right to delete a folder.
    table.parameters = texts(&metadata.properties);
    table.parameters.retain(|key, _| {
        ["comment", writable::PARAMETER]
            .iter()
            .chain(&OTHER_FOLDERS)
            .any(|kept| kept == key)
    });
    table
        .parameters
        .insert("table_type".into(), "ICEBERG".into());
    let file = metadata_location.filter(|file| !file.is_empty());
    table.parameters.insert(
        METADATA_LOCATION.into(),
        file.unwrap_or_else(|| format!("{location}/metadata/staged")),
    );
    table.enclosure.metadata =
        json_member(&answer.body, "metadata").map(|json| answer.body.slice(json));
    table.mark_as_read();
    Ok((
        table,
        Grants {
            config,
            credentials: storage_credentials.unwrap_or_default(),
        },
    ))
}

pub(crate) fn view(database: &str, name: &str, answer: &Answer) -> Result<TableRecord> {
    let Loaded { metadata, .. } = answer.json()?;
    let mut versions = metadata.versions.iter().flatten();
    let version = versions
        .find(|version| version["version-id"] == metadata.current_version_id)
        .ok_or_else(Answer::garbled)?;
    let dialect_of = |text: &Value| text["dialect"].as_str().unwrap_or_default().to_lowercase();
    let rank = |text: &&Value| {
        DIALECTS
            .iter()
            .position(|known| *known == dialect_of(text))
            .unwrap_or(DIALECTS.len())
    };
    let chosen = items(&version["representations"])
        .min_by_key(rank)
        .ok_or_else(Answer::garbled)?;

    let mut view = named(database, name);
    view.kind = TableKind::View;
    view.view_original_text = chosen["sql"].as_str().map(str::to_owned);
    view.storage.columns = metadata.columns(&version["schema-id"]);
    let namespace =
        Vec::from_iter(items(&version["default-namespace"]).filter_map(Value::as_str)).join(".");
    let summary = &version["summary"];
    let details = [
        (VIEW_DIALECT, Some(&*dialect_of(chosen))),
        (VIEW_CATALOG, version["default-catalog"].as_str()),
        (
            VIEW_SCHEMA,
            Some(&*namespace).filter(|name| !name.is_empty()),
        ),
        ("comment", metadata.properties["comment"].as_str()),
        (IS_ANSI, metadata.properties[IS_ANSI].as_str()),
        (
            "spark.sql.create.version",
            summary["engine-version"]
                .as_str()
                .filter(|_| summary["engine-name"] == "spark"),
        ),
    ]
    .map(|(key, value)| Some((key.to_owned(), value?.to_owned())));
    view.parameters.extend(details.into_iter().flatten());
    let in_query = metadata.properties[QUERY_COLUMNS]
        .as_str()
        .into_iter()
        .flat_map(|names| names.split(','));
    view.parameters.extend(
        in_query
            .enumerate()
            .map(|(at, name)| (format!("view.query.out.col.{at}"), name.to_owned())),
    );
    Ok(view)
}

impl Metadata {
    fn columns(&self, schema_id: &Value) -> Vec<Column> {
        let schema = self
            .schemas
            .iter()
            .flatten()
            .find(|schema| schema["schema-id"] == *schema_id);
        let column = |field: &Value| {
            let mut column = Column::new(
                field["name"].as_str().unwrap_or_default(),
                hive_type(&field["type"]),
            );
            column.comment = field["doc"].as_str().map(str::to_owned);
            column
        };
        schema
            .into_iter()
            .flat_map(|schema| items(&schema["fields"]))
            .map(column)
            .collect()
    }
}

fn hive_type(iceberg: &Value) -> String {
    match iceberg
        .as_str()
        .or(iceberg["type"].as_str())
        .unwrap_or_default()
    {
        "struct" => {
            let member = |field: &Value| {
                format!(
                    "`{}`:{}",
                    field["name"]
                        .as_str()
                        .unwrap_or_default()
                        .replace('`', "``"),
                    hive_type(&field["type"])
                )
            };
            format!(
                "struct<{}>",
                Vec::from_iter(items(&iceberg["fields"]).map(member)).join(",")
            )
        }
        "list" => format!("array<{}>", hive_type(&iceberg["element"])),
        "map" => format!(
            "map<{},{}>",
            hive_type(&iceberg["key"]),
            hive_type(&iceberg["value"])
        ),
        "long" => "bigint".into(),
        "timestamptz" => "timestamp with local time zone".into(),
        fixed if fixed.starts_with("fixed[") => "binary".into(),
        alike => alike.replace(' ', ""),
    }
}

fn named(database: &str, name: &str) -> TableRecord {
    let mut table = TableRecord::default();
    table.database = database.to_owned();
    table.name = name.to_owned();
    table
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn texts(object: &Value) -> Properties {
    let members = object.as_object().into_iter().flatten();
    members
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect()
}
