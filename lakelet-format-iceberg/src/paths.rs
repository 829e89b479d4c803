//! Finds the files that a table's metadata names, also after the table was copied elsewhere.

use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) enum Paths {
    /// Files are where the metadata says. A path with no scheme is in the store of this metadata file.
    AsWritten(Location),
    /// Files that were under `from` are under `to`, and no other place is contacted.
    Moved { from: String, to: Location },
}

impl Paths {
    pub(crate) fn resolve(&self, path: &str) -> Result<Location> {
        match self {
            Self::AsWritten(metadata_file) => {
                let location = Location::parse(path).map_err(|error| {
                    error.with_help("register the table with `allow_moved_paths = true`")
                })?;
                if path.starts_with('/') {
                    return Ok(metadata_file.with_path(location.path().clone()));
                }
                Ok(location)
            }
            Self::Moved { from, to } => {
                let location = match below(from, path) {
                    Some(rest) => Some(to.join(rest)?),
                    None => Location::parse(path).ok(),
                };
                let inside = location.filter(|location| location.relative_to(to).is_some());
                let outside =
                    || format!("file {path} is outside '{from}', the folder that was moved");
                inside.ok_or_else(|| Error::unsupported(outside()))
            }
        }
    }
}

/// The rest of `path` after `root`. One table may spell its root in several ways: with or without a
/// scheme and host, or with `./` in front.
fn below<'a>(root: &str, path: &'a str) -> Option<&'a str> {
    let (root_host, root) = split_host(root);
    let (host, mut rest) = split_host(path);
    if !hosts_agree(root_host, host) {
        return None;
    }
    let is_blank = |part: &str| matches!(part, "" | ".");
    for wanted in root.split('/').filter(|part| !is_blank(part)) {
        loop {
            let (part, after) = rest.split_once('/')?;
            rest = after;
            if part == wanted {
                break;
            } else if !is_blank(part) {
                return None;
            }
        }
    }
    Some(rest)
}

/// A path without its scheme and host, which is the same in every spelling.
pub(crate) fn within_store(path: &str) -> &str {
    split_host(path).1.trim_start_matches('/')
}

/// A delete file should spell a data file's path as the manifest does, but tools that rewrite
/// manifests leave delete files as they were.
pub(crate) fn is_same_file(one: &str, other: &str) -> bool {
    within_store(one) == within_store(other) && hosts_agree(split_host(one).0, split_host(other).0)
}

fn hosts_agree(one: &str, other: &str) -> bool {
    one.is_empty() || other.is_empty() || one == other
}

fn split_host(path: &str) -> (&str, &str) {
    match path.split_once(":/") {
        Some((scheme, rest)) if !scheme.contains('/') => match rest.strip_prefix('/') {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", rest),
        },
        _ => ("", path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(from: &str, path: &str) -> Option<String> {
        let from = from.to_owned();
        let to = Location::parse("/new").unwrap();
        let location = Paths::Moved { from, to }.resolve(path);
        location.ok().map(|location| location.to_string())
    }

    #[test]
    fn every_spelling_of_the_old_root_is_moved() {
        for (root, path) in [
            ("/w/t", "file:/w/t/data/f"),
            ("file:///w/t/", "/w//t/data/f"),
            ("./t", "t/data/f"),
            ("s3://b/t", "s3a://b/t/data/f"),
            ("s3://b", "s3://b/data/f"),
            ("hdfs://host:8020/w/t", "/w/t/data/f"),
            ("s3://b/t", "/new/data/f"),
        ] {
            assert_eq!(moved(root, path).as_deref(), Some("/new/data/f"), "{path}");
        }
    }

    #[test]
    fn a_moved_table_reads_nothing_outside_its_folder() {
        for path in ["s3://b/t2/f", "s3://c/t/f", "s3://b/t/../f", "/etc/f"] {
            assert_eq!(moved("s3://b/t", path), None, "{path}");
        }
    }

    #[test]
    fn a_file_is_the_same_in_every_spelling_but_not_in_another_bucket() {
        assert!(is_same_file("hdfs://host:8020/t/f", "/t/f"));
        assert!(is_same_file("file:/t/f", "file:///t/f"));
        assert!(!is_same_file("s3://b/t/f", "s3://c/t/f"));
    }

    #[test]
    fn a_path_with_no_scheme_is_in_the_store_of_the_metadata() {
        let metadata_file = Location::parse("hdfs://host/t/metadata/v1.metadata.json").unwrap();
        let location = Paths::AsWritten(metadata_file).resolve("/t/f").unwrap();
        assert_eq!(location.to_string(), "hdfs://host/t/f");
    }
}
