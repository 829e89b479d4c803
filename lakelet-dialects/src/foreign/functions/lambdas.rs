//! Functions that take lambdas. Each body runs once for a batch, over the elements of all its rows.

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::logical_expr::Volatility;
use lakelet_core::ErrorKind;

use super::prelude::*;
use crate::foreign::datum::{array_from, datums_of};
use crate::foreign::kernel::with_volatility;
use crate::foreign::operators::unify;
use crate::planner::{CompiledLambda, Lambda, Lambdas};

/// A comparator is asked about every pair.
const MAX_SORTED: usize = 2_000;

pub(super) const FUNCTIONS: &[Function] = &[
    with_lambdas(SPARK_TRINO, "transform", "array lambda", |c, lambdas| {
        let lambda = lambdas.plan(0, &with_index(c))?;
        over_items(
            c,
            list_of(lambda.body.data_type.clone()),
            lambda,
            numbered,
            |_, results| Ok(results.into()),
        )
    }),
    with_lambdas(SPARK_TRINO, "filter", "array lambda", |c, lambdas| {
        over_items(
            c,
            c.type_of(Same),
            test(c, lambdas, &with_index(c))?,
            numbered,
            kept,
        )
    }),
    with_lambdas(SPARK_TRINO, "map_filter", "map lambda", |c, lambdas| {
        over_items(
            c,
            c.type_of(Same),
            test(c, lambdas, &parts(c))?,
            entries,
            kept,
        )
    }),
    with_lambdas(SPARK, "exists", "array lambda", |c, lambdas| {
        quantified(c, lambdas, |_, tests| ok(any_is(true, &tests)))
    }),
    with_lambdas(TRINO, "any_match", "array lambda", |c, lambdas| {
        quantified(c, lambdas, |_, tests| ok(any_is(true, &tests)))
    }),
    with_lambdas(SPARK, "forall", "array lambda", |c, lambdas| {
        quantified(c, lambdas, |_, tests| {
            ok(any_is(false, &tests).map(|any| !any))
        })
    }),
    with_lambdas(TRINO, "all_match", "array lambda", |c, lambdas| {
        quantified(c, lambdas, |_, tests| {
            ok(any_is(false, &tests).map(|any| !any))
        })
    }),
    with_lambdas(TRINO, "none_match", "array lambda", |c, lambdas| {
        quantified(c, lambdas, |_, tests| {
            ok(any_is(true, &tests).map(|any| !any))
        })
    }),
    with_lambdas(SPARK_TRINO, "transform_keys", "map lambda", |c, lambdas| {
        let lambda = lambdas.plan(0, &parts(c))?;
        let result = map_type(
            lambda.body.data_type.clone(),
            part_type(&c.args[0].data_type, 1),
        );
        over_items(c, result, lambda, entries, |items, keys| {
            Ok(items
                .iter()
                .zip(keys)
                .map(|(item, key)| Datum::pair(key, item[1].clone()))
                .collect())
        })
    }),
    with_lambdas(
        SPARK_TRINO,
        "transform_values",
        "map lambda",
        |c, lambdas| {
            let lambda = lambdas.plan(0, &parts(c))?;
            over_items(
                c,
                map_type(c.type_of(Element), lambda.body.data_type.clone()),
                lambda,
                entries,
                keyed,
            )
        },
    ),
    with_lambdas(
        SPARK_TRINO,
        "zip_with",
        "array array lambda",
        |c, lambdas| {
            let lambda =
                lambdas.plan(0, &[0, 1].map(|side| part_type(&c.args[side].data_type, 0)))?;
            let pairs = |arrays: &[&Datum]| {
                let length = arrays[0].items().len().max(arrays[1].items().len());
                Ok((0..length)
                    .map(|at| vec![arrays[0].item(at).clone(), arrays[1].item(at).clone()])
                    .collect())
            };
            over_items(
                c,
                list_of(lambda.body.data_type.clone()),
                lambda,
                pairs,
                |_, results| Ok(results.into()),
            )
        },
    ),
    with_lambdas(SPARK_TRINO, "map_zip_with", "map map lambda", map_zip_with),
    with_lambdas(SPARK_TRINO, "array_sort", "array lambda", sort),
    with_lambdas(
        SPARK,
        "aggregate, reduce",
        "array any lambda lambda?",
        reduce,
    ),
    with_lambdas(TRINO, "reduce", "array any lambda lambda", reduce),
];

