//! Strict CSV and JSON tables, on files as people and programs save them.

use crate::cli::User;
use crate::lake::Lake;

const COLUMNS: &str = "(id INT, name STRING, due_day DATE)";
const ROWS: [&str; 2] = ["1 Zoë 2026-01-31", "2 Ann 2026-02-01"];
const CSV: &str = "id,name,due_day\n1,Zoë,2026-01-31\n2,Ann,2026-02-01\n";
const JSON: &str = r#"{"id": 1, "name": "Zoë", "due_day": "2026-01-31"}
{"id": 2, "name": "Ann", "due_day": "2026-02-01"}
"#;
const ANY_CSV: &str = "format = 'csv'";
const HEADED_CSV: &str = "format = 'csv', 'skip.header.line.count' = '1'";

async fn table(columns: &str, keys: &str) -> Lake {
    let lake = Lake::new();
    let create = format!("CREATE TABLE t {columns} LOCATION '${{SCRATCH}}/t' WITH ({keys})");
    lake.rows(&create).await;
    lake
}

/// Even a query that wants no column must fail.
async fn assert_refused(lake: &Lake, text: impl AsRef<[u8]>, words: &[&str]) {
    lake.write("t/saved", text);
    let error = lake.error("SELECT count(*) FROM t").await;
    for word in ["t/saved"].iter().chain(words) {
        assert!(error.contains(word), "no {word:?} in {error}");
    }
}

#[tokio::test]
async fn any_layout_of_csv_gives_the_same_rows() {
    for keys in [ANY_CSV, HEADED_CSV] {
        let lake = table(COLUMNS, keys).await;
        for text in [
            CSV.to_owned(),
            format!("\u{feff}{}", CSV.replace('\n', "\r\n")),
            CSV.replace('\n', "\r"),
            CSV.replace(',', ";"),
            CSV.replace(',', "\t"),
            CSV.replace(',', "|"),
            CSV.replace(',', ", "),
            CSV.replace('\n', ",\n"),
            CSV.replace('\n', "\n\n  \n"),
            format!("{CSV},,\n").replace('\n', "\r\n"),
            format!("sep=;\n{}", CSV.replace(',', ";")),
            format!("Sales, \"in full\n\nReport,,\n,,\n# by: a, b, c\n{CSV}"),
            CSV.replace("id,name,due_day", "\"ID\",Name ,Due Day"),
            ",due_day,_id,name,id\n0,2026-01-31,x,Zoë,1\n1,2026-02-01,y,\"Ann\",2".to_owned(),
        ] {
            lake.write("t/saved", &text);
            assert_eq!(lake.rows("SELECT * FROM t").await, ROWS, "{keys} {text:?}");
        }
    }
}

#[tokio::test]
async fn csv_that_cannot_be_read_for_sure_is_refused() {
    let lake = table(COLUMNS, HEADED_CSV).await;
    for (from, to, words) in [
        ("name", "title", ["line 1", "does not name `name`"]),
        ("id,name,due_day\n", "", ["line 1", "does not name `id`"]),
        ("due_day", "due_day,name", ["line 1", "names `name` twice"]),
        (
            "id,",
            "3,Bo,\nid,",
            ["line 1", "above the header on line 2"],
        ),
        ("Ann", "Lee, Ann", ["line 3", "fields is 4, not 3"]),
        (",2026-02-01", "", ["line 3", "fields is 2, not 3"]),
        ("Zoë", "\"Zoë", ["line 2", "never closed"]),
        ("Zoë", "\"Zo\"ë", ["line 2", "after its closing quote"]),
        (
            "Zoë,2026-01-31\n2",
            "\"Z\r\no\",\nTotal",
            ["line 4", "`Total` is not"],
        ),
        ("\n2,", "\n,,\n2,", ["line 3", "'empty.rows'"]),
    ] {
        assert_refused(&lake, CSV.replace(from, to), &words).await;
    }
    let latin1 = Vec::from_iter(CSV.chars().map(|character| character as u8));
    assert_refused(&lake, latin1, &["line 2", "not in UTF-8"]).await;

    let lake = table("(name STRING, city STRING)", ANY_CSV).await;
    assert_refused(&lake, "name,town\nAnn,Oslo\n", &["does not name `city`"]).await;
    assert_refused(&lake, "Ann;Oslo\n", &["line 1", "separatorChar"]).await;
}

