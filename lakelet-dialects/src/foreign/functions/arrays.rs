//! Arrays.

use std::collections::{BTreeMap, HashSet};

use datafusion::logical_expr::cast;

use super::prelude::*;
use crate::foreign::operators::micros_of;
use crate::functions::calendar::{DAY, add_months};

const ITEM: usize = size_of::<Datum>();

pub(super) const FUNCTIONS: &[Function] = &[
    built(HIVE_SPARK, "array", "alike*", array),
    built(TRINO, "ARRAY", "alike*", array),
    built(HIVE_SPARK, "size", "array", size),
    built(HIVE_SPARK, "size", "map", size),
    built(SPARK_TRINO, "cardinality", "array", size),
    built(SPARK_TRINO, "cardinality", "map", size),
    built(SPARK, "array_size", "array", |c| c.as_own("size")),
    rows(HIVE_SPARK, "SUBSCRIPT", "array integer", Element, |r| {
        element(r, r.int(1), r.rules.strict)
    }),
    rows(SPARK, "get", "array integer", Element, |r| {
        element(r, r.int(1), false)
    }),
    rows(TRINO, "SUBSCRIPT", "array integer", Element, |r| {
        element(r, r.int(1).saturating_sub(1), true)
    }),
    rows(SPARK_TRINO, "element_at", "array integer", Element, |r| {
        element(r, from_one(r, 1)?, r.rules.strict && r.is(Dialect::Spark))
    }),
    rows(SPARK, "try_element_at", "array integer", Element, |r| {
        element(r, from_one(r, 1)?, false)
    }),
    rows(SPARK, "array_contains", "array element", Boolean, contains),
    rows(TRINO, "contains", "array element", Boolean, contains),
    all_rows(HIVE, "array_contains", "array element", Boolean, |r| {
        ok(!r.is_null(1) && r.items(0).contains(&r.datum(1)))
    }),
    rows(SPARK_TRINO, "array_position", "array element", Long, |r| {
        let sought = r.datum(1);
        ok(r.items(0)
            .iter()
            .position(|item| *item == sought)
            .map_or(0, |at| at + 1))
    }),
    rows(SPARK_TRINO, "array_remove", "array element", Same, |r| {
        let unwanted = r.datum(1);
        Ok(r.items(0)
            .iter()
            .filter(|item| **item != unwanted)
            .cloned()
            .collect())
    }),
    all_rows(
        SPARK,
        "array_append",
        "array element",
        Of(with_nulls),
        |r| ok((!r.is_null(0)).then(|| [r.items(0), &[r.datum(1)]].concat())),
    ),
    all_rows(
        SPARK,
        "array_prepend",
        "array element",
        Of(with_nulls),
        |r| ok((!r.is_null(0)).then(|| [&[r.datum(1)], r.items(0)].concat())),
    ),
    all_rows(
        SPARK,
        "array_insert",
        "array integer element",
        Of(with_nulls),
        insert,
    ),
    rows(SPARK, "array_compact", "array", Same, |r| {
        Ok(known(r.items(0)).cloned().collect())
    }),
    rows(SPARK_TRINO, "array_distinct", "array", Same, |r| {
        Ok(distinct(r.items(0)).cloned().collect())
    }),
    built(SPARK_TRINO, "array_union", "alike alike", |c| {
        of_two(c, |r| {
            Ok(distinct(r.items(0).iter().chain(r.items(1)))
                .cloned()
                .collect())
        })
    }),
    built(SPARK_TRINO, "array_except", "alike alike", |c| {
        of_two(c, |r| {
            // Trino keeps repeats where there is nothing to take away.
            Ok(if r.is(Dialect::Trino) && r.items(1).is_empty() {
                r.datum(0)
            } else {
                among(r.items(0), r.items(1), false)
            })
        })
    }),
    built(SPARK, "array_intersect", "alike alike", |c| {
        of_two(c, |r| Ok(among(r.items(0), r.items(1), true)))
    }),
    // Trino goes through the shorter one.
    built(TRINO, "array_intersect", "alike alike", |c| {
        of_two(c, |r| {
            let longer = usize::from(r.items(0).len() < r.items(1).len());
            Ok(among(r.items(1 - longer), r.items(longer), true))
        })
    }),
    rows(SPARK_TRINO, "arrays_overlap", "alike alike", Boolean, |r| {
        let [one, other] = [r.items(0), r.items(1)];
        let is_shared = known(among(one, other, true).items()).next().is_some();
        let is_sure = is_shared
            || one.is_empty()
            || other.is_empty()
            || !one.iter().chain(other).any(Datum::is_null);
        ok(is_sure.then_some(is_shared))
    }),
    rows(SPARK_TRINO, "array_min, array_max", "array", Element, |r| {
        let all = r.items(0);
        let extreme = if r.name == "array_min" {
            known(all).min()
        } else {
            known(all).max()
        };
        let is_nan = |item: &Datum| item.double().is_some_and(f64::is_nan);
        match r.is(Dialect::Trino) {
            true if all.contains(&Datum::Null) => ok(Datum::Null),
            true if all.iter().any(is_nan) => Err(r.unusual("NaN")),
            _ => ok(extreme.cloned()),
        }
    }),
    rows(SPARK_TRINO, "array_sort", "array", Same, |r| {
        ok(sorted(r.items(0), |one, other| {
            (one.is_null(), one).cmp(&(other.is_null(), other))
        }))
    }),
    rows(HIVE_SPARK, "sort_array", "array boolean?", Same, |r| {
        ok(sorted(r.items(0), |one, other| {
            if r.flag_or(1, true) {
                one.cmp(other)
            } else {
                other.cmp(one)
            }
        }))
    }),
    rows(SPARK_TRINO, "reverse", "array", Same, |r| {
        Ok(r.items(0).iter().rev().cloned().collect())
    }),
    rows(SPARK_TRINO, "slice", "array integer integer", Same, |r| {
        let length =
            usize::try_from(r.int(2)).map_err(|_| r.invalid("takes no negative length"))?;
        let skipped = usize::try_from(from_one(r, 1)?).unwrap_or(usize::MAX);
        Ok(r.items(0)
            .iter()
            .skip(skipped)
            .take(length)
            .cloned()
            .collect())
    }),
    rows(TRINO, "trim_array", "array integer", Same, |r| {
        let kept = usize::try_from(r.int(1))
            .ok()
            .and_then(|dropped| r.items(0).len().checked_sub(dropped));
        ok(r.items(0)
            [..kept.ok_or_else(|| r.invalid("takes a number from 0 to the array's length"))?]
            .to_vec())
    }),
    built(SPARK_TRINO, "concat, ||", "array array array*", concat),
    built(TRINO, "concat, ||", "array any", |c| {
        concat_of(c, &[c.arg(0), c.apply("ARRAY", &c.args[1..])?])
    }),
    built(TRINO, "concat, ||", "any array", |c| {
        concat_of(c, &[c.apply("ARRAY", &c.args[..1])?, c.arg(1)])
    }),
    built(SPARK_TRINO, "flatten", "array", |c| {
        let inner = Some(c.type_of(Element))
            .filter(|inner| Kind::of(inner) == Kind::Array)
            .ok_or_else(|| c.refusal())?;
        Ok(c.rows("", inner, &c.args, |r| {
            ok((r.is(Dialect::Trino) || !r.items(0).contains(&Datum::Null))
                .then(|| Datum::from_iter(r.items(0).iter().flat_map(Datum::items).cloned())))
        }))
    }),
    all_rows(
        SPARK,
        "array_repeat",
        "any integer",
        Of(|args| list_of(args[0].data_type.clone())),
        repeat,
    ),
    all_rows(
        TRINO,
        "repeat",
        "any integer",
        Of(|args| list_of(args[0].data_type.clone())),
        repeat,
    ),
    built(SPARK_TRINO, "array_join", "array text text?", |c| {
        let texts = c.convert(&c.args[0], &list_of(DataType::Utf8))?;
        if c.is(Dialect::Trino) && c.type_of(Element).is_floating() {
            return Err(c.refusal());
        }
        c.own()
            .call("array_to_string", &[&[texts], &c.args[1..]].concat())
    }),
    built(SPARK, "arrays_zip", "array*", |c| {
        zip(c, |position, array| {
            array
                .expr
                .try_as_col()
                .map_or(position.to_string(), |column| {
                    column.name.split('#').next().unwrap_or_default().to_owned()
                })
        })
    }),
    built(TRINO, "zip", "array array array*", |c| {
        zip(c, |position, _| format!("_field{position}"))
    }),
    built(SPARK_TRINO, "sequence", "alike alike any?", sequence),
    rows(TRINO, "contains_sequence", "alike alike", Boolean, |r| {
        ok(r.items(1).is_empty()
            || r.items(0)
                .windows(r.items(1).len())
                .any(|run| run == r.items(1)))
    }),
    rows(
        TRINO,
        "ngrams",
        "array integer",
        Of(|args| list_of(args[0].data_type.clone())),
        |r| {
            let (all, length) = (
                r.items(0),
                usize::try_from(r.int(1))
                    .ok()
                    .filter(|length| *length > 0)
                    .ok_or_else(|| r.invalid("takes a positive length"))?,
            );
            r.allow((all.len() * length.min(all.len())) as i64, ITEM)?;
            Ok(if length >= all.len() {
                vec![r.datum(0)].into()
            } else {
                all.windows(length).map(<[Datum]>::to_vec).collect()
            })
        },
    ),
    rows(
        TRINO,
        "array_histogram",
        "array",
        Of(|args| map_type(part_type(&args[0].data_type, 0), DataType::Int64)),
        |r| Ok(histogram(r.items(0))),
    ),
];

