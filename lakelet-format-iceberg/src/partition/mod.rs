//! How a table's rows are grouped into partitions, and which partitions a query can skip.

mod filter;
mod name;
mod transform;

pub(crate) use self::filter::PartitionFilter;
pub(crate) use self::name::PartitionNamer;
pub(crate) use self::transform::{periods_since_1970, result_type};
