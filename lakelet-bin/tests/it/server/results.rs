//! What comes with the rows: the size of messages, notices, and the metadata that drivers read.

use arrow_flight::sql::{CommandGetTables, SqlInfo};
use arrow_flight::{FlightData, IpcMessage};
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Schema;
use futures::TryStreamExt;

use super::Process;
use crate::lake::Lake;

#[tokio::test(flavor = "multi_thread")]
async fn long_rows_side_by_side_fit_the_messages_that_clients_take() {
    let lake = Lake::new();
    let server = Process::server(&lake, "", &[]);
    // Like most, this client takes 4 MiB.
    let client = server.client().await;
    let text = "repeat('x', CASE WHEN value < 100 THEN 100000 ELSE 1 END)";
    for column in [
        "{}",
        "[{}]",
        "named_struct('a', [{}])",
        "arrow_cast({}, 'Utf8View')",
        "arrow_cast({}, 'Dictionary(Int32, Utf8)')",
    ] {
        let sql = format!(
            "SELECT value, {} FROM range(8000)",
            column.replace("{}", text)
        );
        let batches = client.execute(&sql).await.unwrap().unwrap();
        let rows = batches.iter().map(|batch| batch.num_rows());
        assert_eq!(rows.sum::<usize>(), 8000, "{column}");
        assert!(batches.len() < 50, "{column}: {}", batches.len());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_gets_the_notices_of_each_statement_apart() {
    let lake = Lake::new();
    lake.write("t/rows.txt", "1\nx\ny\n");
    lake.rows("CREATE EXTERNAL TABLE t (n INT) STORED AS TEXTFILE LOCATION '${SCRATCH}/t'")
        .await;
    let server = Process::server(&lake, "", &[]);
    let client = server.client().await;
    let unparsed = "values of `n` read as NULL for not being Int32: 2, for example in";

    let earlier = client.plan("SELECT sum(n) FROM t").await.unwrap();
    client.rows("CREATE TABLE copied AS SELECT * FROM t").await;
    let notices = client.take_notices();
    assert!(
        notices.iter().any(|line| line.starts_with(unparsed)),
        "{notices:?}"
    );
    assert_eq!(client.rows("SHOW NOTICES").await, notices);
    assert_eq!(client.rows("SHOW NOTICES").await, [""; 0]);

    let ticket = earlier.endpoint[0].ticket.clone().unwrap();
    let reply = client.flight().into_inner().do_get(ticket).await.unwrap();
    let messages: Vec<FlightData> = reply.into_inner().try_collect().await.unwrap();
    let notices: Vec<String> =
        serde_json::from_slice(&messages.last().unwrap().app_metadata).unwrap();
    assert!(
        matches!(&notices[..], [only] if only.starts_with(unparsed)),
        "{notices:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn drivers_find_every_fact_and_the_scale_of_columns() {
    let lake = Lake::new();
    lake.rows("CREATE TABLE t (price DECIMAL(9, 2))").await;
    let server = Process::server(&lake, "", &[]);
    let client = server.client().await;

    let of_sql =
        SqlInfo::SqlDdlCatalog as i32..=SqlInfo::SqlStoredFunctionsUsingCallSyntaxSupported as i32;
    let keys = Vec::from_iter(of_sql.map(|key| SqlInfo::try_from(key).unwrap()));
    let facts = client
        .rows_of(client.flight().get_sql_info(keys.clone()).await)
        .await;
    assert_eq!(facts.len(), keys.len());
    assert!(facts.contains(&"540 {int32_bitmask=3}".into()), "{facts:?}");

    let with_columns = CommandGetTables {
        include_schema: true,
        ..Default::default()
    };
    let tables = client.flight().get_tables(with_columns).await.unwrap();
    let tables = client.fetch(&tables).await.unwrap().try_next().await;
    let listed = tables.unwrap().unwrap()["table_schema"]
        .as_binary::<i32>()
        .value(0)
        .to_vec();
    let planned = client.plan("SELECT price FROM t").await.unwrap();
    for schema in [IpcMessage(listed.into()), IpcMessage(planned.schema)] {
        let schema = Schema::try_from(schema).unwrap();
        let metadata = schema.field(0).metadata();
        assert_eq!(metadata["ARROW:FLIGHT:SQL:PRECISION"], "9");
        assert_eq!(metadata["ARROW:FLIGHT:SQL:SCALE"], "2");
    }
}