/// Each text is the values of one column, between `|`.
#[tokio::test]
async fn values_are_read_where_they_have_one_meaning() {
    for (of_type, keys, texts, expected) in [
        (
            "INT",
            "",
            " 12 |12.0|1.2E+01|(3)|3-|\u{2212}3|NULL",
            "12|12|12|-3|-3|-3|NULL",
        ),
        (
            "BIGINT",
            "",
            "1,234,567|1,234|1 234|12,34,567",
            "1234567|1234|1234|1234567",
        ),
        (
            "DOUBLE",
            "",
            "1.234|1,234.5|-inf|2e3",
            "1.234|1234.5|-inf|2000.0",
        ),
        (
            "DECIMAL(8,2)",
            "",
            "12,5|1.234|1\u{a0}234,50",
            "12.50|1234.00|1234.50",
        ),
        (
            "DOUBLE",
            ", 'decimal.separator' = ','",
            "1,234|1.234",
            "1.234|1234.0",
        ),
        ("BOOLEAN", "", "TRUE|no|1", "true|false|true"),
        ("DATE", "", "31/01/2026|01/02/2026", "2026-01-31|2026-02-01"),
        ("DATE", "", "1/31/2026|2/1/2026", "2026-01-31|2026-02-01"),
        (
            "DATE",
            "",
            "01.02.2026|2026/2/1|20260201",
            "2026-02-01|2026-02-01|2026-02-01",
        ),
        (
            "DATE",
            "",
            "1-Feb-2026|February 1, 2026|2026-02-01 00:00",
            "2026-02-01|2026-02-01|2026-02-01",
        ),
        (
            "DATE",
            ", 'date.formats' = 'MM/dd/yy'",
            "01/02/26|2026-03-04",
            "2026-01-02|2026-03-04",
        ),
        (
            "TIMESTAMP",
            "",
            "1/31/2026 12:05 AM|2026-01-31T09:00:00.5+05:30",
            "2026-01-31T00:05:00|2026-01-31T03:30:00.500",
        ),
        ("ARRAY<INT>", "", "[1, null]", "[1, NULL]"),
    ] {
        let lake = table(&format!("(v {of_type})"), &format!("{ANY_CSV}{keys}")).await;
        lake.write(
            "t/saved",
            format!("v\n\"{}\"\n", texts.replace('|', "\"\n\"")),
        );
        assert_eq!(
            lake.rows("SELECT * FROM t").await.join("|"),
            expected,
            "{texts}"
        );
    }
}

#[tokio::test]
async fn other_values_are_refused() {
    for (of_type, texts, cause) in [
        ("INT", "1|1.5", "not a value of type int"),
        ("INT", "1|1.000", "'decimal.separator'"),
        ("INT", "1|3000000000", "holds all its digits"),
        ("INT", "1|1,23,4", "not a value of type int"),
        ("DOUBLE", "1|1,234", "'decimal.separator'"),
        ("DOUBLE", "1.234|12,5", "does not go with"),
        ("DOUBLE", "1|n/a", "'serialization.null.format'"),
        ("FLOAT", "1|1e50", "not a value of type float"),
        ("DECIMAL(8,2)", "1|0.125", "holds all its digits"),
        ("DATE", "2026-01-31|46053", "save it as a date"),
        (
            "DATE",
            "2026-01-31|01/02/2026",
            "the day first, or the month",
        ),
        ("DATE", "31/01/2026|01/31/2026", "another order"),
        ("DATE", "2026-01-31|31/01/26", "'date.formats'"),
        ("DATE", "2026-01-31|2026-01-31 09:00", "time of day"),
        (
            "TIMESTAMP",
            "2026-01-31|1769817600",
            "not a value of type timestamp",
        ),
        ("BINARY", "00ff|hello", "hexadecimal"),
    ] {
        let lake = table(&format!("(v {of_type})"), ANY_CSV).await;
        let text = format!("v\n\"{}\"\n", texts.replace('|', "\"\n\""));
        assert_refused(&lake, text, &["line 3", "`v`", cause]).await;
    }
    let lake = table("(id INT, v DOUBLE)", ANY_CSV).await;
    assert_refused(&lake, "id;v\n1;1.234\n", &["'decimal.separator'"]).await;
}

#[tokio::test]
async fn any_layout_of_json_gives_the_same_rows() {
    let lake = table(COLUMNS, "format = 'json'").await;
    let listed = format!("[{}]", JSON.trim_end().replace('\n', ", "));
    for text in [
        JSON.to_owned(),
        format!("\u{feff}{}", JSON.replace('\n', "\r\n\r\n")),
        JSON.replace('\n', ""),
        JSON.replace(", ", ",\n  ").replace('}', "\n}"),
        listed.replace(", ", ",\n  "),
        listed,
        JSON.replace("due_day", "dueDay")
            .replace(": 2,", ": \"2\", \"_id\": [],"),
    ] {
        lake.write("t/saved", &text);
        assert_eq!(lake.rows("SELECT * FROM t").await, ROWS, "{text:?}");
    }
}

