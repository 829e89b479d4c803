//! The record of a new view, as the engine of its dialect would write it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::sql::sqlparser::ast::{Expr, SelectItem, SetExpr};
use lakelet_core::metastore::{
    Column, TableKind, TableRecord, VIEW_CATALOG, VIEW_DIALECT, VIEW_SCHEMA,
};
use lakelet_core::types::{hive_type_name, parse_hive_type};
use lakelet_core::{Context, Result};
use serde_json::json;

use super::record::{OWN_DIALECT, TRINO_VIEW};
use crate::foreign::{self, Dialect, SPARK_SETTING, trino_type_name};

/// What CREATE VIEW says.
pub struct NewView<'a> {
    /// Not for Lakelet's own.
    pub dialect: Option<Dialect>,
    /// Whether Spark's ANSI mode is on.
    pub is_ansi: bool,
    /// Whether its catalog names a view's dialect, so that the record need be in no engine's own form.
    pub names_dialect: bool,
    /// Its query.
    pub text: &'a str,
    /// As the query gives them.
    pub columns: &'a Fields,
    /// The names that its first columns have instead, each with a comment.
    pub renamed: &'a [(String, Option<String>)],
    /// The catalog and the schema that are current. There is no catalog if it is the view's own.
    pub created_in: (Option<&'a str>, &'a str),
}

/// Without its name.
pub fn record_of(view: &NewView<'_>) -> Result<TableRecord> {
    let mut record = TableRecord::default();
    record.kind = TableKind::View;
    let (catalog, schema) = view.created_in;
    let is_wrapped = needs_wrapping(view)?;
    let mut parameters = Vec::new();
    for (position, field) in view.columns.iter().enumerate() {
        let (name, comment) = view
            .renamed
            .get(position)
            .cloned()
            .unwrap_or((field.name().clone(), None));
        let mut column = Column::new(
            name,
            stored_type(field.data_type())
                .context(|| format!("cannot store column `{}`", field.name()))?,
        );
        column.comment = comment;
        let in_query = if is_wrapped {
            &column.name
        } else {
            field.name()
        };
        parameters.push((format!("view.query.out.col.{position}"), in_query.clone()));
        record.storage.columns.push(column);
    }
    let text = if is_wrapped {
        wrapped(view, &record.storage.columns)
    } else {
        view.text.to_owned()
    };
    record.view_original_text = Some(text.clone());
    record.view_expanded_text = Some(text.clone());
    let mut set = |key: &str, value: &str| parameters.push((key.to_owned(), value.to_owned()));
    if view.dialect == Some(Dialect::Spark) {
        set(
            &format!("{SPARK_SETTING}ansi.enabled"),
            &view.is_ansi.to_string(),
        );
    }
    match view.dialect {
        Some(Dialect::Trino) if !view.names_dialect => {
            let columns = record.storage.columns.iter().zip(view.columns);
            let columns = Vec::from_iter(columns.map(|(column, field)| json!({"name": column.name, "type": trino_type_name(field.data_type())})));
            let definition = json!({
                "originalSql": text, "catalog": catalog.unwrap_or("hive"), "schema": schema, "columns": columns, "runAsInvoker": true,
            });
            record.view_original_text = Some(format!(
                "{TRINO_VIEW} {} */",
                STANDARD.encode(definition.to_string())
            ));
            record.view_expanded_text = Some("/* Presto View */".into());
            set("presto_view", "true");
            set("comment", "Presto View");
        }
        Some(Dialect::Spark) if !view.names_dialect => {
            set("view.query.out.numCols", &view.columns.len().to_string());
            set("view.catalogAndNamespace.numParts", "2");
            set(
                "view.catalogAndNamespace.part.0",
                catalog.unwrap_or("spark_catalog"),
            );
            set("view.catalogAndNamespace.part.1", schema);
            set("spark.sql.create.version", "4.0.0");
        }
        other => {
            set(VIEW_DIALECT, other.map_or(OWN_DIALECT, Dialect::name));
            set(VIEW_SCHEMA, schema);
            catalog.inspect(|catalog| set(VIEW_CATALOG, catalog));
        }
    }
    record.parameters.extend(parameters);
    Ok(record)
}

/// Spark and Trino find a view's columns by name in its query, and have names of their own for an expression without
/// an alias. Trino also has no place for a column list.
fn needs_wrapping(view: &NewView<'_>) -> Result<bool> {
    Ok(match view.dialect {
        Some(Dialect::Trino) if !view.renamed.is_empty() => true,
        Some(dialect @ (Dialect::Spark | Dialect::Trino)) => {
            !names_its_columns(&foreign::parse(view.text, dialect)?.body)
        }
        _ => false,
    })
}

fn names_its_columns(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => select.projection.iter().all(|item| match item {
            SelectItem::UnnamedExpr(expr) => {
                matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
            }
            _ => true,
        }),
        SetExpr::Query(query) => names_its_columns(&query.body),
        SetExpr::SetOperation { left, .. } => names_its_columns(left),
        _ => false,
    }
}

/// Its query inside one that names the columns by position.
fn wrapped(view: &NewView<'_>, columns: &[Column]) -> String {
    let quote = if view.dialect == Some(Dialect::Spark) {
        '`'
    } else {
        '"'
    };
    let names = Vec::from_iter(columns.iter().map(|column| {
        let doubled = column.name.replace(quote, &format!("{quote}{quote}"));
        format!("{quote}{doubled}{quote}")
    }));
    format!(
        "SELECT * FROM (\n{}\n) AS named ({})",
        view.text,
        names.join(", ")
    )
}

fn stored_type(data_type: &DataType) -> Result<String> {
    let name = if data_type.is_null() {
        "string".into()
    } else {
        hive_type_name(data_type)
    };
    parse_hive_type(&name).map(|_| name)
}
