//! Spells instants as UTC's clock shows them, for a column that other engines know as `timestamp`.
//!
//! They would read text that names its zone as NULL.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use lakelet_core::Result;
use lakelet_core::metastore::Column;
use lakelet_core::types::parse_hive_type;
use lakelet_core::write::BlockEncoder;

use crate::columns;
use crate::text::TextEncoder;

#[derive(Debug)]
pub(super) struct WithoutZones {
    encoder: TextEncoder,
    types: Vec<DataType>,
}

impl WithoutZones {
    pub(super) fn new(encoder: TextEncoder, columns: &[Column]) -> Result<Self> {
        let zoneless =
            |column: &Column| parse_hive_type(&columns::without_zones(&column.hive_type));
        let types = columns.iter().map(zoneless).collect::<Result<_>>()?;
        Ok(Self { encoder, types })
    }
}

impl BlockEncoder for WithoutZones {
    fn extension(&self) -> &'static str {
        self.encoder.extension()
    }

    fn header(&self) -> Result<Vec<u8>> {
        self.encoder.header()
    }

    fn encode(&self, rows: &RecordBatch, bytes: &mut Vec<u8>) -> Result<()> {
        let mut columns = Vec::new();
        for (position, field) in rows.schema_ref().fields().iter().enumerate() {
            let values = cast(rows.column(position), &self.types[position])?;
            columns.push((field.name(), values));
        }
        let zoneless = RecordBatch::try_from_iter(columns)?;
        self.encoder.encode(&zoneless, bytes)
    }
}
