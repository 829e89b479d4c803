//! Each test fails once DataFusion no longer has its fault. Then see if the mend can go.

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};

const TABLES: [&str; 2] = [
    "CREATE TABLE t (a INT, b INT, d DECIMAL(10, 2), s VARCHAR) AS VALUES (0, 1, 1.00, 'x'), (1, 1, 1.20, '1'), (NULL, 2, 2.00, '2')",
    "CREATE TABLE u (a INT, b INT) AS VALUES (1, NULL), (NULL, NULL)",
];

async fn first_value_of(query: &str) -> Result<String> {
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    for table in TABLES {
        context.sql(table).await?;
    }
    let rows = context.sql(query).await?.collect().await?;
    Ok(array_value_to_string(rows[0].column(0), 0)?)
}

/// `right` is the one value of the query, and `fault` what DataFusion gives, or a part of its error.
async fn assert_still_wrong(query: &str, right: &str, fault: &str) {
    let given = first_value_of(query)
        .await
        .unwrap_or_else(|error| error.to_string());
    assert!(
        given != right && given.contains(fault),
        "{query} gives {given}"
    );
}

#[tokio::test]
async fn simplifying_merges_lists_as_if_nothing_were_null() {
    let query = "SELECT count(*) FROM t WHERE a NOT IN (1, 2, 3, 4) OR a NOT IN (5, 6, 7, 8)";
    assert_still_wrong(query, "2", "3").await;
}

#[tokio::test]
async fn simplifying_undoes_a_cast_that_loses_digits() {
    assert_still_wrong(
        "SELECT count(*) FROM t WHERE CAST(d AS BIGINT) = 1",
        "2",
        "1",
    )
    .await;
}

#[tokio::test]
async fn and_computes_what_its_left_side_excludes() {
    assert_still_wrong(
        "SELECT count(*) FROM t WHERE a <> 0 AND b / a > 0",
        "1",
        "Divide by zero",
    )
    .await;
}

#[tokio::test]
async fn a_filter_passes_the_join_that_guards_it() {
    let query = "SELECT count(*) FROM t JOIN u ON t.a = u.a WHERE CAST(t.s AS INT) + 1 > 0";
    assert_still_wrong(query, "1", "Cannot cast").await;
}

#[tokio::test]
async fn a_key_is_computed_where_the_rest_of_its_condition_fails() {
    let query = "SELECT count(*) FROM t LEFT JOIN u ON t.s <> 'x' AND CAST(t.s AS INT) = u.a";
    assert_still_wrong(query, "3", "Cannot cast").await;
}

#[tokio::test]
async fn a_key_of_a_group_is_dropped_after_unnest() {
    let query = "SELECT count(*) FROM (SELECT b FROM (SELECT b, unnest(l) AS e \
                 FROM (SELECT b, array_agg(a) AS l FROM t GROUP BY b)) GROUP BY b, e)";
    assert_still_wrong(query, "3", "2").await;
}

#[tokio::test]
async fn the_top_groups_lack_those_of_nulls() {
    let query = "SELECT count(*) FROM (SELECT max(b) AS m FROM u GROUP BY a ORDER BY m DESC NULLS FIRST LIMIT 5)";
    assert_still_wrong(query, "2", "0").await;
}

#[tokio::test]
async fn a_constant_key_is_not_sorted_after_a_rollup() {
    let query =
        "SELECT coalesce(a, -1) FROM t WHERE a = 1 GROUP BY ROLLUP (a) ORDER BY a NULLS LAST";
    assert_still_wrong(query, "1", "-1").await;
}

#[tokio::test]
async fn a_constant_is_not_sorted_after_an_outer_join() {
    let query = "SELECT coalesce(c, -1) FROM t LEFT JOIN (SELECT 7 AS c, a FROM u) v ON t.a = v.a \
                 ORDER BY c NULLS FIRST";
    assert_still_wrong(query, "-1", "7").await;
}

#[tokio::test]
async fn a_join_of_sorted_sides_is_taken_to_be_sorted_by_both() {
    let query = "SELECT y.d FROM (SELECT b, d FROM t ORDER BY d LIMIT 2) y \
                 JOIN (SELECT * FROM t ORDER BY b LIMIT 3) x ON x.b = y.b AND x.s <> CAST(y.d AS VARCHAR) \
                 ORDER BY x.b, y.d OFFSET 1";
    assert_still_wrong(query, "1.00", "1.20").await;
}

#[tokio::test]
async fn grouping_sets_of_no_rows_are_counted_as_none() {
    let query = "SELECT count(*) FROM (SELECT a FROM t WHERE false GROUP BY CUBE (a))";
    assert_still_wrong(query, "1", "0").await;
}
