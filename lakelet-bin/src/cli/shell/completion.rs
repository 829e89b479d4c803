//! What Tab offers: by the word before the cursor, and the tables that the statement names.

use std::time::Duration;

use futures::future::join_all;
use lakelet_core::Result;
use lakelet_engine::editing::{self, Class, Token};
use lakelet_engine::{Session, browse};

/// A metastore that is slower than this offers nothing.
const PATIENCE: Duration = Duration::from_secs(3);

const BEFORE_TABLE: [&str; 10] = [
    "copy",
    "desc",
    "describe",
    "extended",
    "from",
    "into",
    "join",
    "overwrite",
    "partitions",
    "table",
];

/// Where the word at the cursor starts, and what it could become.
pub(super) async fn candidates(
    session: &Session,
    entry: &str,
    cursor: usize,
) -> (usize, Vec<String>) {
    let tokens = editing::tokens(entry);
    let is_semicolon = |token: &Token| token.class == Class::Sign(';');
    let next = tokens.partition_point(|token| token.span.start < cursor);
    let semicolon = tokens[..next].iter().rposition(is_semicolon);
    let first = semicolon.map_or(0, |at| at + 1);
    let mut statements = tokens[first..].split(is_semicolon);
    let statement = statements.next().unwrap_or_default();

    let (start, before) = match tokens[first..next].split_last() {
        Some((last, before)) if last.span.end >= cursor => match last.class {
            Class::Keyword | Class::Name => (last.span.start, before),
            Class::Sign(_) => (cursor, &tokens[first..next]),
            Class::Number | Class::Text | Class::Unclosed => return (cursor, Vec::new()),
        },
        _ => (cursor, &tokens[first..next]),
    };
    let typed = &entry[start..cursor];
    let (before, qualifier) = split_qualifier(before);
    let wanted = Wanted::after(before, statement);
    let names = tokio::time::timeout(PATIENCE, names(session, wanted, &qualifier, statement)).await;

    let prefix = typed.to_lowercase();
    let matches = |word: &String| word.to_lowercase().starts_with(&prefix);
    let names = names.unwrap_or_default().into_iter().filter(matches);
    let mut found = Vec::from_iter(names.map(quoted_if_needed));
    let takes_words = wanted == Wanted::Anything && qualifier.is_empty();
    if takes_words && (!typed.is_empty() || found.is_empty()) {
        let is_lower = typed.starts_with(char::is_lowercase);
        let spelt = if is_lower {
            str::to_lowercase
        } else {
            str::to_owned
        };
        found.extend(editing::keywords().map(spelt).filter(matches));
        if !before.is_empty() && !typed.is_empty() && (is_lower || found.is_empty()) {
            found.extend(editing::functions(session).into_iter().filter(matches));
        }
    }
    found.sort();
    found.dedup();
    (start, found)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    Schema,
    Table,
    Anything,
}

impl Wanted {
    fn after(before: &[Token], statement: &[Token]) -> Self {
        let last = before.last().filter(|token| token.class == Class::Keyword);
        let verb = statement.first().map_or("", |token| &token.value);
        match (verb, last.map_or("", |token| token.value.as_str())) {
            (_, "use" | "detach" | "schema" | "catalog") | ("show", "in" | "from") => Self::Schema,
            ("select" | "with", "desc") => Self::Anything,
            (_, word) if BEFORE_TABLE.contains(&word) => Self::Table,
            _ => Self::Anything,
        }
    }
}

/// Takes `a.b.` off the end.
fn split_qualifier(mut tokens: &[Token]) -> (&[Token], Vec<String>) {
    let mut parts = Vec::new();
    while let [rest @ .., name, dot] = tokens
        && dot.class == Class::Sign('.')
    {
        parts.insert(0, name.value.clone());
        tokens = rest;
    }
    (tokens, parts)
}

