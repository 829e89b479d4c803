//! Statements, parameters, browsing and sessions.

use std::sync::Arc;

use arrow_flight::sql::{CommandGetDbSchemas, CommandGetPrimaryKeys, CommandGetTables};
use arrow_flight::{Action, FlightDescriptor, Ticket};
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Schema};
use tonic::Code;

use super::Process;
use super::client::assert_status;
use crate::lake::Lake;
use crate::write::FORMATS;

fn values(numbers: &[i64], texts: &[Option<&str>]) -> RecordBatch {
    RecordBatch::try_from_iter([
        (
            "a",
            Arc::new(Int64Array::from(numbers.to_vec())) as ArrayRef,
        ),
        ("b", Arc::new(StringArray::from(texts.to_vec()))),
    ])
    .unwrap()
}

fn types(schema: &Schema) -> Vec<&DataType> {
    schema.fields().iter().map(|it| it.data_type()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_bound_to_an_insert_are_one_commit() {
    let lake = Lake::new();
    let server = Process::server(&lake, "", &[]);
    let (client, hostile) = (server.client().await, "'); DROP TABLE t; --");
    for format in FORMATS {
        client
            .rows(&format!(
                "CREATE TABLE t (id INT, s STRING) WITH (format = '{format}')"
            ))
            .await;
        let insert = "INSERT INTO t VALUES (? + 1, ?)".to_owned();
        let mut insert = client.flight().prepare(insert, None).await.unwrap();
        let texts = [Some("é"), None, Some(hostile)];

        insert
            .set_parameters(values(&[0, 1, 1 << 40], &texts))
            .unwrap();
        assert_status(
            insert.execute_update().await.unwrap_err(),
            Code::InvalidArgument,
            "`id`",
        );
        insert.set_parameters(values(&[0, 1, 2], &texts)).unwrap();
        assert_eq!(insert.execute_update().await.unwrap(), 3);

        let rows = client.rows("SELECT * FROM t ORDER BY id").await;
        assert_eq!(rows, ["1 é", "2 NULL", &format!("3 {hostile}")]);
        assert_eq!(
            client.rows("SELECT count(*) FROM \"t$data_files\"").await,
            ["1"]
        );
        client.rows("DROP TABLE t").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prepared_query_says_its_types_and_sees_new_rows() {
    let lake = Lake::new();
    let server = Process::server(&lake, "", &[]);
    let client = server.client().await;
    let prepare = async |sql: &str| client.flight().prepare(sql.to_owned(), None).await.unwrap();
    client.rows("CREATE TABLE t (id INT, s STRING)").await;

    let mut query = prepare("SELECT s FROM t WHERE id > $1 AND s <> $2 ORDER BY id LIMIT $1").await;
    let mut insert = prepare("INSERT INTO t (id, s) VALUES (?, ?)").await;
    assert_eq!(
        types(insert.parameter_schema().unwrap()),
        [&DataType::Int32, &DataType::Utf8]
    );
    let plain = prepare("SELECT s FROM t WHERE id = ?").await;
    assert_eq!(types(plain.parameter_schema().unwrap()), [&DataType::Int32]);
    assert_eq!(types(plain.dataset_schema().unwrap()), [&DataType::Utf8]);

    assert_status(
        query.execute().await.unwrap_err(),
        Code::InvalidArgument,
        "2 parameters",
    );
    query.set_parameters(values(&[1], &[Some("b")])).unwrap();
    assert!(client.rows_of(query.execute().await).await.is_empty());
    for (id, text) in [(1, "a"), (2, "b"), (3, "c"), (4, "d")] {
        insert.set_parameters(values(&[id], &[Some(text)])).unwrap();
        assert_eq!(insert.execute_update().await.unwrap(), 1);
    }
    assert_eq!(client.rows_of(query.execute().await).await, ["c"]);
    query
        .set_parameters(values(&[1, 2], &[None, None]))
        .unwrap();
    assert_status(
        query.execute().await.unwrap_err(),
        Code::Unimplemented,
        "2 rows",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn browsing_opens_no_table() {
    let lake = Lake::new();
    lake.rows(
        "CREATE SCHEMA sales; CREATE TABLE sales.broken (a INT) WITH (format = 'delta');
         CREATE TABLE sales.keyed (a INT, b INT, PRIMARY KEY (b, a) NOT ENFORCED) WITH (format = 'paimon', bucket = 1)",
    )
    .await;
    std::fs::remove_dir_all(lake.path("home/warehouse/sales/broken")).unwrap();
    let server = Process::server(&lake, "", &[]);
    let client = server.client().await;
    let mut flight = client.flight();

    assert_eq!(client.rows_of(flight.get_catalogs().await).await, ["local"]);
    let schemas = CommandGetDbSchemas {
        db_schema_filter_pattern: Some("sa%".into()),
        ..Default::default()
    };
    assert_eq!(
        client.rows_of(flight.get_db_schemas(schemas).await).await,
        ["local sales"]
    );
    let tables = client
        .rows_of(flight.get_tables(Default::default()).await)
        .await;
    assert_eq!(
        tables,
        ["local sales broken TABLE", "local sales keyed TABLE"]
    );
    assert_eq!(
        client.rows_of(flight.get_table_types().await).await,
        ["TABLE", "VIEW"]
    );
    let known_types = client
        .rows_of(flight.get_xdbc_type_info(Default::default()).await)
        .await;
    assert!(known_types.iter().any(|row| row.starts_with("DECIMAL")));
    assert_eq!(server.metric("read_bytes_total"), 0);

    let with_columns = CommandGetTables {
        include_schema: true,
        ..Default::default()
    };
    assert_eq!(
        client
            .rows_of(flight.get_tables(with_columns).await)
            .await
            .len(),
        2
    );
    let keyed = CommandGetPrimaryKeys {
        catalog: None,
        db_schema: Some("sales".into()),
        table: "keyed".into(),
    };
    let key = client.rows_of(flight.get_primary_keys(keyed).await).await;
    assert_eq!(
        key,
        ["local sales keyed b NULL 1", "local sales keyed a NULL 2"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_has_its_own_session_and_handles() {
    let lake = Lake::new();
    lake.rows("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS a")
        .await;
    let server = Process::server(&lake, "", &[]);
    let (ana, ben) = (server.client().await, server.client().await);

    ana.rows("USE s").await;
    ana.rows("SET TIME ZONE 'Asia/Tokyo'").await;
    let hour = "SELECT hour(TIMESTAMPTZ '2026-01-01 00:00:00+00:00')";
    assert_ne!(ana.rows(hour).await, ben.rows(hour).await);
    ben.fails("SELECT * FROM t", Code::NotFound, "local.default.t")
        .await;

    let planned = ana.plan("SELECT * FROM t").await.unwrap();
    assert_status(
        ben.fetch(&planned).await.unwrap_err(),
        Code::NotFound,
        "no such query",
    );
    assert_eq!(ana.rows_of(Ok(planned)).await, ["1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_session_expires() {
    let lake = Lake::new();
    let server = Process::server(&lake, "session_timeout = '2s'", &[]);
    let client = server.client().await;
    client.plan("SELECT 1").await.unwrap();
    server.until_metric("sessions", 0).await;
    client
        .fails("SELECT 1", Code::Unauthenticated, "expired")
        .await;
    let again = client.log_in("", "").await.unwrap();
    assert_eq!(again.rows("SELECT 1").await, ["1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_malformed_or_oversized_message_is_refused() {
    let lake = Lake::new();
    let server = Process::server(&lake, "", &[]);
    let client = server.client().await;
    let (mut flight, noise) = (client.flight().into_inner(), &b"\xff\x01 noise"[..]);

    let planned = flight
        .get_flight_info(FlightDescriptor::new_cmd(noise))
        .await;
    assert_status(planned.unwrap_err(), Code::InvalidArgument, "malformed");
    let fetched = flight.do_get(Ticket::new(noise)).await;
    assert_status(fetched.unwrap_err(), Code::InvalidArgument, "malformed");
    let acted = flight
        .do_action(Action::new("CreatePreparedStatement", noise))
        .await;
    assert_status(acted.unwrap_err(), Code::InvalidArgument, "malformed");
    let put = flight
        .do_put(futures::stream::iter([Default::default()]))
        .await;
    assert_status(put.unwrap_err(), Code::InvalidArgument, "no command");

    client
        .fails(&" ".repeat(17 << 20), Code::ResourceExhausted, "16 MiB")
        .await;
    client
        .fails(&" ".repeat(65 << 20), Code::OutOfRange, "too large")
        .await;
    client
        .fails(
            &format!("SELECT {}", "é".repeat(100_000)),
            Code::InvalidArgument,
            " ... ",
        )
        .await;
    client
        .fails("SELECT ?, $1", Code::InvalidArgument, "both kinds")
        .await;
    client
        .fails(
            "SELECT $99999999999",
            Code::ResourceExhausted,
            "65535 parameters",
        )
        .await;
    assert_eq!(client.rows("SELECT 1").await, ["1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_gives_its_update_count() {
    let lake = Lake::new();
    let server = Process::server(&lake, "", &[]);
    let client = server.client().await;
    client
        .rows("CREATE TABLE t WITH (format = 'delta') AS SELECT value AS id FROM range(9)")
        .await;
    for (sql, count) in [
        ("UPDATE t SET id = -id WHERE id > 6", 2),
        ("DELETE FROM t WHERE id < 1", 3),
        (
            "MERGE INTO t USING (VALUES (1), (9)) AS s (id) ON t.id = s.id
          WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *",
            2,
        ),
        ("TRUNCATE t", 6),
    ] {
        let changed = client.flight().execute_update(sql.into(), None).await;
        assert_eq!(changed.unwrap(), count, "{sql}");
    }
}
