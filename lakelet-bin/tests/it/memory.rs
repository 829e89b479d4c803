//! Queries that hold more than the memory limit give the answers that they give without one.

use futures::TryStreamExt;

use crate::lake::Lake;

/// `k` has some NULLs, and `hot` is 0 in all rows but a few.
const TABLE: &str = "CREATE TABLE t AS SELECT value AS id, nullif(value % 20000, 7) AS k, value % 10 AS digit,
    CAST(value < 3 AS INT) * (value + 1) AS hot, 'a text too long for its view: ' || value AS s FROM range(40000)";

fn limited_to(limit: &str) -> Lake {
    Lake::with_config(&format!("[engine]\nmemory_limit = '{limit}'\nthreads = 2"))
}

struct Pair {
    roomy: Lake,
    tight: Lake,
}

impl Pair {
    async fn new() -> Self {
        let pair = Self {
            roomy: limited_to("4GiB"),
            tight: limited_to("3MiB"),
        };
        pair.run(TABLE).await;
        pair
    }

    async fn run(&self, script: &str) {
        self.roomy.rows(script).await;
        self.tight.rows(script).await;
    }

    async fn agree(&self, query: &str) {
        let expected = self.roomy.rows(query).await;
        assert_eq!(self.tight.rows(query).await, expected, "{query}");
    }

    async fn agree_by_spilling(&self, query: &str) {
        self.agree(query).await;
        assert!(
            self.tight.metric(query, "spilled_rows").await > 0,
            "{query}"
        );
    }
}

const OF_BOTH: &str = "SELECT count(*), sum(x.id), sum(y.id), max(x.s), min(y.s)";

