//! SUMMARIZE: a row for each column, from one pass over the rows.

use lakelet_core::Result;
use lakelet_core::types::{Kind, type_name};

use super::query::Query;
use crate::rows::Rows;
use crate::scope::Scope;

type Applies = fn(Kind) -> bool;

/// The SQL of each figure, with `_` for the column.
const FIGURES: [(&str, &str, Applies); 7] = [
    ("min", "CAST(min(_) AS STRING)", is_ordered),
    ("max", "CAST(max(_) AS STRING)", is_ordered),
    (
        "approx_unique",
        "approx_distinct(CAST(_ AS STRING))",
        is_ordered,
    ),
    ("avg", "avg(CAST(_ AS DOUBLE))", Kind::is_number),
    ("std", "stddev(CAST(_ AS DOUBLE))", Kind::is_number),
    ("count", "count(*)", |_| true),
    ("nulls", "count(*) - count(_)", |_| true),
];

fn is_ordered(kind: Kind) -> bool {
    !kind.is_nested() && !matches!(kind, Kind::Binary | Kind::Null | Kind::Other)
}

pub(super) async fn rows(query: Query, scope: Scope) -> Result<Rows> {
    let given = query.plan(&scope).await?;
    let fields = given.schema().fields().clone();
    let column =
        |name: &str, cells: Vec<String>| format!("unnest([{}]) AS {name}", cells.join(", "));
    let text = |text: &str| format!("'{}'", text.replace('\'', "''"));
    let mut columns = vec![
        column(
            "column_name",
            fields.iter().map(|field| text(field.name())).collect(),
        ),
        column(
            "column_type",
            fields
                .iter()
                .map(|field| text(&type_name(field.data_type())))
                .collect(),
        ),
    ];
    for (name, sql, applies) in FIGURES {
        let cells = fields.iter().enumerate().map(|(position, field)| {
            if applies(Kind::of(field.data_type())) {
                sql.replace("(_", &format!("(c{position}"))
            } else {
                "NULL".into()
            }
        });
        columns.push(column(name, cells.collect()));
    }
    let plan = Query::over(
        given,
        &format!("SELECT {} FROM given", columns.join(", ")),
        &scope,
    )
    .await?;
    Ok(Rows::of_plan(scope, plan))
}
