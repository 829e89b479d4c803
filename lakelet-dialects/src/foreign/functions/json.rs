//! Functions of JSON, and Spark's of CSV.

use std::collections::HashMap;

use super::prelude::*;
use crate::foreign::json::{
    self, Json, Layout, Reader, Shape, Step, Writer, standardized, steps_of,
};
use crate::foreign::operators::type_named;
use crate::functions::date_patterns::Pattern;

pub(super) const FUNCTIONS: &[Function] = &[
    rows(HIVE_SPARK, "get_json_object", "text text", Text, |r| {
        let (text, steps) = (standardized(r.text(0)), path(r)?);
        let found = Json::first(&text).map_or(Vec::new(), |json| json.find(&steps, false));
        match found.as_slice() {
            [] => ok(Datum::Null),
            [one] if !steps.contains(&Step::Every) => ok(one.unquoted()?.unwrap_or("null".into())),
            [one] => ok(one.printed(Layout::Jackson)?),
            all => ok(format!(
                "[{}]",
                all.iter()
                    .map(|one| one.printed(Layout::Jackson))
                    .collect::<Result<Vec<_>>>()?
                    .join(",")
            )),
        }
    }),
    rows(SPARK_TRINO, "json_array_length", "text", Count, |r| {
        let text = if r.is(Dialect::Spark) {
            standardized(r.text(0))
        } else {
            r.text(0).into()
        };
        ok(
            if let Some(Shape::Array(elements)) = Json::first(&text).map(Json::shape) {
                Some(elements.len())
            } else {
                None
            },
        )
    }),
    rows(
        SPARK,
        "json_object_keys",
        "text",
        Texts,
        |r| match Json::first(&standardized(r.text(0))).map(Json::shape) {
            Some(Shape::Object(members)) => Ok(members.into_iter().map(|(key, _)| key).collect()),
            _ => ok(Datum::Null),
        },
    ),
    built(SPARK, "from_json, from_csv", "text text map?", read),
    built(SPARK, "to_json, to_csv", "any map?", write),
    built(TRINO, "json_parse", "text", |c| {
        Ok(json::parsed(&c.args[0]))
    }),
    rows(TRINO, "json_format", "json", Text, |r| Ok(r.datum(0))),
    rows(TRINO, "json_extract", "text text", Of(|_| JSON), |r| {
        ok(found(r)?
            .map(|json| json.printed(Layout::Jackson))
            .transpose()?)
    }),
    rows(
        TRINO,
        "json_extract_scalar",
        "text text",
        Text,
        |r| match found(r)?.filter(|json| json.is_scalar()).map(Json::shape) {
            Some(Shape::Text(text)) => ok(text),
            Some(Shape::Number(digits)) => ok(digits),
            Some(Shape::Boolean(flag)) => ok(flag.to_string()),
            _ => ok(Datum::Null),
        },
    ),
    rows(TRINO, "json_size", "text text", Long, |r| {
        ok(found(r)?.map(|json| match json.shape() {
            Shape::Array(elements) => elements.len(),
            Shape::Object(members) => members.len(),
            _ => 0,
        }))
    }),
    rows(TRINO, "is_json_scalar", "text", Boolean, |r| {
        ok(Json::whole(r.text(0))
            .ok_or_else(|| r.invalid("takes only JSON"))?
            .is_scalar())
    }),
    rows(TRINO, "json_array_contains", "text any", Boolean, |r| {
        let Some(Shape::Array(elements)) = Json::first(r.text(0)).map(Json::shape) else {
            return ok(Datum::Null);
        };
        let sought = r.datum(1);
        if let Datum::Decimal(_) | Datum::List(_) = sought {
            return Err(r.unusual(type_name(r.data_type(1))));
        }
        ok(elements.iter().any(|element| {
            sought
                == match element.shape() {
                    Shape::Boolean(flag) => flag.into(),
                    Shape::Text(text) => text.into(),
                    Shape::Number(digits) => digits
                        .parse::<i64>()
                        .map_or_else(|_| digits.parse::<f64>().ok().into(), Datum::from),
                    _ => Datum::Null,
                }
        }))
    }),
];

fn path(row: &Row<'_>) -> Result<std::sync::Arc<Vec<Step>>> {
    row.compiled(row.text(1), |path| {
        steps_of(path, row.is(Dialect::Trino))
            .ok_or_else(|| untranslatable(format!("the JSON path '{path}'")))
    })
}

fn found<'r>(row: &'r Row<'_>) -> Result<Option<Json<'r>>> {
    let steps = path(row)?;
    Ok(Json::first(row.text(0)).and_then(|json| json.find(&steps, true).pop()))
}

/// One value of `json_tuple`.
pub(super) fn member(row: &Row<'_>) -> Result<Datum> {
    let text = standardized(row.text(0));
    let Some(Shape::Object(members)) = Json::first(&text)
        .map(Json::shape)
        .filter(|_| !row.is_null(1))
    else {
        return ok(Datum::Null);
    };
    let last = members
        .into_iter()
        .rfind(|(key, value)| key == row.text(1) && !value.is_null());
    ok(last.map(|(_, value)| value.unquoted()).transpose()?)
}

