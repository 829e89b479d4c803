//! Tests for Lakelet's plugins to run. It is only ever a dev-dependency.

pub mod contract;
