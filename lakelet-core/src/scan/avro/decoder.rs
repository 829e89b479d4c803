//! Turns blocks of rows into Arrow arrays.
//!
//! `arrow-avro` decodes the values, under a plain schema that has nothing for it to object to.
//! Its reader of whole files spins on a block whose count is too low, and ends quietly at one that is
//! cut short. So each block goes to its decoder of messages, as one array of rows, and must be used up
//! exactly.

use std::sync::Arc;

use arrow_avro::reader::ReaderBuilder;
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, StructArray, UnionArray, new_null_array,
};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::DataType;
use serde_json::json;

use super::plain::{Side, is_decoded};
use super::schema::{Member, Type};
use crate::arrays::{list_of, map_of, struct_of};
use crate::avro::{Output, damaged};
use crate::scan::conversion::checked_cast;
use crate::scan::legacy_time::WriterMarks;
use crate::types::children;
use crate::{Error, Result};

/// What starts a message whose schema has the id 0.
const MESSAGE_PREFIX: [u8; 5] = [0; 5];

pub(super) struct Decoder {
    decoder: arrow_avro::reader::Decoder,
    /// The wanted columns.
    columns: Vec<Member>,
    marks: WriterMarks,
    message: Vec<u8>,
    rows: usize,
}

impl Decoder {
    /// It takes up to `blocks` blocks between flushes.
    pub(super) fn new(
        members: &[Member],
        wanted: &[usize],
        marks: WriterMarks,
        blocks: usize,
    ) -> Result<Self> {
        let schema = |side: Side, columns: &[usize]| {
            let columns = columns.iter().map(|at| (*at, &members[*at]));
            let rows = json!({"type": "array", "items": side.record("row", columns)});
            let fields = [json!({"name": "rows", "type": rows})];
            let block = json!({"type": "record", "name": "block", "fields": fields});
            AvroSchema::new(block.to_string())
        };
        let all: Vec<_> = (0..members.len()).collect();
        let mut schemas = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
        schemas.set(Fingerprint::Id(0), schema(Side::Writer, &all))?;
        let builder = ReaderBuilder::new()
            .with_writer_schema_store(schemas)
            .with_reader_schema(schema(Side::Reader, wanted));
        Ok(Self {
            decoder: builder.with_batch_size(blocks).build_decoder()?,
            columns: wanted.iter().map(|at| members[*at].clone()).collect(),
            marks,
            message: Vec::new(),
            rows: 0,
        })
    }

    pub(super) fn push(&mut self, rows: u64, encoded: &[u8]) -> Result<()> {
        if rows == 0 {
            return encoded.is_empty().then_some(()).ok_or_else(damaged);
        }
        self.message.clear();
        self.message.extend(MESSAGE_PREFIX);
        let mut count = Output::default();
        self.message.extend(count.count(rows).as_bytes());
        self.message.extend_from_slice(encoded);
        self.message.push(0);

        let room = self.decoder.capacity();
        let used = self.decoder.decode(&self.message).map_err(undecodable)?;
        self.rows += rows as usize;
        if used != self.message.len() || self.decoder.capacity() + 1 != room {
            return Err(damaged());
        }
        Ok(())
    }

    /// The wanted columns of the rows pushed since the last flush. There must be some.
    pub(super) fn flush(&mut self) -> Result<Vec<ArrayRef>> {
        let blocks = self.decoder.flush().map_err(undecodable)?;
        let blocks = blocks.ok_or_else(damaged)?;
        let rows = blocks.column(0).as_list::<i32>().values();
        if rows.len() != std::mem::take(&mut self.rows) {
            return Err(damaged());
        }
        self.columns_of(rows.as_struct(), &self.columns)
    }

    fn columns_of(&self, plain: &StructArray, members: &[Member]) -> Result<Vec<ArrayRef>> {
        let mut decoded = plain.columns().iter();
        let column = |member: &Member| {
            if !is_decoded(&member.of) {
                return Ok(new_null_array(&member.of.data_type(), plain.len()));
            }
            self.typed(decoded.next().ok_or_else(damaged)?, &member.of)
        };
        members.iter().map(column).collect()
    }

    /// Gives plainly decoded values their logical type.
    fn typed(&self, plain: &ArrayRef, of: &Type) -> Result<ArrayRef> {
        let data_type = of.data_type();
        let record = |plain: &StructArray| {
            let columns = self.columns_of(plain, of.members())?;
            struct_of(children(&data_type), columns, plain.nulls(), plain.len())
        };
        Ok(match (&data_type, of.without_null()) {
            _ if !is_decoded(of) => new_null_array(&data_type, plain.len()),
            (_, Type::Union(_)) => promoted(plain.as_union(), &data_type)?,
            (DataType::Struct(_), _) => Arc::new(record(plain.as_struct())?),
            (DataType::List(field), Type::Array(element)) => {
                let list = plain.as_list::<i32>();
                let values = self.typed(list.values(), &element.of)?;
                list_of(field, list.offsets(), values, plain.nulls())?
            }
            (DataType::Map(field, _), _) => {
                let list = plain.as_list::<i32>();
                let entries = record(list.values().as_struct())?;
                map_of(field, false, list.offsets(), entries, plain.nulls())?
            }
            (DataType::Decimal128(precision, _), _) => {
                let values = decimals(plain)?.with_data_type(data_type.clone());
                values.validate_decimal_precision(*precision)?;
                Arc::new(values)
            }
            (DataType::Date32, _) => {
                let days = checked_cast(plain, &data_type)?;
                self.marks.dates.restore(&days)?
            }
            (DataType::Timestamp(_, zone), Type::Primitive(_, stored)) => {
                let values = checked_cast(&checked_cast(plain, stored)?, &data_type)?;
                match zone {
                    Some(_) => self.marks.instants.restore(&values)?,
                    None => values,
                }
            }
            _ => checked_cast(plain, &data_type)?,
        })
    }
}

/// The values of every branch, as one type.
fn promoted(union: &UnionArray, to: &DataType) -> Result<ArrayRef> {
    let mut branches = Vec::new();
    let mut places = [0; i8::MAX as usize + 1];
    for (id, _) in union.fields().iter() {
        places[id as usize] = branches.len();
        branches.push(checked_cast(union.child(id), to)?);
    }
    let locate = |row| (places[union.type_id(row) as usize], union.value_offset(row));
    let rows = Vec::from_iter((0..union.len()).map(locate));
    let branches = Vec::from_iter(branches.iter().map(AsRef::as_ref));
    Ok(interleave(&branches, &rows)?)
}

/// Big-endian, in two's complement, of any length.
pub(super) fn decimals(plain: &ArrayRef) -> Result<Decimal128Array> {
    let number = |bytes: &[u8]| {
        let sign = i128::from(*bytes.first().unwrap_or(&0) as i8 >> 7);
        let append = |high: i128, byte: &u8| Some(high.checked_mul(256)? | i128::from(*byte));
        let number = bytes.iter().try_fold(sign, append);
        number.ok_or_else(|| Error::corrupt("a decimal has more than 38 digits"))
    };
    let bytes = checked_cast(plain, &DataType::Binary)?;
    let values = bytes.as_binary::<i32>().iter();
    values.map(|bytes| bytes.map(number).transpose()).collect()
}

fn undecodable(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(cause).context(damaged())
}
