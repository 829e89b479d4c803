//! Files that are no table's, as one table.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::format::{Inspection, LooseFiles, TableContext};
use lakelet_core::scan::{
    ColumnMapping, DataFile, FilePlanner, FileReader, FileType, MatchBy, ScanRequest, SharedScan,
};
use lakelet_core::{Context, Error, Result};

use super::listing::File;
use super::{Request, columns};
use crate::scope::Scope;

const FOOTERS_AT_ONCE: usize = 32;
const FILE_TYPES: [(&str, &[&str]); 5] = [
    ("parquet", &["parquet", "parq", "pq"]),
    ("orc", &["orc"]),
    ("avro", &["avro"]),
    ("json", &["json", "jsonl", "ndjson"]),
    ("csv", &["csv", "tsv", "psv", "tab", "txt"]),
];

pub(super) async fn open(
    files: Vec<File>,
    request: Request,
    context: TableContext,
    scope: &Scope,
) -> Result<Arc<dyn TableProvider>> {
    let file_type = request
        .format
        .map_or_else(|| file_type_of(&files).map(str::to_owned), Ok)?;
    let loose = LooseFiles {
        file_type,
        files: Vec::from_iter(
            files
                .iter()
                .map(|file| (file.location.clone(), file.listed.size)),
        ),
        options: request.options,
    };
    let Inspection { columns, readers } = match loose.file_type.as_str() {
        "parquet" => by_footers(FileType::Parquet, &files, &loose, &context).await?,
        "orc" => by_footers(FileType::Orc, &files, &loose, &context).await?,
        "avro" => by_footers(FileType::Avro, &files, &loose, &context).await?,
        _ => by_a_plugin(&loose, &context, scope).await?,
    };
    let keys = keys_of(&files, &columns);
    let of_keys = keys
        .iter()
        .map(|(name, values)| Arc::new(Field::new(*name, values[0].data_type(), true)));
    let fields = Fields::from_iter(columns.iter().cloned().chain(of_keys));
    let mapping = Arc::new(ColumnMapping::of_fields(MatchBy::Name, &fields));
    let planned = files
        .iter()
        .zip(readers)
        .enumerate()
        .map(|(position, (file, reader))| {
            let mut planned = data_file(file, reader, &mapping);
            let values = keys.iter().map(|(_, values)| values[position].clone());
            planned.constants = (columns.len()..).zip(values).collect();
            planned
        });
    let listed = Listed {
        files: planned.collect(),
        keys: (columns.len()..fields.len()).collect(),
        schema: Arc::new(Schema::new(fields)),
    };
    Ok(SharedScan::provider(context, Arc::new(listed)))
}

fn file_type_of(files: &[File]) -> Result<&'static str> {
    let help = "name the files with a glob such as '*.csv', or call read_csv, read_json, read_parquet, read_orc or read_avro";
    let mut found = None;
    for file in files {
        let name = file.location.file_name();
        // The last may be that of a compression.
        let mut endings = name
            .split('.')
            .skip(1)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .take(2);
        let named = |ending: &str| {
            FILE_TYPES
                .iter()
                .find(|(_, endings)| endings.contains(&ending.to_lowercase().as_str()))
        };
        let Some((file_type, _)) = endings.find_map(named) else {
            return Err(
                Error::invalid(format!("the name `{name}` does not show the file's type"))
                    .with_help(help),
            );
        };
        let first = *found.get_or_insert(*file_type);
        if first != *file_type {
            return Err(
                Error::invalid(format!("it has both {first} and {file_type} files"))
                    .with_help(help),
            );
        }
    }
    found.ok_or_else(|| Error::internal("there are no files"))
}

fn data_file(file: &File, reader: Arc<dyn FileReader>, mapping: &Arc<ColumnMapping>) -> DataFile {
    let mut planned = DataFile::new(
        file.location.clone(),
        file.listed.size,
        reader,
        Arc::clone(mapping),
    );
    planned.modified = Some(file.listed.last_modified);
    planned.e_tag.clone_from(&file.listed.e_tag);
    planned.heeds_writer_marks = true;
    planned
}

async fn by_footers(
    file_type: FileType,
    files: &[File],
    loose: &LooseFiles,
    context: &TableContext,
) -> Result<Inspection> {
    if let Some(option) = loose.options.keys().next() {
        return Err(Error::invalid(format!(
            "read_{} takes no option `{option}`",
            loose.file_type
        )));
    }
    let reader = file_type.reader()?;
    let mapping = Arc::new(ColumnMapping::new(MatchBy::Name, Vec::new()));
    let schemas = Vec::from_iter(files.iter().map(|file| {
        let (file, reader) = (
            Arc::new(data_file(file, Arc::clone(&reader), &mapping)),
            &reader,
        );
        async move {
            let opened = reader.open(&file, context.storage()).await;
            opened
                .map(|opened| opened.schema())
                .context(|| format!("in {}", file.location))
        }
    }));
    let schemas: Vec<_> = stream::iter(schemas)
        .buffered(FOOTERS_AT_ONCE)
        .try_collect()
        .await?;
    let mut columns = Fields::empty();
    for (position, schema) in schemas.iter().enumerate() {
        if position == 0 || schema.fields() != schemas[position - 1].fields() {
            let plain =
                Fields::from_iter(schema.fields().iter().map(|field| columns::plain(field)));
            columns = columns::united(&columns, &plain)
                .context(|| format!("in {}", files[position].location))?;
        }
    }
    Ok(Inspection {
        columns,
        readers: vec![reader; files.len()],
    })
}

async fn by_a_plugin(
    loose: &LooseFiles,
    context: &TableContext,
    scope: &Scope,
) -> Result<Inspection> {
    for plugin in Vec::from_iter(scope.plugins().formats()) {
        if let Some(found) = plugin.format.inspect(loose, context).await? {
            return Ok(found);
        }
    }
    let problem = format!("this build does not read {} files", loose.file_type);
    Err(Error::unsupported(problem).with_help("use a build with the `hive` feature"))
}

/// Each key of the folders, with its value for each file. What the files themselves hold goes first.
fn keys_of<'a>(files: &'a [File], columns: &Fields) -> Vec<(&'a str, Vec<ScalarValue>)> {
    let mut keys = Vec::<(&str, _)>::new();
    for (name, _) in files.iter().flat_map(|file| &file.keys) {
        let mut known = keys
            .iter()
            .map(|(name, _)| *name)
            .chain(columns.iter().map(|field| field.name().as_str()));
        if !known.any(|known| known.eq_ignore_ascii_case(name)) {
            let texts = Vec::from_iter(files.iter().map(|file| {
                let key = file
                    .keys
                    .iter()
                    .rfind(|(key, _)| key.eq_ignore_ascii_case(name));
                key.map(|(_, value)| value.as_str())
            }));
            keys.push((name, columns::of_folders(&texts)));
        }
    }
    keys
}

#[derive(Debug)]
struct Listed {
    schema: SchemaRef,
    keys: Vec<usize>,
    files: Vec<DataFile>,
}

#[async_trait]
impl FilePlanner for Listed {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.keys.clone()
    }

    async fn plan(&self, _: &ScanRequest<'_>) -> Result<Vec<DataFile>> {
        Ok(self.files.clone())
    }
}
