//! The `protocol` and `metaData` actions of a table that is new, altered or replaced.

mod columns;
mod properties;
mod protocol;

use datafusion::arrow::datatypes::{DataType, Field};
use lakelet_core::format::upkeep::Changes;
use lakelet_core::format::{
    Alteration, ColumnChange, TableDefinition, parse_deep_json, spark_types, writable,
};
use lakelet_core::metastore::Properties;
use lakelet_core::{Error, Result};
use serde_json::{Value, json};

pub(crate) use self::protocol::Protocol;
use crate::snapshot::Snapshot;

const MAPPING_MODE: &str = "delta.columnMapping.mode";
const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub(crate) const HIGH_WATER_MARK: &str = "delta.identity.highWaterMark";
pub(crate) const ROW_TRACKING: &str = "delta.enableRowTracking";

/// They name the columns in which files keep the id and the version of a row that has moved.
pub(crate) const TRACKING_COLUMNS: [&str; 2] = [
    "delta.rowTracking.materializedRowIdColumnName",
    "delta.rowTracking.materializedRowCommitVersionColumnName",
];

/// Without column mapping, Spark refuses a name that holds one of these.
const NOT_IN_NAMES: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

/// Whether a property is a writer's own note, which no statement gives.
pub(crate) fn is_kept_by_writers(key: &str) -> bool {
    key == MAX_COLUMN_ID
        || TRACKING_COLUMNS.contains(&key)
        || key.starts_with("delta.inCommitTimestampEnablement")
}

pub(crate) struct Definition {
    protocol: Protocol,
    /// The action, but for the three parts below.
    metadata: Value,
    pub(crate) schema: Value,
    partition_columns: Vec<String>,
    properties: Properties,
}

impl Definition {
    pub(crate) fn of(table: &Snapshot) -> Result<Self> {
        let schema = table.metadata["schemaString"].as_str().unwrap_or_default();
        let name = |column: &usize| table.schema.arrow.field(*column).name().clone();
        Ok(Self {
            protocol: Protocol::of(&table.protocol),
            metadata: table.metadata.clone(),
            schema: parse_deep_json(schema.as_bytes()).map_err(Error::corrupt)?,
            partition_columns: table.schema.partition_columns.iter().map(name).collect(),
            properties: table.properties().clone().into_iter().collect(),
        })
    }

    /// With the lowest protocol that it needs, so that the most engines can use the table.
    pub(crate) fn new(mut given: TableDefinition, replaced: Option<&Snapshot>) -> Result<Self> {
        given.refuse_row_format("delta")?;
        if writable::take(&mut given.properties)?.is_some() {
            return Err(Error::invalid(
                "`writable` must be set by itself, with ALTER TABLE",
            ));
        }
        let fields = given.fields()?;
        let partition_columns = given.partition_columns();
        check_partitioning(&fields, &partition_columns)?;
        let columns = fields.iter().zip(&given.columns);
        let columns =
            columns.map(|(field, column)| spark_types::member(field, column.comment.as_deref()));
        let mut new = Self {
            protocol: Protocol::of(&Value::Null),
            metadata: json!({"id": uuid::Uuid::new_v4().to_string(), "createdTime": chrono::Utc::now().timestamp_millis()}),
            schema: json!({"type": "struct", "fields": Vec::from_iter(columns)}),
            partition_columns,
            properties: Properties::new(),
        };
        if let Some(old) = replaced.map(Self::of).transpose()? {
            new.protocol = old.protocol;
            new.metadata = old.metadata;
            let stays = |key: &String| {
                is_kept_by_writers(key)
                    || key == MAPPING_MODE
                    || key == "delta.enableInCommitTimestamps"
            };
            new.properties
                .extend(old.properties.into_iter().filter(|(key, _)| stays(key)));
        }
        new.describe(given.properties.remove("comment"));
        for (key, value) in &given.properties {
            new.set_property(key, value, false)?;
        }
        if new.needs_local_times() && !new.has_local_times() {
            new.protocol.add("timestampNtz");
        }
        new.settled()
    }

    /// Also gives Spark's name for the operation.
    pub(crate) fn altered(
        table: &Snapshot,
        changes: &[Alteration],
    ) -> Result<(&'static str, Self)> {
        let mut own = Self::of(table)?;
        let mut operation = "SET TBLPROPERTIES";
        for change in changes {
            match change {
                Alteration::Column(path, change) => {
                    own.alter_column(path, change, table)?;
                    operation = match change {
                        ColumnChange::Add(..) => "ADD COLUMNS",
                        ColumnChange::Drop => "DROP COLUMNS",
                        ColumnChange::Rename(_) => "RENAME COLUMN",
                        _ => "CHANGE COLUMN",
                    };
                }
                Alteration::Property(key, text) if key == "comment" => own.describe(text.clone()),
                Alteration::Property(key, Some(value)) => own.set_property(key, value, true)?,
                Alteration::Property(key, None) => {
                    own.unset_property(key)?;
                    operation = "UNSET TBLPROPERTIES";
                }
                Alteration::AddPartitionField(_) | Alteration::DropPartitionField(_) => {
                    return Err(Error::unsupported(
                        "the partitioning of a Delta table cannot change",
                    )
                    .with_help("use CREATE OR REPLACE TABLE ... AS SELECT"));
                }
            }
        }
        Ok((operation, own.settled()?))
    }

