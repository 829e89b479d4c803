//! Where the real binary's results go: `-o`, pipes, and what a failure or a signal leaves behind.

use std::fs::File;
use std::io::BufReader;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::ipc::reader::FileReader;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::cli::{Done, User, read_line};

const ENDLESS: &str = "SELECT * FROM generate_series(1, 1000000000000000)";

/// A user with a folder `out` that holds the file `old.jsonl`.
fn user_with_old_file() -> User {
    let user = User::new();
    std::fs::create_dir(user.path("out")).unwrap();
    user.write("out/old.jsonl", "old");
    user
}

#[track_caller]
fn assert_untouched(user: &User) {
    assert_eq!(std::fs::read_dir(user.path("out")).unwrap().count(), 1);
    assert_eq!(user.read("out/old.jsonl"), "old");
}

#[test]
fn the_extension_picks_the_format() {
    let user = User::new();
    for (name, flags, expected) in [
        ("a.CSV", &[][..], "a,b\n1,2\n"),
        ("a.tsv", &[], "a\tb\n1\t2\n"),
        ("a.json", &[], "[\n{\"a\":1,\"b\":2}\n]\n"),
        ("a.jsonl", &[], "{\"a\":1,\"b\":2}\n"),
        ("a.md", &[], "| a | b |\n|--:|--:|\n| 1 | 2 |\n"),
        ("a.dat", &["--format", "csv"], "a,b\n1,2\n"),
    ] {
        let arguments = [&["-o", name, "-c", "SELECT 1 AS a, 2 AS b"], flags].concat();
        assert_eq!(user.run(&arguments).succeeded(), "");
        assert_eq!(user.read(name), expected);
    }
}

#[test]
fn parquet_and_arrow_files_read_back() {
    let user = User::new();
    let sql = "SELECT a.value, b.value, arrow_cast('v' || a.value, 'Dictionary(Int32, Utf8)') AS d \
               FROM (SELECT 7 AS value) b, generate_series(1, 20000) a ORDER BY 1";
    let written = |name| {
        user.run(&["-c", sql, "-o", name]).succeeded();
        File::open(user.path(name)).unwrap()
    };
    let parquet = ParquetRecordBatchReaderBuilder::try_new(written("a.parquet")).unwrap();
    let parquet: Result<Vec<RecordBatch>, _> = parquet.build().unwrap().collect();
    let arrow = FileReader::try_new(written("a.arrow"), None)
        .unwrap()
        .collect();
    for batches in [parquet, arrow].map(Result::unwrap) {
        let all = concat_batches(&batches[0].schema(), &batches).unwrap();
        let numbers = |name| all[name].as_primitive::<Int64Type>().values().to_vec();
        assert_eq!(numbers("value"), Vec::from_iter(1..=20_000));
        assert_eq!(numbers("value_1"), [7; 20_000]);
        assert_eq!(all["d"].as_string::<i32>().value(19_999), "v20000");
    }
}

#[test]
fn an_unusable_path_is_refused_before_anything_runs() {
    let user = user_with_old_file();
    for (path, words) in [
        ("a.docx", ".docx"),
        ("absent/a.csv", "absent/a.csv"),
        ("out", "directory"),
        ("absent/", "directory"),
    ] {
        user.run(&["-c", "CREATE SCHEMA early", "-o", path])
            .failed(2, &[words]);
    }
    assert!(!user.print("csv", "SHOW SCHEMAS").contains("early"));
}

#[test]
fn a_failure_leaves_no_file_and_keeps_an_old_one() {
    let user = user_with_old_file();
    let midway = "SELECT 1 / (90000 - value) FROM generate_series(1, 100000)";
    for path in ["out/old.jsonl", "out/new.parquet"] {
        for sql in [midway, "SELECT 1; nonsense"] {
            user.run(&["-c", sql, "-o", path]).failed(1, &[]);
            assert_untouched(&user);
        }
    }
}

