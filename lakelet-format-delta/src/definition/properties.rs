//! The `delta.*` properties that a statement may set, and the features that they turn on.

use lakelet_core::{Error, Result, config};

use super::protocol::feature_named;
use super::{Definition, MAPPING_MODE, ROW_TRACKING, TRACKING_COLUMNS};

const CONSTRAINT: &str = "delta.constraints.";

/// Each is `true` or `false`, and needs its feature if it is `true`.
const SWITCHES: [(&str, &str); 5] = [
    ("delta.appendOnly", "appendOnly"),
    ("delta.enableChangeDataFeed", "changeDataFeed"),
    ("delta.enableDeletionVectors", "deletionVectors"),
    (ROW_TRACKING, "rowTracking"),
    ("delta.enableTypeWidening", "typeWidening"),
];

type IsValid = fn(&str) -> bool;

/// The others, with a test of the value.
const SETTINGS: [(&str, IsValid); 9] = [
    ("delta.checkpointInterval", |value| {
        value.parse::<i32>().is_ok_and(|count| count > 0)
    }),
    (MAPPING_MODE, |value| {
        matches!(value, "none" | "name" | "id")
    }),
    ("delta.dataSkippingNumIndexedCols", |value| {
        value.parse::<i32>().is_ok_and(|count| count >= -1)
    }),
    ("delta.deletedFileRetentionDuration", |value| {
        value.starts_with("interval ")
    }),
    ("delta.enableExpiredLogCleanup", |value| {
        value.parse::<bool>().is_ok()
    }),
    ("delta.logRetentionDuration", |value| {
        value.starts_with("interval ")
    }),
    ("delta.minReaderVersion", |value| {
        matches!(value.parse(), Ok(1..=3))
    }),
    ("delta.minWriterVersion", |value| {
        matches!(value.parse(), Ok(1..=7))
    }),
    ("delta.targetFileSize", |value| {
        config::size(value).is_some()
    }),
];

impl Definition {
    /// `has_rows` if the table keeps rows that were written before.
    pub(super) fn set_property(&mut self, key: &str, value: &str, has_rows: bool) -> Result<()> {
        // A bare key is in lower case, in which other engines would not find it.
        let lower = key.to_lowercase();
        let switch = SWITCHES
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(key));
        let setting = SETTINGS
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(key));
        let invalid = |key: &str| Err(Error::invalid(format!("`{key}` cannot be '{value}'")));
        let needs_rewrite = |key: &str| {
            Err(Error::unsupported(format!(
                "`{key}` cannot be set on a table that exists, whose rows it would not hold for"
            ))
            .with_help("give it in CREATE OR REPLACE TABLE ... AS SELECT"))
        };
        let key = match (switch, setting) {
            (Some((key, _)), _) if value.parse::<bool>().is_err() => return invalid(key),
            (Some((key, _)), _) if value == "false" => *key,
            (Some((ROW_TRACKING, _)), _)
                if has_rows && self.property(ROW_TRACKING) != Some("true") =>
            {
                return needs_rewrite(ROW_TRACKING);
            }
            (Some((key, feature)), _) => {
                self.turn_on(feature);
                *key
            }
            (_, Some((key, is_valid))) if !is_valid(value) => return invalid(key),
            (_, Some((MAPPING_MODE, _))) => return self.map_columns(value, has_rows),
            (_, Some(("delta.minReaderVersion", _))) => return self.raise(value, "1"),
            (_, Some(("delta.minWriterVersion", _))) => return self.raise("1", value),
            (_, Some((key, _))) => *key,
            _ if lower.starts_with(CONSTRAINT) && has_rows => return needs_rewrite(key),
            _ if lower.starts_with(CONSTRAINT) => {
                self.protocol.add("checkConstraints");
                &lower
            }
            _ if let Some(feature) =
                lower.strip_prefix("delta.feature.").and_then(feature_named) =>
            {
                if !["supported", "enabled"].contains(&value) {
                    return invalid(key);
                }
                if feature == "rowTracking" {
                    self.protocol.add("domainMetadata");
                }
                self.protocol.add(feature);
                return Ok(());
            }
            _ if lower.starts_with("delta.") => {
                let known = SWITCHES
                    .iter()
                    .map(|(key, _)| *key)
                    .chain(SETTINGS.iter().map(|(key, _)| *key));
                let error = Error::unsupported(format!("Lakelet cannot give a table `{key}`"));
                return Err(
                    error.with_help(format!("it can give: {}", Vec::from_iter(known).join(", ")))
                );
            }
            _ => key,
        };
        self.properties.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    pub(super) fn unset_property(&mut self, key: &str) -> Result<()> {
        let is_same =
            |own: &str| own == key || (own.starts_with("delta.") && own.eq_ignore_ascii_case(key));
        let mut gone = self.properties.extract_if(.., |own, _| is_same(own));
        match gone.next() {
            Some((key, _)) if key == MAPPING_MODE || super::is_kept_by_writers(&key) => {
                Err(Error::unsupported(format!(
                    "`{key}` cannot be unset, since the table's files depend on it"
                )))
            }
            _ => Ok(()),
        }
    }

    fn turn_on(&mut self, feature: &str) {
        self.protocol.add(feature);
        if feature == "rowTracking" {
            self.protocol.add("domainMetadata");
            for (key, start) in TRACKING_COLUMNS
                .into_iter()
                .zip(["_row-id-col", "_row-commit-version-col"])
            {
                let name = || format!("{start}-{}", uuid::Uuid::new_v4());
                self.properties.entry(key.into()).or_insert_with(name);
            }
        }
    }

    fn raise(&mut self, reader: &str, writer: &str) -> Result<()> {
        let number = |text: &str| text.parse().map_err(Error::invalid);
        self.protocol.raise(number(reader)?, number(writer)?);
        Ok(())
    }
}
