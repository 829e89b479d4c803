//! What a `.slt` file cannot hold: statements that are oddly spelt or made from a result, and the
//! places of errors.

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
async fn an_error_points_at_its_place() {
    let lake = Lake::new();
    lake.rows("CREATE TABLE orders (id INT, amount INT)").await;
    // The place is in brackets.
    for (marked, words) in [
        ("[SELEC] 1", "did you mean SELECT?"),
        ("SELECT * [FORM] orders", "did you mean FROM?"),
        (
            "SELECT id FROM orders WEHRE [id] = 1",
            "did you mean WHERE?",
        ),
        (
            "SELECT 'é',\r\n  'é' + [)]",
            "found `)` at line 2, column 9",
        ),
        ("SELECT 1 +[]", "found the end of the statement"),
        (
            "SELECT 1, []'open",
            "a string is not closed at line 1, column 11",
        ),
        (
            "/* a */ INSERT INTO orders\n SELECT 1, 2 x [y]",
            "at line 2, column 16",
        ),
        ("DESCRIBE orders o [p]", "column 19"),
        ("CREATE TABLE t (a INT [b] INT)", "found `b`"),
        ("CREATE TABLE t (a [strng])", "did you mean `string`?"),
        (
            "SELECT 1 AS amont FROM orders WHERE [Amont] > 1",
            "did you mean `amount`?",
        ),
        (
            "SELECT o.id, [o.amont] FROM orders o",
            "did you mean `o.amount`?",
        ),
        ("SELECT [zzz] FROM orders", "here there are: id, amount"),
        (
            "SELECT [id] FROM orders a, orders b",
            "column `id` is ambiguous",
        ),
        ("SELECT [lenght]('a')", "did you mean `length`?"),
        (
            "SELECT 'ordres' FROM default.[ordres]",
            "did you mean `orders`?",
        ),
        ("USE CATALOG [locl]", "did you mean `local`?"),
        (
            "SET [lakelet.scan.prunning] = true",
            "did you mean `lakelet.scan.pruning`?",
        ),
    ] {
        let place = marked.find('[').unwrap()..marked.find(']').unwrap() - 1;
        let error = lake
            .session
            .execute(&marked.replace(['[', ']'], ""))
            .await
            .unwrap_err();
        assert!(error.to_string().contains(words), "{marked}: {error}");
        assert_eq!(error.span(), Some(place), "{marked}: {error}");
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
