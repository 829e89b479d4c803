//! Tests against real Iceberg REST catalogs, which `cargo xtask interop` starts. `LAKELET_TEST_REST` has the
//! lines of TOML that reach one.

use crate::contract::check_one_format_catalog;
use crate::lake::Lake;
use crate::slt::{Choice, run_chosen};

const FILES_ANYWHERE: [&str; 10] = [
    "changes/delete",
    "changes/merge",
    "changes/update",
    "changes/alter",
    "write/overwrite",
    "write/partitions",
    "write/types",
    "upkeep/optimize",
    "upkeep/restore",
    "upkeep/table_changes",
];
/// These need a local folder, or deletion vectors, whose files SeaweedFS refuses.
const OTHER_FILES: [&str; 8] = [
    "changes/iceberg",
    "iceberg/writing",
    "write/insert",
    "write/bad_values",
    "write/replaced",
    "upkeep/iceberg",
    "upkeep/references",
    "upkeep/vacuum",
];

fn options(warehouse: &str) -> String {
    let login = std::env::var("LAKELET_TEST_REST").expect("LAKELET_TEST_REST is not set");
    format!("type = 'iceberg_rest'\nwarehouse = '{warehouse}'\n{login}")
}

mod on_java {
    use super::*;

    /// Each warehouse is a catalog of its own there.
    const WAREHOUSE: &str = "${SCRATCH}/home/warehouse";

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs a REST catalog"]
    async fn keeps_the_contract() {
        check_one_format_catalog(&options(WAREHOUSE)).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs a REST catalog"]
    async fn runs_the_sql_files() {
        let files = &[&FILES_ANYWHERE[..], &OTHER_FILES].concat();
        let choice = Choice {
            files,
            format: "iceberg",
            catalog: "rest",
        };
        run_chosen(choice, "CREATE SCHEMA default", async || {
            Lake::in_catalog(&options(WAREHOUSE))
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a REST catalog"]
async fn on_seaweed() {
    const WAREHOUSE: &str = "s3://warehouse";
    check_one_format_catalog(&options(WAREHOUSE)).await;
    let choice = Choice {
        files: &FILES_ANYWHERE,
        format: "iceberg_2",
        catalog: "seaweed",
    };
    let emptied = async || {
        let lake = Lake::in_catalog(&options(WAREHOUSE));
        lake.rows("CREATE SCHEMA IF NOT EXISTS default").await;
        for table in lake.rows("SHOW TABLES").await {
            lake.rows(&format!("DROP TABLE `{table}` PURGE")).await;
        }
        lake
    };
    run_chosen(choice, "", emptied).await;
}
