//! The features that a protocol has, and the lowest protocol that has some more.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// From this writer version on, and from reader version 3, features are listed by name.
const LISTING: i64 = 7;

/// Those that came with a writer version.
const NUMBERED: [(&str, i64); 7] = [
    ("appendOnly", 2),
    ("invariants", 2),
    ("checkConstraints", 3),
    ("changeDataFeed", 4),
    ("generatedColumns", 4),
    ("columnMapping", 5),
    ("identityColumns", 6),
];

/// The others that a statement can ask for, each with whether readers need it too.
const NAMED: [(&str, bool); 7] = [
    ("allowColumnDefaults", false),
    ("deletionVectors", true),
    ("domainMetadata", false),
    ("rowTracking", false),
    ("timestampNtz", true),
    ("typeWidening", true),
    ("vacuumProtocolCheck", true),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Protocol {
    reader: i64,
    writer: i64,
    /// Also those that the version implies.
    of_readers: BTreeSet<String>,
    of_writers: BTreeSet<String>,
}

/// In any case.
pub(super) fn feature_named(name: &str) -> Option<&'static str> {
    let mut all = NUMBERED
        .iter()
        .map(|(name, _)| *name)
        .chain(NAMED.iter().map(|(name, _)| *name));
    all.find(|known| known.eq_ignore_ascii_case(name))
}

impl Protocol {
    /// `Null` gives that of a new table.
    pub(crate) fn of(action: &Value) -> Self {
        let listed = |key: &str| {
            let names = action[key]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            names.map(str::to_owned).collect()
        };
        let mut protocol = Self {
            reader: action["minReaderVersion"].as_i64().unwrap_or(1),
            writer: action["minWriterVersion"].as_i64().unwrap_or(2),
            of_readers: listed("readerFeatures"),
            of_writers: listed("writerFeatures"),
        };
        protocol.note_implied();
        protocol
    }

    pub(crate) fn has(&self, feature: &str) -> bool {
        self.of_writers.contains(feature)
    }

    pub(super) fn add(&mut self, feature: &str) {
        if self.has(feature) {
            return;
        }
        let numbered = NUMBERED.iter().find(|(name, _)| *name == feature);
        let needs_reader = NAMED.contains(&(feature, true));
        let reader = if needs_reader {
            3
        } else {
            1 + i64::from(feature == "columnMapping")
        };
        self.raise(reader, numbered.map_or(LISTING, |(_, version)| *version));
        self.of_writers.insert(feature.to_owned());
        if reader > 1 {
            self.of_readers.insert(feature.to_owned());
        }
    }

    pub(super) fn raise(&mut self, reader: i64, writer: i64) {
        self.reader = self.reader.max(reader);
        self.writer = self
            .writer
            .max(if self.reader > 2 { LISTING } else { writer });
        self.note_implied();
    }

    pub(super) fn to_action(&self) -> Value {
        let mut action = json!({"minReaderVersion": self.reader, "minWriterVersion": self.writer});
        if self.reader > 2 {
            action["readerFeatures"] = json!(self.of_readers);
        }
        if self.writer == LISTING {
            action["writerFeatures"] = json!(self.of_writers);
        }
        action
    }

    fn note_implied(&mut self) {
        let implied = NUMBERED
            .iter()
            .filter(|(_, version)| (*version..LISTING).contains(&self.writer));
        self.of_writers
            .extend(implied.map(|(name, _)| (*name).to_owned()));
        if self.has("columnMapping") {
            self.reader = self.reader.max(2);
            self.of_readers.insert("columnMapping".into());
        }
    }
}
