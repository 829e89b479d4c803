//! Where managed tables go, and which files go with them.

pub(crate) mod deletion;
pub(crate) mod ownership;
pub(crate) mod placement;