fn array(call: &Call<'_>) -> Result<Value> {
    let element = match call.args.first() {
        Some(first) if first.kind() == Kind::Text && first.data_type != JSON => DataType::Utf8,
        first => first.map_or(DataType::Null, |first| first.data_type.clone()),
    };
    let list = list_of(element.clone());
    if element.is_nested() || element.is_null() || element == JSON {
        return Ok(call.all_rows("", list, &call.args, |r| {
            Ok((0..r.len()).map(|position| r.datum(position)).collect())
        }));
    }
    Ok(Value::new(
        cast(call.as_own("make_array")?.expr, list.clone()),
        list,
    ))
}

fn size(call: &Call<'_>) -> Result<Value> {
    let size = call.as_count(call.as_own("cardinality")?);
    if call.rules.strict {
        Ok(size)
    } else {
        call.apply("coalesce", &[size, Value::literal(-1)])
    }
}

fn with_nulls(args: &[Value]) -> DataType {
    list_of(part_type(&args[0].data_type, 0))
}

fn known(items: &[Datum]) -> impl Iterator<Item = &Datum> {
    items.iter().filter(|item| !item.is_null())
}

pub(super) fn distinct<'d>(
    items: impl IntoIterator<Item = &'d Datum>,
) -> impl Iterator<Item = &'d Datum> {
    let mut seen = HashSet::new();
    items.into_iter().filter(move |item| seen.insert(*item))
}

