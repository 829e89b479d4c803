//! The files of a scan, as a message. What many files share is sent once, and named by its position.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::DateTime;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{internal_datafusion_err, not_impl_datafusion_err, not_impl_err};
use datafusion::error::Result;
use datafusion_proto::protobuf;
use lakelet_core::format::Notices;
use lakelet_core::plugin::Plugins;
use lakelet_core::scan::parts::{KeysPart, Piece, deleted_in};
use lakelet_core::scan::{
    ColumnMapping, ColumnSource, DataFile, Deleted, DeletedKeys, FileReader, MatchBy, ReaderRecipe,
};
use lakelet_core::storage::{Location, Storage};
use prost::Message;
use roaring::RoaringTreemap;

const MATCHES: [MatchBy; 4] = [
    MatchBy::Name,
    MatchBy::FieldId,
    MatchBy::Position,
    MatchBy::NameUnlessNumbered,
];

#[derive(Message)]
pub(super) struct FileList {
    #[prost(message, repeated, tag = "1")]
    readers: Vec<Reader>,
    #[prost(message, repeated, tag = "2")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "3")]
    key_sets: Vec<KeySet>,
    #[prost(message, repeated, tag = "4")]
    files: Vec<File>,
    #[prost(message, repeated, tag = "5")]
    groups: Vec<Group>,
}

/// Where in a [`FileList`] each shared thing already is, by its address in memory.
#[derive(Default)]
struct Positions(HashMap<usize, u64>);

impl Positions {
    fn of<T: ?Sized, M>(
        &mut self,
        thing: &Arc<T>,
        list: &mut Vec<M>,
        message: impl FnOnce(&mut Self) -> Result<M>,
    ) -> Result<u64> {
        let address = Arc::as_ptr(thing).addr();
        if !self.0.contains_key(&address) {
            list.push(message(self)?);
            self.0.insert(address, list.len() as u64 - 1);
        }
        Ok(self.0[&address])
    }
}

impl FileList {
    pub(super) fn of(groups: &[Vec<Piece>]) -> Result<Self> {
        let mut list = Self::default();
        let mut files = Vec::new();
        let mut positions = Positions::default();
        for pieces in groups {
            let mut group = Group::default();
            for Piece { file, range } in pieces {
                group.pieces.push(Bytes {
                    file: positions
                        .of(file, &mut files, |positions| list.describe(file, positions))?,
                    start: range.start,
                    end: range.end,
                });
            }
            list.groups.push(group);
        }
        list.files = files;
        Ok(list)
    }

    /// Its bounds are left out: the server has used them already.
    fn describe(&mut self, file: &DataFile, positions: &mut Positions) -> Result<File> {
        let mut message = File {
            location: file.location.to_string(),
            size: file.size,
            modified_micros: file.modified.map(|time| time.timestamp_micros()),
            e_tag: file.e_tag.clone(),
            reader: positions.of(&file.reader, &mut self.readers, |_| Reader::of(file))?,
            mapping: positions.of(&file.mapping, &mut self.mappings, |_| {
                Mapping::of(&file.mapping)
            })?,
            rows: file.rows,
            heeds_writer_marks: file.heeds_writer_marks,
            wall_clock_zone: file.wall_clock_zone.as_deref().map(str::to_owned),
            ..File::default()
        };
        for (column, value) in &file.constants {
            message.constant_columns.push(*column as u64);
            message.constants.push(value.try_into()?);
        }
        if let Some(deleted) = deleted_in(file)? {
            if let Some(rows) = &deleted.positions {
                rows.serialize_into(&mut message.deleted_positions)?;
            }
            for keys in &deleted.keys {
                let position = positions.of(keys, &mut self.key_sets, |_| KeySet::of(keys))?;
                message.deleted_keys.push(position);
            }
        }
        Ok(message)
    }

