//! Paimon's file-system catalog. The interop suite shares one with Java Paimon.

use crate::contract::check_one_format_catalog;
use crate::lake::Lake;
use crate::slt::{Choice, run_chosen};

const OPTIONS: &str = "type = 'paimon'\nuri = '${SCRATCH}/home/warehouse'";

#[tokio::test(flavor = "multi_thread")]
async fn keeps_the_contract() {
    check_one_format_catalog(OPTIONS).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_the_sql_files() {
    let files = &[
        "changes/merge",
        "changes/paimon_keys",
        "write/insert",
        "write/overwrite",
        "upkeep/optimize",
    ];
    let choice = Choice {
        files,
        format: "paimon",
        catalog: "folders",
    };
    run_chosen(choice, "CREATE SCHEMA default", async || {
        Lake::in_catalog(OPTIONS)
    })
    .await;
}
