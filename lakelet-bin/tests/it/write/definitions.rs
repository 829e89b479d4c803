//! What CREATE TABLE records, and what SHOW CREATE TABLE makes of that.

use lakelet_core::metastore::{PartitionFilter, TableKind};

use super::FORMATS;
use crate::lake::Lake;

#[tokio::test]
async fn show_create_table_makes_a_managed_table_again() {
    let lake = Lake::new();
    for format in FORMATS {
        let (key, partitioning) = match format {
            "paimon" => (", PRIMARY KEY (id, day)", "day"),
            "iceberg" => ("", "day, bucket(4, id)"),
            _ => ("", "day"),
        };
        lake.rows(&format!(
            "CREATE TABLE t (id BIGINT NOT NULL COMMENT 'it''s the key', `Größe` MAP<STRING, ARRAY<DECIMAL(5,2)>>,
               at TIMESTAMPTZ, day DATE{key}) COMMENT 'orders' PARTITIONED BY ({partitioning})
             WITH (format = '{format}', 'Owner.Team' = 'a''b\\');
             INSERT INTO t (id, day) VALUES (1, '2026-01-01')"
        ))
        .await;
        let columns = lake.rows("DESCRIBE t").await;
        let statement = lake.rows("SHOW CREATE TABLE t").await.remove(0);
        for part in [
            "CREATE TABLE",
            "id bigint NOT NULL COMMENT 'it''s the key'",
            "Owner.Team",
            "orders",
            &key[key.len().min(2)..],
        ] {
            assert!(statement.contains(part), "no {part} in {statement}");
        }
        assert!(
            format == "parquet" || statement.contains(partitioning),
            "{statement}"
        );

        lake.rows(&format!("DROP TABLE t; {statement}")).await;
        assert_eq!(lake.rows("SHOW CREATE TABLE t").await, [statement]);
        assert_eq!(lake.rows("DESCRIBE t").await, columns);
        assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["0"]);
        lake.rows("DROP TABLE t").await;
    }
}

#[tokio::test]
async fn a_registered_iceberg_table_is_written_only_if_it_is_said_to_be_writable() {
    let lake = Lake::new();
    lake.rows(
        "CREATE TABLE t WITH (format = 'iceberg', location = '${SCRATCH}/t') AS SELECT 1 AS id",
    )
    .await;
    let statement = lake.rows("SHOW CREATE TABLE t").await.remove(0);
    lake.rows(&format!(
        "DROP TABLE t; {}",
        statement.replace("writable = 'true'", "writable = false")
    ))
    .await;
    let error = lake.error("INSERT INTO t VALUES (2)").await;
    assert!(error.contains("`writable = true`"), "{error}");

    lake.rows(&format!(
        "DROP TABLE t; {statement}; INSERT INTO t VALUES (2)"
    ))
    .await;
    assert_eq!(lake.rows("SELECT sum(id) FROM t").await, ["3"]);
}

#[tokio::test]
async fn an_insert_clears_the_statistics_of_the_table_and_of_its_own_partitions() {
    let lake = Lake::new();
    lake.rows(
        "CREATE TABLE t (id INT) PARTITIONED BY (p INT); INSERT INTO t VALUES (1, 1), (2, 2);
         CREATE TABLE flat (id INT) TBLPROPERTIES ('numRows' = '0', 'spark.sql.statistics.numRows' = '0', 'kept' = '1')",
    )
    .await;
    let (store, all) = (lake.metastore(), PartitionFilter::all());
    let table = store.get_table("default", "t").await.unwrap().unwrap();
    let mut partitions = store.get_partitions(&table, &all).await.unwrap();
    for partition in &mut partitions {
        partition.parameters.insert("numRows".into(), "1".into());
    }
    store
        .set_partition_parameters(&table, &partitions)
        .await
        .unwrap();

    lake.rows("INSERT INTO t VALUES (3, 1); INSERT INTO flat VALUES (1)")
        .await;
    let partitions = store.get_partitions(&table, &all).await.unwrap();
    assert_eq!(
        Vec::from_iter(partitions.iter().map(|it| it.parameters.len())),
        [0, 1]
    );
    let flat = store.get_table("default", "flat").await.unwrap().unwrap();
    let counts = ["numRows", "spark.sql.statistics.numRows", "kept"].map(|key| flat.parameter(key));
    assert_eq!(counts, [None, None, Some("1")]);
}

#[tokio::test]
async fn a_drop_spares_folders_that_the_table_cannot_own() {
    let lake = Lake::new();
    lake.rows("CREATE TABLE t AS SELECT 1 AS id").await;
    let model = lake
        .metastore()
        .get_table("default", "t")
        .await
        .unwrap()
        .unwrap();
    let mut records = [model.clone(), model.clone(), model];
    records[0].storage.location = Some(format!("file:{}", lake.path("home/warehouse").display()));
    records[1]
        .parameters
        .insert("lakelet.resource_link".into(), "other.t".into());
    // Moved by another engine, so that the mark no longer names its folder.
    records[2].kind = TableKind::External;
    records[2]
        .parameters
        .insert("lakelet.owned_folder".into(), "file:/old".into());
    for mut record in records {
        record.name = "other".into();
        lake.store(&record).await;
        assert_eq!(lake.rows("DROP TABLE other; SELECT * FROM t").await, ["1"]);
    }
}

#[tokio::test]
async fn a_bucketed_table_is_not_written() {
    let lake = Lake::new();
    lake.rows("CREATE TABLE t (id INT)").await;
    let mut record = lake
        .metastore()
        .get_table("default", "t")
        .await
        .unwrap()
        .unwrap();
    (record.name, record.storage.bucket_count) = ("bucketed".into(), Some(2));
    lake.store(&record).await;
    let error = lake.error("INSERT INTO bucketed VALUES (1)").await;
    assert!(error.contains("a write would break its buckets"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_deepest_type_is_written_and_read() {
    let column = format!("{}int{}", "struct<f:".repeat(100), ">".repeat(100));
    let value = format!("{}7{}", "{'f': ".repeat(100), "}".repeat(100));
    let query = format!("SELECT x{} FROM t ORDER BY id", "['f']".repeat(100));
    let lake = Lake::new();
    for (key, options) in [
        ("", "'iceberg'"),
        ("", "'delta', 'delta.checkpointInterval' = '1'"),
        ("", "'paimon'"),
        ("PRIMARY KEY", "'paimon'"),
    ] {
        lake.rows(&format!(
            "CREATE TABLE t (id INT {key}, x {column}) WITH (format = {options});
             INSERT INTO t VALUES (2, NULL); INSERT INTO t SELECT id, {value} FROM (VALUES (1), (3)) AS v (id)"
        ))
        .await;
        assert_eq!(lake.rows(&query).await, ["7", "NULL", "7"], "{options}");
        lake.rows("DROP TABLE t").await;
        assert!(lake.files("home/warehouse").is_empty());
    }
}
