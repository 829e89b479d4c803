//! The types that CAST can name.

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo, TimezoneInfo};
use lakelet_core::operators::calendar::{INTERVAL, TIME, TIMESTAMP};
use lakelet_core::types::map_type;
use lakelet_core::{Error, Result};

use crate::planner::{Planner, refusal};

impl Planner<'_> {
    pub(super) fn data_type(&self, name: &ast::DataType) -> Result<DataType> {
        use ast::DataType::*;
        Ok(match name {
            Boolean | Bool => DataType::Boolean,
            TinyInt(None) => DataType::Int8,
            SmallInt(None) | Int2(None) => DataType::Int16,
            Int(None) | Integer(None) | Int4(None) => DataType::Int32,
            BigInt(None) | Int8(None) => DataType::Int64,
            Custom(name, arguments) if arguments.is_empty() && name.to_string() == "long" => {
                DataType::Int64
            }
            TinyIntUnsigned(None) => DataType::UInt8,
            SmallIntUnsigned(None) | Int2Unsigned(None) => DataType::UInt16,
            IntUnsigned(None) | IntegerUnsigned(None) | Int4Unsigned(None) => DataType::UInt32,
            BigIntUnsigned(None) | Int8Unsigned(None) => DataType::UInt64,
            Real | Float4 | Float(ExactNumberInfo::None | ExactNumberInfo::Precision(..=24)) => {
                DataType::Float32
            }
            Double(ExactNumberInfo::None)
            | DoublePrecision
            | Float8
            | Float(ExactNumberInfo::Precision(..=53)) => DataType::Float64,
            Decimal(digits) | Numeric(digits) | Dec(digits) => match *digits {
                ExactNumberInfo::None => DataType::Decimal128(18, 3),
                ExactNumberInfo::Precision(precision @ 1..=38) => {
                    DataType::Decimal128(precision as u8, 0)
                }
                ExactNumberInfo::PrecisionAndScale(precision @ 1..=38, scale @ 0..)
                    if scale as u64 <= precision =>
                {
                    DataType::Decimal128(precision as u8, scale as i8)
                }
                _ => {
                    return Err(Error::invalid(
                        "DECIMAL takes a precision from 1 to 38, and a scale that is no greater",
                    ));
                }
            },
            Varchar(_) | Char(_) | Character(_) | CharacterVarying(_) | Text | String(_) => {
                DataType::Utf8View
            }
            Bytea | Binary(None) | Varbinary(None) | Blob(None) => DataType::Binary,
            Date => DataType::Date32,
            Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIME,
            TimestampNtz(None) => TIMESTAMP,
            Timestamp(places @ (None | Some(0 | 3 | 6 | 9)), zone) => {
                let unit = match places {
                    Some(0) => TimeUnit::Second,
                    Some(3) => TimeUnit::Millisecond,
                    Some(9) => TimeUnit::Nanosecond,
                    _ => TimeUnit::Microsecond,
                };
                let has_zone = matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone);
                DataType::Timestamp(unit, has_zone.then(|| self.zone().into()))
            }
            Interval {
                fields: None,
                precision: None,
            } => INTERVAL,
            Array(ArrayElemTypeDef::SquareBracket(element, Some(length @ ..=0x7fff_ffff))) => {
                DataType::new_fixed_size_list(self.data_type(element)?, *length as i32, true)
            }
            Array(
                ArrayElemTypeDef::AngleBracket(element)
                | ArrayElemTypeDef::SquareBracket(element, None)
                | ArrayElemTypeDef::Parenthesis(element),
            ) => DataType::new_list(self.data_type(element)?, true),
            Map(key, value) => map_type(self.data_type(key)?, self.data_type(value)?),
            Struct(fields, _) if !fields.is_empty() => {
                let fields = fields.iter().enumerate().map(|(position, field)| {
                    let name = field.field_name.as_ref();
                    let name = name.map_or(format!("c{position}"), |name| name.value.clone());
                    Ok(Field::new(name, self.data_type(&field.field_type)?, true))
                });
                DataType::Struct(fields.collect::<Result<Vec<_>>>()?.into())
            }
            other => return Err(refusal(format!("the type {other}"))),
        })
    }
}
