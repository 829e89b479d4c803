//! A lock is kept alive while it is wanted, and never left behind.

use std::sync::OnceLock;

use hive_metastore::{
    self as thrift, LockState, ThriftHiveMetastoreHeartbeatArgsRecv as Heartbeat,
    ThriftHiveMetastoreLockArgsRecv as Lock, ThriftHiveMetastoreLockResultSend as LockResult,
    ThriftHiveMetastoreShowLocksResultSend as ShowLocksResult,
    ThriftHiveMetastoreUnlockArgsRecv as Unlock,
};
use lakelet_core::ErrorKind;

use super::responder::{Action, Responder};
use super::{assert_error, build, connect};

const LOCK_ID: i64 = 42;

/// A server that answers every request for the lock with `state`, and heartbeats with `heartbeat`.
async fn lock_server(state: LockState, heartbeat: Action) -> Responder {
    let lockid = LOCK_ID;
    Responder::start(move |request| match request.method.as_str() {
        "lock" | "check_lock" => {
            Action::reply(LockResult::Ok(thrift::LockResponse { lockid, state }))
        }
        "heartbeat" => heartbeat.clone(),
        _ => Action::done(),
    })
    .await
}

async fn assert_unlocks(server: &Responder) {
    let Unlock { rqst } = server.arguments_of("unlock").await;
    assert_eq!(rqst.lockid, LOCK_ID);
}

#[tokio::test]
async fn a_lock_sends_heartbeats_until_it_is_dropped() {
    let server = lock_server(LockState::ACQUIRED, Action::done()).await;
    let store = build(&server.uri(), &[("timeout", "2s")]).unwrap();
    let lock = store.lock_table("db", "t").await.unwrap();
    let Heartbeat { ids } = server.arguments_of("heartbeat").await;
    assert_eq!(ids.lockid, Some(LOCK_ID));
    drop(lock);
    assert_unlocks(&server).await;
}

#[tokio::test]
async fn an_expired_lock_is_reported() {
    let server = lock_server(LockState::ACQUIRED, Action::throw(1, "No such lock")).await;
    let lock = connect(&server.uri()).lock_table("db", "t").await.unwrap();
    let error = lock.unwrap().ensure_held().await.unwrap_err();
    assert_error(&error, ErrorKind::Conflict, &["lock"]);
}

#[tokio::test]
async fn giving_up_the_wait_leaves_the_queue() {
    let server = lock_server(LockState::WAITING, Action::done()).await;
    let store = connect(&server.uri());
    tokio::select! {
        lock = store.lock_table("db", "t") => panic!("it did not wait: {lock:?}"),
        _ = server.arguments_of::<thrift::ThriftHiveMetastoreCheckLockArgsRecv>("check_lock") => {}
    }
    assert_unlocks(&server).await;
}

#[tokio::test]
async fn a_lock_whose_reply_was_lost_is_found_among_others() {
    let agent = OnceLock::new();
    let server = Responder::start(move |request| match request.method.as_str() {
        "lock" => {
            agent.get_or_init(|| request.arguments::<Lock>().rqst.agent_info);
            Action::HangUp
        }
        "show_locks" => {
            let lock = |lockid, agent_info| thrift::ShowLocksResponseElement {
                lockid,
                agent_info,
                state: LockState::ACQUIRED,
                ..Default::default()
            };
            let ours = lock(LOCK_ID, agent.get().unwrap().clone());
            let locks = Some(vec![lock(1, Some("spark".into())), ours]);
            Action::reply(ShowLocksResult::Ok(thrift::ShowLocksResponse { locks }))
        }
        _ => Action::done(),
    })
    .await;
    let lock = connect(&server.uri()).lock_table("db", "t").await.unwrap();
    lock.unwrap().release().await.unwrap();
    assert_unlocks(&server).await;
    assert_eq!(server.methods(), ["lock", "show_locks", "unlock"]);
}

#[tokio::test]
async fn a_lock_that_is_granted_after_its_request_was_given_up_is_released() {
    let agent = OnceLock::new();
    let server = Responder::start(move |request| match request.method.as_str() {
        "lock" => {
            agent.get_or_init(|| request.arguments::<Lock>().rqst.agent_info);
            Action::HangUp
        }
        "show_locks" => {
            let ours = thrift::ShowLocksResponseElement {
                lockid: LOCK_ID,
                agent_info: agent.get().unwrap().clone(),
                ..Default::default()
            };
            let locks = Some(Vec::from_iter((request.repeats > 1).then_some(ours)));
            Action::reply(ShowLocksResult::Ok(thrift::ShowLocksResponse { locks }))
        }
        _ => Action::done(),
    })
    .await;
    assert!(connect(&server.uri()).lock_table("db", "t").await.is_err());
    assert_unlocks(&server).await;
}
