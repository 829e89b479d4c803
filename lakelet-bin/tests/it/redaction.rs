//! The secrets that other engines leave in properties and locations are never shown.

use crate::lake::Lake;
use crate::write::FORMATS;

const PROPERTIES: &str = "TBLPROPERTIES ('fs.s3a.secret.key' = 'hush',
    'source' = 'jdbc:mysql://host/db?user=etl&password=hush')";

#[track_caller]
fn assert_masked(shown: &str, kept: &str) {
    assert!(
        !shown.contains("hush") && shown.contains("********") && shown.contains(kept),
        "{shown}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn properties_are_masked_in_every_format() {
    let lake = Lake::new();
    for format in FORMATS {
        lake.rows(&format!(
            "CREATE TABLE {format} (a INT) WITH (format = '{format}') {PROPERTIES}"
        ))
        .await;
        let shown = lake.rows(&format!("SHOW CREATE TABLE {format}")).await;
        assert_masked(&shown.concat(), "user=etl");
    }
    for table in ["paimon$options", "paimon$schemas"] {
        let shown = lake.rows(&format!("SELECT * FROM `{table}`")).await;
        assert_masked(&shown.concat(), "user=etl");
    }

    // As Spark records SET TBLPROPERTIES.
    let commit = r#"{"commitInfo":{"timestamp":1,"operation":"SET TBLPROPERTIES","operationParameters":{"properties":"{\"password\":\"hush\",\"user\":\"etl\"}"}}}"#;
    let log = "home/warehouse/default/delta/_delta_log";
    lake.write(
        &format!("{log}/00000000000000000001.json"),
        format!("{commit}\n"),
    );
    assert_masked(
        &lake.rows("SELECT * FROM `delta$history`").await.concat(),
        "etl",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_in_a_location_are_masked_in_listings_and_errors() {
    let lake = Lake::new();
    lake.rows(
        "CREATE EXTERNAL TABLE t (a INT COMMENT 'from ftp://etl:hush@lake/t')
         ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'
         WITH SERDEPROPERTIES ('password' = 'hush') STORED AS TEXTFILE LOCATION '${SCRATCH}/t'",
    )
    .await;
    assert_masked(&lake.rows("DESCRIBE EXTENDED t").await.concat(), "@lake/t");

    let record = lake.metastore().get_table("default", "t").await;
    let mut record = record.unwrap().unwrap();
    for scheme in ["s3n", "ftp"] {
        record.name = scheme.into();
        record.storage.location = Some(format!("{scheme}://id:hush@lake/t"));
        lake.store(&record).await;
        for show in ["SHOW CREATE TABLE {}", "SHOW TABLES EXTENDED LIKE '{}'"] {
            let shown = lake.rows(&show.replace("{}", scheme)).await;
            assert_masked(&shown.concat(), "@lake/t");
        }
        let error = lake.error(&format!("EXPLAIN SELECT * FROM {scheme}")).await;
        assert!(!error.contains("hush"), "{error}");
    }
    let error = lake
        .error("SELECT CAST('https://lake/t?sv=1&sig=hush' AS INT)")
        .await;
    assert_masked(&error, "sv=1");
}