    pub(super) fn into_groups(
        self,
        plugins: &Plugins,
        storage: &Storage,
        notices: &Notices,
    ) -> Result<Vec<Vec<Piece>>> {
        let readers = each(self.readers, |sent| {
            sent.into_reader(plugins, storage, notices)
        })?;
        let mappings = each(self.mappings, Mapping::into_mapping)?;
        let key_sets = each(self.key_sets, KeySet::into_keys)?;
        let files = each(self.files, |sent| {
            let reader = at(&readers, sent.reader)?;
            let mapping = at(&mappings, sent.mapping)?;
            let mut file =
                DataFile::new(Location::parse(&sent.location)?, sent.size, reader, mapping);
            let micros = sent.modified_micros;
            file.modified = micros.and_then(DateTime::from_timestamp_micros);
            file.e_tag = sent.e_tag;
            file.rows = sent.rows;
            file.heeds_writer_marks = sent.heeds_writer_marks;
            file.wall_clock_zone = sent.wall_clock_zone.as_deref().map(Arc::from);
            let constants = sent.constant_columns.iter().zip(&sent.constants);
            file.constants = each(constants, |(column, value)| {
                Ok((*column as usize, value.try_into()?))
            })?;

            let mut deleted = Deleted::default();
            deleted.keys = each(sent.deleted_keys, |position| at(&key_sets, position))?;
            if !sent.deleted_positions.is_empty() {
                let rows = RoaringTreemap::deserialize_from(sent.deleted_positions.as_slice())?;
                deleted.positions = Some(Arc::new(rows));
            }
            file.deletes = Some(Arc::new(deleted));
            Ok(Arc::new(file))
        })?;
        let piece = |sent: Bytes| {
            let file = at(&files, sent.file)?;
            let range = sent.start..sent.end;
            Ok(Piece { file, range })
        };
        each(self.groups, |group| each(group.pieces, piece))
    }
}

fn each<A, B>(
    items: impl IntoIterator<Item = A>,
    convert: impl FnMut(A) -> Result<B>,
) -> Result<Vec<B>> {
    items.into_iter().map(convert).collect()
}

fn at<T: Clone>(list: &[T], position: u64) -> Result<T> {
    let found = list.get(position as usize).cloned();
    found.ok_or_else(|| internal_datafusion_err!("a scan's list of files is damaged"))
}

#[derive(Message)]
struct Group {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Bytes>,
}

#[derive(Message)]
struct Bytes {
    #[prost(uint64, tag = "1")]
    file: u64,
    #[prost(uint64, tag = "2")]
    start: u64,
    #[prost(uint64, tag = "3")]
    end: u64,
}

#[derive(Message)]
struct File {
    #[prost(string, tag = "1")]
    location: String,
    #[prost(uint64, tag = "2")]
    size: u64,
    #[prost(int64, optional, tag = "3")]
    modified_micros: Option<i64>,
    #[prost(uint64, tag = "4")]
    reader: u64,
    #[prost(uint64, tag = "5")]
    mapping: u64,
    #[prost(uint64, repeated, tag = "6")]
    constant_columns: Vec<u64>,
    #[prost(message, repeated, tag = "7")]
    constants: Vec<protobuf::ScalarValue>,
    #[prost(uint64, optional, tag = "8")]
    rows: Option<u64>,
    #[prost(bool, tag = "9")]
    heeds_writer_marks: bool,
    #[prost(string, optional, tag = "15")]
    wall_clock_zone: Option<String>,
    #[prost(bytes, tag = "10")]
    deleted_positions: Vec<u8>,
    #[prost(uint64, repeated, tag = "11")]
    deleted_keys: Vec<u64>,
    #[prost(string, optional, tag = "12")]
    e_tag: Option<String>,
}

#[derive(Message)]
struct Reader {
    #[prost(string, tag = "1")]
    format: String,
    #[prost(string, tag = "2")]
    text: String,
    #[prost(message, required, tag = "3")]
    columns: protobuf::Schema,
}

