//! Prints the statement that would bring a table back after DROP TABLE.
//!
//! An external table's files would still be there, so it is registered again. Any other is made anew.
//! Secrets in its properties and locations are masked.

use lakelet_core::format::{Claim, TableDefinition};
use lakelet_core::metastore::OWNED_FOLDER;
use lakelet_core::metastore::{
    CREATION_ID, Column, NOT_NULL, Properties, TableRecord, remove_statistics,
};
use lakelet_core::redaction;
use lakelet_dialects::view::{given_names, query_text};

use super::create::checked_key;
use crate::catalog::TableName;
use crate::folders::ownership;
use crate::scope::Scope;

/// Properties that a metastore or the statement itself sets.
const IMPLIED: [&str; 5] = [
    "EXTERNAL",
    "transient_lastDdlTime",
    CREATION_ID,
    NOT_NULL,
    OWNED_FOLDER,
];

pub(super) async fn statement(table: &TableName, mut record: TableRecord, scope: &Scope) -> String {
    let full_name = [&table.schema.catalog.name, &table.schema.name, &table.name]
        .map(|part| quoted(part))
        .join(".");
    if record.kind.is_view() {
        let query = query_text(&record).unwrap_or_default();
        let names = given_names(&record)
            .map(|names| format!(" ({})", Vec::from_iter(names.map(quoted)).join(", ")));
        return format!(
            "CREATE VIEW {full_name}{} AS\n{query}",
            names.unwrap_or_default()
        );
    }
    let self_describing = scope.plugins().format_of(&record).ok().filter(|plugin| {
        plugin.format.claim(&record) != Some(Claim::FileLayout)
            && !plugin.format.registration_options(&record).is_empty()
    });
    let mut is_new =
        ownership::owned_folder(&record, scope).is_some() || table.metastore().keeper().is_some();
    let clauses = match self_describing {
        Some(plugin) => {
            let format = ("format".to_owned(), plugin.name().to_owned());
            let mut definition = None;
            if is_new {
                definition = definition_of(table, record.clone(), scope).await;
            }
            is_new = definition.is_some();
            match definition {
                Some(definition) => new_table_clauses(definition, format),
                None => {
                    let options = plugin.format.registration_options(&record).into_iter();
                    let options = options.map(|(key, value)| (key.to_owned(), value));
                    vec![with(format, options)]
                }
            }
        }
        None => {
            if is_new {
                record.storage.location = None;
                record.storage.serde_parameters.remove("path");
            }
            hive_clauses(&record)
        }
    };
    let external = if is_new { "" } else { " EXTERNAL" };
    format!("CREATE{external} TABLE {full_name} {}", clauses.join("\n"))
}

/// A table that is damaged, or that CREATE TABLE cannot describe, still has a registration to show.
async fn definition_of(
    table: &TableName,
    record: TableRecord,
    scope: &Scope,
) -> Option<TableDefinition> {
    let opened = table.open_record(record, scope).await.ok()?;
    opened.definition().await.ok()
}

fn new_table_clauses(table: TableDefinition, format: (String, String)) -> Vec<String> {
    let key = Vec::from_iter(table.primary_key.iter().map(|column| quoted(column)));
    let key = (!key.is_empty()).then(|| format!("PRIMARY KEY ({})", key.join(", ")));
    let columns = table.columns.iter();
    let listed = columns.map(|listed| column(listed, &table.not_null));
    let partitioning = Vec::from_iter(table.partitioning.into_iter().map(|mut item| {
        item.column = quoted(&item.column);
        item.to_string()
    }));
    let is_for_with =
        |(key, _): &(String, String)| checked_key(key.clone()).is_ok_and(|checked| checked == *key);
    let (options, others): (Properties, Properties) =
        table.properties.into_iter().partition(is_for_with);
    let clauses = [
        Some(block(listed.chain(key))),
        (!partitioning.is_empty()).then(|| format!("PARTITIONED BY ({})", partitioning.join(", "))),
        Some(with(format, options)),
        properties("TBLPROPERTIES", &others),
    ];
    clauses.into_iter().flatten().collect()
}

fn with(format: (String, String), options: impl IntoIterator<Item = (String, String)>) -> String {
    let pair = |(key, value): (String, String)| {
        let value = text(&redaction::property(&key, &value));
        let is_bare = key.chars().all(|c| c.is_ascii_lowercase() || c == '_') && !key.is_empty();
        format!("{} = {value}", if is_bare { key } else { text(&key) })
    };
    let pairs = [format].into_iter().chain(options).map(pair);
    format!("WITH {}", block(pairs))
}

fn hive_clauses(record: &TableRecord) -> Vec<String> {
    let storage = &record.storage;
    let mut parameters = record.parameters.clone();
    parameters.retain(|key, _| !IMPLIED.contains(&key.as_str()));
    remove_statistics(&mut parameters);
    let not_null = record.not_null_columns();
    let columns = |keywords: &str, columns: &[Column]| {
        let listed = block(columns.iter().map(|listed| column(listed, &not_null)));
        (!columns.is_empty()).then(|| format!("{keywords}{listed}"))
    };
    let buckets = storage.bucket_count.map(|count| {
        let names = Vec::from_iter(storage.bucket_columns.iter().map(|column| quoted(column)));
        format!("CLUSTERED BY ({}) INTO {count} BUCKETS", names.join(", "))
    });
    let serde = storage.serde.as_deref().map(hive_text);
    let input = storage.input_format.as_deref().map(text);
    let formats = input.zip(storage.output_format.as_deref().map(text));
    let location = storage.location.as_deref().map(redaction::text);
    let clauses = [
        columns("", &storage.columns),
        columns("PARTITIONED BY ", &record.partition_keys),
        buckets,
        serde.map(|serde| format!("ROW FORMAT SERDE {serde}")),
        properties("WITH SERDEPROPERTIES", &storage.serde_parameters)
            .filter(|_| storage.serde.is_some()),
        formats.map(|(input, output)| {
            format!("STORED AS INPUTFORMAT {input}\n  OUTPUTFORMAT {output}")
        }),
        location.map(|location| format!("LOCATION {}", text(&location))),
        properties("TBLPROPERTIES", &parameters),
    ];
    clauses.into_iter().flatten().collect()
}

fn column(column: &Column, not_null: &[String]) -> String {
    let mut printed = format!("{} {}", quoted(&column.name), column.hive_type);
    if (not_null.iter()).any(|name| name.to_lowercase() == column.name.to_lowercase()) {
        printed.push_str(" NOT NULL");
    }
    if let Some(comment) = &column.comment {
        printed.push_str(&format!(" COMMENT {}", text(&redaction::text(comment))));
    }
    printed
}

fn properties(keywords: &str, properties: &Properties) -> Option<String> {
    let pairs = properties.iter().map(|(key, value)| {
        let value = redaction::property(key, value);
        format!("{} = {}", hive_text(key), hive_text(&value))
    });
    (!properties.is_empty()).then(|| format!("{keywords} {}", block(pairs)))
}

fn block(items: impl Iterator<Item = String>) -> String {
    format!("(\n  {}\n)", items.collect::<Vec<_>>().join(",\n  "))
}

pub(super) fn quoted(name: &str) -> String {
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
