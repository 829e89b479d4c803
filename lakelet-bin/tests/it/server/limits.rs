//! The queue, timeouts, cancellation, memory, and stopping.

use arrow_flight::{Action, CancelFlightInfoRequest};
use futures::TryStreamExt;
use prost::Message;
use tonic::Code;

use super::client::{assert_status, failure_of};
use super::{ENDLESS, Process, SILENT};
use crate::lake::Lake;

const CANCELLED: &str = "queries_total{outcome=\"Cancelled\"}";

#[tokio::test(flavor = "multi_thread")]
async fn queries_wait_their_turn_in_a_bounded_queue() {
    let lake = Lake::new();
    let server = Process::server(&lake, "max_queries = 1\nmax_queued = 1", &[]);
    let client = server.client().await;
    let first = client.start(SILENT).await;
    server.until_metric("queries_running", 1).await;
    let waiting = server.client().await;
    let second = tokio::spawn(async move { waiting.rows("SELECT 2").await });
    server.until_metric("queries_queued", 1).await;

    server
        .client()
        .await
        .fails("SELECT 3", Code::ResourceExhausted, "busy")
        .await;
    assert_eq!(server.get("/health"), "ok\n");
    drop(first);
    assert_eq!(second.await.unwrap(), ["2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_result_that_is_not_read_makes_way_and_goes_on_later() {
    let lake = Lake::new();
    let server = Process::server(&lake, "max_queries = 1", &[]);
    let unread = server
        .client()
        .await
        .start("SELECT * FROM range(3000000)")
        .await;
    server.until_metric("queries_paused", 1).await;
    assert_eq!(server.client().await.rows("SELECT 1").await, ["1"]);

    let count = unread.try_fold(0, async |count, batch| Ok(count + batch.num_rows()));
    assert_eq!(count.await.unwrap(), 3_000_000);
    assert_eq!(server.metric("queries_paused"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_does_not_read_holds_its_query_back_until_the_timeout() {
    let lake = Lake::new();
    let server = Process::server(&lake, "query_timeout = '3s'", &[]);
    let unread = server.client().await.start(ENDLESS).await;
    let line = server.logged("outcome", "DeadlineExceeded").await;
    assert!(line["rows"].as_u64().unwrap() < 2_000_000, "{line}");
    assert_status(
        failure_of(unread).await,
        Code::DeadlineExceeded,
        "server.query_timeout",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_stops_when_it_is_cancelled_or_its_client_goes() {
    let lake = Lake::new();
    let server = Process::server(&lake, "", &[]);
    let client = server.client().await;

    let planned = client.plan(SILENT).await.unwrap();
    let rows = client.fetch(&planned).await.unwrap();
    let cancel = Action::new(
        "CancelFlightInfo",
        CancelFlightInfoRequest::new(planned).encode_to_vec(),
    );
    server
        .client()
        .await
        .flight()
        .do_action(cancel.clone())
        .await
        .unwrap();
    server.until_metric("queries_running", 1).await;
    client.flight().do_action(cancel).await.unwrap();
    assert_status(failure_of(rows).await, Code::Cancelled, "cancelled");

    drop(server.client().await.start(SILENT).await);
    server.until_metric(CANCELLED, 2).await;

    let writer =
        tokio::spawn(async move { client.rows(&format!("CREATE TABLE t AS {ENDLESS}")).await });
    super::until("a file", || !lake.files("home/warehouse").is_empty()).await;
    writer.abort();
    server.until_metric(CANCELLED, 3).await;
    server.until_metric("queries_running", 0).await;
    assert_eq!(lake.files("home/warehouse"), [""; 0]);
    assert_eq!(lake.rows("SHOW TABLES").await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_that_give_no_row_for_long_leave_the_only_thread_to_the_timeout() {
    let lake = Lake::new();
    let server = Process::server(&lake, "query_timeout = '2s'\n[engine]\nthreads = 1", &[]);
    let client = server.client().await;
    let sides = "range(300000) x, range(300000) y WHERE x.value + y.value < 0";
    for key in ["true", "x.value / 300000 = y.value / 300000"] {
        let query = format!("SELECT count(*) FROM {sides} AND {key}");
        let timeout = "server.query_timeout";
        client.fails(&query, Code::DeadlineExceeded, timeout).await;
        server.until_metric("memory_bytes", 0).await;
    }
    assert_eq!(server.get("/health"), "ok\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_over_the_memory_limit_fails_alone() {
    let lake = Lake::new();
    let server = Process::server(&lake, "[engine]\nmemory_limit = '8MiB'", &[]);
    let client = server.client().await;
    let greedy = "SELECT array_agg(value) FROM range(100000000)";
    client
        .fails(greedy, Code::ResourceExhausted, "memory_limit")
        .await;
    server.until_metric("memory_bytes", 0).await;
    assert_eq!(client.rows("SELECT sum(value) FROM range(5)").await, ["10"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_lets_running_queries_finish() {
    let lake = Lake::new();
    let mut server = Process::server(&lake, "stop_timeout = '5m'", &[]);
    let rows = server
        .client()
        .await
        .start("SELECT * FROM range(3000000)")
        .await;
    server.signal("TERM");
    server.logged("message", "stopping").await;
    let count = rows.try_fold(0, async |count, batch| Ok(count + batch.num_rows()));
    assert_eq!(count.await.unwrap(), 3_000_000);
    assert!(server.exit().await.success());
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_fails_the_queries_that_outlast_its_timeout() {
    let lake = Lake::new();
    let mut server = Process::server(&lake, "stop_timeout = '100ms'", &[]);
    let rows = server.client().await.start(SILENT).await;
    server.signal("TERM");
    assert_status(failure_of(rows).await, Code::Unavailable, "stopping");
    assert!(server.exit().await.success());
}
