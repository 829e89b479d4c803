//! Functions that make and measure text.

use datafusion::logical_expr::{Operator, binary_expr};

use super::prelude::*;

/// What Java's `Character.isWhitespace` accepts, and so Trino trims.
const WHITESPACE: &str = " \t\n\u{b}\u{c}\r\u{1c}\u{1d}\u{1e}\u{1f}\u{1680}\u{2000}\u{2001}\u{2002}\
    \u{2003}\u{2004}\u{2005}\u{2006}\u{2008}\u{2009}\u{200a}\u{2028}\u{2029}\u{205f}\u{3000}";

pub(super) const FUNCTIONS: &[Function] = &[
    built(ALL, "concat, ||", "text text*", |c| {
        // Unlike DataFusion's `concat`, its operator gives NULL for a NULL.
        let parts = c
            .args
            .iter()
            .map(|part| c.own().cast(part, &DataType::Utf8View))
            .collect::<Result<Vec<_>>>()?;
        let joined = parts
            .into_iter()
            .map(|part| part.expr)
            .reduce(|left, right| binary_expr(left, Operator::StringConcat, right));
        Ok(Value::new(joined.unwrap_or_default(), DataType::Utf8View))
    }),
    built(ALL, "concat_ws", "text any*", |c| {
        let as_text = |part: &Value| {
            c.convert(
                part,
                &if part.kind() == Kind::Array {
                    list_of(DataType::Utf8)
                } else {
                    DataType::Utf8
                },
            )
        };
        let parts = c.args.iter().map(as_text).collect::<Result<Vec<_>>>()?;
        Ok(c.all_rows("", DataType::Utf8, &parts, |r| {
            let of = |position| {
                r.items(position).iter().filter_map(Datum::text).chain(
                    (r.data_type(position).is_string() && !r.is_null(position))
                        .then(|| r.text(position)),
                )
            };
            let lacks_array =
                r.is(Dialect::Trino) && r.has(1) && r.is_null(1) && r.data_type(1).is_nested();
            ok((!r.is_null(0) && !lacks_array)
                .then(|| Vec::from_iter((1..r.len()).flat_map(of)).join(r.text(0))))
        }))
    }),
    // Trino maps one letter to one.
    rows(TRINO, "upper", "text", Text, |r| {
        ok(String::from_iter(r.text(0).chars().map(|letter| {
            Some(letter.to_uppercase())
                .filter(|upper| upper.len() == 1)
                .and_then(|mut upper| upper.next())
                .unwrap_or(letter)
        })))
    }),
    rows(TRINO, "lower", "text", Text, |r| {
        ok(String::from_iter(
            r.text(0)
                .chars()
                .filter_map(|letter| letter.to_lowercase().next()),
        ))
    }),
    built(HIVE_SPARK, "upper, ucase", "text", |c| c.as_own("upper")),
    built(HIVE_SPARK, "lower, lcase", "text", |c| c.as_own("lower")),
    built(SPARK, "initcap, translate", "text text*", |c| {
        c.as_own(c.name)
    }),
    built(TRINO, "translate", "text text text", |c| c.as_own(c.name)),
    built(ALL, "reverse", "text", |c| c.as_own("reverse")),
    built(ALL, "length", "text", length),
    built(ALL, "length", "binary", length),
    built(
        HIVE_SPARK,
        "char_length, character_length, len",
        "text",
        length,
    ),
    built(
        HIVE_SPARK,
        "char_length, character_length, len",
        "binary",
        length,
    ),
    rows(HIVE_SPARK, "octet_length", "binary", Int, |r| {
        ok(r.bytes(0).len())
    }),
    rows(SPARK, "bit_length", "binary", Int, |r| {
        ok(8 * r.bytes(0).len())
    }),
    built(ALL, "TRIM, LTRIM, RTRIM", "text text?", trim),
    built(ALL, "trim, ltrim, rtrim", "text", trim),
    built(TRINO, "trim, ltrim, rtrim", "text text", trim),
    built(SPARK, "btrim", "text text?", trim),
    // Here the characters come first.
    built(SPARK, "trim, ltrim, rtrim", "text text", |c| {
        c.apply(&c.name.to_uppercase(), &[c.arg(1), c.arg(0)])
    }),
    rows(ALL, "lpad, rpad", "text integer text", Text, pad),
    rows(SPARK, "lpad, rpad", "text integer", Text, pad),
    rows(HIVE_SPARK, "repeat", "text integer", Text, |r| {
        ok(r.text(0).repeat(r.allow(r.int(1), r.text(0).len())?))
    }),
    rows(HIVE_SPARK, "space", "integer", Text, |r| {
        ok(" ".repeat(r.allow(r.int(0), 1)?))
    }),
    rows(ALL, "replace", "text text text?", Text, |r| {
        r.allow(
            r.text(0).len() as i64 / r.text(1).len().max(1) as i64,
            r.text(2).len(),
        )?;
        ok(if r.text(1).is_empty() && !r.is(Dialect::Trino) {
            r.text(0).into()
        } else {
            r.text(0).replace(r.text(1), r.text(2))
        })
    }),
    rows(SPARK, "ascii", "text", Int, |r| {
        ok(r.text(0).chars().next().map_or(0, u32::from))
    }),
    built(SPARK, "char, chr", "integer", |c| c.as_own("char")),
    rows(TRINO, "chr", "integer", Text, |r| {
        ok(u32::try_from(r.int(0))
            .ok()
            .and_then(char::from_u32)
            .ok_or_else(|| r.invalid("takes a code point"))?
            .to_string())
    }),
    rows(TRINO, "codepoint", "text", Int, |r| {
        ok(u32::from(
            r.text(0)
                .parse::<char>()
                .map_err(|_| r.invalid("takes one character"))?,
        ))
    }),
    built(HIVE_SPARK, "format_string, printf", "text any*", |c| {
        let is_alike = |value: &Value| {
            matches!(
                value.kind(),
                Kind::Text | Kind::Integer | Kind::Boolean | Kind::Null
            )
        };
        let has_any_as_text = c.word(0)?.contains("%s");
        if has_any_as_text && !c.args.iter().all(is_alike) {
            Err(c.refusal())
        } else {
            c.as_own("format_string")
        }
    }),
    built(TRINO, "format", "text any any*", |c| {
        super::Site::new(
            crate::foreign::Rules {
                dialect: Dialect::Spark,
                ..c.rules
            },
            c.site.state,
        )
        .apply("format_string", &c.args)
    }),
    built(SPARK, "soundex", "text", |c| c.as_own("soundex")),
    rows(HIVE_SPARK, "levenshtein", "text text integer?", Int, |r| {
        ok(Some(distance(r)?)
            .filter(|edits| *edits <= r.int_or(2, i64::MAX))
            .unwrap_or(-1))
    }),
    rows(TRINO, "levenshtein_distance", "text text", Long, |r| {
        ok(distance(r)?)
    }),
    rows(TRINO, "hamming_distance", "text text", Long, |r| {
        ok(strsim::hamming(r.text(0), r.text(1))
            .map_err(|_| r.invalid("takes texts of one length"))?)
    }),
    rows(SPARK_TRINO, "luhn_check", "text", Boolean, |r| {
        let digits =
            r.text(0)
                .chars()
                .rev()
                .zip([1, 2].into_iter().cycle())
                .map(|(digit, weight)| {
                    digit
                        .to_digit(10)
                        .map(|digit| digit * weight)
                        .map(|it| u64::from(it / 10 + it % 10))
                });
        match digits.sum::<Option<u64>>() {
            None if r.is(Dialect::Trino) => Err(r.invalid("takes only digits")),
            sum => ok(!r.text(0).is_empty() && sum.is_some_and(|sum| sum % 10 == 0)),
        }
    }),
    all_rows(SPARK, "mask", "text text? text? text? text?", Text, |r| {
        let masked = r.text(0).chars().map(|sign| {
            let (position, default) = match sign {
                _ if sign.is_uppercase() => (1, "X"),
                _ if sign.is_lowercase() => (2, "x"),
                _ if sign.is_ascii_digit() => (3, "n"),
                _ => (4, ""),
            };
            r.text_or(position, if r.has(position) { "" } else { default })
                .chars()
                .next()
                .unwrap_or(sign)
        });
        ok((!r.is_null(0)).then(|| String::from_iter(masked)))
    }),
];

