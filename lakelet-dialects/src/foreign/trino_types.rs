//! Trino's type names, such as `array(row("a b" varchar(3), c timestamp(3) with time zone))`.

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use lakelet_core::types::{MAX_TYPE_DEPTH, map_type, parse_hive_type};
use lakelet_core::{Error, Result};

use super::value::{JSON, Kind, children, part_type, type_name};

pub(crate) fn trino_type_name(data_type: &DataType) -> String {
    let part = |position| trino_type_name(&part_type(data_type, position));
    match (data_type, Kind::of(data_type)) {
        _ if *data_type == JSON => "json".into(),
        (_, Kind::Null) => "unknown".into(),
        (_, Kind::Text) => "varchar".into(),
        (_, Kind::Binary) => "varbinary".into(),
        (DataType::Int32, _) => "integer".into(),
        (DataType::Float32, _) => "real".into(),
        (DataType::Timestamp(unit, zone), _) => {
            let places = if *unit == TimeUnit::Nanosecond { 9 } else { 6 };
            format!(
                "timestamp({places}){}",
                if zone.is_some() {
                    " with time zone"
                } else {
                    ""
                }
            )
        }
        (_, Kind::Array) => format!("array({})", part(0)),
        (_, Kind::Map) => format!("map({}, {})", part(0), part(1)),
        (_, Kind::Struct) => {
            let fields = children(data_type).iter().enumerate();
            let fields = fields.map(|(at, field)| {
                format!("\"{}\" {}", field.name().replace('"', "\"\""), part(at))
            });
            format!("row({})", Vec::from_iter(fields).join(", "))
        }
        _ => type_name(data_type),
    }
}

pub(crate) fn parse_trino_type(name: &str) -> Result<DataType> {
    parse(name, 0).ok_or_else(|| Error::unsupported(format!("type `{name:.200}` is not supported")))
}

fn parse(name: &str, depth: usize) -> Option<DataType> {
    if depth > MAX_TYPE_DEPTH {
        return None;
    }
    let (base, rest) = name.split_once('(').unwrap_or((name, ")"));
    let (arguments, suffix) = rest.rsplit_once(')')?;
    let base = format!("{}{suffix}", base.trim()).to_lowercase();
    let inner = |name| parse(name, depth + 1);
    let hive_name = match (base.trim(), split_at_commas(arguments).as_slice()) {
        ("array", [element]) => return Some(DataType::new_list(inner(element)?, true)),
        ("map", [key, value]) => return Some(map_type(inner(key)?, inner(value)?)),
        ("row", fields) => {
            let fields = fields.iter().map(|field| {
                let (name, data_type) = match field.strip_prefix('"') {
                    Some(quoted) => quoted.split_once("\" ")?,
                    None => field.split_once(' ')?,
                };
                Some(Field::new(name, inner(data_type)?, true))
            });
            return Some(DataType::Struct(fields.collect::<Option<_>>()?));
        }
        ("unknown", _) => return Some(DataType::Null),
        ("json", _) => return Some(JSON),
        ("double precision", _) => "double",
        ("decimal", [""]) => "decimal(38,0)",
        ("decimal", _) => name,
        ("real", _) => "float",
        ("varbinary", _) => "binary",
        ("timestamp with time zone", _) => "timestamp with local time zone",
        (same, _) => same,
    };
    parse_hive_type(hive_name).ok()
}

/// At the commas that are outside brackets and quotes.
fn split_at_commas(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let mut quoted = false;
    let parts = text.split(|character| {
        match character {
            '"' => quoted = !quoted,
            '(' if !quoted => depth += 1,
            ')' if !quoted => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0 && !quoted
    });
    parts.map(str::trim).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_nested_types() {
        for (trino, hive) in [
            ("decimal(10, 2)", "decimal(10,2)"),
            (
                "timestamp(3) with time zone",
                "timestamp with local time zone",
            ),
            ("map(varchar(3), array(real))", "map<string,array<float>>"),
            (
                r#"row("a, (b" integer,c row(d timestamp(6)))"#,
                "struct<`a, (b`:int,c:struct<d:timestamp>>",
            ),
        ] {
            assert_eq!(parse_trino_type(trino).ok(), parse_hive_type(hive).ok());
        }
    }

    #[test]
    fn refuses_the_rest() {
        let deep = format!("{}date{}", "array(".repeat(1_000), ")".repeat(1_000));
        for name in ["time(3)", "array(", "row(integer)", &deep] {
            assert!(parse_trino_type(name).is_err(), "{name}");
        }
    }
}