#[test]
fn a_file_takes_several_results_only_if_its_format_can() {
    let user = user_with_old_file();
    let sql = "SELECT 1 AS a; SELECT 2 AS b";
    for path in ["out/a.csv", "out/a.json", "out/a.arrow"] {
        user.run(&["-c", sql, "-o", path])
            .failed(1, &[path, "only one result"]);
    }
    let done = user.run(&["-c", "USE default", "-o", "out/old.jsonl"]);
    assert!(done.stderr.contains("not written"), "{done:?}");
    assert_untouched(&user);

    user.run(&["-c", sql, "-o", "out/old.jsonl"]).succeeded();
    assert_eq!(user.read("out/old.jsonl"), "{\"a\":1}\n{\"b\":2}\n");
}

#[test]
fn every_format_streams_and_a_closed_pipe_is_no_error() {
    let user = User::new();
    for format in ["table", "markdown", "csv", "json", "jsonl"] {
        let mut child = user.spawn(&["--format", format, "-c", ENDLESS]);
        assert_ne!(
            read_line(&mut BufReader::new(child.stdout.take().unwrap())),
            ""
        );
        let done = Done::wait(child);
        assert_eq!((done.status, done.stderr.as_str()), (0, ""));
    }
}

#[cfg(unix)]
mod unix {
    use std::fs::Permissions;
    use std::io::Write;
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
    use std::process::Command;

    use super::*;

    #[test]
    fn a_replaced_file_keeps_its_links_and_permissions() {
        let user = user_with_old_file();
        let old = user.path("out/old.jsonl");
        std::fs::set_permissions(&old, Permissions::from_mode(0o640)).unwrap();
        symlink(&old, user.path("link.jsonl")).unwrap();
        user.run(&["-c", "SELECT 1 AS a", "-o", "link.jsonl"])
            .succeeded();
        assert_eq!(user.read("out/old.jsonl"), "{\"a\":1}\n");
        assert_eq!(old.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }

    #[test]
    fn standard_output_and_named_pipes_are_written_in_place() {
        let user = User::new();
        let sql = "SELECT 1 AS a";
        for path in ["-", "/dev/stdout", "/dev/fd/1"] {
            let done = user.run(&["-c", sql, "--format", "csv", "-o", path]);
            assert_eq!(done.succeeded(), "a\n1\n");
        }
        let pipe = user.path("pipe.csv");
        assert!(
            Command::new("mkfifo")
                .arg(&pipe)
                .status()
                .unwrap()
                .success()
        );
        let child = user.spawn(&["-c", sql, "-o", "pipe.csv"]);
        assert_eq!(user.read("pipe.csv"), "a\n1\n");
        Done::wait(child).succeeded();
        assert!(pipe.metadata().unwrap().file_type().is_fifo());
    }

    #[test]
    fn a_signal_leaves_no_file() {
        let user = user_with_old_file();
        let busy = format!("SELECT 1; SELECT sum(value % 2) FROM ({ENDLESS});");
        // First while it runs a query, then while it waits for one.
        for (input, signal, status) in [(&*busy, "INT", 130), ("SELECT 1;", "TERM", 143)] {
            let mut child = user.spawn(&["--timing", "-o", "out/old.jsonl"]);
            let mut stdin = child.stdin.take().unwrap();
            stdin.write_all(input.as_bytes()).unwrap();
            let mut stderr = BufReader::new(child.stderr.take().unwrap());
            assert!(read_line(&mut stderr).starts_with("time: "));
            let kill = format!("kill -{signal} {}", child.id());
            assert!(
                Command::new("sh")
                    .args(["-c", &kill])
                    .status()
                    .unwrap()
                    .success()
            );
            assert_eq!(read_line(&mut stderr), "error: interrupted\n");
            assert_eq!(Done::wait(child).status, status);
            assert_untouched(&user);
        }
    }
}
