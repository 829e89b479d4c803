//! The files of a table that another format is to take over as they are.
//!
//! Hive finds columns in more ways than the lake formats do, and converts more. So each file is checked:
//! one that their readers would not read as it is read now stops the conversion.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type, SchemaRef, TimeUnit};
use datafusion::common::runtime::SpawnedTask;
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use datafusion::scalar::ScalarValue;
use futures::{StreamExt, TryStreamExt, stream};

use crate::context::TableContext;
use crate::format::{TableDefinition, is_wider_type};
use crate::scan::stored_types::Origin;
use crate::scan::{
    BatchStream, ColumnBounds, ColumnSource, DataFile, FileType, MatchBy, ReadRequest, rows_of_file,
};
use crate::storage::Storage;
use crate::types::{children, without_views};
use crate::write::WrittenFile;
use crate::{Context, Error, Result, without_panic};

const CONCURRENT_FILES: usize = 16;
/// Longer bounds would bloat the metadata.
const LONGEST_BOUND: usize = 64;

/// A table of plain files.
#[derive(Clone, Debug)]
pub struct Adoptable {
    /// With its location, and with the columns of `schema`.
    pub definition: TableDefinition,
    /// As it is read. The partition columns come last.
    pub schema: SchemaRef,
    /// As a scan plans them.
    pub files: Vec<(DataFile, FileType)>,
}

/// What the readers of a format make of files that it has not written.
#[derive(Clone, Copy, Debug)]
pub struct AdoptionRules {
    /// Those that they read.
    pub file_types: &'static [FileType],
    /// Whether they read a narrower number as a wider one.
    pub widens_types: bool,
    /// Whether they find a field by its id if it has one, and else by any of the [`Adoption::spellings`].
    /// If not, they go by its one name.
    pub maps_names: bool,
    /// Whether a file must have the bounds of all of its columns or of none. Its floats are then read, since
    /// footers leave NaN out.
    pub needs_all_bounds: bool,
}

/// Files that have passed the checks.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Adoption {
    /// Those that have rows.
    pub files: Vec<WrittenFile>,
    /// The names of fields that files spell in another case than the table does.
    pub spellings: BTreeSet<String>,
}

impl Adoptable {
    /// Opens each file. It reads rows only where a footer cannot settle a doubt.
    pub async fn inspect(&self, rules: AdoptionRules, context: &TableContext) -> Result<Adoption> {
        context
            .progress
            .add_planned(self.files.iter().map(|(file, _)| file.size).sum());
        let inspect = |(file, file_type): &(DataFile, FileType)| {
            let inspection = Inspection {
                file: Arc::new(file.clone()),
                file_type: *file_type,
                schema: Arc::clone(&self.schema),
                rules,
                storage: context.storage().clone(),
                spellings: BTreeSet::new(),
            };
            let location = file.location.clone();
            async move {
                let inspected = SpawnedTask::spawn(without_panic(inspection.run())).await;
                inspected
                    .map_err(Error::internal)?
                    .context(|| format!("file {location} cannot be taken as it is"))
            }
        };
        let mut inspected =
            stream::iter(Vec::from_iter(self.files.iter().map(inspect))).buffered(CONCURRENT_FILES);
        let mut adoption = Adoption::default();
        while let Some((file, spellings)) = inspected.try_next().await? {
            context.progress.add_scanned(file.size);
            adoption.spellings.extend(spellings);
            adoption
                .files
                .extend(Some(file).filter(|file| file.rows > 0));
        }
        Ok(adoption)
    }

    /// The error for a table or a file that would be read otherwise after a conversion.
    pub fn refusal(cause: impl std::fmt::Display) -> Error {
        Error::unsupported(cause)
            .with_help("copy the table with CREATE TABLE ... WITH (format = ...) AS SELECT")
    }
}

struct Inspection {
    file: Arc<DataFile>,
    file_type: FileType,
    schema: SchemaRef,
    rules: AdoptionRules,
    storage: Storage,
    spellings: BTreeSet<String>,
}

