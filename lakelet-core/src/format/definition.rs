//! What a CREATE TABLE statement says, in either of its spellings.

use crate::metastore::{Column, Properties, StorageDescriptor, TableRecord};
use crate::storage::Location;

/// A table to register.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableDefinition {
    /// In lower case.
    pub database: String,
    /// In lower case.
    pub name: String,
    /// The data columns. Empty if the statement lists none.
    pub columns: Vec<Column>,
    /// The partition columns, which `columns` leaves out.
    pub partition_columns: Vec<Column>,
    /// From `LOCATION` or `WITH (location = ...)`, made absolute.
    pub location: Option<Location>,
    /// From `STORED AS` or `WITH (format = ...)`, in lower case.
    pub format: Option<String>,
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

impl TableDefinition {
    /// Whether `format` is this name.
    pub fn format_is(&self, name: &str) -> bool {
        self.format.as_deref() == Some(name)
    }

    /// An external table's record with all that the statement says, and no format's markers yet.
    pub fn into_record(self) -> TableRecord {
        let mut parameters = self.properties;
        // Without it a Hive Metastore stores the table as managed, and other engines delete its data.
        parameters.insert("EXTERNAL".into(), "TRUE".into());
        parameters.extend(
            self.storage_handler
                .map(|handler| ("storage_handler".into(), handler)),
        );
        TableRecord {
            database: self.database,
            name: self.name,
            storage: StorageDescriptor {
                columns: self.columns,
                location: self.location.map(|location| location.to_string()),
                input_format: self.input_format,
                output_format: self.output_format,
                serde: self.serde,
                serde_parameters: self.serde_properties,
                ..StorageDescriptor::default()
            },
            partition_keys: self.partition_columns,
            parameters,
            ..TableRecord::default()
        }
    }
}
