//! The types of a file: each before those inside it, with the row's struct first.

use datafusion::arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use orc_rust::proto::Type;
use orc_rust::proto::r#type::Kind;

use crate::types::{TextLimit, children};
use crate::{Error, Result};

pub(super) fn of(columns: &Fields, marks_instants: bool) -> Result<Vec<Type>> {
    let mut types = Vec::new();
    add(
        &Field::new_struct("", columns.clone(), false),
        marks_instants,
        &mut types,
    )?;
    Ok(types)
}

fn add(field: &Field, marks_instants: bool, types: &mut Vec<Type>) -> Result<()> {
    let mut own = Type::default();
    let kind = match field.data_type() {
        DataType::Boolean => Kind::Boolean,
        DataType::Int8 => Kind::Byte,
        DataType::Int16 => Kind::Short,
        DataType::Int32 => Kind::Int,
        DataType::Int64 => Kind::Long,
        DataType::Float32 => Kind::Float,
        DataType::Float64 => Kind::Double,
        DataType::Binary => Kind::Binary,
        DataType::Date32 => Kind::Date,
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) if marks_instants => {
            Kind::TimestampInstant
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => Kind::Timestamp,
        DataType::List(_) => Kind::List,
        DataType::Map(..) => Kind::Map,
        DataType::Utf8 => {
            let limit = TextLimit::of(field);
            own.maximum_length = limit.map(|limit| limit.length);
            limit.map_or(Kind::String, |limit| {
                if limit.is_fixed {
                    Kind::Char
                } else {
                    Kind::Varchar
                }
            })
        }
        DataType::Decimal128(precision, scale) => {
            own.precision = Some((*precision).into());
            own.scale = Some(scale.unsigned_abs().into());
            Kind::Decimal
        }
        DataType::Struct(members) => {
            own.field_names = members.iter().map(|member| member.name().clone()).collect();
            Kind::Struct
        }
        other => {
            return Err(Error::unsupported(format!(
                "{other} cannot be written to an ORC file"
            )));
        }
    };
    own.set_kind(kind);
    let place = types.len();
    types.push(own);
    for part in children(field.data_type()) {
        let next = types.len() as u32;
        types[place].subtypes.push(next);
        add(part, marks_instants, types)?;
    }
    Ok(())
}
