//! Hive tables that a `.slt` file cannot set up or observe: odd bytes, odd records and request counts.

use lakelet_core::config::CatalogOptions;
use lakelet_core::metastore::{Column, Metastore, PartitionRecord, Properties, TableRecord};
use lakelet_core::storage::RequestKind;

use crate::lake::{Lake, listed_partitions, requested};

const ROWS: [&str; 2] = ["1 Zoë 2024-02-29", "2 Ann 2024-03-01"];
const CSV: &str = "id,name,day\n1,Zoë,2024-02-29\n2,Ann,2024-03-01\n";
const JSON: &str = r#"{"id": 1, "name": "Zoë", "day": "2024-02-29"}
{"id": 2, "name": "Ann", "day": "2024-03-01"}
"#;
const HEADER: &str = "TBLPROPERTIES ('skip.header.line.count' = '1')";

/// A table of each SerDe on one file, with that file's clean text.
fn each_serde() -> impl Iterator<Item = (Lake, String, &'static str)> {
    let serdes = [
        (
            format!("ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' {HEADER}"),
            CSV,
        ),
        (format!("STORED AS CSV {HEADER}"), CSV),
        ("STORED AS JSONFILE".into(), JSON),
        (
            "ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe'".into(),
            JSON,
        ),
    ];
    serdes.into_iter().map(|(clauses, text)| {
        let columns = "(id INT, name STRING, day DATE) LOCATION '${SCRATCH}/t'";
        (
            Lake::new(),
            format!("CREATE EXTERNAL TABLE t {columns} {clauses}"),
            text,
        )
    })
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|character| character as u8).collect()
}

#[tokio::test]
async fn files_as_people_save_them_give_the_same_rows() {
    for (lake, create, clean) in each_serde() {
        lake.rows(&create).await;
        for variant in [
            clean.into(),
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.trim_end().into(),
            format!("\u{feff}{clean}"),
            clean.replace("2024-03-01", "2024-3-1"),
        ] {
            lake.write("t/f", &variant);
            assert_eq!(
                lake.rows("SELECT * FROM t").await,
                ROWS,
                "{create} {variant:?}"
            );
            assert_eq!(lake.session.take_notices(), [""; 0], "{create} {variant:?}");
        }
    }
}

#[tokio::test]
async fn files_that_are_misread_say_why() {
    for (lake, create, clean) in each_serde() {
        lake.rows(&create).await;
        let mut variants = vec![
            (latin1(clean), "with bytes that are not UTF-8: 1"),
            (
                clean.replace("2024-02-29", "29/02/2024").into(),
                "`day` read as NULL for not being Date32: 1",
            ),
        ];
        if clean == CSV {
            variants.push((format!("{clean}\n").into(), "blank lines read as rows: 1"));
            variants.push((
                clean.replace(',', ";").into(),
                "no delimiter between fields: 2",
            ));
        }
        for (variant, notice) in variants {
            lake.write("t/f", variant);
            lake.rows("SELECT name, day FROM t").await;
            let notices = lake.session.take_notices().join("\n");
            assert!(notices.contains(notice), "{create}: {notices}");
        }

        let marked = format!("\u{feff}{clean}");
        lake.write(
            "t/f",
            Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes)),
        );
        let error = lake.error("SELECT * FROM t").await;
        assert!(error.contains("it is in UTF-16"), "{error}");
    }
}

#[tokio::test]
async fn a_declared_encoding_is_honoured() {
    for (lake, create, clean) in each_serde() {
        lake.write("t/f", latin1(clean));
        let encoding = "TBLPROPERTIES ('serialization.encoding' = 'ISO-8859-1')";
        assert_eq!(
            lake.rows(&format!("{create} {encoding}; SELECT * FROM t"))
                .await,
            ROWS
        );
    }
}

#[tokio::test]
async fn a_file_of_many_blocks_and_pieces_gives_each_row_once() {
    let lake = Lake::new();
    let line = |id: usize| format!("{id}\x01{}\r\n", "é".repeat(id % 150));
    lake.write("t/f", String::from_iter((0..30_000).map(line)));
    let query = "SELECT count(*), sum(id) FROM t WHERE length(s) = id % 150";
    lake.rows(
        "CREATE EXTERNAL TABLE t (id INT, s STRING) STORED AS TEXTFILE LOCATION '${SCRATCH}/t'",
    )
    .await;
    for settings in [
        "SET datafusion.execution.target_partitions = 1",
        "SET datafusion.execution.target_partitions = 3; SET datafusion.optimizer.repartition_file_min_size = 1",
    ] {
        assert_eq!(
            lake.rows(&format!("{settings}; {query}")).await,
            ["30000 449985000"]
        );
    }
}

fn metastore_of(lake: &Lake) -> std::sync::Arc<dyn Metastore> {
    let values = [("type".into(), "local".into())].into();
    let options = CatalogOptions::new("local", values, Some(lake.path("home"))).unwrap();
    options.build_metastore().unwrap()
}

fn properties(pairs: &[(&str, &str)]) -> Properties {
    (pairs
        .iter()
        .map(|(key, value)| ((*key).into(), (*value).into())))
    .collect()
}

