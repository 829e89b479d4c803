//! The real binary, stopped in the middle of a write.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::FORMATS;
use crate::cli::{Done, User};
use crate::lake::files_under;
use crate::s3::double::S3;
use crate::s3::lake_on_s3;

const ENDLESS: &str = "SELECT value AS id, md5(value::STRING) AS hash FROM range(1000000000000)";

fn user_with_table(format: &str) -> User {
    let user = User::new();
    user.print(
        "csv",
        &format!("CREATE TABLE t WITH (format = '{format}') AS SELECT 1 AS id, 'a' AS hash"),
    );
    user
}

fn files(user: &User) -> Vec<PathBuf> {
    files_under(&user.path("warehouse"))
}

/// Sends the signal once the statement has a file under way, or finished.
fn signalled(user: &User, statement: &str, signal: &str) -> Done {
    let count = || {
        let listed = Command::new("find")
            .arg(user.path("warehouse"))
            .args(["-type", "f"])
            .output();
        listed
            .unwrap()
            .stdout
            .iter()
            .filter(|byte| **byte == b'\n')
            .count()
    };
    let (before, script) = (
        count(),
        format!("SET lakelet.write.target_file_size = '64KiB'; {statement}"),
    );
    let mut child = user.spawn(&["-c", &script]);
    while count() < before + 3 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let kill = format!("kill -{signal} {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
    Done::wait(child)
}

#[test]
fn ctrl_c_leaves_no_row_no_table_and_no_file() {
    for format in FORMATS {
        let user = user_with_table(format);
        let before = files(&user);
        for statement in [
            format!("INSERT OVERWRITE t {ENDLESS}"),
            format!("CREATE TABLE u WITH (format = '{format}') AS {ENDLESS}"),
        ] {
            signalled(&user, &statement, "INT").failed(130, &["interrupted"]);
            assert_eq!(files(&user), before, "{statement}");
        }
        assert_eq!(
            user.print("csv", "SHOW TABLES; SELECT id FROM t"),
            "table_name\nt\nid\n1\n"
        );
    }
}

#[test]
fn a_merge_that_is_interrupted_or_fills_the_disk_changes_nothing() {
    for format in ["iceberg", "delta", "paimon"] {
        let user = user_with_table(format);
        let before = files(&user);
        let merge = format!(
            "MERGE INTO t USING ({ENDLESS}) AS s ON t.id = s.id
             WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *"
        );
        signalled(&user, &merge, "INT").failed(130, &["interrupted"]);
        with_small_files(&user, &merge.replace("1000000000000", "60000"))
            .failed(1, &["File too large"]);
        assert_eq!(files(&user), before, "{format}");
        assert_eq!(user.print("csv", "SELECT id FROM t"), "id\n1\n");
    }
}

#[test]
fn a_kill_leaves_no_row() {
    for format in FORMATS {
        let user = user_with_table(format);
        signalled(&user, &format!("INSERT OVERWRITE t {ENDLESS}"), "KILL");
        assert_eq!(
            user.print(
                "csv",
                "INSERT INTO t VALUES (2, 'b'); SELECT sum(id) AS s FROM t"
            ),
            "s\n3\n"
        );
    }
}

/// A limit on the size of files fails a write just as a full disk does.
fn with_small_files(user: &User, script: &str) -> Done {
    let command = user.command(&["-c", script]);
    let variables = command
        .get_envs()
        .filter_map(|(key, value)| Some((key, value?)));
    let limited = Command::new("sh")
        .args(["-c", r#"ulimit -f 512; exec "$@""#, "sh"])
        .arg(command.get_program())
        .args(command.get_args())
        .envs(variables)
        .current_dir(user.path(""))
        .stderr(std::process::Stdio::piped())
        .spawn();
    Done::wait(limited.unwrap())
}

#[test]
fn a_full_spill_disk_is_named() {
    let user = User::new();
    user.write(
        "lakelet.toml",
        "[engine]\nmemory_limit = '8MiB'\nthreads = 1\nspill_dir = 'scratch'",
    );
    std::fs::create_dir_all(user.path("s3/lake")).unwrap();
    let secret = format!(
        "CREATE SECRET s (TYPE s3, KEY_ID 'id', SECRET 'key', ENDPOINT '127.0.0.1:{}')",
        S3::serve(user.path("s3")).port
    );
    let sort = "SELECT value FROM range(1500000) ORDER BY value % 1000, value";
    for statement in [
        sort.to_owned(),
        format!("CREATE TABLE t AS {sort}"),
        format!(
            "{secret}; CREATE TABLE t WITH (location = 's3://lake/t') AS {ENDLESS} LIMIT 60000"
        ),
    ] {
        with_small_files(&user, &statement).failed(
            1,
            &["cannot spill to folder", "scratch", "engine.spill_dir"],
        );
    }
}

#[test]
fn a_full_disk_leaves_the_table_as_it_was() {
    for format in FORMATS {
        let user = user_with_table(format);
        let before = files(&user);
        with_small_files(&user, &format!("INSERT OVERWRITE t {ENDLESS} LIMIT 60000"))
            .failed(1, &["cannot write file", "File too large"]);
        assert_eq!(files(&user), before, "{format}");
        assert_eq!(user.print("csv", "SELECT id FROM t"), "id\n1\n");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_write_does_not_wait_for_a_stalled_store() {
    let (lake, s3) = lake_on_s3().await;
    lake.rows("CREATE TABLE t (a INT) WITH (format = 'iceberg', location = 's3://lake/t')")
        .await;
    let (stall, mut stalled) = tokio::sync::mpsc::unbounded_channel();
    let (resume, resumed) = std::sync::mpsc::channel::<()>();
    s3.fail(move |request, _| {
        if request.method == "PUT" {
            let _ = stall.send(());
            let _ = resumed.recv();
        }
        None
    });
    tokio::select! {
        _ = lake.run("INSERT INTO t VALUES (1)") => panic!("the store has not stalled"),
        _ = stalled.recv() => {}
    }
    lake.session.finish_writes().await;
    let notices = lake.take_notices().concat();
    assert!(notices.contains("not yet deleted"), "{notices}");

    drop(resume);
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["0"]);
}
