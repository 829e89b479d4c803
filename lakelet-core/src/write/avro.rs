//! Avro container files, by a given schema.

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Schema, TimeUnit, TimestampMicrosecondType,
};

use super::BlockEncoder;
use crate::avro::{Compression, ContainerWriter, Output};
use crate::scan::HiveTime;
use crate::scan::avro::schema::{self, Member, Type};
use crate::{Context, Error, Result};

const BLOCK_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct AvroEncoder {
    schema: String,
    /// Each field, with its column's position in the table.
    fields: Vec<(usize, Member)>,
    container: ContainerWriter,
    time: HiveTime,
}

impl AvroEncoder {
    pub(super) fn new(table: &Schema, text: &str, time: HiveTime) -> Result<Self> {
        let (members, 0) = schema::parse_encoded(text)? else {
            let problem = "its Avro schema is a union, not a record";
            return Err(Error::unsupported(problem));
        };
        let fields = members.into_iter().map(|member| {
            let mut columns = table.fields().iter();
            match columns.position(|column| column.name().eq_ignore_ascii_case(&member.name)) {
                Some(position) => Ok((position, member)),
                None => Err(Error::invalid(format!("`{}` is no column", member.name))),
            }
        });
        Ok(Self {
            schema: text.to_owned(),
            fields: fields.collect::<Result<_>>()?,
            container: ContainerWriter::new(Compression::Snappy),
            time,
        })
    }
}

impl BlockEncoder for AvroEncoder {
    fn extension(&self) -> &'static str {
        "avro"
    }

    fn header(&self) -> Result<Vec<u8>> {
        // Without these, Hive 3 assumes the Julian calendar and its own zone.
        let marks = [self.time.calendar_mark(), self.time.zone_mark()];
        Ok(self.container.header(&self.schema, &marks))
    }

    fn encode(&self, batch: &RecordBatch, file: &mut Vec<u8>) -> Result<()> {
        let mut block = Output::default();
        let mut first = 0;
        for row in 0..batch.num_rows() {
            for (position, member) in &self.fields {
                value(&member.of, batch.column(*position), row, &mut block)
                    .context(|| format!("a value does not fit column `{}`", member.name))?;
            }
            if block.as_bytes().len() >= BLOCK_BYTES || row + 1 == batch.num_rows() {
                self.container.add_block(row + 1 - first, &block, file)?;
                block = Output::default();
                first = row + 1;
            }
        }
        Ok(())
    }
}

fn value(of: &Type, values: &dyn Array, row: usize, out: &mut Output) -> Result<()> {
    let is_null = |of: &Type| matches!(of, Type::Primitive("null", _));
    match (of, values.data_type()) {
        (Type::Union(branches), _) => {
            let fits = |(_, branch): &(usize, &Type)| is_null(branch) == values.is_null(row);
            let mut fitting = branches.iter().enumerate().filter(fits);
            let (Some((index, branch)), None) = (fitting.next(), fitting.next()) else {
                return Err(Error::invalid("no one branch of its Avro union takes it"));
            };
            out.long(index as i64);
            value(branch, values, row, out)?;
        }
        _ if values.is_null(row) && is_null(of) => {}
        _ if values.is_null(row) => return Err(Error::invalid("its Avro type has no NULL")),
        (Type::Record(members), DataType::Struct(_)) => {
            for (member, field) in members.iter().zip(values.as_struct().columns()) {
                value(&member.of, field, row, out)?;
            }
        }
        (Type::Array(element), DataType::List(_)) => {
            let lists = values.as_list::<i32>();
            items(&lists.offsets()[row..], &[(element, lists.values())], out)?;
        }
        (Type::Map(entry), DataType::Map(..)) => {
            let maps = values.as_map();
            let parts = [
                (&entry[0], maps.keys() as _),
                (&entry[1], maps.values() as _),
            ];
            items(&maps.offsets()[row..], &parts, out)?;
        }
        (Type::Enum(symbols), DataType::Utf8) => {
            let text = values.as_string::<i32>().value(row);
            let index = symbols.iter().position(|symbol| symbol == text);
            let unknown = || Error::invalid(format!("its Avro enum has no symbol '{text:.60}'"));
            out.long(index.ok_or_else(unknown)? as i64);
        }
        (Type::Fixed(size, _), DataType::Binary) => {
            let given = values.as_binary::<i32>().value(row);
            if given.len() != *size as usize {
                return Err(Error::invalid(format!("its Avro type takes {size} bytes")));
            }
            out.raw(given);
        }
        (_, DataType::Decimal128(..)) => {
            decimal(of, values.as_primitive::<Decimal128Type>().value(row), out)?;
        }
        (Type::Primitive(_, stored), _) => primitive(stored, values, row, out)?,
        (_, other) => return Err(unsupported(other)),
    }
    Ok(())
}

