//! The rows that a DELETE, UPDATE or MERGE may change, and which of them it has.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::{Removal, RowChanges, RowEdits, ThinnedFile};
use crate::scan::addresses::{Addresses, Coverage, NumberedFile, POSITION_BITS};
use crate::scan::cover::Cover;
use crate::scan::{CONCURRENT_LOADS, DataFile, SharedScan, ValueFilter, is_repeatable};
use crate::{Error, Result};

/// A table whose rows have addresses.
#[derive(Debug)]
pub struct TargetRows {
    scan: Arc<SharedScan>,
    addresses: Arc<Addresses>,
    removal: Removal,
    has_feed: bool,
    removed: Mutex<RoaringTreemap>,
}

/// What becomes of a table's files, once all the changed rows are known.
pub struct Settlement {
    /// Its count of deleted rows has only those that were never read.
    pub edits: RowEdits,
    /// The rows that must be written anew, with the columns of [`TargetRows::provider`].
    pub survivors: Option<Arc<dyn TableProvider>>,
}

impl TargetRows {
    /// Fails for a table that its format reads by itself.
    pub fn new(table: &Arc<dyn TableProvider>, changes: &RowChanges) -> Result<Self> {
        let scan = table.downcast_ref::<SharedScan>();
        let scan =
            scan.ok_or_else(|| Error::unsupported("its reader does not tell where its rows are"))?;
        let lineage = changes
            .lineage
            .iter()
            .flat_map(|lineage| lineage.sources.clone());
        let addresses = Arc::new(Addresses::new(lineage.collect()));
        Ok(Self {
            scan: Arc::new(scan.addressed(&addresses)),
            addresses,
            removal: changes.removal,
            has_feed: changes.feed.is_some(),
            removed: Mutex::default(),
        })
    }

    /// The table's columns, then any stored [`Lineage`](super::Lineage), and then the address.
    pub fn provider(&self) -> Arc<dyn TableProvider> {
        Arc::clone(&self.scan) as _
    }

    /// The same columns, of just these files.
    pub fn of_files(&self, files: Vec<DataFile>) -> Arc<dyn TableProvider> {
        Arc::new(self.scan.of_files(files))
    }

    /// Takes the whole condition of a DELETE, so that files whose rows all meet it need not be read.
    /// True if it names whole partitions.
    pub fn delete_where(&self, condition: &Expr, session: &dyn Session) -> Result<bool> {
        let schema = self.scan.schema();
        let keys = schema.project(&self.scan.partition_columns)?;
        let names_partitions = ValueFilter::settles(&keys, condition);
        let has_positions = matches!(
            self.removal,
            Removal::RewriteFiles | Removal::DeletePositions
        );
        if names_partitions || (has_positions && is_repeatable(condition)) {
            let condition =
                session.create_physical_expr(condition.clone(), &DFSchema::try_from(schema)?)?;
            self.addresses.cover.get_or_init(|| Cover {
                condition,
                counts_rows: self.removal != Removal::WholePartitions,
                is_all_or_none: self.has_feed,
            });
        }
        Ok(names_partitions)
    }

    /// Notes that the rows at these addresses are deleted or updated.
    pub fn remove(&self, addresses: &ArrayRef) -> Result<()> {
        let mut removed = self.removed.lock();
        let mut addresses = addresses.as_primitive::<Int64Type>().values().iter();
        if addresses.all(|address| removed.insert(address.cast_unsigned())) {
            return Ok(());
        }
        Err(Error::invalid("more than one source row would change the same row of the table")
            .with_help("keep one source row for each key, as with DISTINCT or QUALIFY row_number() ... = 1"))
    }

    /// The ids of some rows, given those that they store.
    pub fn row_ids(&self, addresses: &ArrayRef, stored: &ArrayRef) -> ArrayRef {
        self.inherited(addresses, stored, |file, position| {
            file.first_row_id?.checked_add(position)
        })
    }

