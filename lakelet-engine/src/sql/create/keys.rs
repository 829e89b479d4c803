//! The keys of WITH. One that is not known becomes a property of the table, which nothing may read:
//! so a slip of the pen, or another engine's word, is refused with the right spelling.

use lakelet_core::{Error, Result};

/// Keys that are often mistyped. They count in any case.
const KNOWN: [&str; 19] = [
    "format",
    "location",
    "bucket",
    "date.formats",
    "decimal.separator",
    "empty.rows",
    "escape.delim",
    "escapeChar",
    "field.delim",
    "format-version",
    "lakelet.strict",
    "metadata_location",
    "primary-key",
    "quoteChar",
    "separatorChar",
    "serialization.null.format",
    "skip.footer.line.count",
    "skip.header.line.count",
    "timestamp.formats",
];

/// What to write, and other engines' words for it, without their punctuation.
const FOREIGN: [(&str, &str); 11] = [
    (
        "format = '...'",
        "type tabletype tableformat fileformat storageformat storedas provider using connector engine kind",
    ),
    (
        "location = '...'",
        "externallocation tablelocation baselocation path url uri directory folder",
    ),
    (
        "PARTITIONED BY (...) before WITH",
        "partition partitions partitioning partitionedby partitionby partitioncols partitioncolumns partitionkeys",
    ),
    (
        "'skip.header.line.count' = '1'",
        "header headers hasheader skipheader skiprows",
    ),
    (
        "separatorChar = '...' for CSV, or 'field.delim' = '...' for text",
        "delimiter delim sep separator fielddelimiter csvseparator textfilefieldseparator",
    ),
    ("quoteChar = '...'", "quote csvquote"),
    ("escapeChar = '...'", "escape csvescape"),
    (
        "'serialization.null.format' = '...'",
        "nullformat nullvalue nullstr",
    ),
    ("'serialization.encoding' = '...'", "encoding charset"),
    (
        "PARTITIONED BY (bucket(n, column)), or bucket = n with a PRIMARY KEY",
        "bucketedby bucketcount numbuckets clusteredby",
    ),
    (
        "ORDER BY in the queries that fill the table",
        "sortedby sortby sortorder orderby",
    ),
];

/// As it is to be stored. Fails if its writer surely meant it to have an effect that it would not have.
pub(in crate::sql) fn checked(key: String) -> Result<String> {
    let is_key = |known: &&str| known.eq_ignore_ascii_case(&key);
    if let Some(known) = KNOWN.into_iter().find(is_key) {
        return Ok(known.to_owned());
    }
    let bare = without_punctuation(&key);
    let is_near = |word: &str| {
        let word = without_punctuation(word);
        // Short words are near too many others, such as `stats` to `state`.
        let slips = (word.len() / 6).min(2);
        strsim::damerau_levenshtein(&bare, &word) <= slips
    };
    let known = KNOWN.into_iter().find(|known| is_near(known));
    let known = known.map(|known| format!("'{known}' = '...'"));
    // A key with a dot is some format's own, such as Paimon's `file.format`.
    let foreign = FOREIGN
        .into_iter()
        .find(|(_, words)| !key.contains('.') && words.split(' ').any(is_near));
    match known.or(foreign.map(|(ours, _)| ours.to_owned())) {
        Some(ours) => Err(
            Error::invalid(format!("`{key}` is no key of WITH: write {ours}"))
                .with_help("to store a property of that very name, use TBLPROPERTIES")
                .about(&key),
        ),
        None => Ok(key),
    }
}

fn without_punctuation(key: &str) -> String {
    let kept: String = key.matches(char::is_alphanumeric).collect();
    kept.to_lowercase()
}
