//! Finds the delete files that apply to a data file, and loads them when that file is read.

mod equality;
mod positions;
mod vector;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::scan::{Deleted, DeletedKeys, Deletes};
use lakelet_core::{Context, Error, Result};
use roaring::RoaringTreemap;

use crate::literal::Literal;
use crate::manifest::{self, Content, ListedFile, ManifestFile};
use crate::paths::{is_same_file, within_store};
use crate::table::IcebergTable;

/// How many delete files are fetched at a time for one data file.
const CONCURRENT_DELETE_FILES: usize = 8;

type Partition = Box<[Option<Literal>]>;

/// A snapshot's delete files, by what they can apply to. Each list has the newest first.
pub(crate) struct DeleteIndex {
    table: IcebergTable,
    /// Equality deletes that were written while the table had no partitions.
    everywhere: Vec<ListedFile>,
    /// By spec id, then by partition.
    by_partition: HashMap<i32, HashMap<Partition, Vec<ListedFile>>>,
    /// Deletion vectors, and position deletes that name a single data file, by its path
    /// [`within_store`].
    by_data_file: HashMap<Box<str>, Vec<ListedFile>>,
}

impl DeleteIndex {
    pub(crate) async fn load(
        table: &IcebergTable,
        manifests: Vec<&ManifestFile>,
    ) -> Result<Arc<Self>> {
        let manifests: Vec<_> = manifest::load_all(table, manifests).try_collect().await?;
        let mut files = Vec::from_iter(manifests.iter().flat_map(|manifest| manifest.files()));
        files.sort_by_key(|file| std::cmp::Reverse(file.sequence_number));

        let mut index = Self {
            table: table.clone(),
            everywhere: Vec::new(),
            by_partition: HashMap::new(),
            by_data_file: HashMap::new(),
        };
        for file in files {
            let spec = table.metadata.spec(file.manifest.spec_id)?;
            let is_equality = matches!(file.content, Content::EqualityDeletes { .. });
            let list = match only_data_file(&file).map(within_store) {
                Some(path) => index.by_data_file.entry(path.into()).or_default(),
                None if is_equality && spec.is_unpartitioned() => &mut index.everywhere,
                None => {
                    let partitions = index.by_partition.entry(spec.spec_id).or_default();
                    partitions.entry(file.partition.clone()).or_default()
                }
            };
            list.push(file);
        }
        Ok(Arc::new(index))
    }

    /// `None` if no delete file applies, so that the file's row count is exact.
    pub(crate) fn of(self: &Arc<Self>, data: ListedFile) -> Option<Arc<dyn Deletes>> {
        self.applying_to(&data).next()?;
        let index = Arc::clone(self);
        Some(Arc::new(FileDeletes { index, data }))
    }

    pub(crate) fn applying_to<'a>(
        &'a self,
        data: &'a ListedFile,
    ) -> impl Iterator<Item = &'a ListedFile> {
        let partitions = self.by_partition.get(&data.manifest.spec_id);
        let lists = [
            self.by_data_file.get(within_store(&data.path)),
            partitions.and_then(|partitions| partitions.get(&data.partition)),
            Some(&self.everywhere),
        ];
        let is_recent = |delete: &&ListedFile| delete.sequence_number >= data.sequence_number;
        (lists.into_iter().flatten())
            .flat_map(move |list| list.iter().take_while(is_recent))
            .filter(|delete| match delete.content {
                // It spares the rows of its own commit, which is what makes an upsert.
                Content::EqualityDeletes { .. } => delete.sequence_number > data.sequence_number,
                _ => match only_data_file(delete) {
                    Some(path) => is_same_file(path, &data.path),
                    None => may_name(delete, &data.path),
                },
            })
    }
}

/// The data file whose positions it deletes, if there is just one.
pub(crate) fn only_data_file(delete: &ListedFile) -> Option<&str> {
    match &delete.content {
        Content::DeletionVector { data_file, .. }
        | Content::PositionDeletes {
            data_file: Some(data_file),
        } => Some(data_file),
        Content::PositionDeletes { data_file: None } => {
            path_bounds(delete).and_then(|(lower, upper)| (lower == upper).then_some(lower))
        }
        _ => None,
    }
}

/// Bounds rule a path out only if they spell its scheme and host as it does.
fn may_name(delete: &ListedFile, path: &str) -> bool {
    fn store(path: &str) -> &str {
        &path[..path.len() - within_store(path).len()]
    }
    path_bounds(delete)
        .filter(|(lower, upper)| store(lower) == store(path) && store(upper) == store(path))
        .is_none_or(|(lower, upper)| (lower..=upper).contains(&path))
}

/// The least and the greatest path in a position delete file.
fn path_bounds(delete: &ListedFile) -> Option<(&str, &str)> {
    let paths = delete.statistics(positions::PATH);
    let text = |bound| str::from_utf8(bound).ok();
    text(paths.lower?).zip(text(paths.upper?))
}

struct FileDeletes {
    index: Arc<DeleteIndex>,
    data: ListedFile,
}

/// What one delete file takes from one data file.
enum Loaded {
    Positions(Vec<Arc<RoaringTreemap>>),
    Keys(Arc<DeletedKeys>),
}

impl FileDeletes {
    fn delete_files(&self) -> Result<Vec<&ListedFile>> {
        let mut files = Vec::from_iter(self.index.applying_to(&self.data));
        let mut vectors = files.clone();
        vectors.retain(|file| matches!(file.content, Content::DeletionVector { .. }));
        match vectors.as_slice() {
            [] => {}
            // A vector includes all the positions that were deleted before it.
            [_] => files.retain(|file| !matches!(file.content, Content::PositionDeletes { .. })),
            [one, other, ..] => {
                let paths = format!("{} and {}", one.path, other.path);
                return Err(Error::corrupt(format!(
                    "it has two deletion vectors, in {paths}"
                )));
            }
        }
        Ok(files)
    }

    async fn load_one(&self, delete: &ListedFile) -> Result<Loaded> {
        let table = &self.index.table;
        let location = table.paths.resolve(&delete.path)?;
        let loaded = match &delete.content {
            Content::EqualityDeletes { field_ids } => {
                (equality::load(table, delete, field_ids).await).map(Loaded::Keys)
            }
            Content::DeletionVector { bytes, .. } => (vector::load(table, &location, bytes).await)
                .map(|positions| Loaded::Positions(vec![positions])),
            Content::PositionDeletes { .. } => (positions::load(table, delete).await)
                .map(|all| Loaded::Positions(all.of(&self.data.path))),
            Content::Data => Err(Error::internal("it is a data file")),
        };
        loaded.context(|| format!("cannot apply the deletes in {location}"))
    }
}

#[async_trait]
impl Deletes for FileDeletes {
    async fn load(&self) -> Result<Deleted> {
        let files = self.delete_files()?.into_iter();
        let loads = Vec::from_iter(files.map(|file| self.load_one(file)));
        let mut loads = stream::iter(loads).buffer_unordered(CONCURRENT_DELETE_FILES);
        let mut deleted = Deleted::default();
        while let Some(loaded) = loads.try_next().await? {
            match loaded {
                Loaded::Keys(keys) => deleted.keys.push(keys),
                Loaded::Positions(sets) => {
                    let sets = deleted.positions.take().into_iter().chain(sets);
                    deleted.positions = sets.reduce(|mut all, more| {
                        *Arc::make_mut(&mut all) |= &*more;
                        all
                    });
                }
            }
        }
        Ok(deleted)
    }
}

impl fmt::Debug for FileDeletes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = self.index.applying_to(&self.data);
        f.debug_list().entries(files).finish()
    }
}
