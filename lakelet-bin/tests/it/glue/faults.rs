//! Each fault is named, and those that pass are waited out.

use lakelet_core::ErrorKind::{Config, Corrupt, Denied, Unavailable};

use super::double::{Double, Fault, THROTTLING};
use super::{assert_error, build, start};

#[tokio::test]
async fn a_read_outlasts_throttling_and_passing_faults() {
    let (double, store) = start();
    for fault in [
        THROTTLING,
        Fault::Answer(429, ""),
        Fault::LostAnswer,
        Fault::Answer(200, r#"{"DatabaseList": [{"Na"#),
        Fault::Exception(500, "InternalServiceException", ""),
        Fault::Exception(400, "FederationSourceRetryableException", ""),
    ] {
        double.fail("GetDatabases", 1, fault);
    }
    assert_eq!(store.list_databases().await.unwrap(), ["db"]);
    assert_eq!(double.calls().len(), 7);
}

#[tokio::test]
async fn throttling_to_the_end_is_named_and_backed_off_from() {
    let double = Double::start();
    double.fail("GetTables", usize::MAX, THROTTLING);
    let store = build(&double.endpoint, &[("timeout", "5s")]).unwrap();
    let error = store.list_tables("db").await.unwrap_err();
    assert_error(&error, Unavailable, &["throttled", "5s", "Rate exceeded"]);
    assert!((2..10).contains(&double.calls().len()));
}

#[tokio::test]
async fn a_refusal_says_which_it_is_and_whose_credentials_were_used() {
    let (double, store) = start();
    for (code, message, expected) in [
        ("UnrecognizedClientException", "", "keys are wrong"),
        (
            "InvalidSignatureException",
            "token:hunter2",
            "keys are wrong",
        ),
        ("ExpiredTokenException", "", "have expired"),
        ("InvalidSignatureException", "Signature expired: ", "clock"),
        (
            "InvalidSignatureException",
            "not a valid region",
            "wrong region",
        ),
        (
            "AccessDeniedException",
            "no glue:GetTables",
            "no glue:GetTables",
        ),
        (
            "AccessDeniedException",
            "hunter2hunter2\nhunter2",
            "denied access",
        ),
    ] {
        double.fail("GetTables", 1, Fault::Exception(400, code, message));
        let error = store.list_tables("db").await.unwrap_err();
        assert_error(
            &error,
            Denied,
            &[expected, "eu-west-1", "`key_id` and `secret`"],
        );
        assert_eq!(double.calls().len(), 1);
    }
}

#[tokio::test]
async fn another_service_is_not_taken_for_an_empty_catalog() {
    let (double, store) = start();
    double.fail("GetTable", 1, Fault::Answer(404, "<html>Not found</html>"));
    let error = store.get_table("db", "t").await.unwrap_err();
    assert_error(&error, Unavailable, &["not Glue's", "404", "`endpoint`"]);
    double.fail("GetTable", 1, Fault::Answer(200, "{}"));
    let error = store.get_table("db", "t").await.unwrap_err();
    assert_error(&error, Corrupt, &["no table"]);
}

#[tokio::test]
async fn a_silent_endpoint_times_out() {
    let double = Double::start();
    double.fail("GetDatabases", usize::MAX, Fault::Silence);
    let store = build(&double.endpoint, &[("timeout", "2s")]).unwrap();
    let error = store.list_databases().await.unwrap_err();
    assert_error(&error, Unavailable, &[&double.endpoint, "within 2s"]);
}

#[tokio::test]
async fn an_unreachable_endpoint_is_named_and_changes_nothing() {
    // Ours for as long as the test runs, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let store = build(&address, &[]).unwrap();
    let error = store
        .create_database(&Default::default())
        .await
        .unwrap_err();
    assert_error(&error, Unavailable, &["cannot reach", &address]);
    assert!(!error.to_string().contains("may or may not"), "{error}");
}

#[test]
fn a_bad_option_is_named_and_not_printed() {
    for (key, value, named) in [
        ("uri", "thrift://localhost", "`uri`"),
        ("uri", "glue://ana:hunter2@localhost", "`uri`"),
        ("region", "eu-west-1/hunter2", "`region`"),
        ("endpoint", "http://ana:hunter2@localhost", "`endpoint`"),
        ("endpoint", "localhost?token=hunter2", "`endpoint`"),
        ("endpoint", "ftp://localhost", "`endpoint`"),
        ("key_id", "", "go together"),
        ("session_token", "hunter2\r\nx: y", "`session_token`"),
        ("timeout", "soon", "`timeout`"),
        ("regoin", "eu-west-1", "did you mean `region`"),
    ] {
        let error = build("localhost", &[(key, value)]).unwrap_err();
        assert_error(&error, Config, &[named]);
    }
    let store = build("localhost", &[]).unwrap();
    assert!(!format!("{store:?}").contains("hunter2"));
}
