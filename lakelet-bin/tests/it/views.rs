//! Records of views as their writers store them, and what a `.slt` file cannot show of views.

use base64::Engine;
use lakelet_core::ErrorKind;
use lakelet_core::metastore::{Column, TableKind, TableRecord};
use lakelet_core::storage::RequestKind;
use serde_json::json;

use crate::lake::{Lake, listed_partitions, requested};

/// Reads `writer [schema.]name (column type, ...) [key=value ...]`, and the query on the next lines.
/// For Trino the keys are those of its JSON, and otherwise those of the record's parameters.
pub fn view_record(description: &str) -> TableRecord {
    let (heading, query) = description.split_once('\n').unwrap();
    let (writer, rest) = heading.split_once(' ').unwrap();
    let (name, rest) = rest.split_once(" (").unwrap();
    let (columns, settings) = rest.rsplit_once(')').unwrap();
    let columns = columns
        .split(", ")
        .map(|column| column.split_once(' ').unwrap());
    let settings = settings
        .split_whitespace()
        .map(|pair| pair.split_once('=').unwrap());
    let (schema, name) = name.split_once('.').unwrap_or(("default", name));

    let mut record = TableRecord::default();
    (record.database, record.name) = (schema.into(), name.into());
    record.kind = TableKind::View;
    if writer == "trino" {
        let columns: Vec<_> = columns
            .map(|(name, of)| json!({"name": name, "type": of}))
            .collect();
        let mut view = json!({"originalSql": query, "columns": columns});
        settings.for_each(|(key, value)| view[key] = value.into());
        let encoded = base64::engine::general_purpose::STANDARD.encode(view.to_string());
        record.view_original_text = Some(format!("/* Presto View: {encoded} */"));
        record.view_expanded_text = Some("/* Presto View */".into());
        record
            .parameters
            .insert("presto_view".into(), "true".into());
        return record;
    }
    record.storage.columns = columns.map(|(name, of)| Column::new(name, of)).collect();
    record.view_original_text = Some(query.into());
    record.view_expanded_text = Some(query.into());
    let version = (writer == "spark").then_some(("spark.sql.create.version", "3.5.0"));
    let parameters = version.into_iter().chain(settings);
    record.parameters = parameters
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    record
}

async fn add_view(lake: &Lake, name: &str, query: &str) {
    lake.store(&view_record(&format!("spark {name} (n int)\n{query}")))
        .await;
}

async fn assert_past_limit(lake: &Lake, view: &str, limit: &str) {
    let error = lake
        .run(&format!("SELECT * FROM {view}"))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error}");
    assert!(error.to_string().contains(limit), "{error}");
}

#[tokio::test]
async fn views_nest_up_to_a_limit() {
    let lake = Lake::new();
    add_view(&lake, "v1", "SELECT 1").await;
    for depth in 2..=33 {
        let query = format!("SELECT n + 1 FROM v{}", depth - 1);
        add_view(&lake, &format!("v{depth}"), &query).await;
    }
    assert_eq!(lake.rows("SELECT * FROM v32").await, ["32"]);
    assert_past_limit(&lake, "v33", "more than 32 deep").await;
}

#[tokio::test]
async fn a_short_text_that_stands_for_a_huge_plan_is_refused() {
    let lake = Lake::new();
    for name in ["doubled0", "left0", "right0"] {
        add_view(&lake, name, "SELECT 1").await;
    }
    for depth in 1..=20 {
        let both = |a, b| {
            format!(
                "SELECT n FROM {a}{0} UNION ALL SELECT n FROM {b}{0}",
                depth - 1
            )
        };
        add_view(
            &lake,
            &format!("doubled{depth}"),
            &both("doubled", "doubled"),
        )
        .await;
        add_view(&lake, &format!("left{depth}"), &both("left", "right")).await;
        add_view(&lake, &format!("right{depth}"), &both("left", "right")).await;
    }
    assert_past_limit(&lake, "doubled20", "steps").await;
    assert_past_limit(&lake, "left20", "1000 views").await;

    let repeating = format!("SELECT {}1{}", "nullif(".repeat(30), ", 0)".repeat(30));
    add_view(&lake, "repeating", &repeating).await;
    assert_past_limit(&lake, "repeating", "parts").await;
    add_view(&lake, "long", &format!("SELECT 1{}", " + 1".repeat(600))).await;
    assert_past_limit(&lake, "long", "500 deep").await;
}

#[tokio::test]
async fn a_table_is_opened_once_however_many_views_read_it() {
    let lake = Lake::new();
    lake.rows(
        "CREATE EXTERNAL TABLE t WITH (format = 'delta', location = '${FIXTURES}/delta/history')",
    )
    .await;
    add_view(&lake, "a", "SELECT count(*) FROM t").await;
    add_view(&lake, "b", "SELECT count(*) FROM a, default.t").await;
    lake.rows("SELECT * FROM t").await;

    let log = lake.engine.storage().record_requests();
    lake.rows("SELECT * FROM t").await;
    let alone = requested(&log, RequestKind::List);
    lake.rows("SELECT count(*) FROM t, a, b").await;
    assert!(!alone.is_empty());
    assert_eq!(requested(&log, RequestKind::List), alone);
}

#[tokio::test]
async fn a_filter_on_a_view_skips_partitions() {
    let lake = Lake::new();
    for day in ["2026-01-01", "2026-01-02", "2026-01-03"] {
        lake.write(&format!("t/dt={day}/rows"), "1\n");
    }
    lake.rows(
        "CREATE EXTERNAL TABLE t (n INT) PARTITIONED BY (dt DATE) STORED AS TEXTFILE LOCATION '${SCRATCH}/t';
         MSCK REPAIR TABLE t",
    )
    .await;
    let view = "spark v (n int, day date)\nSELECT n, dt FROM t WHERE dt > '2026-01-01'";
    lake.store(&view_record(view)).await;

    let log = lake.engine.storage().record_requests();
    assert_eq!(
        lake.rows("SELECT n FROM v WHERE day < '2026-01-03'").await,
        ["1"]
    );
    let listed = listed_partitions(&log);
    assert!(
        matches!(&listed[..], [only] if only.contains("2026-01-02")),
        "{listed:?}"
    );
}
