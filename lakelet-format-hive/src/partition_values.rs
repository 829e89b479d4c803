//! A metastore keeps partition values as text. These give them their types.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{FieldRef, Fields};
use lakelet_core::metastore::NULL_PARTITION;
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
        for (position, values) in partitions.iter().enumerate() {
            let text = Some(values[index].as_str()).filter(|text| *text != NULL_PARTITION);
            if !column.append(text.map(str::as_bytes)) {
                invalid(key, position);
            }
        }
        column.finish()
    };
    keys.iter().enumerate().map(column).collect()
}
