//! What a writer says of its own commit.

use std::sync::Arc;

use lakelet_core::storage::Storage;
use lakelet_core::{Context, Error, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::log::LogFile;

/// A guess at how much more memory parsed JSON takes than its text.
const BYTES_PER_JSON_BYTE: usize = 6;

/// A `commitInfo` action, in which a writer may put anything. Null if the commit has none.
pub(crate) struct CommitInfo(pub(crate) Value);

impl CommitInfo {
    pub(crate) async fn load(file: &LogFile, storage: &Storage) -> Result<Arc<Self>> {
        let load = async {
            let info = Self::parse(&file.read(storage).await?)
                .context(|| format!("log file {} is damaged", file.location))?;
            let memory = BYTES_PER_JSON_BYTE * info.0.to_string().len();
            Ok((info, memory))
        };
        storage.cached(&file.location, file.identity(), load).await
    }

    fn parse(commit: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Action {
            commit_info: Option<Value>,
        }

        if commit.trim_ascii().is_empty() {
            return Err(Error::corrupt("it is empty"));
        }
        let mut info = None;
        for action in serde_json::Deserializer::from_slice(commit).into_iter::<Action>() {
            info = info.or(action.map_err(Error::corrupt)?.commit_info);
        }
        Ok(Self(info.unwrap_or_default()))
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        match &self.0[key] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }
}
