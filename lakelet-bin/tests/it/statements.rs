//! What a `.slt` file cannot hold: statements that are huge, oddly spelt, or made from a result.

use lakelet_core::ErrorKind;

use crate::lake::Lake;

#[tokio::test]
async fn a_comment_ends_with_any_kind_of_line() {
    for end in ["\n", "\r\n", "\r"] {
        let script = format!("-- one{end}SELECT 0; SELECT 1 -- two{end}+ length('{end}')");
        assert_eq!(
            Lake::new().rows(&script).await,
            [(1 + end.len()).to_string()]
        );
    }
}

#[tokio::test]
async fn a_statement_past_a_limit_is_refused() {
    let lake = Lake::new();
    for sql in [
        format!("SELECT '{}'", "x".repeat(17 << 20)),
        format!("SELECT {}1{}", "(".repeat(10_000), ")".repeat(10_000)),
        format!("SELECT 1{}", " + 1".repeat(10_000)),
        format!("SELECT true{}", " OR true".repeat(10_000)),
        format!("SELECT 1, 2{}", " UNION ALL SELECT 1, 2".repeat(2_000)),
        format!("CREATE EXTERNAL TABLE t (a {})", "array<".repeat(10_000)),
    ] {
        let error = lake.session.execute(&sql).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{sql:.60}: {error}");
    }
}

#[tokio::test]
async fn show_create_table_registers_the_same_table_again() {
    let lake = Lake::new();
    let hive = r"(id INT, `s ``é` STRING COMMENT 'it''s\') ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' ESCAPED BY '\\'
        NULL DEFINED AS 'nil' LOCATION '${FIXTURES}/hive/text_delimited' TBLPROPERTIES ('note' = '\'\t\001')";
    for definition in [
        hive,
        "WITH (format = 'iceberg', allow_moved_paths = true,
               metadata_location = '${FIXTURES}/iceberg/pruning/metadata/latest.metadata.json')",
        "WITH (format = 'delta', location = '${FIXTURES}/delta/pruning')",
        "WITH (format = 'paimon', location = '${FIXTURES}/paimon/pruning')",
    ] {
        let rows = lake
            .rows(&format!(
                "CREATE EXTERNAL TABLE t {definition}; SELECT * FROM t ORDER BY 1, 2"
            ))
            .await;
        let statement = lake.rows("SHOW CREATE TABLE t").await;
        lake.rows(&format!("DROP TABLE t; {}", statement[0])).await;
        assert_eq!(lake.rows("SHOW CREATE TABLE t").await, statement);
        assert!(
            !rows.is_empty() && lake.rows("SELECT * FROM t ORDER BY 1, 2").await == rows,
            "{definition}"
        );
        lake.rows("DROP TABLE t").await;
    }
}
