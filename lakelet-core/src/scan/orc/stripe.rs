//! Fetches the streams of one stripe that a read needs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::{ColumnEncoding, RowIndex, RowIndexEntry, StripeFooter};

use super::footer::{Footer, Stripe};
use super::stream::{Compression, Stream};
use crate::scan::file_bytes::FileBytes;
use crate::{Error, Result};

/// The entries of each column's index, one for each row group, by column id.
pub(super) type Index = HashMap<u32, Vec<RowIndexEntry>>;

/// Where a stripe's streams are, and how they are encoded.
pub(super) struct Layout {
    streams: Vec<(u32, StreamKind, Range<u64>)>,
    encodings: Vec<ColumnEncoding>,
    pub(super) time_zone: Option<String>,
    compression: Option<Compression>,
}

impl Layout {
    pub(super) async fn load(
        bytes: &FileBytes,
        footer: &Footer,
        stripe: &Stripe,
    ) -> Result<(Self, usize)> {
        let stored = bytes.range(stripe.footer.clone()).await?;
        let stored: StripeFooter = Stream::new(stored, footer.compression).message()?;
        let mut offset = stripe.streams.start;
        let mut streams = Vec::new();
        for stream in &stored.streams {
            let start = offset;
            offset = offset.saturating_add(stream.length());
            if let Ok(kind) = StreamKind::try_from(stream.kind.unwrap_or_default()) {
                streams.push((stream.column(), kind, start..offset));
            }
        }
        if offset != stripe.streams.end {
            return Err(Error::corrupt("a stripe's list of streams is damaged"));
        }
        let memory = size_of_val(streams.as_slice()) + size_of_val(stored.columns.as_slice());
        let layout = Self {
            streams,
            encodings: stored.columns,
            time_zone: stored.writer_timezone.filter(|zone| !zone.is_empty()),
            compression: footer.compression,
        };
        Ok((layout, memory))
    }

    pub(super) fn encoding(&self, id: u32) -> Result<&ColumnEncoding> {
        (self.encodings.get(id as usize)).ok_or_else(|| Error::corrupt("a stripe lacks a column"))
    }

    pub(super) async fn index(
        &self,
        bytes: &FileBytes,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<Index> {
        let streams = self.fetch(bytes, |id, kind| kind == StreamKind::RowIndex && wanted(id));
        let entries = |((id, _), stored)| {
            let index: RowIndex = Stream::new(stored, self.compression).message()?;
            Ok((id, index.entry))
        };
        streams.await?.into_iter().map(entries).collect()
    }

    pub(super) async fn data(
        self: Arc<Self>,
        bytes: &FileBytes,
        wanted: impl Fn(u32) -> bool,
    ) -> Result<StripeData> {
        use StreamKind::{Data, DictionaryData, Length, Present, Secondary};
        let is_wanted = |id, kind| {
            matches!(kind, Present | Data | Length | DictionaryData | Secondary) && wanted(id)
        };
        Ok(StripeData {
            streams: self.fetch(bytes, is_wanted).await?,
            layout: self,
        })
    }

    async fn fetch(
        &self,
        bytes: &FileBytes,
        wanted: impl Fn(u32, StreamKind) -> bool,
    ) -> Result<HashMap<(u32, StreamKind), Bytes>> {
        let (keys, ranges): (Vec<_>, Vec<_>) = (self.streams.iter())
            .filter(|(id, kind, _)| wanted(*id, *kind))
            .map(|(id, kind, range)| ((*id, *kind), range.clone()))
            .unzip();
        Ok(keys.into_iter().zip(bytes.ranges(&ranges).await?).collect())
    }
}

/// The wanted streams of a stripe, still compressed.
pub(super) struct StripeData {
    pub(super) layout: Arc<Layout>,
    streams: HashMap<(u32, StreamKind), Bytes>,
}

impl StripeData {
    pub(super) fn has(&self, id: u32, kind: StreamKind) -> bool {
        self.streams.contains_key(&(id, kind))
    }

    /// Writers may leave an empty stream out.
    pub(super) fn stream(&self, id: u32, kind: StreamKind) -> Stream {
        let stored = self.streams.get(&(id, kind)).cloned();
        Stream::new(stored.unwrap_or_default(), self.layout.compression)
    }
}
