//! The files that hold finished rows, which the shared scan reads without the library.

use std::collections::HashMap;
use std::sync::Arc;

use lakelet_core::Result;
use lakelet_core::scan::{ColumnBounds, ColumnMapping, ColumnSource, DataFile, FileType, MatchBy};
use lakelet_core::storage::Location;
use paimon::DataSplit;
use paimon::spec::{DataField, DataFileMeta, DataType};

use super::{FileSchemas, casts};
use crate::io::deletion_vectors::DeletionVector;
use crate::schema::{self, Schema};
use crate::version::Version;
use crate::{io, values};

pub(super) struct DirectFiles<'a> {
    version: &'a Version,
    /// By schema id.
    layouts: HashMap<i64, Layout<'a>>,
}

/// How the files of one schema hold the columns that a query uses.
struct Layout<'a> {
    schema: &'a Schema,
    mapping: Arc<ColumnMapping>,
    /// Those that the files have: by position in the table, with the field as it was then.
    used: Vec<(usize, &'a DataField)>,
}

impl<'a> DirectFiles<'a> {
    pub(super) fn new(version: &'a Version, schemas: &'a FileSchemas, columns: &[usize]) -> Self {
        let fields = version.schema.table.fields();
        let layout = |(id, schema): (&i64, &'a Arc<Schema>)| {
            let stored = |column: &usize| Some((*column, schema.field(fields[*column].id())?));
            let sources = sources(fields, schema.table.fields());
            let layout = Layout {
                schema,
                mapping: Arc::new(ColumnMapping::new(MatchBy::Name, sources)),
                used: columns.iter().filter_map(stored).collect(),
            };
            (*id, layout)
        };
        Self {
            version,
            layouts: schemas.iter().map(layout).collect(),
        }
    }

    /// `None` if the split needs the library's reader.
    pub(super) fn of_split(&self, split: &DataSplit) -> Result<Option<Vec<DataFile>>> {
        if needs_merging(self.version, split) {
            return Ok(None);
        }
        let file = |(index, meta)| self.file(split, index, meta);
        split.data_files().iter().enumerate().map(file).collect()
    }

    fn file(
        &self,
        split: &DataSplit,
        index: usize,
        meta: &DataFileMeta,
    ) -> Result<Option<DataFile>> {
        let location = Location::parse(&split.data_file_path(meta))?;
        let (Some(file_type), Some(layout), Ok(size), None) = (
            io::file_type(&location),
            self.layouts.get(&meta.schema_id),
            u64::try_from(meta.file_size),
            &meta.write_cols,
        ) else {
            return Ok(None);
        };
        let fields = self.version.schema.table.fields();
        let needs_library = |part: &DataType| layout.needs_library(part, file_type);
        let is_plain = layout.used.iter().all(|(column, stored)| {
            casts::is_widening(stored.data_type(), fields[*column].data_type())
                && !schema::contains(stored.data_type(), &needs_library)
        });
        let Some(reader) = file_type.reader().ok().filter(|_| is_plain) else {
            return Ok(None);
        };

        let mut file = DataFile::new(location, size, reader, Arc::clone(&layout.mapping));
        file.rows = meta.row_count.try_into().ok();
        for (column, stored) in &layout.used {
            let bounds = layout.bounds(meta, stored, file_type);
            file.bounds.extend(bounds.map(|bounds| (*column, bounds)));
        }
        if let Some(entry) = split.deletion_file_for_data_file_index(index) {
            let storage = &self.version.branch.storage;
            file.deletes = Some(Arc::new(DeletionVector::new(storage, entry)?));
        }
        Ok(Some(file))
    }
}

/// Whether rows of the split's files can replace, delete or complete each other.
pub(super) fn needs_merging(version: &Version, split: &DataSplit) -> bool {
    let schema = &version.schema.table;
    // Old manifests do not count a file's deletes, and new rows in a table with deletion vectors
    // are not yet reflected in them.
    let is_finished = |file: &DataFileMeta| {
        file.delete_row_count == Some(0)
            && (file.level > 0 || !schema.core_options().deletion_vectors_enabled())
    };
    !split.raw_convertible()
        || split.row_ranges().is_some()
        || !(schema.primary_keys().is_empty() || split.data_files().iter().all(is_finished))
}

impl Layout<'_> {
    /// Whether Paimon stores a type in a way of its own, or more finely than the shared scan reads.
    fn needs_library(&self, data_type: &DataType, file_type: FileType) -> bool {
        let mut options = self.schema.table.options().keys();
        match data_type {
            DataType::Variant(_) | DataType::Vector(_) | DataType::Multiset(_) => true,
            DataType::Char(_) => file_type == FileType::Orc,
            DataType::Time(_) => file_type != FileType::Parquet,
            DataType::Map(_) => {
                file_type == FileType::Avro || options.any(|key| key.contains(".map."))
            }
            _ => schema::timestamp_precision(data_type) > Some(6),
        }
    }

    fn bounds(
        &self,
        meta: &DataFileMeta,
        field: &DataField,
        file_type: FileType,
    ) -> Option<ColumnBounds> {
        let schema = &self.schema.table;
        let known = meta.value_stats_for_field(schema.id(), schema.fields(), field)?;
        // A writer that keeps no statistics may still say that there are no NULLs.
        let has_values = known.min_value.is_some() || known.null_count == Some(meta.row_count);
        let nulls = known.null_count.filter(|_| has_values);

        let is_sound = match field.data_type() {
            // ORC's are cut to milliseconds.
            DataType::Timestamp(_) | DataType::LocalZonedTimestamp(_) => file_type != FileType::Orc,
            // Writers disagree on the order of bytes, and on the padding of CHAR.
            DataType::Binary(_) | DataType::VarBinary(_) | DataType::Char(_) => false,
            _ => true,
        };
        let limit =
            |datum: Option<_>| values::scalar(datum.filter(|_| is_sound)?, field.data_type());
        Some(ColumnBounds::new(
            limit(known.min_value),
            limit(known.max_value),
            nulls.and_then(|count| count.try_into().ok()),
        ))
    }
}

/// Files name their columns as their own schema did, so fields are matched through that, by id.
fn sources(wanted: &[DataField], stored: &[DataField]) -> Vec<ColumnSource> {
    let find = |field: &DataField| match stored.iter().find(|old| old.id() == field.id()) {
        Some(old) => {
            let mut source = source(field.data_type(), old.data_type());
            source.names = vec![old.name().to_owned()];
            source
        }
        None => ColumnSource::default(),
    };
    wanted.iter().map(find).collect()
}

fn source(wanted: &DataType, stored: &DataType) -> ColumnSource {
    let mut found = ColumnSource::default();
    found.children = match (wanted, stored) {
        (DataType::Row(wanted), DataType::Row(stored)) => sources(wanted.fields(), stored.fields()),
        _ => (schema::parts(wanted).into_iter().zip(schema::parts(stored)))
            .map(|(wanted, stored)| source(wanted, stored))
            .collect(),
    };
    found
}
