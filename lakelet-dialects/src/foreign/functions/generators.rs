//! Functions that give rows. Each makes an array for each of its columns, and the planner sets those side by side.

use super::prelude::*;
use super::structs::field_of_each;

type Columns = Vec<(String, Value)>;

pub(super) const FUNCTIONS: &[Function] = &[
    generator(
        HIVE_SPARK,
        "explode, explode_outer, posexplode, posexplode_outer",
        "any",
        |c| {
            let mut columns = columns_of(c, &c.args[0], false)?;
            if c.name.starts_with("pos") {
                let positions = c.rows("", list_of(DataType::Int32), &c.args, |r| {
                    Ok((0..r.items(0).len()).collect())
                });
                columns.insert(0, ("pos".into(), positions));
            }
            Ok(with_a_row_if_outer(c, columns))
        },
    ),
    generator(
        HIVE_SPARK,
        "inline, inline_outer",
        "array",
        |c| match Kind::of(&c.type_of(Element)) {
            Kind::Struct => Ok(with_a_row_if_outer(c, columns_of(c, &c.args[0], true)?)),
            _ => Err(c.refusal()),
        },
    ),
    generator(HIVE_SPARK, "stack", "integer any any*", |c| {
        let values = &c.args[1..];
        let rows = c
            .constant(0)?
            .integer()
            .and_then(|rows| usize::try_from(rows).ok())
            .filter(|rows| (1..=values.len()).contains(rows));
        let rows = rows.ok_or_else(|| c.refusal())?;
        let width = values.len().div_ceil(rows);
        let column = |column| {
            let cells = (0..rows).map(|row| {
                values
                    .get(row * width + column)
                    .cloned()
                    .unwrap_or_else(Value::null)
            });
            Ok((
                format!("col{column}"),
                c.apply("array", &Vec::from_iter(cells))?,
            ))
        };
        (0..width).map(column).collect()
    }),
    generator(HIVE_SPARK, "json_tuple", "text text text*", |c| {
        let column = |(position, key): (usize, &Value)| {
            let member = c.all_rows("", list_of(DataType::Utf8), &[c.arg(0), key.clone()], |r| {
                ok(vec![super::json::member(r)?])
            });
            (format!("c{position}"), member)
        };
        Ok(c.args[1..].iter().enumerate().map(column).collect())
    }),
    generator(TRINO, "unnest", "any any*", |c| {
        Ok(c.args
            .iter()
            .map(|value| columns_of(c, value, true))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }),
];

fn columns_of(call: &Call<'_>, value: &Value, spreads_structs: bool) -> Result<Columns> {
    let element = part_type(&value.data_type, 0);
    let of_map = |name: &str, function| {
        Ok::<_, Error>((
            name.to_owned(),
            call.apply(function, std::slice::from_ref(value))?,
        ))
    };
    match (value.kind(), &element) {
        (Kind::Array, DataType::Struct(fields)) if spreads_structs => Ok(fields
            .iter()
            .enumerate()
            .map(|(position, field)| (field.name().clone(), field_of_each(call, value, position)))
            .collect()),
        (Kind::Array, _) => Ok(vec![("col".into(), value.clone())]),
        (Kind::Map, _) => Ok(vec![
            of_map("key", "map_keys")?,
            of_map("value", "map_values")?,
        ]),
        _ => Err(call.refusal()),
    }
}

/// The other columns are filled with NULL up to the length of the first.
fn with_a_row_if_outer(call: &Call<'_>, mut columns: Columns) -> Columns {
    if let Some((_, first)) = columns
        .first_mut()
        .filter(|_| call.name.ends_with("_outer"))
    {
        let result = list_of(part_type(&first.data_type, 0));
        *first = call.all_rows("with a row", result, std::slice::from_ref(first), |r| {
            Ok(if r.items(0).is_empty() {
                vec![Datum::Null].into()
            } else {
                r.datum(0)
            })
        });
    }
    columns
}
