//! Tells which statements must stay out of the history, and must not be quoted under an error.

use lakelet_core::split_statements;

/// Goes by words and not by the grammar, since a mistyped CREATE SECRET holds a secret too.
pub(super) fn may_hold_secret(entry: &str) -> bool {
    const WORDS: [&str; 5] = ["secret", "password", "token", "key_id", "access_key"];
    let entry = entry.to_lowercase();
    let has_password_in_uri = entry.split("://").skip(1).any(|rest| {
        let address = rest.split('\'').next().unwrap_or_default();
        address
            .split_once('@')
            .is_some_and(|(user, _)| user.contains(':'))
    });
    // Columns have such names too. A forgotten semicolon can hide a statement inside a query.
    let is_one_query = ["select", "with", "explain", "describe", "show"]
        .iter()
        .any(|start| entry.trim_start().starts_with(start))
        && split_statements(&entry).complete.len() == 1
        && !entry.contains("create")
        && !entry.contains("attach");
    has_password_in_uri || (!is_one_query && WORDS.iter().any(|word| entry.contains(word)))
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
        ] {
            assert!(may_hold_secret(entry), "{entry}");
        }
        for entry in [
            "ATTACH 'thrift://host:9083' AS h (TYPE hms);",
            "SELECT token FROM words WHERE mail = 'a@b';",
            "COPY t TO 'abfs://container@account/t.csv';",
        ] {
            assert!(!may_hold_secret(entry), "{entry}");
        }
    }
}
