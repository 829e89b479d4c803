//! A statement and its errors, as a log may show them.

use std::sync::LazyLock;

use lakelet_core::redaction;
use regex::Regex;

use super::lexer::{Kind, Lexer, Token};

const MAX_BYTES: usize = 1_000;

/// The start of a statement, on one line, without its comments and strings, and without anything
/// that follows a word which announces secrets.
pub fn without_values(sql: &str) -> String {
    let mut shown = String::new();
    let mut end = 0;
    for token in Lexer::new(sql).map_while(Result::ok) {
        if token.span.start > end && !shown.is_empty() {
            shown.push(' ');
        }
        end = token.span.end;
        let text = match token.kind {
            Kind::Text => "'...'".into(),
            _ => redaction::text(&sql[token.span.clone()]),
        };
        if shown.len() + text.len() > MAX_BYTES {
            return shown + "...";
        }
        shown.push_str(&text);
        if announces_secrets(&token) {
            return shown + " ...";
        }
    }
    shown
}

/// An error or a notice of a statement, without what [`without_values`] hides of that statement, and
/// without any other value that it quotes, which may come from a table or a parameter.
pub fn message_without_values(message: &str, sql: &str) -> String {
    // A value may hold quotes and line breaks, so it runs to the last quote that could close it.
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)\B'(?:.*'\B|.*)|\B"(?:.*"|.*)"#).expect("the pattern is fixed")
    });
    let mut shown = QUOTED.replace_all(message, "'...'").into_owned();
    let mut is_announced = false;
    for token in Lexer::new(sql).map_while(Result::ok) {
        let is_hidden = is_announced || token.kind == Kind::Text;
        if is_hidden && token.value.contains(char::is_alphanumeric) {
            shown = without_word(shown, &token.value);
        }
        is_announced |= announces_secrets(&token);
    }
    shown
}

/// What follows may be a secret without quotes.
fn announces_secrets(token: &Token<'_>) -> bool {
    let is_word = |word: &&str| token.value.eq_ignore_ascii_case(word);
    token.kind == Kind::Word && ["secret", "attach", "set"].iter().any(is_word)
}

/// In any case, since names are lowered. Inside a longer word it stays.
fn without_word(text: String, word: &str) -> String {
    let is_of_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut shown = String::new();
    let mut end = 0;
    for (start, _) in (text.to_ascii_lowercase()).match_indices(&word.to_ascii_lowercase()) {
        let is_inside = text[..start].ends_with(is_of_word)
            || text[start + word.len()..].starts_with(is_of_word);
        if !is_inside {
            shown.extend([&text[end..start], "..."]);
            end = start + word.len();
        }
    }
    shown + &text[end..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_string_comment_or_secret_is_shown() {
        for (sql, shown) in [
            (
                "SELECT a.b -- hush\n FROM t WHERE c='hush'",
                "SELECT a.b FROM t WHERE c='...'",
            ),
            (
                "CREATE SECRET s (TYPE s3, SECRET hush)",
                "CREATE SECRET ...",
            ),
            ("set fs.s3a.secret.key=hush", "set ..."),
            ("SELECT 'hush", "SELECT"),
        ] {
            assert_eq!(without_values(sql), shown);
        }
        assert!(without_values(&"é ".repeat(5_000)).len() < 2 * MAX_BYTES);
    }

    #[test]
    fn a_message_keeps_its_words_and_loses_its_values() {
        for (message, sql, shown) in [
            (
                "cannot cast 'it's\nhush' to INT",
                "",
                "cannot cast '...' to INT",
            ),
            (
                "the table's \"hush\" is bad",
                "",
                "the table's '...' is bad",
            ),
            (
                "no tag hush in a table",
                "AS OF 'Hush', 't'",
                "no tag ... in a table",
            ),
            ("found `hush`", "CREATE SECRET s (x hush)", "found `...`"),
        ] {
            assert_eq!(message_without_values(message, sql), shown);
        }
    }
}
