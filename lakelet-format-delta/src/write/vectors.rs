//! Writes deletion vectors, all of one commit in one file.

use std::collections::HashMap;

use lakelet_core::Result;
use lakelet_core::storage::Location;
use lakelet_core::write::{StagedFiles, ThinnedFile, vector_frame};

use super::actions::Add;
use crate::deletion_vector::VectorDescriptor;

const FILE_VERSION: u8 = 1;
/// The log counts a vector's bytes without the length and the checksum around them.
const FRAME_SIZE: u64 = 8;

pub(super) struct NewVector {
    descriptor: VectorDescriptor,
    /// How many the data file stores.
    rows: u64,
}

/// By the location of the data file.
pub(super) async fn write(
    root: &Location,
    files: &[ThinnedFile],
    staged: &StagedFiles,
) -> Result<HashMap<Location, NewVector>> {
    let id = uuid::Uuid::new_v4();
    let mut file = staged.create(&root.join(&format!("deletion_vector_{id}.bin"))?)?;
    file.append(&[FILE_VERSION])?;
    let mut vectors = HashMap::new();
    for thinned in files {
        let offset = file.size();
        file.append(&vector_frame(&thinned.deleted)?)?;
        let descriptor = VectorDescriptor {
            storage_type: "u".into(),
            path_or_inline_dv: z85::encode(id.as_bytes()),
            offset: Some(offset),
            size_in_bytes: file.size() - offset - FRAME_SIZE,
            cardinality: thinned.deleted.len(),
        };
        let rows = thinned.file.rows.unwrap_or_default();
        vectors.insert(
            thinned.file.location.clone(),
            NewVector { descriptor, rows },
        );
    }
    staged.publish(file).await.map(|()| vectors)
}

impl NewVector {
    /// The file again, with this vector. Its bounds may now be those of rows that are gone.
    pub(super) fn on(&self, old: &Add) -> Add {
        let stats = old.stats.as_deref().and_then(loosened);
        Add {
            stats: stats.or_else(|| {
                Some(format!(
                    r#"{{"numRecords":{},"tightBounds":false}}"#,
                    self.rows
                ))
            }),
            deletion_vector: Some(self.descriptor.clone()),
            ..old.clone()
        }
    }
}

/// The text is edited as it is, so that decimals keep their digits. `None` if it lacks the row count.
fn loosened(stats: &str) -> Option<String> {
    let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
    let mut wanted = parse(stats).filter(|stats| stats["numRecords"].is_u64())?;
    let edited = match wanted.get("tightBounds") {
        Some(_) => stats.replace(r#""tightBounds":true"#, r#""tightBounds":false"#),
        None => stats.replacen('{', r#"{"tightBounds":false,"#, 1),
    };
    wanted["tightBounds"] = false.into();
    (parse(&edited)? == wanted).then_some(edited)
}
