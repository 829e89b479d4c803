//! The files that a table's snapshots, tags and changelogs refer to, on every branch. All have unique names.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::format::upkeep::{Need, Retention, Survey};
use lakelet_core::{Error, ErrorKind, Result};
use paimon::spec::ManifestFileMeta;

use super::PaimonTable;
use super::expiry::{Expiration, Expiry};
use crate::branch::Branch;
use crate::snapshot::Snapshot;
use crate::version::Version;
use crate::{CONCURRENT_READS, manifest, own_files};

const NEWEST_SNAPSHOT_VERSION: i32 = 3;
const KNOWN_LISTS: [&str; 4] = [
    "baseManifestList",
    "changelogManifestList",
    "deltaManifestList",
    "indexManifest",
];

/// Why a snapshot is read.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Some of its files may have gone already.
    Expiring,
    Whole,
    /// It stays, and so does the one before it, which has all the files that it does not add.
    Following,
    /// Only its own additions and its changelog stay, as far as they are still there.
    Changelog,
}

/// The manifests that one snapshot has.
#[derive(Default)]
struct Lists {
    /// Those of its base and its delta.
    all: Vec<ManifestFileMeta>,
    /// Those of its delta and its changelog.
    own: Vec<ManifestFileMeta>,
    index_files: Vec<String>,
}

/// An entry of a manifest: whether it adds, its level, and the names of its file and of those beside it.
type Entry = (bool, (i32, Vec<String>));

pub(super) async fn of(
    table: &PaimonTable,
    latest: &Version,
    retention: &Retention,
) -> Result<Survey> {
    let Expiry {
        cutoff,
        snapshots: expiring,
    } = Expiry::of(latest, retention).await?;
    let data_folder = latest
        .schema
        .table
        .options()
        .get("data-file.path-directory")
        .cloned();
    let mut survey = Survey::new(cutoff, move |path| {
        own_files::may_be_orphan(path, data_folder.as_deref())
    });
    let main = &table.main;
    let mut snapshots = of_branch(main, expiring.len()).await?;
    for name in main.sibling_names().await? {
        let branch = match main.sibling(&name).await? {
            Some(branch) => branch,
            None => Arc::new(Branch::unlisted(&main.storage, &main.root, &name)?),
        };
        snapshots.extend(of_branch(&branch, 0).await?);
    }

    let mut manifests = HashMap::new();
    let read = |(snapshot, role): (Arc<Snapshot>, Role)| async move {
        let lists = lists_of(latest, &snapshot, role).await?;
        Ok::<_, Error>((snapshot, role, lists))
    };
    let mut lists =
        stream::iter(Vec::from_iter(snapshots.into_iter().map(read))).buffered(CONCURRENT_READS);
    while let Some((snapshot, role, lists)) = lists.try_next().await? {
        let need = if role == Role::Expiring {
            Need::Released
        } else {
            Need::Kept
        };
        let texts = snapshot
            .json
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(_, value)| value.as_str());
        for name in texts.chain(lists.index_files.iter().map(String::as_str)) {
            survey.note_name(name, need);
        }
        for listed in lists.all.iter().chain(&lists.own) {
            survey.note_name(listed.file_name(), need);
            listed
                .extra_files()
                .into_iter()
                .flatten()
                .for_each(|name| survey.note_name(name, need));
        }
        note_data(&lists, role, latest, &mut manifests, &mut survey).await?;
    }

    for id in &expiring {
        survey.note(main.path("snapshot", id)?, Need::Released);
    }
    survey.latest = Some(latest.id().to_string());
    survey.expiring = expiring.len();
    if !expiring.is_empty() {
        survey.expiry = Some(Box::new(Expiration {
            table: table.clone(),
            snapshots: expiring,
        }));
    }
    Ok(survey)
}

async fn of_branch(branch: &Branch, expiring: usize) -> Result<Vec<(Arc<Snapshot>, Role)>> {
    let all = branch.all_snapshots().await?;
    let (going, staying) = all.split_at(expiring);
    let follows = |place: usize| {
        place > 0 && staying[place - 1].commit.id() + 1 == staying[place].commit.id()
    };
    let role = |place| {
        if follows(place) {
            Role::Following
        } else {
            Role::Whole
        }
    };
    let mut snapshots = Vec::from_iter(
        staying
            .iter()
            .enumerate()
            .map(|(place, snapshot)| (Arc::clone(snapshot), role(place))),
    );
    snapshots.extend(
        branch
            .all_tags()
            .await?
            .into_iter()
            .map(|(_, tag)| (tag, Role::Whole)),
    );
    snapshots.extend(
        branch
            .old_changelogs()
            .await?
            .into_iter()
            .map(|changelog| (changelog, Role::Changelog)),
    );
    snapshots.extend(
        going
            .iter()
            .map(|snapshot| (Arc::clone(snapshot), Role::Expiring)),
    );
    Ok(snapshots)
}

