//! What a write sends, and what it reports when the answer is lost.

use hive_metastore::{
    self as thrift, ThriftHiveMetastoreAlterTableWithEnvironmentContextArgsRecv as AlterTable,
    ThriftHiveMetastoreCreateTableArgsRecv as CreateTable,
};
use lakelet_core::metastore::{Column, PartitionRecord, SwapOutcome};
use lakelet_core::{ErrorKind, Result};
use pilota::thrift::{Message, TMessageType};

use super::responder::{Action, Responder, encode};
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

/// Field 99, which is text that is no UTF-8.
const NEWER_FIELD: &[u8] = b"\x0b\0\x63\0\0\0\x04new\xff";

fn with_newer_field(record: impl Message) -> Vec<u8> {
    [NEWER_FIELD, &encode(record)].concat()
}

fn newer_fields_in(server: &Responder) -> usize {
    let sent = server.requests().pop().unwrap().arguments;
    let windows = sent.windows(NEWER_FIELD.len());
    windows.filter(|bytes| *bytes == NEWER_FIELD).count()
}

#[tokio::test]
async fn a_swap_keeps_the_fields_of_a_newer_server() {
    // The reply, its table, and that table's storage descriptor.
    let result = [
        b"\x0c\0\0\x0c\0\x01\x0c\0\x07".as_slice(),
        &with_newer_field(thrift::StorageDescriptor::default()),
        &with_newer_field(stored_table()),
        b"\0\0",
    ];
    let result = Action::Send(TMessageType::Reply, result.concat());
    let server = Responder::start(move |request| match request.method.as_str() {
        "get_table_req" => result.clone(),
        _ => Action::done(),
    })
    .await;
    let mut table = table();
    table.parameters.insert("version".into(), "1".into());
    let outcome = connect(&server.uri())
        .swap_table(&table, "version", "0")
        .await;
    assert!(matches!(outcome, Ok(SwapOutcome::Applied)), "{outcome:?}");
    assert_eq!(newer_fields_in(&server), 2);
}

#[tokio::test]
async fn an_update_of_a_partition_keeps_the_fields_of_a_newer_server() {
    let stored = thrift::Partition {
        values: Some(vec!["a".into()]),
        ..Default::default()
    };
    // The reply is a list of one struct.
    let result = [
        b"\x0f\0\0\x0c\0\0\0\x01".as_slice(),
        &with_newer_field(stored),
        b"\0",
    ];
    let result = Action::Send(TMessageType::Reply, result.concat());
    let server = Responder::start(move |request| match request.method.as_str() {
        "get_partitions_by_names" => result.clone(),
        _ => Action::done(),
    })
    .await;
    let mut table = table();
    table.partition_keys.push(Column::new("p", "string"));
    let mut partition = PartitionRecord::default();
    partition.values.push("a".into());
    partition.parameters.insert("note".into(), "new".into());
    let store = connect(&server.uri());
    store
        .set_partition_parameters(&table, &[partition])
        .await
        .unwrap();

    assert_eq!(newer_fields_in(&server), 1);
    let sent: thrift::ThriftHiveMetastoreAlterPartitionsWithEnvironmentContextArgsRecv =
        server.requests().pop().unwrap().arguments();
    assert_eq!(
        sent.new_parts[0].parameters.as_ref().unwrap()["note"],
        "new"
    );
}

#[tokio::test]
async fn a_swap_keeps_what_was_altered_after_its_record_was_read() {
    let server = Responder::start(|request| match (request.method.as_str(), request.repeats) {
        ("get_table_req", 0) => table_reply(stored_table()),
        ("get_table_req", _) => table_reply(thrift::Table {
            owner: Some("bo".into()),
            parameters: Some(
                [
                    ("version".into(), "0".into()),
                    ("note".into(), "theirs".into()),
                ]
                .into(),
            ),
            ..Default::default()
        }),
        _ => Action::done(),
    })
    .await;
    let store = connect(&server.uri());
    let mut table = store.get_table("db", "t").await.unwrap().unwrap();
    table.parameters.insert("version".into(), "1".into());
    let outcome = store.swap_table(&table, "version", "0").await;
    assert!(matches!(outcome, Ok(SwapOutcome::Applied)), "{outcome:?}");

    let AlterTable { new_tbl, .. } = server.arguments_of(ALTER_TABLE).await;
    assert_eq!(new_tbl.owner.unwrap(), "bo");
    let parameters = new_tbl.parameters.unwrap();
    assert_eq!(
        (&*parameters["version"], &*parameters["note"]),
        ("1", "theirs")
    );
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