#[tokio::test]
async fn json_that_cannot_be_read_for_sure_is_refused() {
    let lake = table(COLUMNS, "format = 'json'").await;
    for (text, words) in [
        (JSON.replace(": 2,", ": 2.5,"), ["line 2", "`2.5` is not"]),
        (JSON.replace(": 2,", ": [2],"), ["line 2", "`[2]` is not"]),
        (
            JSON.replace("\"Ann\"", "\n'Ann'"),
            ["line 3", "not valid JSON"],
        ),
        (
            JSON.replace("\"Ann\"", "1, \"id\": 3"),
            ["line 2", "`id` twice"],
        ),
        (format!("{JSON}{{\"id\":"), ["line 3", "ends too early"]),
        (format!("[{JSON}"), ["line 2", "ends inside an array"]),
        (
            format!("// exported\n{JSON}"),
            ["line 1", "not a JSON object"],
        ),
        ("{\"rows\": [{\"id\": 1}]}".to_owned(), ["line 1", "`rows`"]),
    ] {
        assert_refused(&lake, text, &words).await;
    }
}

#[tokio::test]
async fn lines_are_counted_through_rows_that_span_many_blocks() {
    let lake = table("(id INT, s STRING)", ANY_CSV).await;
    let long = "a line\n".repeat(30_000);
    let text = String::from_iter((0..5).map(|id| format!("{id},\"{long}\"\n")));
    lake.write("t/saved", &text);
    let query = "SELECT count(*), min(length(s)) FROM t";
    assert_eq!(lake.rows(query).await, ["5 210000"]);
    assert_refused(&lake, text + "x,\n", &["line 150006"]).await;
}

#[test]
fn the_output_of_the_command_line_reads_back() {
    let user = User::new();
    let columns = "(id INT, s STRING, d DECIMAL(6,3), f DOUBLE, ok BOOLEAN, day DATE, at TIMESTAMP,
        bin BINARY, items ARRAY<STRING>, m MAP<INT,DOUBLE>, r STRUCT<a: DATE>)";
    let fill = format!(
        r#"CREATE TABLE source {columns}; INSERT INTO source VALUES
        (1, ' a,"b"\n;' || chr(13) || chr(10), 1.234, 'NaN', true, '0001-01-01', '2026-01-01 09:36:00.000001',
         X'00ff', ['x"', NULL], MAP {{1: 1.234}}, {{a: DATE '2026-01-31'}}),
        (2, '', -0.5, 1e300, false, '9999-12-31', '1969-12-31 23:59:59', X'', [], NULL, NULL),
        (3, ' NULL ', NULL, 1.234, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
        INSERT INTO source (id) VALUES (4)"#
    );
    user.print("jsonl", &fill);
    let rows_of = |table: &str| user.print("jsonl", &format!("SELECT * FROM {table} ORDER BY id"));
    for (extension, format) in [
        ("csv", "csv"),
        ("tsv", "csv"),
        ("json", "json"),
        ("jsonl", "json"),
    ] {
        let table = format!("in_{extension}");
        let create = format!(
            "CREATE TABLE {table} {columns} WITH (format = '{format}', location = '{table}')"
        );
        user.print("jsonl", &create);
        let file = format!("{table}/x.{extension}");
        user.run(&["-o", &file, "-c", "SELECT * FROM source"])
            .succeeded();
        assert_eq!(rows_of(&table), rows_of("source"), "{extension}");
    }
}

#[tokio::test]
async fn what_another_engine_inserts_is_read_by_the_rules_of_the_serde() {
    const ID: &str = "10e02754-6ea3-4178-ac68-5a1276452f82";
    for (name, bytes) in [
        (format!("20260131_210250_00161_9t3xv_{ID}"), "3632"),
        ("000000_0_copy_1".to_owned(), "3632"),
        (format!("part-00000-{ID}-c000"), "3632"),
        (format!("part-00000-{ID}-c000.json"), "62"),
    ] {
        let lake = table("(b BINARY)", "format = 'json'").await;
        lake.write(&format!("t/{name}"), r#"{"b": "62"}"#);
        assert_eq!(lake.rows("SELECT b FROM t").await, [bytes], "{name}");
    }
}
