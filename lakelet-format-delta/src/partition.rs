//! Partition values, which the log holds as text. Each distinct partition is parsed once.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::DateTime;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use delta_kernel::expressions::Scalar;
use deltalake::arrow::array::{Array, AsArray, MapArray};
use deltalake::kernel::DataType as DeltaType;
use lakelet_core::metastore::{NULL_PARTITION, partition_name};
use lakelet_core::scan::ValueFilter;
use lakelet_core::{Error, Result};

use crate::schema::TableSchema;

/// The partitions of a version. An unpartitioned table has one, with no values.
#[derive(Debug)]
pub(crate) struct Partitions {
    schema: Arc<TableSchema>,
    list: Vec<Partition>,
    by_text: HashMap<Vec<Option<String>>, usize>,
}

#[derive(Debug)]
pub(crate) struct Partition {
    /// As Hive spells it, such as `dt=2026-01-01/country=CN`.
    pub(crate) name: String,
    /// Each with its column's position in the table.
    pub(crate) values: Vec<(usize, ScalarValue)>,
}

impl Partitions {
    pub(crate) fn new(schema: Arc<TableSchema>) -> Self {
        Self {
            schema,
            list: Vec::new(),
            by_text: HashMap::new(),
        }
    }

    /// The place of the partition that a row of `partitionValues` names.
    pub(crate) fn add(&mut self, maps: &MapArray, row: usize) -> Result<usize> {
        let Self { schema, list, .. } = self;
        let text = |column: &usize| lookup(maps, row, &schema.columns[*column].physical_name);
        let texts: Vec<_> = schema.partition_columns.iter().map(text).collect();
        if let Some(place) = self.by_text.get(&texts) {
            return Ok(*place);
        }
        list.push(Partition::parse(schema, &texts)?);
        self.by_text.insert(texts, list.len() - 1);
        Ok(list.len() - 1)
    }

    pub(crate) fn get(&self, place: usize) -> &Partition {
        &self.list[place]
    }

    /// For each partition, whether it passes.
    pub(crate) fn matching(&self, filter: &ValueFilter) -> Result<Vec<bool>> {
        if filter.is_empty() || self.list.is_empty() {
            return Ok(vec![true; self.list.len()]);
        }
        let columns = (0..self.schema.partition_columns.len()).map(|key| {
            ScalarValue::iter_to_array(self.list.iter().map(|found| found.values[key].1.clone()))
        });
        filter.matches(self.list.len(), &columns.collect::<Result<Vec<_>, _>>()?)
    }

    pub(crate) fn memory_size(&self) -> usize {
        // The name, the values and the key of `by_text` each hold about the same text.
        let of_one = |found: &Partition| 3 * found.name.len() + 128 * (1 + found.values.len());
        self.list.iter().map(of_one).sum()
    }
}

impl Partition {
    fn parse(schema: &TableSchema, texts: &[Option<String>]) -> Result<Self> {
        let (mut names, mut values) = (Vec::new(), Vec::new());
        for (&column, text) in schema.partition_columns.iter().zip(texts) {
            let (field, text) = (schema.arrow.field(column), text.as_deref());
            let delta_type = &schema.columns[column].delta_type;
            let value = parse_value(text, delta_type, field.data_type()).ok_or_else(|| {
                Error::corrupt(format!(
                    "'{}' is no {delta_type} for partition column `{}`",
                    text.unwrap_or_default(),
                    field.name()
                ))
            })?;
            names.push((field.name(), spelling(text, &value)));
            values.push((column, value));
        }
        let name = partition_name(names);
        Ok(Self { name, values })
    }
}

