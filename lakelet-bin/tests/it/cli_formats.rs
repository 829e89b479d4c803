//! How the real binary spells results.

use crate::cli::User;

const AWKWARD: &str = "SELECT * FROM (VALUES (1, 'a,\"b\"'), (-20, ''), (NULL, NULL), \
                       (4, '日本\t|\nz')) AS t (n, \"s,t\")";

#[test]
fn csv_and_tsv_tell_null_from_empty() {
    let user = User::new();
    assert_eq!(
        user.print("csv", AWKWARD),
        "n,\"s,t\"\n1,\"a,\"\"b\"\"\"\n-20,\"\"\n,\n4,\"日本\t|\nz\"\n"
    );
    assert_eq!(
        user.print("tsv", AWKWARD),
        "n\ts,t\n1\t\"a,\"\"b\"\"\"\n-20\t\"\"\n\t\n4\t\"日本\t|\nz\"\n"
    );
}

#[test]
fn tables_align_wide_characters_and_lines() {
    let user = User::new();
    let table = r#"+------+---------+
|    n | s,t     |
+------+---------+
|    1 | a,"b"   |
|  -20 |         |
| NULL | NULL    |
|    4 | 日本\t| |
|      | z       |
+------+---------+
"#;
    assert_eq!(user.run(&["-c", AWKWARD]).succeeded(), table);
    let markdown = r#"|    n | s,t           |
|-----:|---------------|
|    1 | a,"b"         |
|  -20 |               |
| NULL | NULL          |
|    4 | 日本\t\|<br>z |
"#;
    assert_eq!(user.print("markdown", AWKWARD), markdown);
}

#[test]
fn a_long_table_keeps_late_wide_values_whole() {
    let sql = "SELECT CASE WHEN value = 20000 THEN repeat('é', 70000) ELSE 'x' END AS s \
               FROM generate_series(1, 20000) ORDER BY value";
    let table = User::new().print("table", sql);
    let lines: Vec<_> = table.lines().collect();
    assert_eq!(lines.len(), 20_004);
    assert_eq!(lines[20_001], "| x |");
    assert_eq!(lines[20_002], format!("| {} |", "é".repeat(70_000)));
}

#[test]
fn an_empty_result_keeps_its_header() {
    let user = User::new();
    for (format, expected) in [
        ("table", "+---+---+\n| a | b |\n+---+---+\n"),
        ("markdown", "| a | b |\n|--:|---|\n"),
        ("csv", "a,b\n"),
        ("tsv", "a\tb\n"),
        ("json", "[]\n"),
        ("jsonl", ""),
    ] {
        assert_eq!(
            user.print(format, "SELECT 1 AS a, 'x' AS b WHERE false"),
            expected
        );
    }
}

#[test]
fn json_is_one_array_across_batches() {
    let printed = User::new().print("json", "SELECT value FROM generate_series(1, 20000)");
    let rows: Vec<serde_json::Value> = serde_json::from_str(&printed).unwrap();
    let sum: u64 = rows.iter().map(|row| row["value"].as_u64().unwrap()).sum();
    assert_eq!(sum, 20_000 * 20_001 / 2);
}

#[test]
fn json_keeps_every_column_of_one_name() {
    let sql = "SELECT * FROM (SELECT 1 AS id, NULL AS a) x, (SELECT 2 AS id, 3 AS id_1) y";
    assert_eq!(
        User::new().print("jsonl", sql),
        "{\"id\":1,\"a\":null,\"id_2\":2,\"id_1\":3}\n"
    );
}

#[test]
fn json_values_are_exact() {
    let micros = "'Timestamp(Microsecond, None)'";
    let cases = [
        ("9223372036854775807", "9223372036854775807"),
        (
            "arrow_cast('18446744073709551615', 'UInt64')",
            "18446744073709551615",
        ),
        (
            "-1234567890123456789012345678.0123456780",
            "-1234567890123456789012345678.0123456780",
        ),
        ("CAST('0.1' AS FLOAT)", "0.1"),
        ("CAST('1e300' AS DOUBLE)", "1e300"),
        ("CAST('NaN' AS DOUBLE)", r#""NaN""#),
        ("CAST('-inf' AS FLOAT)", r#""-Infinity""#),
        ("true", "true"),
        (r#"'"\' || chr(1) || '😀'"#, r#""\"\\\u0001😀""#),
        ("X'00ff'", r#""00ff""#),
        ("DATE '0001-01-01'", r#""0001-01-01""#),
        (
            &format!("arrow_cast(-62135596800000000, {micros})"),
            r#""0001-01-01T00:00:00""#,
        ),
        (
            &format!("arrow_cast(253402300799999999, {micros})"),
            r#""9999-12-31T23:59:59.999999""#,
        ),
        (
            r#"arrow_cast(0, 'Timestamp(Second, Some("UTC"))')"#,
            r#""1970-01-01T00:00:00Z""#,
        ),
        (
            r#"arrow_cast(0, 'Timestamp(Second, Some("Asia/Shanghai"))')"#,
            r#""1970-01-01T08:00:00+08:00""#,
        ),
        (
            r#"arrow_cast(-2208988800, 'Timestamp(Second, Some("Asia/Shanghai"))')"#,
            r#""1900-01-01T08:05:43+08:05:43""#,
        ),
        ("[[1, NULL], [], NULL]", "[[1,null],[],null]"),
        (
            "named_struct('a', NULL, 'b\"', [1.50])",
            r#"{"a":null,"b\"":[1.50]}"#,
        ),
        ("MAP {1: 'a', 2: NULL}", r#"{"1":"a","2":null}"#),
        ("MAP {DATE '2026-01-01': 1}", r#"{"2026-01-01":1}"#),
        ("arrow_cast(7, 'Dictionary(Int32, Int64)')", "7"),
        ("arrow_cast(NULL, 'Dictionary(Int32, Utf8)')", "null"),
    ];
    let sql: Vec<_> = cases
        .iter()
        .map(|(value, _)| format!("SELECT {value} AS v"))
        .collect();
    let printed = User::new().print("jsonl", &sql.join(";"));
    let expected: Vec<_> = cases
        .iter()
        .map(|(_, json)| format!("{{\"v\":{json}}}"))
        .collect();
    assert_eq!(printed.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn nested_values_are_json_in_csv() {
    let sql = "SELECT ['a,b', NULL] AS l, CAST('inf' AS DOUBLE) AS f, X'' AS b";
    assert_eq!(
        User::new().print("csv", sql),
        "l,f,b\n\"[\"\"a,b\"\",null]\",Infinity,\"\"\n"
    );
}

#[test]
fn a_value_that_cannot_be_printed_is_an_error() {
    let sql = "SELECT arrow_cast(9223372036854775807, 'Timestamp(Second, None)') AS far";
    assert_eq!(User::new().run(&["-c", sql]).failed(1, &["`far`"]), "");
}
