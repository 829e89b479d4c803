//! Changes the schema, the partitioning and the properties in a metadata file.

mod columns;
mod partitioning;

use lakelet_core::format::{Alteration, ColumnChange, ColumnPath, TableDefinition};
use lakelet_core::write::ParquetOptions;
use lakelet_core::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use self::partitioning::NextSpec;
use super::MetadataDocument;
use super::row_changes::check_mode;
use crate::metadata::Metadata;
use crate::types::{Field, Schema};

pub(crate) const FORMAT_VERSION: &str = "format-version";
const FIRST_PARTITION_FIELD_ID: i64 = 1000;

/// Properties that Java works out from the rest of the file.
const RESERVED: [&str; 6] = [
    "current-schema",
    "current-snapshot-id",
    "default-partition-spec",
    "default-sort-order",
    "snapshot-count",
    "uuid",
];

pub(crate) fn format_version(text: &str) -> Result<u64> {
    let version = text
        .parse()
        .ok()
        .filter(|version| (1..=3).contains(version));
    version.ok_or_else(|| {
        Error::unsupported(format!(
            "Iceberg format version {text} cannot be written, only 1 to 3"
        ))
    })
}

impl MetadataDocument {
    /// Its snapshots stay.
    pub(crate) fn redefine(&mut self, definition: &TableDefinition) -> Result<()> {
        self.fill_in_lists();
        self.rest["properties"] = json!({});
        for (key, value) in &definition.properties {
            self.set_property(key, Some(value))?;
        }
        let mut last_id = self.last_column_id()?;
        let schema = columns::of_definition(definition, self.current_schema(), &mut last_id)?;
        self.set_schema(schema, last_id);

        let old = self.current_partition_fields();
        if self.version() == 1 && !old.is_empty() {
            return Err(Error::unsupported(
                "a partitioned table of format version 1 cannot be replaced",
            )
            .with_help("give it 'format-version' = '2'"));
        }
        self.change_spec(Vec::new(), |spec| {
            definition
                .partitioning
                .iter()
                .try_for_each(|item| spec.add(item))
        })?;
        self.unsort();
        Ok(())
    }

    /// The partitioning and the order stay, unless they use a column that the schema lacks.
    pub(in crate::write) fn go_back_to_schema(
        &mut self,
        id: i32,
        metadata: &Metadata,
    ) -> Result<()> {
        if id == metadata.current_schema()?.schema_id {
            return Ok(());
        }
        self.fill_in_lists();
        self.rest["current-schema-id"] = id.into();
        let schema = Schema::deserialize(self.current_schema()).map_err(Error::corrupt)?;
        let has_source = |field: &Value| {
            schema
                .fields
                .iter()
                .any(|column| holds(column, &field["source-id"]))
        };
        if !metadata.sort_fields().iter().all(has_source) {
            self.unsort();
        }
        if !self.current_partition_fields().iter().all(has_source) {
            if self.version() == 1 {
                return Err(Error::unsupported(
                    "it is now partitioned by a column that the version lacks",
                ));
            }
            let specs = self.list("partition-specs").iter().rev();
            let mut earlier = specs.filter_map(|spec| spec["fields"].as_array());
            let fields = earlier
                .find(|fields| fields.iter().all(has_source))
                .cloned();
            self.change_spec(fields.unwrap_or_default(), |_| Ok(()))?;
        }
        self.repeat_for_version_1();
        Ok(())
    }

    fn unsort(&mut self) {
        self.rest["default-sort-order-id"] = 0.into();
        let orders = self.list("sort-orders");
        if orders.iter().all(|order| order["order-id"] != 0) {
            orders.push(json!({"order-id": 0, "fields": []}));
        }
    }

    pub(in crate::write) fn alter(&mut self, changes: &[Alteration]) -> Result<()> {
        self.fill_in_lists();
        let mut schema = self.current_schema().clone();
        let mut last_id = self.last_column_id()?;
        for change in changes {
            let fields = self.current_partition_fields();
            match change {
                Alteration::Column(path, change) => {
                    let old = columns::alter(&mut schema, path, change, &mut last_id)?;
                    self.follow(path, change, old.as_ref())?;
                }
                Alteration::Property(key, value) => self.set_property(key, value.as_ref())?,
                Alteration::AddPartitionField(item) => {
                    self.change_spec(fields, |spec| spec.add(item))?
                }
                Alteration::DropPartitionField(item) => {
                    self.change_spec(fields, |spec| spec.drop(item))?
                }
            }
        }
        self.set_schema(schema, last_id);

        Ok(())
    }

