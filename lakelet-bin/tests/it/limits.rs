//! Input past the limits of `docs/limits.md`, given to the real binary, whose stack and memory count.

use std::io::Write;

use crate::cli::{Done, User};

const DEEP: usize = 100_000;

#[track_caller]
fn assert_refused(user: &User, sql: &str, words: &str) {
    user.write("script.sql", sql);
    let done = user.run(&["-f", "script.sql"]);
    assert!(done.stderr.len() < 5_000, "{sql:.60}: {:.300}", done.stderr);
    assert_eq!(done.failed(1, &[words]), "", "{sql:.60}");
}

fn nested(open: &str, innermost: &str, close: &str, depth: usize) -> String {
    format!("{}{innermost}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn deep_nesting() {
    let user = User::new();
    for (open, close) in [
        ("(", ")"),
        ("[", "]"),
        ("abs(", ")"),
        ("NOT ", ""),
        ("(SELECT ", ")"),
        ("CAST(", " AS INT)"),
        ("CASE WHEN true THEN ", " END"),
        ("{a: ", "}"),
    ] {
        let sql = format!("SELECT {}", nested(open, "1", close, DEEP));
        assert_refused(&user, &sql, "nested too deeply");
    }
    for sql in [
        nested("SELECT * FROM (", "SELECT 1", ")", DEEP),
        nested("WITH t AS (", "SELECT 1", ") SELECT * FROM t", DEEP),
        nested("EXPLAIN ", "SELECT 1", "", DEEP),
    ] {
        assert_refused(&user, &sql, "nested too deeply");
    }
}

#[test]
fn deep_types() {
    let user = User::new();
    for open in ["array<", "struct<a:", "map<int,"] {
        let sql = format!("CREATE TABLE t (a {})", nested(open, "int", ">", DEEP));
        assert_refused(&user, &sql, "100");
    }
    let sql = format!(
        "SELECT CAST(NULL AS {})",
        nested("ARRAY<", "INT", " >", DEEP)
    );
    assert_refused(&user, &sql, "more than");
    assert_refused(
        &user,
        &format!("SELECT NULL::INT{}", "[]".repeat(DEEP)),
        "more than",
    );
}

#[test]
fn long_chains() {
    let user = User::new();
    for link in [
        " + 1",
        " OR true",
        "::INT",
        " IS NULL",
        " || 'a'",
        " BETWEEN 0 AND 1",
        " XOR true",
        " ILIKE 'a'",
        " DIV 1",
    ] {
        assert_refused(
            &user,
            &format!("SELECT 1{}", link.repeat(DEEP)),
            "5000 operators",
        );
    }
    for link in [" UNION ALL SELECT 1", " JOIN t ON true", ", t"] {
        assert_refused(
            &user,
            &format!("SELECT 1 FROM t{}", link.repeat(DEEP)),
            "1000 unions and joins",
        );
    }
    let parameter = "SELECT $4000000000";
    assert_refused(&user, parameter, "65535");
}

#[test]
fn what_is_within_the_limits_runs() {
    let user = User::new();
    let list = Vec::from_iter((0..20_000).map(|it| it.to_string())).join(",");
    for (sql, expected) in [
        (format!("SELECT {} AS n", nested("(", "1", ")", 200)), "1"),
        (nested("SELECT * FROM (", "SELECT 1 AS n", ")", 100), "1"),
        (format!("SELECT 0{} AS n", " + 1".repeat(500)), "500"),
        (
            format!("SELECT count(*) AS n FROM range(9) WHERE value IN ({list})"),
            "9",
        ),
    ] {
        user.write("script.sql", &sql);
        let printed = user
            .run(&["--format", "csv", "-f", "script.sql"])
            .succeeded();
        assert_eq!(printed, format!("n\n{expected}\n"), "{sql:.60}");
    }
}

#[test]
fn a_statement_that_never_ends() {
    let user = User::new();
    let mut child = user.spawn(&[]);
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"SELECT '").unwrap();
    let accepted = (0..100).take_while(|_| input.write_all(&[b'x'; 1 << 20]).is_ok());
    assert!(accepted.count() < 20);
    Done::wait(child).failed(1, &["longer than 16 MiB"]);
}
