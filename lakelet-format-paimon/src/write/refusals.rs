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
    require_plain_metadata(schema)?;
    if table.core_options().bucket() == -2 {
        let problem =
            "with postponed buckets, new rows stay invisible until Flink or Spark compacts them";
        return Err(Error::unsupported(problem).with_help("write it with Flink or Spark"));
    }
    let producer = table.options().get("changelog-producer");
    if let Some(producer) = producer
        .filter(|producer| schema.hides_new_files() && !producer.eq_ignore_ascii_case("none"))
    {
        let problem = format!(
            "its new rows must be compacted to be seen, and Lakelet would not make the changelog of `changelog-producer` = '{producer}' for that"
        );
        return Err(Error::unsupported(problem).with_help("write it with Flink or Spark"));
    }
    Ok(())
}

pub(crate) fn require_plain_metadata(schema: &Schema) -> Result<()> {
    for (key, harmless) in NEED_UPKEEP {
        let value = schema.table.options().get(key);
        if let Some(value) = value.filter(|value| !value.eq_ignore_ascii_case(harmless)) {
            return Err(Error::unsupported(format!(
                "a table with `{key}` = '{value}' cannot be written"
            )));
        }
    }
    Ok(())
}

/// These changelogs are made as new files are compacted, so a compaction without one would lose changes.
pub(super) fn of_compaction(schema: &Schema) -> Option<String> {
    let producer = schema.table.options().get("changelog-producer")?;
    let is_harmless = schema.table.primary_keys().is_empty()
        || ["none", "input"].contains(&producer.to_lowercase().as_str());
    (!is_harmless).then(|| format!("its `changelog-producer` = '{producer}' needs a changelog of each compaction, which only Flink and Spark make"))
}

/// Why the rows that a query finds are not simply those of the latest files, if so.
pub(super) fn of_row_changes(schema: &Schema) -> Option<String> {
    let table = &schema.table;
    let tracks_rows =
        options::is_on(table, "row-tracking.enabled").then_some("row-tracking.enabled");
    let mut of_reads =
        options::version_keys().chain(["scan.fallback-branch", "scan.primary-branch"]);
    let key = of_reads
        .find(|key| table.options().contains_key(*key))
        .or(tracks_rows)?;
    Some(format!(
        "the rows of a table with `{key}` cannot be changed"
    ))
}
