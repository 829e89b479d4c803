//! Grouping, joins, sorting and windows on arrays, where DataFusion's own are slow. They know no plan, and never spill.
//!
//! | Module | Does |
//! |---|---|
//! | [`groups`] | Numbers the distinct keys of rows, by way of [`packed`], [`texts`] and [`slots`] |
//! | [`totals`] | Keeps the aggregates of those groups |
//! | [`matches`](mod@matches) | Finds the built rows of a join by a whole number |
//! | [`order`] | Sorts rows by their [`codes`], which are integers |
//! | [`windows`] | Computes a window function for many partitions at once |

mod codes;
mod groups;
mod matches;
mod order;
mod packed;
mod slots;
#[cfg(test)]
mod tests;
mod texts;
mod totals;
mod windows;

pub(crate) use self::codes::{has_images, images};
pub(crate) use self::groups::Groups;
pub(crate) use self::matches::{Link, Matches};
pub(crate) use self::order::sorted;
pub(crate) use self::totals::{Arguments, Totals};
pub(crate) use self::windows::{Ranking, WindowKernel, ranking_of};

/// The kernels number rows and groups in 32 bits.
pub(crate) const MOST_ROWS: usize = 1 << 30;
