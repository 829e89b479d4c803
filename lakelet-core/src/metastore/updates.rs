//! Turns a record that was read and edited into an update of the one that is stored now.
//!
//! Only what its holder edited is applied, so that what others have altered meanwhile stays.

use std::sync::Arc;

use super::{PartitionRecord, Properties, TableRecord};

/// A record's parameters as its metastore gave them. It is no part of the record's value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Baseline(Option<Arc<Properties>>);

impl PartialEq for Baseline {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Baseline {}

impl Baseline {
    fn of(parameters: &Properties) -> Self {
        Self(Some(Arc::new(parameters.clone())))
    }

    /// A record that no metastore gave is taken for an edit of the stored one.
    fn or<'a>(&'a self, stored: &'a Properties) -> &'a Properties {
        self.0.as_deref().unwrap_or(stored)
    }
}

impl TableRecord {
    /// For a metastore to call on each record that it returns, so that later edits can be told.
    pub fn mark_as_read(&mut self) {
        self.baseline = Baseline::of(&self.parameters);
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
        let read = self.baseline.or(stored);
        let edited = &self.parameters;
        let mut swapped = stored.clone();
        // Without `EXTERNAL`, Hive takes a table for managed, and deletes its files with it.
        let is_editable = |name: &&str| *name != key && *name != "EXTERNAL";
        for name in edited_keys(read, edited).filter(is_editable) {
            let current = stored.get(name);
            if current != read.get(name) && current != edited.get(name) {
                return None;
            }
            copy_parameter(name, edited, &mut swapped);
        }
        copy_parameter(key, edited, &mut swapped);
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
