//! Aggregates that hold all the values of a group, and then work on that array.

use super::aggregates::passes_over_nan;
use super::arrays::histogram;
use super::maps::{first_of_each_key, multimap};
use super::prelude::*;
use crate::foreign::operators::{interval_of_micros, micros_of};
use crate::planner::Clauses;

pub(super) const FUNCTIONS: &[Function] = &[
    aggregate(
        HIVE_SPARK,
        "collect_list, collect_set",
        "any",
        |c, clauses| c.own().aggregate(c.name, &c.args, clauses),
    ),
    aggregate(SPARK, "array_agg", "any", |c, clauses| {
        c.own().aggregate("collect_list", &c.args, clauses)
    }),
    aggregate(TRINO, "array_agg", "any", |c, clauses| {
        c.own().aggregate("array_agg", &c.args, clauses)
    }),
    aggregate(SPARK_TRINO, "listagg", "text text?", joined),
    aggregate(SPARK, "string_agg", "text text?", joined),
    aggregate(
        SPARK,
        "listagg, string_agg",
        "binary binary?",
        |c, clauses| {
            over(c, clauses, 1, DataType::Binary, |r| {
                ok(
                    Some(Vec::from_iter(r.items(0).iter().filter_map(Datum::bytes)))
                        .filter(|parts| !parts.is_empty())
                        .map(|parts| parts.join(r.bytes(1))),
                )
            })
        },
    ),
    aggregate(TRINO, "histogram", "any", |c, clauses| {
        over(
            c,
            clauses,
            1,
            map_type(c.type_of(Same), DataType::Int64),
            |r| Ok(unless_empty(histogram(r.items(0)))),
        )
    }),
    aggregate(TRINO, "map_agg", "any any", |c, clauses| {
        over(
            c,
            clauses,
            2,
            map_type(c.type_of(Same), c.args[1].data_type.clone()),
            |r| Ok(unless_empty(first_of_each_key(with_known(r, 0)))),
        )
    }),
    aggregate(TRINO, "multimap_agg", "any any", |c, clauses| {
        over(
            c,
            clauses,
            2,
            map_type(c.type_of(Same), list_of(c.args[1].data_type.clone())),
            |r| {
                Ok(unless_empty(multimap(&Vec::from_iter(
                    with_known(r, 0).cloned(),
                ))))
            },
        )
    }),
    aggregate(TRINO, "map_union", "map", |c, clauses| {
        over(c, clauses, 1, c.type_of(Same), |r| {
            ok(sorted(r)
                .first()
                .map(|_| first_of_each_key(r.items(0).iter().flat_map(Datum::items))))
        })
    }),
    aggregate(TRINO, "min, max", "any integer", |c, clauses| {
        over(c, clauses, 1, list_of(c.type_of(Same)), |r| {
            Ok(unless_empty(
                in_order(r, sorted(r), |value| value)
                    .take(r.int(1).max(0) as usize)
                    .cloned()
                    .collect(),
            ))
        })
    }),
    aggregate(TRINO, "min_by, max_by", "any any integer", |c, clauses| {
        over(c, clauses, 2, list_of(c.type_of(Same)), |r| {
            Ok(unless_empty(
                by_second(r).take(r.int(1).max(0) as usize).collect(),
            ))
        })
    }),
    aggregate(SPARK_TRINO, "skewness, kurtosis", "double", |c, clauses| {
        over(c, clauses, 1, DataType::Float64, moment)
    }),
    aggregate(SPARK, "mode", "any boolean?", |c, clauses| {
        over(c, clauses, 1, c.type_of(Same), |r| Ok(mode(r, false)))
    }),
    aggregate(SPARK, "MODE", "any boolean", |c, clauses| {
        over(c, clauses, 1, c.type_of(Same), |r| {
            Ok(mode(r, r.flag_or(1, false)))
        })
    }),
    aggregate(SPARK, "median", "any", |c, clauses| {
        percentile(c, clauses, Value::literal(0.5), Place::Between)
    }),
    aggregate(HIVE_SPARK, "percentile", "any any", |c, clauses| {
        percentile(c, clauses, c.arg(1), Place::Between)
    }),
    aggregate(
        SPARK,
        "PERCENTILE_CONT",
        "any double boolean",
        |c, clauses| percentile(c, clauses, c.arg(1), Place::Between),
    ),
    aggregate(
        SPARK,
        "PERCENTILE_DISC",
        "any double boolean",
        |c, clauses| percentile(c, clauses, c.arg(1), Place::FirstToReach),
    ),
    aggregate(
        SPARK,
        "approx_percentile, percentile_approx",
        "any any integer?",
        |c, clauses| percentile(c, clauses, c.arg(1), Place::FirstToReach),
    ),
    aggregate(TRINO, "approx_percentile", "number any", |c, clauses| {
        percentile(c, clauses, c.arg(1), Place::FirstToPass)
    }),
];

