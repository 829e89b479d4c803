//! Structs, which Trino calls rows.

use super::prelude::*;
use crate::planner::field;

pub(super) const FUNCTIONS: &[Function] = &[
    built(HIVE_SPARK, "named_struct", "any any any*", |c| {
        c.as_own("named_struct")
    }),
    built(HIVE_SPARK, "ROW", "any any*", |c| {
        of_values(c, |position| format!("col{}", position + 1))
    }),
    built(TRINO, "ROW, row", "any any*", |c| {
        of_values(c, |position| format!("_field{position}"))
    }),
    built(ALL, "FIELD", "struct text", |c| {
        field(c.arg(0), &c.word(1)?)
    }),
    built(HIVE_SPARK, "SUBSCRIPT", "struct text", |c| {
        field(c.arg(0), &c.word(1)?)
    }),
    built(HIVE_SPARK, "FIELD", "map text", |c| {
        c.apply("SUBSCRIPT", &c.args)
    }),
    built(HIVE_SPARK, "FIELD", "array text", |c| {
        let (element, name) = (c.type_of(Element), c.word(1)?);
        let position = children(&element)
            .iter()
            .position(|field| field.name().to_lowercase() == name);
        Ok(field_of_each(
            c,
            &c.args[0],
            position
                .filter(|_| Kind::of(&element) == Kind::Struct)
                .ok_or_else(|| c.refusal())?,
        ))
    }),
    built(TRINO, "SUBSCRIPT", "struct integer", |c| {
        let position = c
            .constant(1)?
            .integer()
            .and_then(|number| usize::try_from(number.checked_sub(1)?).ok());
        let found = position.and_then(|position| children(&c.args[0].data_type).get(position));
        field(
            c.arg(0),
            found
                .ok_or_else(|| Error::invalid("the row has no such field"))?
                .name(),
        )
    }),
];

fn of_values(call: &Call<'_>, name: fn(usize) -> String) -> Result<Value> {
    let named = call
        .args
        .iter()
        .enumerate()
        .flat_map(|(position, value)| [Value::literal(name(position).as_str()), value.clone()]);
    call.own().call("named_struct", &Vec::from_iter(named))
}

/// An array of one field of an array's structs.
pub(super) fn field_of_each(call: &Call<'_>, array: &Value, position: usize) -> Value {
    let result = list_of(part_type(&part_type(&array.data_type, 0), position));
    call.rows(
        &position.to_string(),
        result,
        std::slice::from_ref(array),
        move |r| {
            Ok(r.items(0)
                .iter()
                .map(|item| item.item(position).clone())
                .collect())
        },
    )
}
