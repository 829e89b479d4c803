//! The log names files by URI, while a [`Location`] is a plain path.

use std::sync::LazyLock;

use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use object_store::path::Path;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

/// Where the kernel is told that every table is.
pub(crate) static TABLE_URL: LazyLock<Url> =
    LazyLock::new(|| Url::parse("table:///").expect("the URL is valid"));

/// What the kernel calls a file in the log folder, or with no name the folder itself.
pub(crate) fn log_url(name: &str) -> Url {
    let mut url = TABLE_URL.clone();
    url.set_path(&format!("/_delta_log/{name}"));
    url
}

/// What the log calls the file at this path below the table's folder.
pub(crate) fn of_relative(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'=')
        .remove(b'-')
        .remove(b'_')
        .remove(b'.');
    utf8_percent_encode(path, ESCAPED).to_string()
}

/// The file that the log of the table at `root` means.
pub(crate) fn resolve(root: &Location, uri: &str) -> Result<Location> {
    let path = percent_decode_str(uri)
        .decode_utf8()
        .map_err(|_| Error::corrupt(format!("the path {uri} is not UTF-8")))?;
    if path.starts_with('/') {
        root.with_path(Path::default()).join(&path)
    } else if uri.contains(":/") {
        Location::parse(&path).or_else(|_| root.join(&path))
    } else {
        root.join(&path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_logs_part_is_decoded_and_only_once() {
        let root = Location::parse("s3a://b/50%25 #1").unwrap();
        for (uri, expected) in [
            ("p=a%252F+%20b/f", "s3a://b/50%25 #1/p=a%2F+ b/f"),
            ("p=12:/f", "s3a://b/50%25 #1/p=12:/f"),
            ("/other%20table/f", "s3a://b/other table/f"),
            ("s3://c/t%23/f", "s3://c/t#/f"),
            ("file:/t/f", "file:/t/f"),
        ] {
            assert_eq!(resolve(&root, uri).unwrap().to_string(), expected);
        }
    }
}
