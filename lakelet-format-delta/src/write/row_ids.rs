//! Row tracking: each new file takes a range of ids above all that the table has given out.

use delta_kernel::Engine;
use lakelet_core::write::WrittenFile;
use lakelet_core::{Error, Result};
use serde_json::{Value, json};

use super::actions::{Add, Domain};
use crate::definition::Protocol;
use crate::engine;
use crate::log::Log;
use crate::snapshot::Snapshot;

const DOMAIN: &str = "delta.rowTracking";
const HIGH_WATER_MARK: &str = "rowIdHighWaterMark";

/// Files need ids as soon as the protocol has the feature, whether or not it is enabled.
pub(super) fn are_given(table: &Snapshot) -> bool {
    Protocol::of(&table.protocol).has("rowTracking") && !table.is_on("delta.rowTrackingSuspended")
}

/// For the version after `latest`. Returns the action that records the new mark.
pub(super) async fn give(
    adds: &mut [Add],
    files: &[WrittenFile],
    log: &Log,
    latest: &Snapshot,
) -> Result<Domain> {
    let table = latest.kernel.clone();
    let find = move |engine: &dyn Engine| table.get_domain_metadata_internal(DOMAIN, engine);
    let mut last = match engine::run(&log.segment(log.latest)?, find).await? {
        None => -1,
        Some(text) => (serde_json::from_str::<Value>(&text)
            .ok()
            .and_then(|domain| domain[HIGH_WATER_MARK].as_i64()))
        .ok_or_else(|| {
            Error::corrupt(format!("its domain `{DOMAIN}` has no `{HIGH_WATER_MARK}`"))
        })?,
    };
    for (add, file) in adds.iter_mut().zip(files) {
        add.constants.base_row_id = Some(last.saturating_add(1));
        add.constants.default_row_commit_version = Some((log.latest + 1).cast_signed());
        last = last.saturating_add_unsigned(file.rows);
    }
    Ok(Domain {
        domain: DOMAIN,
        configuration: json!({HIGH_WATER_MARK: last}).to_string(),
        removed: false,
    })
}