/// The body's first argument is an array of the first `width` arguments of each row. The others follow, and must be constant.
fn over(
    call: &Call<'_>,
    clauses: &Clauses,
    width: usize,
    result: DataType,
    body: fn(&Row<'_>) -> Result<Datum>,
) -> Result<Value> {
    (width..call.args.len()).try_for_each(|position| call.constant(position).map(drop))?;
    let value = if width == 1 {
        call.arg(0)
    } else {
        call.apply("ROW", &call.args[..width])?
    };
    let all = call.own().aggregate("array_agg", &[value], clauses)?;
    Ok(call.all_rows("", result, &[&[all], &call.args[width..]].concat(), body))
}

fn joined(call: &Call<'_>, clauses: &Clauses) -> Result<Value> {
    over(call, clauses, 1, DataType::Utf8, |r| {
        ok(
            Some(Vec::from_iter(r.items(0).iter().filter_map(Datum::text)))
                .filter(|parts| !parts.is_empty())
                .map(|parts| parts.join(r.text(1))),
        )
    })
}

pub(super) fn extreme_by(call: &Call<'_>, clauses: &Clauses) -> Result<Value> {
    over(call, clauses, 2, call.type_of(Same), |r| {
        ok(by_second(r).next())
    })
}

fn unless_empty(list: Datum) -> Datum {
    if list.items().is_empty() {
        Datum::Null
    } else {
        list
    }
}

fn with_known<'r>(row: &'r Row<'_>, field: usize) -> impl Iterator<Item = &'r Datum> {
    row.items(0)
        .iter()
        .filter(move |pair| !pair.item(field).is_null())
}

/// Without NULLs.
fn sorted<'r>(row: &'r Row<'_>) -> Vec<&'r Datum> {
    let mut values = Vec::from_iter(row.items(0).iter().filter(|value| !value.is_null()));
    values.sort();
    values
}

fn in_order<T>(
    row: &Row<'_>,
    mut ascending: Vec<T>,
    key: fn(&T) -> &Datum,
) -> std::vec::IntoIter<T> {
    if row.name.starts_with("max") {
        ascending.reverse();
    }
    if passes_over_nan(row.rules, row.name) {
        ascending.sort_by_key(|item| key(item).double().is_some_and(f64::is_nan));
    }
    ascending.into_iter()
}

fn by_second(row: &Row<'_>) -> impl Iterator<Item = Datum> {
    let mut pairs = Vec::from_iter(with_known(row, 1));
    pairs.sort_by_key(|pair| pair.item(1));
    in_order(row, pairs, |pair| pair.item(1)).map(|pair| pair.item(0).clone())
}

/// Among equally frequent values, the least or the greatest.
fn mode(row: &Row<'_>, takes_greatest: bool) -> Datum {
    let values = sorted(row);
    let mut runs = Vec::from_iter(values.chunk_by(|one, other| one == other));
    if !takes_greatest {
        runs.reverse();
    }
    runs.into_iter()
        .max_by_key(|run| run.len())
        .map(|run| run[0].clone())
        .into()
}

/// Spark's are of the population. Trino's kurtosis is of a sample.
fn moment(row: &Row<'_>) -> Result<Datum> {
    let values = Vec::from_iter(row.items(0).iter().filter_map(Datum::double));
    let n = values.len() as f64;
    let mean = values.iter().sum::<f64>() / n;
    let [m2, m3, m4] = [2, 3, 4].map(|power| {
        values
            .iter()
            .map(|value| (value - mean).powi(power))
            .sum::<f64>()
    });
    ok(match (row.name, row.is(Dialect::Trino)) {
        (_, false) if m2 == 0.0 => None,
        ("skewness", is_trino) => (!is_trino || n >= 3.0).then(|| n.sqrt() * m3 / m2.powf(1.5)),
        (_, false) => Some(n * m4 / (m2 * m2) - 3.0),
        (_, true) => (n >= 4.0).then(|| {
            ((n - 1.0) * n * (n + 1.0) * m4 / (m2 * m2) - 3.0 * (n - 1.0).powi(2))
                / ((n - 2.0) * (n - 3.0))
        }),
    })
}

/// Which of the sorted values a fraction stands for. The approximate functions are exact here.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Between,
    FirstToReach,
    FirstToPass,
}

