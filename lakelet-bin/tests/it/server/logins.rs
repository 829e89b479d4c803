//! Passwords, tokens, web pages, the log, and the settings that a server refuses to start with.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};

use arrow_flight::Action;
use tonic::Code;

use super::Process;
use crate::cli::{User, read_line};
use crate::lake::Lake;

#[tokio::test(flavor = "multi_thread")]
async fn only_a_right_password_or_token_is_let_in() {
    let (lake, user) = (Lake::new(), User::new());
    let hash = user
        .pipe("pässword: hush\n".as_bytes(), &["hash-password"])
        .succeeded();
    let settings = format!("users = {{ Ana = '{}' }}\ntokens = ['hush,1']", hash.trim());
    let server = Process::server(&lake, &settings, &[]);

    let stranger = server.client().await;
    stranger
        .fails("SELECT 1", Code::Unauthenticated, "is needed")
        .await;
    for (name, password) in [
        ("ana", "hush"),
        ("ben", "pässword: hush"),
        ("ana", hash.trim()),
    ] {
        let refusal = stranger.clone().log_in(name, password).await.err().unwrap();
        assert!(
            refusal.to_string().contains("password is wrong"),
            "{refusal}"
        );
    }
    for header in [
        "Bearer hush",
        "Bearer ",
        "Basic !",
        "Bearer lakelet-session-0",
    ] {
        stranger
            .clone()
            .with_header(header)
            .fails("SELECT 1", Code::Unauthenticated, "")
            .await;
    }

    let ana = stranger
        .clone()
        .log_in("ana", "pässword: hush")
        .await
        .unwrap();
    assert_eq!(ana.rows("SELECT 'hush', 1").await, ["hush 1"]);
    // Her login opens nothing to others on the same connection.
    stranger
        .fails("SELECT 1", Code::Unauthenticated, "is needed")
        .await;
    let program = stranger.with_header("Bearer hush,1");
    assert_eq!(program.rows("SELECT 2").await, ["2"]);

    assert_eq!(server.logged("user", "ana").await["sql"], "SELECT '...', 1");
    assert_eq!(server.logged("user", "token 1").await["rows"], 1);
    assert!(!format!("{:?}", server.log()).contains("hush"));

    ana.flight()
        .do_action(Action::new("CloseSession", ""))
        .await
        .unwrap();
    ana.fails("SELECT 1", Code::Unauthenticated, "closed").await;

    user.write(
        "lakelet.toml",
        format!("[server]\n{settings}\nworker_token = 'hush'"),
    );
    let shown = user.run(&["config", "show"]).succeeded();
    assert!(
        shown.contains("server.users.ana") && !shown.contains("argon2") && !shown.contains("hush")
    );
}

#[test]
fn another_address_than_loopback_needs_authentication_and_tls() {
    let user = User::new();
    // The port is taken, so nothing listens beyond loopback even where the settings allow it.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("0.0.0.0:{}", taken.local_addr().unwrap().port());
    for (command, key) in [("serve", "server.users"), ("worker", "server.worker_token")] {
        let logins = "tokens = ['a']\nworker_token = 'b'";
        for (settings, words) in [
            ("allow_clear_text = true".to_owned(), key),
            (logins.to_owned(), "server.tls_cert"),
        ] {
            user.write("lakelet.toml", format!("[server]\n{settings}"));
            user.run(&[command, "--listen", &address])
                .failed(2, &["loopback", words]);
        }
    }
}

#[test]
fn a_worker_beyond_loopback_is_not_called_without_tls() {
    let (user, worker) = (User::new(), Process::worker(""));
    // It is not a loopback address, and still leads only to this test's own worker.
    let address = worker.address.replace("127.0.0.1", "0.0.0.0");
    user.run(&["serve", "--listen", "127.0.0.1:0", "--workers", &address])
        .failed(2, &["in the clear", "server.worker_ca"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_web_page_can_send_is_refused() {
    let lake = Lake::new();
    let (server, worker) = (Process::server(&lake, "", &[]), Process::worker(""));
    for (process, call) in [
        (&server, "arrow.flight.protocol.FlightService/GetFlightInfo"),
        (&worker, "worker.WorkerService/GetWorkerInfo"),
    ] {
        for (headers, status) in [
            ("Content-Type: text/plain", "415"),
            ("Content-Type: application/grpc-web", "415"),
            ("Content-Type: application/grpc\r\nOrigin: null", "403"),
            ("Content-Type: application/grpc", "505"),
        ] {
            let mut socket = TcpStream::connect(&process.address).unwrap();
            write!(
                socket,
                "POST /{call} HTTP/1.1\r\nHost: a\r\n{headers}\r\n\r\n"
            )
            .unwrap();
            let answer = read_line(&mut BufReader::new(socket));
            assert!(answer.contains(status), "{call}, {headers}: {answer}");
        }
    }
    assert_eq!(server.metric("sessions"), 0);

    let mut over_http2 = server.client().await.flight();
    over_http2.set_header("origin", "null");
    let refusal = over_http2.execute("SELECT 1".into(), None).await;
    let refusal = refusal.unwrap_err().to_string();
    assert!(refusal.contains("403 Forbidden"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_log_has_no_value_of_a_failed_statement() {
    let lake = Lake::new();
    lake.rows("CREATE TABLE t WITH (format = 'iceberg') AS SELECT 'hush' AS s")
        .await;
    let server = Process::server(&lake, "", &[]);
    let client = server.client().await;
    for sql in [
        "SELECT CAST('hush' AS INT)",
        "SELECT CAST(s AS DATE) FROM t",
        "SELECT * FROM t FOR VERSION AS OF 'hush'",
        "SET TIME ZONE hush",
    ] {
        let refusal = client.execute(sql).await.unwrap_err();
        assert!(refusal.message().contains("hush"), "{refusal}");
    }
    server.logged("sql", "SET").await;
    let log = format!("{:?}", server.log());
    assert!(!log.contains("hush") && log.contains("cannot set"), "{log}");
}

#[test]
fn bad_settings_are_refused_by_name() {
    let user = User::new();
    user.write("empty.pem", "");
    for (settings, words) in [
        ("users = { ana = 'hush' }", "hash-password"),
        ("tokens = ['']", "server.tokens"),
        ("tls_cert = 'empty.pem'", "go together"),
        (
            "tls_cert = 'empty.pem'\ntls_key = 'absent.pem'",
            "absent.pem",
        ),
        ("tls_cert = 'empty.pem'\ntls_key = 'empty.pem'", "in PEM"),
        ("max_queries = 0", "from 1 to"),
        ("alowed_paths = []", "did you mean `allowed_paths`"),
    ] {
        user.write("lakelet.toml", format!("[server]\n{settings}"));
        for arguments in [
            &["config", "check"][..],
            &["serve", "--listen", "127.0.0.1:0"],
        ] {
            let done = user.run(arguments);
            assert!(!done.stderr.contains("hush"));
            done.failed(2, &[words]);
        }
    }
    user.write("lakelet.toml", "");
    let without_port = ["serve", "--listen", "127.0.0.1:0", "--workers", "localhost"];
    user.run(&without_port).failed(2, &["host:port"]);
}
