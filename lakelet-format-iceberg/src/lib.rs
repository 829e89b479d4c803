//! Reads and writes Apache Iceberg tables of format versions 1 to 3.
//!
//! Linking this crate registers the table format `iceberg`. It only plans: core's shared scan reads
//! the files. A query passes through the modules in this order:
//!
//! 1. `format` claims a record, and `metadata` loads the file that the record points to.
//! 2. `operations` picks a snapshot, and `schema` turns that snapshot's columns into Arrow's.
//! 3. `planner` walks the `manifest`s, skips by `partition`, and gives each file its `deletes`.
//!
//! `creation` makes new tables, `write` adds snapshots and alters definitions, and `upkeep` serves OPTIMIZE,
//! VACUUM and their kin.
//!
//! The metadata file and the manifests are decoded here, not by the `iceberg` crate. That crate
//! refuses whole tables that the specification allows (a geometry column, an unknown transform, a
//! snapshot with no manifest list), loses the tags of version 1 tables, and keeps six hash maps for
//! each data file. It supplies the transforms, and under `lakelet.scan.reader = 'library'` it does
//! all of the reading, which makes it an independent second opinion.

mod avro;
mod creation;
mod deletes;
mod expiry;
mod file_size;
mod format;
mod library;
mod lineage;
mod literal;
mod manifest;
mod metadata;
mod metadata_tables;
mod operations;
mod own_files;
mod partition;
mod partition_spec;
mod paths;
mod planner;
mod registration;
mod schema;
mod table;
mod types;
mod upkeep;
mod write;

lakelet_core::register!(lakelet_core::plugin::FormatPlugin::new(
    "iceberg",
    &format::IcebergFormat
));
