//! DESCRIBE and SHOW COLUMNS.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, StringArray};
use datafusion::arrow::datatypes::{FieldRef, Fields};
use lakelet_core::{Context, Result, redaction, types};

use super::columns_of;
use super::create::find_column;
use super::cursor::Cursor;
use super::lexer::Kind;
use super::query::Query;
use crate::rows::Rows;
use crate::scope::Scope;

#[derive(Debug)]
pub(crate) enum Describe {
    /// The columns of a query, or of a table as a query sees it.
    Columns(Query),
    /// Also what the table's record says of each.
    Extended(Vec<String>),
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
        if name_follows(cursor) && cursor.take_any(&["extended", "formatted"]) {
            return Ok(Self::Extended(cursor.dotted_name()?));
        }
        if cursor.at_end() {
            return Err(cursor.expected("a table or a query"));
        }
        let is_query = matches!(cursor.word_at(0).as_str(), "select" | "with" | "values")
            || cursor.kind_at(0) == Some(Kind::Sign('('));
        let start = if is_query { "" } else { "SELECT * FROM " };
        let query = cursor.parse_rest(|rest| {
            Query::parse(&format!("{start}{rest}"))
                .map_err(|error| error.shifted(-(start.len() as isize)))
        });
        query.map(Self::Columns)
    }

    pub(super) async fn run(self, scope: Scope) -> Result<Rows> {
        let scope = scope.for_describing();
        let columns = match self {
            Self::Columns(query) => basics(query.plan(&scope).await?.schema().fields()),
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
