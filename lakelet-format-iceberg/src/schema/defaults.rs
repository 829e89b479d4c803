//! The value that a field has in the rows written before it was added, or written without it.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, ListArray, MapArray, StructArray, new_empty_array, new_null_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::concat;
use datafusion::arrow::compute::kernels::cast_utils::parse_decimal;
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::ScalarValue;
use lakelet_core::{Context, Error, Result};
use serde_json::Value;

use crate::types::{Field, Type};

/// The field's `initial-default` or its `write-default`.
pub(crate) fn default_value(field: &Field, json: Option<&Value>) -> Result<Option<ScalarValue>> {
    let Some(json) = json else {
        return Ok(None);
    };
    let value = one_value(json, &field.field_type)
        .context(|| format!("cannot read {json}, the default of `{}`", field.name))?;
    Ok(Some(ScalarValue::try_from_array(&value, 0)?))
}

/// An array of one value, from the specification's JSON form of it.
fn one_value(json: &Value, of_type: &Type) -> Result<ArrayRef> {
    let data_type = of_type.to_arrow()?;
    Ok(match (json, of_type, &data_type) {
        (Value::Null, ..) => new_null_array(&data_type, 1),
        (Value::Object(given), Type::Struct(fields), DataType::Struct(members)) => {
            let values = fields.iter().map(|field| {
                let json = (given.get(&field.id.to_string())).or(field.initial_default.as_ref());
                one_value(json.unwrap_or(&Value::Null), &field.field_type)
            });
            let values = values.collect::<Result<_>>()?;
            let members = members.clone();
            Arc::new(StructArray::try_new_with_length(members, values, None, 1)?)
        }
        (_, Type::List(element), DataType::List(item)) => {
            let values = many_values(json, element)?;
            let offsets = OffsetBuffer::from_lengths([values.len()]);
            Arc::new(ListArray::try_new(Arc::clone(item), offsets, values, None)?)
        }
        (_, Type::Map(entry), DataType::Map(item, _)) => {
            let [key, value] = entry.as_ref();
            let keys = many_values(&json["keys"], key)?;
            let offsets = OffsetBuffer::from_lengths([keys.len()]);
            let entries = StructArray::try_new(
                vec![key.to_arrow()?, value.to_arrow()?].into(),
                vec![keys, many_values(&json["values"], value)?],
                None,
            )?;
            let item = Arc::clone(item);
            Arc::new(MapArray::try_new(item, offsets, entries, None, false)?)
        }
        (_, Type::Primitive(_), _) => primitive(json, &data_type)?.to_array()?,
        _ => return Err(mismatch()),
    })
}

fn many_values(json: &Value, field: &Field) -> Result<ArrayRef> {
    let items = json.as_array().ok_or_else(mismatch)?;
    let mut values = vec![new_empty_array(&field.field_type.to_arrow()?)];
    for item in items {
        values.push(one_value(item, &field.field_type)?);
    }
    Ok(concat(&Vec::from_iter(values.iter().map(AsRef::as_ref)))?)
}

fn primitive(json: &Value, data_type: &DataType) -> Result<ScalarValue> {
    let untyped = match (json, data_type) {
        (Value::String(text), DataType::LargeBinary | DataType::FixedSizeBinary(_)) => {
            // A UUID is hexadecimal too, but for its hyphens.
            let bytes = hex::decode(text.replace('-', "")).map_err(Error::corrupt)?;
            ScalarValue::Binary(Some(bytes))
        }
        // Java gives a small decimal an exponent, which a cast does not take.
        (Value::String(text), &DataType::Decimal128(precision, scale)) => {
            let digits = parse_decimal::<Decimal128Type>(text, precision, scale)?;
            ScalarValue::Decimal128(Some(digits), precision, scale)
        }
        (Value::String(text), _) => text.as_str().into(),
        (Value::Number(days), DataType::Date32) => ScalarValue::Int64(days.as_i64()),
        (Value::Bool(_) | Value::Number(_), _) => json.to_string().into(),
        _ => return Err(mismatch()),
    };
    Ok(untyped.cast_to(data_type)?)
}

fn mismatch() -> Error {
    Error::corrupt("it is not of the field's type")
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::util::display::array_value_to_string;
    use serde_json::json;

    use super::*;

    fn shown(of_type: Value, default: Value) -> Result<String> {
        let value = one_value(&default, &serde_json::from_value(of_type).unwrap())?;
        Ok(array_value_to_string(&value, 0)?)
    }

    #[test]
    fn every_type_takes_its_json_form() {
        let member = |id, default| json!({"id": id, "name": format!("f{id}"), "required": false, "type": "int", "initial-default": default});
        let list = json!({"element-id": 1, "element": "int", "element-required": false});
        let map = json!({"key-id": 1, "key": "string", "value-id": 2, "value": "int", "value-required": true});
        let uuid = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
        for (of_type, default, expected) in [
            (json!("boolean"), json!(true), "true"),
            (json!("long"), json!(i64::MIN), "-9223372036854775808"),
            (json!("double"), json!("NaN"), "NaN"),
            (json!("decimal(4, 2)"), json!("14.20"), "14.20"),
            (json!("decimal(9, 8)"), json!("2E-8"), "0.00000002"),
            (json!("decimal(9, 8)"), json!("0E-8"), "0.00000000"),
            (json!("decimal(4, 2)"), json!("-0.05"), "-0.05"),
            (json!("date"), json!("1969-12-31"), "1969-12-31"),
            (json!("time"), json!("22:31:08.123456"), "22:31:08.123456"),
            (
                json!("timestamptz"),
                json!("9999-11-16T22:31:08.123456+01:00"),
                "9999-11-16T21:31:08.123456Z",
            ),
            (json!("uuid"), json!(uuid), &uuid.replace('-', "")),
            (json!("fixed[2]"), json!("00FF"), "00ff"),
            (json!("binary"), json!(""), ""),
            (
                json!({"fields": [member(1, 7), member(2, 8)]}),
                json!({"1": 1}),
                "{f1: 1, f2: 8}",
            ),
            (list.clone(), json!([1, null]), "[1, ]"),
            (list, json!([]), "[]"),
            (map, json!({"keys": ["a"], "values": [1]}), "{a: 1}"),
        ] {
            assert_eq!(shown(of_type, default).unwrap(), expected);
        }
    }

    #[test]
    fn a_value_of_another_type_is_an_error() {
        for (of_type, default) in [
            ("int", json!("x")),
            ("fixed[2]", json!("00")),
            ("int", json!([])),
        ] {
            assert!(shown(json!(of_type), default).is_err());
        }
    }
}