impl Inspection {
    async fn run(mut self) -> Result<(WrittenFile, BTreeSet<String>)> {
        if !self.rules.file_types.contains(&self.file_type) {
            return Err(Adoptable::refusal(format!(
                "the new format has no {:?} files",
                self.file_type
            )));
        }
        if self.file_type == FileType::Avro && !self.file.constants.is_empty() {
            return Err(Adoptable::refusal(
                "it is Avro and lacks the partition columns, which Trino would read as NULL",
            ));
        }
        let (file, schema) = (Arc::clone(&self.file), Arc::clone(&self.schema));
        let opened = file.reader.open(&file, &self.storage).await?;
        let stored = opened.schema();
        let rows = match opened.rows() {
            Some(rows) => rows,
            None => {
                self.read(&file, Vec::new())
                    .try_fold(0, async |rows, batch| Ok(rows + batch.num_rows() as u64))
                    .await?
            }
        };

        let mut bounds = Vec::new();
        let mut moved = Vec::new();
        let data_columns = schema.fields().len() - file.constants.len();
        for (column, field) in schema.fields()[..data_columns].iter().enumerate() {
            let found = self.find(
                field,
                &file.mapping.columns[column],
                column,
                stored.fields(),
            );
            let found =
                found.context(|| format!("column `{}` would be read otherwise", field.name()))?;
            if found
                .is_some_and(|index| has_times(field.data_type()) && opened.may_move_times(index))
            {
                moved.push(column);
            }
            if !field.data_type().is_nested() {
                bounds.push((
                    column,
                    match found {
                        Some(index) => self.bounds(opened.bounds(index), column).await?,
                        None => ColumnBounds::new(None, None, Some(rows)),
                    },
                ));
            }
        }
        self.require_times_as_stored(moved).await?;

        let typed = |(column, value): &(usize, ScalarValue)| {
            value.cast_to(without_views(schema.field(*column)).data_type())
        };
        let partition = file.constants.iter().map(typed).collect::<Result<_, _>>()?;
        let mut adopted = WrittenFile::new(file.location.clone(), file.size, rows, partition);
        adopted.bounds = bounds;
        adopted.file_type = self.file_type;
        Ok((adopted, self.spellings))
    }

    fn read(&self, file: &Arc<DataFile>, columns: Vec<usize>) -> BatchStream {
        rows_of_file(
            self.storage.clone(),
            Arc::clone(file),
            Arc::clone(&self.schema),
            ReadRequest::new(columns),
        )
    }

    /// The place of a field among the stored ones, which must be the one that its name leads to.
    fn find(
        &mut self,
        wanted: &Field,
        source: &ColumnSource,
        position: usize,
        stored: &[FieldRef],
    ) -> Result<Option<usize>> {
        let name = wanted.name();
        let found = source.find(self.file.mapping.match_by, position, stored);
        if found
            != ColumnSource::of_field(&Arc::new(wanted.clone())).find(
                MatchBy::Name,
                position,
                stored,
            )
        {
            return Err(Adoptable::refusal(format!(
                "the file has `{name}` by its position or under another name"
            )));
        }
        let Some(index) = found else {
            if source
                .default
                .as_ref()
                .is_some_and(|value| !value.is_null())
            {
                return Err(Adoptable::refusal(format!(
                    "the file lacks `{name}`, which has a default"
                )));
            }
            return Ok(None);
        };
        let own = &stored[index];
        if self.rules.maps_names && own.metadata().contains_key(PARQUET_FIELD_ID_META_KEY) {
            return Err(Adoptable::refusal(format!(
                "the file gives `{name}` the field id of another table"
            )));
        }
        if own.name() != name {
            if !self.rules.maps_names {
                return Err(Adoptable::refusal(format!(
                    "the file spells `{name}` as `{}`",
                    own.name()
                )));
            }
            self.spellings.insert(own.name().clone());
        }
        self.check_type(wanted, source, own).map(|()| found)
    }