impl Reader {
    fn of(file: &DataFile) -> Result<Self> {
        let recipe = (file.reader.recipe())
            .ok_or_else(|| not_impl_datafusion_err!("the reader of file {}", file.location))?;
        Ok(Self {
            columns: (&Schema::new(recipe.columns)).try_into()?,
            format: recipe.format,
            text: recipe.text,
        })
    }

    fn into_reader(
        self,
        plugins: &Plugins,
        storage: &Storage,
        notices: &Notices,
    ) -> Result<Arc<dyn FileReader>> {
        let mut recipe = ReaderRecipe::new(self.format, self.text);
        recipe.columns = Schema::try_from(&self.columns)?.fields;
        recipe.notices = notices.clone();
        Ok(plugins.reader_from(&recipe, storage)?)
    }
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    match_by: u64,
    #[prost(message, repeated, tag = "2")]
    columns: Vec<Source>,
}

impl Mapping {
    fn of(mapping: &ColumnMapping) -> Result<Self> {
        let Some(match_by) = MATCHES.iter().position(|by| *by == mapping.match_by) else {
            return not_impl_err!("columns matched by {:?}", mapping.match_by);
        };
        Ok(Self {
            match_by: match_by as u64,
            columns: each(&mapping.columns, Source::of)?,
        })
    }

    fn into_mapping(self) -> Result<Arc<ColumnMapping>> {
        let columns = each(self.columns, Source::into_source)?;
        let match_by = at(&MATCHES, self.match_by)?;
        Ok(Arc::new(ColumnMapping::new(match_by, columns)))
    }
}

#[derive(Message)]
struct Source {
    #[prost(int32, optional, tag = "1")]
    field_id: Option<i32>,
    #[prost(string, repeated, tag = "2")]
    names: Vec<String>,
    #[prost(message, optional, tag = "3")]
    default: Option<protobuf::ScalarValue>,
    #[prost(message, optional, tag = "4")]
    integers_as: Option<protobuf::ArrowType>,
    #[prost(message, repeated, tag = "5")]
    children: Vec<Source>,
}

impl Source {
    fn of(source: &ColumnSource) -> Result<Self> {
        let integers_as = source.integers_as.as_ref();
        Ok(Self {
            field_id: source.field_id,
            names: source.names.clone(),
            default: source.default.as_ref().map(TryInto::try_into).transpose()?,
            integers_as: integers_as.map(TryInto::try_into).transpose()?,
            children: each(&source.children, Self::of)?,
        })
    }

    fn into_source(self) -> Result<ColumnSource> {
        let mut source = ColumnSource::default();
        source.field_id = self.field_id;
        source.names = self.names;
        source.default = self.default.as_ref().map(TryInto::try_into).transpose()?;
        let integers_as = self.integers_as.as_ref();
        source.integers_as = integers_as.map(TryInto::try_into).transpose()?;
        source.children = each(self.children, Self::into_source)?;
        Ok(source)
    }
}

#[derive(Message)]
struct KeySet {
    #[prost(message, repeated, tag = "1")]
    sources: Vec<Source>,
    /// In Arrow's streaming format.
    #[prost(bytes, tag = "2")]
    keys: Vec<u8>,
}

impl KeySet {
    fn of(keys: &DeletedKeys) -> Result<Self> {
        let KeysPart { sources, keys } = KeysPart::of(keys)?;
        let mut writer = StreamWriter::try_new(Vec::new(), &keys.schema())?;
        writer.write(&keys)?;
        Ok(Self {
            sources: each(&sources, Source::of)?,
            keys: writer.into_inner()?,
        })
    }

    fn into_keys(self) -> Result<Arc<DeletedKeys>> {
        let reader = StreamReader::try_new(self.keys.as_slice(), None)?;
        let fields = reader.schema().fields.clone();
        let sources = each(self.sources, Source::into_source)?;
        let keys: Vec<RecordBatch> = reader.collect::<Result<_, _>>()?;
        Ok(Arc::new(DeletedKeys::new(fields, sources, &keys)?))
    }
}
