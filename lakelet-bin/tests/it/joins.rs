//! No join order, join method or filter on keys may change an answer, and each saves what it should.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::lake::Lake;

const QUERIES: usize = 120;

const AS_WRITTEN: &str = "SET datafusion.optimizer.join_reordering = false;
    SET datafusion.optimizer.enable_join_dynamic_filter_pushdown = false;
    SET datafusion.execution.target_partitions = 1; SET lakelet.scan.pruning = false";
const A_TABLE_FOR_EACH_THREAD: &str = "SET datafusion.execution.target_partitions = 3;
    SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0;
    SET datafusion.optimizer.repartition_file_min_size = 1; SET datafusion.execution.batch_size = 16";
const BY_MERGING: &str = "SET datafusion.execution.target_partitions = 2;
    SET datafusion.optimizer.prefer_hash_join = false";

/// Tables of 7, 20 and 60 rows, with the same column names, repeated keys and NULLs.
async fn three_tables(settings: &str) -> Lake {
    let lake = Lake::new();
    for (table, rows) in [("small", 7), ("medium", 20), ("large", 60)] {
        lake.rows(&format!(
            "COPY (SELECT value AS id, nullif(value * 7 % 23, 5) AS a, CAST(nullif(value / 3, 2) AS INT) AS b,
                          'text number ' || nullif(value % 17, 3) AS s FROM range({rows}) ORDER BY 1)
             TO '${{SCRATCH}}/{table}/f.parquet' OPTIONS (max_row_group_size 16);
             CREATE EXTERNAL TABLE {table} (id BIGINT, a BIGINT, b INT, s STRING) LOCATION '${{SCRATCH}}/{table}'"
        ))
        .await;
    }
    lake.rows(settings).await;
    lake
}

/// Each has the columns of the tables.
fn inputs() -> impl Strategy<Value = String> {
    let forms = select(&[
        "$t",
        "$t",
        "$t",
        "(SELECT * FROM $t WHERE a < 12)",
        "(SELECT * FROM $t WHERE id % 4 = 1)",
        "(SELECT a AS id, id AS a, b + 1 AS b, s FROM $t)",
        "(SELECT min(id) AS id, count(*) AS a, b, max(s) AS s FROM $t GROUP BY b)",
        "(SELECT count(*) AS id, a, b, max(s) AS s FROM $t GROUP BY ROLLUP (a, b))",
        "(SELECT * FROM $t ORDER BY id DESC LIMIT 9)",
        "(SELECT * FROM $t UNION ALL SELECT * FROM small)",
        "(SELECT id, CAST(rank() OVER (ORDER BY a) AS BIGINT) AS a, b, s FROM $t)",
    ]);
    (forms, select(&["small", "medium", "large"]))
        .prop_map(|(form, table)| form.replace("$t", table))
}

/// Between the input `$new`, and the earlier ones `$old` and `$other`.
fn conditions() -> impl Strategy<Value = String> {
    let numbers = || select(&["id", "id", "a", "b"]);
    let forms = select(&[
        "$new.$1 = $old.$2",
        "$new.$1 = $old.$2",
        "$new.$1 = $old.$2",
        "$new.s = $old.s",
        "$new.$1 = $old.$2 AND $new.$1 = $other.id",
        "$new.$1 = $old.$2 AND $new.a = $old.$2",
        "$new.$1 = $old.$2 AND $new.s = $other.s",
        "$new.$1 = $old.$2 AND $new.a <> $other.id",
        "$new.$1 = $old.$2 + $other.b",
        "($new.$1 IS NOT DISTINCT FROM $old.$2)",
    ]);
    (forms, numbers(), numbers()).prop_map(|(form, a, b)| form.replace("$1", a).replace("$2", b))
}

fn queries() -> impl Strategy<Value = String> {
    let kinds = select(&["", "", "", "", "", "LEFT", "RIGHT", "FULL"]);
    let step = || (inputs(), conditions(), any::<[Index; 2]>());
    let tests = select(&["EXISTS", "NOT EXISTS", "t0.id = 3 OR EXISTS"]);
    let joins = prop::collection::vec((kinds, step()), 1..5);
    let outputs = select(&[
        "count(*)",
        "t0.a, t1.a, t1.s",
        "t1.id, $last.id AS last, $last.b",
    ]);
    (inputs(), joins, prop::option::of((tests, step())), outputs).prop_map(
        |(first, joins, subquery, output)| {
            let on = |condition: &str, new: usize, [old, other]: &[Index; 2]| {
                (condition.replace("$new", &format!("t{new}")))
                    .replace("$old", &format!("t{}", old.index(new)))
                    .replace("$other", &format!("t{}", other.index(new)))
            };
            let output = output.replace("$last", &format!("t{}", joins.len()));
            let mut query = format!("SELECT {output} FROM {first} t0");
            for (new, (kind, (input, condition, earlier))) in (1..).zip(&joins) {
                query += &format!(
                    " {kind} JOIN {input} t{new} ON {}",
                    on(condition, new, earlier)
                );
            }
            if let Some((test, (input, condition, earlier))) = subquery {
                let new = joins.len() + 1;
                let condition = on(&condition, new, &earlier);
                query += &format!(" WHERE {test} (SELECT 1 FROM {input} t{new} WHERE {condition})");
            }
            query
        },
    )
}

