//! A version is the file `_versions/<number>`, with an id, and then the name and size of each data file.

use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Error, ErrorKind, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Version {
    /// 0 until the first commit.
    pub(crate) number: u64,
    pub(crate) files: Vec<(String, u64)>,
}

impl Version {
    pub(crate) async fn latest(folder: &Location, storage: &Storage) -> Result<Self> {
        let listed = match storage.list(&folder.join("_versions")?).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed?,
        };
        let numbers = listed
            .iter()
            .filter_map(|file| file.location.filename()?.parse().ok());
        let mut version = Self {
            number: numbers.max().unwrap_or(0),
            files: Vec::new(),
        };
        if version.number > 0 {
            let place = version.place(folder)?;
            for line in String::from_utf8_lossy(&storage.read(&place).await?)
                .lines()
                .skip(1)
            {
                let file = line
                    .split_once(' ')
                    .and_then(|(name, size)| Some((name.to_owned(), size.parse().ok()?)));
                version
                    .files
                    .push(file.ok_or_else(|| Error::corrupt(format!("{place} is damaged")))?);
            }
        }
        Ok(version)
    }

    pub(crate) fn place(&self, folder: &Location) -> Result<Location> {
        folder.join(&format!("_versions/{}", self.number))
    }

    /// The first line makes its bytes this writer's alone, which tells whose it is if a reply is lost.
    pub(crate) fn to_text(&self) -> String {
        let lines = self
            .files
            .iter()
            .map(|(name, size)| format!("{name} {size}\n"));
        format!("{}\n{}", uuid::Uuid::new_v4(), String::from_iter(lines))
    }
}
