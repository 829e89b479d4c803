//! Runs `tests/slt/**/*.slt`, each in a fresh catalog, under settings that must not change any answer.
//!
//! `SLT=hive/text` picks files by a part of their path. In SQL and in results, `${FIXTURES}` and
//! `${SCRATCH}` stand for those folders. Beside SQL, a record may be:
//!
//! - `WRITE path`, then lines: writes them to a file in the scratch folder. Line breaks are dropped,
//!   and `<LF>`, `<CR>`, `<TAB>`, `<BOM>` and `<1>` to `<8>` are those characters. `${SCRATCH}/`
//!   is the folder there too.
//! - `VIEW writer name (column type, ...) key=value ...`, then a query: stores a view as `hive`,
//!   `spark` or `trino` would. See [`view_record`].
//! - `NOTICES`: a query for the notices of the record before it.
//! - `MARK name`: from now on, `${name}` in SQL is the version that the table `t` has now.
//! - `FILES folder [ending ...]`: a query that counts the files below a folder in the scratch folder.
//!
//! A file that holds `${FORMAT}` runs once for each of [`FORMATS`], which `skipif` can name. In it,
//! `${PLUGIN}` is that format's plugin, and `${SCHEMA_FOLDER}` its folder for the schema `default`.
//! One that holds `${MODE}` runs once for each of [`MODES`], with those options of WITH in its place.
//! A line like `# Formats: iceberg delta` limits a file to those.

use std::future;
use std::path::Path;

use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::lake::{Lake, files_under};
use crate::views::view_record;
use crate::write::FORMATS;

/// The ways in which tables take changes of their rows, each by a name for `skipif`.
pub const MODES: [(&str, &str); 6] = [
    ("iceberg_1", "format = 'iceberg', 'format-version' = '1'"),
    ("iceberg_2", "format = 'iceberg'"),
    ("iceberg_3", "format = 'iceberg', 'format-version' = '3'"),
    ("delta_plain", "format = 'delta'"),
    (
        "delta_full",
        "format = 'delta', 'delta.enableDeletionVectors' = 'true', 'delta.enableChangeDataFeed' = 'true',
         'delta.columnMapping.mode' = 'name', 'delta.enableRowTracking' = 'true', 'delta.enableTypeWidening' = 'true'",
    ),
    ("paimon", "format = 'paimon'"),
];

const TINY_PIECES: &str = "SET datafusion.execution.target_partitions = 7;
    SET datafusion.execution.batch_size = 3; SET datafusion.optimizer.repartition_file_min_size = 1";

