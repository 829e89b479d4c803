//! The engine of Lakelet, and the traits that its plugins implement.
//!
//! To run SQL, build an [`Engine`] from a [`Config`] and open a [`Session`]. To add a catalog type or
//! a table format, implement [`metastore::Metastore`] or [`format::TableFormat`] and register it as
//! [`plugin`] shows. This crate names no plugin: alone, it has no catalog and reads no table.
//!
//! A query passes through the modules in one direction: `sql` parses it, `catalog` fetches the
//! records that it names, `planner` types it, [`mod@format`] opens them and plans files, [`scan`] reads those, and
//! [`storage`] fetches their bytes. An insert goes on through [`mod@write`].

mod catalog;
mod conditions;
pub mod config;
mod error;
mod expressions;
pub mod format;
mod functions;
#[doc(hidden)]
pub mod hosting;
pub mod metastore;
mod operators;
mod optimizer;
mod planner;
pub mod plugin;
pub mod redaction;
pub mod scan;
mod session;
mod settings;
mod sql;
pub mod storage;
pub mod types;
mod upstream;
pub mod write;

/// Registers a [`plugin::MetastorePlugin`] or a [`plugin::FormatPlugin`].
pub use inventory::submit as register;

pub use self::config::Config;
pub use self::error::{Context, Error, ErrorKind, Result, without_panic};
pub use self::session::{Engine, Rows, Session};
pub use self::sql::{Statements, split_statements};

/// The settings that make a property test repeatable, for Lakelet's own crates.
#[doc(hidden)]
#[macro_export]
macro_rules! seeded {
    () => {
        proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        }
    };
}
