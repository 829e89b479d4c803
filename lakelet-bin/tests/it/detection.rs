//! Which format each metastore record gets, in a full build and in one with formats left out.
//!
//! `fixtures/records.jsonl` has the records that Spark, Trino, PyIceberg and Java Paimon wrote into a
//! Hive Metastore, cut down to the fields that detection and views read. `format` is what the writer was asked
//! for.

#[allow(dead_code, reason = "only the formats' stand-ins are tested")]
#[path = "../../src/stand_ins.rs"]
mod stand_ins;

use std::collections::BTreeMap;

use lakelet_core::config::CatalogOptions;
use lakelet_core::format::{TableDefinition, TableFormat};
use lakelet_core::metastore::{Column, TableKind, TableRecord};
use serde_json::Value;

use self::stand_ins::StandIn;
use crate::cli::User;

static STAND_INS: [(&str, &StandIn); 4] = [
    ("delta", &stand_ins::DELTA),
    ("hive", &stand_ins::HIVE),
    ("iceberg", &stand_ins::ICEBERG),
    ("paimon", &stand_ins::PAIMON),
];

/// A record, and the format that it should get.
type Case = (TableRecord, String);

pub fn real_records(warehouse: &str) -> Vec<Case> {
    let case = |line| {
        let json: Value = serde_json::from_str(line).unwrap();
        let string = |value: &Value| Some(value.as_str()?.replace("$WAREHOUSE", warehouse));
        let text = |key| string(&json[key]);
        let properties = |key| {
            let entries = json[key].as_object().into_iter().flatten();
            entries
                .map(|(key, value)| (key.clone(), string(value).unwrap()))
                .collect()
        };
        let mut record = TableRecord::default();
        record.database = "default".into();
        record.name = text("name").unwrap();
        record.kind = TableKind::from_hive(&text("type").unwrap());
        record.parameters = properties("parameters");
        record.view_original_text = text("text");
        record.storage.columns = vec![Column::new("id", "int")];
        record.storage.location = text("location");
        record.storage.input_format = text("input_format");
        record.storage.serde = text("serde");
        record.storage.serde_parameters = properties("serde_parameters");
        (record, text("format").unwrap())
    };
    let lines = include_str!("../fixtures/records.jsonl").lines();
    lines.map(case).collect()
}

/// Markers that those writers do not make, alone or in conflict, put on a real text table's record.
fn invented_records(text_table: &TableRecord) -> Vec<Case> {
    const POINTER: &str = "metadata_location=/absent/1.metadata.json";
    let cases: [(&str, &[&str]); 14] = [
        ("iceberg", &[POINTER]),
        ("iceberg", &["table_type=iceberg"]),
        (
            "iceberg",
            &["storage_handler=org.apache.iceberg.mr.hive.HiveIcebergStorageHandler"],
        ),
        ("delta", &["table_type=delta"]),
        (
            "delta",
            &["storage_handler=io.delta.hive.DeltaStorageHandler"],
        ),
        (
            "delta",
            &[
                POINTER,
                "table_type=ICEBERG",
                "spark.sql.sources.provider=delta",
            ],
        ),
        ("paimon", &[POINTER, "table_type=paimon"]),
        (
            "paimon",
            &[
                "table_type=ICEBERG",
                "storage_handler=org.apache.paimon.hive.PaimonStorageHandler",
            ],
        ),
        (
            "paimon",
            &["storage_handler=org.apache.flink.table.store.hive.TableStoreHiveStorageHandler"],
        ),
        ("hive", &[POINTER, "spark.sql.sources.provider=hudi"]),
        ("hive", &[POINTER, "transactional=TRUE"]),
        ("hive", &[POINTER, "storage_handler=com.example.Handler"]),
        ("hive", &[POINTER, "table_type=lance"]),
        ("hive", &[POINTER, "flink.connector=kafka"]),
    ];
    let case = |(index, (format, markers)): (usize, (&str, &[&str]))| {
        let mut record = text_table.clone();
        record.name = format!("invented_{index}");
        for (key, value) in markers.iter().filter_map(|marker| marker.split_once('=')) {
            record.parameters.insert(key.into(), value.into());
        }
        (record, format.to_owned())
    };
    cases.into_iter().enumerate().map(case).collect()
}

fn all_records(warehouse: &str) -> Vec<Case> {
    let mut cases = real_records(warehouse);
    assert_eq!(cases.len(), 51);
    let text_table = cases
        .iter()
        .find(|(record, _)| record.name == "spark_hive_text");
    cases.extend(invented_records(&text_table.unwrap().0));
    cases
}

#[tokio::test]
async fn every_record_gets_its_format_and_none_breaks_the_listing() {
    let user = User::new();
    let cases = all_records(&format!("file:{}", user.path("warehouse").display()));
    let values = [("type".into(), "local".into())].into();
    let options = CatalogOptions::new("local", values, Some(user.path(""))).unwrap();
    let metastore = options.build_metastore().unwrap();
    for (record, _) in &cases {
        metastore.create_table(record).await.unwrap();
    }

    let rows: Vec<Value> =
        serde_json::from_str(&user.print("json", "SHOW TABLES EXTENDED")).unwrap();
    let listed: BTreeMap<_, _> = (rows.iter())
        .map(|row| (row["table_name"].as_str().unwrap(), row))
        .collect();
    assert_eq!(listed.len(), cases.len());
    for (record, format) in &cases {
        let row = listed[record.name.as_str()];
        assert_eq!(row["format"], *format, "{row}");
        // No table has files, so a lake table that seems readable was taken for a Hive table.
        if format != "hive" || record.name.starts_with("invented") {
            assert_eq!(row["readable"], false, "{row}");
        }
    }
}

#[test]
fn stand_ins_claim_the_same_records() {
    for (record, format) in all_records("/warehouse") {
        // Views are never offered to a format.
        if format != "view" {
            let claims = STAND_INS.map(|(name, stand_in)| (stand_in.claim(&record), name));
            let (_, greatest) = claims.into_iter().max().unwrap();
            assert_eq!(greatest, format, "{}", record.name);
        }
    }
}

#[test]
fn stand_ins_claim_their_create_statements_and_name_their_feature() {
    for (format, handler, expected) in [
        (None, None, "hive"),
        (Some("parquet"), None, "hive"),
        (Some("textfile"), None, "hive"),
        (Some("iceberg"), None, "iceberg"),
        (Some("delta"), None, "delta"),
        (Some("paimon"), None, "paimon"),
        (None, Some("ICEBERG"), "iceberg"),
        (Some("iceberg"), Some("com.example.Handler"), "iceberg"),
        (None, Some("io.delta.hive.DeltaStorageHandler"), "delta"),
        (
            None,
            Some("org.apache.paimon.hive.PaimonStorageHandler"),
            "paimon",
        ),
    ] {
        let mut definition = TableDefinition::default();
        definition.format = format.map(Into::into);
        definition.storage_handler = handler.map(Into::into);
        for (name, stand_in) in STAND_INS {
            assert_eq!(
                stand_in.defines(&definition),
                name == expected,
                "{name}: {definition:?}"
            );
            assert!(
                stand_in
                    .refusal()
                    .summary()
                    .contains(&format!("no `{name}` feature"))
            );
        }
    }
}
