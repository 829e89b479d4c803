//! Turns a record that was read and edited into an update of the one that is stored now.
//!
//! Only what its holder edited is applied, so that what others have altered meanwhile stays.

use std::sync::Arc;

use super::{Column, PartitionRecord, Properties, TableRecord};

/// A record as its metastore gave it. It is no part of the record's value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Baseline {
    parameters: Option<Arc<Properties>>,
    /// Only of a table.
    columns: Option<Arc<[Column]>>,
}

impl PartialEq for Baseline {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Baseline {}

impl Baseline {
    fn of(parameters: &Properties) -> Self {
        Self {
            parameters: Some(Arc::new(parameters.clone())),
            columns: None,
        }
    }

    /// A record that no metastore gave is taken for an edit of the stored one.
    fn or<'a>(&'a self, stored: &'a Properties) -> &'a Properties {
        self.parameters.as_deref().unwrap_or(stored)
    }
}

impl TableRecord {
    /// For a metastore to call on each record that it returns, so that later edits can be told.
    pub fn mark_as_read(&mut self) {
        self.baseline = Baseline::of(&self.parameters);
        self.baseline.columns = Some(self.storage.columns.as_slice().into());
    }

    /// What is to be stored in place of `stored`, or `None` for a conflict. Only its parameters differ,
    /// and `with_columns`, for [`alter_table`](super::Metastore::alter_table), its data columns.
    pub fn updated(
        &self,
        stored: &Self,
        guard: Option<(&str, &str)>,
        with_columns: bool,
    ) -> Option<Self> {
        let mut altered = stored.clone();
        altered.parameters = match guard {
            Some((key, expected)) => self.swapped_parameters(&stored.parameters, key, expected)?,
            None => self.edited_parameters(&stored.parameters, None)?,
        };
        let read = self
            .baseline
            .columns
            .as_deref()
            .unwrap_or(&stored.storage.columns);
        if with_columns && self.storage.columns != read {
            altered.storage.columns.clone_from(&self.storage.columns);
            return (stored.storage.columns == read).then_some(altered);
        }
        Some(altered)
    }

    /// The parameters that [`swap_table`](super::Metastore::swap_table) is to store in place of
    /// `stored`, or `None` for a conflict.
    pub fn swapped_parameters(
        &self,
        stored: &Properties,
        key: &str,
        expected: &str,
    ) -> Option<Properties> {
        if super::records::lookup(stored, key) != Some(expected) {
            return None;
        }
        let mut swapped = self.edited_parameters(stored, Some(key))?;
        copy_parameter(key, &self.parameters, &mut swapped);
        Some(swapped)
    }

    fn edited_parameters(&self, stored: &Properties, except: Option<&str>) -> Option<Properties> {
        let read = self.baseline.or(stored);
        let edited = &self.parameters;
        let mut swapped = stored.clone();
        // Without `EXTERNAL`, Hive takes a table for managed, and deletes its files with it.
        let is_editable = |name: &&str| Some(*name) != except && *name != "EXTERNAL";
        for name in edited_keys(read, edited).filter(is_editable) {
            let current = stored.get(name);
            if current != read.get(name) && current != edited.get(name) {
                return None;
            }
            copy_parameter(name, edited, &mut swapped);
        }
        Some(swapped)
    }
}

impl PartitionRecord {
    /// As [`TableRecord::mark_as_read`].
    pub fn mark_as_read(&mut self) {
        self.baseline = Baseline::of(&self.parameters);
    }

    /// The stored parameters, with the edits that were made since this record was read.
    pub fn updated_parameters(&self, stored: &Properties) -> Properties {
        let mut updated = stored.clone();
        for name in edited_keys(self.baseline.or(stored), &self.parameters) {
            copy_parameter(name, &self.parameters, &mut updated);
        }
        updated
    }
}

/// Those that were added, changed or removed.
fn edited_keys<'a>(read: &'a Properties, edited: &'a Properties) -> impl Iterator<Item = &'a str> {
    let keys = read.keys().chain(edited.keys()).map(String::as_str);
    keys.filter(|key| read.get(*key) != edited.get(*key))
}

fn copy_parameter(key: &str, from: &Properties, to: &mut Properties) {
    match from.get(key) {
        Some(value) => to.insert(key.to_owned(), value.clone()),
        None => to.remove(key),
    };
}
