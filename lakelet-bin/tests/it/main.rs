//! The one integration binary, so that DataFusion is linked once.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

// Links the plugins.
use lakelet as _;

#[cfg(feature = "hms")]
mod hms;
mod file_readers;
mod lake;
mod pruning;
#[cfg(feature = "hms")]
mod real_hms;
mod scan;
mod slt;