/// How often each value comes, without NULL.
pub(super) fn histogram(items: &[Datum]) -> Datum {
    let mut counts = BTreeMap::<_, i64>::new();
    known(items).for_each(|item| *counts.entry(item).or_default() += 1);
    counts
        .into_iter()
        .map(|(item, count)| Datum::pair(item.clone(), count))
        .collect()
}

fn among(items: &[Datum], others: &[Datum], must_be: bool) -> Datum {
    let others = HashSet::<_>::from_iter(others);
    distinct(items)
        .filter(|item| others.contains(item) == must_be)
        .cloned()
        .collect()
}

fn sorted(items: &[Datum], order: impl Fn(&Datum, &Datum) -> std::cmp::Ordering) -> Vec<Datum> {
    let mut items = items.to_vec();
    items.sort_by(order);
    items
}

fn of_two(call: &Call<'_>, body: fn(&Row<'_>) -> Result<Datum>) -> Result<Value> {
    match call.args[0].kind() {
        Kind::Array | Kind::Null => Ok(call.rows("", call.type_of(Same), &call.args, body)),
        _ => Err(call.refusal()),
    }
}

/// The index from 0, of one that counts from 1, or from the end if it is negative.
fn from_one(row: &Row<'_>, position: usize) -> Result<i64> {
    match row.int(position) {
        0 => Err(row.invalid("counts from 1, and has no element 0")),
        index @ 1.. => Ok(index - 1),
        index => Ok(index + row.items(0).len() as i64),
    }
}

fn element(row: &Row<'_>, index: i64, must_exist: bool) -> Result<Datum> {
    match usize::try_from(index)
        .ok()
        .and_then(|index| row.items(0).get(index))
    {
        None if must_exist => Err(Error::invalid(format!(
            "an array of {} has no element {}",
            row.items(0).len(),
            row.int(1)
        ))),
        found => ok(found.cloned()),
    }
}

fn contains(row: &Row<'_>) -> Result<Datum> {
    let is_found = row.items(0).contains(&row.datum(1));
    ok((is_found || !row.items(0).contains(&Datum::Null)).then_some(is_found))
}