#[tokio::test(flavor = "multi_thread")]
async fn with_default_settings() {
    run_files("", async || Lake::new()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_pruning() {
    run_files(
        "SET lakelet.scan.pruning = false; SET datafusion.execution.target_partitions = 1",
        async || Lake::new(),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn in_tiny_pieces() {
    run_files(TINY_PIECES, async || Lake::new()).await;
}

#[cfg(all(feature = "server", unix))]
#[tokio::test(flavor = "multi_thread")]
async fn through_a_server_with_two_workers() {
    use crate::server::{Process, on_cluster};

    let workers = Process::two_workers();
    let settings = format!("{TINY_PIECES}; SET datafusion.execution.target_partitions = 2");
    run_files(&settings, async || on_cluster(Lake::new(), &workers).await).await;
    // A few chosen files may read no table.
    if std::env::var_os("SLT").is_none() {
        assert!(workers.iter().all(|it| it.metric("read_bytes_total") > 0));
    }
}

async fn run_files(settings: &str, new_lake: impl AsyncFn() -> Lake) {
    let every = Choice {
        files: &[""],
        format: "",
        catalog: "embedded",
    };
    run_chosen(every, settings, new_lake).await;
}

/// What a catalog can run.
pub struct Choice<'a> {
    /// By how their paths start.
    pub files: &'a [&'a str],
    /// How the names of the formats and modes start.
    pub format: &'a str,
    /// Its name for `skipif`.
    pub catalog: &'a str,
}

pub async fn run_chosen(choice: Choice<'_>, settings: &str, new_lake: impl AsyncFn() -> Lake) {
    let wanted = std::env::var("SLT").unwrap_or_default();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/slt");
    let mut files = files_under(&folder);
    files.retain(|file| {
        let path = file.strip_prefix(&folder).unwrap().to_str().unwrap();
        path.ends_with(".slt")
            && path.contains(&wanted)
            && choice.files.iter().any(|start| path.starts_with(start))
    });
    assert!(!files.is_empty(), "no file matches SLT={wanted}");

    let mut failures = Vec::new();
    for file in files {
        let text = std::fs::read_to_string(&file).unwrap();
        let variants = if text.contains("${MODE}") {
            MODES.to_vec()
        } else if let Some(formats) = text.lines().find_map(|it| it.strip_prefix("# Formats: ")) {
            Vec::from_iter(formats.split(' ').map(|format| (format, "")))
        } else if text.contains("${FORMAT}") {
            FORMATS.map(|format| (format, "")).to_vec()
        } else {
            vec![("", "")]
        };
        let is_chosen =
            |(name, _): &(&str, &str)| name.is_empty() || name.starts_with(choice.format);
        for (format, mode) in variants.into_iter().filter(is_chosen) {
            let script = (text.replace("${FORMAT}", format))
                .replace("${MODE}", &mode.replace('\n', ""))
                .replace("${PLUGIN}", &format.replace("parquet", "hive"))
                .replace(
                    "${SCHEMA_FOLDER}",
                    if format == "paimon" {
                        "default.db"
                    } else {
                        "default"
                    },
                );
            let lake = new_lake().await;
            lake.rows(settings).await;
            let mut lake = Some(lake);
            let mut runner =
                Runner::new(|| future::ready(Ok(Database(lake.take().unwrap(), Vec::new()))));
            runner.add_label(format);
            runner.add_label(choice.catalog);
            for record in sqllogictest::parse_with_name(&script, file.to_str().unwrap()).unwrap() {
                if let Err(error) = runner.run_async(record).await {
                    failures.push(format!("{format} {}", error.display(false)));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// With each `MARK` and its version.
struct Database(Lake, Vec<(String, String)>);

#[async_trait]
impl AsyncDB for Database {
    type Error = std::io::Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Self::Error> {
        let Self(lake, marks) = self;
        let sql = &*marks.iter().fold(sql.to_owned(), |sql, (mark, version)| {
            sql.replace(mark, version)
        });
        let notices = lake.take_notices();
        let rows = if let Some(file) = sql.strip_prefix("WRITE ") {
            let (path, contents) = file.split_once('\n').unwrap_or((file, ""));
            let contents = contents.replace("${SCRATCH}/", lake.path("").to_str().unwrap());
            lake.write(path, with_control_characters(&contents));
            None
        } else if let Some(view) = sql.strip_prefix("VIEW ") {
            lake.store(&view_record(view)).await;
            None
        } else if let Some(arguments) = sql.strip_prefix("FILES ") {
            let (folder, endings) = arguments.split_once(' ').unwrap_or((arguments, ""));
            let mut files = lake.files(folder);
            files.retain(|file| endings.split(' ').any(|ending| file.ends_with(ending)));
            Some(vec![vec![files.len().to_string()]])
        } else if let Some(name) = sql.strip_prefix("MARK ") {
            marks.push((format!("${{{name}}}"), lake.latest_version().await));
            None
        } else if sql == "NOTICES" {
            Some(
                notices
                    .iter()
                    .map(|notice| vec![lake.without_folders(notice)])
                    .collect(),
            )
        } else {
            // On one line, so that one pattern can match an error, its causes and its help.
            let flatten = |error: lakelet_core::Error| {
                lake.without_folders(&error.to_string()).replace("\n ", "")
            };
            lake.run(sql)
                .await
                .map_err(|error| std::io::Error::other(flatten(error)))?
        };
        Ok(match rows {
            Some(rows) => DBOutput::Rows {
                types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)],
                rows,
            },
            None => DBOutput::StatementComplete(0),
        })
    }

    async fn shutdown(&mut self) {}
}

fn with_control_characters(text: &str) -> String {
    let named = [
        ("LF", '\n'),
        ("CR", '\r'),
        ("TAB", '\t'),
        ("BOM", '\u{feff}'),
    ]
    .map(|(name, character)| (name.to_owned(), character));
    let numbered = (1..=8u8).map(|code| (code.to_string(), char::from(code)));
    (named.into_iter().chain(numbered)).fold(text.replace('\n', ""), |text, (name, character)| {
        text.replace(&format!("<{name}>"), &character.to_string())
    })
}
