//! Options are checked without connecting.

use lakelet_core::ErrorKind::Config;

use super::{assert_error, build};

#[test]
fn credentials_are_refused_and_not_printed() {
    for uri in [
        "thrift://ana:hunter2@localhost:9083",
        "ana:hunter2,x@localhost",
        "thrift://localhost?password=hunter2",
        "thrift://localhost/;token=hunter2",
    ] {
        let error = build(uri, &[]).unwrap_err();
        assert_error(&error, Config, &["credentials"]);
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}

#[test]
fn a_bad_option_is_named() {
    for (key, value, named) in [
        ("uri", "", "needs a `uri`"),
        ("uri", "localhost, ftp://localhost", "'ftp://localhost'"),
        ("transport", "http", "buffered, framed"),
        ("timeout", "soon", "`timeout`"),
        ("connect_timeout", "0", "`connect_timeout`"),
        ("timeuot", "1s", "did you mean `timeout`"),
    ] {
        let error = build("localhost", &[(key, value)]).unwrap_err();
        assert_error(&error, Config, &[named]);
    }
}

#[test]
fn the_type_has_an_alias() {
    build("localhost", &[("type", "hive_metastore")]).unwrap();
}