/// Its body gets the arguments, and then what each lambda has captured.
pub(super) fn kernel_with(
    call: &Call<'_>,
    lambdas: &[&Lambda],
    result: DataType,
    arguments: &[Value],
    body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Value {
    let bodies = Vec::from_iter(
        lambdas
            .iter()
            .map(|lambda| format!("{} -> {}", lambda.parameters.len(), lambda.body.expr)),
    );
    let is_volatile = lambdas.iter().any(|lambda| lambda.body.expr.is_volatile());
    let volatility = if is_volatile {
        Volatility::Volatile
    } else {
        Volatility::Immutable
    };
    let name = call
        .rules
        .name(&format!("{}[{}]", call.name, bodies.join("; ")));
    with_volatility(
        volatility,
        name,
        result,
        arguments
            .iter()
            .chain(lambdas.iter().flat_map(|lambda| &lambda.captured)),
        body,
    )
}

/// The parameters of one use of a lambda.
type Item = Vec<Datum>;

struct Runner {
    compiled: CompiledLambda,
    parameters: Vec<DataType>,
    captured: usize,
}

impl Runner {
    fn new(call: &Call<'_>, lambda: &Lambda) -> Result<Self> {
        Ok(Self {
            compiled: lambda.compile(call.site.state)?,
            parameters: lambda.parameters.clone(),
            captured: lambda.captured.len(),
        })
    }

    /// Each item comes with its row.
    fn run(&self, items: &[(usize, &Item)], captured: &[ArrayRef]) -> Result<Vec<Datum>> {
        let rows = UInt32Array::from_iter_values(items.iter().map(|(row, _)| *row as u32));
        let parameter = |(position, data_type)| {
            crate::foreign::datum::array_of(
                &Vec::from_iter(items.iter().map(|(_, item): &(usize, &Item)| -> &Datum {
                    let position: usize = position;
                    &item[position]
                })),
                data_type,
            )
        };
        let parameters = self.parameters.iter().enumerate().map(parameter);
        let inputs = parameters.chain(
            captured[..self.captured]
                .iter()
                .map(|values| Ok(take(values, &rows, None)?)),
        );
        datums_of(
            &self
                .compiled
                .apply(&inputs.collect::<Result<Vec<_>>>()?, items.len())?,
        )
    }
}

/// `split` makes the items of a row's arguments, and `join` makes its result of them and of what the lambda gave.
fn over_items(
    call: &Call<'_>,
    result: DataType,
    lambda: Lambda,
    split: fn(&[&Datum]) -> Result<Vec<Item>>,
    join: fn(&[Item], Vec<Datum>) -> Result<Datum>,
) -> Result<Value> {
    let (runner, count) = (Runner::new(call, &lambda)?, call.args.len());
    Ok(kernel_with(
        call,
        &[&lambda],
        result.clone(),
        &call.args,
        move |arrays| {
            let arguments = arrays[..count]
                .iter()
                .map(datums_of)
                .collect::<Result<Vec<_>>>()?;
            let of_row = |row: usize| {
                let given = Vec::from_iter(arguments.iter().map(|argument| &argument[row]));
                given
                    .iter()
                    .all(|datum| !datum.is_null())
                    .then(|| split(&given))
                    .transpose()
            };
            let rows = (0..arrays[0].len())
                .map(of_row)
                .collect::<Result<Vec<_>>>()?;
            let all = rows
                .iter()
                .enumerate()
                .flat_map(|(row, items)| items.iter().flatten().map(move |item| (row, item)));
            let mut results = runner
                .run(&Vec::from_iter(all), &arrays[count..])?
                .into_iter();
            let joined = rows.iter().map(|items| {
                items.as_ref().map_or(Ok(Datum::Null), |items| {
                    join(items, results.by_ref().take(items.len()).collect())
                })
            });
            array_from(&joined.collect::<Result<Vec<_>>>()?, &result)
        },
    ))
}

fn with_index(call: &Call<'_>) -> Vec<DataType> {
    [call.type_of(Element)]
        .into_iter()
        .chain(call.is(Dialect::Spark).then_some(DataType::Int32))
        .collect()
}

fn parts(call: &Call<'_>) -> [DataType; 2] {
    [0, 1].map(|position| part_type(&call.args[0].data_type, position))
}

fn test(call: &Call<'_>, lambdas: &mut dyn Lambdas, offered: &[DataType]) -> Result<Lambda> {
    let mut lambda = lambdas.plan(0, offered)?;
    if !matches!(lambda.body.kind(), Kind::Boolean | Kind::Null) {
        return Err(Error::invalid(format!(
            "the lambda of `{}` must give a boolean",
            call.name
        )));
    }
    lambda.body = lambda.body.widened(&DataType::Boolean);
    Ok(lambda)
}

/// Each item ends in what is kept of it.
fn numbered(arrays: &[&Datum]) -> Result<Vec<Item>> {
    Ok(arrays[0]
        .items()
        .iter()
        .enumerate()
        .map(|(index, element)| vec![element.clone(), index.into(), element.clone()])
        .collect())
}

fn entries(maps: &[&Datum]) -> Result<Vec<Item>> {
    Ok(maps[0]
        .items()
        .iter()
        .map(|entry| vec![entry.item(0).clone(), entry.item(1).clone(), entry.clone()])
        .collect())
}

fn kept(items: &[Item], tests: Vec<Datum>) -> Result<Datum> {
    Ok(items
        .iter()
        .zip(tests)
        .filter(|(_, test)| test.flag() == Some(true))
        .map(|(item, _)| item[2].clone())
        .collect())
}

fn keyed(items: &[Item], values: Vec<Datum>) -> Result<Datum> {
    Ok(items
        .iter()
        .zip(values)
        .map(|(item, value)| Datum::pair(item[0].clone(), value))
        .collect())
}

fn quantified(
    call: &Call<'_>,
    lambdas: &mut dyn Lambdas,
    join: fn(&[Item], Vec<Datum>) -> Result<Datum>,
) -> Result<Value> {
    over_items(
        call,
        DataType::Boolean,
        test(call, lambdas, &[call.type_of(Element)])?,
        numbered,
        join,
    )
}

/// Unknown if none is, but a NULL might be.
fn any_is(wanted: bool, tests: &[Datum]) -> Option<bool> {
    let is_found = tests.contains(&wanted.into());
    (is_found || !tests.contains(&Datum::Null)).then_some(is_found)
}

fn map_zip_with(call: &Call<'_>, lambdas: &mut dyn Lambdas) -> Result<Value> {
    let [key, value] = parts(call);
    let other = &call.args[1].data_type;
    if Kind::of(&key) != Kind::of(&part_type(other, 0)) || key.is_decimal() {
        return Err(call.refusal());
    }
    let lambda = lambdas.plan(0, &[key.clone(), value, part_type(other, 1)])?;
    let merged = |maps: &[&Datum]| {
        let keys = super::arrays::distinct(
            maps.iter()
                .flat_map(|map| map.items())
                .map(|entry| entry.item(0)),
        );
        let value = |map: &Datum, key| {
            super::maps::value_of(map.items(), key)
                .cloned()
                .unwrap_or_default()
        };
        Ok(keys
            .map(|key| vec![key.clone(), value(maps[0], key), value(maps[1], key)])
            .collect())
    };
    over_items(
        call,
        map_type(key, lambda.body.data_type.clone()),
        lambda,
        merged,
        keyed,
    )
}

fn sort(call: &Call<'_>, lambdas: &mut dyn Lambdas) -> Result<Value> {
    let lambda = lambdas.plan(0, &[call.type_of(Element), call.type_of(Element)])?;
    if lambda.body.kind() != Kind::Integer {
        return Err(Error::invalid(
            "the lambda of `array_sort` must give an integer",
        ));
    }
    let pairs = |arrays: &[&Datum]| {
        let all = arrays[0].items();
        if all.len() > MAX_SORTED {
            return Err(Error::new(
                ErrorKind::LimitExceeded,
                format!("array_sort with a lambda takes at most {MAX_SORTED} elements"),
            ));
        }
        Ok(all
            .iter()
            .flat_map(|one| all.iter().map(|other| vec![one.clone(), other.clone()]))
            .collect())
    };
    over_items(call, call.type_of(Same), lambda, pairs, |pairs, orders| {
        let length = pairs.len().isqrt().max(1);
        if length > 1 && orders.contains(&Datum::Null) {
            return Err(Error::invalid("the lambda of `array_sort` gave NULL"));
        }
        let place = |orders: &[Datum]| {
            orders
                .iter()
                .filter(|order| order.integer() > Some(0))
                .count()
        };
        let mut placed = Vec::from_iter(
            orders
                .chunks(length)
                .map(place)
                .zip(pairs.iter().step_by(length)),
        );
        placed.sort_by_key(|(place, _)| *place);
        Ok(placed
            .into_iter()
            .map(|(_, pair)| pair[0].clone())
            .collect())
    })
}

fn reduce(call: &Call<'_>, lambdas: &mut dyn Lambdas) -> Result<Value> {
    // The state takes the type that the first step gives it.
    let first = lambdas.plan(0, &[call.args[1].data_type.clone(), call.type_of(Element)])?;
    let start = unify(call.rules, call.name, &[call.arg(1), first.body])?.swap_remove(0);
    let state = start.data_type.clone();
    let mut step = lambdas.plan(0, &[state.clone(), call.type_of(Element)])?;
    step.body = call.convert(&step.body, &state)?;
    let finish = match lambdas.count() {
        1 => Lambda::of(vec![state], |state| Ok(state[0].clone()))?,
        _ => lambdas.plan(1, &[state])?,
    };
    let (stepper, finisher) = (Runner::new(call, &step)?, Runner::new(call, &finish)?);
    let result = finish.body.data_type.clone();
    Ok(kernel_with(
        call,
        &[&step, &finish],
        result.clone(),
        &[call.arg(0), start],
        move |arrays| {
            let (lists, mut states) = (datums_of(&arrays[0])?, datums_of(&arrays[1])?);
            let mut advance =
                |runner: &Runner, captured: &[ArrayRef], rows: Vec<usize>, position: usize| {
                    let items = Vec::from_iter(rows.iter().map(|row| {
                        vec![
                            std::mem::take(&mut states[*row]),
                            lists[*row].item(position).clone(),
                        ]
                    }));
                    let next =
                        runner.run(&Vec::from_iter(rows.iter().copied().zip(&items)), captured)?;
                    rows.into_iter()
                        .zip(next)
                        .for_each(|(row, next)| states[row] = next);
                    Ok::<_, Error>(())
                };
            let rows_where = |test: &dyn Fn(&Datum) -> bool| {
                Vec::from_iter((0..lists.len()).filter(|row| test(&lists[*row])))
            };
            for position in 0..lists
                .iter()
                .map(|list| list.items().len())
                .max()
                .unwrap_or(0)
            {
                advance(
                    &stepper,
                    &arrays[2..],
                    rows_where(&|list| position < list.items().len()),
                    position,
                )?;
            }
            advance(
                &finisher,
                &arrays[2 + stepper.captured..],
                rows_where(&|list| !list.is_null()),
                0,
            )?;
            let results = lists
                .iter()
                .zip(states)
                .map(|(list, state)| if list.is_null() { Datum::Null } else { state });
            array_from(&Vec::from_iter(results), &result)
        },
    ))
}
