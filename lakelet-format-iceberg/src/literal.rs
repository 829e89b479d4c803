//! Single values, as manifests hold them: partition values and bounds.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;

/// A value without its type, so that it stays the same when its column is promoted to a wider one.
/// Two values of one type are ordered as the type is, except floats.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Literal {
    /// Also a boolean, a date, a time, a timestamp, or the digits of a decimal.
    Integer(i128),
    /// The bits of a double.
    Float(u64),
    /// Also a string, in UTF-8.
    Bytes(Box<[u8]>),
}

impl Literal {
    pub(crate) fn float(value: f64) -> Self {
        Self::Float(if value.is_nan() { f64::NAN } else { value }.to_bits())
    }

    /// From the digits of a decimal, in big-endian two's complement.
    pub(crate) fn decimal(bytes: &[u8]) -> Option<Self> {
        let sign = if *bytes.first()? >= 0x80 { 0xff } else { 0 };
        let mut wide = [sign; 16];
        wide[16usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
        Some(Self::Integer(i128::from_be_bytes(wide)))
    }

    /// From a lower or upper bound. `None` for the types whose bounds cannot be trusted: those of
    /// floats leave NaN out, and Java orders UUIDs as signed numbers.
    pub(crate) fn from_bound(bytes: &[u8], data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let int = || Some(i128::from(i32::from_le_bytes(bytes.try_into().ok()?)));
        let long = || Some(i128::from(i64::from_le_bytes(bytes.try_into().ok()?)));
        // A bound keeps the width that its column had when it was written.
        let integer = match (data_type, bytes) {
            (Boolean, [byte]) => i128::from(*byte != 0),
            (Int32 | Int64 | Date32, _) => int().or_else(long)?,
            (Time64(_), _) => long()?,
            (Timestamp(unit, _), _) => long().or_else(|| Some(int()? * ticks_per_day(*unit)))?,
            (Decimal128(..), _) => return Self::decimal(bytes),
            (Utf8 | LargeBinary, _) => return Some(Self::Bytes(bytes.into())),
            _ => return None,
        };
        Some(Self::Integer(integer))
    }

    /// From a value in a filter on a column of this type. `None` for NULL, and for the types that
    /// [`Self::from_bound`] leaves out.
    pub(crate) fn from_scalar(value: &ScalarValue, data_type: &DataType) -> Option<Self> {
        let is_of_type = value.data_type() == *data_type
            || (data_type.is_string() && value.data_type().is_string());
        let has_bounds =
            !data_type.is_floating() && !matches!(data_type, DataType::FixedSizeBinary(_));
        Self::of(value).filter(|_| is_of_type && has_bounds)
    }

    /// `None` for NULL.
    pub(crate) fn of(value: &ScalarValue) -> Option<Self> {
        use ScalarValue::*;
        Some(match value {
            Boolean(Some(value)) => Self::Integer((*value).into()),
            Int32(Some(value)) | Date32(Some(value)) => Self::Integer((*value).into()),
            Int64(Some(value))
            | Time64Microsecond(Some(value))
            | TimestampMicrosecond(Some(value), _)
            | TimestampNanosecond(Some(value), _) => Self::Integer((*value).into()),
            Decimal128(Some(digits), ..) => Self::Integer(*digits),
            Float32(Some(value)) => Self::float((*value).into()),
            Float64(Some(value)) => Self::float(*value),
            LargeBinary(Some(bytes)) | FixedSizeBinary(_, Some(bytes)) => {
                Self::Bytes(bytes.as_slice().into())
            }
            text => Self::Bytes(text.try_as_str()??.as_bytes().into()),
        })
    }

    /// The reverse of [`Self::from_bound`], and `None` for the same types.
    pub(crate) fn to_bound(&self, data_type: &DataType) -> Option<Vec<u8>> {
        Some(match (self, data_type) {
            (Self::Integer(flag), DataType::Boolean) => vec![*flag as u8],
            (Self::Integer(digits), DataType::Decimal128(..)) => {
                let sign_bits = digits.leading_zeros().max(digits.leading_ones()) as usize;
                digits.to_be_bytes()[(sign_bits - 1) / 8..].into()
            }
            (Self::Integer(value), _) => value.to_le_bytes()[..data_type.primitive_width()?].into(),
            (Self::Bytes(bytes), DataType::Utf8 | DataType::LargeBinary) => bytes.to_vec(),
            _ => return None,
        })
    }

    /// `None` if this is no value of that type.
    pub(crate) fn to_scalar(&self, data_type: &DataType) -> Option<ScalarValue> {
        use ScalarValue::*;
        Some(match (self, data_type) {
            (Self::Integer(value), _) => return integer_scalar(*value, data_type),
            (Self::Float(bits), DataType::Float32) => (f64::from_bits(*bits) as f32).into(),
            (Self::Float(bits), DataType::Float64) => f64::from_bits(*bits).into(),
            // Views, which plans use, save a cast for each file.
            (Self::Bytes(bytes), DataType::Utf8) => {
                Utf8View(Some(str::from_utf8(bytes).ok()?.to_owned()))
            }
            (Self::Bytes(bytes), DataType::LargeBinary) => LargeBinary(Some(bytes.to_vec())),
            (Self::Bytes(bytes), DataType::FixedSizeBinary(length)) => {
                // Some writers store a UUID as its text.
                let bytes = match uuid::Uuid::try_parse_ascii(bytes) {
                    Ok(uuid) if *length == 16 => uuid.as_bytes().to_vec(),
                    _ => bytes.to_vec(),
                };
                (bytes.len() == *length as usize)
                    .then_some(FixedSizeBinary(*length, Some(bytes)))?
            }
            _ => return None,
        })
    }
}

fn integer_scalar(value: i128, data_type: &DataType) -> Option<ScalarValue> {
    use ScalarValue::*;
    let int = i32::try_from(value).ok();
    let long = i64::try_from(value).ok();
    let scalar = match data_type {
        DataType::Boolean => Boolean(Some(value != 0)),
        DataType::Int32 => Int32(int),
        DataType::Date32 => Date32(int),
        DataType::Int64 => Int64(long),
        DataType::Time64(_) => Time64Microsecond(long),
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => TimestampNanosecond(long, zone.clone()),
        DataType::Timestamp(_, zone) => TimestampMicrosecond(long, zone.clone()),
        DataType::Decimal128(precision, scale) => Decimal128(Some(value), *precision, *scale),
        _ => return None,
    };
    (!scalar.is_null()).then_some(scalar)
}

pub(crate) fn ticks_per_day(unit: TimeUnit) -> i128 {
    86_400
        * match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => 1_000_000_000,
        }
}

#[cfg(test)]
mod tests {
    use iceberg::spec::{Datum, PrimitiveType};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn decimal_bounds_are_read_and_written_as_the_library_writes_them(digits: i64, shift in 0..64u32) {
            let digits = i128::from(digits >> shift);
            let of_type = PrimitiveType::Decimal { precision: 20, scale: 2 };
            let bytes = Datum::try_from_bytes(&digits.to_be_bytes(), of_type).unwrap().to_bytes().unwrap();
            let read = Literal::from_bound(&bytes, &DataType::Decimal128(20, 2));
            prop_assert_eq!(read, Some(Literal::Integer(digits)));
            prop_assert_eq!(Literal::Integer(digits).to_bound(&DataType::Decimal128(20, 2)).unwrap(), bytes.to_vec());
        }
    }

    #[test]
    fn bounds_written_before_a_promotion_are_widened() {
        let bytes = (-2i32).to_le_bytes();
        let read = |data_type| Literal::from_bound(&bytes, &data_type);
        assert_eq!(read(DataType::Int64), Some(Literal::Integer(-2)));
        assert_eq!(
            read(DataType::Timestamp(TimeUnit::Microsecond, None)),
            Some(Literal::Integer(-172_800_000_000))
        );
    }
}
