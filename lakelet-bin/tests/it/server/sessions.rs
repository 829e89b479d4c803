//! How a call finds its session, and which sessions make way for new ones.

use arrow_flight::Empty;
use arrow_flight::flight_service_client::FlightServiceClient;
use tonic::{Code, Request};

use super::{Client, Process};
use crate::lake::Lake;

const WHERE_AM_I: &str = "SELECT * FROM t";

async fn lake_with_two_schemas() -> Lake {
    let lake = Lake::new();
    lake.rows(
        "CREATE SCHEMA scratch; CREATE TABLE scratch.t AS SELECT 'scratch' AS a;
         CREATE TABLE t AS SELECT 'default' AS a",
    )
    .await;
    lake
}

/// Makes a call, and gives the `name=value` that its reply sets.
async fn cookie_for(client: &Client, authorization: &str) -> String {
    let mut flight: FlightServiceClient<_> = client.flight().into_inner();
    let mut request = Request::new(Empty {});
    (request.metadata_mut()).insert("authorization", authorization.parse().unwrap());
    let reply = flight.list_actions(request).await.unwrap();
    let cookie = reply
        .metadata()
        .get("set-cookie")
        .unwrap()
        .to_str()
        .unwrap();
    cookie.split(';').next().unwrap().to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cookie_keeps_the_session_across_connections_for_its_own_user() {
    let lake = lake_with_two_schemas().await;
    let server = Process::server(&lake, "tokens = ['ana', 'ben']", &[]);
    let first = server.client().await;
    let cookie = cookie_for(&first, "Bearer ana").await;
    assert!(cookie.starts_with("arrow_flight_session_id="), "{cookie}");
    let cookies = format!("balancer=7; {cookie}");
    let first = first.with_header("Bearer ana").with_cookie(&cookies);
    first.rows("USE scratch").await;
    drop(first);

    let second = server.client().await.with_cookie(&cookies);
    let ana = second.clone().with_header("Bearer ana");
    assert_eq!(ana.rows(WHERE_AM_I).await, ["scratch"]);
    second
        .fails(WHERE_AM_I, Code::Unauthenticated, "is needed")
        .await;
    let ben = second.with_header("Bearer ben");
    ben.fails(WHERE_AM_I, Code::Unauthenticated, "connect again")
        .await;
    // As after a restart of the server.
    let stale = ana.with_cookie("arrow_flight_session_id=gone");
    stale
        .fails(WHERE_AM_I, Code::Unauthenticated, "connect again")
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_share_a_connection_keep_their_own_sessions() {
    let lake = lake_with_two_schemas().await;
    let server = Process::server(&lake, "", &[]);
    let proxy = server.client().await;
    let ana = proxy.clone().with_cookie(&cookie_for(&proxy, "").await);
    ana.rows("USE scratch").await;
    let ben = proxy.clone().with_cookie(&cookie_for(&proxy, "").await);
    assert_eq!(ben.rows(WHERE_AM_I).await, ["default"]);
    assert_eq!(ana.rows(WHERE_AM_I).await, ["scratch"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn abandoned_sessions_make_way_for_new_ones() {
    let lake = lake_with_two_schemas().await;
    let server = Process::server(&lake, "max_sessions = 10", &[]);
    let oldest = server.client().await;
    oldest.rows("USE scratch").await;
    for _ in 0..20 {
        server.client().await.log_in("", "").await.unwrap();
    }
    assert_eq!(server.metric("sessions"), 10);
    assert_eq!(server.client().await.rows(WHERE_AM_I).await, ["default"]);
    assert_eq!(oldest.rows(WHERE_AM_I).await, ["scratch"]);
}
