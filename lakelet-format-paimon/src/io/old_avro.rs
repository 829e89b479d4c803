//! Java Paimon up to 0.9 declares the rows of an Avro file as `["null", record]`, and the library
//! then finds NULL in every column.
//!
//! A union is stored as a number and then its value. So the same bytes are also a plain record that
//! starts with one more field, and only the schema in the header has to change.

use bytes::Bytes;
use lakelet_core::avro::Input;
use lakelet_core::{Error, Result};
use serde_json::{Value, json};

/// With its length before it, as the header has it.
const SCHEMA_KEY: &[u8] = b"\x16avro.schema";

/// The file, at the same length, with a record for its schema.
pub(super) fn with_plain_rows(file: Bytes) -> Result<Bytes> {
    let Some((start, text)) = schema_text(&file) else {
        return Ok(file);
    };
    let Ok(Value::Array(branches)) = serde_json::from_slice(text) else {
        return Ok(file);
    };
    let plain = match branches.as_slice() {
        [null, record] if null == "null" => record["fields"].as_array().map(|fields| {
            let fields = [&[json!({"name": "_", "type": "int"})], fields.as_slice()].concat();
            // The short name makes room for the new field.
            json!({"type": "record", "name": "_", "fields": fields}).to_string()
        }),
        _ => None,
    };
    let plain = plain.filter(|plain| plain.len() <= text.len());
    let plain = plain.ok_or_else(|| Error::unsupported("its Avro schema is no record"))?;

    let mut patched = file.to_vec();
    patched[start..start + text.len()].fill(b' ');
    patched[start..start + plain.len()].copy_from_slice(plain.as_bytes());
    Ok(patched.into())
}

/// Where the schema starts, and its text.
fn schema_text(file: &[u8]) -> Option<(usize, &[u8])> {
    let mut windows = file.windows(SCHEMA_KEY.len());
    let length_at = windows.position(|window| window == SCHEMA_KEY)? + SCHEMA_KEY.len();
    let mut input = Input::new(&file[length_at..]);
    let text = input.bytes().ok()?;
    Some((file.len() - input.rest().len() - text.len(), text))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_damaged_header_is_left_for_the_decoder_to_refuse(rest: Vec<u8>) {
            let file = Bytes::from([b"Obj\x01\x02", SCHEMA_KEY, &rest].concat());
            prop_assert_eq!(with_plain_rows(file.clone()).unwrap(), file);
        }
    }
}
