//! What a CREATE TABLE statement says, in either of its spellings.

use std::fmt;

use datafusion::arrow::datatypes::Field;

use crate::metastore::{Column, Properties, StorageDescriptor, TableKind, TableRecord};
use crate::storage::Location;
use crate::types::{declared_field, declared_type};
use crate::{Error, Result};

/// A table to create or register. Wherever it names a column, the name is spelled as in `columns`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableDefinition {
    /// In lower case.
    pub database: String,
    /// In lower case.
    pub name: String,
    /// Whether the statement says EXTERNAL.
    pub says_external: bool,
    /// Whether the engine chose the location, and so deletes the files with the table.
    pub is_managed: bool,
    /// All the columns, partition columns too. Empty if the statement gives none.
    pub columns: Vec<Column>,
    /// The columns that are NOT NULL.
    pub not_null: Vec<String>,
    /// From `PRIMARY KEY`.
    pub primary_key: Vec<String>,
    /// From `PARTITIONED BY`.
    pub partitioning: Vec<Partitioning>,
    /// From `LOCATION` or `WITH (location = ...)`, made absolute.
    pub location: Option<Location>,
    /// From `STORED AS` or `WITH (format = ...)`, in lower case.
    pub format: Option<String>,
    /// Whether the format was named in Hive's way, by `STORED AS`.
    pub says_stored_as: bool,
    /// From `STORED BY`.
    pub storage_handler: Option<String>,
    /// From `STORED AS INPUTFORMAT`.
    pub input_format: Option<String>,
    /// From `STORED AS ... OUTPUTFORMAT`.
    pub output_format: Option<String>,
    /// From `ROW FORMAT SERDE`.
    pub serde: Option<String>,
    /// From `SERDEPROPERTIES`, and from `ROW FORMAT DELIMITED` under Hive's keys.
    pub serde_properties: Properties,
    /// From `TBLPROPERTIES`, `COMMENT`, and the other keys of `WITH`.
    pub properties: Properties,
}

/// A part of CREATE TABLE that only some formats have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clause {
    /// `PRIMARY KEY`.
    PrimaryKey,
    /// A function in `PARTITIONED BY`, such as `day(at)`.
    PartitionTransform,
}

/// One item of `PARTITIONED BY`, such as `dt` or `bucket(16, id)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partitioning {
    /// The column that it is taken from.
    pub column: String,
    /// The function around it, in lower case.
    pub transform: Option<String>,
    /// That function's number.
    pub argument: Option<u32>,
}

impl Partitioning {
    /// By a column's own values.
    pub fn by(column: impl Into<String>) -> Self {
        Self {
            column: column.into(),
            ..Self::default()
        }
    }
}

impl fmt::Display for Partitioning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = &self.column;
        match (&self.transform, self.argument) {
            (Some(transform), Some(number)) => write!(f, "{transform}({number}, {column})"),
            (Some(transform), None) => write!(f, "{transform}({column})"),
            (None, _) => f.write_str(column),
        }
    }
}

impl TableDefinition {
    /// Whether `format` is this name.
    pub fn format_is(&self, name: &str) -> bool {
        self.format.as_deref() == Some(name)
    }

    /// The columns, with their nullability and [`TextLimit`](crate::types::TextLimit)s.
    pub fn fields(&self) -> Result<Vec<Field>> {
        let field = |column: &Column| {
            let field = declared_field(&column.name, &column.hive_type)?;
            Ok(field.with_nullable(!self.not_null.contains(&column.name)))
        };
        self.columns.iter().map(field).collect()
    }

    /// Adds a column of the nearest type that holds a field's values. Fails if there is none.
    pub fn add_column(&mut self, field: &Field, comment: Option<&str>) -> Result<()> {
        let name = field.name();
        let data_type = field.data_type();
        let hive_type = declared_type(field).ok_or_else(|| {
            Error::unsupported(format!(
                "a table cannot hold column `{name}`, of type {data_type}"
            ))
            .with_help(format!("CAST `{name}` to another type"))
        })?;
        let mut column = Column::new(name, hive_type);
        column.comment = comment.map(str::to_owned);
        self.columns.push(column);
        if !field.is_nullable() {
            self.not_null.push(name.clone());
        }
        Ok(())
    }

    /// The columns in `partitioning`.
    pub fn partition_columns(&self) -> Vec<String> {
        Vec::from_iter(self.partitioning.iter().map(|item| item.column.clone()))
    }

    /// For a format that chooses its own files.
    pub fn refuse_row_format(&self, format: &str) -> Result<()> {
        let names_another = self.format.is_some() && !self.format_is(format);
        let has_classes = self.serde.is_some() || self.input_format.is_some();
        if names_another || has_classes || !self.serde_properties.is_empty() {
            return Err(Error::invalid(format!(
                "a table of format {format} takes no ROW FORMAT, and no other STORED AS"
            )));
        }
        Ok(())
    }

    /// A record with what the statement says, and no format's markers yet. Columns that are named in
    /// `partitioning` become its partition keys.
    pub fn into_record(mut self) -> TableRecord {
        let mut parameters = self.properties;
        let mut kind = TableKind::Managed;
        if !self.is_managed {
            kind = TableKind::External;
            // Without it a Hive Metastore stores the table as managed, and other engines delete its data.
            parameters.insert("EXTERNAL".into(), "TRUE".into());
        }
        if let Some(handler) = self.storage_handler {
            parameters.insert("storage_handler".into(), handler);
        }
        let partition_keys = self.partitioning.iter().filter_map(|item| {
            let is_named = |column: &Column| column.name == item.column;
            let position = self.columns.iter().position(is_named)?;
            Some(self.columns.remove(position))
        });
        TableRecord {
            database: self.database,
            name: self.name,
            kind,
            partition_keys: partition_keys.collect(),
            storage: StorageDescriptor {
                columns: self.columns,
                location: self.location.map(|location| location.to_string()),
                input_format: self.input_format,
                output_format: self.output_format,
                serde: self.serde,
                serde_parameters: self.serde_properties,
                ..StorageDescriptor::default()
            },
            parameters,
            ..TableRecord::default()
        }
    }
}
