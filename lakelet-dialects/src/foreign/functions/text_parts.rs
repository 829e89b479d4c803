//! Functions that find parts of a text, and take them.

use std::ops::Range;

use super::prelude::*;

pub(super) const FUNCTIONS: &[Function] = &[
    built(ALL, "substr, substring", "text integer integer?", |c| {
        // All agree on a start that is counted from the left.
        if c.args[1].as_integer() > Some(0)
            && c.args
                .get(2)
                .is_none_or(|length| length.as_integer() >= Some(0))
        {
            return c.as_own("substr");
        }
        Ok(c.rows("", DataType::Utf8, &c.args, |r| {
            ok(characters(r.text(0), range(r, r.text(0).chars().count())))
        }))
    }),
    rows(
        ALL,
        "substr, substring",
        "binary integer integer?",
        Binary,
        |r| ok(&r.bytes(0)[range(r, r.bytes(0).len())]),
    ),
    rows(SPARK, "left", "text integer", Text, |r| {
        ok(characters(r.text(0), 0..r.int(1).max(0) as usize))
    }),
    rows(SPARK, "left", "binary integer", Binary, |r| {
        ok(&r.bytes(0)[..r.bytes(0).len().min(r.int(1).max(0) as usize)])
    }),
    rows(SPARK, "right", "text integer", Text, |r| {
        ok(characters(
            r.text(0),
            r.text(0)
                .chars()
                .count()
                .saturating_sub(r.int(1).max(0) as usize)..usize::MAX,
        ))
    }),
    built(SPARK, "overlay", "text text integer integer?", |c| {
        c.as_own("overlay")
    }),
    rows(
        SPARK,
        "overlay",
        "binary binary integer integer?",
        Binary,
        |r| {
            let (whole, insert) = (r.bytes(0), r.bytes(1));
            let start = usize::try_from(r.int(2) - 1)
                .map_err(|_| r.unusual("a start before the first byte"))?;
            let end =
                start.saturating_add(usize::try_from(r.int_or(3, -1)).unwrap_or(insert.len()));
            ok([
                &whole[..start.min(whole.len())],
                insert,
                &whole[end.min(whole.len())..],
            ]
            .concat())
        },
    ),
    built(HIVE_SPARK, "substring_index", "text text integer", |c| {
        c.as_own("substr_index")
    }),
    built(HIVE_SPARK, "instr", "text text", position),
    built(TRINO, "strpos", "text text", position),
    built(ALL, "POSITION", "text text", position),
    rows(TRINO, "strpos", "text text integer", Long, |r| {
        let (text, sought, instance) = (r.text(0), r.text(1), r.int(2));
        let starts = text
            .char_indices()
            .zip(1_i64..)
            .filter(|((start, _), _)| text[*start..].starts_with(sought));
        let mut found = Vec::from_iter(starts.map(|(_, position)| position)).into_iter();
        match instance {
            0 => Err(r.invalid("counts instances from 1")),
            _ if sought.is_empty() => ok(1),
            1.. => ok(found.nth(instance as usize - 1).unwrap_or(0)),
            _ => ok(found
                .nth_back(instance.unsigned_abs() as usize - 1)
                .unwrap_or(0)),
        }
    }),
    all_rows(
        HIVE_SPARK,
        "locate, position",
        "text text integer?",
        Int,
        |r| match r.int_or(2, i64::from(!r.has(2))) {
            _ if r.has(2) && r.is_null(2) => ok(0),
            _ if r.is_null(0) || r.is_null(1) => ok(Datum::Null),
            ..=0 => ok(0),
            _ if r.text(0).is_empty() => ok(1),
            start => {
                let rest = characters(r.text(1), start as usize - 1..usize::MAX);
                ok(rest
                    .find(r.text(0))
                    .map_or(0, |found| start + rest[..found].chars().count() as i64))
            }
        },
    ),
    rows(HIVE_SPARK, "find_in_set", "text text", Int, |r| {
        ok(r.text(1)
            .split(',')
            .position(|item| item == r.text(0))
            .map_or(0, |found| found + 1))
    }),
    built(SPARK, "startswith", "text text", |c| {
        c.as_own("starts_with")
    }),
    built(TRINO, "starts_with", "text text", |c| {
        c.as_own("starts_with")
    }),
    built(SPARK, "endswith", "text text", |c| c.as_own("ends_with")),
    built(SPARK, "contains", "text text", |c| c.as_own("contains")),
    rows(SPARK, "startswith", "binary binary", Boolean, |r| {
        ok(r.bytes(0).starts_with(r.bytes(1)))
    }),
    rows(SPARK, "endswith", "binary binary", Boolean, |r| {
        ok(r.bytes(0).ends_with(r.bytes(1)))
    }),
    rows(SPARK, "contains", "binary binary", Boolean, |r| {
        ok(r.bytes(1).is_empty()
            || r.bytes(0)
                .windows(r.bytes(1).len())
                .any(|run| run == r.bytes(1)))
    }),
    built(SPARK, "split_part", "text text integer", |c| {
        c.as_own("split_part")
    }),
    rows(TRINO, "split_part", "text text integer", Text, |r| {
        match (r.int(2), r.text(1)) {
            (..=0, _) => Err(r.invalid("counts from 1")),
            (position, "") => ok(r
                .text(0)
                .chars()
                .nth(position as usize - 1)
                .map(String::from)),
            (position, separator) => ok(r.text(0).split(separator).nth(position as usize - 1)),
        }
    }),
    rows(TRINO, "split", "text text integer?", Texts, |r| {
        match r.int_or(2, i64::MAX) {
            most if most > 0 && !r.text(1).is_empty() => {
                Ok(r.text(0).splitn(most as usize, r.text(1)).collect())
            }
            _ => Err(r.invalid("takes a separator that is not empty, and a positive limit")),
        }
    }),
    rows(
        TRINO,
        "split_to_map",
        "text text text",
        Of(|_| map_type(DataType::Utf8, DataType::Utf8)),
        |r| ok(entries(r)?),
    ),
    rows(
        TRINO,
        "split_to_multimap",
        "text text text",
        Of(|_| map_type(DataType::Utf8, list_of(DataType::Utf8))),
        |r| Ok(super::maps::multimap(&entries(r)?)),
    ),
];

