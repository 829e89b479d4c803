//! Hive's type names, as metastore records hold them.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};

use super::{MAX_TYPE_DEPTH, TextLimit, children, map_of};
use crate::{Error, ErrorKind, Result};

/// The Arrow type for a name such as `map<string,array<decimal(10,2)>>`.
pub fn parse_hive_type(name: &str) -> Result<DataType> {
    Ok(parse("", name, false)?.data_type().clone())
}

/// A column to write to: it and the fields in it carry their [`TextLimit`]s.
pub fn declared_field(name: &str, hive_type: &str) -> Result<Field> {
    parse(name, hive_type, true)
}

fn parse(name: &str, hive_type: &str, keeps_limits: bool) -> Result<Field> {
    let mut parser = Parser {
        rest: hive_type,
        keeps_limits,
    };
    let parsed = (parser.typed(name, 0)).and_then(|field| match parser.rest.trim() {
        "" => Ok(field),
        rest => Err(Error::corrupt(format!("unexpected `{rest}`"))),
    });
    parsed.map_err(|error| error.context(format!("type `{hive_type:.200}` is not supported")))
}

/// The nearest name that every Hive Metastore accepts for an Arrow type. It may lose detail, such as
/// a timestamp's zone, so a format that has a schema of its own reads that instead.
pub fn hive_type_name(data_type: &DataType) -> String {
    let child = |index: usize| match children(data_type).get(index) {
        Some(field) => hive_type_name(field.data_type()),
        None => "string".into(),
    };
    match data_type {
        DataType::Boolean => "boolean".into(),
        DataType::Int8 => "tinyint".into(),
        DataType::Int16 | DataType::UInt8 => "smallint".into(),
        DataType::Int32 | DataType::UInt16 => "int".into(),
        DataType::Int64 | DataType::UInt32 => "bigint".into(),
        DataType::UInt64 => "decimal(20,0)".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        DataType::Binary
        | DataType::LargeBinary
        | DataType::BinaryView
        | DataType::FixedSizeBinary(_) => "binary".into(),
        DataType::Date32 | DataType::Date64 => "date".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => {
            format!("array<{}>", child(0))
        }
        DataType::Map(..) => format!("map<{},{}>", child(0), child(1)),
        DataType::Struct(fields) => {
            let member = |field: &FieldRef| {
                format!("{}:{}", field.name(), hive_type_name(field.data_type()))
            };
            let fields = Vec::from_iter(fields.iter().map(member));
            format!("struct<{}>", fields.join(","))
        }
        _ => "string".into(),
    }
}

struct Parser<'a> {
    rest: &'a str,
    keeps_limits: bool,
}

impl<'a> Parser<'a> {
    fn typed(&mut self, field_name: &str, depth: usize) -> Result<Field> {
        if depth > MAX_TYPE_DEPTH {
            let problem = format!("it nests more than {MAX_TYPE_DEPTH} deep");
            return Err(Error::new(ErrorKind::LimitExceeded, problem));
        }
        let words = Vec::from_iter(self.until(&['<', '>', ',', '(']).split_whitespace());
        let name = words.join(" ").to_ascii_lowercase();
        let data_type = match name.as_str() {
            "array" => {
                self.expect('<')?;
                let element = self.typed(Field::LIST_FIELD_DEFAULT_NAME, depth + 1)?;
                DataType::List(Arc::new(element))
            }
            "map" => {
                self.expect('<')?;
                let key = self.typed("key", depth + 1)?;
                self.expect(',')?;
                map_of(key, self.typed("value", depth + 1)?)
            }
            "struct" => {
                self.expect('<')?;
                let mut fields = vec![self.field(depth + 1)?];
                while self.take(',') {
                    fields.push(self.field(depth + 1)?);
                }
                DataType::Struct(fields.into())
            }
            _ => return self.scalar(field_name, &name),
        };
        self.expect('>')?;
        Ok(Field::new(field_name, data_type, true))
    }

    fn scalar(&mut self, field_name: &str, name: &str) -> Result<Field> {
        let arguments = self.arguments()?;
        let field = Field::new(field_name, primitive(name, arguments)?, true);
        let length = arguments.and_then(|length| length.trim().parse().ok());
        let is_fixed = name == "char";
        Ok(
            match length.filter(|_| self.keeps_limits && name.ends_with("char")) {
                Some(length) => TextLimit { length, is_fixed }.on(field),
                None => field,
            },
        )
    }