fn length(call: &Call<'_>) -> Result<Value> {
    Ok(call.as_count(call.as_own("character_length")?))
}

fn trim(call: &Call<'_>) -> Result<Value> {
    let name = match call.name.to_lowercase().as_str() {
        "ltrim" => "ltrim",
        "rtrim" => "rtrim",
        _ => "btrim",
    };
    call.own().call(
        name,
        &[
            call.arg(0),
            call.arg_or(
                1,
                if call.is(Dialect::Trino) {
                    WHITESPACE
                } else {
                    " "
                },
            ),
        ],
    )
}

fn pad(row: &Row<'_>) -> Result<Datum> {
    let filler = row.text_or(2, " ");
    if !row.is(Dialect::Spark) && (row.int(1) < 0 || filler.is_empty()) {
        return row.fail("takes a length that is not negative, and something to pad with");
    }
    let length = row.allow(row.int(1), char::MAX.len_utf8())?;
    let kept = Vec::from_iter(row.text(0).chars().take(length));
    let padding = String::from_iter(filler.chars().cycle().take(length - kept.len()));
    let kept = String::from_iter(kept);
    ok(if row.name == "lpad" {
        padding + &kept
    } else {
        kept + &padding
    })
}

fn distance(row: &Row<'_>) -> Result<i64> {
    // Its time grows with the product of the lengths.
    if row.text(0).len().saturating_mul(row.text(1).len()) > 1 << 30 {
        return Err(Error::new(
            lakelet_core::ErrorKind::LimitExceeded,
            format!("the texts of {} are too long", row.name),
        ));
    }
    Ok(strsim::levenshtein(row.text(0), row.text(1)) as i64)
}