async fn lists_of(latest: &Version, snapshot: &Arc<Snapshot>, role: Role) -> Result<Lists> {
    let commit = &snapshot.commit;
    let is_unknown = |(key, value): &(&String, &serde_json::Value)| {
        value.is_string() && key.contains("Manifest") && !KNOWN_LISTS.contains(&key.as_str())
    };
    if commit.version() > NEWEST_SNAPSHOT_VERSION
        || snapshot
            .json
            .as_object()
            .into_iter()
            .flatten()
            .any(|member| is_unknown(&member))
    {
        return Err(Error::unsupported(format!(
            "snapshot {} is of a newer kind, and may name files in ways that are not known",
            commit.id()
        )));
    }
    let mut version = latest.clone();
    version.snapshot = Some(Arc::clone(snapshot));
    let mut lists = Lists {
        all: unless_gone(version.manifests().await, role)?,
        ..Lists::default()
    };
    lists.own = unless_gone(version.list_named(commit.delta_manifest_list()).await, role)?;
    if let Some(name) = commit.changelog_manifest_list() {
        // A tag does not hold the changelog of its snapshot.
        lists.own.extend(unless_gone(
            version.list_named(name).await,
            Role::Changelog,
        )?);
    }
    let indexes = unless_gone(version.indexes().await, role)?;
    lists.index_files = indexes
        .into_iter()
        .map(|entry| entry.index_file.file_name)
        .collect();
    Ok(lists)
}

async fn note_data(
    lists: &Lists,
    role: Role,
    version: &Version,
    known: &mut HashMap<String, Vec<Entry>>,
    survey: &mut Survey,
) -> Result<()> {
    let needs_all = matches!(role, Role::Whole | Role::Expiring);
    let wanted = lists
        .all
        .iter()
        .filter(|_| needs_all)
        .chain(&lists.own)
        .map(ManifestFileMeta::file_name);
    let unread = Vec::from_iter(wanted.filter(|name| !known.contains_key(*name)));
    let read = |name| async move { (name, manifest::entries(version, name).await) };
    let mut entries =
        stream::iter(Vec::from_iter(unread.into_iter().map(read))).buffered(CONCURRENT_READS);
    while let Some((name, read)) = entries.next().await {
        let is_of_data = lists.all.iter().any(|listed| listed.file_name() == name);
        let Some(read) = unless_gone(
            read.map(Some),
            if is_of_data { role } else { Role::Changelog },
        )?
        else {
            continue;
        };
        let slim = read.into_iter().map(|(adds, entry)| {
            let file = entry.file();
            (
                adds,
                (
                    file.level,
                    [std::slice::from_ref(&file.file_name), &file.extra_files].concat(),
                ),
            )
        });
        let slim: Vec<Entry> = slim.collect();
        // Each has been in the table, and so is of no write under way. Those that stay are raised below.
        slim.iter()
            .flat_map(|(_, (_, names))| names)
            .for_each(|name| survey.note_name(name, Need::Released));
        known.insert(name.to_owned(), slim);
    }

    let entries_of = |manifests: &[ManifestFileMeta]| {
        let entries = manifests
            .iter()
            .filter_map(|listed| known.get(listed.file_name()))
            .flatten();
        Vec::from_iter(entries.map(|(adds, file)| (*adds, file)))
    };
    let staying = match role {
        Role::Expiring => Vec::new(),
        Role::Whole => [
            entries_of(&lists.own),
            manifest::unmatched(entries_of(&lists.all), |file| *file),
        ]
        .concat(),
        Role::Following | Role::Changelog => entries_of(&lists.own),
    };
    for (_, (_, names)) in staying.into_iter().filter(|(adds, _)| *adds) {
        names
            .iter()
            .for_each(|name| survey.note_name(name, Need::Kept));
    }
    Ok(())
}

fn unless_gone<T: Default>(read: Result<T>, role: Role) -> Result<T> {
    match read {
        Err(error)
            if error.kind() == ErrorKind::NotFound
                && matches!(role, Role::Expiring | Role::Changelog) =>
        {
            Ok(T::default())
        }
        read => read,
    }
}
