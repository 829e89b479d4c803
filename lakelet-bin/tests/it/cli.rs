//! The real binary: its arguments, its input and its commands.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// A user with a home of their own, which is also their working folder.
pub struct User {
    home: TempDir,
}

/// What a finished process left behind.
#[derive(Debug)]
pub struct Done {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl User {
    pub fn new() -> Self {
        // Paths end up inside SQL, so every test has an awkward one.
        let home = TempDir::with_prefix("o'neil é ").unwrap();
        Self { home }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lakelet"));
        command
            .args(arguments)
            .env_clear()
            .env("LAKELET_HOME", self.home.path())
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("RUST_BACKTRACE", "1")
            .current_dir(self.home.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub fn run(&self, arguments: &[&str]) -> Done {
        Done::wait(self.spawn(arguments))
    }

    pub fn pipe(&self, input: &[u8], arguments: &[&str]) -> Done {
        let mut child = self.spawn(arguments);
        child.stdin.take().unwrap().write_all(input).unwrap();
        Done::wait(child)
    }

    /// The standard output of SQL that must succeed.
    #[track_caller]
    pub fn print(&self, format: &str, sql: &str) -> String {
        self.run(&["--format", format, "-c", sql]).succeeded()
    }
}

impl Done {
    pub fn wait(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let done = Self {
            status: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        };
        let stderr = done.stderr.to_lowercase();
        assert!(
            !stderr.contains("panicked") && !stderr.contains("backtrace"),
            "{done:?}"
        );
        done
    }

    /// Returns standard output.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.status, 0, "{self:?}");
        self.stdout
    }

    /// Checks that there was one error, with these words in it. Returns standard output.
    #[track_caller]
    pub fn failed(self, status: i32, words: &[&str]) -> String {
        assert_eq!(self.status, status, "{self:?}");
        let errors = self
            .stderr
            .lines()
            .filter(|line| line.starts_with("error: "));
        assert_eq!(errors.count(), 1, "{self:?}");
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in {self:?}");
        }
        self.stdout
    }
}

pub fn read_line(stream: &mut impl BufRead) -> String {
    let mut line = String::new();
    stream.read_line(&mut line).unwrap();
    line
}

#[test]
fn help_and_version_go_to_standard_output() {
    let user = User::new();
    assert!(user.run(&["--help"]).succeeded().contains("Examples:"));
    let version = user.run(&["--version"]).succeeded();
    assert!(version.starts_with(concat!("lakelet ", env!("CARGO_PKG_VERSION"), "\n")));
    assert!(version.contains("\nformats: delta, hive, iceberg, paimon\n"));
    assert!(
        user.run(&["completions", "bash"])
            .succeeded()
            .contains("--default-schema")
    );
}

#[test]
fn verbose_logs_the_steps_and_no_secret() {
    let user = User::new();
    let sql = "CREATE SECRET s (TYPE s3, KEY_ID 'a', SECRET 'hush');
               CREATE TABLE t AS SELECT 1 AS n; SELECT * FROM t";
    let log = user.run(&["-v", "-c", sql]).stderr;
    assert!(
        log.contains("planned a scan") && log.contains("format=\"hive\""),
        "{log}"
    );
    assert!(
        !log.contains("hush") && !log.contains("Get ") && !log.contains('\u{1b}'),
        "{log}"
    );
    assert!(
        user.run(&["-vv", "-c", "SELECT * FROM t"])
            .stderr
            .contains("Get ")
    );
}

#[test]
fn bad_usage_exits_with_2() {
    let user = User::new();
    for (arguments, words) in [
        (&["--formt", "csv"][..], "--format"),
        (&["--format", "xml"], "jsonl"),
        (&["dmeo"], "did you mean `demo`?"),
        (&["SELECT 1"], "-c"),
        (&["ftp://127.0.0.1:1"], "ftp://127.0.0.1:1"),
        (&["-c", "SELECT 1", "demo"], "cannot be used with"),
        (&["-c", "SELECT 1", "-f", "absent.sql"], "absent.sql"),
        (&["-f", "."], "directory"),
        (&["--default-catalog", "locl"], "did you mean `local`?"),
    ] {
        assert_eq!(user.run(arguments).failed(2, &[words]), "");
    }
}

#[test]
fn commands_and_files_run_in_order_in_one_session() {
    let user = User::new();
    user.write(
        "b.sql",
        "\u{feff}-- a; comment\r\nSELECT\r\n2 AS n;\r\nUSE s;\r\n",
    );
    let first = "-- a comment\nCREATE SCHEMA s; SELECT 1 AS n";
    let last = "CREATE EXTERNAL TABLE t (a INT) STORED AS TEXTFILE LOCATION '.'; SELECT 3 AS n";
    let done = user.run(&["--format", "jsonl", "-c", first, "-f", "b.sql", "-c", last]);
    assert_eq!(done.succeeded(), "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n");
    let done = user.run(&[
        "--default-schema",
        "s",
        "--format",
        "csv",
        "-c",
        "DESCRIBE t",
    ]);
    assert!(done.succeeded().contains("\na,Int32"));
}

#[test]
fn the_first_failure_stops_a_script_and_names_its_line() {
    let user = User::new();
    user.write(
        "a.sql",
        "SELECT 1 AS n;\n\nSELECT nope;\nCREATE SCHEMA later;",
    );
    let done = user.run(&["--format", "csv", "-f", "a.sql"]);
    assert_eq!(done.failed(1, &["a.sql:3", "nope"]), "n\n1\n");
    assert!(!user.print("csv", "SHOW SCHEMAS").contains("later"));
}

#[test]
fn standard_input_runs_as_it_arrives() {
    let user = User::new();
    let mut child = user.spawn(&["--format", "jsonl"]);
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    input.write_all(b"SELECT 1 AS n; SELECT 'a;").unwrap();
    assert_eq!(read_line(&mut output), "{\"n\":1}\n");
    input.write_all(b"b' AS s").unwrap();
    drop(input);
    assert_eq!(read_line(&mut output), "{\"s\":\"a;b\"}\n");
    Done::wait(child).succeeded();
}

#[test]
fn input_with_no_statement_does_nothing() {
    let user = User::new();
    for input in ["", " ;;\n", "-- nothing\n/* at; all */"] {
        assert_eq!(user.pipe(input.as_bytes(), &[]).succeeded(), "");
    }
}

#[test]
fn invalid_utf8_is_an_error_at_its_line() {
    let user = User::new();
    for input in [
        &b"SELECT 1 AS n;\nSELECT 'caf\xe9';"[..],
        b"SELECT 1 AS n;\nSELECT 2 \xc3",
    ] {
        let done = user.pipe(input, &["--format", "csv"]);
        assert_eq!(done.failed(1, &["not valid UTF-8 at line 2"]), "n\n1\n");
    }
}

#[test]
fn timings_and_notices_go_to_standard_error() {
    let user = User::new();
    let sql = "COPY (SELECT 1) TO 'a.csv'; SELECT 1 AS n";
    let done = user.run(&["--timing", "--format", "csv", "-c", sql]);
    let (times, notices): (Vec<_>, Vec<_>) =
        (done.stderr.lines()).partition(|line| line.starts_with("time: "));
    assert_eq!((times.len(), notices.len()), (2, 1), "{done:?}");
    for time in times {
        let seconds = time["time: ".len()..].strip_suffix(" s").unwrap();
        assert_eq!(format!("{:.6}", seconds.parse::<f64>().unwrap()), seconds);
    }
    assert_eq!(done.succeeded(), "n\n1\n");
}

#[test]
fn read_only_refuses_writes() {
    let user = User::new();
    user.run(&["--read-only", "-c", "CREATE SCHEMA s"])
        .failed(1, &["read-only"]);
    user.run(&["demo", "--read-only"]).failed(1, &["read-only"]);
    assert!(!user.path("warehouse").exists());
}

#[test]
fn plugins_lists_all_that_is_linked() {
    let listed = User::new().run(&["plugins", "--format", "csv"]).succeeded();
    let expected = "kind,name,aliases\n\
                    metastore,glue,\"\"\n\
                    metastore,hms,\"hive_metastore, hive\"\n\
                    metastore,iceberg_rest,rest\n\
                    metastore,local,\"\"\n\
                    metastore,paimon,\"\"\n\
                    format,delta,\"\"\n\
                    format,hive,\"\"\n\
                    format,iceberg,\"\"\n\
                    format,paimon,\"\"\n";
    assert_eq!(listed, expected);
}

#[test]
fn config_show_gives_each_origin_and_masks_secrets() {
    let user = User::new();
    user.write(
        "lakelet.toml",
        "[engine]\nthreads = 3\nmemory_limit = '1GiB'",
    );
    user.write(
        "more.toml",
        "[engine]\nthreads = 4\n[secrets.s]\ntype = 's3'\nsecret = 'hush'",
    );
    let mut command = user.command(&["thrift://127.0.0.1:1", "config", "show"]);
    command
        .args(["--format", "csv", "--config", "more.toml", "--read-only"])
        .env("LAKELET_SECRETS__S__KEY_ID", "007");
    let shown = Done::wait(command.spawn().unwrap()).succeeded();
    let in_home = format!(
        "engine.memory_limit,1GiB,{}",
        user.path("lakelet.toml").display()
    );
    for line in [
        "catalogs.hms.uri,thrift://127.0.0.1:1,the command line",
        "default_catalog,hms,the command line",
        &in_home,
        "engine.threads,4,more.toml",
        "engine.time_zone,UTC,default",
        "read_only,true,--read-only",
        "secrets.s.key_id,007,LAKELET_SECRETS__S__KEY_ID",
        "secrets.s.secret,********,more.toml",
    ] {
        assert!(
            shown.lines().any(|shown| shown == line),
            "no {line} in {shown}"
        );
    }
}

#[test]
fn a_config_file_may_be_saved_in_any_ordinary_way() {
    let user = User::new();
    let show = |contents: &[u8]| {
        user.write("saved.toml", contents);
        user.run(&["--config", "saved.toml", "config", "show"])
    };
    let clean = "# Café\ndefault_schema = \"été\"\n\n[engine]\nthreads = 3\n";
    let expected = show(clean.as_bytes()).succeeded();
    assert!(expected.contains("été"));

    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for text in [&marked, &clean.replace('\n', "\r"), clean.trim_end()] {
        let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        for contents in [
            text.into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ] {
            let contents: Vec<u8> = contents;
            assert_eq!(show(&contents).succeeded(), expected, "{contents:?}");
        }
    }
    let done = show(b"[engine]\n# Caf\xe9\n");
    assert!(
        done.status == 2 && done.stderr.contains("not valid UTF-8 at line 2"),
        "{done:?}"
    );
}

#[test]
fn config_check_connects_to_nothing() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let uri = format!("thrift://{}", listener.local_addr().unwrap());
    let done = User::new().run(&[&uri, "config", "check"]);
    assert_eq!(done.stderr, "The configuration is valid.\n");
    assert_eq!(done.succeeded(), "");
    assert!(listener.accept().is_err());
}

#[test]
fn the_demo_can_be_repeated_and_its_suggestions_work() {
    let user = User::new();
    // One suggestion gives Diego a country, which a second run must not undo.
    for country in ["", "Norway"] {
        let done = user.run(&["demo", "--format", "csv"]);
        let (_, next) = done.stderr.split_once("and try:").unwrap();
        let (suggested, _) = next.rsplit_once(';').unwrap();
        let printed = user.print("csv", suggested);
        assert!(printed.contains("\nday=2026-01-02,1,"), "{printed}");
        for format in ["hive", "iceberg", "delta", "paimon"] {
            assert!(printed.contains(&format!(",{format},")), "{printed}");
        }
        let expected = format!(
            "name,country,orders,total\n\
             陈,China,2,710.25\n\
             Ada,United Kingdom,2,226.50\n\
             Diego,{country},1,60.00\n\
             Bjørn,Norway,1,35.50\n"
        );
        assert_eq!(done.succeeded(), expected);
    }
}
