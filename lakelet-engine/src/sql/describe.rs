//! DESCRIBE and SHOW COLUMNS.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, StringArray};
use datafusion::arrow::datatypes::{FieldRef, Fields};
use lakelet_core::format::Claim;
use lakelet_core::{Context, Result, redaction, types};
use lakelet_dialects::view::query_text;

use super::columns_of;
use super::create::find_column;
use super::cursor::Cursor;
use super::lexer::Kind;
use super::query::Query;
use crate::catalog::TableName;
use crate::rows::Rows;
use crate::scope::Scope;

/// The properties by which engines say what a table is.
const MARKS: [&str; 4] = [
    "table_type",
    "spark.sql.sources.provider",
    "storage_handler",
    "classification",
];

#[derive(Debug)]
pub(crate) enum Describe {
    /// The columns of a query, or of a table as a query sees it.
    Columns(Box<Query>),
    /// Also what the table's record says of each.
    Extended(Vec<String>),
    /// The whole record, and what is made of it.
    Formatted(Vec<String>),
}

impl Describe {
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        if !cursor.take_any(&["describe", "desc", "show columns in"]) {
            cursor.expect("show columns from")?;
        }
        let name_follows =
            |cursor: &Cursor<'_>| matches!(cursor.kind_at(1), Some(Kind::Word | Kind::QuotedName));
        if name_follows(cursor) {
            cursor.take("table");
        }
        if name_follows(cursor) && cursor.take("extended") {
            return Ok(Self::Extended(cursor.dotted_name()?));
        }
        if name_follows(cursor) && cursor.take("formatted") {
            return Ok(Self::Formatted(cursor.dotted_name()?));
        }
        Query::or_table(cursor).map(Box::new).map(Self::Columns)
    }

    pub(super) async fn run(self, scope: Scope) -> Result<Rows> {
        let scope = scope.for_describing();
        let columns = match self {
            Self::Columns(query) => basics(query.plan(&scope).await?.schema().fields()),
            Self::Formatted(name) => formatted(&scope.table(&name)?, &scope).await?,
            Self::Extended(name) => {
                let table = scope.table(&name)?;
                let record = table.record().await?;
                let schema = columns_of(&table, record.clone(), &scope).await;
                let schema = schema.context(|| table.cannot_read())?;
                let fields = schema.fields();
                let key_of = |field: &FieldRef| find_column(&record.partition_keys, field.name());
                let is_key = fields.iter().map(|field| Some(key_of(field).is_some()));
                let is_key = BooleanArray::from_iter(is_key);
                let comments = fields.iter().map(|field| {
                    let column =
                        find_column(&record.storage.columns, field.name()).or(key_of(field))?;
                    column.comment.as_deref().map(redaction::text)
                });
                let mut columns = basics(fields);
                columns.push(("is_partition_key", Arc::new(is_key)));
                columns.push(("comment", Arc::new(comments.collect::<StringArray>())));
                columns
            }
        };
        Rows::of_columns(scope, columns)
    }
}

fn basics(fields: &Fields) -> Vec<(&'static str, ArrayRef)> {
    let column = |value: fn(&FieldRef) -> String| {
        Arc::new(StringArray::from_iter_values(fields.iter().map(value))) as ArrayRef
    };
    let data_types = column(|field| types::without_views(field).data_type().to_string());
    let nullable = column(|field| if field.is_nullable() { "YES" } else { "NO" }.into());
    vec![
        ("column_name", column(|field| field.name().clone())),
        ("data_type", data_types),
        ("is_nullable", nullable),
    ]
}

/// It also shows a table that cannot be read, and why.
async fn formatted(table: &TableName, scope: &Scope) -> Result<Vec<(&'static str, ArrayRef)>> {
    let record = table.record().await?;
    let mut lines = Vec::new();
    let mut add = |section, name: &str, value: &str| {
        lines.push([section, name, &redaction::property(name, value)].map(str::to_owned))
    };
    match columns_of(table, record.clone(), scope).await {
        Ok(schema) => schema
            .fields()
            .iter()
            .for_each(|field| add("column", field.name(), &types::type_name(field.data_type()))),
        Err(refusal) => add("table", "unreadable", &refusal.summary()),
    }
    record
        .partition_keys
        .iter()
        .for_each(|key| add("partition key", &key.name, &key.hive_type));
    add(
        "table",
        "kind",
        &format!("{:?}", record.kind).to_lowercase(),
    );
    if let Some(plugin) = scope
        .plugins()
        .format_of(&record)
        .ok()
        .filter(|_| !record.kind.is_view())
    {
        add("table", "format", plugin.name());
        let marks = MARKS
            .iter()
            .filter_map(|key| Some(format!("{key} = {}", record.parameter(key)?)));
        let reason = match (
            plugin.format.claim(&record),
            Vec::from_iter(marks).join(", "),
        ) {
            (Some(Claim::FileLayout), _) => {
                "no format has marked its record, so its SerDe says how to read its files".into()
            }
            (_, marks) if marks.is_empty() => "its record has this format's classes".into(),
            (_, marks) => format!("its record has {marks}"),
        };
        add("table", "format chosen because", &reason);
        add(
            "table",
            "location",
            &plugin.format.location(&record).unwrap_or_default(),
        );
    }
    let storage = &record.storage;
    let fields = [
        ("location", &storage.location),
        ("serde", &storage.serde),
        ("input format", &storage.input_format),
        ("output format", &storage.output_format),
        ("query", &query_text(&record)),
    ];
    fields
        .into_iter()
        .filter_map(|(name, value)| Some((name, value.as_deref()?)))
        .for_each(|(name, value)| add("record", name, value));
    storage
        .serde_parameters
        .iter()
        .for_each(|(key, value)| add("serde property", key, value));
    record
        .parameters
        .iter()
        .for_each(|(key, value)| add("property", key, value));
    let column = |position: usize| {
        Arc::new(StringArray::from_iter_values(
            lines.iter().map(|line| &line[position]),
        )) as ArrayRef
    };
    Ok(vec![
        ("section", column(0)),
        ("name", column(1)),
        ("value", column(2)),
    ])
}
