//! A metastore keeps partition values as text. These give them their types.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{FieldRef, Fields};
use datafusion::common::ScalarValue;
use lakelet_core::metastore::NULL_PARTITION;
use lakelet_core::types::TextLimit;
use lakelet_core::{Error, Result};

use crate::text::plain_column;

/// One array for each key, from the values of many partitions.
///
/// As in Hive, text that is not of the key's type is NULL. `invalid` hears of each such value, with
/// its key and its partition's position.
pub(crate) fn typed(
    keys: &Fields,
    partitions: &[&[String]],
    mut invalid: impl FnMut(&FieldRef, usize),
) -> Result<Vec<ArrayRef>> {
    if let Some(values) = partitions.iter().find(|values| values.len() != keys.len()) {
        return Err(Error::corrupt(format!(
            "partition {values:?} does not have one value for each partition column"
        )));
    }
    let column = |(index, key): (usize, &FieldRef)| {
        let mut column = plain_column(key)?;
        let limit = TextLimit::of(key).filter(|limit| limit.is_fixed);
        let padding = limit.map(|limit| limit.length.min(u16::MAX.into()) as usize);
        for (position, values) in partitions.iter().enumerate() {
            let text = Some(values[index].as_str()).filter(|text| *text != NULL_PARTITION);
            // Spark pads the name of a CHAR(n) partition, and Hive need not.
            let pad = |(text, width): (&str, usize)| format!("{text:width$}");
            let padded = text.zip(padding).map(pad);
            if !column.append(padded.as_deref().or(text).map(str::as_bytes)) {
                invalid(key, position);
            }
        }
        column.finish()
    };
    keys.iter().enumerate().map(column).collect()
}

/// The values of each partition, in their keys' own types. `None` for one with text that is not.
pub(crate) fn scalars(keys: &Fields, partitions: &[&[String]]) -> Vec<Option<Vec<ScalarValue>>> {
    let mut are_valid = vec![true; partitions.len()];
    let columns = typed(keys, partitions, |_, position| are_valid[position] = false).ok();
    let of_partition = |position: usize| {
        let columns = columns.as_ref().filter(|_| are_valid[position])?;
        let values = columns.iter().zip(keys).map(|(column, key)| {
            ScalarValue::try_from_array(column, position)?.cast_to(key.data_type())
        });
        values.collect::<Result<_, _>>().ok()
    };
    (0..partitions.len()).map(of_partition).collect()
}

/// The partitions that have the given values, as their keys' types compare them: `07` is 7.
pub(crate) fn matching(
    keys: &Fields,
    mut partitions: Vec<Vec<String>>,
    given: &[(String, Option<String>)],
) -> Result<Vec<Vec<String>>> {
    for (name, value) in given {
        let is_named = |key: &FieldRef| key.name().to_lowercase() == *name;
        let unknown = || Error::invalid(format!("`{name}` is not a partition column"));
        let position = keys.iter().position(is_named).ok_or_else(unknown)?;
        let key = Fields::from(&keys[position..=position]);
        let typed_value = |text: &String| -> Result<Option<ArrayRef>> {
            let mut is_valid = true;
            let mut columns = typed(&key, &[std::slice::from_ref(text)], |_, _| is_valid = false)?;
            Ok(columns.pop().filter(|_| is_valid))
        };
        let text = value.clone().unwrap_or_else(|| NULL_PARTITION.into());
        let wanted = typed_value(&text)?;
        // Text that is not of the key's type reads as NULL, but matches only itself.
        partitions.retain(|values| {
            values.get(position).is_some_and(|stored| {
                *stored == text
                    || (wanted.is_some() && typed_value(stored).is_ok_and(|value| value == wanted))
            })
        });
    }
    Ok(partitions)
}
