//! What a write sends, and what it reports when the answer is lost.

use hive_metastore::{
    self as thrift, ThriftHiveMetastoreAlterTableWithEnvironmentContextArgsRecv as AlterTable,
    ThriftHiveMetastoreCreateTableArgsRecv as CreateTable,
};
use lakelet_core::metastore::SwapOutcome;
use lakelet_core::{ErrorKind, Result};

use super::responder::{Action, Responder};
use super::{assert_error, build, connect, stored_table, table, table_reply};

const ALTER_TABLE: &str = "alter_table_with_environment_context";

/// Swaps `version` 0 for 1 on a server that holds `stored`, and meets the write with `action`.
async fn swap(stored: thrift::Table, action: Action) -> (Result<SwapOutcome>, Responder) {
    let timeout = match action {
        Action::StaySilent => "2s",
        _ => "30s",
    };
    let server = Responder::start(move |request| match request.method.as_str() {
        "get_table_req" => table_reply(stored.clone()),
        _ => action.clone(),
    })
    .await;
    let mut table = table();
    table.parameters.insert("version".into(), "1".into());
    let store = build(&server.uri(), &[("timeout", timeout)]).unwrap();
    (store.swap_table(&table, "version", "0").await, server)
}

#[tokio::test]
async fn a_write_is_never_sent_twice() {
    let first = Responder::start(|_| Action::HangUp).await;
    let second = Responder::start(|_| Action::done()).await;
    let store = connect(&format!("{},{}", first.uri(), second.uri()));
    let error = store.create_table(&table()).await.unwrap_err();
    let parts = [&first.uri(), "may or may not"];
    assert_error(&error, ErrorKind::Unavailable, &parts);
    assert_eq!(first.methods(), ["create_table"]);
    assert!(second.methods().is_empty());
}

#[tokio::test]
async fn an_exception_that_only_a_newer_server_declares_is_no_success() {
    let server = Responder::start(|_| Action::throw(9, "not today")).await;
    let dropped = connect(&server.uri()).drop_table("db", "t").await;
    assert_error(&dropped.unwrap_err(), ErrorKind::Io, &["not today"]);
}

#[tokio::test]
async fn a_swap_that_may_have_happened_is_unknown() {
    for action in [
        Action::HangUp,
        Action::StaySilent,
        Action::Raw(b"what?"),
        Action::throw(2, "a listener failed after the commit"),
    ] {
        let (outcome, server) = swap(stored_table(), action).await;
        let is_unknown = matches!(outcome, Ok(SwapOutcome::Unknown(_)));
        assert!(is_unknown, "{outcome:?}");
        assert_eq!(server.methods(), ["get_table_req", ALTER_TABLE]);
    }
}

#[tokio::test]
async fn a_swap_that_the_server_refuses_is_certain() {
    let lost_race = Action::throw(2, "The table has been modified. The parameter value...");
    let (outcome, _) = swap(stored_table(), lost_race).await;
    assert!(matches!(outcome, Ok(SwapOutcome::Conflict)), "{outcome:?}");

    let (outcome, _) = swap(stored_table(), Action::throw(1, "bad column")).await;
    assert_error(&outcome.unwrap_err(), ErrorKind::Invalid, &["bad column"]);
}

#[tokio::test]
async fn a_swap_keeps_the_fields_that_core_lacks_and_sends_what_it_expects() {
    let stored = thrift::Table {
        create_time: Some(7),
        retention: Some(8),
        sd: Some(thrift::StorageDescriptor {
            compressed: Some(true),
            sort_cols: Some(vec![thrift::Order::default()]),
            ..Default::default()
        }),
        ..stored_table()
    };
    let (outcome, server) = swap(stored, Action::done()).await;
    assert!(matches!(outcome, Ok(SwapOutcome::Applied)), "{outcome:?}");

    let sent: AlterTable = server.arguments_of(ALTER_TABLE).await;
    let (table, context) = (sent.new_tbl, sent.environment_context.properties.unwrap());
    assert_eq!(context["expected_parameter_key"], "version");
    assert_eq!(context["expected_parameter_value"], "0");
    assert_eq!(table.parameters.unwrap()["version"], "1");
    assert_eq!(table.owner.unwrap(), "ana");
    assert_eq!((table.create_time, table.retention), (Some(7), Some(8)));
    let storage = table.sd.unwrap();
    assert_eq!(storage.compressed, Some(true));
    assert_eq!(storage.sort_cols.unwrap().len(), 1);
}

#[tokio::test]
async fn a_new_table_has_all_that_java_readers_expect() {
    let server = Responder::start(|_| Action::done()).await;
    connect(&server.uri()).create_table(&table()).await.unwrap();

    let CreateTable { tbl } = server.arguments_of("create_table").await;
    assert!(!tbl.owner.unwrap().is_empty());
    assert!(tbl.create_time.unwrap() > 0);
    assert_eq!(tbl.table_type.unwrap(), "EXTERNAL_TABLE");
    assert_eq!(tbl.parameters.unwrap()["EXTERNAL"], "TRUE");
    assert_eq!(tbl.partition_keys, Some(vec![]));
    let storage = tbl.sd.unwrap();
    assert_eq!(storage.num_buckets, Some(-1));
    assert_eq!(storage.bucket_cols, Some(vec![]));
    assert_eq!(storage.sort_cols, Some(vec![]));
    assert!(storage.parameters.is_some());
    assert!(storage.serde_info.unwrap().parameters.is_some());
}
