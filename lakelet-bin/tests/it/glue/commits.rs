//! Commits on Glue, which has no locks.

use futures::future::join_all;

use super::double::{Double, Fault};
use super::lake_on;
use crate::lake::Lake;
use crate::write::FORMATS;

const CREATE: &str = "CREATE TABLE t (id INT) WITH (format = 'iceberg', location = '${SCRATCH}/t')";

async fn start() -> (Double, Lake) {
    let double = Double::start();
    let lake = lake_on(&double).await;
    lake.rows(CREATE).await;
    (double, lake)
}

fn metadata_files(lake: &Lake) -> usize {
    lake.files("t")
        .iter()
        .filter(|file| file.ends_with(".metadata.json"))
        .count()
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_load_one_version_all_land() {
    let (_double, lake) = start().await;
    join_all((1..=6).map(async |id| lake.rows(&format!("INSERT INTO t VALUES ({id})")).await))
        .await;
    assert_eq!(lake.rows("SELECT count(*), sum(id) FROM t").await, ["6 21"]);
    assert_eq!(metadata_files(&lake), 7);
}

#[tokio::test]
async fn a_stale_version_id_is_a_conflict_and_the_commit_is_tried_again() {
    let (double, lake) = start().await;
    let touch = Fault::Race(|catalog| {
        let table = catalog.table("db", "t").unwrap();
        table.replace(table.record.clone());
    });
    double.fail("UpdateTable", 1, touch);
    lake.rows("INSERT INTO t VALUES (1)").await;
    assert_eq!(double.bodies("UpdateTable").len(), 2);
    assert_eq!(lake.rows("SELECT * FROM t").await, ["1"]);
    assert_eq!(metadata_files(&lake), 2);
}

#[tokio::test]
async fn a_commit_that_was_applied_is_found_whatever_the_answer_was() {
    for fault in [Fault::LostAnswer, Fault::Repeated] {
        let (double, lake) = start().await;
        double.fail("UpdateTable", 1, fault);
        lake.rows("INSERT INTO t VALUES (1)").await;
        assert_eq!(lake.rows("SELECT * FROM t").await, ["1"]);
    }
}

#[tokio::test]
async fn only_a_commit_that_certainly_failed_has_its_files_deleted() {
    let (double, lake) = start().await;
    double.fail(
        "UpdateTable",
        1,
        Fault::Exception(400, "AccessDeniedException", ""),
    );
    lake.error("INSERT INTO t VALUES (1)").await;
    assert_eq!(lake.files("t").len(), 1);

    double.fail(
        "UpdateTable",
        1,
        Fault::Exception(500, "InternalFailure", ""),
    );
    let error = lake.error("INSERT INTO t VALUES (1)").await;
    assert!(
        error.contains("it is not known whether the commit took effect"),
        "{error}"
    );
    assert_eq!(metadata_files(&lake), 2);
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["0"]);
}

#[tokio::test]
async fn a_create_is_whole_or_absent_whatever_becomes_of_its_requests() {
    for format in FORMATS {
        let double = Double::start();
        let lake = lake_on(&double).await;
        let create = format!(
            "CREATE TABLE t PARTITIONED BY (p) WITH (format = '{format}') AS SELECT 1 AS id, 2 AS p"
        );
        assert!(lake.error(&create).await.contains("WAREHOUSE_LOCATION"));
        lake.rows("SET hive.metastore.warehouse.dir = '${SCRATCH}/w'")
            .await;

        let denied = Fault::Exception(400, "AccessDeniedException", "");
        let last_step = (format == "parquet").then_some("BatchCreatePartition");
        for operation in last_step.into_iter().chain(["CreateTable"]) {
            double.fail(operation, 1, denied.clone());
            lake.error(&create).await;
            assert_eq!(
                (lake.rows("SHOW TABLES").await, lake.files("w")),
                (vec![], vec![]),
                "{format}"
            );
        }
        double.fail("CreateTable", 1, Fault::LostAnswer);
        lake.rows(&create).await;
        assert_eq!(lake.rows("SELECT * FROM t").await, ["1 2"]);
    }
}