    /// That of an old version, but with the protocol and the counters of now, which must never go back.
    pub(crate) fn restored(old: &Snapshot, latest: &Snapshot) -> Result<Self> {
        let (mut own, mut now) = (Self::of(old)?, Self::of(latest)?);
        own.protocol = now.protocol;
        own.metadata["id"] = now.metadata["id"].take();
        let stays =
            |key: &String| is_kept_by_writers(key) || key == "delta.enableInCommitTimestamps";
        own.properties.retain(|key, _| !stays(key));
        own.properties
            .extend(now.properties.into_iter().filter(|(key, _)| stays(key)));
        for column in own.schema["fields"].as_array_mut().into_iter().flatten() {
            let is_same = |other: &&Value| {
                let physical = |of: &Value| {
                    of["metadata"]
                        .get("delta.columnMapping.physicalName")
                        .unwrap_or(&of["name"])
                        .clone()
                };
                physical(other) == physical(column)
            };
            let same = now.schema["fields"]
                .as_array()
                .into_iter()
                .flatten()
                .find(is_same);
            if let Some(mark) = same.and_then(|same| same["metadata"].get(HIGH_WATER_MARK))
                && column["metadata"].get("delta.identity.start").is_some()
            {
                column["metadata"][HIGH_WATER_MARK] = mark.clone();
            }
        }
        Ok(own)
    }

    /// The protocol, and then the metadata.
    pub(crate) fn into_actions(mut self) -> (Value, Value) {
        self.metadata["format"] = json!({"provider": "parquet", "options": {}});
        self.metadata["schemaString"] = self.schema.to_string().into();
        self.metadata["partitionColumns"] = self.partition_columns.into();
        self.metadata["configuration"] = json!(self.properties);
        (self.protocol.to_action(), self.metadata)
    }

    fn settled(mut self) -> Result<Self> {
        if self.maps_columns() {
            self.number_fields(false);
        }
        let mut names = Vec::new();
        members_of(&mut self.schema, &mut |member| {
            names.extend(member["name"].as_str().map(str::to_owned))
        });
        if let Some(name) = names
            .iter()
            .find(|name| name.contains(NOT_IN_NAMES) && !self.maps_columns())
        {
            let problem = format!("a Delta table cannot have a column named `{name}`");
            return Err(Error::invalid(problem).with_help(format!(
                "name it with AS, or give the table '{MAPPING_MODE}' = 'name'"
            )));
        }
        let columns = self.schema["fields"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let is_taken = |name: &&str| {
            columns.iter().any(|column| {
                column["name"]
                    .as_str()
                    .is_some_and(|own| own.eq_ignore_ascii_case(name))
            })
        };
        if let Some(name) = Changes::COLUMNS.into_iter().find(is_taken)
            && self.property("delta.enableChangeDataFeed") == Some("true")
        {
            return Err(Error::invalid(format!(
                "the change data feed needs the name `{name}`, which a column has"
            )));
        }
        if columns.len() == self.partition_columns.len() {
            return Err(Error::invalid("all of its columns are partition columns"));
        }
        Ok(self)
    }

    fn describe(&mut self, comment: Option<String>) {
        if let Some(members) = self.metadata.as_object_mut() {
            members.remove("description");
            members.extend(comment.map(|text| ("description".into(), text.into())));
        }
    }

    fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    fn has_local_times(&self) -> bool {
        self.protocol.has("timestampNtz") || self.protocol.has("timestampWithoutTimezone")
    }

    fn needs_local_times(&mut self) -> bool {
        fn is_or_collects(of: &Value) -> bool {
            of == "timestamp_ntz"
                || ["elementType", "keyType", "valueType"]
                    .iter()
                    .any(|part| of.get(part).is_some_and(is_or_collects))
        }
        let mut is_needed = false;
        members_of(&mut self.schema, &mut |member| {
            is_needed |= is_or_collects(&member["type"])
        });
        is_needed
    }
}

/// Visits the fields of a type's structs, at every depth.
pub(crate) fn members_of(of: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    for (key, part) in of.as_object_mut().into_iter().flatten() {
        match (key.as_str(), part) {
            ("fields", Value::Array(members)) => {
                for member in members.iter_mut().filter(|member| member.is_object()) {
                    visit(member);
                    members_of(&mut member["type"], visit);
                }
            }
            ("elementType" | "keyType" | "valueType", inner) => members_of(inner, visit),
            _ => {}
        }
    }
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
    Ok(())
}
