//! What a form takes, as words such as `text integer?`. `?` marks one that may be left out, and `*` any number of them.
//!
//! An argument is converted to its parameter. A `time` is a wall clock's, and a `timestamp` keeps its zone. All that are
//! `alike` get one type. An `element` or a `key` shares its type with those of the first argument.

use datafusion::arrow::datatypes::DataType;
use lakelet_core::Result;

use crate::foreign::operators::{convert, unify, wall_clock};
use crate::foreign::rules::Rules;
use crate::foreign::value::{INTERVAL, JSON, Kind, TIMESTAMP, Value, list_of, map_type, part_type};

pub(super) fn words(takes: &str) -> impl Iterator<Item = &str> {
    takes
        .split_whitespace()
        .map(|word| word.trim_end_matches(['?', '*']))
}

pub(super) fn described(takes: &str) -> String {
    let words = takes.split_whitespace().map(|word| {
        match (word.strip_suffix('?'), word.strip_suffix('*')) {
            (Some(word), _) => format!("[{word}]"),
            (_, Some(word)) => format!("[{word}, ...]"),
            _ => word.to_owned(),
        }
    });
    Vec::from_iter(words).join(", ")
}

#[cfg(test)]
pub(super) fn is_known(word: &str) -> bool {
    word == "lambda" || wanted(word, &DataType::Null, Strictness::Exact).is_some()
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Strictness {
    Exact,
    /// Where no value is lost.
    Widening,
    /// As Hive and Spark go between text and other types.
    Loose,
}

/// The arguments as the form takes them, if it does.
pub(super) fn fit(
    rules: Rules,
    name: &str,
    takes: &str,
    given: &[Value],
    strictness: Strictness,
) -> Option<Result<Vec<Value>>> {
    let mut parameters = Vec::from_iter(
        takes
            .split_whitespace()
            .filter(|word| !word.starts_with("lambda")),
    );
    if let Some(repeated) = parameters.pop_if(|word| word.ends_with('*')) {
        parameters.resize(given.len().max(parameters.len()), repeated);
    }
    if given.len() > parameters.len()
        || parameters[given.len()..]
            .iter()
            .any(|word| !word.ends_with('?'))
    {
        return None;
    }
    let words = Vec::from_iter(parameters.iter().flat_map(|word| words(word)));
    let types = given
        .iter()
        .zip(&words)
        .map(|(value, word)| wanted(word, &value.data_type, strictness));
    let types = types.collect::<Option<Vec<_>>>()?;
    let converted = given
        .iter()
        .zip(&words)
        .zip(&types)
        .map(|((value, word), to)| match *word {
            "time" => wall_clock(rules, value),
            _ => convert(rules, value, to),
        });
    Some(
        converted
            .collect::<Result<_>>()
            .and_then(|values| with_shared_types(rules, name, &words, values)),
    )
}

fn wanted(word: &str, given: &DataType, strictness: Strictness) -> Option<DataType> {
    use Kind::*;
    use Strictness::{Exact, Loose, Widening};
    let (needs, to) = match (word, Kind::of(given)) {
        ("any" | "alike" | "element" | "key", _)
        | ("text", Text)
        | ("binary", Binary)
        | ("boolean", Boolean)
        | ("integer", Integer)
        | ("decimal", Decimal)
        | ("number", Integer | Decimal | Float)
        | ("array", Array)
        | ("map", Map)
        | ("struct", Struct) => (Exact, given.clone()),
        ("text", Null) => (Exact, DataType::Utf8),
        ("text", Boolean | Integer | Decimal | Float | Binary | Date | Timestamp) => {
            (Loose, DataType::Utf8)
        }
        ("json", Null) => (Exact, JSON),
        ("json", Text) if *given == JSON => (Exact, JSON),
        ("binary", Null) => (Exact, DataType::Binary),
        ("binary", Text) => (Loose, DataType::Binary),
        ("boolean", Null) => (Exact, DataType::Boolean),
        ("integer", Null) => (Exact, DataType::Int32),
        ("integer", Decimal | Float | Text) => (Loose, DataType::Int64),
        ("decimal", Null) => (Exact, DataType::Decimal128(1, 0)),
        ("decimal", Integer) => (Widening, DataType::Decimal128(20, 0)),
        ("double" | "number", Null) | ("double", Float) => (Exact, DataType::Float64),
        ("double", Integer | Decimal) => (Widening, DataType::Float64),
        ("double" | "number", Text) => (Loose, DataType::Float64),
        ("date", Null | Date) => (Exact, DataType::Date32),
        ("date", Timestamp | Text) => (Loose, DataType::Date32),
        ("timestamp", Timestamp) if let DataType::Timestamp(_, zone) = given => (
            Exact,
            DataType::Timestamp(
                datafusion::arrow::datatypes::TimeUnit::Microsecond,
                zone.clone(),
            ),
        ),
        ("time" | "timestamp", Null | Timestamp) => (Exact, TIMESTAMP),
        ("time" | "timestamp", Date) => (Widening, TIMESTAMP),
        ("time" | "timestamp", Text) => (Loose, TIMESTAMP),
        ("interval", Null | Interval) => (Exact, INTERVAL),
        ("array", Null) => (Exact, list_of(DataType::Null)),
        ("map", Null) => (Exact, map_type(DataType::Utf8, DataType::Null)),
        ("struct", Null) => (Exact, DataType::Null),
        _ => return None,
    };
    (needs <= strictness).then_some(to)
}

fn with_shared_types(
    rules: Rules,
    name: &str,
    words: &[&str],
    mut values: Vec<Value>,
) -> Result<Vec<Value>> {
    for word in ["alike", "element", "key"] {
        let places = Vec::from_iter((0..values.len()).filter(|at| words[*at] == word));
        if places.is_empty() {
            continue;
        }
        let whole = values[0].data_type.clone();
        let mut sharing = Vec::from_iter(places.iter().map(|at| values[*at].clone()));
        sharing.extend(
            (word != "alike")
                .then(|| Value::new(datafusion::logical_expr::ident(""), part_type(&whole, 0))),
        );
        let shared = unify(rules, name, &sharing)?;
        let common = shared[0].data_type.clone();
        places
            .into_iter()
            .zip(shared)
            .for_each(|(at, value)| values[at] = value);
        let is_other = common != part_type(&whole, 0)
            && !(common.is_string() && part_type(&whole, 0).is_string());
        match word {
            "element" if is_other => values[0] = convert(rules, &values[0], &list_of(common))?,
            "key" if is_other => {
                values[0] = convert(rules, &values[0], &map_type(common, part_type(&whole, 1)))?
            }
            _ => {}
        }
    }
    Ok(values)
}
