//! The tables whose rows a write of ours would not reach, or would leave wrong.

use lakelet_core::{Error, Result};

use crate::options;
use crate::schema::Schema;

/// Options whose upkeep the library leaves undone, each with the value that asks for none.
const NEED_UPKEEP: [(&str, &str); 6] = [
    ("data-evolution.enabled", "false"),
    ("manifest.format", "avro"),
    ("metadata.iceberg-compatible", "false"),
    ("metadata.iceberg.storage", "disabled"),
    ("metastore.tag-to-partition", ""),
    ("write.sequence-number-init-mode", "scan"),
];

pub(super) fn check(schema: &Schema) -> Result<()> {
    let table = &schema.table;
    options::check(table)?;
    for field in table.fields() {
        let default = field.default_value();
        let default = default.map(|_| "it has a default value".to_owned());
        if let Some(reason) = schema.refusal(field).or(default) {
            return Err(Error::unsupported(reason)
                .context(format!("column `{}` cannot be written", field.name())));
        }
    }
    for (key, harmless) in NEED_UPKEEP {
        let value = table.options().get(key);
        if let Some(value) = value.filter(|value| !value.eq_ignore_ascii_case(harmless)) {
            let problem = format!("a table with `{key}` = '{value}' cannot be written");
            return Err(Error::unsupported(problem));
        }
    }

    let has_key = !table.primary_keys().is_empty();
    let has_vectors = options::is_on(table, "deletion-vectors.enabled")
        && !options::is_on(table, "deletion-vectors.merge-on-read");
    let keeps_first_row = options::merges_by(table, "first-row");
    let hiding = [
        (has_key && has_vectors, "deletion vectors"),
        (keeps_first_row, "the merge engine `first-row`"),
        (table.core_options().bucket() == -2, "postponed buckets"),
    ];
    match hiding.into_iter().find(|(applies, _)| *applies) {
        Some((_, cause)) => Err(Error::unsupported(format!(
            "with {cause}, new rows stay invisible until a compaction, which Lakelet does not run"
        ))
        .with_help("write it with Flink or Spark")),
        None => Ok(()),
    }
}
