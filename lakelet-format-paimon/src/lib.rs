//! Reads and writes Apache Paimon tables.
//!
//! Linking this crate registers the table format `paimon`. A query passes through its modules in
//! this order: `format` claims the record, `branch` lists the schemas and snapshots, `travel` picks
//! a `version`, whose files the `paimon` library groups into splits, and `scan` reads those.
//!
//! Files that need no merging are read by Lakelet's shared scan, and the others by the library. The
//! library touches no storage itself: `io` hands it every file, checked and cached.
//!
//! `creation` makes new tables, and `write` adds snapshots.

mod branch;
mod creation;
mod error;
mod format;
mod io;
mod manifest;
mod metadata_tables;
mod options;
mod own_files;
mod record;
mod scan;
mod schema;
mod snapshot;
mod table;
mod travel;
mod values;
mod version;
mod write;

use lakelet_core::plugin::FormatPlugin;

lakelet_core::register!(FormatPlugin::new("paimon", &format::PaimonFormat));

/// How many small files are fetched at a time.
const CONCURRENT_READS: usize = 16;