    /// Java cannot open a table whose specs, old ones too, or whose sort order disagree with its schema.
    fn follow(
        &mut self,
        path: &ColumnPath,
        change: &ColumnChange,
        old: Option<&Field>,
    ) -> Result<()> {
        let refuse = |role: &str| {
            Err(Error::unsupported(format!(
                "`{path}` is {role}, or holds a field that is"
            )))
        };
        let is_in_old = |id: &Value| old.is_some_and(|old| holds(old, id));
        let has_source = |field: &Value| is_in_old(&field["source-id"]);
        let identifiers = self.current_schema()["identifier-field-ids"].as_array();
        let is_identifier = identifiers.into_iter().flatten().any(is_in_old);
        let order = self.find(
            "sort-orders",
            "order-id",
            &self.rest["default-sort-order-id"],
        );
        let is_sorted_by = order
            .and_then(|order| order["fields"].as_array())
            .into_iter()
            .flatten()
            .any(has_source);
        let new_name = match change {
            ColumnChange::Drop | ColumnChange::DropNotNull if is_identifier => {
                return refuse("an identifier field");
            }
            ColumnChange::Drop if is_sorted_by => return refuse("in the table's sort order"),
            ColumnChange::Drop if self.all_partition_fields().any(|field| has_source(field)) => {
                return refuse("the source of a partition field, now or in older files");
            }
            ColumnChange::Add(..) if path.parents.is_empty() => &path.name,
            ColumnChange::Rename(name) if path.parents.is_empty() => name,
            _ => return Ok(()),
        };
        for field in self.all_partition_fields() {
            if has_source(field) && field["transform"] == "identity" && field["name"] == path.name {
                field["name"] = new_name.as_str().into();
            } else if field["name"] == *new_name {
                return Err(Error::invalid(format!(
                    "`{new_name}` is the name of a partition field"
                )));
            }
        }
        self.repeat_for_version_1();
        Ok(())
    }

    fn set_property(&mut self, key: &str, value: Option<&String>) -> Result<()> {
        match (key, value) {
            (FORMAT_VERSION, Some(version)) => return self.upgrade(format_version(version)?),
            _ if key == FORMAT_VERSION || RESERVED.contains(&key) || key == "encryption.key-id" => {
                return Err(Error::unsupported(format!("`{key}` cannot be altered")));
            }
            ("write.parquet.compression-codec", Some(codec)) => {
                ParquetOptions::compressed(codec).map(drop)?
            }
            (_, Some(value)) => check_mode(key, value)?,
            _ => {}
        }
        let properties = &mut self.rest["properties"];
        match (value, properties.as_object_mut()) {
            (None, Some(properties)) => drop(properties.remove(key)),
            (None, None) => {}
            (Some(value), _) => properties[key] = value.as_str().into(),
        }
        Ok(())
    }

    fn upgrade(&mut self, version: u64) -> Result<()> {
        let own = self.version();
        if version < own {
            return Err(Error::unsupported(format!(
                "its format version cannot go back from {own} to {version}"
            )));
        }
        if own == 1 && version > 1 {
            self.snapshots.edit_stored(|snapshots| {
                if snapshots
                    .iter()
                    .any(|snapshot| snapshot["manifest-list"].is_null())
                {
                    return Err(Error::unsupported(
                        "it has snapshots without a manifest list, which only version 1 allows",
                    ));
                }
                snapshots
                    .iter_mut()
                    .for_each(|snapshot| snapshot["sequence-number"] = 0.into());
                Ok(())
            })?;
            self.last_sequence_number = Some(0);
            if let Some(members) = self.rest.as_object_mut() {
                members.retain(|key, _| key != "schema" && key != "partition-spec");
                members
                    .entry("table-uuid")
                    .or_insert_with(|| uuid::Uuid::new_v4().to_string().into());
            }
        }
        self.rest[FORMAT_VERSION] = version.into();
        if version > 2 {
            self.next_row_id.get_or_insert(0);
        }
        Ok(())
    }

    fn set_schema(&mut self, mut schema: Value, last_id: usize) {
        if schema["fields"] != self.current_schema()["fields"] {
            // A REST catalog would find the earlier one too, and give out no new id.
            let schemas = self.list("schemas");
            let is_same = |earlier: &&Value| {
                ["fields", "identifier-field-ids"]
                    .iter()
                    .all(|key| earlier[key] == schema[key])
            };
            let earlier = schemas
                .iter()
                .find(is_same)
                .and_then(|earlier| earlier["schema-id"].as_i64());
            let id = earlier.unwrap_or(next_id(schemas, "schema-id"));
            schema["schema-id"] = id.into();
            schemas.extend(earlier.is_none().then_some(schema));
            self.rest["current-schema-id"] = id.into();
            self.rest["last-column-id"] = last_id.into();
            self.repeat_for_version_1();
        }
    }