/// Those between the first two offsets.
fn items(offsets: &[i32], parts: &[(&Member, &dyn Array)], out: &mut Output) -> Result<()> {
    let range = offsets[0] as usize..offsets[1] as usize;
    if !range.is_empty() {
        out.long(range.len() as i64);
    }
    for item in range {
        (parts.iter()).try_for_each(|(member, values)| value(&member.of, *values, item, out))?;
    }
    out.long(0);
    Ok(())
}

fn primitive(stored: &DataType, values: &dyn Array, row: usize, out: &mut Output) -> Result<()> {
    use DataType::*;
    match (values.data_type(), stored) {
        (Boolean, Boolean) => out.raw(&[values.as_boolean().value(row).into()]),
        (Int8, Int32) => out.long(values.as_primitive::<Int8Type>().value(row).into()),
        (Int16, Int32) => out.long(values.as_primitive::<Int16Type>().value(row).into()),
        (Int32, Int32) => out.long(values.as_primitive::<Int32Type>().value(row).into()),
        (Int64, Int64) => out.long(values.as_primitive::<Int64Type>().value(row)),
        (Date32, Date32) => out.long(values.as_primitive::<Date32Type>().value(row).into()),
        (Float32, Float32) => {
            let number = values.as_primitive::<Float32Type>().value(row);
            out.raw(&number.to_le_bytes())
        }
        (Float64, Float64) => {
            let number = values.as_primitive::<Float64Type>().value(row);
            out.raw(&number.to_le_bytes())
        }
        (Utf8, Utf8) => out.bytes(values.as_string::<i32>().value(row).as_bytes()),
        (Binary, Binary) => out.bytes(values.as_binary::<i32>().value(row)),
        (Timestamp(TimeUnit::Microsecond, _), Timestamp(unit, _)) => {
            let micros = values.as_primitive::<TimestampMicrosecondType>().value(row);
            out.long(ticks(micros, *unit)?)
        }
        _ => return Err(unsupported(stored)),
    };
    Ok(())
}

fn ticks(micros: i64, unit: TimeUnit) -> Result<i64> {
    match unit {
        TimeUnit::Microsecond => Ok(micros),
        TimeUnit::Millisecond if micros % 1000 == 0 => Ok(micros / 1000),
        TimeUnit::Nanosecond => (micros.checked_mul(1000))
            .ok_or_else(|| Error::invalid("the timestamp is out of range")),
        _ => Err(Error::invalid("the table's Avro timestamps hold only milliseconds").with_help(
            "use date_trunc('millisecond', ...), or an avro.schema.literal with timestamp-micros",
        )),
    }
}

/// In two's complement, with the most significant byte first.
fn decimal(of: &Type, digits: i128, out: &mut Output) -> Result<()> {
    let sign_bits = digits.leading_zeros().max(digits.leading_ones()) as usize;
    let all = digits.to_be_bytes();
    let needed = &all[(sign_bits - 1) / 8..];
    match of {
        Type::Primitive("bytes", _) => out.bytes(needed),
        Type::Fixed(size, _) => {
            let padding = (*size as usize).checked_sub(needed.len());
            let padding = padding.ok_or_else(|| Error::invalid("it has too many digits"))?;
            out.raw(&vec![if digits < 0 { 0xff } else { 0 }; padding])
                .raw(needed)
        }
        other => return Err(unsupported(&other.data_type())),
    };
    Ok(())
}

fn unsupported(data_type: &DataType) -> Error {
    Error::unsupported(format!("{data_type} cannot be written to an Avro file"))
}
