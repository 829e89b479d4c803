//! The names of fields in files that carry no field ids, such as those of a migrated Hive table.

use std::collections::{HashMap, HashSet};

use iceberg::spec::{MappedField, NameMapping};
use lakelet_core::format::parse_deep_json;
use lakelet_core::{Context, Error, Result};

use crate::metadata::Metadata;
use crate::types::Field;

#[derive(Default)]
pub(super) struct StoredNames(HashMap<i32, Vec<String>>);

impl StoredNames {
    /// From the table's name mapping. Without one, a name stands for the first field that had it, so
    /// that a column which was dropped and added again does not get the old values back.
    pub(super) fn of(metadata: &Metadata) -> Result<Self> {
        let mut names = Self::default();
        if let Some(json) = metadata.name_mapping() {
            let mapping: NameMapping = (parse_deep_json(json.as_bytes()).map_err(Error::corrupt))
                .context(|| "cannot read the table's name mapping")?;
            for field in mapping.fields() {
                names.add_mapped(field);
            }
        } else {
            let mut taken = HashSet::new();
            for schema in &metadata.schemas {
                names.add_untaken(None, &schema.fields, &mut taken);
            }
        }
        Ok(names)
    }

    pub(super) fn of_field(&self, id: i32) -> &[String] {
        self.0.get(&id).map_or(&[], Vec::as_slice)
    }

    fn add_mapped(&mut self, field: &MappedField) {
        if let Some(id) = field.field_id() {
            self.0.insert(id, field.names().to_vec());
        }
        for child in field.fields() {
            self.add_mapped(child);
        }
    }

    fn add_untaken<'a>(
        &mut self,
        parent: Option<i32>,
        fields: &'a [Field],
        taken: &mut HashSet<(Option<i32>, &'a str)>,
    ) {
        for field in fields {
            if taken.insert((parent, &field.name)) {
                self.0.entry(field.id).or_default().push(field.name.clone());
            }
            self.add_untaken(Some(field.id), field.field_type.children(), taken);
        }
    }
}