    fn change_spec(
        &mut self,
        fields: Vec<Value>,
        change: impl FnOnce(&mut NextSpec<'_>) -> Result<()>,
    ) -> Result<()> {
        let schema = Schema::deserialize(self.current_schema()).map_err(Error::corrupt)?;
        let earlier = Vec::from_iter(self.all_partition_fields().map(|field| field.clone()));
        let stated = self.rest["last-partition-id"]
            .as_i64()
            .unwrap_or(FIRST_PARTITION_FIELD_ID - 1);
        let mut spec = NextSpec {
            fields,
            columns: &schema.fields,
            last_id: stated.max(next_id(&earlier, "field-id") - 1),
            earlier,
            is_positional: self.version() == 1,
        };
        change(&mut spec)?;
        let fields = Value::from(spec.fields);
        let specs = self.list("partition-specs");
        let known = specs
            .iter()
            .find(|known| known["fields"] == fields)
            .map(|known| known["spec-id"].clone());
        self.rest["default-spec-id"] = known.unwrap_or_else(|| {
            let id = next_id(specs, "spec-id");
            specs.push(json!({"spec-id": id, "fields": fields}));
            id.into()
        });
        self.rest["last-partition-id"] = spec.last_id.into();
        self.repeat_for_version_1();
        Ok(())
    }

    /// Version 1 may have only its one schema and spec, without their ids.
    fn fill_in_lists(&mut self) {
        if self.rest["schema"].is_object()
            && (self.list("schemas").is_empty() || self.rest["current-schema-id"].is_null())
        {
            let mut only = self.rest["schema"].clone();
            only["schema-id"] = only["schema-id"].as_i64().unwrap_or(0).into();
            self.rest["current-schema-id"] = only["schema-id"].clone();
            self.rest["schemas"] = json!([only]);
        }
        if self.rest["partition-spec"].is_array() && self.list("partition-specs").is_empty() {
            self.rest["partition-specs"] =
                json!([{"spec-id": 0, "fields": self.rest["partition-spec"]}]);
            self.rest["default-spec-id"] = 0.into();
        }
        for spec in self.list("partition-specs") {
            for (field, id) in spec["fields"]
                .as_array_mut()
                .into_iter()
                .flatten()
                .zip(FIRST_PARTITION_FIELD_ID..)
            {
                field["field-id"] = field["field-id"].as_i64().unwrap_or(id).into();
            }
        }
        let last = next_id(
            &Vec::from_iter(self.all_partition_fields().map(|field| field.clone())),
            "field-id",
        ) - 1;
        let unsorted = json!([{"order-id": 0, "fields": []}]);
        let usual = [
            (
                "last-partition-id",
                last.max(FIRST_PARTITION_FIELD_ID - 1).into(),
            ),
            ("sort-orders", unsorted),
            ("default-sort-order-id", 0.into()),
        ];
        for (key, value) in usual {
            if self.rest[key].is_null() {
                self.rest[key] = value;
            }
        }
        if self.version() > 2 {
            self.next_row_id.get_or_insert(0);
        }
    }

    fn repeat_for_version_1(&mut self) {
        if self.version() == 1 {
            self.rest["schema"] = self.current_schema().clone();
            self.rest["partition-spec"] = self.current_partition_fields().into();
        }
    }

    fn version(&self) -> u64 {
        self.rest[FORMAT_VERSION].as_u64().unwrap_or(1)
    }

    fn last_column_id(&self) -> Result<usize> {
        match self.rest["last-column-id"].as_u64() {
            None if self.current_schema().is_null() => Ok(0),
            None => Err(Error::corrupt("its metadata has no `last-column-id`")),
            Some(id) => Ok(id as usize),
        }
    }

    fn current_schema(&self) -> &Value {
        self.find("schemas", "schema-id", &self.rest["current-schema-id"])
            .unwrap_or(&Value::Null)
    }

    fn current_partition_fields(&self) -> Vec<Value> {
        let spec = self.find("partition-specs", "spec-id", &self.rest["default-spec-id"]);
        spec.and_then(|spec| spec["fields"].as_array().cloned())
            .unwrap_or_default()
    }

    fn all_partition_fields(&mut self) -> impl Iterator<Item = &mut Value> {
        let specs = self.list("partition-specs").iter_mut();
        specs
            .flat_map(|spec| spec["fields"].as_array_mut())
            .flatten()
    }

    fn list(&mut self, key: &str) -> &mut Vec<Value> {
        as_list(&mut self.rest[key])
    }
}

fn as_list(json: &mut Value) -> &mut Vec<Value> {
    match json {
        Value::Array(items) => items,
        other => {
            *other = json!([]);
            as_list(other)
        }
    }
}

fn next_id(items: &[Value], key: &str) -> i64 {
    items
        .iter()
        .filter_map(|item| item[key].as_i64())
        .max()
        .map_or(0, |id| id + 1)
}

/// Whether a field has this id, or holds one that does.
fn holds(field: &Field, id: &Value) -> bool {
    *id == field.id
        || field
            .field_type
            .children()
            .iter()
            .any(|child| holds(child, id))
}
