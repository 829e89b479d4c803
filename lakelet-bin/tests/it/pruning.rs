//! No skipping may change an answer: random predicates give the same rows with pruning on and off.
//!
//! The predicates compare a table's columns with values taken from it, so they fall on the very bounds
//! that files, row groups and pages are skipped by.

use datafusion::arrow::datatypes::DataType;
use lakelet_core::storage::RequestKind;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::lake::{Lake, requested};

const PREDICATES: usize = 80;

#[tokio::test(flavor = "multi_thread")]
async fn hive_parquet() {
    let lake = Lake::new();
    let partitions = [
        "p=a/n=1",
        "p=a%2Fb/n=07",
        "p=__HIVE_DEFAULT_PARTITION__/n=-3",
        "p=b/n=__HIVE_DEFAULT_PARTITION__",
    ];
    for (number, partition) in partitions.iter().enumerate() {
        // The files differ from the table in case, width and time unit, and one lacks a column.
        let late = if number == 0 {
            ""
        } else {
            ", nullif(v % 2 = 0, v % 3 = 0) AS late"
        };
        lake.rows(&format!(
            "COPY (SELECT CAST(v AS INT) AS ID, CAST(nullif(v, 30) / 4.0 AS DECIMAL(6, 2)) AS amount,
                CASE WHEN v % 7 > 0 THEN repeat('x', 70 * (v % 2)) || v END AS s,
                CASE v % 9 WHEN 0 THEN 'NaN'::DOUBLE WHEN 1 THEN NULL ELSE v * 1e0 END AS d,
                to_timestamp_nanos(nullif(v, 41) * 700) AS ts, to_date(CAST(v / 5 AS INT)) AS day {late}
              FROM (SELECT value + 20 * {number} AS v FROM range(24)) ORDER BY 1)
             TO '${{SCRATCH}}/t/{partition}/f.parquet'
             OPTIONS (max_row_group_size 6, data_page_row_count_limit 2, write_batch_size 2)"
        ))
        .await;
    }
    let create = "CREATE EXTERNAL TABLE t (id BIGINT, amount DECIMAL(9, 2), s STRING, d DOUBLE, ts TIMESTAMP, day DATE, late BOOLEAN)
                  PARTITIONED BY (p STRING, n INT) STORED AS PARQUET LOCATION '${SCRATCH}/t'; MSCK REPAIR TABLE t";
    check(&lake, create).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn hive_text() {
    let create = "CREATE EXTERNAL TABLE t (id INT, s STRING) PARTITIONED BY (p STRING, n INT)
                  STORED AS TEXTFILE LOCATION '${FIXTURES}/hive/text_partitioned'; MSCK REPAIR TABLE t";
    check(&Lake::new(), create).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn delta() {
    let create =
        "CREATE EXTERNAL TABLE t WITH (format = 'delta', location = '${FIXTURES}/delta/pruning')";
    check(&Lake::new(), create).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn paimon_append() {
    let create =
        "CREATE EXTERNAL TABLE t WITH (format = 'paimon', location = '${FIXTURES}/paimon/pruning')";
    check(&Lake::new(), create).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn paimon_primary_keys() {
    let create = "CREATE EXTERNAL TABLE t WITH (format = 'paimon', location = '${FIXTURES}/paimon/pruning_keys')";
    check(&Lake::new(), create).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn paimon_library_reader() {
    let create =
        "CREATE EXTERNAL TABLE t WITH (format = 'paimon', location = '${FIXTURES}/paimon/pruning');
                  SET lakelet.scan.reader = 'library'";
    check(&Lake::new(), create).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn iceberg() {
    let create = "CREATE EXTERNAL TABLE t WITH (format = 'iceberg', allow_moved_paths = true,
                  metadata_location = '${FIXTURES}/iceberg/pruning/metadata/latest.metadata.json')";
    check(&Lake::new(), create).await;
}

/// `create` registers a table named `t`.
async fn check(lake: &Lake, create: &str) {
    lake.rows(create).await;
    let predicates = predicates(columns(lake).await);
    let (mut random, log) = (
        TestRunner::deterministic(),
        lake.engine.storage().record_requests(),
    );
    let (mut files_read, mut rows_found) = ([0, 0], 0);
    for _ in 0..PREDICATES {
        let predicate = predicates.new_tree(&mut random).unwrap().current();
        let mut answers = Vec::new();
        for pruning in [false, true] {
            let mut rows = lake
                .rows(&format!(
                    "SET lakelet.scan.pruning = {pruning}; SELECT * FROM t WHERE {predicate}"
                ))
                .await;
            rows.sort();
            answers.push(rows);
            let mut files = requested(&log, RequestKind::Get);
            files.dedup();
            files_read[usize::from(pruning)] += files.len();
        }
        assert_eq!(answers[0], answers[1], "{predicate}");
        let counted = lake
            .rows(&format!("SELECT count(*) FROM t WHERE {predicate}"))
            .await;
        assert_eq!(counted, [answers[0].len().to_string()], "{predicate}");
        log.take();
        rows_found += answers[0].len();
    }
    assert!(
        rows_found > 0 && files_read[1] < files_read[0],
        "nothing was pruned, or everything: {files_read:?}"
    );
}

#[derive(Clone, Debug)]
struct Column {
    name: String,
    is_string: bool,
    /// As SQL.
    values: Vec<String>,
}

async fn columns(lake: &Lake) -> Vec<Column> {
    let schema = lake
        .session
        .execute("SELECT * FROM t")
        .await
        .unwrap()
        .unwrap()
        .schema();
    let mut columns = Vec::new();
    for field in schema.fields() {
        let (name, data_type) = (format!("`{}`", field.name()), field.data_type());
        if !(data_type.is_primitive() || data_type.is_string() || *data_type == DataType::Boolean) {
            continue;
        }
        let texts = lake
            .rows(&format!(
                "SELECT DISTINCT {name} FROM t WHERE {name} IS NOT NULL ORDER BY 1"
            ))
            .await;
        let literal = |text: &String| {
            format!(
                "arrow_cast('{}', '{data_type}')",
                text.replace("(empty)", "").replace('\'', "''")
            )
        };
        let values = texts.iter().map(literal).chain(["NULL".into()]).collect();
        columns.push(Column {
            name,
            is_string: data_type.is_string(),
            values,
        });
    }
    columns
}

fn predicates(columns: Vec<Column>) -> impl Strategy<Value = String> {
    let comparison = select(columns).prop_flat_map(
        |Column {
             name,
             is_string,
             values,
         }| {
            let mut forms = vec![
                "= $1",
                "<> $1",
                "< $1",
                "<= $1",
                "> $1",
                ">= $1",
                "IS NULL",
                "IS NOT NULL",
                "IN ($1, $2)",
            ];
            forms.extend([
                "NOT IN ($1, $2)",
                "BETWEEN $1 AND $2",
                "IS DISTINCT FROM $1",
                "IS NOT DISTINCT FROM $1",
            ]);
            forms.extend(
                ["LIKE left($1, 2) || '%'", "NOT LIKE left($1, 1) || '%'"]
                    .into_iter()
                    .filter(|_| is_string),
            );
            (select(forms), select(values.clone()), select(values)).prop_map(
                move |(form, first, second)| {
                    format!(
                        "({name} {})",
                        form.replace("$1", &first).replace("$2", &second)
                    )
                },
            )
        },
    );
    comparison.prop_recursive(2, 4, 2, |inner| {
        prop_oneof![
            2 => (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("({a} AND {b})")),
            2 => (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("({a} OR {b})")),
            1 => inner.prop_map(|a| format!("(NOT {a})")),
        ]
    })
}
