//! A plan grows in proportion to its SQL, or is refused.

use crate::lake::Lake;

const TABLE: &str = "CREATE TABLE t AS SELECT nullif(value, 3) AS a FROM range(10)";

/// A query with so many parts.
type Shape = fn(usize) -> String;

fn chained(count: usize, step: impl Fn(usize) -> String) -> String {
    let steps = (0..count).map(|at| format!(", c{} AS ({})", at + 1, step(at)));
    let steps = String::from_iter(steps);
    format!("WITH c0 AS (SELECT a FROM t){steps} SELECT count(*) FROM c{count} WHERE a > 5")
}

fn with_a_case_each(count: usize) -> String {
    chained(count, |at| {
        format!("SELECT CASE WHEN a > {at} THEN a + 1 ELSE a END AS a FROM c{at}")
    })
}

fn with_a_filter_each(count: usize) -> String {
    chained(count, |at| {
        format!("SELECT a + 1 AS a FROM c{at} WHERE a > {at}")
    })
}

fn nested_coalesce(count: usize) -> String {
    let value = format!(
        "{}a{}",
        "coalesce(".repeat(count),
        ", 9 / (a - 4))".repeat(count)
    );
    format!("SELECT sum({value}) FROM t")
}

fn nested_subqueries(count: usize) -> String {
    format!(
        "SELECT {}max(a) FROM t{}",
        "(SELECT ".repeat(count),
        ")".repeat(count)
    )
}

fn long_sum(count: usize) -> String {
    format!(
        "SELECT sum(a{}) / {} FROM t",
        " + a".repeat(count),
        count + 1
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn no_expression_is_copied_into_each_of_its_uses() {
    let lake = Lake::new();
    lake.rows(TABLE).await;
    let shapes: [(Shape, &str); 5] = [
        (with_a_case_each, "8"),
        (with_a_filter_each, "8"),
        (nested_coalesce, "42"),
        (nested_subqueries, "9"),
        (long_sum, "42"),
    ];
    for (query, answer) in shapes {
        let size = async |count| {
            let rows = lake.session.execute(&query(count)).await.unwrap().unwrap();
            let plan = rows.into_dataframe().into_optimized_plan().unwrap();
            let text = plan.display_indent().to_string();
            text.lines().map(|line| line.trim().len()).sum::<usize>()
        };
        assert!(size(80).await <= 5 * size(20).await, "{}", query(2));
        assert_eq!(lake.rows(&query(80)).await, [answer], "{}", query(2));
    }
}

#[tokio::test]
async fn a_plan_that_doubles_at_each_level_is_refused() {
    let lake = Lake::new();
    lake.rows(TABLE).await;
    let twice = |at| format!("SELECT a FROM c{at} UNION ALL SELECT a FROM c{at}");
    assert_eq!(lake.rows(&chained(5, twice)).await, ["128"]);
    let error = lake.error(&chained(60, twice)).await;
    assert!(error.contains("more than 50000 steps"), "{error}");
}
