//! A statement as a log may show it.

use super::lexer::{Kind, Lexer};

const MAX_BYTES: usize = 1_000;

/// The start of a statement, on one line, without its comments and strings, and without anything
/// that follows a word which announces secrets.
pub fn without_values(sql: &str) -> String {
    let (mut shown, mut end) = (String::new(), 0);
    for token in Lexer::new(sql).map_while(Result::ok) {
        if token.span.start > end && !shown.is_empty() {
            shown.push(' ');
        }
        end = token.span.end;
        let text = match token.kind {
            Kind::Text => "'...'",
            _ => &sql[token.span],
        };
        let announces = |word: &&str| text.eq_ignore_ascii_case(word);
        if shown.len() + text.len() > MAX_BYTES {
            return shown + "...";
        }
        shown.push_str(text);
        if ["secret", "attach", "set"].iter().any(announces) {
            return shown + " ...";
        }
    }
    shown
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
}
