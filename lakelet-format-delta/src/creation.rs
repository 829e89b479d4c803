//! Writes version 0 of a new table, and describes a table as CREATE TABLE would.

use datafusion::arrow::datatypes::{DataType, Field};
use deltalake::kernel::MetadataValue;
use lakelet_core::format::{Partitioning, TableDefinition, writable};
use lakelet_core::metastore::{Properties, TableRecord};
use lakelet_core::storage::Storage;
use lakelet_core::types::{TextLimit, children, declared_type};
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};
use serde_json::{Value, json};

use crate::record;
use crate::schema::DECLARED_TYPE;
use crate::snapshot::Snapshot;
use crate::write::actions::{Action, CommitInfo, Format, Metadata, Protocol, commit_file, lines};
use crate::write::logical_field;

type IsValid = fn(&str) -> bool;

/// The `delta.*` properties that need no table feature beyond the usual, with a test of the value.
const PROPERTIES: [(&str, IsValid); 5] = [
    ("delta.appendOnly", |value| value.parse::<bool>().is_ok()),
    ("delta.checkpointInterval", |value| {
        value.parse::<i32>().is_ok_and(|count| count > 0)
    }),
    ("delta.dataSkippingNumIndexedCols", |value| {
        value.parse::<i32>().is_ok_and(|count| count >= -1)
    }),
    ("delta.deletedFileRetentionDuration", |value| {
        value.starts_with("interval ")
    }),
    ("delta.logRetentionDuration", |value| {
        value.starts_with("interval ")
    }),
];

/// Without column mapping, Spark refuses a name that holds one of these.
const NOT_IN_NAMES: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

pub(crate) async fn create(
    mut definition: TableDefinition,
    storage: &Storage,
    staged: &StagedFiles,
) -> Result<TableRecord> {
    definition.refuse_row_format("delta")?;
    let root = (definition.location.clone()).ok_or_else(|| Error::invalid("it has no location"))?;
    let fields = definition.fields()?;
    let partition_columns = definition.partition_columns();
    check_partitioning(&fields, &partition_columns)?;
    let columns = (fields.iter().zip(&definition.columns))
        .map(|(field, column)| member(field, column.comment.as_deref()));
    let schema = json!({"type": "struct", "fields": columns.collect::<Result<Vec<_>>>()?});
    let mut properties = std::mem::take(&mut definition.properties);
    let is_writable = writable::take(&mut properties)?;
    let comment = properties.remove("comment");
    definition.properties =
        Properties::from_iter(comment.clone().map(|text| ("comment".into(), text)));

    let metadata = Metadata {
        id: uuid::Uuid::new_v4().to_string(),
        description: comment,
        format: Format {
            provider: "parquet",
            options: Properties::new(),
        },
        schema_string: schema.to_string(),
        partition_columns,
        configuration: configuration(properties)?,
        created_time: chrono::Utc::now().timestamp_millis(),
    };
    let actions = [
        Action::CommitInfo(CommitInfo::new("CREATE TABLE")),
        Action::Protocol(protocol(&fields)),
        Action::MetaData(metadata),
    ];
    storage.require_empty(&root).await?;
    let file = commit_file(&root, 0)?;
    if !staged.put_if_absent(&file, lines(actions)?).await? {
        let problem = format!("another writer has just created a table at {root}");
        return Err(Error::invalid(problem));
    }
    Ok(record::of(definition, &root, is_writable))
}

fn check_partitioning(fields: &[Field], partition_columns: &[String]) -> Result<()> {
    for field in fields {
        let name = field.name();
        let is_unfit = field.data_type().is_nested() || *field.data_type() == DataType::Binary;
        if is_unfit && partition_columns.contains(name) {
            let problem = format!("the type of partition column `{name}` is not supported");
            return Err(Error::unsupported(problem));
        }
    }
    if partition_columns.len() == fields.len() {
        return Err(Error::invalid("all of its columns are partition columns"));
    }
    Ok(())
}