    /// The versions in which some rows last changed, given those that they store.
    pub fn row_versions(&self, addresses: &ArrayRef, stored: &ArrayRef) -> ArrayRef {
        self.inherited(addresses, stored, |file, _| file.row_version)
    }

    fn inherited(
        &self,
        addresses: &ArrayRef,
        stored: &ArrayRef,
        of_file: impl Fn(&DataFile, i64) -> Option<i64>,
    ) -> ArrayRef {
        if stored.null_count() == 0 {
            return Arc::clone(stored);
        }
        let addresses = addresses.as_primitive::<Int64Type>().values();
        let rows = addresses.iter().zip(stored.as_primitive::<Int64Type>());
        self.addresses.with_files(|files| {
            let value = |(address, stored): (&i64, Option<i64>)| {
                let file = &files[(address >> POSITION_BITS) as usize].file;
                stored.or_else(|| of_file(file, address & ((1 << POSITION_BITS) - 1)))
            };
            Arc::new(Int64Array::from_iter(rows.map(value))) as ArrayRef
        })
    }

    /// Call it once the statement's query has ended.
    pub async fn settle(&self) -> Result<Settlement> {
        let mut removed = by_file(&std::mem::take(&mut self.removed.lock()));
        let mut edits = RowEdits::default();
        let mut touched = Vec::new();
        let files = self.addresses.with_files(<[_]>::to_vec);
        for (number, NumberedFile { file, coverage }) in files.into_iter().enumerate() {
            match (coverage, removed.remove(&number)) {
                (Coverage::Whole(rows), _) => {
                    edits.counts.deleted += rows;
                    edits.dropped.push(file);
                }
                (Coverage::Uncounted, _) => edits.dropped.push(file),
                (_, Some(positions)) if self.removal != Removal::ByKey => {
                    touched.push(without_rows(file, positions));
                }
                _ => {}
            }
        }

        let mut survivors = Vec::new();
        let mut touched = stream::iter(touched).buffered(CONCURRENT_LOADS);
        while let Some((thinned, rest)) = touched.try_next().await? {
            let ThinnedFile { file, deleted } = &thinned;
            let has_positions = file.rows.is_some() && file.reader.gives_positions();
            if file.rows.is_some_and(|rows| deleted.len() >= rows) {
                edits.dropped.push(thinned.file);
            } else if self.removal == Removal::DeletePositions && has_positions {
                edits.thinned.push(thinned);
            } else {
                edits.dropped.push(thinned.file);
                survivors.push(rest);
            }
        }
        let survivors = (!survivors.is_empty()).then(|| self.of_files(survivors));
        Ok(Settlement { edits, survivors })
    }
}

/// The positions among some addresses, by the number of their file.
fn by_file(addresses: &RoaringTreemap) -> BTreeMap<usize, RoaringTreemap> {
    const HIGH_BITS: u32 = POSITION_BITS - u32::BITS;
    let mut parts = BTreeMap::<_, Vec<(u32, RoaringBitmap)>>::new();
    for (high, low) in addresses.bitmaps() {
        let of_file = parts.entry((high >> HIGH_BITS) as usize).or_default();
        of_file.push((high & ((1 << HIGH_BITS) - 1), low.clone()));
    }
    let whole = |(number, parts)| (number, RoaringTreemap::from_bitmaps(parts));
    parts.into_iter().map(whole).collect()
}

/// Also gives the file as a scan reads what is left of it.
async fn without_rows(
    file: Arc<DataFile>,
    mut positions: RoaringTreemap,
) -> Result<(ThinnedFile, DataFile)> {
    let mut all = file.deleted().await?;
    if let Some(earlier) = &all.positions {
        positions |= earlier.as_ref();
    }
    let deleted = Arc::new(positions);
    all.positions = Some(Arc::clone(&deleted));
    let mut rest = DataFile::clone(&file);
    rest.deletes = Some(Arc::new(all));
    Ok((ThinnedFile { file, deleted }, rest))
}
