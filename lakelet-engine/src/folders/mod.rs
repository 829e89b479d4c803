//! Where managed tables go, and which files go with them or with their old versions.

pub(crate) mod deletion;
pub(crate) mod garbage;
pub(crate) mod neighbours;
pub(crate) mod ownership;
pub(crate) mod placement;
