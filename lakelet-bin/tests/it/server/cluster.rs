//! A server with two workers. That their answers are right is tested by `slt` and `joins`.

use futures::TryStreamExt;
use tonic::Code;

use super::client::{assert_status, failure_of};
use super::{Client, Process, WORKER_TOKEN, until};
use crate::lake::Lake;
use crate::write::FORMATS;

const SUM: &str = "SELECT k, sum(id) FROM big GROUP BY k ORDER BY k";
const SUMS: [&str; 2] = ["0 9999900000", "1 10000000000"];

/// The tables `big`, in four files, and `small`.
async fn lake_in(format: &str) -> Lake {
    let lake = Lake::new();
    lake.rows(&format!(
        "CREATE TABLE small WITH (format = '{format}') AS SELECT value AS k FROM range(2);
         CREATE TABLE big (id BIGINT, k BIGINT, p BIGINT) PARTITIONED BY (p) WITH (format = '{format}');
         INSERT INTO big SELECT value, value % 2, value % 8 / 2 FROM range(200000)"
    ))
    .await;
    lake
}

async fn serve(lake: &Lake, workers: &[Process]) -> (Process, Client) {
    let server = Process::server(
        lake,
        &format!("spread_above = '20KiB'\n{WORKER_TOKEN}"),
        workers,
    );
    let client = server.client().await;
    client
        .rows("SET datafusion.execution.target_partitions = 2")
        .await;
    client
        .rows("SET datafusion.optimizer.repartition_file_min_size = 20000")
        .await;
    (server, client)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_worker_reads_its_share_and_small_queries_stay_on_the_server() {
    for format in FORMATS {
        let (lake, workers) = (lake_in(format).await, Process::two_workers());
        let (server, client) = serve(&lake, &workers).await;
        assert_eq!(client.rows("SELECT sum(k) FROM small").await, ["1"]);
        assert!(
            !client
                .rows("EXPLAIN SELECT sum(k) FROM small")
                .await
                .concat()
                .contains("Stage")
        );
        assert_eq!(server.metric("queries_spread_total"), 0);

        assert_eq!(client.rows(SUM).await, SUMS);
        let [one, other] = workers.each_ref().map(|it| it.metric("read_bytes_total"));
        assert!(
            one < 2 * other && other < 2 * one,
            "{format}: {one} and {other}"
        );

        let plan = client.rows(&format!("EXPLAIN {SUM}")).await.concat();
        assert!(
            plan.contains("Stage 2") && plan.contains("NetworkShuffleExec"),
            "{plan}"
        );
        let plan = client
            .rows(&format!("EXPLAIN ANALYZE {SUM}"))
            .await
            .concat();
        assert!(
            plan.contains("Stage 2") && plan.contains("bytes_fetched"),
            "{plan}"
        );

        let before = server.metric("queries_spread_total");
        client.rows(&format!("CREATE TABLE sums AS {SUM}")).await;
        assert_eq!(lake.rows("SELECT * FROM sums ORDER BY k").await, SUMS);
        assert_eq!(server.metric("queries_spread_total"), before + 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_that_loses_a_worker_before_its_first_row_runs_again() {
    let (lake, workers) = (lake_in("iceberg").await, Process::two_workers());
    let (server, client) = serve(&lake, &workers).await;
    let planned = client.plan(SUM).await;

    // It takes its tasks and does nothing, so that the query is under way when it dies.
    workers[1].signal("STOP");
    let fetching = client.clone();
    let rows = tokio::spawn(async move { fetching.rows_of(Ok(planned.unwrap())).await });
    until("a task", || workers[0].metric("tasks_total") > 0).await;
    workers[1].signal("KILL");
    assert_eq!(rows.await.unwrap(), SUMS);
    assert_eq!(server.metric("queries_rerun_total"), 1);
    assert_eq!(server.metric("workers_up"), 1);

    workers[0].signal("KILL");
    assert_eq!(client.rows(SUM).await, SUMS);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_that_loses_a_worker_after_its_first_row_fails() {
    let lake = lake_in("delta").await;
    for signal in ["KILL", "TERM"] {
        let workers =
            [(); 2].map(|()| Process::worker(&format!("{WORKER_TOKEN}\nstop_timeout = '1ms'")));
        let (_server, client) = serve(&lake, &workers).await;
        // With so many keys, neither worker is done with its share.
        let mut rows = client
            .start("SELECT a.id, b.id AS other FROM big a JOIN big b ON a.id % 100 = b.id % 100")
            .await;
        assert!(rows.try_next().await.unwrap().is_some());
        workers[0].signal(signal);
        let lost = format!("worker {} was lost", workers[0].address);
        assert_status(failure_of(rows).await, Code::Unavailable, &lost);
        workers[1].until_metric("memory_bytes", 0).await;
        assert_eq!(client.rows(SUM).await, SUMS);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_serves_only_those_with_its_token() {
    let (lake, workers) = (
        lake_in("parquet").await,
        [Process::worker("worker_token = 'another'")],
    );
    let (server, client) = serve(&lake, &workers).await;
    server
        .logged("cause", "the worker token is missing or wrong")
        .await;
    assert_eq!(client.rows(SUM).await, SUMS);
    assert_eq!(workers[0].metric("tasks_total"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scalar_subquery_with_several_rows_still_fails() {
    let (lake, workers) = (lake_in("parquet").await, Process::two_workers());
    let (_server, client) = serve(&lake, &workers).await;
    let query = "SELECT count(*) FROM big WHERE id > (SELECT k FROM small)";
    client
        .fails(query, Code::InvalidArgument, "more than one row")
        .await;
}
