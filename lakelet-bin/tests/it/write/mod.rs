//! Writes, in what SQL alone cannot show: rivals, signals, limits and records.

mod changes;
#[cfg(unix)]
mod creations;
mod definitions;
mod drops;
mod files;
mod hive_commits;
#[cfg(unix)]
mod interruptions;
mod rivals;
mod writable;

/// One value of `format` for each plugin.
pub const FORMATS: [&str; 4] = ["parquet", "iceberg", "delta", "paimon"];
