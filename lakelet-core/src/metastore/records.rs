//! The records of a metastore. Start from `default()` and set the fields that you have.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};

use super::Enclosure;
use super::updates::Baseline;
use crate::storage::Location;
use crate::types::declared_field;
use crate::{Error, Result};

/// Free-form parameters of a record.
pub type Properties = BTreeMap<String, String>;

/// The parameter that names the target of a record which is only a link to another table.
pub const LINK_TARGET: &str = "lakelet.resource_link";

/// The parameter that lists, in JSON, the NOT NULL columns of a table whose format cannot.
pub const NOT_NULL: &str = "lakelet.not_null";

/// Tells the record that a statement sent from another writer's, if the reply is lost.
pub const CREATION_ID: &str = "lakelet.creation_id";

/// The parameter of a table that was made under this record, rather than registered.
pub const CREATED: &str = "lakelet.created_table";

/// The folder that Lakelet chose for a table. Some formats and metastores record every table as
/// external, so the table's kind cannot say so.
pub const OWNED_FOLDER: &str = "lakelet.owned_folder";

/// The parameter of a new table's record until all of its first partitions are registered.
pub const AWAITS_PARTITIONS: &str = "lakelet.awaits_partitions";

/// The parameter that says in whose SQL a view is, where the record is not that engine's own.
pub const VIEW_DIALECT: &str = "lakelet.view.dialect";
/// Beside [`VIEW_DIALECT`]: the catalog of the view's unqualified names.
pub const VIEW_CATALOG: &str = "lakelet.view.catalog";
/// Beside [`VIEW_DIALECT`]: the schema of the view's unqualified names.
pub const VIEW_SCHEMA: &str = "lakelet.view.schema";

/// Removes what Hive, Spark and Impala have counted of a table or partition, from which they may answer
/// queries. False if there was nothing.
pub fn remove_statistics(parameters: &mut Properties) -> bool {
    const COUNTS: [&str; 6] = [
        "COLUMN_STATS_ACCURATE",
        "numFiles",
        "numFilesErasureCoded",
        "numRows",
        "rawDataSize",
        "totalSize",
    ];
    let before = parameters.len();
    parameters.retain(|key, _| {
        !COUNTS.contains(&key.as_str()) && !key.starts_with("spark.sql.statistics.")
    });
    parameters.len() < before
}

/// A database, which SQL calls a schema.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DatabaseRecord {
    /// In lower case.
    pub name: String,
    /// The folder of its managed tables.
    pub location: Option<String>,
    /// What its creator said of it.
    pub comment: Option<String>,
    /// Its parameters.
    pub parameters: Properties,
}

/// Who owns a table's data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableKind {
    /// The data outlives the record.
    #[default]
    External,
    /// The data goes when the table is dropped.
    Managed,
    /// A stored query, with no data.
    View,
    /// A stored query with stored results.
    MaterializedView,
}

impl TableKind {
    /// The name that Hive and Glue store, such as `EXTERNAL_TABLE`.
    pub fn as_hive(self) -> &'static str {
        match self {
            Self::External => "EXTERNAL_TABLE",
            Self::Managed => "MANAGED_TABLE",
            Self::View => "VIRTUAL_VIEW",
            Self::MaterializedView => "MATERIALIZED_VIEW",
        }
    }

    /// Whether the record holds a query.
    pub fn is_view(self) -> bool {
        matches!(self, Self::View | Self::MaterializedView)
    }

    /// Reads a stored name. An unknown one is external, so that its data is never deleted.
    pub fn from_hive(name: &str) -> Self {
        [Self::Managed, Self::View, Self::MaterializedView]
            .into_iter()
            .find(|kind| kind.as_hive().eq_ignore_ascii_case(name))
            .unwrap_or_default()
    }
}

/// A table or a view.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableRecord {
    /// In lower case.
    pub database: String,
    /// In lower case.
    pub name: String,
    /// Who owns the data.
    pub kind: TableKind,
    /// The user that the record names as its owner.
    pub owner: Option<String>,
    /// Empty where the record has none.
    pub storage: StorageDescriptor,
    /// The partition columns, which `storage.columns` leaves out.
    pub partition_keys: Vec<Column>,
    /// The table's properties, among them the markers of its format.
    pub parameters: Properties,
    /// A view's query as it was written.
    pub view_original_text: Option<String>,
    /// A view's query with its names qualified.
    pub view_expanded_text: Option<String>,
    /// What its catalog has sent along.
    pub enclosure: Enclosure,
    pub(crate) baseline: Baseline,
}

impl TableRecord {
    /// A table parameter. Writers disagree on the case of keys, so any case matches.
    pub fn parameter(&self, key: &str) -> Option<&str> {
        lookup(&self.parameters, key)
    }

    /// Whether a table parameter has this value, whatever the case of either.
    pub fn parameter_is(&self, key: &str, value: &str) -> bool {
        self.parameter(key)
            .is_some_and(|stored| stored.eq_ignore_ascii_case(value))
    }

