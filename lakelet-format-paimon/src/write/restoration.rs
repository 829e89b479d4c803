//! RESTORE: one snapshot that turns the latest files into those of an older one.
//!
//! A file that has left the table comes back as a copy. Java's writers delete a file once the snapshot
//! that removed it expires, whatever later ones say.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::storage::Location;
use lakelet_core::write::{Operation, StagedFiles, Transaction};
use lakelet_core::{Error, Result};
use paimon::spec::{DataFileMeta, IndexManifestEntry};
use paimon::{CommitMessage, DataSplit};

use super::PaimonTransaction;
use super::removals::message_for;
use crate::version::{Version, Wanted};

const CONCURRENT_COPIES: usize = 8;

#[derive(Default)]
struct Difference {
    messages: Vec<CommitMessage>,
    /// From the old name of a data file to that of its copy.
    renamed: HashMap<String, String>,
    copies: Vec<(Location, Location)>,
}

impl PaimonTransaction {
    /// For one that has been given the columns of that version.
    pub(crate) async fn restore(&mut self, wanted: &Version, staged: &StagedFiles) -> Result<()> {
        self.capabilities().require(Operation::Truncate)?;
        let (old, now) =
            futures::try_join!(wanted.splits(Wanted::All), self.base.splits(Wanted::All))?;
        let mut difference = Difference::default();
        for (split, files) in apart(&now, &old) {
            let mut message = message_for(split);
            message.deleted_files = files;
            difference.messages.push(message);
        }
        // The library takes a bucket's new files only in one message.
        let mut by_bucket = HashMap::new();
        for (split, files) in apart(&old, &now) {
            let bucket = (split.partition().to_serialized_bytes(), split.bucket());
            let message = by_bucket
                .entry(bucket)
                .or_insert_with(|| message_for(split));
            for file in files {
                message.new_files.push(difference.copy_data(split, file)?);
            }
        }
        difference.messages.extend(by_bucket.into_values());
        let (old, now) = futures::try_join!(wanted.indexes(), self.base.indexes())?;
        difference.restore_indexes(old, now, &self.base.branch.root.join("index")?)?;

        let copies = Vec::from_iter(
            difference
                .copies
                .iter()
                .map(|(source, target)| staged.copy(source, target)),
        );
        stream::iter(copies)
            .buffer_unordered(CONCURRENT_COPIES)
            .try_collect::<()>()
            .await?;
        self.messages = difference.messages;
        self.is_restoration = true;
        Ok(())
    }
}

/// The files of each split that the others lack, or have at another level.
fn apart<'a>(
    splits: &'a [DataSplit],
    others: &[DataSplit],
) -> Vec<(&'a DataSplit, Vec<DataFileMeta>)> {
    let shared = HashSet::<_>::from_iter(
        others
            .iter()
            .flat_map(DataSplit::data_files)
            .map(|file| (&file.file_name, file.level)),
    );
    let own = |split: &'a DataSplit| {
        let files = split
            .data_files()
            .iter()
            .filter(|file| !shared.contains(&(&file.file_name, file.level)));
        (split, Vec::from_iter(files.cloned()))
    };
    splits
        .iter()
        .map(own)
        .filter(|(_, files)| !files.is_empty())
        .collect()
}

impl Difference {
    fn copy_data(&mut self, split: &DataSplit, mut file: DataFileMeta) -> Result<DataFileMeta> {
        let source = Location::parse(&split.data_file_path(&file))?;
        let (old_folder, folder) = (source.join("..")?, Location::parse(split.bucket_path())?);
        let id = uuid::Uuid::new_v4();
        let old_name = file.file_name.clone();
        for (number, name) in [&mut file.file_name]
            .into_iter()
            .chain(&mut file.extra_files)
            .enumerate()
        {
            let new = format!(
                "data-{id}-{number}.{}",
                name.split_once('.').map_or("", |(_, ending)| ending)
            );
            self.copies
                .push((old_folder.join(name)?, folder.join(&new)?));
            *name = new;
        }
        file.external_path = None;
        self.renamed.insert(old_name, file.file_name.clone());
        Ok(file)
    }

    fn restore_indexes(
        &mut self,
        mut old: Vec<IndexManifestEntry>,
        now: Vec<IndexManifestEntry>,
        folder: &Location,
    ) -> Result<()> {
        for vectors in old
            .iter_mut()
            .flat_map(|entry| &mut entry.index_file.deletion_vectors_ranges)
        {
            *vectors = vectors
                .drain(..)
                .map(|(name, vector)| (self.renamed.get(&name).cloned().unwrap_or(name), vector))
                .collect();
        }
        let by_name = HashMap::<_, _>::from_iter(
            now.iter().map(|entry| (&entry.index_file.file_name, entry)),
        );
        let mut staying = HashSet::new();
        let mut added = Vec::new();
        for IndexManifestEntry {
            partition,
            bucket,
            mut index_file,
            ..
        } in old
        {
            if by_name
                .get(&index_file.file_name)
                .is_some_and(|same| same.index_file == index_file)
            {
                staying.insert(index_file.file_name);
                continue;
            }
            if index_file.global_index_meta.is_some() || index_file.external_path.is_some() {
                return Err(Error::unsupported(format!(
                    "its index {} cannot be brought back",
                    index_file.file_name
                )));
            }
            let name = format!("index-{}-0", uuid::Uuid::new_v4());
            self.copies
                .push((folder.join(&index_file.file_name)?, folder.join(&name)?));
            index_file.file_name = name;
            let mut message = CommitMessage::new(partition, bucket, Vec::new());
            message.new_index_files.push(index_file);
            added.push(message);
        }
        for entry in now
            .into_iter()
            .filter(|entry| !staying.contains(&entry.index_file.file_name))
        {
            let mut message = CommitMessage::new(entry.partition, entry.bucket, Vec::new());
            message.deleted_index_files.push(entry.index_file);
            self.messages.push(message);
        }
        self.messages.extend(added);
        Ok(())
    }
}
