//! What a view's record says: who wrote it, its text, its schema and its columns.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::arrow::datatypes::DataType;
use lakelet_core::metastore::{
    Column, TableKind, TableRecord, VIEW_CATALOG, VIEW_DIALECT, VIEW_SCHEMA, spark_columns,
};
use lakelet_core::types::parse_hive_type;
use lakelet_core::{Context, Error, Result};
use serde::Deserialize;

use crate::foreign::{Dialect, parse_trino_type, untranslatable};

/// How a record names Lakelet's own dialect.
pub const OWN_DIALECT: &str = "lakelet";

pub(super) const TRINO_VIEW: &str = "/* Presto View:";
const TRINO_MATERIALIZED_VIEW: &str = "/* Presto Materialized View:";

pub(super) struct Definition {
    /// Not for Lakelet's own.
    pub(super) dialect: Option<Dialect>,
    pub(super) text: String,
    /// The catalog and the schema that were current when it was created, in lower case.
    pub(super) catalog: Option<String>,
    pub(super) schema: Option<String>,
    pub(super) columns: Vec<DeclaredColumn>,
}

pub(super) struct DeclaredColumn {
    pub(super) name: String,
    /// What the query called it, which a column list may have changed.
    pub(super) name_in_query: String,
    pub(super) data_type: DataType,
}

/// The JSON that Presto, Trino and Athena wrap in a comment.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TrinoView {
    original_sql: String,
    catalog: Option<String>,
    schema: Option<String>,
    #[serde(default)]
    columns: Vec<TrinoColumn>,
}

#[derive(Deserialize)]
struct TrinoColumn {
    name: String,
    r#type: String,
}

/// The query as its author would know it, even if it cannot be run.
pub fn query_text(record: &TableRecord) -> Option<String> {
    let text = match trino_view(record) {
        Some(Ok(view)) => view.original_sql.trim_end().to_owned(),
        _ => first_text([&record.view_original_text, &record.view_expanded_text])?,
    };
    Some(lakelet_core::redaction::text(&text).into_owned())
}

/// The names of its columns, if they are known to differ from those in its query.
pub fn given_names(record: &TableRecord) -> Option<impl Iterator<Item = &str>> {
    let names = record
        .storage
        .columns
        .iter()
        .map(|column| column.name.as_str());
    let in_query = |index| record.parameter(&format!("view.query.out.col.{index}"));
    let is_renamed = names.clone().enumerate().any(|(index, name)| {
        in_query(index).is_some_and(|other| !other.eq_ignore_ascii_case(name))
    });
    is_renamed.then_some(names)
}

/// The text of a view in Lakelet's own dialect.
pub fn own_query(record: &TableRecord) -> Option<String> {
    first_text([&record.view_expanded_text, &record.view_original_text])
        .filter(|_| record.parameter_is(VIEW_DIALECT, OWN_DIALECT))
}

impl Definition {
    pub(super) fn of(record: &TableRecord) -> Result<Self> {
        if let Some(kind) = foreign_kind(record) {
            return Err(Error::unsupported(format!(
                "it is {kind}, which is not supported"
            )));
        }
        let definition = match trino_view(record) {
            Some(view) => Self::of_trino(view?)?,
            None if let Some(dialect) = record.parameter(VIEW_DIALECT) => {
                Self::in_dialect(dialect, record)?
            }
            None if has_key(record, "spark.sql.") || has_key(record, "view.query.out.") => {
                Self::of_spark(record)?
            }
            None => Self::of_hive(record)?,
        };
        if definition.columns.is_empty() {
            return Err(Error::corrupt("its record lists no columns"));
        }
        Ok(definition)
    }

    fn in_dialect(name: &str, record: &TableRecord) -> Result<Self> {
        let mut view = Self::of_spark(record)?;
        view.dialect = match name {
            OWN_DIALECT => None,
            _ => Some(
                Dialect::named(name)
                    .ok_or_else(|| untranslatable(format!("the dialect `{name}`")))?,
            ),
        };
        [view.catalog, view.schema] =
            [VIEW_CATALOG, VIEW_SCHEMA].map(|key| record.parameter(key).map(str::to_lowercase));
        Ok(view)
    }