fn percentile(call: &Call<'_>, clauses: &Clauses, fractions: Value, place: Place) -> Result<Value> {
    let keeps_type = call.name.contains("approx");
    let value = match call.args[0].kind() {
        Kind::Interval => call.arg(0),
        Kind::Integer if call.is(Dialect::Trino) => call.arg(0).widened(&DataType::Int64),
        Kind::Integer | Kind::Float if keeps_type => call.arg(0),
        Kind::Decimal | Kind::Date | Kind::Timestamp if keeps_type && call.is(Dialect::Spark) => {
            call.arg(0)
        }
        kind if kind.is_number() || kind == Kind::Null => {
            call.convert(&call.args[0], &DataType::Float64)?
        }
        _ => return Err(call.refusal()),
    };
    let is_descending = call.takes.ends_with("boolean") && call.constant(2)?.flag() == Some(true);
    let (result, fraction_type) = match fractions.kind() {
        Kind::Array => (list_of(value.data_type.clone()), list_of(DataType::Float64)),
        _ => (value.data_type.clone(), DataType::Float64),
    };
    let args = [
        call.own().aggregate("array_agg", &[value], clauses)?,
        call.convert(&fractions, &fraction_type)?,
    ];
    Ok(
        call.rows(&is_descending.to_string(), result, &args, move |r| {
            let mut values = sorted(r);
            if is_descending {
                values.reverse();
            }
            let at = |fraction: &Datum| match fraction.double() {
                Some(fraction @ 0.0..=1.0) => Ok(value_at(&values, fraction, place)),
                _ => Err(r.invalid("takes a fraction from 0 to 1")),
            };
            match r.datum(1) {
                _ if values.is_empty() => ok(Datum::Null),
                Datum::List(fractions) => fractions.iter().map(at).collect(),
                fraction => at(&fraction),
            }
        }),
    )
}

fn value_at(values: &[&Datum], fraction: f64, place: Place) -> Datum {
    let count = values.len() as f64;
    let position = match place {
        Place::Between => fraction * (count - 1.0),
        Place::FirstToReach => ((fraction * count).ceil() - 1.0).max(0.0),
        Place::FirstToPass => (fraction * count).floor().min(count - 1.0),
    };
    let between = |low: f64, high: f64| {
        (position.ceil() - position) * low + (position - position.floor()) * high
    };
    match (values[position as usize], values[position.ceil() as usize]) {
        (low, high) if low == high => low.clone(),
        (Datum::Float(low), Datum::Float(high)) => between(low.0, high.0).into(),
        (Datum::Interval(low), Datum::Interval(high)) => {
            let mut length =
                interval_of_micros(between(micros_of(*low) as f64, micros_of(*high) as f64) as i64);
            length.months = between(low.months.into(), high.months.into()) as i32;
            length.into()
        }
        (low, _) => low.clone(),
    }
}
