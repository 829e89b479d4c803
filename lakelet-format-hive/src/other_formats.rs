//! Folders that have a log or other metadata, by which only some of their files are the table's.
//!
//! Read as plain files they give deleted and repeated rows, and an overwrite destroys them.

use futures::future::try_join_all;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Error, Result};

use crate::folders::{files_if_any, is_hidden};

pub(crate) const DELTA_LOG: &str = "_delta_log";
const DELTA: &str = "a Delta Lake table";
const ICEBERG: &str = "an Iceberg table";
const PAIMON: &str = "a Paimon table";
const MOST_LEFT_OVERS: usize = 100;

/// The folder of each log, and what it stands for.
const LOGS: [(&str, &str); 3] = [
    (DELTA_LOG, DELTA),
    ("_spark_metadata", "the output of a Spark stream"),
    (".hoodie", "a Hudi table"),
];

/// Looks for each log in a table's folder, without listing its partitions.
pub(crate) async fn refuse_logs(storage: &Storage, table: &Location) -> Result<()> {
    let probes = LOGS.map(|(log, what)| async move {
        match files_if_any(storage, &table.join(log)?, 1).await?.first() {
            Some(_) if what != DELTA || !is_half_converted(storage, table).await? => {
                Err(refusal(table, what, log))
            }
            _ => Ok(()),
        }
    });
    try_join_all(probes).await.map(drop)
}

/// A CONVERT that was killed before it changed the record leaves a log of one version, with the same files,
/// or only the hidden files with which a write starts.
pub(crate) async fn is_half_converted(storage: &Storage, table: &Location) -> Result<bool> {
    let log = table.join(DELTA_LOG)?;
    let first = log.join(&format!("{:020}.json", 0))?;
    let mut files = files_if_any(storage, &log, MOST_LEFT_OVERS).await?;
    let is_whole = files.len() < MOST_LEFT_OVERS;
    files.retain(|file| {
        !file
            .location
            .filename()
            .is_some_and(|name| name.starts_with(".lakelet-"))
    });
    match files.as_slice() {
        [] => return Ok(is_whole),
        [only] if is_whole && only.location == *first.path() => {}
        _ => return Ok(false),
    }
    let commit = storage.read(&first).await?;
    let action = serde_json::Deserializer::from_slice(&commit)
        .into_iter::<serde_json::Value>()
        .next();
    let info = &action.and_then(Result::ok).unwrap_or_default()["commitInfo"];
    Ok(info["operation"] == "CONVERT"
        && info["engineInfo"]
            .as_str()
            .is_some_and(|engine| engine.starts_with("lakelet/")))
}

/// The start of a path that names the folder of a table which no plugin reads, if the path shows one.
pub(crate) fn unread_table_marked_by(path: &str) -> Option<&str> {
    let mut logs = LOGS.iter().filter(|(_, what)| *what != DELTA);
    logs.find_map(|(log, _)| {
        path.split_once(log)
            .filter(|(_, rest)| rest.starts_with('/'))
    })
    .map(|(folder, _)| folder)
}

/// Fails if a file that was listed in `folder` shows such a table there, or in a subfolder that is read.
pub(crate) fn refuse_file(folder: &Location, relative: &str, reads_subfolders: bool) -> Result<()> {
    let mut rest = relative;
    while let Some((name, below)) = rest.split_once('/') {
        if let Some(what) = table_marked_by(name, below) {
            let table = folder.join(&relative[..relative.len() - rest.len()])?;
            return Err(refusal(&table, what, name));
        }
        if is_hidden(name) || !reads_subfolders {
            break;
        }
        rest = below;
    }
    Ok(())
}

fn table_marked_by(folder: &str, file: &str) -> Option<&'static str> {
    let is_numbered = |name: &str, prefix: &str| {
        (name.strip_prefix(prefix)).is_some_and(|number| number.parse::<u64>().is_ok())
    };
    match folder {
        "metadata" if file.contains(".metadata.json") => Some(ICEBERG),
        "schema" if is_numbered(file, "schema-") => Some(PAIMON),
        _ if is_numbered(folder, "bucket-") && file.starts_with("data") => Some(PAIMON),
        _ => (LOGS.iter()).find_map(|(log, what)| (*log == folder).then_some(*what)),
    }
}

fn refusal(table: &Location, what: &str, sign: &str) -> Error {
    let register = |format: &str| format!("register that folder WITH (format = '{format}')");
    let help = match what {
        DELTA => register("delta"),
        ICEBERG => register("iceberg"),
        PAIMON => register("paimon"),
        _ => "use it with the engine that wrote it".to_owned(),
    };
    let problem = format!("folder {table} has {sign}, so it is {what}, not plain files");
    Error::unsupported(problem).with_help(help)
}
