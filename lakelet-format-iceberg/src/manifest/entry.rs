//! What a manifest says of one data or delete file.

use std::ops::Range;

use lakelet_core::scan::FileType;
use lakelet_core::{Error, Result};

use super::statistics::FileStatistics;
use super::{FileCounts, ManifestFile};
use crate::avro::{Value, required};
use crate::literal::Literal;
use crate::metadata::encrypted;

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) content: Content,
    pub(crate) path: Box<str>,
    /// In upper case.
    pub(crate) format: Box<str>,
    pub(crate) partition: Box<[Option<Literal>]>,
    pub(crate) rows: Option<u64>,
    pub(crate) size: u64,
    /// The age of its contents, which decides the deletes that apply to them.
    pub(crate) sequence_number: i64,
    /// In version 3, the id of its first row.
    pub(crate) first_row_id: Option<i64>,
}

#[derive(Debug)]
pub(crate) enum Content {
    Data,
    PositionDeletes {
        data_file: Option<Box<str>>,
    },
    DeletionVector {
        data_file: Box<str>,
        bytes: Range<u64>,
    },
    EqualityDeletes {
        field_ids: Box<[i32]>,
    },
}

pub(crate) const EXISTING: i64 = 0;
pub(crate) const ADDED: i64 = 1;
pub(crate) const DELETED: i64 = 2;

impl Entry {
    /// Reads and counts an entry. `None` if it records that a file left the table.
    pub(super) fn read(
        record: &mut Value<'_, '_>,
        manifest: &ManifestFile,
        counts: &mut FileCounts,
        mut statistics: FileStatistics<'_>,
    ) -> Result<Option<Self>> {
        let mut status = None;
        let mut sequence_number = None;
        let mut file = Fields::default();
        record.fields(|name, value| {
            match name {
                "status" => status = Some(value.number()?),
                "sequence_number" => sequence_number = Some(value.number()?),
                "data_file" if required(status, "status")? != DELETED => {
                    value.fields(|name, value| file.read(name, value, &mut statistics))?;
                }
                _ => {}
            }
            Ok(())
        })?;
        let status = required(status, "status")?;
        match status {
            EXISTING => counts.existing += 1,
            ADDED => counts.added += 1,
            DELETED => {
                counts.deleted += 1;
                return Ok(None);
            }
            other => return Err(Error::corrupt(format!("an entry has status {other}"))),
        }

        // A new file is as old as its manifest. In version 1 everything has number 0.
        let inherits = status == ADDED || manifest.sequence_number == 0;
        let sequence_number = sequence_number.or(inherits.then_some(manifest.sequence_number));
        let entry = file.into_entry(required(sequence_number, "sequence_number")?)?;
        if matches!(entry.content, Content::Data) == manifest.holds_deletes {
            return Err(Error::corrupt("it mixes data files and delete files"));
        }
        Ok(Some(entry))
    }

    pub(crate) fn file_type(&self) -> Result<FileType> {
        match &*self.format {
            "PARQUET" => Ok(FileType::Parquet),
            "ORC" => Ok(FileType::Orc),
            "AVRO" => Ok(FileType::Avro),
            other => Err(Error::unsupported(format!(
                "file {} is in the format `{other}`, which is not supported",
                self.path
            ))),
        }
    }

    pub(super) fn memory_size(&self) -> usize {
        // A delete file may hold a second path, and a partition value may hold text.
        size_of::<Self>() + 2 * (self.path.len() + size_of_val(&*self.partition))
    }
}

/// The fields of a `data_file` record, as they come.
#[derive(Default)]
struct Fields<'a> {
    content: i64,
    path: Option<&'a str>,
    format: Option<&'a str>,
    partition: Box<[Option<Literal>]>,
    rows: Option<u64>,
    size: Option<u64>,
    equality_ids: Vec<i32>,
    data_file: Option<&'a str>,
    offset: Option<u64>,
    length: Option<u64>,
    first_row_id: Option<i64>,
}

impl<'a> Fields<'a> {
    fn read(
        &mut self,
        name: &str,
        value: &mut Value<'_, 'a>,
        statistics: &mut FileStatistics<'_>,
    ) -> Result<()> {
        match name {
            "content" => self.content = value.number()?,
            "file_path" => self.path = Some(value.text()?),
            "file_format" => self.format = Some(value.text()?),
            "partition" => self.partition = value.tuple()?,
            "record_count" => self.rows = value.count()?,
            "file_size_in_bytes" => self.size = value.count()?,
            "null_value_counts" => statistics.read_null_counts(value)?,
            "lower_bounds" => statistics.read_lower_bounds(value)?,
            "upper_bounds" => statistics.read_upper_bounds(value)?,
            "key_metadata" if !value.bytes()?.is_empty() => return Err(encrypted()),
            "equality_ids" => value.items(|id| id.number().map(|id| self.equality_ids.push(id)))?,
            "referenced_data_file" => self.data_file = Some(value.text()?),
            "first_row_id" => self.first_row_id = Some(value.number()?),
            "content_offset" => self.offset = value.count()?,
            "content_size_in_bytes" => self.length = value.count()?,
            _ => {}
        }
        Ok(())
    }

    fn into_entry(self, sequence_number: i64) -> Result<Entry> {
        let format = required(self.format, "file_format")?.to_ascii_uppercase();
        let content = match self.content {
            0 => Content::Data,
            1 if format == "PUFFIN" => {
                let start = required(self.offset, "content_offset")?;
                Content::DeletionVector {
                    data_file: required(self.data_file, "referenced_data_file")?.into(),
                    bytes: start..start + required(self.length, "content_size_in_bytes")?,
                }
            }
            1 => Content::PositionDeletes {
                data_file: self.data_file.map(Box::from),
            },
            2 => {
                required(self.equality_ids.first(), "equality_ids")?;
                let field_ids = self.equality_ids.into();
                Content::EqualityDeletes { field_ids }
            }
            other => return Err(Error::corrupt(format!("an entry has content {other}"))),
        };
        Ok(Entry {
            content,
            path: required(self.path, "file_path")?.into(),
            format: format.into(),
            partition: self.partition,
            rows: self.rows,
            size: required(self.size, "file_size_in_bytes")?,
            sequence_number,
            first_row_id: self.first_row_id,
        })
    }
}
