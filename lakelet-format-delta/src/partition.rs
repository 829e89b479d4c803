//! Partition values, which the log holds as text. Each distinct partition is parsed once.

use std::sync::Arc;

use chrono::{DateTime, Days, NaiveDateTime, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{Array, ArrayRef, StringArray, StringBuilder, new_empty_array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{HashMap, ScalarValue};
use delta_kernel::expressions::Scalar;
use deltalake::arrow::array::{Array as _, AsArray, MapArray};
use deltalake::kernel::DataType as DeltaType;
use lakelet_core::metastore::{NULL_PARTITION, partition_name};
use lakelet_core::scan::ValueFilter;
use lakelet_core::types::TextLimit;
use lakelet_core::{Error, Result};

use crate::schema::TableSchema;

/// A log that claims a longer CHAR must not fill the memory with spaces.
const LONGEST_CHAR: u32 = 65_535;

/// The partitions of a version. An unpartitioned table has one, with no values.
#[derive(Debug)]
pub(crate) struct Partitions {
    schema: Arc<TableSchema>,
    count: usize,
    /// An array for each partition column, with a row for each partition.
    texts: Vec<StringArray>,
    values: Vec<ArrayRef>,
}

/// Gives each distinct partition a place, while a log is replayed.
pub(crate) struct PartitionsBuilder {
    schema: Arc<TableSchema>,
    texts: Vec<StringBuilder>,
    places: HashMap<Box<[u8]>, usize>,
    /// Kept to save an allocation for each file.
    key: Vec<u8>,
}

impl PartitionsBuilder {
    pub(crate) fn new(schema: Arc<TableSchema>) -> Self {
        let columns = schema.partition_columns.iter();
        Self {
            texts: columns.map(|_| StringBuilder::new()).collect(),
            schema,
            places: HashMap::default(),
            key: Vec::new(),
        }
    }

    /// The place of the partition that a row of `partitionValues` names.
    pub(crate) fn add(&mut self, maps: &MapArray, row: usize) -> usize {
        /// It is in no UTF-8 text.
        const SEPARATOR: u8 = 0xFF;

        let text = |column: &usize| lookup(maps, row, &self.schema.columns[*column].physical_name);
        let texts = self.schema.partition_columns.iter().map(text);
        self.key.clear();
        for text in texts.clone() {
            self.key.extend(text.unwrap_or_default().as_bytes());
            self.key.push(SEPARATOR);
        }
        if let Some(place) = self.places.get(self.key.as_slice()) {
            return *place;
        }
        (self.texts.iter_mut().zip(texts)).for_each(|(column, text)| column.append_option(text));
        let place = self.places.len();
        self.places.insert(self.key.as_slice().into(), place);
        place
    }

    /// `zone` is that of the timestamps that name none, unless it is UTC.
    pub(crate) fn finish(mut self, zone: Option<Tz>) -> Result<Partitions> {
        let schema = self.schema;
        let texts = Vec::from_iter(self.texts.iter_mut().map(StringBuilder::finish));
        let values = (schema.partition_columns.iter().zip(&texts)).map(|(&column, texts)| {
            let delta_type = schema.columns[column].field.data_type();
            let field = schema.arrow.field(column);
            parse_column(&in_full(texts, field, zone), delta_type, field)
        });
        Ok(Partitions {
            count: self.places.len(),
            values: values.collect::<Result<_>>()?,
            texts,
            schema,
        })
    }
}

impl Partitions {
    /// Each with its column's position in the table.
    pub(crate) fn values(&self, place: usize) -> Result<Vec<(usize, ScalarValue)>> {
        (self.schema.partition_columns.iter().zip(&self.values))
            .map(|(column, values)| Ok((*column, ScalarValue::try_from_array(values, place)?)))
            .collect()
    }

    /// By place, and as Hive spells them, such as `dt=2026-01-01/country=CN`.
    pub(crate) fn names(&self) -> Result<Vec<String>> {
        let name = |place| {
            let values = self.values(place)?;
            let pairs = (values.iter().zip(&self.texts)).map(|((column, value), texts)| {
                let text = texts.is_valid(place).then(|| texts.value(place));
                let key = self.schema.arrow.field(*column).name();
                (key, spelling(text, value))
            });
            Ok(partition_name(pairs))
        };
        (0..self.count).map(name).collect()
    }

    /// For each partition, whether it passes.
    pub(crate) fn matching(&self, filter: &ValueFilter) -> Result<Vec<bool>> {
        if filter.is_empty() || self.count == 0 {
            return Ok(vec![true; self.count]);
        }
        filter.matches(self.count, &self.values)
    }

    pub(crate) fn memory_size(&self) -> usize {
        (self.texts.iter().zip(&self.values))
            .map(|(texts, values)| texts.get_array_memory_size() + values.get_array_memory_size())
            .sum()
    }
}

/// The protocol takes an empty text for NULL, whatever the type.
fn lookup<'a>(maps: &'a MapArray, row: usize, key: &str) -> Option<&'a str> {
    let keys = maps.keys().as_string_opt::<i32>()?;
    let values = maps.values().as_string_opt::<i32>()?;
    let offsets = maps.value_offsets();
    let mut entries = offsets[row] as usize..offsets[row + 1] as usize;
    let entry = (entries.clone().find(|entry| keys.value(*entry) == key)).or_else(|| {
        entries.find(|entry| keys.value(*entry).to_lowercase() == key.to_lowercase())
    })?;
    let text = values.is_valid(entry).then(|| values.value(entry))?;
    (!text.is_empty()).then_some(text)
}

