//! Queries with enough rows that their steps change course on the way.

use crate::lake::Lake;

const NUMBERS: &str = "(SELECT value AS n FROM generate_series(0, 599999)) AS numbers";

async fn assert_gives(query: &str, expected: &str) {
    let lake = Lake::new();
    for threads in [1, 2] {
        let sql = format!(
            "SET datafusion.execution.target_partitions = {threads}; {}",
            query.replace("NUMBERS", NUMBERS)
        );
        assert_eq!(lake.rows(&sql).await, [expected], "{sql}");
    }
}

#[tokio::test]
async fn groups_are_right_whether_or_not_their_first_phase_pays() {
    for (key, expected) in [
        ("n % 300000", "300000 2 2"),
        ("n / 3", "200000 3 3"),
        ("'key ' || n", "600000 1 1"),
    ] {
        let groups = format!(
            "SELECT count(*) AS size, sum(n) FILTER (WHERE n % 2 = 1) AS odd FROM NUMBERS GROUP BY {key}"
        );
        let totals = format!("SELECT count(*), min(size), max(size), sum(odd) FROM ({groups})");
        assert_gives(&totals, &format!("{expected} 90000000000")).await;
    }
}

#[tokio::test]
async fn a_large_offset_finds_its_row() {
    assert_gives(
        "SELECT n FROM NUMBERS ORDER BY n % 1000 DESC, n LIMIT 1 OFFSET 60001",
        "1899",
    )
    .await;
}

#[tokio::test]
async fn the_leaders_are_found_where_each_row_beats_those_before() {
    let ranked =
        "SELECT n, row_number() OVER (PARTITION BY n % 1000 ORDER BY n DESC) AS place FROM NUMBERS";
    assert_gives(
        &format!("SELECT count(*), min(n) FROM ({ranked}) WHERE place <= 2"),
        "2000 598000",
    )
    .await;
}

#[tokio::test]
async fn a_window_goes_on_where_a_partition_is_too_long_to_hold() {
    let firsts = "SELECT first_value(n) OVER (PARTITION BY least(n, 10) ORDER BY n) AS first FROM NUMBERS WHERE n < 70000";
    assert_gives(
        &format!("SELECT count(*), sum(first) FROM ({firsts})"),
        "70000 699945",
    )
    .await;
}

#[tokio::test]
async fn the_other_columns_of_a_top_ten_are_fetched_only_for_it() {
    let lake = Lake::new();
    lake.rows("CREATE TABLE t (id BIGINT, note STRING)").await;
    for file in 0..4 {
        let rows = "SELECT value * 7 % 5000, md5(value::STRING) FROM generate_series(1, 5000)";
        lake.rows(&rows.replace("SELECT", &format!("INSERT INTO t SELECT {file} * 5000 +")))
            .await;
    }
    let all = lake
        .metric("SELECT max(id), max(note) FROM t", "bytes_fetched")
        .await;
    let top = lake
        .metric("FROM t ORDER BY -id LIMIT 10", "bytes_fetched")
        .await;
    assert!(2 * top < all, "{top} of {all}");
}
