//! OPTIMIZE, VACUUM and CONVERT, in what SQL alone cannot show: rivals, old files and other writers' tables.

mod compaction;
mod conversion;
mod rivals;
mod vacuum;

use crate::lake::Lake;

const FORCED: &str = "VACUUM t RETAIN 0 HOURS FORCE";

async fn all_rows(lake: &Lake) -> Vec<String> {
    let mut rows = lake.rows("SELECT * FROM t").await;
    rows.sort();
    rows
}

/// The counts in the one row of an OPTIMIZE or a VACUUM.
async fn counts(lake: &Lake, statement: &str) -> Vec<u64> {
    lake.rows(statement).await[0]
        .split(' ')
        .flat_map(str::parse)
        .collect()
}
