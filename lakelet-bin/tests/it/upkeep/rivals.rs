//! Another writer acts in the middle of an OPTIMIZE or a VACUUM.

use std::sync::Mutex;

use super::{FORCED, all_rows};
use crate::lake::Lake;
use crate::s3::double::{LIKE_OSS, Request, S3};
use crate::s3::{lake_on_s3, secret};
use crate::slt::MODES;

/// The table `t`, with three files in a store. The rival's statement runs at the first request that is its cue.
async fn lake_with_rival(table: &str, cue: fn(&Request) -> bool, rival: &'static str) -> Lake {
    let (lake, s3) = lake_on_s3().await;
    lake.write(&format!("s3/{LIKE_OSS}/_"), "");
    lake.rows(&format!(
        "CREATE TABLE t {table}, location = 'oss://{LIKE_OSS}/t');
         INSERT INTO t VALUES (1, 0), (2, 0); INSERT INTO t VALUES (3, 0); INSERT INTO t VALUES (4, 0)"
    ))
    .await;
    let theirs = lake.engine.session().unwrap();
    theirs
        .execute(&secret("theirs", &S3::serve(lake.path("s3")), ""))
        .await
        .unwrap();
    let (runtime, rival) = (tokio::runtime::Handle::current(), Mutex::new(Some(rival)));
    s3.fail(move |request, _| {
        if let Some(statement) = rival.lock().unwrap().take_if(|_| cue(request)) {
            runtime.block_on(theirs.execute(statement)).unwrap();
        }
        None
    });
    lake
}

fn writes_rows(request: &Request) -> bool {
    request.method == "PUT" && request.path.contains("_opt")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compaction_keeps_what_a_rival_does() {
    let plain = MODES.map(|(_, options)| format!("(id INT, n INT) WITH ({options}"));
    let keyed = [
        "bucket = 1",
        "bucket = -1",
        "bucket = 1, 'deletion-vectors.enabled' = 'true'",
    ];
    let keyed = keyed
        .map(|options| format!("(id INT PRIMARY KEY, n INT) WITH (format = 'paimon', {options}"));
    for table in plain.iter().chain(&keyed) {
        for (rival, rows) in [
            (
                "INSERT INTO t VALUES (5, 0)",
                &["1 0", "2 0", "3 0", "4 0", "5 0"][..],
            ),
            ("DELETE FROM t WHERE id = 2", &["1 0", "3 0", "4 0"]),
            (
                "UPDATE t SET n = 9 WHERE id IN (1, 4)",
                &["1 9", "2 0", "3 0", "4 9"],
            ),
            ("TRUNCATE t", &[]),
            ("OPTIMIZE t", &["1 0", "2 0", "3 0", "4 0"]),
        ] {
            let lake = lake_with_rival(table, writes_rows, rival).await;
            let report = lake.rows("OPTIMIZE t").await.remove(0);
            assert_eq!(all_rows(&lake).await, rows, "{table}: {rival}");
            // An append does not make it start again.
            if rival.starts_with("INSERT") && !table.contains("'deletion-vectors") {
                assert!(report.starts_with("t 1 3 "), "{table}: {report}");
            }
            lake.rows(&format!("OPTIMIZE t; {FORCED}")).await;
            assert_eq!(all_rows(&lake).await, rows, "{table}: {rival}");
        }
    }
}