fn position(call: &Call<'_>) -> Result<Value> {
    Ok(call.as_count(call.as_own("strpos")?))
}

pub(super) fn characters(text: &str, range: Range<usize>) -> &str {
    let offset = |position: usize| {
        text.char_indices()
            .nth(position)
            .map_or(text.len(), |(offset, _)| offset)
    };
    &text[offset(range.start)..offset(range.end)]
}

/// What `substr` takes of so many. A negative start counts from the end.
fn range(row: &Row<'_>, count: usize) -> Range<usize> {
    let first = match row.int(1) {
        0 if row.is(Dialect::Trino) => return 0..0,
        start @ 0.. => (start - 1).max(0),
        start => count as i64 + start,
    };
    // Only Spark lets the range begin before the text does.
    if first < 0 && !row.is(Dialect::Spark) {
        return 0..0;
    }
    let within = |position: i64| position.clamp(0, count as i64) as usize;
    within(first)..within(first.saturating_add(row.int_or(2, i64::MAX).max(0)))
}

fn entries(row: &Row<'_>) -> Result<Vec<Datum>> {
    let (between, within) = (row.text(1), row.text(2));
    if between.is_empty() || within.is_empty() || between == within {
        return Err(row.invalid("takes two separators that differ"));
    }
    let entry = |entry: &str| match entry.split_once(within) {
        Some((key, value)) if !value.contains(within) => Ok(Datum::pair(key, value)),
        _ => Err(row.invalid("takes entries that each have the second separator once")),
    };
    row.text(0).split_terminator(between).map(entry).collect()
}
