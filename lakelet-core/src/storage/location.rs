//! The address of a file or a folder.

use std::fmt;
use std::hash::{Hash, Hasher};

use object_store::path::Path;

use crate::{Error, Result};

/// A kind of store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Service {
    /// This machine's file system.
    Local,
    /// S3, or a store that speaks its protocol.
    S3,
    /// Google Cloud Storage.
    Gcs,
    /// Azure's blob storage.
    Azure,
    /// Hadoop's file system.
    Hdfs,
    /// None that Lakelet can reach.
    Unknown,
}

const SCHEMES: [(&str, Service); 16] = [
    ("file", Service::Local),
    ("s3", Service::S3),
    ("s3a", Service::S3),
    ("s3n", Service::S3),
    ("oss", Service::S3),
    ("cos", Service::S3),
    ("cosn", Service::S3),
    ("gs", Service::Gcs),
    ("gcs", Service::Gcs),
    ("abfs", Service::Azure),
    ("abfss", Service::Azure),
    ("wasb", Service::Azure),
    ("wasbs", Service::Azure),
    ("az", Service::Azure),
    ("hdfs", Service::Hdfs),
    ("viewfs", Service::Hdfs),
];

/// A path as Hadoop spells it: `/p`, `file:/p`, `file:///p` or `s3://bucket/p`.
///
/// It is no URL: `%`, `?`, `#` and spaces are ordinary characters. It displays with its scheme as it
/// was given, and two spellings of one place are equal.
#[derive(Clone, Debug)]
pub struct Location {
    /// All that stood before the path, such as `file:` or `s3a://bucket`.
    prefix: String,
    path: Path,
    irregular_key: Option<Box<str>>,
}

impl Location {
    /// Reads an absolute path, as records and metadata hold them.
    pub fn parse(text: &str) -> Result<Self> {
        let path_start = match scheme_of(text) {
            Some(scheme) => {
                let after = scheme.len() + 1;
                match text[after..].strip_prefix("//") {
                    Some(rest) => after + 2 + rest.find('/').unwrap_or(rest.len()),
                    None => after,
                }
            }
            None if text.starts_with('/') => 0,
            None => {
                let problem = format!("location '{text}' is not an absolute path");
                return Err(Error::invalid(problem));
            }
        };
        let (prefix, path) = text.split_at(path_start);
        let root = Self {
            prefix: prefix.to_owned(),
            path: Path::default(),
            irregular_key: None,
        };
        // Old Hadoop allowed `s3n://KEY:SECRET@bucket`, which every message would then repeat.
        let has_keys = match root.store_key() {
            (Service::S3, authority) => authority.contains(':') && text.contains('@'),
            (Service::Unknown, _) => false,
            (_, authority) => authority
                .split_once('@')
                .is_some_and(|(user, _)| user.contains(':')),
        };
        if has_keys {
            let error = Error::unsupported("a location holds keys before its bucket");
            return Err(error.with_help("take them out of it, and put them in a secret"));
        }
        let mut location = root.join(path)?;
        let key = path.strip_prefix('/').unwrap_or(path).trim_end_matches('/');
        if key != location.path.as_ref() && location.is_in_object_store() {
            location.irregular_key = Some(key.into());
        }
        Ok(location)
    }

    /// Reads a path that a user typed. A relative one is under the working directory, and a local
    /// one gets the `file:` scheme, without which other engines would look for it on HDFS.
    pub fn from_user(text: &str) -> Result<Self> {
        if scheme_of(text).is_some() {
            return Self::parse(text);
        }
        if text.is_empty() {
            return Err(Error::invalid("the location is empty"));
        }
        Self::parse(&format!("file:{}", std::path::absolute(text)?.display()))
    }