/// The patterns of dates and of timestamps. No other option is translated.
fn patterns(call: &Call<'_>, position: usize) -> Result<[Option<String>; 2]> {
    let given = if position < call.args.len() {
        call.constant(position)?
    } else {
        Datum::Null
    };
    let text = |entry: &Datum, at| entry.item(at).text().unwrap_or_default().to_owned();
    let mut options = HashMap::<_, _>::from_iter(
        given
            .items()
            .iter()
            .map(|entry| (text(entry, 0).to_lowercase(), text(entry, 1))),
    );
    let patterns = ["dateformat", "timestampformat"].map(|key| options.remove(key));
    options.keys().next().map_or(Ok(patterns), |other| {
        Err(untranslatable(format!(
            "the option {other} of {}",
            call.name
        )))
    })
}

fn require_utc_for_times(call: &Call<'_>, data_type: &DataType) -> Result<()> {
    if Kind::of(data_type) == Kind::Timestamp {
        call.rules.require_utc()?;
    }
    children(data_type)
        .iter()
        .try_for_each(|part| require_utc_for_times(call, part.data_type()))
}

/// A type, or a list of columns as in CREATE TABLE.
fn schema(call: &Call<'_>) -> Result<DataType> {
    let text = call.word(1)?.replace(": ", ":");
    let text = ["STRUCT<", "Struct<"]
        .iter()
        .fold(text, |text, spelled| text.replace(spelled, "struct<"));
    let data_type = type_named(call.rules, &text)
        .or_else(|| type_named(call.rules, &format!("struct<{text}>")));
    fn is_readable(data_type: &DataType) -> bool {
        Kind::of(data_type) != Kind::Binary
            && children(data_type)
                .iter()
                .all(|part| is_readable(part.data_type()))
    }
    data_type
        .filter(|found| found.is_nested() && is_readable(found))
        .ok_or_else(|| untranslatable(format!("the schema '{text}'")))
}

fn read(call: &Call<'_>) -> Result<Value> {
    let (result, patterns) = (schema(call)?, patterns(call, 2)?);
    require_utc_for_times(call, &result)?;
    let [dates, timestamps] = patterns.each_ref().map(|pattern| {
        pattern
            .as_deref()
            .map(|it| super::date_formats::java_pieces(it).map(Pattern::Java))
            .transpose()
    });
    let reader = Reader {
        dates: dates?,
        timestamps: timestamps?,
    };
    let is_csv = call.name == "from_csv";
    Ok(call.rows(
        &format!("{patterns:?}"),
        result,
        &call.args[..1],
        move |r| {
            if is_csv {
                if r.text(0).contains(['\\', '\n']) {
                    return Err(r.unusual("a backslash or a line break"));
                }
                let record = csv::ReaderBuilder::new()
                    .has_headers(false)
                    .from_reader(r.bytes(0))
                    .into_records()
                    .flatten()
                    .next()
                    .unwrap_or_default();
                let field = |(position, field): (
                    usize,
                    &std::sync::Arc<datafusion::arrow::datatypes::Field>,
                )| {
                    record
                        .get(position)
                        .filter(|text| !text.is_empty())
                        .map_or(Ok(None), |text| reader.read_text(text, field.data_type()))
                };
                return children(r.result).iter().enumerate().map(field).collect();
            }
            let text = standardized(r.text(0));
            let is_struct = |data_type: &DataType| Kind::of(data_type) == Kind::Struct;
            let read = match Json::first(&text) {
                Some(json)
                    if Kind::of(r.result) == Kind::Array
                        && is_struct(&part_type(r.result, 0))
                        && matches!(json.shape(), Shape::Object(_)) =>
                {
                    reader
                        .read(json, &part_type(r.result, 0))?
                        .map(|only| vec![only].into())
                }
                Some(json) if !json.is_null() => reader.read(json, r.result)?,
                _ => None,
            };
            // A text that is no JSON gives a struct of NULLs.
            ok(read
                .or((is_struct(r.result) && !text.trim().is_empty())
                    .then(|| Datum::List(Vec::new()))))
        },
    ))
}

fn write(call: &Call<'_>) -> Result<Value> {
    let (from, patterns) = (call.type_of(Same), patterns(call, 1)?);
    let is_csv = call.name == "to_csv";
    if !from.is_nested() || (is_csv && Kind::of(&from) != Kind::Struct) {
        return Err(call.refusal());
    }
    require_utc_for_times(call, &from)?;
    let pieces = |position: usize, default| {
        super::date_formats::java_pieces(patterns[position].as_deref().unwrap_or(default))
    };
    let writer = Writer::Spark {
        dates: pieces(0, "yyyy-MM-dd")?,
        timestamps: pieces(1, "yyyy-MM-dd'T'HH:mm:ss.SSSXXX")?,
    };
    Ok(call.rows(
        &format!("{patterns:?}"),
        DataType::Utf8,
        &call.args[..1],
        move |r| {
            if !is_csv {
                return ok(writer.write(&r.datum(0), &from)?);
            }
            let cells = r.items(0).iter().enumerate().map(|(position, value)| {
                if value.is_null() {
                    return Ok(String::new());
                }
                let text = writer
                    .text(value, &part_type(&from, position))?
                    .trim()
                    .to_owned();
                let needs_quotes = text.is_empty() || text.contains([',', '"', '\n']);
                Ok(if needs_quotes {
                    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
                } else {
                    text
                })
            });
            ok(cells.collect::<Result<Vec<_>>>()?.join(","))
        },
    ))
}
