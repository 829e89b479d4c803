//! Opens files whose size a manifest may have wrong.
//!
//! Some writers have recorded wrong sizes, and so do tools that rewrite the paths inside delete
//! files. Other engines read such tables, but asking for every size would cost a request a file.

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::scan::{ColumnMapping, DataFile, FileReader, FileType, OpenFile, ReaderRecipe};
use lakelet_core::storage::Storage;
use lakelet_core::{Context, Error, Result};

use crate::manifest::Entry;
use crate::table::IcebergTable;

/// A data or delete file, as the shared scan takes it.
pub(crate) fn data_file(
    table: &IcebergTable,
    entry: &Entry,
    mapping: &Arc<ColumnMapping>,
) -> Result<DataFile> {
    let location = table.paths.resolve(&entry.path)?;
    let file_type = entry.file_type()?;
    let inner = (file_type.reader()).context(|| format!("cannot read file {location}"))?;
    let reader = Arc::new(SizeCheckingReader { file_type, inner });
    let mut file = DataFile::new(location, entry.size, reader, Arc::clone(mapping));
    file.rows = entry.rows;
    Ok(file)
}

#[derive(Debug)]
struct SizeCheckingReader {
    file_type: FileType,
    inner: Arc<dyn FileReader>,
}

struct RealSize(u64);

fn recipe_for(file_type: FileType) -> ReaderRecipe {
    ReaderRecipe::new("iceberg", format!("{file_type:?}"))
}

pub(crate) fn reader_from(recipe: &ReaderRecipe) -> Result<Arc<dyn FileReader>> {
    let mut types = [FileType::Parquet, FileType::Orc, FileType::Avro].into_iter();
    let file_type = (types.find(|kind| recipe_for(*kind) == *recipe))
        .ok_or_else(|| Error::internal(format!("{} is no type of file", recipe.text)))?;
    let inner = file_type.reader()?;
    Ok(Arc::new(SizeCheckingReader { file_type, inner }))
}

impl SizeCheckingReader {
    async fn real_size(&self, file: &Arc<DataFile>, storage: &Storage) -> Result<RealSize> {
        // A footer that is found proves the size.
        if self.file_type != FileType::Avro && self.inner.open(file, storage).await.is_ok() {
            return Ok(RealSize(file.size));
        }
        let size = storage.head(&file.location).await?.size;
        // Avro has no footer, so nothing else would show a cut between two blocks.
        if self.file_type == FileType::Avro && size < file.size {
            return Err(Error::corrupt(format!(
                "it is cut short: it has {size} bytes, and its manifest says {}",
                file.size
            )));
        }
        Ok(RealSize(size))
    }
}

#[async_trait]
impl FileReader for SizeCheckingReader {
    fn recipe(&self) -> Option<ReaderRecipe> {
        Some(recipe_for(self.file_type))
    }

    fn gives_positions(&self) -> bool {
        self.inner.gives_positions()
    }

    fn can_split(&self, file: &DataFile) -> bool {
        self.inner.can_split(file)
    }

    async fn open(&self, file: &Arc<DataFile>, storage: &Storage) -> Result<Box<dyn OpenFile>> {
        let load = async { Ok((self.real_size(file, storage).await?, 0)) };
        let size = storage.cached(&file.location, file.identity(), load);
        let RealSize(size) = *size.await?;
        let mut file = Arc::clone(file);
        if size != file.size {
            Arc::make_mut(&mut file).size = size;
        }
        self.inner.open(&file, storage).await
    }
}
