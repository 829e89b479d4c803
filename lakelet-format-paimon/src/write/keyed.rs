//! Changes rows of a table with a key, by newer records of the same keys. A change that its merge
//! engine would not take as it is meant is refused.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int8Array, RecordBatch, make_comparator};
use datafusion::arrow::compute::SortOptions;
use lakelet_core::arrays::with_column;
use lakelet_core::write::{Capabilities, ChangeType, Operation};
use lakelet_core::{Error, Result};
use paimon::spec::{RowKind, TableSchema};

use crate::options::{is_on, merges_by};

/// The kind of each record, for the library's writer.
const VALUE_KIND: &str = "_VALUE_KIND";

pub(super) fn withhold(capabilities: &mut Capabilities, table: &TableSchema) {
    let options = table.options();
    let engine = options
        .get("merge-engine")
        .map_or("deduplicate", String::as_str);
    let is_partial = merges_by(table, "partial-update");
    let replaces = merges_by(table, "deduplicate");
    let rule = options
        .keys()
        .find(|key| is_partial && key.starts_with("fields."));
    let no_updates = match rule {
        Some(key) => Some(format!("`{key}` would merge the new values with the old")),
        None => (!replaces && !is_partial)
            .then(|| format!("its merge engine `{engine}` would not replace the old values")),
    };
    let removes = replaces
        || (rule.is_none() && is_partial && is_on(table, "partial-update.remove-record-on-delete"));
    let no_deletes = if table.core_options().ignore_delete() {
        Some("it has `ignore-delete`".to_owned())
    } else if options.contains_key("rowkind.field") {
        Some("its `rowkind.field` decides which records delete".to_owned())
    } else {
        (!removes).then(|| format!("its merge engine `{engine}` does not remove rows"))
    };
    no_updates
        .into_iter()
        .for_each(|reason| capabilities.withhold(Operation::Update, reason));
    if let Some(reason) = no_deletes {
        capabilities.withhold(
            Operation::Delete,
            format!("{reason}, so only whole partitions can be deleted"),
        );
    }
}

/// Turns changed rows into records.
pub(super) struct Records<'a> {
    table: &'a TableSchema,
    before: Option<RecordBatch>,
}

impl<'a> Records<'a> {
    pub(super) fn new(table: &'a TableSchema) -> Self {
        Self {
            table,
            before: None,
        }
    }

    /// The rows to write, without their kind, and that kind.
    pub(super) fn of(&mut self, mut rows: RecordBatch) -> Result<Option<(RecordBatch, RowKind)>> {
        let kind = match ChangeType::take(&mut rows) {
            None => return Ok(None),
            Some(ChangeType::UpdatePreimage) => {
                self.before = Some(rows);
                return Ok(None);
            }
            Some(ChangeType::UpdatePostimage) => {
                let before = self
                    .before
                    .take()
                    .ok_or_else(|| Error::internal("an update lacks its old rows"))?;
                self.check_update(&before, &rows)?;
                RowKind::UpdateAfter
            }
            Some(ChangeType::Insert) => RowKind::Insert,
            Some(ChangeType::Delete) => RowKind::Delete,
        };
        Ok(Some((rows, kind)))
    }

    pub(super) fn with_kind(&self, rows: RecordBatch, kind: RowKind) -> Result<RecordBatch> {
        if self.table.options().contains_key("rowkind.field") {
            return Ok(rows);
        }
        with_column(
            &rows,
            VALUE_KIND,
            Arc::new(Int8Array::from_value(kind.to_value(), rows.num_rows())),
        )
    }

    fn check_update(&self, before: &RecordBatch, after: &RecordBatch) -> Result<()> {
        let options = self.table.options();
        let columns = before
            .schema_ref()
            .fields()
            .iter()
            .zip(before.columns().iter().zip(after.columns()));
        for (field, (old, new)) in columns {
            let name = field.name();
            let is_fixed = self.table.primary_keys().contains(name)
                || options.get("rowkind.field") == Some(name);
            if is_fixed && old.as_ref() != new.as_ref() {
                return Err(Error::unsupported(format!(
                    "column `{name}` tells its records apart, and cannot be updated"
                ))
                .with_help("insert the rows under their new keys, and then delete the old ones"));
            }
            if merges_by(self.table, "partial-update")
                && (0..new.len()).any(|row| new.is_null(row) && old.is_valid(row))
            {
                let problem = format!(
                    "column `{name}` cannot be set to NULL, which `partial-update` takes for no change"
                );
                return Err(Error::unsupported(problem));
            }
        }
        let Some(names) = options.get("sequence.field") else {
            return Ok(());
        };
        let order = SortOptions {
            descending: options
                .get("sequence.field.sort-order")
                .is_some_and(|order| order.eq_ignore_ascii_case("descending")),
            nulls_first: true,
        };
        let pair = |name: &str| -> Option<(&ArrayRef, &ArrayRef)> {
            before.column_by_name(name).zip(after.column_by_name(name))
        };
        let comparisons = names
            .split(',')
            .filter_map(|name| pair(name.trim()))
            .map(|(old, new)| make_comparator(new, old, order));
        let comparisons = comparisons.collect::<Result<Vec<_>, _>>()?;
        let falls = |row| {
            comparisons
                .iter()
                .map(|compare| compare(row, row))
                .find(|order| order.is_ne())
                .is_some_and(|order| order.is_lt())
        };
        if (0..after.num_rows()).any(falls) {
            return Err(Error::unsupported(format!(
                "the update lowers its `sequence.field`, {names}, and so would be ignored"
            )));
        }
        Ok(())
    }
}