async fn names(
    session: &Session,
    wanted: Wanted,
    qualifier: &[String],
    statement: &[Token],
) -> Vec<String> {
    let or_none = |names: Result<Vec<String>>| names.unwrap_or_default();
    if wanted == Wanted::Anything {
        let mut tables = tables_in(statement);
        tables.retain(|(name, alias)| name.ends_with(qualifier) || qualifier == alias.as_slice());
        let names = tables.iter().map(|(name, _)| name);
        let columns = join_all(names.map(|name| editing::columns(session, name))).await;
        return columns.into_iter().flat_map(or_none).collect();
    }
    let mut names = Vec::new();
    let catalog = match qualifier {
        [] => {
            names = browse::catalogs(session);
            session.current_schema().0
        }
        [catalog] => Some(catalog.clone()),
        _ => None,
    };
    if let Some(catalog) = catalog {
        names.extend(or_none(browse::schemas(session, &catalog).await));
    }
    if wanted == Wanted::Table {
        names.extend(or_none(editing::tables(session, qualifier).await));
    }
    names
}

/// What may be the names of tables, each with its alias.
fn tables_in(statement: &[Token]) -> Vec<(Vec<String>, Option<String>)> {
    let mut tables = Vec::new();
    let mut is_in_from = false;
    for (at, token) in statement.iter().enumerate() {
        let starts_table = match token.class {
            Class::Keyword if token.value != "as" => {
                is_in_from = BEFORE_TABLE.contains(&token.value.as_str());
                is_in_from
            }
            class => is_in_from && class == Class::Sign(','),
        };
        let mut rest = &statement[at + 1..];
        let mut name = Vec::new();
        while starts_table
            && let [part, after @ ..] = rest
            && matches!(part.class, Class::Name | Class::Keyword)
        {
            name.push(part.value.clone());
            match after {
                [dot, more @ ..] if dot.class == Class::Sign('.') => rest = more,
                _ => {
                    let alias = after.iter().find(|token| token.value != "as");
                    let alias = alias.filter(|token| token.class == Class::Name);
                    tables.push((name, alias.map(|token| token.value.clone())));
                    break;
                }
            }
        }
    }
    tables
}

fn quoted_if_needed(name: String) -> String {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && !editing::is_keyword(&name);
    if is_plain {
        return name;
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(all(test, feature = "local", feature = "hive"))]
mod tests {
    use lakelet_engine::{Config, Engine};

    use super::*;

    #[tokio::test]
    async fn the_place_in_the_statement_decides_what_is_offered() {
        let home = tempfile::tempdir().unwrap();
        let config = Config::builder().data_dir(home.path()).build().unwrap();
        let session = Engine::new(config).unwrap().session().unwrap();
        for sql in [
            "CREATE SCHEMA sales",
            "CREATE TABLE sales.orders (amount INT, `ship to` STRING)",
            "CREATE TABLE staff (Amity INT)",
        ] {
            session.execute(sql).await.unwrap();
        }
        for (entry, expected) in [
            ("SEL|", "SELECT"),
            ("SELECT 1; sel|", "select"),
            ("SELECT array_len|", "array_length"),
            ("SELECT * FROM s|", "sales staff"),
            ("SELECT * FROM lo|", "local"),
            ("SELECT * FROM local.|", "default sales"),
            ("SELECT * FROM local.sales.O|", "orders"),
            ("USE s|", "sales"),
            ("SELECT am| FROM staff, sales.orders", "Amity amount"),
            (
                "SELECT o.| FROM sales.orders AS o JOIN staff",
                "\"ship to\" amount",
            ),
            ("SELECT * FROM sales.orders, staff WHERE staff.|", "Amity"),
            ("SELECT am|; SELECT * FROM staff", ""),
            ("SELECT 'sel|", ""),
            ("SELECT * FROM nowhere.|", ""),
        ] {
            let cursor = entry.find('|').unwrap();
            let (_, found) = candidates(&session, &entry.replace('|', ""), cursor).await;
            assert_eq!(found.join(" "), expected, "{entry}");
        }
    }
}