    /// The columns as the record has them, with the partition keys last.
    pub fn schema(&self) -> Result<SchemaRef> {
        let columns = self.storage.columns.iter().chain(&self.partition_keys);
        let fields = columns.map(|column| declared_field(&column.name, &column.hive_type));
        Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
    }

    /// The location in its storage descriptor. Having none is an error.
    pub fn folder(&self) -> Result<Location> {
        let location = self.storage.location.as_deref();
        Location::parse(location.ok_or_else(|| Error::corrupt("its record has no location"))?)
    }

    /// Whether the table belongs to another catalog or schema, which this record points to.
    pub fn is_link(&self) -> bool {
        self.parameter(LINK_TARGET).is_some()
    }

    /// Whether the CREATE TABLE AS that made it is still registering its partitions, or was killed at
    /// that. All of their files are there, so its format should look for their folders.
    pub fn awaits_partitions(&self) -> bool {
        self.parameters.contains_key(AWAITS_PARTITIONS)
    }

    /// The columns of [`Self::set_not_null_columns`].
    pub fn not_null_columns(&self) -> Vec<String> {
        let listed = self.parameter(NOT_NULL).map(serde_json::from_str);
        listed.and_then(Result::ok).unwrap_or_default()
    }

    /// Notes the NOT NULL columns in a parameter, which only Lakelet heeds.
    pub fn set_not_null_columns(&mut self, names: Vec<String>) {
        if !names.is_empty() {
            let listed = serde_json::Value::from(names).to_string();
            self.parameters.insert(NOT_NULL.into(), listed);
        }
    }

    /// Repeats what has changed among the properties that a table keeps in its own files. A parameter
    /// that is no copy of one of those stays as it is.
    pub fn mirror_properties(&mut self, old: &Properties, new: &Properties) {
        for key in old
            .keys()
            .chain(new.keys())
            .filter(|key| old.get(*key) != new.get(*key))
        {
            let is_own = key.starts_with("lakelet.")
                || (self.parameter(key).is_some() && !old.contains_key(key));
            match new.get(key) {
                _ if is_own && key != "comment" => None,
                Some(value) => self.parameters.insert(key.clone(), value.clone()),
                None => self.parameters.remove(key),
            };
        }
    }

    /// Fails unless the partition has one value for each partition key.
    pub fn check_partition(&self, partition: &PartitionRecord) -> Result<()> {
        let keys = self.partition_keys.len();
        let values = &partition.values;
        if keys == 0 || values.len() != keys {
            return Err(Error::invalid(format!(
                "the partition {values:?} does not match the table's {keys} partition columns"
            )));
        }
        Ok(())
    }

    /// Whether the storage handler, input format or SerDe is a class whose name starts so.
    pub fn uses_class(&self, prefix: &str) -> bool {
        let handler = self.parameter("storage_handler");
        let classes = [&self.storage.input_format, &self.storage.serde].map(Option::as_deref);
        let mut starts = classes
            .into_iter()
            .chain([handler])
            .filter_map(|class| class?.get(..prefix.len()));
        starts.any(|start| start.eq_ignore_ascii_case(prefix))
    }
}

/// Where the files of a table or partition are, and how they are encoded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StorageDescriptor {
    /// The data columns.
    pub columns: Vec<Column>,
    /// A Hadoop path, exactly as stored.
    pub location: Option<String>,
    /// The Java class that splits the files.
    pub input_format: Option<String>,
    /// The Java class that writes the files.
    pub output_format: Option<String>,
    /// The Java class that decodes rows.
    pub serde: Option<String>,
    /// The settings of the SerDe.
    pub serde_parameters: Properties,
    /// The columns that rows are bucketed by.
    pub bucket_columns: Vec<String>,
    /// `None` if rows are not bucketed.
    pub bucket_count: Option<u32>,
    /// The descriptor's own parameters.
    pub parameters: Properties,
}

impl StorageDescriptor {
    /// A SerDe parameter, whatever the case of its key.
    pub fn serde_parameter(&self, key: &str) -> Option<&str> {
        lookup(&self.serde_parameters, key)
    }
}

/// A column, as a record lists it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Its type in Hive's spelling, such as `array<decimal(10,2)>`.
    pub hive_type: String,
    /// What its creator said of it.
    pub comment: Option<String>,
}

impl Column {
    /// A column with no comment.
    pub fn new(name: impl Into<String>, hive_type: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            hive_type: hive_type.into(),
            comment: None,
        }
    }
}

/// One partition of a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionRecord {
    /// One for each partition key, not escaped. NULL is [`NULL_PARTITION`](super::NULL_PARTITION).
    pub values: Vec<String>,
    /// The partition's own location, columns and SerDe.
    pub storage: StorageDescriptor,
    /// Its parameters.
    pub parameters: Properties,
    pub(crate) baseline: Baseline,
}

pub(super) fn lookup<'a>(properties: &'a Properties, key: &str) -> Option<&'a str> {
    let in_any_case = |(stored, _): &(&String, _)| stored.eq_ignore_ascii_case(key);
    let exact = properties.get_key_value(key);
    let (_, value) = exact.or_else(|| properties.iter().find(in_any_case))?;
    Some(value)
}
