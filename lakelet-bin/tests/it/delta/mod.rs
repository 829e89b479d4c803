//! Delta tables whose files are counted, damaged or edited. The fixtures are described in
//! `interop/fixtures/delta.py`.

mod damage;
mod old_writers;
mod protocol;
mod records;
mod requests;
mod writes;

use std::path::PathBuf;

use serde_json::Value;

use crate::lake::{Lake, files_under};

const REGISTER: &str = "CREATE EXTERNAL TABLE t WITH (format = 'delta', location = '${SCRATCH}/t')";
const IDS: &str = "SELECT id FROM t ORDER BY id";

/// A lake whose table `t` is a copy of a fixture, in the folder `t`.
async fn lake_with(fixture: &str) -> Lake {
    let lake = Lake::new();
    lake.copy_fixture(&format!("delta/{fixture}"), "t");
    lake.rows(REGISTER).await;
    lake
}

fn commit(lake: &Lake, version: u64) -> PathBuf {
    lake.path(&format!("t/_delta_log/{version:020}.json"))
}

/// The one file of the table with this in its path.
fn file(lake: &Lake, part: &str) -> PathBuf {
    let mut files = files_under(&lake.path("t"));
    files.retain(|file| file.to_str().unwrap().contains(part));
    assert_eq!(files.len(), 1, "{part}: {files:?}");
    files.remove(0)
}

fn actions(lake: &Lake, version: u64) -> Vec<Value> {
    let text = std::fs::read_to_string(commit(lake, version)).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// A commit's first action of a kind, under its key.
fn action(lake: &Lake, version: u64, kind: &str) -> Value {
    let mut actions = actions(lake, version).into_iter();
    actions.find(|action| action.get(kind).is_some()).unwrap()
}

fn write_commit(lake: &Lake, version: u64, actions: &[Value]) {
    let lines: Vec<_> = actions.iter().map(Value::to_string).collect();
    std::fs::write(commit(lake, version), lines.join("\n")).unwrap();
}

/// Changes each action of a kind in a commit.
fn edit(lake: &Lake, version: u64, kind: &str, mut change: impl FnMut(&mut Value)) {
    let mut actions = actions(lake, version);
    let of_kind = actions.iter_mut().filter_map(|action| action.get_mut(kind));
    of_kind.for_each(&mut change);
    write_commit(lake, version, &actions);
}

/// Changes JSON that is held in a string, as schemas and statistics are.
fn edit_text(text: &mut Value, change: impl FnOnce(&mut Value)) {
    let mut json = text.as_str().unwrap().parse().unwrap();
    change(&mut json);
    *text = json.to_string().into();
}

/// Removes the first commits, as log clean-up does.
fn remove_commits_before(lake: &Lake, version: u64) {
    (0..version).for_each(|old| std::fs::remove_file(commit(lake, old)).unwrap());
}

/// Replaces the checkpoint of the fixture `history` by one in two parts.
fn split_checkpoint(lake: &Lake) {
    use datafusion::parquet::arrow::ArrowWriter;
    use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder as Reader;

    let whole = file(lake, "checkpoint.parquet");
    let reader = Reader::try_new(std::fs::File::open(&whole).unwrap()).unwrap();
    let rows = reader.build().unwrap().next().unwrap().unwrap();
    let parts = [rows.slice(0, 2), rows.slice(2, rows.num_rows() - 2)];
    for (part, rows) in (1..).zip(parts) {
        let name = whole.with_extension(format!("{part:010}.0000000002.parquet"));
        let file = std::fs::File::create(name).unwrap();
        let mut writer = ArrowWriter::try_new(file, rows.schema(), None).unwrap();
        writer.write(&rows).unwrap();
        writer.close().unwrap();
    }
    std::fs::remove_file(whole).unwrap();
}

/// The file of a relative vector that Sail wrote, which is alone in its two-letter folder.
fn vector_file(lake: &Lake, vector: &Value) -> PathBuf {
    let folder = &vector["pathOrInlineDv"].as_str().unwrap()[..2];
    file(lake, &format!("/t/{folder}/"))
}
