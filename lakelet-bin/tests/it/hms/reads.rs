//! Which calls a lookup makes, on each version of Hive.

use hive_metastore::{
    self as thrift, ThriftHiveMetastoreGetPartitionNamesResultSend as Names,
    ThriftHiveMetastoreGetPartitionsByNamesArgsRecv as ByNames,
    ThriftHiveMetastoreGetPartitionsByNamesResultSend as Partitions,
    ThriftHiveMetastoreGetTableReqArgsRecv as GetTableReq,
    ThriftHiveMetastoreGetTableResultSend as OldTable,
};
use lakelet_core::ErrorKind;
use lakelet_core::metastore::{Column, PartitionFilter};

use super::responder::{Action, Responder};
use super::{assert_error, connect, stored_table, table, table_reply};

#[tokio::test]
async fn hive_4_has_only_get_table_req() {
    let server = Responder::start(|request| match request.method.as_str() {
        "get_table_req" => table_reply(stored_table()),
        _ => Action::unknown_method(),
    })
    .await;
    let table = connect(&server.uri()).get_table("db", "t").await.unwrap();
    assert_eq!(table.unwrap().parameter("version"), Some("0"));
    assert_eq!(server.methods(), ["get_table_req"]);

    let GetTableReq { req } = server.arguments_of("get_table_req").await;
    let insert_only_tables = thrift::ClientCapability::from(2);
    assert_eq!(req.capabilities.unwrap().values, [insert_only_tables]);
}

#[tokio::test]
async fn an_old_server_is_asked_the_old_way_until_it_is_upgraded() {
    let server = Responder::start(|request| match (request.method.as_str(), request.repeats) {
        ("get_table", 0 | 1) => Action::reply(OldTable::Ok(stored_table())),
        ("get_table_req", 1) => table_reply(stored_table()),
        _ => Action::unknown_method(),
    })
    .await;
    let store = connect(&server.uri());
    for _ in 0..3 {
        let table = store.get_table("db", "t").await.unwrap().unwrap();
        assert_eq!(table.parameter("version"), Some("0"));
    }
    let (new, old) = ("get_table_req", "get_table");
    assert_eq!(server.methods(), [new, old, old, old, new]);
}

#[tokio::test]
async fn a_denied_lookup_is_no_missing_table() {
    let server = Responder::start(|_| Action::throw(1, "Permission denied: user=ana")).await;
    let lookup = connect(&server.uri()).get_table("db", "t").await;
    assert_error(&lookup.unwrap_err(), ErrorKind::Denied, &["user=ana"]);
    assert_eq!(server.methods().len(), 1);
}

#[tokio::test]
async fn partitions_are_fetched_by_the_servers_own_names_in_batches() {
    let server = Responder::start(|request| {
        if request.method == "get_partition_names" {
            let names = (0..700).map(|n| format!("day={n}%2f1").into());
            return Action::reply(Names::Ok(names.collect()));
        }
        let ByNames { names, .. } = request.arguments();
        let partition = |name| thrift::Partition {
            values: Some(vec![name]),
            ..Default::default()
        };
        Action::reply(Partitions::Ok(names.into_iter().map(partition).collect()))
    })
    .await;
    let mut table = table();
    table.partition_keys = vec![Column::new("Day", "string")];
    let filter = PartitionFilter::new(|all| all.iter().map(|one| one[0] != "0/1").collect());
    let store = connect(&server.uri());
    let partitions = store.get_partitions(&table, &filter).await.unwrap();

    let asked_for: Vec<_> = partitions.into_iter().flat_map(|p| p.values).collect();
    let expected: Vec<_> = (1..700).map(|n| format!("day={n}%2f1")).collect();
    assert_eq!(asked_for, expected);
    assert_eq!(server.methods()[1..], ["get_partitions_by_names"; 3]);
}

#[tokio::test]
async fn a_partition_name_that_does_not_fit_is_not_skipped() {
    let names = || Names::Ok(vec!["p=1".into(), "p=1/q=2".into()]);
    let server = Responder::start(move |_| Action::reply(names())).await;
    let mut table = table();
    table.partition_keys = vec![Column::new("p", "string")];
    let listing = connect(&server.uri()).list_partitions(&table).await;
    assert_error(&listing.unwrap_err(), ErrorKind::Corrupt, &["p=1/q=2"]);
}

#[tokio::test]
async fn hive_3_is_told_from_hive_2_by_its_catalogs() {
    for catalog in [None, Some("hive")] {
        let server = Responder::start(move |_| {
            let database = thrift::Database {
                catalog_name: catalog.map(Into::into),
                ..Default::default()
            };
            Action::reply(thrift::ThriftHiveMetastoreGetDatabaseResultSend::Ok(
                database,
            ))
        });
        let metastore = connect(&server.await.uri());
        let has_them = metastore.has_zoned_timestamps("db").await.unwrap();
        assert_eq!(has_them, catalog.is_some());
    }
}

#[tokio::test]
async fn a_named_catalog_goes_with_each_call() {
    use thrift::ThriftHiveMetastoreGetPartitionNamesArgsRecv as NamesOf;

    let server = Responder::start(|request| match request.method.as_str() {
        "get_table_req" => table_reply(thrift::Table {
            cat_name: Some("spark".into()),
            ..stored_table()
        }),
        _ => Action::reply(Names::Ok(Vec::new())),
    })
    .await;
    let store = super::build(&server.uri(), &[("hive_catalog", "Spark")]).unwrap();
    let mut table = store.get_table("db", "t").await.unwrap().unwrap();
    table.database = "db".into();
    table.partition_keys = vec![Column::new("p", "int")];
    store.list_partitions(&table).await.unwrap();

    assert_eq!(table.parameter("version"), Some("0"));
    let NamesOf { db_name, .. } = server.arguments_of("get_partition_names").await;
    assert_eq!(db_name, "@spark#db");
}
