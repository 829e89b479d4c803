//! Time travel by the ids and times that a fixture happens to have. See slt/iceberg/time_travel.slt.

use super::{edit_metadata, lake_with};

const HISTORY: [&str; 5] = ["[1, 2]", "[1, 2, 9]", "[1, 2]", "[2]", "[2, 3]"];

fn ids_as_of(clause: &str) -> String {
    format!("SELECT array_agg(id ORDER BY id) FROM t FOR {clause}")
}

#[tokio::test]
async fn each_version_in_the_history_is_read_by_its_id() {
    let lake = lake_with("history").await;
    let mut read = Vec::new();
    for id in lake
        .rows("SELECT version FROM `t$history` ORDER BY committed_at")
        .await
    {
        read.extend(lake.rows(&ids_as_of(&format!("VERSION AS OF {id}"))).await);
    }
    assert_eq!(read, HISTORY);
}

#[tokio::test]
async fn a_time_gives_the_snapshot_that_was_current_then_also_after_a_rollback() {
    let lake = lake_with("history").await;
    for (offset, first) in [("0", 0), ("1", 1)] {
        let times = format!(
            "SELECT committed_at - INTERVAL '{offset} microsecond' FROM `t$history` ORDER BY 1 OFFSET {first}"
        );
        let mut read = Vec::new();
        for time in lake.rows(&times).await {
            read.extend(
                lake.rows(&ids_as_of(&format!("TIMESTAMP AS OF '{time}'")))
                    .await,
            );
        }
        assert_eq!(read, HISTORY[..HISTORY.len() - first]);
    }
}

#[tokio::test]
async fn a_time_whose_snapshot_has_expired_gives_no_other() {
    let lake = lake_with("history").await;
    let mut time = 0;
    edit_metadata(&lake, |json| {
        let entry = &mut json["snapshot-log"][1];
        entry["snapshot-id"] = 42.into();
        time = entry["timestamp-ms"].as_i64().unwrap();
    });
    let time = lake
        .rows(&format!("SELECT to_timestamp_millis({time})"))
        .await;
    let error = lake
        .error(&ids_as_of(&format!("TIMESTAMP AS OF '{}'", time[0])))
        .await;
    assert!(
        error.contains("snapshot 42 does not exist, or has expired"),
        "{error}"
    );
}
