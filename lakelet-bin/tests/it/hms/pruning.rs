//! What a query on one partition of many costs.

use std::path::Path;

use datafusion::assert_batches_eq;
use hive_metastore as thrift;
use hive_metastore::{
    ThriftHiveMetastoreGetPartitionNamesResultSend as Names,
    ThriftHiveMetastoreGetPartitionsByNamesArgsRecv as ByNames,
    ThriftHiveMetastoreGetPartitionsByNamesResultSend as Partitions,
};
use lakelet_core::storage::RequestKind;
use lakelet_engine::{Config, Engine};

use super::responder::{Action, Request, Responder};
use super::{stored_table, table_reply};

fn column(name: &'static str, hive_type: &'static str) -> Option<Vec<thrift::FieldSchema>> {
    Some(vec![thrift::FieldSchema {
        name: Some(name.into()),
        r#type: Some(hive_type.into()),
        comment: None,
    }])
}

fn text_files_in(folder: &Path) -> Option<thrift::StorageDescriptor> {
    Some(thrift::StorageDescriptor {
        cols: column("word", "string"),
        location: Some(format!("file:{}", folder.display()).into()),
        input_format: Some("org.apache.hadoop.mapred.TextInputFormat".into()),
        serde_info: Some(thrift::SerDeInfo {
            serialization_lib: Some("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into()),
            ..Default::default()
        }),
        ..Default::default()
    })
}

/// Answers for a text table in `folder`, with the partitions `n=0` to `n=9999`.
fn answer(folder: &Path, request: &Request) -> Action {
    match request.method.as_str() {
        "get_table_req" => table_reply(thrift::Table {
            sd: text_files_in(folder),
            partition_keys: column("n", "int"),
            ..stored_table()
        }),
        "get_partition_names" => {
            let names = (0..10_000).map(|n| format!("n={n}").into());
            Action::reply(Names::Ok(names.collect()))
        }
        "get_partitions_by_names" => {
            let ByNames { names, .. } = request.arguments();
            let partitions = names.iter().map(|name| thrift::Partition {
                values: Some(vec![name["n=".len()..].to_owned().into()]),
                sd: text_files_in(&folder.join(name.as_str())),
                ..Default::default()
            });
            Action::reply(Partitions::Ok(partitions.collect()))
        }
        _ => Action::unknown_method(),
    }
}

#[tokio::test]
async fn one_partition_of_ten_thousand_takes_three_calls_and_one_listing() {
    let table = tempfile::tempdir().unwrap();
    for (partition, rows) in [("n=432", "other\n"), ("n=4321", "wanted\n")] {
        std::fs::create_dir(table.path().join(partition)).unwrap();
        std::fs::write(table.path().join(partition).join("data"), rows).unwrap();
    }
    let folder = table.path().to_owned();
    let server = Responder::start(move |request| answer(&folder, request)).await;
    let toml = format!("[catalogs.hms]\ntype = 'hms'\nuri = '{}'", server.uri());
    let config = Config::builder().toml(&toml, "the test").build().unwrap();
    let engine = Engine::new(config).unwrap();
    let log = engine.storage().record_requests();

    let session = engine.session().unwrap();
    let query = "SELECT word, n FROM hms.db.t WHERE n = 4321";
    let rows = session.execute(query).await.unwrap().unwrap();
    let expected = [
        "+--------+------+",
        "| word   | n    |",
        "+--------+------+",
        "| wanted | 4321 |",
        "+--------+------+",
    ];
    assert_batches_eq!(expected, &rows.collect().await.unwrap());

    let fetch = "get_partitions_by_names";
    let calls = ["get_table_req", "get_partition_names", fetch];
    assert_eq!(server.methods(), calls);
    let ByNames { names, .. } = server.arguments_of(fetch).await;
    assert_eq!(names, ["n=4321"]);
    let mut listings = log.take();
    listings.retain(|request| request.kind == RequestKind::List);
    // The others look for a journal, and for other formats' logs.
    listings.retain(|request| request.path.contains("/n="));
    assert_eq!(listings.len(), 1, "{listings:?}");
    assert!(listings[0].path.ends_with("/n=4321"), "{listings:?}");
}
