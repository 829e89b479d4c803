//! Every kind of table in an old metastore gives its rows, or is refused by name.

use lakelet_core::metastore::TableRecord;

use crate::detection::real_records;
use crate::lake::{FIXTURES, Lake};

/// The real records that are not read, by a part of their names, and what the refusal calls each.
const REFUSED: [(&str, &str); 2] = [("_sequencefile", "SequenceFile"), ("_rc", "RCFile")];

/// Puts files of the record's kind at its location, and says how many rows they hold.
async fn give_files(lake: &Lake, record: &mut TableRecord, format: &str) -> String {
    let folder = record.storage.location.as_deref().unwrap_or_default();
    let folder = lake.without_folders(folder).replace("${SCRATCH}/", "");
    let provider = record.parameter("spark.sql.sources.provider");
    let kind = provider
        .or(record.storage.serde.as_deref())
        .unwrap()
        .to_lowercase();
    if provider.is_some() {
        let schema = r#"{"type":"struct","fields":[{"name":"id","type":"integer"}]}"#;
        record
            .parameters
            .insert("spark.sql.sources.schema".into(), schema.into());
    }
    let stored_as = ["parquet", "orc", "avro"]
        .into_iter()
        .find(|name| kind.contains(name));
    let (fixture, definition) = match (format, stored_as) {
        ("hive", None) => {
            let rows = if kind.contains("json") {
                "{\"id\":1}\n{\"id\":2}\n"
            } else {
                "1\n2\n"
            };
            lake.write(&format!("{folder}/rows"), rows);
            return "2".into();
        }
        ("hive", Some(name)) => (
            format!("hive/{name}_types"),
            format!("(id INT) WITH (format = '{name}'"),
        ),
        ("iceberg", _) => {
            let pointer = format!(
                "{}/metadata/latest.metadata.json",
                lake.path(&folder).display()
            );
            let options = format!("allow_moved_paths = true, metadata_location = '{pointer}'");
            record
                .parameters
                .insert("metadata_location".into(), pointer);
            record
                .parameters
                .insert("lakelet.allow_moved_paths".into(), "true".into());
            (
                "iceberg/pruning".into(),
                format!("WITH (format = 'iceberg', {options}"),
            )
        }
        _ => (
            format!("{format}/pruning"),
            format!("WITH (format = '{format}'"),
        ),
    };
    lake.copy_fixture(&fixture, &folder);
    // The same files, under a record that Lakelet makes itself.
    let count = format!(
        "CREATE EXTERNAL TABLE same {definition}, location = '{FIXTURES}/{fixture}');
         SELECT count(id) FROM same"
    );
    let count = lake.rows(&count).await.concat();
    lake.rows("DROP TABLE same").await;
    count
}

async fn assert_refused(lake: &Lake, table: &str, cause: &str) {
    let error = lake.error(&format!("SELECT * FROM {table}")).await;
    assert!(error.contains(table) && error.contains(cause), "{error}");
    let listed = lake
        .run(&format!("SHOW TABLES EXTENDED LIKE '{table}'"))
        .await;
    let row = &listed.unwrap().unwrap()[0];
    assert!(row[3] == "false" && row[5].contains(cause), "{row:?}");
}

#[tokio::test]
async fn each_real_record_is_read_or_refused_by_name() {
    let lake = Lake::new();
    lake.write("viewed/rows", "1\u{1}a\n2\u{1}b\n");
    for (schema, table) in [("sp", "hive_parquet"), ("tr", "trino_hive_orc")] {
        lake.rows(&format!(
            "CREATE SCHEMA {schema}; CREATE EXTERNAL TABLE {schema}.{table} (id INT, s STRING)
             STORED AS TEXTFILE LOCATION '${{SCRATCH}}/viewed'"
        ))
        .await;
    }
    let (mut read, mut refused) = (0, 0);
    for (mut record, format) in real_records(lake.path("warehouse").to_str().unwrap()) {
        let name = record.name.clone();
        if let Some((_, cause)) = REFUSED.iter().find(|(part, _)| name.contains(part)) {
            lake.store(&record).await;
            assert_refused(&lake, &name, cause).await;
            refused += 1;
            continue;
        }
        let expected = match format.as_str() {
            "view" => "2".to_owned(),
            _ => give_files(&lake, &mut record, &format).await,
        };
        lake.store(&record).await;
        assert_ne!(expected, "0", "{name}");
        assert_eq!(
            lake.rows(&format!("SELECT count(id) FROM {name}")).await,
            [expected],
            "{name}"
        );
        read += 1;
    }
    assert_eq!((read, refused), (45, 6));
}

#[tokio::test]
async fn tables_that_only_look_like_plain_files_are_refused_by_name() {
    let lake = Lake::new();
    let records = real_records(lake.path("warehouse").to_str().unwrap());
    let mut records = records.into_iter().map(|(record, _)| record);
    let mut plain = records
        .find(|record| record.name == "spark_hive_parquet")
        .unwrap();
    give_files(&lake, &mut plain, "hive").await;

    let hbase = "org.apache.hadoop.hive.hbase.HBaseStorageHandler";
    let cases = [
        (
            "input format",
            "org.apache.hudi.hadoop.HoodieParquetInputFormat",
            "Hudi",
        ),
        (
            "input format",
            "org.apache.hudi.hadoop.realtime.HoodieParquetRealtimeInputFormat",
            "Hudi",
        ),
        (
            "input format",
            "com.uber.hoodie.hadoop.HoodieInputFormat",
            "Hudi",
        ),
        ("spark.sql.sources.provider", "hudi", "Hudi"),
        ("transactional", "true", "ACID"),
        ("TRANSACTIONAL", "TRUE", "ACID"),
        ("storage_handler", hbase, hbase),
    ];
    for (number, (key, value, cause)) in cases.into_iter().enumerate() {
        let mut record = plain.clone();
        record.name = format!("marked{number}");
        match key {
            "input format" => record.storage.input_format = Some(value.into()),
            _ => record.parameters.extend([(key.into(), value.into())]),
        }
        lake.store(&record).await;
        assert_refused(&lake, &record.name, cause).await;
    }
}