    fn field(&mut self, depth: usize) -> Result<Field> {
        let name = if self.take('`') {
            let name = self.until(&['`']);
            self.expect('`')?;
            name
        } else {
            self.until(&[':', '>']).trim()
        };
        self.expect(':')?;
        self.typed(name, depth)
    }

    fn arguments(&mut self) -> Result<Option<&'a str>> {
        if !self.take('(') {
            return Ok(None);
        }
        let arguments = self.until(&[')']);
        self.expect(')')?;
        Ok(Some(arguments))
    }

    fn until(&mut self, ends: &[char]) -> &'a str {
        let end = self.rest.find(ends).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn take(&mut self, sign: char) -> bool {
        let after = self.rest.trim_start().strip_prefix(sign);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expect(&mut self, sign: char) -> Result<()> {
        if !self.take(sign) {
            return Err(Error::corrupt(format!("`{sign}` is missing")));
        }
        Ok(())
    }
}

fn primitive(name: &str, arguments: Option<&str>) -> Result<DataType> {
    Ok(match name {
        "boolean" => DataType::Boolean,
        "tinyint" => DataType::Int8,
        "smallint" => DataType::Int16,
        "int" | "integer" => DataType::Int32,
        "bigint" | "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" | "double precision" => DataType::Float64,
        "string" | "binary string" | "varchar" | "char" => DataType::Utf8,
        "binary" => DataType::Binary,
        "date" => DataType::Date32,
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "timestamp with local time zone" => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        }
        // Records from before Hive 0.13 give no precision.
        "decimal" => arguments
            .and_then(decimal)
            .unwrap_or(DataType::Decimal128(38, 10)),
        _ => {
            let problem = format!("`{name:.200}` has no Arrow type");
            return Err(Error::unsupported(problem));
        }
    })
}

fn decimal(arguments: &str) -> Option<DataType> {
    let (precision, scale) = arguments.split_once(',').unwrap_or((arguments, "0"));
    let precision: u8 = precision.trim().parse().ok()?;
    let scale: u8 = scale.trim().parse().ok()?;
    ((1..=38).contains(&precision) && scale <= precision)
        .then_some(DataType::Decimal128(precision, scale as i8))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::types::map_type;

    #[test]
    fn reads_the_spellings_of_real_records() {
        for (name, expected) in [
            ("LONG", DataType::Int64),
            ("double  precision", DataType::Float64),
            ("binary string", DataType::Utf8),
            ("varchar(10)", DataType::Utf8),
            ("decimal(7)", DataType::Decimal128(7, 0)),
            ("decimal( 7, 2 )", DataType::Decimal128(7, 2)),
            ("decimal", DataType::Decimal128(38, 10)),
            ("decimal(x,2)", DataType::Decimal128(38, 10)),
            (
                "struct<`a:b`: int>",
                DataType::Struct(vec![Field::new("a:b", DataType::Int32, true)].into()),
            ),
        ] {
            assert_eq!(parse_hive_type(name).unwrap(), expected, "{name}");
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        let error = parse_hive_type(&"array<".repeat(100_000)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    }

    fn any_type() -> impl Strategy<Value = DataType> {
        let leaf = prop_oneof![
            Just(DataType::Int8),
            Just(DataType::Utf8),
            Just(DataType::Timestamp(TimeUnit::Microsecond, None)),
            (1..=38u8).prop_map(|precision| DataType::Decimal128(precision, precision as i8 / 2)),
        ];
        leaf.prop_recursive(4, 16, 3, |inner| {
            let field =
                ("[a-zA-Z_]{1,5}", inner.clone()).prop_map(|(name, of)| Field::new(name, of, true));
            prop_oneof![
                inner
                    .clone()
                    .prop_map(|element| DataType::new_list(element, true)),
                (inner.clone(), inner).prop_map(|(key, value)| map_type(key, value)),
                prop::collection::vec(field, 1..4)
                    .prop_map(|fields| DataType::Struct(fields.into())),
            ]
        })
    }

    proptest! {
        #[test]
        fn names_round_trip(data_type in any_type()) {
            prop_assert_eq!(parse_hive_type(&hive_type_name(&data_type)).unwrap(), data_type);
        }

        #[test]
        fn a_nested_name_cut_short_is_refused(element in any_type(), cut in any::<prop::sample::Index>()) {
            let name = hive_type_name(&DataType::new_list(element, true));
            prop_assert!(parse_hive_type(&name[..cut.index(name.len())]).is_err());
        }
    }
}
