//! Maps.

use super::prelude::*;
use crate::foreign::operators::unify;

pub(super) const FUNCTIONS: &[Function] = &[
    built(HIVE_SPARK, "map", "any*", |c| {
        if c.args.len() % 2 == 1 {
            return Err(Error::invalid("a map needs a value for each key"));
        }
        let every_other = |first| {
            c.apply(
                "array",
                &Vec::from_iter(c.args.iter().skip(first).step_by(2).cloned()),
            )
        };
        Ok(from_arrays(c, &[every_other(0)?, every_other(1)?]))
    }),
    built(SPARK, "map_from_arrays", "array array", |c| {
        Ok(from_arrays(c, &c.args))
    }),
    built(TRINO, "map", "array array", |c| Ok(from_arrays(c, &c.args))),
    built(TRINO, "map", "", |c| {
        Ok(from_arrays(
            c,
            &[c.apply("ARRAY", &[])?, c.apply("ARRAY", &[])?],
        ))
    }),
    built(SPARK_TRINO, "map_from_entries", "array", |c| {
        let [key, value] = entry_types(c)?;
        Ok(c.rows("", map_type(key, value), &c.args, |r| {
            match r.items(0).contains(&Datum::Null) {
                true if r.is(Dialect::Trino) => Err(r.invalid("takes no NULL entry")),
                has_null => ok((!has_null).then(|| r.datum(0))),
            }
        }))
    }),
    built(TRINO, "multimap_from_entries", "array", |c| {
        let [key, value] = entry_types(c)?;
        Ok(c.rows("", map_type(key, list_of(value)), &c.args, |r| {
            Ok(multimap(r.items(0)))
        }))
    }),
    rows(
        ALL,
        "map_keys",
        "map",
        Of(|args| list_of(part_type(&args[0].data_type, 0))),
        |r| {
            Ok(r.items(0)
                .iter()
                .map(|entry| entry.item(0).clone())
                .collect())
        },
    ),
    rows(
        ALL,
        "map_values",
        "map",
        Of(|args| list_of(part_type(&args[0].data_type, 1))),
        |r| {
            Ok(r.items(0)
                .iter()
                .map(|entry| entry.item(1).clone())
                .collect())
        },
    ),
    rows(
        SPARK_TRINO,
        "map_entries",
        "map",
        Of(|args| {
            list_of(struct_of([
                ("key", part_type(&args[0].data_type, 0)),
                ("value", value_type(args)),
            ]))
        }),
        |r| Ok(r.datum(0)),
    ),
    rows(SPARK, "map_contains_key", "map key", Boolean, |r| {
        ok(value_of(r.items(0), &r.datum(1)).is_some())
    }),
    rows(HIVE_SPARK, "SUBSCRIPT", "map key", Of(value_type), look_up),
    rows(
        SPARK_TRINO,
        "element_at",
        "map key",
        Of(value_type),
        look_up,
    ),
    rows(SPARK, "try_element_at", "map key", Of(value_type), look_up),
    rows(TRINO, "SUBSCRIPT", "map key", Of(value_type), |r| {
        value_of(r.items(0), &r.datum(1))
            .cloned()
            .ok_or_else(|| Error::invalid("a key is not in its map"))
    }),
    built(SPARK_TRINO, "map_concat", "map map*", |c| {
        let maps = unify(c.rules, c.name, &c.args)?;
        Ok(c.rows("", maps[0].data_type.clone(), &maps, |r| {
            let entries = (0..r.len()).flat_map(|position| r.items(position));
            // In Trino the last value of a key wins, and in Spark a key that comes twice is an error.
            Ok(if r.is(Dialect::Trino) {
                first_of_each_key(entries.rev())
            } else {
                entries.cloned().collect()
            })
        }))
    }),
];

fn value_type(args: &[Value]) -> DataType {
    part_type(&args[0].data_type, 1)
}

pub(super) fn value_of<'d>(entries: &'d [Datum], key: &Datum) -> Option<&'d Datum> {
    entries
        .iter()
        .find(|entry| entry.item(0) == key)
        .map(|entry| entry.item(1))
}

fn look_up(row: &Row<'_>) -> Result<Datum> {
    ok(value_of(row.items(0), &row.datum(1)).cloned())
}

pub(super) fn first_of_each_key<'d>(entries: impl Iterator<Item = &'d Datum>) -> Datum {
    let mut seen = std::collections::HashSet::new();
    entries
        .filter(|entry| seen.insert(entry.item(0)))
        .cloned()
        .collect()
}

pub(super) fn multimap(entries: &[Datum]) -> Datum {
    let mut values = std::collections::BTreeMap::<_, Vec<_>>::new();
    entries.iter().for_each(|entry| {
        values
            .entry(entry.item(0))
            .or_default()
            .push(entry.item(1).clone())
    });
    values
        .into_iter()
        .map(|(key, values)| Datum::pair(key.clone(), values))
        .collect()
}

fn entry_types(call: &Call<'_>) -> Result<[DataType; 2]> {
    match call.type_of(Element) {
        entry @ DataType::Struct(_) if children(&entry).len() == 2 => {
            Ok([0, 1].map(|position| part_type(&entry, position)))
        }
        _ => Err(call.refusal()),
    }
}

fn from_arrays(call: &Call<'_>, arrays: &[Value]) -> Value {
    // Arrow has no map whose keys have no type.
    let key = Some(part_type(&arrays[0].data_type, 0))
        .filter(|key| !key.is_null())
        .unwrap_or(DataType::Utf8);
    call.rows(
        "",
        map_type(key, part_type(&arrays[1].data_type, 0)),
        arrays,
        |r| {
            if r.items(0).len() != r.items(1).len() {
                return Err(r.invalid("takes as many values as keys"));
            }
            Ok(r.items(0)
                .iter()
                .zip(r.items(1))
                .map(|(key, value)| Datum::pair(key.clone(), value.clone()))
                .collect())
        },
    )
}
