//! The snapshots of a metadata file. They are most of its text, and a commit only adds to them, so they
//! are passed on without being parsed.

use std::collections::HashSet;

use lakelet_core::format::json_member;
use lakelet_core::{Error, Result};
use serde_json::Value as Json;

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
        let list = json_member(file, KEY).filter(|list| file[list.start] == b'[');
        let items = list.map_or(0..0, |list| list.start + 1..list.end - 1);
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
