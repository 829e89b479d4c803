//! What SQL means: in Lakelet's own dialect, and in those of Hive, Spark and Trino.
//!
//! [`grammar`] parses a query, and [`planner`] turns its tree into a typed DataFusion plan, from the
//! [`functions`] here and core's operators. [`view`] does both for a stored view, by its writer's rules.
//!
//! This crate knows no catalog and no session. It is handed the tables that a query names.

pub mod conditions;
pub mod functions;
pub mod grammar;
pub mod lazy;
pub mod once;
pub mod planner;
pub mod simplify;
pub mod view;