/// Whichever side is built, and whether the threads share it or not.
#[tokio::test(flavor = "multi_thread")]
async fn joins_of_every_kind_spill() {
    let pair = Pair::new().await;
    let on = "y.k = x.id AND x.s <> y.s";
    for settings in [
        "SET datafusion.optimizer.join_reordering = false",
        "SET datafusion.optimizer.repartition_joins = false",
    ] {
        pair.run(settings).await;
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
            let query = format!("{OF_BOTH} FROM t x {kind} JOIN t y ON {on}");
            pair.agree_by_spilling(&query).await;
        }
        for test in ["EXISTS", "NOT EXISTS"] {
            let query = format!(
                "SELECT count(*), sum(id) FROM t x WHERE {test} (SELECT 1 FROM t y WHERE {on})"
            );
            pair.agree_by_spilling(&query).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_spill_rows_that_no_key_tells_apart() {
    let pair = Pair::new().await;
    pair.run("SET datafusion.optimizer.join_reordering = false")
        .await;
    let few = "(SELECT * FROM t WHERE id IN (0, 2, 9))";
    for on in ["x.hot = y.id AND x.id <> 5", "x.id < y.id * 1000 - 10"] {
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
            let query = format!("{OF_BOTH} FROM t x {kind} JOIN {few} y ON {on}");
            pair.agree_by_spilling(&query).await;
        }
    }
    (pair.agree_by_spilling(&format!("{OF_BOTH} FROM t x, {few} y"))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_that_spills_keeps_the_order_that_was_planned_on() {
    let pair = Pair::new().await;
    pair.run("SET datafusion.optimizer.join_reordering = false; SET datafusion.execution.target_partitions = 1").await;
    let sorted = "(SELECT * FROM t ORDER BY id DESC LIMIT 3000)";
    let query =
        format!("SELECT y.id, x.s FROM t x JOIN {sorted} y ON x.id = y.k ORDER BY y.id DESC");
    pair.agree_by_spilling(&query).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_spills_its_join() {
    let pair = Pair::new().await;
    pair.run("CREATE TABLE u AS SELECT x.s, y.id FROM t x JOIN t y USING (s)")
        .await;
    pair.agree("SELECT count(*), sum(id), max(s) FROM u").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_sets_windows_and_sorts_spill() {
    let pair = Pair::new().await;
    // A merge of runs needs room for a few batches.
    pair.run("SET datafusion.execution.batch_size = 500").await;
    for query in [
        "SELECT count(DISTINCT s), count(DISTINCT k), avg(id) FROM t",
        "SELECT sum(n), sum(m) FROM (SELECT count(DISTINCT s) AS n, avg(id) AS m FROM t GROUP BY k)",
        "SELECT digit, cardinality(l), l[1] FROM (SELECT digit, array_agg(s ORDER BY id) AS l FROM t GROUP BY digit) ORDER BY 1",
        "SELECT count(*) FROM (SELECT s FROM t EXCEPT SELECT s FROM t WHERE digit > 0)",
        "SELECT count(*) FROM t WHERE s NOT IN (SELECT s FROM t WHERE digit > 0)",
        "SELECT max(s), sum(n) FROM (SELECT s, sum(id) FILTER (WHERE digit = 1) OVER () AS n FROM t)",
        "SELECT max(s), sum(n * id) FROM (SELECT s, id, count(k) OVER (PARTITION BY hot) AS n FROM t)",
        "SELECT max(s), sum(n * id) FROM (SELECT s, id, ntile(3) OVER (PARTITION BY id % 999 ORDER BY id) AS n FROM t)",
        "SELECT value FROM range(400000) ORDER BY value % 1000, value LIMIT 3 OFFSET 390000",
    ] {
        pair.agree_by_spilling(query).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_a_subquery_shares_with_its_query_spill() {
    let pair = Pair::new().await;
    let limited = "(SELECT * FROM t LIMIT 50000)";
    let query = format!(
        "SELECT max(s), sum((SELECT count(*) FROM range(9) WHERE value < digit)) FROM {limited}"
    );
    pair.agree(&query).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_spill_names_the_step_and_the_setting() {
    let lake = limited_to("3MiB");
    for (query, step) in [
        (
            "SELECT array_agg(value) FROM range(9000000)",
            "an aggregate",
        ),
        (
            "SELECT max(n) FROM (SELECT cume_dist() OVER () AS n FROM range(9000000))",
            "a partition of a window",
        ),
    ] {
        let error = lake.error(query).await;
        assert!(error.contains(&format!("{step} needs")), "{error}");
        assert!(error.contains("engine.memory_limit"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn wide_rows_come_in_short_batches() {
    let lake = limited_to("64MiB");
    let wide = "SELECT value AS id, repeat(md5(value::TEXT), 1000) AS s FROM range(1000)";
    lake.rows(&format!("CREATE TABLE w AS {wide}")).await;
    for query in [wide, "SELECT s FROM w WHERE id % 7 > 0 ORDER BY id DESC"] {
        let rows = lake.session.execute(query).await.unwrap().unwrap();
        let lengths = rows
            .stream()
            .await
            .unwrap()
            .map_ok(|batch| batch.num_rows());
        let lengths: Vec<_> = lengths.try_collect().await.unwrap();
        assert!(lengths.iter().sum::<usize>() > 850, "{query}");
        assert!(
            lengths.iter().all(|rows| *rows <= 100),
            "{query}: {lengths:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paimon_merge_whose_row_groups_do_not_fit_reads_copies() {
    let lake = limited_to("1GiB");
    lake.rows("CREATE TABLE k (id BIGINT, n INT, s STRING, PRIMARY KEY (id)) WITH (format = 'paimon', 'file.compression' = 'none')").await;
    for n in 0..3 {
        let rows =
            format!("SELECT value * {n}, {n}, repeat(md5(value::TEXT), 250) FROM range(1, 1001)");
        lake.rows(&format!("INSERT INTO k {rows} UNION ALL SELECT -value, {n}, repeat(md5(value::TEXT), 250) FROM range(1, 1001)")).await;
    }
    let query = "SELECT count(*), sum(n), sum(length(s)) FROM k";
    let expected = lake.rows(query).await;
    assert_eq!(expected, ["2501 4500 20008000"]);

    // All but a little of the pool is taken, and the three files hold 40 MB.
    let memory = lake.engine.storage().memory();
    let taken = memory.require("the test", 0).unwrap();
    taken.grow(memory.available() + (40 << 20));
    assert_eq!(lake.rows(query).await, expected);
}