/// A crawler names folders `partition_0` and so on, and infers each partition's columns by itself.
#[tokio::test]
async fn a_glue_crawlers_table_is_read() {
    let lake = Lake::new();
    lake.write("t/2023/a.csv", "order id,unit price\n1,2\n");
    lake.write("t/2024/b.csv", "order id,unit price,note\n2,2.5,new\n");
    let mut table = TableRecord::default();
    (table.database, table.name) = ("default".into(), "t".into());
    table.partition_keys = vec![Column::new("partition_0", "string")];
    table.parameters = properties(&[("classification", "csv"), ("recordCount", "99")]);
    let storage = &mut table.storage;
    storage.location = Some(lake.path("t/").display().to_string());
    storage.input_format = Some("org.apache.hadoop.mapred.TextInputFormat".into());
    storage.serde = Some("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into());
    storage.serde_parameters = properties(&[("field.delim", ",")]);
    storage.parameters = properties(&[("skip.header.line.count", "1"), ("delimiter", ",")]);
    let id = Column::new("order id", "bigint");
    storage.columns = vec![
        id.clone(),
        Column::new("unit price", "double"),
        Column::new("note", "string"),
    ];

    let mut partitions = ["2023", "2024"].map(|year| {
        let mut partition = PartitionRecord::default();
        (partition.values, partition.storage) = (vec![year.into()], table.storage.clone());
        partition.storage.location = Some(lake.path(&format!("t/{year}/")).display().to_string());
        partition
    });
    partitions[0].storage.columns = vec![id, Column::new("unit price", "bigint")];
    let metastore = metastore_of(&lake);
    metastore.create_table(&table).await.unwrap();
    metastore.add_partitions(&table, &partitions).await.unwrap();

    let rows = lake.rows("SELECT * FROM t ORDER BY `order id`").await;
    assert_eq!(rows, ["1 2.0 NULL 2023", "2 2.5 new 2024"]);
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["2"]);
}

#[tokio::test]
async fn a_record_with_no_storage_descriptor_breaks_no_listing() {
    let lake = Lake::new();
    let mut bare = TableRecord::default();
    (bare.database, bare.name) = ("default".into(), "bare".into());
    metastore_of(&lake).create_table(&bare).await.unwrap();
    let columns = "CREATE EXTERNAL TABLE t (id INT) LOCATION '${SCRATCH}';
        SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'default'";
    assert_eq!(lake.rows(columns).await, ["t id"]);
    let error = lake.error("SELECT * FROM bare").await;
    assert!(error.contains("its record names no SerDe"), "{error}");
}

#[tokio::test]
async fn a_projection_lists_only_the_folders_that_a_query_may_want() {
    let lake = Lake::new();
    lake.write("t/account=123456789012/day=2024-02-29/f", "1\n");
    lake.rows(
        "CREATE EXTERNAL TABLE t (id INT) PARTITIONED BY (account BIGINT, day STRING)
         STORED AS TEXTFILE LOCATION '${SCRATCH}/t' TBLPROPERTIES ('projection.enabled' = 'true',
           'projection.account.type' = 'integer', 'projection.account.range' = '0,999999999999',
           'projection.day.type' = 'date', 'projection.day.format' = 'yyyy-MM-dd',
           'projection.day.range' = '2020-01-01,2024-03-01')",
    )
    .await;
    let log = lake.engine.storage().record_requests();
    let query = "SELECT id FROM t WHERE account = 123456789012 AND day >= '2024-02-28'";
    assert_eq!(lake.rows(query).await, ["1"]);
    assert_eq!(listed_partitions(&log).len(), 3);

    let error = lake.error("SELECT id FROM t").await;
    assert!(error.contains("more than 1000000 partitions"), "{error}");
}

#[tokio::test]
async fn the_many_files_of_a_manifest_are_found_by_one_listing() {
    let lake = Lake::new();
    let mut manifest = String::new();
    for id in 0..20 {
        lake.write(&format!("data/{id}"), format!("{id}\n"));
        if id % 2 == 0 {
            manifest += &format!("{}/{id}\n", lake.path("data").display());
        }
    }
    lake.write("t/symlink.txt", manifest);
    lake.rows(
        "CREATE EXTERNAL TABLE t (id INT) STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat'
         OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat' LOCATION '${SCRATCH}/t'",
    )
    .await;
    let log = lake.engine.storage().record_requests();
    assert_eq!(lake.rows("SELECT sum(id) FROM t").await, ["90"]);
    assert_eq!(requested(&log, RequestKind::Head), [""; 0]);
}

#[tokio::test]
async fn a_decimal_without_a_precision_is_read_but_not_written() {
    let lake = Lake::new();
    lake.write("t/f", "1.5\n");
    lake.rows("CREATE EXTERNAL TABLE model (d DECIMAL) STORED AS TEXTFILE LOCATION '${SCRATCH}/t'")
        .await;
    let model = lake.metastore().get_table("default", "model").await;
    let mut record = model.unwrap().unwrap();
    record.name = "t".into();
    record.storage.columns[0].hive_type = "decimal".into();
    lake.store(&record).await;

    assert_eq!(lake.rows("SELECT d FROM t").await, ["1.5000000000"]);
    let error = lake.error("INSERT INTO t VALUES (12)").await;
    assert!(error.contains("`decimal` has no precision"), "{error}");
}
