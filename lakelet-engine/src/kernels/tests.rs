//! The kernels against Arrow's own rows and sort.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringViewArray,
    UInt32Array,
};
use datafusion::arrow::compute::{SortOptions, cast, concat_batches, take};
use datafusion::arrow::datatypes::{DataType, UInt32Type};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use lakelet_core::expressions::column;
use proptest::prelude::*;

use super::{Groups, Matches, sorted};

const TYPES: usize = 10;

/// Few seeds make ties. They are spread over all of a type's bits, so that the keys do not fit in one round.
fn array(kind: usize, seeds: &[Option<i8>]) -> ArrayRef {
    let spread = |seed: i8| i64::from(seed).wrapping_mul(0x3fff_ffff_ffff_fff1);
    let small: ArrayRef = Arc::new(Int64Array::from_iter(
        seeds.iter().map(|seed| seed.map(i64::from)),
    ));
    let text = |seed: i8| {
        format!(
            "{}{}",
            "a shared start ".repeat(seed.unsigned_abs() as usize % 3),
            "\0é".repeat((seed + 20) as usize / 3)
        )
    };
    let texts: ArrayRef = Arc::new(StringViewArray::from_iter(
        seeds.iter().map(|seed| seed.map(text)),
    ));
    match kind {
        0 => Arc::new(Int64Array::from_iter(
            seeds.iter().map(|seed| seed.map(spread)),
        )),
        1 => Arc::new(Float64Array::from_iter(
            seeds
                .iter()
                .map(|seed| seed.map(|seed| 1.0 / f64::from(seed))),
        )),
        2 => Arc::new(Decimal128Array::from_iter(
            seeds
                .iter()
                .map(|seed| seed.map(|seed| i128::from(seed).pow(25))),
        )),
        3 => texts,
        4 => cast(&texts, &DataType::Utf8).unwrap(),
        5 => cast(&texts, &DataType::Binary).unwrap(),
        _ => cast(
            &small,
            &[
                DataType::Boolean,
                DataType::Int8,
                DataType::Int32,
                DataType::Float32,
            ][kind - 6],
        )
        .unwrap(),
    }
}

/// Some columns, each with its order, and the length of a batch. The NULLs start late.
fn table() -> impl Strategy<Value = (Vec<(ArrayRef, SortOptions)>, usize)> {
    (1..300_usize, 1..20_i8).prop_flat_map(|(rows, most)| {
        let seeds = prop::collection::vec(prop::option::weighted(0.9, -most..most), rows);
        let key = (0..TYPES, seeds, 0..2 * rows, any::<(bool, bool)>()).prop_map(
            |(kind, mut seeds, first_null, (descending, nulls_first))| {
                seeds
                    .iter_mut()
                    .take(first_null)
                    .for_each(|seed| *seed = seed.or(Some(0)));
                (
                    array(kind, &seeds),
                    SortOptions::new(descending, nulls_first),
                )
            },
        );
        (prop::collection::vec(key, 1..6), 1..100_usize)
    })
}

fn rows_of(keys: &[(ArrayRef, SortOptions)]) -> Rows {
    let fields = keys
        .iter()
        .map(|(values, options)| SortField::new_with_options(values.data_type().clone(), *options));
    let columns = Vec::from_iter(keys.iter().map(|(values, _)| Arc::clone(values)));
    RowConverter::new(fields.collect())
        .unwrap()
        .convert_columns(&columns)
        .unwrap()
}

fn in_batches(keys: &[(ArrayRef, SortOptions)], length: usize) -> Vec<RecordBatch> {
    let rows = keys[0].0.len();
    let numbers: ArrayRef = Arc::new(UInt32Array::from_iter_values(0..rows as u32));
    let columns = keys
        .iter()
        .map(|(values, _)| Arc::clone(values))
        .chain([numbers]);
    let all = RecordBatch::try_from_iter(
        columns
            .enumerate()
            .map(|(at, values)| (at.to_string(), values)),
    )
    .unwrap();
    Vec::from_iter(
        (0..rows)
            .step_by(length)
            .map(|start| all.slice(start, length.min(rows - start))),
    )
}

