//! The functions of the other dialects. Each family has a table, with an entry for each form of a function.

mod aggregates;
mod arrays;
mod bits;
mod bytes;
mod call;
mod choices;
mod collected;
mod date_formats;
mod date_parts;
mod dates;
mod definition;
mod generators;
mod hashes;
mod json;
mod lambdas;
mod like;
mod maps;
mod math;
mod number_formats;
mod parameters;
mod regexes;
mod rounding;
mod row;
mod structs;
mod text;
mod text_parts;
mod urls;
mod windows;
mod zones;

/// What every table is written with.
mod prelude {
    pub(super) use datafusion::arrow::datatypes::DataType;
    pub(super) use lakelet_core::{Error, Result};

    pub(super) use super::call::Call;
    pub(super) use super::definition::Gives::*;
    pub(super) use super::definition::*;
    pub(super) use super::row::{Row, ok};
    pub(super) use crate::foreign::datum::Datum;
    pub(super) use crate::foreign::rules::Dialect;
    pub(super) use crate::foreign::untranslatable;
    pub(super) use crate::foreign::value::*;
}

use std::collections::HashMap;
use std::sync::LazyLock;

pub(super) use self::call::Site;
use self::definition::Function;
use super::rules::Dialect;
use crate::planner::Role;

const FAMILIES: [&[Function]; 25] = [
    aggregates::FUNCTIONS,
    arrays::FUNCTIONS,
    bits::FUNCTIONS,
    bytes::FUNCTIONS,
    choices::FUNCTIONS,
    collected::FUNCTIONS,
    date_formats::FUNCTIONS,
    date_parts::FUNCTIONS,
    dates::FUNCTIONS,
    generators::FUNCTIONS,
    hashes::FUNCTIONS,
    json::FUNCTIONS,
    lambdas::FUNCTIONS,
    like::FUNCTIONS,
    maps::FUNCTIONS,
    math::FUNCTIONS,
    number_formats::FUNCTIONS,
    regexes::FUNCTIONS,
    rounding::FUNCTIONS,
    structs::FUNCTIONS,
    text::FUNCTIONS,
    text_parts::FUNCTIONS,
    urls::FUNCTIONS,
    windows::FUNCTIONS,
    zones::FUNCTIONS,
];

static BY_NAME: LazyLock<HashMap<&str, Vec<&Function>>> = LazyLock::new(|| {
    let mut index = HashMap::<_, Vec<_>>::new();
    for function in FAMILIES.into_iter().flatten() {
        function
            .names()
            .for_each(|name| index.entry(name).or_default().push(function));
    }
    index
});

/// In the order of their tables.
fn forms(dialect: Dialect, name: &str) -> impl Iterator<Item = &'static Function> + Clone + use<> {
    let named = BY_NAME.get(name).map_or(&[][..], Vec::as_slice);
    named
        .iter()
        .copied()
        .filter(move |function| function.dialects.contains(&dialect))
}

pub(super) fn role(dialect: Dialect, name: &str) -> Option<Role> {
    forms(dialect, name).next().map(Function::role)
}

/// One form of a function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    /// In lower case.
    pub name: String,
    /// `scalar`, `aggregate`, `window` or `table`.
    pub kind: &'static str,
    /// Such as `text, [integer]`.
    pub arguments: String,
}

/// Those that a query can call by name, in no order.
pub fn list_functions(dialect: Dialect) -> Vec<Listed> {
    let functions = FAMILIES
        .into_iter()
        .flatten()
        .filter(|function| function.dialects.contains(&dialect));
    let listed = functions.flat_map(|function| {
        let callable = function
            .names()
            .filter(|name| name.starts_with(char::is_lowercase));
        callable.map(|name| Listed {
            name: name.to_owned(),
            kind: match function.role() {
                Role::Scalar => "scalar",
                Role::Aggregate => "aggregate",
                Role::Window => "window",
                Role::Generator => "table",
            },
            arguments: parameters::described(function.takes),
        })
    });
    listed.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_parameter_is_known() {
        for function in FAMILIES.into_iter().flatten() {
            let unknown = Vec::from_iter(
                parameters::words(function.takes).filter(|word| !parameters::is_known(word)),
            );
            assert_eq!(unknown, [""; 0], "{:?}", Vec::from_iter(function.names()));
        }
    }
}