    fn of_trino(view: TrinoView) -> Result<Self> {
        let columns = (view.columns.iter())
            .map(|column| declared(&column.name, parse_trino_type(&column.r#type)));
        Ok(Self {
            dialect: Some(Dialect::Trino),
            columns: columns.collect::<Result<_>>()?,
            text: view.original_sql,
            catalog: view.catalog.map(|name| name.to_lowercase()),
            schema: view.schema.map(|name| name.to_lowercase()),
        })
    }

    fn of_spark(record: &TableRecord) -> Result<Self> {
        let mut view = Self::of_hive(record)?;
        view.dialect = Some(Dialect::Spark);
        if let Some((columns, _)) = spark_columns(record, "timestamp")? {
            view.columns = hive_columns(&columns)?;
        }
        for (index, column) in view.columns.iter_mut().enumerate() {
            if let Some(name) = record.parameter(&format!("view.query.out.col.{index}")) {
                name.clone_into(&mut column.name_in_query);
            }
        }
        let name = |key: &str| record.parameter(key).map(str::to_lowercase);
        view.catalog = name("view.catalogAndNamespace.part.0");
        view.schema = name("view.catalogAndNamespace.part.1").or(name("view.default.database"));
        if name("view.catalogAndNamespace.part.2").is_some() {
            return Err(untranslatable("a nested namespace"));
        }
        Ok(view)
    }

    /// In the expanded text Hive has qualified every name, and replaced `*`.
    fn of_hive(record: &TableRecord) -> Result<Self> {
        let text = first_text([&record.view_expanded_text, &record.view_original_text]);
        Ok(Self {
            dialect: Some(Dialect::Hive),
            text: text.ok_or_else(|| Error::corrupt("its record holds no query"))?,
            catalog: None,
            schema: None,
            columns: hive_columns(record.storage.columns.iter().chain(&record.partition_keys))?,
        })
    }
}

fn foreign_kind(record: &TableRecord) -> Option<&'static str> {
    let text = record.view_original_text.as_deref().unwrap_or_default();
    if record.kind == TableKind::MaterializedView || text.starts_with(TRINO_MATERIALIZED_VIEW) {
        Some("a materialized view")
    } else if record.parameter_is("table_type", "iceberg-view") {
        Some("an Iceberg view")
    } else if has_key(record, "flink.") || record.parameter_is("is_generic", "true") {
        Some("a Flink view")
    } else {
        None
    }
}

fn trino_view(record: &TableRecord) -> Option<Result<TrinoView>> {
    let text = record.view_original_text.as_deref().unwrap_or_default();
    let encoded = [TRINO_VIEW, TRINO_MATERIALIZED_VIEW]
        .iter()
        .find_map(|start| text.trim().strip_prefix(start)?.strip_suffix("*/"));
    if encoded.is_none() && !record.parameter_is("presto_view", "true") {
        return None;
    }
    let view = encoded
        .and_then(|encoded| STANDARD.decode(encoded.trim()).ok())
        .and_then(|json| serde_json::from_slice(&json).ok());
    Some(view.ok_or_else(|| Error::corrupt("its text is not that of a Presto view")))
}

fn has_key(record: &TableRecord, prefix: &str) -> bool {
    record.parameters.keys().any(|key| key.starts_with(prefix))
}

fn first_text(texts: [&Option<String>; 2]) -> Option<String> {
    let mut texts = texts.into_iter().flatten();
    texts.find(|text| !text.trim().is_empty()).cloned()
}

fn hive_columns<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Result<Vec<DeclaredColumn>> {
    let column = |column: &Column| match column.hive_type.as_str() {
        "void" => declared(&column.name, Ok(DataType::Null)),
        name => declared(&column.name, parse_hive_type(name)),
    };
    columns.into_iter().map(column).collect()
}

fn declared(name: &str, data_type: Result<DataType>) -> Result<DeclaredColumn> {
    Ok(DeclaredColumn {
        name: name.to_owned(),
        name_in_query: name.to_owned(),
        data_type: data_type.context(|| format!("cannot read column `{name}`"))?,
    })
}
