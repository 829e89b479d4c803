//! Each kind of bad input gives one error that names the thing, and no rows.

use std::net::TcpListener;

use crate::cli::User;

fn user_with_table() -> User {
    let user = User::new();
    std::fs::create_dir(user.path("orders")).unwrap();
    user.run(&["-c", "SELECT 1 AS id", "-o", "orders/part-0.parquet"])
        .succeeded();
    let sql = "CREATE EXTERNAL TABLE sales (id BIGINT) STORED AS PARQUET LOCATION 'orders';
               SELECT * FROM sales";
    assert_eq!(user.print("csv", sql), "id\n1\n");
    user
}

#[track_caller]
fn assert_refused(user: &User, sql: &str, words: &[&str]) {
    assert_eq!(
        user.run(&["--format", "csv", "-c", sql]).failed(1, words),
        ""
    );
}

#[test]
fn a_missing_table() {
    assert_refused(
        &user_with_table(),
        "SELECT * FROM salse",
        &["salse", "`sales`"],
    );
}

#[test]
fn a_missing_folder() {
    let user = user_with_table();
    std::fs::remove_dir_all(user.path("orders")).unwrap();
    assert_refused(&user, "SELECT * FROM sales", &["sales", "/orders"]);
}

#[test]
fn a_truncated_file() {
    let user = user_with_table();
    let whole = std::fs::read(user.path("orders/part-0.parquet")).unwrap();
    for length in [3, whole.len() / 2, whole.len() - 1] {
        user.write("orders/part-1.parquet", &whole[..length]);
        assert_refused(
            &user,
            "SELECT sum(id) FROM sales",
            &["sales", "part-1.parquet"],
        );
    }
}

#[test]
fn sql_that_does_not_parse() {
    let user = User::new();
    assert_refused(&user, "SELEC 1", &["syntax error"]);
    assert_refused(&user, "SELECT 'open; SELECT 1", &["syntax error"]);
    assert_refused(&user, &format!("SELECT {}1", "(".repeat(50_000)), &[]);
}

#[test]
fn the_place_is_shown_unless_the_statement_may_hold_a_secret() {
    let user = user_with_table();
    let excerpt = "  |  '日本', idd FROM sales\n  |          ^^^\n";
    assert_refused(&user, "SELECT\n\t'日本', idd FROM sales", &[excerpt]);
    let done = user.run(&["-c", "CRAETE SECRET s (TYPE s3, SECRET 'hush')"]);
    assert!(
        done.stderr.contains("CREATE?") && !done.stderr.contains("hush"),
        "{done:?}"
    );
}

#[test]
fn a_bad_configuration() {
    let user = User::new();
    for (text, words) in [
        ("[engine]\nthread = 2", "did you mean `threads`?"),
        ("[catalogs.p]\ntype = 'hsm'", "hms"),
        (
            "[catalogs.p]\ntype = 'hms'\nurl = 'h'",
            "did you mean `uri`?",
        ),
        ("[engine]\nmemory_limit = 'lots'", "'lots'"),
        ("\n[engine", "line 2"),
    ] {
        user.write("bad.toml", text);
        for action in [["config", "check"], ["-c", "SELECT 1"]] {
            let done = user.run(&[&["--config", "bad.toml"], &action[..]].concat());
            assert_eq!(done.failed(2, &["bad.toml", words]), "");
        }
    }
    user.run(&["--config", "absent.toml"])
        .failed(2, &["absent.toml"]);
}

#[test]
fn an_unreachable_metastore_fails_only_the_statements_that_need_it() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    drop(listener);
    let uri = format!("thrift://{address}");
    let done = User::new().run(&[&uri, "--format", "csv", "-c", "SELECT 1 AS n; SHOW TABLES"]);
    assert_eq!(done.failed(1, &[&address]), "n\n1\n");
}

#[test]
fn a_silent_metastore() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let sql = format!("ATTACH '{address}' AS h (TYPE hms, TIMEOUT '200ms'); SELECT * FROM h.s.t");
    assert_refused(&User::new(), &sql, &[&address]);
}
