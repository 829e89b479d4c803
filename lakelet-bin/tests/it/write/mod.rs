//! Writes, in what SQL alone cannot show: rivals, signals, limits and records.

mod definitions;
mod files;
#[cfg(unix)]
mod interruptions;
mod rivals;

/// One value of `format` for each plugin.
pub const FORMATS: [&str; 4] = ["parquet", "iceberg", "delta", "paimon"];
