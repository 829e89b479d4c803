//! The options that scheduled jobs use: parameters, a dialect, a timeout, and bare output.

use crate::cli::User;

#[test]
fn a_parameter_is_a_value_and_never_sql() {
    let user = User::new();
    let sql = "SELECT DATE '2026-01-31' = $day AS due, $name AS name, 1 + $n::INT AS n";
    let values = ["day=2026-01-31", "name=x'; DROP TABLE t; -- $day=", "n=2"];
    let mut arguments = vec!["--no-header", "--format", "csv", "-c", sql];
    arguments.extend(values.iter().flat_map(|value| ["--param", value]));
    assert_eq!(
        user.run(&arguments).succeeded(),
        "true,x'; DROP TABLE t; -- $day=,3\n"
    );
    user.run(&["-c", "SELECT $day"])
        .failed(1, &["$day", "--param"]);
    user.run(&["--param", "day", "-c", "SELECT 1"])
        .failed(2, &["day"]);
}

#[test]
fn a_script_is_cut_into_statements_by_the_rules_of_its_dialect() {
    let user = User::new();
    let script = r"SELECT 'it\'s; one', 7 / 2; SET lakelet.dialect = 'trino'; SELECT 'a\', 7 / 2;";
    let done = user.run(&[
        "--dialect",
        "spark",
        "--no-header",
        "--format",
        "csv",
        "-c",
        script,
    ]);
    assert_eq!(done.succeeded(), "it's; one,3.5\na\\,3\n");
}

#[test]
fn a_statement_past_its_timeout_fails_and_commits_nothing() {
    let user = User::new();
    let endless =
        "CREATE TABLE t AS SELECT max(value) AS n FROM generate_series(1, 1000000000000000)";
    user.run(&["--timeout", "200ms", "-c", endless])
        .failed(1, &["--timeout"]);
    user.run(&["-c", "FROM t"]).failed(1, &["does not exist"]);
}

#[test]
fn a_failed_check_fails_the_job() {
    let check = "SELECT assert_true(count(*) > 5, 'too few rows') FROM generate_series(1, 3)";
    User::new().run(&["-c", check]).failed(1, &["too few rows"]);
}

#[test]
fn the_vertical_format_has_a_line_for_each_value() {
    let printed = User::new().print("vertical", "SELECT 1 AS a, NULL AS longer");
    assert_eq!(printed, "-[ row 1 ]-\na      | 1\nlonger | NULL\n");
}