/// NULLs fill the gap to a place outside the array.
fn insert(row: &Row<'_>) -> Result<Datum> {
    if row.is_null(0) || row.is_null(1) {
        return ok(Datum::Null);
    }
    let mut items = row.items(0).to_vec();
    let place = from_one(row, 1)? + i64::from(row.int(1) < 0);
    if place < 0 {
        items.splice(
            ..0,
            vec![Datum::Null; row.allow(place.saturating_neg(), ITEM)?],
        );
    }
    let place = row.allow(place, ITEM)?;
    items.resize(items.len().max(place), Datum::Null);
    items.insert(place, row.datum(2));
    ok(items)
}

fn repeat(row: &Row<'_>) -> Result<Datum> {
    match row.int(1) {
        _ if row.is_null(1) => ok(Datum::Null),
        ..0 if row.is(Dialect::Trino) => Err(row.invalid("takes no negative count")),
        count => ok(vec![
            row.datum(0);
            row.allow(
                count,
                ITEM * (1 + row.items(0).len()) + row.bytes(0).len()
            )?
        ]),
    }
}

fn concat(call: &Call<'_>) -> Result<Value> {
    concat_of(call, &call.args)
}

fn concat_of(call: &Call<'_>, arrays: &[Value]) -> Result<Value> {
    let arrays = crate::foreign::operators::unify(call.rules, call.name, arrays)?;
    Ok(call.rows("", arrays[0].data_type.clone(), &arrays, |r| {
        Ok((0..r.len())
            .flat_map(|position| r.items(position))
            .cloned()
            .collect())
    }))
}

fn zip(call: &Call<'_>, name: fn(usize, &Value) -> String) -> Result<Value> {
    let fields = call
        .args
        .iter()
        .enumerate()
        .map(|(position, array)| (name(position, array), part_type(&array.data_type, 0)));
    Ok(call.rows("", list_of(struct_of(fields)), &call.args, |r| {
        let longest = (0..r.len())
            .map(|position| r.items(position).len())
            .max()
            .unwrap_or(0);
        Ok((0..longest)
            .map(|at| {
                Datum::from_iter((0..r.len()).map(|position| r.items(position).get(at).cloned()))
            })
            .collect())
    }))
}

/// Each time is so many steps from the start, so that the end of a month is not lost.
fn sequence(call: &Call<'_>) -> Result<Value> {
    let tick = match (
        call.args[0].data_type.clone(),
        call.args.get(2).map(Value::kind),
    ) {
        (integer, None | Some(Kind::Integer)) if integer.is_integer() => 1,
        (DataType::Date32, None | Some(Kind::Interval)) => DAY,
        (TIMESTAMP, Some(Kind::Interval)) => 1,
        _ => return Err(call.refusal()),
    };
    let element = if call.is(Dialect::Trino) && call.args[0].kind() == Kind::Integer {
        DataType::Int64
    } else {
        call.type_of(Same)
    };
    Ok(call.rows("", list_of(element), &call.args, move |r| {
        let [start, end] = [0, 1].map(|position| i128::from(r.int(position)) * i128::from(tick));
        let (months, step) = match r.has(2).then(|| r.datum(2)) {
            Some(Datum::Interval(length)) => {
                (i64::from(length.months), i128::from(micros_of(length)))
            }
            Some(step) => (0, step.integer().unwrap_or(0).into()),
            None => (0, i128::from(if start <= end { tick } else { -tick })),
        };
        let direction = (i128::from(months) + step).signum();
        if direction == 0 || direction * (end - start) < 0 || step % i128::from(tick) != 0 {
            return Err(r.invalid("needs a step that leads from its start to its end"));
        }
        let least_step = if months == 0 {
            step
        } else {
            i128::from(months * 28) * i128::from(DAY)
        };
        let most = r.allow(
            ((end - start) / least_step + 1)
                .try_into()
                .unwrap_or(i64::MAX),
            ITEM,
        )?;
        let first = if months == 0 { None } else { Some(r.time(0)?) };
        let values = (0..most as i64).map_while(|steps| {
            let base = first.map_or(Some(start), |first| {
                Some(
                    add_months(first, steps * months)?
                        .and_utc()
                        .timestamp_micros()
                        .into(),
                )
            })?;
            Some(base + i128::from(steps) * step).filter(|value| direction * (end - value) >= 0)
        });
        Ok(values
            .map(|value| (value / i128::from(tick)) as i64)
            .collect())
    }))
}
