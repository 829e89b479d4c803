//! Reads columns whose type has changed since some of a split's files were written.
//!
//! The library would convert the old values by Arrow's rules, which spell timestamps differently
//! from Paimon's and turn what does not fit into NULL. So it is shown each old form of a column as a
//! column of its own, and the forms are converted and joined after the merge.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::is_not_null;
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::SchemaRef;
use lakelet_core::{Context, Error, Result};
use paimon::DataSplit;
use paimon::spec::{DataField, DataType, TableSchema};
use serde_json::json;

use super::{FileSchemas, casts};
use crate::error::from_library;
use crate::options;
use crate::schema::{Schema, type_name};

/// Above the ids of columns, and below those that the library gives to keys.
const FIRST_ALIAS_ID: i32 = 900_000;

pub(super) struct Retyping {
    wanted: Vec<DataField>,
    /// The newest first.
    old_forms: Vec<OldForm>,
}

struct OldForm {
    /// Its position among the wanted columns.
    column: usize,
    schema: Arc<Schema>,
    /// The column that the library sees instead.
    alias: DataField,
}

impl Retyping {
    pub(super) fn new(
        table: &Schema,
        columns: &[usize],
        split: &DataSplit,
        schemas: &FileSchemas,
    ) -> Result<Self> {
        let fields = table.table.fields();
        let mut wanted = Vec::from_iter(columns.iter().map(|column| fields[*column].clone()));
        let ids = BTreeSet::from_iter(split.data_files().iter().map(|file| file.schema_id));
        let mut old_forms = Vec::new();
        for schema in ids.iter().rev().filter_map(|id| schemas.get(id)) {
            for (column, field) in wanted.iter_mut().enumerate() {
                let Some(old) = schema.field(field.id()).map(DataField::data_type) else {
                    continue;
                };
                if casts::is_widening(old, field.data_type()) {
                    continue;
                }
                check(&table.table, split, field, old)?;
                let id = FIRST_ALIAS_ID + old_forms.len() as i32;
                old_forms.push(OldForm {
                    column,
                    schema: Arc::clone(schema),
                    alias: nullable_field(id, &format!("_OLD_FORM_{id}"), old)?,
                });
                *field = nullable_field(field.id(), field.name(), field.data_type())?;
            }
        }
        Ok(Self { wanted, old_forms })
    }

    /// The columns to ask the library for.
    pub(super) fn read_type(&self) -> Vec<DataField> {
        self.wanted.iter().chain(self.aliases()).cloned().collect()
    }

    fn aliases(&self) -> impl Iterator<Item = &DataField> {
        self.old_forms.iter().map(|form| &form.alias)
    }

    /// The table's schema and the files' schemas, as the library must see them.
    pub(super) fn schemas(&self, table: &TableSchema) -> Result<(TableSchema, Vec<TableSchema>)> {
        if self.old_forms.is_empty() {
            return Ok((table.clone(), Vec::new()));
        }
        let as_wanted = |field| {
            let is_same = |wanted: &&DataField| wanted.id() == DataField::id(field);
            self.wanted.iter().find(is_same).unwrap_or(field)
        };
        let fields = table.fields().iter().map(as_wanted).chain(self.aliases());
        // Under an id that no file has, the library looks up the schema of every file.
        let table = with_fields(table, -1, fields.cloned().collect())?;

        let old_schemas = (self.old_forms).chunk_by(|a, b| Arc::ptr_eq(&a.schema, &b.schema));
        let renumbered = |forms: &[OldForm]| {
            let schema = &forms[0].schema.table;
            let renumber = |field: &DataField| {
                let form = (forms.iter()).find(|form| self.wanted[form.column].id() == field.id());
                let id = form.map_or(field.id(), |form| form.alias.id());
                field.clone().with_id(id)
            };
            let fields = schema.fields().iter().map(renumber);
            with_fields(schema, schema.id(), fields.collect())
        };
        Ok((table, old_schemas.map(renumbered).collect::<Result<_>>()?))
    }

    /// Turns a batch of the [`Self::read_type`] into one of the wanted columns.
    pub(super) fn finish(&self, batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let (columns, old_columns) = batch.columns().split_at(self.wanted.len());
        let mut columns = columns.to_vec();
        for (form, old) in self.old_forms.iter().zip(old_columns) {
            let field = &self.wanted[form.column];
            let from = form.alias.data_type();
            let converted = casts::convert(old, from, field.data_type());
            let converted = converted.context(|| describe(field, from))?;
            let newer = &columns[form.column];
            columns[form.column] = zip(&is_not_null(newer)?, newer, &converted)?;
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options).map_err(Into::into)
    }
}

fn check(table: &TableSchema, split: &DataSplit, field: &DataField, old: &DataType) -> Result<()> {
    let reason = if !casts::exists(old, field.data_type()) {
        "that change of type is not supported"
    } else if merge_looks_at(table, split, field) {
        "that change of type is not supported while rows are merged by the column's values"
    } else {
        return Ok(());
    };
    let error = Error::unsupported(reason).context(describe(field, old));
    Err(error.with_help("leave the column out of the query, or compact the table fully"))
}

/// False if the merge gives a column's newest value that is not NULL, or takes whole rows.
fn merge_looks_at(table: &TableSchema, split: &DataSplit, field: &DataField) -> bool {
    let core = table.core_options();
    let sequence_fields = core.sequence_fields();
    let mut keys = table.primary_keys().iter().map(String::as_str);
    if keys.any(|key| key == field.name()) || sequence_fields.contains(&field.name()) {
        return true;
    }
    let has_field_rules = table.options().keys().any(|key| key.starts_with("fields."));
    let combines_values = core.data_evolution_enabled()
        || options::merges_by(table, "aggregation")
        || (options::merges_by(table, "partial-update")
            && (has_field_rules || !sequence_fields.is_empty()));
    combines_values && split.data_files().len() > 1
}

fn describe(field: &DataField, old: &DataType) -> String {
    let name = field.name();
    let [new, old] = [field.data_type(), old].map(type_name);
    format!("cannot read column `{name}` as {new} from files that have it as {old}")
}

fn nullable_field(id: i32, name: &str, data_type: &DataType) -> Result<DataField> {
    let data_type = data_type.copy_with_nullable(true).map_err(from_library)?;
    Ok(DataField::new(id, name.to_owned(), data_type))
}

fn with_fields(schema: &TableSchema, id: i64, fields: Vec<DataField>) -> Result<TableSchema> {
    let mut json = json!(schema);
    json["id"] = json!(id);
    json["fields"] = json!(fields);
    serde_json::from_value(json).map_err(Error::internal)
}
