//! Servers that are down, silent, restarting or no metastore at all.

use lakelet_core::ErrorKind::Unavailable;
use pilota::thrift::TMessageType;
use tokio::net::TcpSocket;

use super::responder::{Action, Responder};
use super::{assert_error, build, connect, databases_reply};

/// A port that refuses connections. No one else can take it while the socket lives.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

#[tokio::test]
async fn a_refusal_names_every_address() {
    let [(_a, first), (_b, second)] = [closed_port(), closed_port()];
    let store = connect(&format!("{first},{second}"));
    let error = store.get_table("db", "t").await.unwrap_err();
    assert_error(&error, Unavailable, &[&first, &second]);
}

#[tokio::test]
async fn silence_ends_at_the_timeout() {
    let server = Responder::start(|_| Action::StaySilent).await;
    let store = build(&server.uri(), &[("timeout", "300ms")]).unwrap();
    let error = store.list_databases().await.unwrap_err();
    assert_error(&error, Unavailable, &[&server.uri(), "timed out"]);
    assert!(server.methods().len() <= 1);
}

#[tokio::test]
async fn a_read_fails_over_and_the_next_starts_there() {
    let (_socket, closed) = closed_port();
    let silent = Responder::start(|_| Action::StaySilent).await;
    let garbled = Responder::start(|_| Action::Raw(b"what?")).await;
    let working = Responder::start(|_| databases_reply()).await;
    let uris = [closed, silent.uri(), garbled.uri(), working.uri()].join(", ");
    let store = build(&uris, &[("timeout", "6s")]).unwrap();
    for _ in 0..2 {
        assert_eq!(store.list_databases().await.unwrap(), ["db"]);
    }
    let calls = [silent, garbled, working].map(|server| server.methods().len());
    assert_eq!(calls, [1, 1, 2]);
}

#[tokio::test]
async fn a_write_fails_over_while_it_is_unsent() {
    let (_socket, closed) = closed_port();
    let working = Responder::start(|_| Action::done()).await;
    let store = connect(&format!("{closed},{}", working.uri()));
    store.drop_table("db", "t").await.unwrap();
    assert_eq!(working.methods(), ["drop_table"]);
}

#[tokio::test]
async fn a_read_is_retried_when_its_connection_drops() {
    // The first drop is of a new connection, and the second of one that was kept.
    let server = Responder::start(|request| match request.repeats {
        0 | 2 => Action::HangUp,
        _ => databases_reply(),
    })
    .await;
    let store = connect(&server.uri());
    for _ in 0..2 {
        assert_eq!(store.list_databases().await.unwrap(), ["db"]);
    }
    assert_eq!(server.methods().len(), 4);
}

#[tokio::test]
async fn retries_are_bounded() {
    let server = Responder::start(|_| Action::HangUp).await;
    let error = connect(&server.uri()).list_databases().await.unwrap_err();
    assert_error(&error, Unavailable, &[&server.uri(), "closed"]);
    assert_eq!(server.methods().len(), 3);
}

#[tokio::test]
async fn a_host_may_have_a_name() {
    let server = Responder::start_on("localhost", false, |_| databases_reply()).await;
    let store = connect(&format!("localhost:{}", server.address.port()));
    assert_eq!(store.list_databases().await.unwrap(), ["db"]);
}

#[tokio::test]
async fn a_framed_server_needs_the_framed_transport() {
    let server = Responder::start_on("127.0.0.1", true, |_| databases_reply()).await;
    let store = build(&server.uri(), &[("transport", "framed")]).unwrap();
    for _ in 0..2 {
        assert_eq!(store.list_databases().await.unwrap(), ["db"]);
    }
    let error = connect(&server.uri()).list_databases().await.unwrap_err();
    assert_error(&error, Unavailable, &[&server.uri(), "`transport`"]);
}

#[tokio::test]
async fn garbage_is_an_error() {
    let result = |bytes: &[u8]| Action::Send(TMessageType::Reply, bytes.to_vec());
    let garbage = [
        Action::Raw(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n"),
        // A TLS alert, padded to be longer than a frame's length and a header.
        Action::Raw(b"\x15\x03\x03\x00\x02\x02\x32\x00"),
        // A list of 2^31 - 1 names, then one name of that length, then one of length -1.
        result(b"\x0f\0\0\x0b\x7f\xff\xff\xff"),
        result(b"\x0f\0\0\x0b\0\0\0\x01\x7f\xff\xff\xff"),
        result(b"\x0f\0\0\x0b\0\0\0\x01\xff\xff\xff\xff"),
        // An exception with structs nested without end.
        result(&b"\x0c\0\x07".repeat(10_000)),
        // No list at all, which must not pass for an empty one.
        Action::done(),
    ];
    for action in garbage {
        for (transport, framed) in [("buffered", false), ("framed", true)] {
            let action = action.clone();
            let server = Responder::start_on("127.0.0.1", framed, move |_| action.clone()).await;
            let store = build(&server.uri(), &[("transport", transport)]).unwrap();
            let error = store.list_databases().await.unwrap_err();
            assert_error(&error, Unavailable, &[&server.uri(), "no reply"]);
            assert_eq!(server.methods().len(), 1);
        }
    }
}

#[tokio::test]
async fn every_call_runs_as_the_user() {
    let server = Responder::start(|request| match request.method.as_str() {
        "get_all_databases" => databases_reply(),
        _ => Action::done(),
    })
    .await;
    let store = connect(&server.uri());
    store.list_databases().await.unwrap();
    store.drop_table("db", "t").await.unwrap();
    let users = Vec::from_iter(server.requests().into_iter().map(|request| request.user));
    assert!(users[0].as_ref().is_some_and(|user| !user.is_empty()));
    assert_eq!(users[0], users[1]);
}

#[tokio::test]
async fn no_call_follows_a_user_who_was_not_accepted() {
    let server = Responder::start(|_| Action::done()).await;
    let store = connect(&server.uri());
    for (answer, expected) in [
        (Action::throw(1, "who?"), "refused the user"),
        (Action::HangUp, "closed"),
    ] {
        server.answer_set_ugi_with(answer);
        let error = store.drop_table("db", "t").await.unwrap_err();
        assert_error(&error, Unavailable, &[expected]);
        assert!(!error.to_string().contains("may or may not"), "{error}");
        assert!(server.methods().is_empty());
    }
    // A server that lacks the call has no users to tell apart.
    server.answer_set_ugi_with(Action::unknown_method());
    store.drop_table("db", "t").await.unwrap();
}
