//! The one integration binary, so that DataFusion is linked once.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

// Links the plugins.
use lakelet as _;

mod lake;
mod pruning;
mod scan;
mod slt;
