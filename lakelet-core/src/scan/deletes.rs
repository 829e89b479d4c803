//! Rows that a file still stores, but its table no longer has.

use std::any::Any;
use std::collections::HashSet;
use std::fmt::{self, Debug};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::datatypes::{Fields, Schema};
use datafusion::arrow::row::RowConverter;
use datafusion::execution::memory_pool::MemoryReservation;
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::ColumnSource;
use super::conversion::checked_cast;
use crate::Result;
use crate::arrays::row_converter;
use crate::memory::Memory;

/// How many files' deletes are loaded at once.
pub(crate) const CONCURRENT_LOADS: usize = 16;

/// Loads a file's deleted rows. It is asked once for each range of the file, so it should go through
/// [`Storage::cached`](crate::storage::Storage::cached).
#[async_trait]
pub trait Deletes: Any + Debug + Send + Sync {
    /// The deleted rows. A delete file that is missing or damaged is an error that names it.
    async fn load(&self) -> Result<Deleted>;
}

/// The deleted rows of one file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Deleted {
    /// By their position in the file, from 0.
    pub positions: Option<Arc<RoaringTreemap>>,
    /// By their values.
    pub keys: Vec<Arc<DeletedKeys>>,
}

impl Deleted {
    /// For one file in two versions. Keys are only ever added to those that reach a file.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let key_count = |of: &Self| of.keys.iter().map(|keys| keys.keys.len()).sum::<usize>();
        let positions = |of: &Self| of.positions.clone().unwrap_or_default();
        key_count(self) == key_count(other) && positions(self) == positions(other)
    }
}

#[async_trait]
impl Deletes for Deleted {
    async fn load(&self) -> Result<Deleted> {
        Ok(self.clone())
    }
}

/// Deletes every row whose key columns equal one of a set of keys. NULL equals NULL.
pub struct DeletedKeys {
    pub(super) fields: Fields,
    pub(super) sources: Vec<ColumnSource>,
    encoder: RowConverter,
    keys: HashSet<Box<[u8]>>,
    key_bytes: usize,
    /// Of the files that are being read with it.
    reservation: Mutex<Weak<MemoryReservation>>,
}

impl DeletedKeys {
    /// `sources` find the key `fields` in data files, even where the table has since dropped them.
    /// `batches` hold the keys, one column for each field.
    pub fn new(
        fields: Fields,
        sources: Vec<ColumnSource>,
        batches: &[RecordBatch],
    ) -> Result<Self> {
        let encoder = row_converter(fields.iter().map(|field| field.data_type()))?;
        let mut keys = HashSet::<Box<[u8]>>::new();
        for batch in batches {
            let columns = batch.columns().iter().zip(&fields);
            let columns = columns.map(|(keys, field)| checked_cast(keys, field.data_type()));
            let rows = encoder.convert_columns(&columns.collect::<Result<Vec<_>>>()?)?;
            keys.extend(rows.iter().map(|row| Box::from(row.data())));
        }
        Ok(Self {
            fields,
            sources,
            encoder,
            key_bytes: keys.iter().map(|key| key.len()).sum(),
            keys,
            reservation: Mutex::default(),
        })
    }

    /// Roughly how many bytes the set takes.
    pub fn memory_size(&self) -> usize {
        self.key_bytes + 32 * self.keys.len()
    }

    /// Charges for the set, once however many files share it.
    pub(super) fn reserve(&self, memory: &Memory) -> Result<Arc<MemoryReservation>> {
        let mut shared = self.reservation.lock();
        if let Some(reservation) = shared.upgrade() {
            return Ok(reservation);
        }
        let reservation = memory.require("a set of equality deletes", self.memory_size())?;
        let reservation = Arc::new(reservation);
        *shared = Arc::downgrade(&reservation);
        Ok(reservation)
    }

    pub(super) fn to_batch(&self) -> Result<RecordBatch> {
        let parser = self.encoder.parser();
        let columns = (self.encoder).convert_rows(self.keys.iter().map(|key| parser.parse(key)))?;
        let nullable = (self.fields.iter()).map(|field| field.as_ref().clone().with_nullable(true));
        let schema = Arc::new(Schema::new(Fields::from_iter(nullable)));
        Ok(RecordBatch::try_new(schema, columns)?)
    }

    /// True for the rows that stay.
    pub(super) fn survivors(&self, key_columns: &[ArrayRef]) -> Result<BooleanArray> {
        let rows = self.encoder.convert_columns(key_columns)?;
        let stays = rows.iter().map(|row| Some(!self.keys.contains(row.data())));
        Ok(stays.collect())
    }
}

impl Debug for DeletedKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} deleted keys", self.keys.len())
    }
}
