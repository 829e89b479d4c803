//! Tells which statements must stay out of the history, and must not be quoted under an error.

use lakelet_core::redaction;
use lakelet_engine::editing::starts_with_setting;
use lakelet_engine::split_statements;

/// Goes by words and not by the grammar, since a mistyped CREATE SECRET holds a secret too.
pub(super) fn may_hold_secret(entry: &str) -> bool {
    let entry = entry.to_lowercase();
    if redaction::text(&entry) != entry || sets_foreign_key(&entry) {
        return true;
    }
    // Columns have such names too. A forgotten semicolon can hide a statement inside a query.
    let is_one_query = ["select", "with", "explain", "describe", "show"]
        .iter()
        .any(|start| entry.trim_start().starts_with(start))
        && split_statements(&entry).complete.len() == 1
        && !entry.contains("create")
        && !entry.contains("attach");
    let mut names = entry.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
    !is_one_query && names.any(|name| name.contains("key_id") || redaction::is_secret_name(name))
}

/// Scripts for Spark and Hive give their keys with SET, under more names than any list could hold.
fn sets_foreign_key(entry: &str) -> bool {
    entry.match_indices("set").any(|(start, word)| {
        let before = entry[..start].trim_end_matches([' ', '\t']);
        let after = &entry[start + word.len()..];
        let starts_statement = before.is_empty() || before.ends_with([';', '\n', '\r', '-', '/']);
        let is_ours = starts_with_setting(after) || after.trim_start().starts_with("tblproperties");
        starts_statement && after.starts_with(char::is_whitespace) && !is_ours
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_in_mistyped_statements_too() {
        for entry in [
            "CREATE SECRET s (TYPE s3, KEY_ID 'a', SECRET 'b');",
            "craete or replace\nSecret s (TYPE s3, SECRTE 'b');",
            "SELECT 1; /* now */ CREATE SECRET s (SECRET 'b');",
            "SELECT 1\nCREATE SECRET s (SECRET 'b');",
            "SELECT 1; -- CREATE SECRET s (SECRET 'b')",
            "ATTACH '' AS aws (TYPE glue, SESSION_TOKEN 'b');",
            "ATTACH 'thrift://ana:hu/sh@host:9083' AS h (TYPE hms);",
            "SET fs.azure.account.key.a.dfs.core.windows.net = 'b';",
            "SELECT 1\nset vendor.login=b;",
            "SELECT * FROM 'https://host/t?sv=1&sig=b';",
            "CREATE TABLE t (a INT) TBLPROPERTIES ('fs.oss.accessKeyId' = 'b');",
        ] {
            assert!(may_hold_secret(entry), "{entry}");
        }
        for entry in [
            "ATTACH 'thrift://host:9083' AS h (TYPE hms);",
            "SELECT token FROM words WHERE mail = 'a@b';",
            "SET TIME ZONE 'UTC'; SET lakelet.scan.pruning = false;",
            "COPY t TO 'abfs://container@account/t.csv';",
        ] {
            assert!(!may_hold_secret(entry), "{entry}");
        }
    }
}
