//! Several processes share one catalog. Each test starts itself again to play the others.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::tempdir;

use super::{database, open};

/// Set in a child, to the catalog's folder.
const FOLDER: &str = "LAKELET_TEST_CHILD_FOLDER";

/// Runs the current test in a new process, until that has called `pause_child`.
fn start_child(folder: &Path) -> Child {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact"])
        .arg("--nocapture")
        .env(FOLDER, folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("paused")));
    child
}

/// Waits until the parent closes our input.
fn pause_child() {
    println!("paused");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

#[tokio::test]
async fn racing_on_the_first_creation_loses_nothing() {
    if let Some(folder) = std::env::var_os(FOLDER) {
        let store = open(folder.as_ref());
        pause_child();
        for number in 0..5 {
            let name = format!("s{}_{number}", std::process::id());
            store.create_database(&database(&name)).await.unwrap();
            assert!(store.list_databases().await.unwrap().contains(&name));
        }
        return;
    }
    let parent = tempdir().unwrap();
    let folder = parent.path().join("new");
    let mut children: Vec<_> = (0..6).map(|_| start_child(&folder)).collect();
    for child in &mut children {
        drop(child.stdin.take());
    }
    for child in &mut children {
        assert!(child.wait().unwrap().success());
    }
    let names = open(&folder).list_databases().await.unwrap();
    assert_eq!(names.len(), 6 * 5 + 1);
}

#[tokio::test]
async fn a_lock_holds_until_its_process_is_killed() {
    if let Some(folder) = std::env::var_os(FOLDER) {
        let _lock = open(folder.as_ref()).lock_table("db", "t").await.unwrap();
        return pause_child();
    }
    let folder = tempdir().unwrap();
    let mut child = start_child(folder.path());
    let store = open(folder.path());
    let mut waiter = store.lock_table("db", "t");
    let early = tokio::time::timeout(Duration::from_millis(200), &mut waiter).await;
    assert!(early.is_err(), "{early:?}");

    child.kill().unwrap();
    child.wait().unwrap();
    assert!(waiter.await.unwrap().is_some());
}
