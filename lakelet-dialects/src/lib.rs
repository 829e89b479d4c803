//! What SQL means: in Lakelet's own dialect, and in those of Hive, Spark and Trino.
//!
//! [`grammar`] parses a query, and [`planner`] turns its tree into a typed DataFusion plan, from the
//! [`functions`] here and core's operators. [`foreign`] has the other engines' grammar and meaning, for
//! the same planner, and [`view`] applies them to a stored view.
//!
//! This crate knows no catalog and no session. It is handed the tables that a query names.

pub mod conditions;
pub mod foreign;
pub mod functions;
pub mod grammar;
pub mod lazy;
pub mod once;
pub mod planner;
mod repeated_texts;
pub mod simplify;
pub mod view;
