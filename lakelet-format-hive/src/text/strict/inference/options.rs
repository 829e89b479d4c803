//! The options of `read_csv` and `read_json`, as the settings of a strict table.

use std::collections::BTreeMap;

use lakelet_core::format::LooseFiles;
use lakelet_core::{Error, Result};

use crate::text::strict::{DATA_LINK_ESCAPE, INFERRED};

/// The files share it, down to the least for each.
const SAMPLE_BYTES: u64 = 1 << 20;
const LEAST_SAMPLE_BYTES: u64 = 64 << 10;
const MOST_SAMPLE_MIB: u64 = 256;

/// Each with the setting that it stands for, if it is one.
const OF_BOTH: [(&str, &str); 5] = [
    ("all_varchar", ""),
    ("dateformat", "date.formats"),
    ("encoding", "serialization.encoding"),
    ("sample_mib", ""),
    ("timestampformat", "timestamp.formats"),
];
const OF_CSV: [(&str, &str); 11] = [
    ("decimal_separator", "decimal.separator"),
    ("delim", "separatorChar"),
    ("delimiter", "separatorChar"),
    ("empty_rows", "empty.rows"),
    ("escape", "escapeChar"),
    ("header", ""),
    ("nullstr", "serialization.null.format"),
    ("quote", "quoteChar"),
    ("sep", "separatorChar"),
    ("skip", ""),
    ("skip_footer", "skip.footer.line.count"),
];

#[derive(Clone)]
pub(super) struct Options {
    settings: BTreeMap<&'static str, String>,
    pub(super) has_header: Option<bool>,
    pub(super) skip: Option<usize>,
    pub(super) is_all_text: bool,
    pub(super) sample_bytes: u64,
}

impl Options {
    pub(super) fn new(loose: &LooseFiles) -> Result<Self> {
        let mut options = Self {
            settings: BTreeMap::new(),
            has_header: None,
            skip: None,
            is_all_text: false,
            sample_bytes: (SAMPLE_BYTES / loose.files.len() as u64).max(LEAST_SAMPLE_BYTES),
        };
        options.set(INFERRED, "null");
        options.set("escapeChar", DATA_LINK_ESCAPE);
        let known = || {
            OF_BOTH
                .iter()
                .chain(OF_CSV.iter().filter(|_| loose.file_type == "csv"))
        };
        for (name, value) in &loose.options {
            let Some((_, setting)) = known().find(|(known, _)| known == name) else {
                let names = Vec::from_iter(known().map(|(name, _)| *name));
                let problem = format!("read_{} takes no option `{name}`", loose.file_type);
                return Err(
                    Error::invalid(problem).with_help(format!("it takes {}", names.join(", ")))
                );
            };
            let misfit = |wanted: &str| {
                Error::invalid(format!("`{name}` must be {wanted}, not `{value:.60}`"))
            };
            let flag = || {
                value
                    .to_lowercase()
                    .parse()
                    .map_err(|_| misfit("true or false"))
            };
            match (name.as_str(), *setting) {
                ("header", _) => options.has_header = Some(flag()?),
                ("all_varchar", _) => options.is_all_text = flag()?,
                ("skip", _) => options.skip = Some(value.parse().map_err(|_| misfit("a count"))?),
                ("sample_mib", _) => {
                    let size = value
                        .parse()
                        .ok()
                        .filter(|size| (1..=MOST_SAMPLE_MIB).contains(size));
                    options.sample_bytes =
                        size.ok_or_else(|| misfit(&format!("from 1 to {MOST_SAMPLE_MIB}")))? << 20;
                }
                (_, "separatorChar") if value == r"\t" => options.set(setting, '\t'),
                // A doubled quote is always read.
                (_, "escapeChar") if value == "\"" => {}
                (_, "separatorChar" | "escapeChar" | "quoteChar")
                    if value.len() != 1 || value.contains(['\n', '\r']) =>
                {
                    return Err(misfit("one ASCII character"));
                }
                _ => options.set(setting, value),
            }
        }
        Ok(options)
    }

    pub(super) fn setting(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    pub(super) fn set(&mut self, key: &'static str, value: impl ToString) {
        self.settings.insert(key, value.to_string());
    }
}
