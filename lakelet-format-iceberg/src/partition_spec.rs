//! A partition spec, as the metadata file has it.

use iceberg::spec::Transform;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionSpec {
    pub(crate) spec_id: i32,
    pub(crate) fields: Vec<PartitionField>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct PartitionField {
    pub(crate) name: String,
    /// Version 1 may leave it out.
    pub(crate) field_id: Option<i32>,
    /// A transform of several columns has none, and is of no use for skipping.
    pub(crate) source_id: Option<i32>,
    #[serde(deserialize_with = "known_or_unknown")]
    pub(crate) transform: Transform,
}

impl PartitionSpec {
    /// In version 1, a field that was dropped stays, with the transform `void`.
    pub(crate) fn is_unpartitioned(&self) -> bool {
        (self.fields.iter()).all(|field| field.transform == Transform::Void)
    }

    /// The place among a file's partition values of the value that a whole column has in that file.
    pub(crate) fn identity_of(&self, field_id: i32) -> Option<usize> {
        self.fields.iter().position(|field| {
            field.transform == Transform::Identity && field.source_id == Some(field_id)
        })
    }
}

/// The specification has readers ignore a transform that they do not know.
fn known_or_unknown<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Transform, D::Error> {
    let name = String::deserialize(input)?.to_lowercase();
    Ok(name.parse().unwrap_or(Transform::Unknown))
}
