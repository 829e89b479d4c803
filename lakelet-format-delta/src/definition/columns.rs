//! Changes the columns of a schema, where the table's files can follow.

use datafusion::arrow::datatypes::Field;
use deltalake::kernel::PrimitiveType;
use lakelet_core::format::spark_types::{self, member_at};
use lakelet_core::format::{ColumnChange, ColumnPath, is_wider_type, type_change_refusal};
use lakelet_core::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Definition, MAPPING_MODE, MAX_COLUMN_ID, members_of};
use crate::schema::is_widening;
use crate::snapshot::Snapshot;

const ID: &str = "delta.columnMapping.id";
const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";

impl Definition {
    pub(super) fn alter_column(
        &mut self,
        path: &ColumnPath,
        change: &ColumnChange,
        table: &Snapshot,
    ) -> Result<()> {
        let is_partition_column =
            path.parents.is_empty() && self.partition_columns.contains(&path.name);
        match change {
            ColumnChange::Drop | ColumnChange::Rename(_) if !self.maps_columns() => {
                return Err(Error::unsupported("without column mapping, a column can be neither dropped nor renamed")
                    .with_help(format!("first SET TBLPROPERTIES ('{MAPPING_MODE}' = 'name'), which older readers cannot read")));
            }
            ColumnChange::Drop | ColumnChange::SetType(_) if is_partition_column => {
                return Err(Error::unsupported(format!(
                    "`{path}` is a partition column"
                )));
            }
            ColumnChange::Drop | ColumnChange::Rename(_) | ColumnChange::SetType(_) => {
                self.refuse_if_used(path)?
            }
            _ => {}
        }
        match change {
            ColumnChange::Rename(name) if is_partition_column => {
                self.partition_columns
                    .iter_mut()
                    .filter(|own| **own == path.name)
                    .for_each(|own| own.clone_from(name));
            }
            ColumnChange::SetType(new) => self.note_widening(path, new, table)?,
            _ => {}
        }
        spark_types::alter(&mut self.schema, path, change)?;
        if matches!(change, ColumnChange::Add(..))
            && !self.has_local_times()
            && self.needs_local_times()
        {
            return Err(Error::unsupported("a TIMESTAMP without a zone needs the feature `timestampNtz`, which older readers lack")
                .with_help("use TIMESTAMPTZ, or first SET TBLPROPERTIES ('delta.feature.timestampNtz' = 'supported')"));
        }
        Ok(())
    }

    fn note_widening(&mut self, path: &ColumnPath, new: &Field, table: &Snapshot) -> Result<()> {
        let old = path.field_in(table.schema.arrow.fields())?;
        let may_widen = self.property("delta.enableTypeWidening") == Some("true");
        let has_local_times = self.has_local_times();
        let to = spark_types::member(new, None)["type"].take();
        let member = member_at(&mut self.schema, path)?;
        let from = member["type"].clone();
        let types = PrimitiveType::deserialize(&from)
            .ok()
            .zip(PrimitiveType::deserialize(&to).ok());
        if from == to && is_wider_type(old, new) {
            return Ok(());
        }
        if from == to
            || !types.is_some_and(|(from, to)| is_widening(&from, &to))
            || (to == "timestamp_ntz" && !has_local_times)
        {
            return Err(type_change_refusal(path, old, new));
        }
        if !may_widen {
            return Err(Error::unsupported("without type widening, the type of a column cannot change")
                .with_help("first SET TBLPROPERTIES ('delta.enableTypeWidening' = 'true'), which older readers cannot read"));
        }
        let changes = &mut member["metadata"]["delta.typeChanges"];
        let earlier = changes.as_array().cloned().unwrap_or_default();
        *changes = [earlier, vec![json!({"fromType": from, "toType": to})]]
            .concat()
            .into();
        Ok(())
    }

    /// By its name alone, so this may refuse a column that only shares one with a word of an expression.
    fn refuse_if_used(&mut self, path: &ColumnPath) -> Result<()> {
        let names_columns = |key: &str| {
            key.starts_with("delta.constraints.") || key == "delta.dataSkippingStatsColumns"
        };
        let mut texts = Vec::from_iter(
            self.properties
                .iter()
                .filter(|(key, _)| names_columns(key))
                .map(|(_, text)| text.clone()),
        );
        members_of(&mut self.schema, &mut |member| {
            let notes = ["delta.generationExpression", "delta.invariants"]
                .map(|key| member["metadata"][key].as_str());
            texts.extend(notes.into_iter().flatten().map(str::to_owned));
        });
        let name = path.name.to_lowercase();
        let is_in_word =
            |text: Option<char>| text.is_some_and(|text| text.is_alphanumeric() || text == '_');
        let mentions = |text: &&String| {
            let text = text.to_lowercase();
            let stands_alone = |(at, _)| {
                !is_in_word(text[..at].chars().next_back())
                    && !is_in_word(text[at + name.len()..].chars().next())
            };
            text.match_indices(&name).any(stands_alone)
        };
        match texts.iter().find(mentions) {
            Some(text) => Err(Error::unsupported(format!(
                "the table uses `{path}` in `{text}`"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn maps_columns(&self) -> bool {
        self.property(MAPPING_MODE)
            .is_some_and(|mode| mode != "none")
    }

    /// Files that exist have the columns under their names, and without ids.
    pub(super) fn map_columns(&mut self, mode: &str, has_rows: bool) -> Result<()> {
        let own = self.property(MAPPING_MODE).unwrap_or("none");
        if own != mode && (own != "none" || (has_rows && mode != "name")) {
            return Err(Error::unsupported(format!(
                "`{MAPPING_MODE}` cannot change from '{own}' to '{mode}'"
            )));
        }
        self.properties.insert(MAPPING_MODE.into(), mode.into());
        if mode != "none" {
            self.protocol.add("columnMapping");
            self.number_fields(has_rows);
        }
        Ok(())
    }

    /// Gives an id and a physical name to each field that has none.
    pub(super) fn number_fields(&mut self, keeps_names: bool) {
        let mut last_id = self
            .property(MAX_COLUMN_ID)
            .and_then(|id| id.parse().ok())
            .unwrap_or(0);
        members_of(&mut self.schema, &mut |member| {
            last_id = member["metadata"][ID].as_i64().unwrap_or(0).max(last_id)
        });
        members_of(&mut self.schema, &mut |member: &mut Value| {
            if member["metadata"][ID].is_null() {
                last_id += 1;
                let new_name = || format!("col-{}", uuid::Uuid::new_v4()).into();
                member["metadata"][PHYSICAL_NAME] = if keeps_names {
                    member["name"].clone()
                } else {
                    new_name()
                };
                member["metadata"][ID] = last_id.into();
            }
        });
        self.properties
            .insert(MAX_COLUMN_ID.into(), last_id.to_string());
    }
}