/// With what a writer may leave out: a timestamp's zone, and the spaces that fill a CHAR.
fn in_full(texts: &StringArray, field: &Field, zone: Option<Tz>) -> StringArray {
    let width = TextLimit::of(field).filter(|limit| limit.is_fixed);
    let zone = zone.filter(|_| matches!(field.data_type(), DataType::Timestamp(_, Some(_))));
    if width.is_none() && zone.is_none() {
        return texts.clone();
    }
    let width = width.map_or(0, |limit| limit.length.min(LONGEST_CHAR) as usize);
    let full = |text: &str| match zone.and_then(|zone| in_utc(text, zone)) {
        Some(instant) => instant,
        None => text.to_owned() + &" ".repeat(width.saturating_sub(text.chars().count())),
    };
    texts.iter().map(|text| text.map(full)).collect()
}

/// `None` unless the text is a time that names no zone.
fn in_utc(text: &str, zone: Tz) -> Option<String> {
    let local = NaiveDateTime::parse_from_str(&text.replace('T', " "), "%Y-%m-%d %H:%M:%S%.f");
    let local = local.ok()?;
    // As in Java, a time that the clocks skipped or repeated has the offset from before the change.
    let offset = match zone.offset_from_local_datetime(&local).earliest() {
        Some(offset) => offset,
        None => zone.offset_from_utc_datetime(&local.checked_sub_days(Days::new(1))?),
    };
    Some(local.checked_sub_offset(offset.fix())?.to_string())
}

fn parse_column(texts: &StringArray, delta_type: &DeltaType, field: &Field) -> Result<ArrayRef> {
    if texts.is_empty() {
        return Ok(new_empty_array(field.data_type()));
    }
    if let Some(values) = parse_at_once(texts, field.data_type()) {
        return Ok(values);
    }
    let values = texts.iter().map(|text| {
        parse_value(text, delta_type, field.data_type()).ok_or_else(|| {
            let text = text.unwrap_or_default();
            let name = field.name();
            Error::corrupt(format!(
                "the log is damaged: '{text}' is no {delta_type} for partition column `{name}`"
            ))
        })
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    Ok(ScalarValue::iter_to_array(values)?)
}

/// What [`parse_value`] would give, far sooner, for the usual types and if no text is odd.
fn parse_at_once(texts: &StringArray, to: &DataType) -> Option<ArrayRef> {
    let to = match to {
        DataType::Utf8 => &DataType::Utf8View,
        to if to.is_integer() || *to == DataType::Date32 => to,
        _ => return None,
    };
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(texts, to, &strict).ok()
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
        #[test]
        fn any_text_is_a_value_or_refused(text in "[-+0-9.eE :TZé]{1,45}") {
            for value in [decimal(&text, 38, 2), timestamp(&text)].into_iter().flatten() {
                prop_assert!(!value.is_null());
            }
        }

        #[test]
        fn a_column_parses_as_its_values_do(
            text in "[-+ ]?[0-9]{1,4}(-[01][0-9]-[0-3][0-9])?|__HIVE_DEFAULT_PARTITION__",
        ) {
            for (delta_type, to) in [
                (DeltaType::BYTE, DataType::Int8),
                (DeltaType::DATE, DataType::Date32),
                (DeltaType::STRING, DataType::Utf8),
            ] {
                let alone = parse_value(Some(&text), &delta_type, &to);
                let texts = StringArray::from(vec![text.as_str()]);
                let column = parse_column(&texts, &delta_type, &Field::new("p", to, true));
                let first = column.ok().map(|values| ScalarValue::try_from_array(&values, 0).unwrap());
                prop_assert_eq!(first, alone);
            }
        }
    }
}