proptest! {
    #[test]
    fn rows_are_sorted_stably((keys, length) in table(), limit in 1..400_usize) {
        let (rows, batches) = (rows_of(&keys), in_batches(&keys, length));
        let mut expected = Vec::from_iter(0..rows.num_rows() as u32);
        expected.sort_by_key(|row| rows.row(*row as usize));
        expected.truncate(limit);

        let schema = batches[0].schema();
        let sorts = keys.iter().enumerate().map(|(at, (_, options))| PhysicalSortExpr::new(column(&schema, at), *options));
        let ours = sorted(batches, &LexOrdering::new(sorts).unwrap(), limit, 7).unwrap();
        let ours = concat_batches(&schema, &Vec::from_iter(ours.map(Result::unwrap))).unwrap();
        prop_assert_eq!(ours.column(keys.len()).as_primitive::<UInt32Type>().values().as_ref(), expected);
    }

    #[test]
    fn every_pair_of_equal_keys_is_found_in_order(
        (data_type, factor) in prop::sample::select(vec![
            (DataType::Int8, 1), (DataType::Int32, 3), (DataType::Int32, 1 << 24), (DataType::Int64, 1 << 56),
        ]),
        mut built in prop::collection::vec(prop::option::weighted(0.9, any::<i8>()), 0..300),
        probing in prop::collection::vec(prop::option::weighted(0.9, any::<i8>()), 1..600),
        is_unique in any::<bool>(),
        most in 1..50_usize,
    ) {
        if is_unique {
            built = Vec::from_iter(std::collections::BTreeSet::from_iter(built));
        }
        let pairs = (0..).zip(&probing).flat_map(|(row, key)| {
            let equal = (0..).zip(&built).filter(move |(_, other)| key.is_some() && key == *other);
            equal.map(move |(other, _)| (other, row))
        });
        let keys = |seeds: &[Option<i8>]| {
            let spread = seeds.iter().map(|seed| seed.map(|seed| i64::from(seed) * factor));
            cast(&Int64Array::from_iter(spread), &data_type).unwrap()
        };
        let matches = Matches::new(&keys(&built)).unwrap();
        let (mut links, mut start, mut found) = (matches.firsts(&keys(&probing)).unwrap(), 0, Vec::new());
        while start < links.len() {
            let (built, probing) = matches.pairs(&mut links, &mut start, most);
            found.extend(built.into_iter().zip(probing));
        }
        prop_assert_eq!(found, Vec::<(u32, u32)>::from_iter(pairs));
    }

    #[test]
    fn equal_rows_get_one_number_and_come_back((keys, length) in table()) {
        let rows = rows_of(&keys);
        let (mut known, mut firsts) = (HashMap::new(), Vec::new());
        let expected = Vec::from_iter((0..rows.num_rows()).map(|row| {
            *known.entry(rows.row(row)).or_insert_with(|| {
                firsts.push(row as u32);
                firsts.len() - 1
            })
        }));

        let types = Vec::from_iter(keys.iter().map(|(values, _)| values.data_type().clone()));
        let mut groups = Groups::new(&types).unwrap();
        let batches = in_batches(&keys, length);
        let ours = Vec::from_iter(batches.iter().flat_map(|batch| groups.number(&batch.columns()[..keys.len()]).unwrap()));
        let given_back = groups.finish().unwrap()(0..firsts.len()).unwrap();
        let ours = UInt32Array::from_iter_values(ours.into_iter().map(|number| number as u32));
        prop_assert_eq!(ours.values().iter().max().map(|most| *most as usize), expected.into_iter().max());
        for (distinct, (values, _)) in given_back.iter().zip(&keys) {
            prop_assert_eq!(&take(distinct, &ours, None).unwrap(), values);
        }
    }
}

#[test]
fn a_view_is_not_taken_for_the_same_one_in_another_buffer() {
    let mut groups = Groups::new(&[DataType::Utf8View]).unwrap();
    let numbers = ["a long text: 1", "a long text: 2", "a long text: 1"].map(|text| {
        let texts: ArrayRef = Arc::new(StringViewArray::from_iter_values([text]));
        groups.number(&[texts]).unwrap()[0]
    });
    assert_eq!(numbers, [0, 1, 0]);
}
