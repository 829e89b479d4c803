//! Prints a record as the statement that would register it.

use super::query_text;
use crate::catalog::TableName;
use crate::format::{Claim, detect};
use crate::metastore::{Column, Properties, TableRecord};

/// Properties that a metastore or the statement itself sets.
const IMPLIED: [&str; 4] = ["EXTERNAL", "transient_lastDdlTime", "numFiles", "totalSize"];

pub(super) fn statement(table: &TableName, record: &TableRecord) -> String {
    let full_name = [&table.schema.catalog.name, &table.schema.name, &table.name]
        .map(|part| name(part))
        .join(".");
    if record.kind.is_view() {
        let query = query_text(record).unwrap_or_default();
        return format!("CREATE VIEW {full_name} AS\n{query}");
    }
    let self_describing = detect::of_record(record).ok().filter(|plugin| {
        plugin.format.claim(record) != Some(Claim::FileLayout)
            && !plugin.format.registration_options(record).is_empty()
    });
    let clauses = match self_describing {
        Some(plugin) => {
            let options = [("format", plugin.name().to_owned())]
                .into_iter()
                .chain(plugin.format.registration_options(record));
            vec![format!(
                "WITH {}",
                block(options.map(|(key, value)| format!("{key} = {}", text(&value))))
            )]
        }
        None => hive_clauses(record),
    };
    format!("CREATE EXTERNAL TABLE {full_name} {}", clauses.join("\n"))
}

fn hive_clauses(record: &TableRecord) -> Vec<String> {
    let storage = &record.storage;
    let mut parameters = record.parameters.clone();
    parameters.retain(|key, _| !IMPLIED.contains(&key.as_str()));
    let clauses = [
        columns("", &storage.columns),
        columns("PARTITIONED BY ", &record.partition_keys),
        storage.bucket_count.map(|count| {
            let names: Vec<_> = storage
                .bucket_columns
                .iter()
                .map(|column| name(column))
                .collect();
            format!("CLUSTERED BY ({}) INTO {count} BUCKETS", names.join(", "))
        }),
        storage
            .serde
            .as_ref()
            .map(|serde| format!("ROW FORMAT SERDE {}", hive_text(serde))),
        properties("WITH SERDEPROPERTIES", &storage.serde_parameters)
            .filter(|_| storage.serde.is_some()),
        (storage
            .input_format
            .as_ref()
            .zip(storage.output_format.as_ref()))
        .map(|(input, output)| {
            format!(
                "STORED AS INPUTFORMAT {}\n  OUTPUTFORMAT {}",
                text(input),
                text(output)
            )
        }),
        storage
            .location
            .as_ref()
            .map(|location| format!("LOCATION {}", text(location))),
        properties("TBLPROPERTIES", &parameters),
    ];
    clauses.into_iter().flatten().collect()
}

fn columns(keywords: &str, columns: &[Column]) -> Option<String> {
    let column = |column: &Column| {
        let comment = column
            .comment
            .as_ref()
            .map(|comment| format!(" COMMENT {}", text(comment)));
        format!(
            "{} {}{}",
            name(&column.name),
            column.hive_type,
            comment.unwrap_or_default()
        )
    };
    (!columns.is_empty()).then(|| format!("{keywords}{}", block(columns.iter().map(column))))
}

fn properties(keywords: &str, properties: &Properties) -> Option<String> {
    let pairs = properties
        .iter()
        .map(|(key, value)| format!("{} = {}", hive_text(key), hive_text(value)));
    (!properties.is_empty()).then(|| format!("{keywords} {}", block(pairs)))
}

fn block(items: impl Iterator<Item = String>) -> String {
    format!("(\n  {}\n)", items.collect::<Vec<_>>().join(",\n  "))
}

fn name(name: &str) -> String {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain {
        name.to_owned()
    } else {
        format!("`{}`", name.replace('`', "``"))
    }
}

fn text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A string inside the clauses where backslashes escape.
fn hive_text(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '\\' | '\'' => format!("\\{character}"),
        _ if character.is_ascii_control() => format!("\\{:03o}", character as u32),
        _ => character.to_string(),
    });
    format!("'{}'", escaped.collect::<String>())
}
