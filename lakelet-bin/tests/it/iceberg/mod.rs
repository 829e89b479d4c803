//! What SQL alone cannot show of Iceberg tables. Each test works on its own copy of a fixture.

mod damage;
mod metadata_forms;
mod requests;
mod versions;

use std::path::PathBuf;

use serde_json::Value;

use crate::lake::{Lake, files_under};

const METADATA: &str = "t/metadata/latest.metadata.json";

const REGISTER: &str = "CREATE EXTERNAL TABLE t WITH (format = 'iceberg', allow_moved_paths = true,
    metadata_location = '${SCRATCH}/t/metadata/latest.metadata.json')";

/// A lake with a copy of a fixture in the folder `t`, not yet registered.
fn copy_of(fixture: &str) -> Lake {
    let lake = Lake::new();
    lake.copy_fixture(&format!("iceberg/{fixture}"), "t");
    lake
}

/// The same, registered as the table `t`.
async fn lake_with(fixture: &str) -> Lake {
    let lake = copy_of(fixture);
    lake.rows(REGISTER).await;
    lake
}

fn metadata(lake: &Lake) -> Value {
    let bytes = std::fs::read(lake.path(METADATA)).unwrap();
    serde_json::from_slice(&bytes).unwrap()
}

fn edit_metadata(lake: &Lake, edit: impl FnOnce(&mut Value)) {
    let mut json = metadata(lake);
    edit(&mut json);
    lake.write(METADATA, json.to_string());
}

fn last(list: &mut Value) -> &mut Value {
    list.as_array_mut().unwrap().last_mut().unwrap()
}

/// The file of the table whose name is the last part of `path`.
fn file_named(lake: &Lake, path: &str) -> PathBuf {
    let name = path.rsplit('/').next().unwrap();
    let mut files = files_under(&lake.path("t")).into_iter();
    files.find(|file| file.ends_with(name)).unwrap()
}