    /// The place at a relative path below this one.
    pub fn join(&self, relative: &str) -> Result<Self> {
        let mut parts = Vec::new();
        for part in self.path.as_ref().split('/').chain(relative.split('/')) {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                part => parts.push(part),
            }
        }
        let path = Path::parse(parts.join("/")).map_err(|error| {
            Error::invalid(error).context(format!("{relative:?} is not a usable path"))
        })?;
        Ok(self.with_path(path))
    }

    /// The place at another path in the same store.
    #[must_use]
    pub fn with_path(&self, path: Path) -> Self {
        Self {
            prefix: self.prefix.clone(),
            path,
            irregular_key: None,
        }
    }

    /// The path within its store.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The last part of the path.
    pub fn file_name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    /// The rest of the path below `folder`, or `None` if this is not in that folder.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        let rest = self.path.as_ref().strip_prefix(folder.path.as_ref())?;
        let rest = if rest.is_empty() || folder.path.is_root() {
            rest
        } else {
            rest.strip_prefix('/')?
        };
        (self.store_key() == folder.store_key()).then_some(rest)
    }

    /// Whether each request to it crosses a network.
    pub fn is_remote(&self) -> bool {
        self.service() != Service::Local
    }

    /// The kind of store that holds it.
    pub fn service(&self) -> Service {
        self.store_key().0
    }

    /// Whether its folders are only common prefixes of keys.
    pub(super) fn is_in_object_store(&self) -> bool {
        matches!(self.service(), Service::S3 | Service::Gcs | Service::Azure)
    }

    /// The key in an object store as it was given, if that had a part that is empty, `.` or `..`.
    pub(super) fn irregular_key(&self) -> Option<&str> {
        self.irregular_key.as_deref()
    }

    /// As it was given.
    pub(super) fn scheme(&self) -> &str {
        let parts = self.prefix.split_once(':');
        parts.map_or("file", |(scheme, _)| scheme)
    }

    /// The kind of store and the bucket or host, the same for every spelling.
    pub fn store_key(&self) -> (Service, &str) {
        let scheme = self.scheme();
        let authority = self.prefix.split_once("//").map_or("", |(_, rest)| rest);
        let known = (SCHEMES.iter()).find(|(name, _)| name.eq_ignore_ascii_case(scheme));
        match known {
            Some((_, Service::Local)) if matches!(authority, "" | "localhost") => {
                (Service::Local, "")
            }
            None | Some((_, Service::Local)) => (Service::Unknown, &self.prefix),
            // Alibaba's Hadoop writes the endpoint after the bucket, whose name has no dots.
            Some(("oss", _)) if authority.ends_with(".aliyuncs.com") => {
                (Service::S3, authority.split('.').next().unwrap_or_default())
            }
            Some((_, service)) => (*service, authority),
        }
    }

    /// The path in the file system, if this is on local disk.
    pub fn local_path(&self) -> Option<std::path::PathBuf> {
        (!self.is_remote()).then(|| format!("/{}", self.path).into())
    }
}

fn scheme_of(text: &str) -> Option<&str> {
    let (scheme, _) = text.split_once(":/")?;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    let is_scheme =
        scheme.starts_with(|c: char| c.is_ascii_alphabetic()) && scheme.chars().all(is_allowed);
    is_scheme.then_some(scheme)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.prefix, self.path)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.store_key() == other.store_key()
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.store_key(), &self.path).hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Location {
        Location::parse(text).unwrap()
    }

    #[test]
    fn spellings_are_equal_and_kept() {
        for text in [
            "/a/p=1%2F2 #?",
            "file:/a/p=1%2F2 #?",
            "file:///a/p=1%2F2 #?",
        ] {
            assert_eq!(at(text), at("/a//b/../p=1%2F2 #?/"));
            assert_eq!(at(text).to_string(), text);
        }
    }

    #[test]
    fn a_password_before_the_host_is_refused() {
        for text in ["s3n://id:hu/sh@b/t", "hdfs://ana:hush@host:1/t"] {
            assert!(Location::parse(text).is_err(), "{text}");
        }
        assert_eq!(at("hdfs://host:1/a@b").file_name(), "a@b");
    }

    #[test]
    fn folders_match_on_whole_parts() {
        assert_eq!(
            at("s3a://b/t/x/y").relative_to(&at("s3://b/t")),
            Some("x/y")
        );
        assert_eq!(at("s3://b/t2/x").relative_to(&at("s3://b/t")), None);
        assert_eq!(at("s3://c/t/x").relative_to(&at("s3://b/t")), None);
        assert_eq!(
            at("oss://b.oss-cn-beijing.aliyuncs.com/t"),
            at("cosn://b/t")
        );
    }
}
