//! The snapshots of a metadata file. They are most of its text, and a commit only adds to them, so they
//! are passed on without being parsed.

use std::collections::HashSet;
use std::ops::Range;

use lakelet_core::{Error, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Deserializer, Value as Json};

const KEY: &str = "snapshots";

#[derive(Default)]
pub(super) struct SnapshotList {
    /// The items of the stored list, without its brackets.
    stored: Vec<u8>,
    pub(super) added: Vec<Json>,
    pub(super) removed: HashSet<i64>,
}

impl SnapshotList {
    /// Also gives the file's text with an empty list in its place.
    pub(super) fn cut_from(file: &[u8]) -> (Self, Vec<u8>) {
        let items = items_in(file).unwrap_or_default();
        let list = Self {
            stored: file[items.clone()].trim_ascii().to_vec(),
            ..Self::default()
        };
        (list, [&file[..items.start], &file[items.end..]].concat())
    }

    /// Makes it the last member of a JSON object that has others.
    pub(super) fn append_to(&self, object: &mut Vec<u8>) {
        let added = Vec::from_iter(
            self.added
                .iter()
                .map(|snapshot| snapshot.to_string().into_bytes()),
        );
        let mut items = Vec::from_iter([&self.stored].into_iter().chain(&added).map(Vec::as_slice));
        items.retain(|text| !text.is_empty());
        object.pop();
        object.extend(format!(r#","{KEY}":["#).bytes());
        object.extend(items.join(&b','));
        object.extend(b"]}");
    }

    pub(super) fn edit_stored(
        &mut self,
        edit: impl FnOnce(&mut Vec<Json>) -> Result<()>,
    ) -> Result<()> {
        let text = [b"[", self.stored.as_slice(), b"]"].concat();
        let mut snapshots = serde_json::from_slice(&text).map_err(Error::corrupt)?;
        edit(&mut snapshots)?;
        self.stored = Vec::from_iter(snapshots.iter().map(Json::to_string))
            .join(",")
            .into();
        Ok(())
    }
}

/// `None` if there is no list, or the text is damaged, which parsing the rest then shows.
fn items_in(file: &[u8]) -> Option<Range<usize>> {
    let mut at = 0;
    loop {
        let (key, _) = next_value::<String>(file, &mut at)?;
        let (IgnoredAny, start) = next_value(file, &mut at)?;
        if key == KEY {
            return (file[start] == b'[').then_some(start + 1..at - 1);
        }
    }
}

/// The value after the next sign, and where it starts.
fn next_value<T: DeserializeOwned>(file: &[u8], at: &mut usize) -> Option<(T, usize)> {
    let text = file[*at..].trim_ascii_start().get(1..)?.trim_ascii_start();
    let mut values = Deserializer::from_slice(text).into_iter();
    let value = values.next()?.ok()?;
    let start = file.len() - text.len();
    *at = start + values.byte_offset();
    Some((value, start))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_files_own_list_is_cut_out() {
        for snapshots in [
            json!([{"a": "]}"}, {"snapshots": [1]}]),
            json!([]),
            json!(null),
        ] {
            let file = json!({"a": 1, "b": {"snapshots": [2]}, "c": "\"snapshots\":[", "snapshots": snapshots, "t": -1});
            for text in [format!("{file}"), format!(" {file:#}\n")] {
                let (mut list, rest) = SnapshotList::cut_from(text.as_bytes());
                let mut rest: Json = serde_json::from_slice(&rest).unwrap();
                assert!(rest[KEY].take().as_array().is_none_or(Vec::is_empty));
                rest.as_object_mut().unwrap().remove(KEY);

                list.added.push(json!({"new": true}));
                let mut joined = rest.to_string().into_bytes();
                list.append_to(&mut joined);
                let mut expected = file.clone();
                expected[KEY] = snapshots
                    .as_array()
                    .into_iter()
                    .flatten()
                    .chain(&list.added)
                    .cloned()
                    .collect();
                assert_eq!(serde_json::from_slice::<Json>(&joined).unwrap(), expected);
            }
        }
    }
}
