//! Finds what a path stands for.

use glob::{MatchOptions, Pattern};
use lakelet_core::format::{TableDefinition, TableFormat};
use lakelet_core::metastore::parse_partition_name;
use lakelet_core::storage::Location;
use lakelet_core::{Error, ErrorKind, Result};
use object_store::ObjectMeta;

use crate::scope::Scope;

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(super) enum Found {
    Table(&'static dyn TableFormat, Box<TableDefinition>),
    /// At least one.
    Files(Vec<File>),
}

pub(super) struct File {
    pub(super) location: Location,
    pub(super) listed: ObjectMeta,
    /// From the folders named `key=value`, below the one that the query names.
    pub(super) keys: Vec<(String, String)>,
}

/// With `as_plain_file`, a file is read as it is even if it stands for a table.
pub(super) async fn find(place: &Location, as_plain_file: bool, scope: &Scope) -> Result<Found> {
    if let Some(listed) = scope.storage.as_file(place).await? {
        if let Some((format, _)) =
            table_marked_by(place.path().as_ref(), scope).filter(|_| !as_plain_file)
            && let Some(definition) = format.at_path(place, true)?
        {
            return Ok(Found::Table(format, Box::new(definition)));
        }
        return Ok(Found::Files(vec![File {
            location: place.clone(),
            listed,
            keys: Vec::new(),
        }]));
    }
    let (folder, pattern) = split_glob(place)?;
    let table = |format: &'static dyn TableFormat| {
        let definition = format.at_path(&folder, false)?;
        let definition =
            definition.ok_or_else(|| Error::internal("a format has no table in its folder"))?;
        Ok(Found::Table(format, Box::new(definition)))
    };
    // Where a subfolder's name shows the table, its files need not be listed.
    if pattern.is_none() {
        let top = scope.storage.list_top(&folder).await?.common_prefixes;
        let mut names = top
            .iter()
            .filter_map(|subfolder| Some(format!("{}/", subfolder.filename()?)));
        if let Some(format) = names.find_map(|name| Some(table_marked_by(&name, scope)?.0)) {
            return table(format);
        }
    }
    let listed = match scope.storage.list(&folder).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed?,
    };
    let (mut files, mut tables) = (Vec::new(), Vec::new());
    for listed in listed {
        let location = folder.with_path(listed.location.clone());
        let relative = location.relative_to(&folder).unwrap_or_default();
        match table_marked_by(relative, scope) {
            Some((format, "")) if pattern.is_none() => return table(format),
            Some((_, table)) if tables.last().is_none_or(|last| last != table) => {
                tables.push(table.to_owned())
            }
            _ => {}
        }
        if listed.size > 0 && is_chosen(relative, pattern.as_ref()) {
            let folders = relative.split('/').rev().skip(1);
            let mut keys = Vec::from_iter(folders.filter_map(parse_partition_name).flatten());
            keys.reverse();
            files.push(File {
                location,
                listed,
                keys,
            });
        }
    }
    refuse_parts_of_tables(&folder, &files, &tables)?;
    if files.is_empty() {
        return Err(Error::not_found(format!(
            "there is no file with rows at {place}"
        )));
    }
    Ok(Found::Files(files))
}

fn table_marked_by<'a>(
    path: &'a str,
    scope: &Scope,
) -> Option<(&'static dyn TableFormat, &'a str)> {
    let mut formats = scope.plugins().formats();
    formats.find_map(|plugin| Some((plugin.format, plugin.format.table_marked_by(path)?)))
}

/// The folder above the first wildcard, and the pattern from there on.
fn split_glob(place: &Location) -> Result<(Location, Option<Pattern>)> {
    let path = place.path().as_ref();
    let Some(wildcard) = path.find(WILDCARDS) else {
        return Ok((place.clone(), None));
    };
    let pattern = &path[path[..wildcard].rfind('/').map_or(0, |slash| slash + 1)..];
    let folder = place.join(&"../".repeat(pattern.split('/').count()))?;
    let pattern = Pattern::new(pattern)
        .map_err(|error| Error::invalid(format!("it is not a glob: {}", error.msg)))?;
    Ok((folder, Some(pattern)))
}

/// A pattern that matches a folder chooses the files in it.
fn is_chosen(path: &str, pattern: Option<&Pattern>) -> bool {
    let is_hidden =
        |name: &str| name.starts_with('.') || (name.starts_with('_') && !name.contains('='));
    let options = MatchOptions {
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    let mut ends = path
        .match_indices('/')
        .map(|(slash, _)| slash)
        .chain([path.len()]);
    !path.split('/').any(is_hidden)
        && pattern.is_none_or(|pattern| ends.any(|end| pattern.matches_with(&path[..end], options)))
}

/// Read loose, a table's files give its deleted and replaced rows too.
fn refuse_parts_of_tables(folder: &Location, files: &[File], tables: &[String]) -> Result<()> {
    let holds_a_file = |table: &&String| {
        let mut paths = files
            .iter()
            .filter_map(|file| file.location.relative_to(folder));
        paths.any(|path| path.starts_with(*table))
    };
    let Some(table) = tables.iter().find(holds_a_file) else {
        return Ok(());
    };
    let problem = format!(
        "{} is a lake table, whose files cannot be read without its metadata",
        folder.join(table)?
    );
    Err(Error::invalid(problem).with_help("name that folder alone, with no wildcard"))
}
