//! The traits that Lakelet's plugins implement, and all that they share.
//!
//! To add a catalog type or a table format, implement [`metastore::Metastore`] or
//! [`format::TableFormat`], and register it as [`plugin`] shows. A format lists files, which [`scan`]
//! reads, and commits the files that [`mod@write`] has filled. Every byte goes through [`storage`].
//!
//! This crate knows no SQL, no session and no plugin. To run SQL, see the crate `lakelet`.

pub mod arrays;
pub mod avro;
pub mod cancellation;
mod codec;
pub mod config;
pub mod context;
pub mod date_pattern;
mod error;
pub mod expressions;
pub mod format;
pub mod memory;
pub mod metastore;
pub mod network;
pub mod operators;
pub mod plugin;
pub mod redaction;
pub mod retry;
pub mod scan;
pub mod storage;
pub mod types;
pub mod write;

/// Registers a [`plugin::MetastorePlugin`] or a [`plugin::FormatPlugin`].
pub use inventory::submit as register;

pub use self::error::{Context, Error, ErrorKind, Place, Result, without_panic};
