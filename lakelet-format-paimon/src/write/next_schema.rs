//! The schema file of a table that is altered or replaced.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use lakelet_core::format::{Alteration, is_wider_type};
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use paimon::spec::{DataField, TableSchema};
use serde_json::Value;

use super::schema_changes::{alter_column, apply, property_change};
use crate::options;
use crate::schema::{AWAITS_SNAPSHOT, CREATION_ID, Schema, writable_field};
use crate::version::Version;

/// The options that say where files are, or what their rows mean. One that ends in a dot stands for
/// all that start so.
const FIXED_OPTIONS: [&str; 23] = [
    "aggregation.",
    "bucket-function.",
    "bucket-key",
    "data-evolution.",
    "data-file.path-directory",
    "deduplicate.",
    "deletion-vectors.",
    "fields.",
    "first-row.",
    "ignore-delete",
    "index-file-in-data-file-dir",
    "manifest.format",
    "merge-engine",
    "metastore.partitioned-table",
    "num-levels",
    "partial-update.",
    "partition.default-name",
    "partition.legacy-name",
    "path",
    "row-tracking.",
    "rowkind.field",
    "sequence.",
    "type",
];

pub(crate) struct NextSchema {
    json: Value,
    pub(super) schema: Arc<Schema>,
    pub(super) file: Location,
}

impl NextSchema {
    pub(crate) fn altered(base: &Version, changes: &[Alteration]) -> Result<Self> {
        let old = &base.schema.table;
        if base.schema.has_unknown_types() {
            return Err(Error::unsupported(
                "it has a column of a type that is not supported",
            ));
        }
        let mut json = serde_json::to_value(old).map_err(Error::internal)?;
        for change in changes {
            match change {
                Alteration::Column(path, change) => alter_column(&mut json, path, change)?,
                Alteration::Property(key, value) => {
                    apply(&mut json, property_change(key, value.clone())?)?
                }
                Alteration::AddPartitionField(_) | Alteration::DropPartitionField(_) => {
                    return Err(Error::unsupported(
                        "the partitioning of a Paimon table cannot change",
                    ));
                }
            }
        }
        Self::of(base, json)
    }

    /// `None` if the table has this definition already. A column keeps its id if it keeps its name and type.
    pub(crate) fn replacing(base: &Version, given: &TableSchema) -> Result<Option<Self>> {
        let old = &base.schema.table;
        let same_as = |field: &DataField| {
            let written = writable_field(field).ok()?;
            let is_same = |own: &Field| {
                own.name() == written.name()
                    && is_wider_type(own, &written)
                    && is_wider_type(&written, own)
            };
            old.fields().iter().find(|own| {
                writable_field(own)
                    .is_ok_and(|own| is_same(&own) && own.is_nullable() == written.is_nullable())
            })
        };
        let keeps = |key: &String| {
            given
                .fields()
                .iter()
                .any(|field| field.name() == key && same_as(field).is_some())
        };
        if given.primary_keys() != old.primary_keys()
            || given.partition_keys() != old.partition_keys()
            || !old
                .primary_keys()
                .iter()
                .chain(old.partition_keys())
                .all(keeps)
        {
            return Err(Error::unsupported("replacing a Paimon table cannot change its key or its partitioning, which its history has too")
                .with_help("repeat them in the statement, or drop the table first"));
        }

        let mut json = serde_json::to_value(given).map_err(Error::internal)?;
        let first_id = i64::from(old.highest_field_id()) + 1;
        raise_ids(&mut json["fields"], first_id);
        json["highestFieldId"] = (first_id + i64::from(given.highest_field_id())).into();
        for (position, field) in given.fields().iter().enumerate() {
            if let Some(own) = same_as(field) {
                json["fields"][position]["id"] = own.id().into();
                json["fields"][position]["type"] =
                    serde_json::to_value(own.data_type()).map_err(Error::internal)?;
            }
        }
        let next = Self::of(base, json)?;
        let new = &next.schema.table;
        let is_same = new.fields() == old.fields()
            && new.options() == old.options()
            && new.comment() == old.comment();
        Ok((!is_same).then_some(next))
    }

    /// The columns of an older schema, under today's options. `None` if the table has them already.
    pub(crate) fn restoring(base: &Version, old: &Schema) -> Result<Option<Self>> {
        if old.table.fields() == base.schema.table.fields() {
            return Ok(None);
        }
        if old.has_unknown_types() {
            return Err(Error::unsupported(
                "it had a column of a type that is not supported",
            ));
        }
        let mut json = serde_json::to_value(&base.schema.table).map_err(Error::internal)?;
        json["fields"] = serde_json::to_value(old.table.fields()).map_err(Error::internal)?;
        Self::of(base, json).map(Some)
    }

    fn of(base: &Version, mut json: Value) -> Result<Self> {
        let id = base.branch.next_schema_id();
        json["id"] = id.into();
        json["timeMillis"] = chrono::Utc::now().timestamp_millis().into();
        // It must not vouch for a table that another writer has made.
        let mark = if base.schema.is_lakelets {
            CREATION_ID
        } else {
            "commitId"
        };
        json[mark] = uuid::Uuid::new_v4().to_string().into();
        let schema = Schema::parse(json.to_string().as_bytes())?;
        options::check(&schema.table)?;
        check_options(base, &schema.table)?;
        Ok(Self {
            json,
            schema: Arc::new(schema),
            file: base.branch.root.join(&format!("schema/schema-{id}"))?,
        })
    }

    pub(super) fn text(&self, awaits_snapshot: bool) -> String {
        let mut json = self.json.clone();
        if awaits_snapshot {
            json[AWAITS_SNAPSHOT] = true.into();
        }
        format!("{json:#}")
    }
}

fn check_options(base: &Version, new: &TableSchema) -> Result<()> {
    let old = &base.schema.table;
    let buckets = new
        .options()
        .get("bucket")
        .map_or(Ok(-1), |count| count.parse::<i32>());
    let had = old.core_options().bucket();
    if !buckets.is_ok_and(|count| count == had || (count > 0 && had > 0)) {
        return Err(Error::unsupported(format!(
            "`bucket` is {had}, and can only change from one number of buckets to another"
        )));
    }
    let is_fixed = |key: &str| {
        FIXED_OPTIONS
            .iter()
            .any(|fixed| key == *fixed || (fixed.ends_with('.') && key.starts_with(fixed)))
    };
    let mut keys = old.options().keys().chain(new.options().keys());
    match keys.find(|key| is_fixed(key) && old.options().get(*key) != new.options().get(*key)) {
        Some(key) if base.snapshot.is_some() => Err(Error::unsupported(format!(
            "`{key}` cannot change, since the table's files were written under it"
        ))),
        _ => Ok(()),
    }
}

/// At every depth of the fields of a schema file.
fn raise_ids(json: &mut Value, by: i64) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| raise_ids(item, by)),
        Value::Object(members) => {
            for (key, member) in members {
                match member.as_i64().filter(|_| key == "id") {
                    Some(id) => *member = (id + by).into(),
                    None => raise_ids(member, by),
                }
            }
        }
        _ => {}
    }
}