/// The protocol takes an empty text for NULL, whatever the type.
fn lookup(maps: &MapArray, row: usize, key: &str) -> Option<String> {
    let keys = maps.keys().as_string_opt::<i32>()?;
    let values = maps.values().as_string_opt::<i32>()?;
    let offsets = maps.value_offsets();
    let mut entries = offsets[row] as usize..offsets[row + 1] as usize;
    let entry = (entries.clone().find(|entry| keys.value(*entry) == key)).or_else(|| {
        entries.find(|entry| keys.value(*entry).to_lowercase() == key.to_lowercase())
    })?;
    let text = values.is_valid(entry).then(|| values.value(entry))?;
    (!text.is_empty()).then(|| text.to_owned())
}

/// Strings come as views, which is how plans hold them.
fn parse_value(text: Option<&str>, delta_type: &DeltaType, to: &DataType) -> Option<ScalarValue> {
    let text = match (text, to) {
        (text, DataType::Utf8) => return Some(ScalarValue::Utf8View(text.map(str::to_owned))),
        (None | Some(NULL_PARTITION), _) | (_, DataType::Null) => {
            return ScalarValue::try_new_null(to).ok();
        }
        (Some(text), _) => text,
    };
    let strict = delta_type.as_primitive_opt()?.parse_scalar(text);
    match (strict, to) {
        // Arrow takes neither Java's exponents, as in `0E-18`, nor years beyond 9999.
        (Ok(Scalar::Decimal(value)), DataType::Decimal128(precision, scale)) => Some(
            ScalarValue::Decimal128(Some(value.bits()), *precision, *scale),
        ),
        (
            Ok(Scalar::Timestamp(value) | Scalar::TimestampNtz(value)),
            DataType::Timestamp(_, zone),
        ) => Some(ScalarValue::TimestampMicrosecond(Some(value), zone.clone())),
        // The kernel takes no value that was written before its column was widened.
        _ => ScalarValue::from(text).cast_to(to).ok(),
    }
}

/// Writers spell one instant in several ways, which must not make several partitions of it.
fn spelling(text: Option<&str>, value: &ScalarValue) -> String {
    if let ScalarValue::TimestampMicrosecond(Some(micros), _) = value
        && let Some(time) = DateTime::from_timestamp_micros(*micros)
    {
        return time.naive_utc().to_string();
    }
    text.unwrap_or(NULL_PARTITION).to_owned()
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::datatypes::TimeUnit;
    use proptest::prelude::*;

    use super::*;

    fn decimal(text: &str, precision: u8, scale: u8) -> Option<ScalarValue> {
        let to = DataType::Decimal128(precision, scale.cast_signed());
        parse_value(
            Some(text),
            &DeltaType::decimal(precision, scale).unwrap(),
            &to,
        )
    }

    fn timestamp(text: &str) -> Option<ScalarValue> {
        let to = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
        parse_value(Some(text), &DeltaType::TIMESTAMP, &to)
    }

    #[test]
    fn decimals_come_with_exponents_and_with_fewer_digits() {
        let exactly = |digits, scale| Some(ScalarValue::Decimal128(Some(digits), 20, scale));
        assert_eq!(decimal("0E-18", 20, 18), exactly(0, 18));
        assert_eq!(decimal("-1.5", 20, 3), exactly(-1500, 3));
        assert_eq!(decimal("one", 20, 3), None);
    }

    #[test]
    fn each_spelling_of_an_instant_has_one_name() {
        for text in [
            "2026-01-02 00:00:00",
            "2026-01-02 00:00:00.000000",
            "2026-01-02T00:00:00.000000Z",
            "2026-01-02T08:00:00+08:00",
            "2026-01-02",
        ] {
            let name = spelling(Some(text), &timestamp(text).unwrap());
            assert_eq!(name, "2026-01-02 00:00:00");
        }
    }

    proptest! {
        #![proptest_config(lakelet_core::seeded!())]

        #[test]
        fn any_text_is_a_value_or_refused(text in "[-+0-9.eE :TZé]{1,45}") {
            for value in [decimal(&text, 38, 2), timestamp(&text)].into_iter().flatten() {
                prop_assert!(!value.is_null());
            }
        }
    }
}
