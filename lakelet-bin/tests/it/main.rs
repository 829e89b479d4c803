//! The one integration binary, so that DataFusion is linked once.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

// Links the plugins.
use lakelet as _;

mod cli;
mod cli_bad_input;
mod cli_formats;
mod cli_output;
mod cli_scripts;
mod contract;
mod delta;
mod detection;
mod estate;
#[cfg(all(feature = "avro", feature = "orc"))]
mod file_readers;
mod files_by_path;
#[cfg(feature = "glue")]
mod glue;
mod growth;
mod hive;
#[cfg(feature = "hms")]
mod hms;
mod iceberg;
mod joins;
mod lake;
mod large_inputs;
mod library;
mod limits;
mod memory;
mod odd_files;
mod paimon;
mod paimon_catalog;
mod pruning;
#[cfg(feature = "hms")]
mod real_hms;
#[cfg(feature = "rest")]
mod real_rest;
mod redaction;
mod released;
mod s3;
mod saved_files;
mod scan;
#[cfg(all(feature = "server", unix))]
mod server;
mod slt;
mod statements;
mod upkeep;
mod views;
mod write;
