//! The named functions of Lakelet's SQL: DataFusion's and some of Spark's, changed where they give
//! an answer that none of Trino, Spark and DuckDB gives.
//!
//! Each family lists its functions as [`scalar::Scalar`]s, which take the place of those with the
//! same names. What is not listed is DataFusion's own.

mod aggregates;
mod arrays;
pub(crate) mod calendar;
mod call;
pub(crate) mod date_formatting;
pub(crate) mod date_parsing;
pub(crate) mod date_patterns;
mod dates;
mod distinct;
mod floats;
mod frames;
mod maps;
mod now;
mod numbers;
mod parameters;
mod percentiles;
mod regexes;
mod rounding;
mod scalar;
mod series;
mod sliding;
mod spark;
mod text;
mod urls;
mod windows;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};

pub use self::frames::aggregate_each_frame;
pub(crate) use self::rounding::keeping_scale;
pub use self::windows::shift_direction;

/// The builder must already have DataFusion's functions.
pub fn install(builder: &mut SessionStateBuilder) {
    let families = [
        arrays::functions(),
        date_formatting::functions(),
        dates::functions(),
        floats::functions(),
        maps::functions(),
        numbers::functions(),
        rounding::functions(),
        series::functions(),
        spark::functions(),
        text::functions(),
    ];
    let parsers = [
        date_parsing::functions(),
        regexes::functions(),
        urls::functions(),
    ];
    let slow = parsers.into_iter().flatten().map(scalar::Scalar::slow);
    let ours = families.into_iter().flatten().chain(slow);
    let scalars = builder.scalar_functions().get_or_insert_default();
    scalars.extend(spark::unchanged());
    let ours = ours.map(ScalarUDF::new_from_impl).chain(now::functions());
    replace(scalars, ours, ScalarUDF::name);
    let aggregates = builder.aggregate_functions().get_or_insert_default();
    replace(aggregates, aggregates::functions(), AggregateUDF::name);
    let windows = builder.window_functions().get_or_insert_default();
    replace(windows, windows::functions(), WindowUDF::name);
    let tables = builder.table_functions().get_or_insert_default();
    tables
        .extend(series::table_functions().map(|table| (table.name().to_owned(), Arc::new(table))));
}

/// Removes the old functions, since a copy of a session registers names and aliases in any order.
fn replace<F>(
    functions: &mut Vec<Arc<F>>,
    ours: impl IntoIterator<Item = F>,
    name: fn(&F) -> &str,
) {
    let ours: Vec<_> = ours.into_iter().collect();
    let replaced: HashSet<_> = ours.iter().map(name).collect();
    functions.retain(|old| !replaced.contains(name(old)));
    functions.extend(ours.into_iter().map(Arc::new));
}

#[cfg(test)]
mod tests {
    use datafusion::execution::SessionState;

    use super::*;

    fn state() -> SessionState {
        let mut builder = SessionStateBuilder::new().with_default_features();
        install(&mut builder);
        builder.build()
    }

    #[test]
    fn no_name_is_lost() {
        let before = SessionStateBuilder::new().with_default_features().build();
        let after = state();
        for name in before.scalar_functions().keys() {
            assert!(after.scalar_functions().contains_key(name), "{name}");
        }
        for name in before.aggregate_functions().keys() {
            assert!(after.aggregate_functions().contains_key(name), "{name}");
        }
    }

    #[test]
    fn a_copy_of_a_session_has_the_same_function_under_each_name() {
        let one = state();
        let other = SessionStateBuilder::new_from_existing(state()).build();
        assert!(one.scalar_functions() == other.scalar_functions());
        for function in one.scalar_functions().values() {
            for alias in function.aliases() {
                assert!(one.scalar_functions()[alias] == *function, "{alias}");
            }
        }
    }
}