/// The lowest that the columns allow, so that the most engines can use the table.
fn protocol(fields: &[Field]) -> Protocol {
    let is_local_time = |field: &Field| matches!(field.data_type(), DataType::Timestamp(_, None));
    if !fields.iter().any(|field| contains(field, is_local_time)) {
        return Protocol {
            min_reader_version: 1,
            min_writer_version: 2,
            ..Protocol::default()
        };
    }
    Protocol {
        min_reader_version: 3,
        min_writer_version: 7,
        reader_features: Some(vec!["timestampNtz"]),
        writer_features: Some(vec!["appendOnly", "invariants", "timestampNtz"]),
    }
}

/// A bare key of WITH is in lower case, in which other engines would not find it.
fn configuration(properties: Properties) -> Result<Properties> {
    let checked = |(key, value): (String, String)| {
        let mut properties = PROPERTIES.into_iter();
        match properties.find(|(known, _)| known.eq_ignore_ascii_case(&key)) {
            Some((known, is_valid)) if is_valid(&value) => Ok((known.to_owned(), value)),
            Some((known, _)) => Err(Error::invalid(format!("`{known}` cannot be '{value}'"))),
            None if key.to_lowercase().starts_with("delta.") => {
                let known = PROPERTIES.map(|(known, _)| known).join(", ");
                let error = Error::unsupported(format!("a new table cannot have `{key}`"));
                Err(error.with_help(format!("it can have: {known}")))
            }
            None => Ok((key, value)),
        }
    };
    properties.into_iter().map(checked).collect()
}

fn member(field: &Field, comment: Option<&str>) -> Result<Value> {
    let name = field.name();
    if name.contains(NOT_IN_NAMES) {
        let problem = format!("a Delta table cannot have a column named `{name}`");
        return Err(Error::invalid(problem).with_help("name it with AS"));
    }
    let has_limit = contains(field, |part| TextLimit::of(part).is_some());
    let declared = declared_type(field).filter(|_| has_limit);
    let notes = [("comment", comment), (DECLARED_TYPE, declared.as_deref())];
    let given = notes
        .iter()
        .filter_map(|(key, text)| Some((*key, (*text)?)));
    Ok(json!({
        "name": name, "type": delta_type(field)?, "nullable": field.is_nullable(),
        "metadata": Value::from_iter(given),
    }))
}

/// Whether a field, or any inside it, passes a test.
fn contains(field: &Field, test: fn(&Field) -> bool) -> bool {
    let mut parts = children(field.data_type()).iter();
    test(field) || parts.any(|part| contains(part, test))
}

fn delta_type(field: &Field) -> Result<Value> {
    Ok(match (field.data_type(), children(field.data_type())) {
        (DataType::Struct(_), fields) => {
            let members = fields.iter().map(|field| member(field, None));
            json!({"type": "struct", "fields": members.collect::<Result<Vec<_>>>()?})
        }
        (_, [element]) => {
            json!({"type": "array", "elementType": delta_type(element)?, "containsNull": true})
        }
        (_, [key, value]) => json!({
            "type": "map", "keyType": delta_type(key)?, "valueType": delta_type(value)?, "valueContainsNull": true,
        }),
        (DataType::Int8, _) => "byte".into(),
        (DataType::Int16, _) => "short".into(),
        (DataType::Int32, _) => "integer".into(),
        (DataType::Int64, _) => "long".into(),
        (DataType::Timestamp(_, None), _) => "timestamp_ntz".into(),
        (DataType::Timestamp(..), _) => "timestamp".into(),
        (same, _) => lakelet_core::types::hive_type_name(same).into(),
    })
}

/// The reverse of [`create`].
pub(crate) fn definition_of(table: &Snapshot) -> Result<TableDefinition> {
    let mut definition = TableDefinition::default();
    for column in table.schema.fields() {
        let comment = match column.metadata.get("comment") {
            Some(MetadataValue::String(text)) => Some(text.as_str()),
            _ => None,
        };
        definition.add_column(&logical_field(column)?, comment)?;
    }
    let key = |column: &usize| Partitioning::by(table.schema.arrow.field(*column).name());
    definition.partitioning = table.schema.partition_columns.iter().map(key).collect();
    definition.properties.extend(table.properties().clone());
    let comment = table.metadata["description"].as_str();
    let comment = comment.map(|text| ("comment".into(), text.into()));
    definition.properties.extend(comment);
    Ok(definition)
}
