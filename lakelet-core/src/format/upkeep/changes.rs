//! The files that hold what some versions of a table changed.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::catalog::TableProvider;
use datafusion::scalar::ScalarValue;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;

use crate::context::TableContext;
use crate::scan::{CONCURRENT_LOADS, ColumnMapping, ColumnSource, DataFile, Deleted, SharedScan};
use crate::write::ChangeType;
use crate::{Error, Result};

/// A version, as its changes are marked.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    /// Its number or snapshot id.
    pub version: i64,
    /// When it was committed, in milliseconds since the epoch.
    pub millis: i64,
}

/// Files whose rows have the table's columns, and then [`Changes::COLUMNS`].
#[derive(Debug)]
pub struct Changes {
    context: TableContext,
    table: SchemaRef,
    certain: Vec<DataFile>,
    gross: Vec<DataFile>,
}

impl Changes {
    /// The names of the columns that follow the table's.
    pub const COLUMNS: [&str; 3] = [ChangeType::COLUMN, "_commit_version", "_commit_timestamp"];

    /// None yet, of a table with these columns.
    pub fn new(context: TableContext, table: SchemaRef) -> Result<Self> {
        let is_taken = |name: &&str| {
            table
                .fields()
                .iter()
                .any(|field| field.name().eq_ignore_ascii_case(name))
        };
        if let Some(name) = Self::COLUMNS.into_iter().find(is_taken) {
            return Err(Error::unsupported(format!(
                "its changes need the name `{name}`, which a column has"
            )));
        }
        Ok(Self {
            context,
            table,
            certain: Vec::new(),
            gross: Vec::new(),
        })
    }

    /// The error for a range whose first version does not lead to its last.
    pub fn out_of_order(first: i64, last: i64) -> Error {
        Error::invalid(format!(
            "version {first} is not among those that lead to version {last}"
        ))
    }

    /// The error for a version that cannot be compared with the one before it.
    pub fn lacks_predecessor(version: i64) -> Error {
        Error::not_found(format!(
            "the version before {version} has expired, so what {version} changed is not known"
        ))
        .with_help("start from a later version")
    }

    /// Adds a version whose writer recorded each changed row, with its [`ChangeType`], in these files.
    pub fn add_recorded(&mut self, stamp: Stamp, files: Vec<DataFile>) {
        for file in files {
            let mut file = self.marked(file, stamp, None);
            let change_type = ColumnSource {
                names: vec![ChangeType::COLUMN.into()],
                ..ColumnSource::default()
            };
            let columns = file.mapping.columns.iter().cloned().chain([change_type]);
            file.mapping = Arc::new(ColumnMapping::new(file.mapping.match_by, columns.collect()));
            self.certain.push(file);
        }
    }

    /// Adds a version by the files before it and after it. Those that it left alone may be left out.
    pub async fn add_compared(
        &mut self,
        stamp: Stamp,
        before: Vec<DataFile>,
        after: Vec<DataFile>,
    ) -> Result<()> {
        let key = |file: &DataFile| (file.location.clone(), file.size, file.e_tag.clone());
        let mut gone: HashMap<_, _> = before.into_iter().map(|file| (key(&file), file)).collect();
        let mut new = Vec::new();
        let mut staying = Vec::new();
        for file in after {
            match gone.remove(&key(&file)) {
                None => new.push(file),
                Some(old) if old.deletes.is_none() && file.deletes.is_none() => {}
                Some(old) => staying.push(difference(old, file)),
            }
        }
        let mut gone = Vec::from_iter(gone.into_values());
        let mut staying = stream::iter(staying).buffered(CONCURRENT_LOADS);
        while let Some([lost, regained]) = staying.try_next().await? {
            gone.extend(lost);
            new.extend(regained);
        }

        let may_cancel = !gone.is_empty() && !new.is_empty();
        for (files, kind) in [(gone, ChangeType::Delete), (new, ChangeType::Insert)] {
            let marked = Vec::from_iter(
                files
                    .into_iter()
                    .map(|file| self.marked(file, stamp, Some(kind))),
            );
            if may_cancel {
                &mut self.gross
            } else {
                &mut self.certain
            }
            .extend(marked);
        }
        Ok(())
    }

    /// The rows that are changes as they stand; and those, if any, among which a deletion and an
    /// insertion of the same row by the same version are no change.
    pub fn into_tables(self) -> (Arc<dyn TableProvider>, Option<Arc<dyn TableProvider>>) {
        let types = [
            DataType::Utf8,
            DataType::Int64,
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        ];
        let marks = Self::COLUMNS
            .into_iter()
            .zip(types)
            .map(|(name, data_type)| Field::new(name, data_type, true));
        // An earlier version may have lacked a column.
        let own = self
            .table
            .fields()
            .iter()
            .map(|field| Field::clone(field).with_nullable(true));
        let schema = Arc::new(Schema::new(Vec::from_iter(own.chain(marks))));
        let table = |files| SharedScan::of_list(self.context.clone(), Arc::clone(&schema), files);
        (
            table(self.certain),
            Some(self.gross)
                .filter(|files| !files.is_empty())
                .map(table),
        )
    }

    fn marked(&self, mut file: DataFile, stamp: Stamp, kind: Option<ChangeType>) -> DataFile {
        let first = self.table.fields().len();
        let time =
            ScalarValue::TimestampMicrosecond(stamp.millis.checked_mul(1000), Some("UTC".into()));
        file.constants
            .extend(kind.map(|kind| (first, kind.name().into())));
        file.constants
            .extend([(first + 1, stamp.version.into()), (first + 2, time)]);
        file
    }
}

/// What a file in two versions has only in the first, and only in the second.
async fn difference(old: DataFile, new: DataFile) -> Result<[Option<DataFile>; 2]> {
    let (then, now) = futures::try_join!(old.deleted(), new.deleted())?;
    if then.is_same_as(&now) {
        return Ok([None, None]);
    }
    let Some(rows) = new
        .rows
        .filter(|_| then.keys.is_empty() && now.keys.is_empty())
    else {
        return Ok([Some(old), Some(new)]);
    };
    let [then, now] = [then, now].map(|deleted| deleted.positions.unwrap_or_default());
    let only = |mut file: DataFile, wanted: RoaringTreemap| {
        let mut others = RoaringTreemap::new();
        others.insert_range(0..rows);
        let positions = Some(Arc::new(others - &wanted));
        file.deletes = Some(Arc::new(Deleted {
            positions,
            keys: Vec::new(),
        }));
        (!wanted.is_empty()).then_some(file)
    };
    Ok([only(old, &*now - &*then), only(new, &*then - &*now)])
}
