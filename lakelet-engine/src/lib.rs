//! The engine of Lakelet: its sessions, catalogs, statements and optimizer.
//!
//! Build an [`Engine`] from a [`Config`], and open a [`Session`]. This crate names no plugin: alone, it
//! has no catalog and reads no table. The crate `lakelet` links them.
//!
//! [`browse`], [`editing`] and [`cluster`] are for programs that host an engine, such as a server or a shell.

mod bounded;
pub mod browse;
mod catalog;
pub mod cluster;
pub mod config;
pub mod editing;
mod engine;
mod files;
mod folders;
mod kernels;
mod optimizer;
mod rows;
mod scope;
mod session;
mod sql;
mod upstream;
mod write;

pub use self::config::Config;
pub use self::engine::Engine;
pub use self::rows::Rows;
pub use self::session::{Call, HealthCheck, Session};
pub use self::sql::{
    Description, MAX_STATEMENT_BYTES, Statements, check_syntax, message_without_values, quoted,
    split_statements, without_values,
};
