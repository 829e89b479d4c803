//! The real binary, stopped in the middle of a write.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::FORMATS;
use crate::cli::{Done, User};
use crate::lake::files_under;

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
#[test]
fn a_full_disk_leaves_the_table_as_it_was() {
    for format in FORMATS {
        let user = user_with_table(format);
        let before = files(&user);
        let insert = user.command(&["-c", &format!("INSERT OVERWRITE t {ENDLESS} LIMIT 60000")]);
        let limited = Command::new("sh")
            .args(["-c", r#"trap '' XFSZ; ulimit -f 512; exec "$@""#, "sh"])
            .arg(insert.get_program())
            .args(insert.get_args())
            .envs(
                insert
                    .get_envs()
                    .filter_map(|(key, value)| Some((key, value?))),
            )
            .stderr(std::process::Stdio::piped())
            .spawn();
        Done::wait(limited.unwrap()).failed(1, &["cannot write file", "File too large"]);
        assert_eq!(files(&user), before, "{format}");
        assert_eq!(user.print("csv", "SELECT id FROM t"), "id\n1\n");
    }
}
