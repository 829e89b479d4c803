//! Passwords, tokens, and the settings that a server refuses to start with.

use arrow_flight::Action;
use tonic::Code;

use super::Process;
use crate::cli::User;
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
fn another_address_than_loopback_needs_authentication() {
    let user = User::new();
    for (command, key) in [("serve", "server.users"), ("worker", "server.worker_token")] {
        user.run(&[command, "--listen", "0.0.0.0:0"])
            .failed(2, &["loopback", key]);
    }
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