    fn check_type(&mut self, wanted: &Field, source: &ColumnSource, stored: &Field) -> Result<()> {
        use DataType::*;
        let (from, to) = (stored.data_type(), wanted.data_type());
        let mut parts = children(to).iter().zip(&source.children);
        let is_alike = match (from, to) {
            (Struct(members), Struct(_)) => {
                return parts
                    .enumerate()
                    .try_for_each(|(position, (part, source))| {
                        self.find(part, source, position, members).map(drop)
                    });
            }
            (List(_), List(_)) | (Map(..), Map(..)) => {
                let mut stored_parts = children(from).iter();
                return parts.try_for_each(|(part, source)| {
                    stored_parts
                        .next()
                        .map_or(Ok(()), |own| self.check_type(part, source, own))
                });
            }
            (Timestamp(..), _)
                if self.file_type == FileType::Avro
                    && Origin::of(stored) == Some(Origin::Milliseconds) =>
            {
                return Err(Adoptable::refusal(
                    "the file stores its times in milliseconds, on which Trino fails",
                ));
            }
            (Timestamp(unit, _), Timestamp(..)) => match self.file_type {
                FileType::Orc => true,
                FileType::Parquet => {
                    matches!(unit, TimeUnit::Millisecond | TimeUnit::Microsecond)
                }
                _ => *unit == TimeUnit::Microsecond,
            },
            (Binary | BinaryView | LargeBinary, Binary) => true,
            // Hive stores both as plain 32-bit integers.
            (Int32, Int8 | Int16) => true,
            _ if from.is_string() && to.is_string() => true,
            _ => from == to || (self.rules.widens_types && is_wider_type(stored, wanted)),
        };
        if !is_alike {
            return Err(Adoptable::refusal(format!(
                "the file stores {from} where the table has {to}"
            )));
        }
        Ok(())
    }

    async fn bounds(&self, known: ColumnBounds, column: usize) -> Result<ColumnBounds> {
        let field = without_views(self.schema.field(column));
        let is_sound = match field.data_type() {
            // ORC's are cut to milliseconds.
            DataType::Timestamp(..) => self.file_type == FileType::Parquet,
            float if float.is_floating() => {
                self.rules.needs_all_bounds
                    && !self
                        .read(&self.file, vec![column])
                        .try_any(async |batch| may_have_nan(batch.column(0)))
                        .await?
            }
            _ => true,
        };
        let typed = |value: Option<ScalarValue>| {
            let value = value
                .filter(|_| is_sound)?
                .cast_to(field.data_type())
                .ok()?;
            let length = match &value {
                ScalarValue::Utf8(text) => text.as_ref()?.len(),
                ScalarValue::Binary(bytes) => bytes.as_ref()?.len(),
                _ => 0,
            };
            (length <= LONGEST_BOUND && !value.is_null()).then_some(value)
        };
        Ok(ColumnBounds::new(
            typed(known.min),
            typed(known.max),
            known.nulls,
        ))
    }

    async fn require_times_as_stored(&self, columns: Vec<usize>) -> Result<()> {
        if columns.is_empty() {
            return Ok(());
        }
        let mut plain = DataFile::clone(&self.file);
        plain.heeds_writer_marks = false;
        plain.wall_clock_zone = None;
        let mut both = self
            .read(&self.file, columns.clone())
            .zip(self.read(&Arc::new(plain), columns));
        while let Some((restored, stored)) = both.next().await {
            if restored? != stored? {
                return Err(Adoptable::refusal(
                    "its dates or timestamps are stored in the Julian calendar or moved by a time zone, which only Hive's readers undo",
                ));
            }
        }
        Ok(())
    }
}

fn has_times(data_type: &DataType) -> bool {
    data_type.is_temporal()
        || children(data_type)
            .iter()
            .any(|part| has_times(part.data_type()))
}

fn may_have_nan(values: &ArrayRef) -> bool {
    cast(values, &DataType::Float64).map_or(true, |values| {
        values
            .as_primitive::<Float64Type>()
            .iter()
            .flatten()
            .any(f64::is_nan)
    })
}
