//! A column's type as a statement declares it, which says more than Arrow's type does.

use std::fmt;

use datafusion::arrow::datatypes::{DataType, Field};

use super::{children, hive_type_name};

const LIMIT: &str = "lakelet.text_limit";

/// The `n` of CHAR(n) or VARCHAR(n), which a field carries in its metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextLimit {
    /// In characters.
    pub length: u32,
    /// Whether it is a CHAR's.
    pub is_fixed: bool,
}

impl TextLimit {
    /// The field's limit, if it has one.
    pub fn of(field: &Field) -> Option<Self> {
        let (name, length) = field.metadata().get(LIMIT)?.split_once('(')?;
        Some(Self {
            length: length.strip_suffix(')')?.parse().ok()?,
            is_fixed: name == "char",
        })
    }

    /// The field with this limit.
    pub fn on(self, mut field: Field) -> Field {
        field.metadata_mut().insert(LIMIT.into(), self.to_string());
        field
    }
}

impl fmt::Display for TextLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.is_fixed { "char" } else { "varchar" };
        write!(f, "{name}({})", self.length)
    }
}

/// The nearest type of CREATE TABLE that holds a field's values, if there is one. A timestamp's
/// unit is left aside.
pub fn declared_type(field: &Field) -> Option<String> {
    use DataType::*;
    let parts = children(field.data_type());
    let part = |index: usize| declared_type(parts.get(index)?);
    Some(match field.data_type() {
        Utf8 | LargeUtf8 | Utf8View => {
            TextLimit::of(field).map_or("string".into(), |limit| limit.to_string())
        }
        Dictionary(_, plain) => return declared_type(&Field::new("", *plain.clone(), true)),
        Float16 => "float".into(),
        Timestamp(_, Some(_)) => "timestamp with local time zone".into(),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            let precision = precision.checked_add(scale.min(&0).unsigned_abs());
            let precision = precision.filter(|precision| *precision <= 38)?;
            format!("decimal({precision},{})", scale.max(&0))
        }
        List(_) | LargeList(_) | FixedSizeList(..) => format!("array<{}>", part(0)?),
        Map(..) => format!("map<{},{}>", part(0)?, part(1)?),
        Struct(fields) if !fields.is_empty() => {
            let member = |(index, field): (usize, &_)| {
                let name = Field::name(field);
                is_field_name(name).then_some(format!("{name}:{}", part(index)?))
            };
            let members = fields.iter().map(AsRef::as_ref).enumerate().map(member);
            format!("struct<{}>", members.collect::<Option<Vec<_>>>()?.join(","))
        }
        plain @ (Boolean | Float32 | Float64 | Date32 | Date64 | Timestamp(..)) => {
            hive_type_name(plain)
        }
        bytes @ (Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) => hive_type_name(bytes),
        number if number.is_integer() => hive_type_name(number),
        _ => return None,
    })
}

/// Whether the name of a struct's field can stand in a type that a metastore holds.
pub fn is_field_name(name: &str) -> bool {
    !name.is_empty() && name.trim() == name && !name.contains([':', ',', '<', '>', '`'])
}