async fn sorted_rows(lake: &Lake, query: &str) -> Vec<String> {
    let mut rows = lake.rows(query).await;
    rows.sort();
    rows
}

#[tokio::test(flavor = "multi_thread")]
async fn random_joins_give_the_rows_that_they_give_as_written() {
    let as_written = three_tables(AS_WRITTEN).await;
    let mut others = Vec::new();
    for settings in ["", A_TABLE_FOR_EACH_THREAD, BY_MERGING] {
        others.push((settings, three_tables(settings).await));
    }
    #[cfg(all(feature = "server", unix))]
    let workers = crate::server::Process::two_workers();
    #[cfg(all(feature = "server", unix))]
    {
        let lake = crate::server::on_cluster(three_tables("").await, &workers).await;
        lake.rows(A_TABLE_FOR_EACH_THREAD).await;
        others.push(("with two workers", lake));
    }
    let (mut runner, mut with_rows) = (TestRunner::deterministic(), 0);
    let count = std::env::var("JOIN_QUERIES").map_or(QUERIES, |count| count.parse().unwrap());
    for _ in 0..count {
        let query = queries().new_tree(&mut runner).unwrap().current();
        let expected = sorted_rows(&as_written, &query).await;
        for (settings, lake) in &others {
            assert_eq!(
                sorted_rows(lake, &query).await,
                expected,
                "{settings}\n{query}"
            );
        }
        with_rows += usize::from(expected.len() > 1);
    }
    assert!(with_rows > count / 4, "only {with_rows} queries gave rows");
}

#[tokio::test]
async fn a_chain_of_many_tables_is_ordered() {
    let lake = three_tables("").await;
    let joins = (1..70).map(|n| format!("JOIN small t{n} ON t{n}.id = t{}.id", n - 1));
    let query = format!(
        "SELECT count(*) FROM large t0 {}",
        Vec::from_iter(joins).join(" ")
    );
    assert_eq!(lake.rows(&query).await, ["7"]);
}

/// `facts` has 10,000 rows, 100 for each of the 100 rows of `kinds`, mixed.
async fn facts_and_kinds() -> Lake {
    let lake = Lake::new();
    lake.rows(
        "CREATE TABLE facts AS SELECT value AS id, value % 100 AS kind FROM range(10000);
         CREATE TABLE kinds AS SELECT value AS kind, 'k' || value AS name FROM range(100)",
    )
    .await;
    lake
}

#[tokio::test]
async fn the_join_that_filters_comes_before_the_one_that_multiplies() {
    let lake = facts_and_kinds().await;
    let query = "SELECT a.id FROM facts a JOIN facts b USING (kind) JOIN kinds k ON b.id = k.kind
                 WHERE name = 'k7'";
    assert_eq!(lake.rows(query).await.len(), 100);
    // As written, the first join alone gives a million rows.
    assert!(lake.metric(query, "output_rows").await < 5000);
}

#[tokio::test]
async fn a_join_filters_the_scan_under_an_aggregate() {
    let lake = facts_and_kinds().await;
    let query = "SELECT total FROM (SELECT kind, sum(id) AS total FROM facts GROUP BY kind)
                 JOIN kinds USING (kind) WHERE name IN ('k7', 'k70')";
    assert_eq!(sorted_rows(&lake, query).await, ["495700", "502000"]);
    assert_eq!(lake.metric(query, "rows_skipped").await, 9800 + 98);
}

#[tokio::test]
async fn an_aggregate_that_is_used_twice_reads_its_table_once() {
    let lake = facts_and_kinds().await;
    let totals = "WITH totals AS (SELECT kind, sum(id) AS total FROM facts GROUP BY kind)";
    let once = format!("{totals} SELECT * FROM totals");
    let twice = format!("{once} WHERE total = (SELECT max(total) FROM totals)");
    assert_eq!(lake.rows(&twice).await, ["99 504900"]);
    let bytes = async |query| lake.metric(query, "bytes_scanned").await;
    assert_eq!(bytes(&twice).await, bytes(&once).await);
}

#[tokio::test]
async fn an_outer_join_builds_on_narrow_rows_before_a_few_less_wide_ones() {
    let lake = Lake::new();
    let texts = Vec::from_iter((0..8).map(|n| format!("'text' || value AS s{n}"))).join(", ");
    lake.rows(&format!(
        "CREATE TABLE narrow AS SELECT value AS id FROM range(2000);
         CREATE TABLE wide AS SELECT value * 2 AS id, {texts} FROM range(1000)"
    ))
    .await;
    let built = "build_input_rows";
    let join = "FROM wide LEFT JOIN narrow ON wide.id = narrow.id";
    assert_eq!(lake.metric(&format!("SELECT * {join}"), built).await, 2000);
    assert_eq!(
        lake.metric(&format!("SELECT s0, narrow.id {join}"), built)
            .await,
        1000
    );
}
