//! Files that are queried by their path, as people and programs save them.

use std::io::Write;

use crate::cli::User;
use crate::lake::Lake;
use crate::s3::lake_on_s3;

const CSV: &str = "id,name,due,price\n1,Zoë,2026-01-31,1.5\n2,Ann,2026-02-01,\n";
const JSON: &str = r#"{"id": 1, "name": "Zoë", "due": "2026-01-31", "price": 1.5}
{"id": 2, "name": "Ann", "due": "2026-02-01"}
"#;
const ROWS: [&str; 2] = ["2 Zoë 2026-02-01 3.0", "3 Ann 2026-02-02 NULL"];

/// Each expression needs its column's type.
fn query(path: &str) -> String {
    format!("SELECT id + 1, name, due + 1, price * 2e0 FROM '{path}' ORDER BY id")
}

async fn assert_clean(lake: &Lake, name: &str, bytes: impl AsRef<[u8]>) {
    lake.write(name, &bytes);
    let rows = lake.rows(&query(&format!("${{SCRATCH}}/{name}"))).await;
    assert_eq!(rows, ROWS, "{:?}", String::from_utf8_lossy(bytes.as_ref()));
}

#[tokio::test]
async fn any_layout_of_csv_reads_as_the_clean_file() {
    let lake = Lake::new();
    for (name, separator) in [
        ("a.csv", ","),
        ("b.CSV", ";"),
        ("c.csv", "|"),
        ("d.tsv", "\t"),
    ] {
        let clean = CSV.replace(',', separator);
        for text in [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace('\n', "\r"),
            clean.replace('\n', "\n\n"),
            clean.trim_end_matches('\n').to_owned(),
            format!("Sales in January\n\n{clean}"),
            format!("sep={separator}\n{clean}"),
            clean.replace("Zoë", "\"Zoë\""),
            clean.replace("name", "NAME"),
            clean
                .replace("2026-01-31", "31/01/2026")
                .replace("2026-02-01", "01/02/2026"),
            clean
                .replace("2026-01-31", "1/31/2026")
                .replace("2026-02-01", "2/1/2026"),
            clean,
        ] {
            assert_clean(&lake, name, text).await;
        }
    }
    assert_clean(&lake, "a.csv", CSV.replace(',', ";").replace("1.5", "1,5")).await;
}

#[tokio::test]
async fn any_layout_of_json_reads_as_the_clean_file() {
    let lake = Lake::new();
    for text in [
        JSON.to_owned(),
        format!("\u{feff}{}", JSON.replace('\n', "\r\n\r\n")),
        JSON.replace(", ", ",\n  "),
        format!("[{}]", JSON.trim_end().replace('\n', ",")),
    ] {
        assert_clean(&lake, "a.jsonl", text).await;
    }
}

#[tokio::test]
async fn compressed_text_is_read() {
    let lake = Lake::new();
    for (name, text) in [("a.csv.gz", CSV), ("a.json.gz", JSON)] {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(text.as_bytes()).unwrap();
        assert_clean(&lake, name, packed.finish().unwrap()).await;
    }
}

#[tokio::test]
async fn an_ambiguous_file_is_refused_with_its_cause() {
    let lake = Lake::new();
    for (text, cause) in [
        (
            CSV.replace("2026-01-31", "03/01/2026")
                .replace("2026-02-01", "01/02/2026"),
            "dateformat",
        ),
        (format!("{CSV}Total,,,1.5\n"), "skip_footer"),
        (CSV.replace("Ann", "Lee, Ann"), "line 3"),
        (CSV.replace("Zoë", "\"Zoë"), "never closed"),
    ] {
        lake.write("a.csv", &text);
        let error = lake.error("FROM '${SCRATCH}/a.csv'").await;
        assert!(error.contains(cause), "{text:?}: {error}");
    }
    let utf16 = "\u{feff}".encode_utf16().chain(CSV.encode_utf16());
    lake.write("a.csv", Vec::from_iter(utf16.flat_map(u16::to_le_bytes)));
    let error = lake.error("FROM '${SCRATCH}/a.csv'").await;
    assert!(error.contains("it is in UTF-16"), "{error}");
}

#[tokio::test]
async fn a_large_file_with_quoted_line_breaks_is_read_whole() {
    let lake = Lake::new();
    let rows = (0..200_000).map(|id| format!("{id},\"line\n{id},\"\"x\"\"\"\n"));
    let text = format!("id,note\n{}", String::from_iter(rows));
    lake.write("a.csv", &text);
    let totals = "SELECT count(*), sum(id), count(DISTINCT note) FROM '${SCRATCH}/a.csv'";
    assert_eq!(lake.rows(totals).await, ["200000 19999900000 200000"]);

    lake.write("a.csv", format!("{text}late,x\n"));
    let error = lake.error(totals).await;
    assert!(
        error.contains("line 400002") && error.contains("`late`"),
        "{error}"
    );
}

#[tokio::test]
async fn files_in_a_store_are_read() {
    let (lake, _s3) = lake_on_s3().await;
    lake.write("s3/lake/in/a.csv", CSV);
    for path in ["s3://lake/in/a.csv", "s3://lake/in", "s3://lake/i?/*.csv"] {
        assert_eq!(lake.rows(&query(path)).await, ROWS, "{path}");
    }
}

#[test]
fn a_relative_path_starts_in_the_current_folder() {
    let user = User::new();
    user.write("a.csv", CSV);
    assert_eq!(
        user.print("csv", "SELECT count(*) AS n FROM 'a.csv'"),
        "n\n2\n"
    );
}
