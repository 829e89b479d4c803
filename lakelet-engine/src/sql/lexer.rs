//! Cuts SQL into tokens, and scripts into statements.
//!
//! sqlparser's tokenizer cannot serve here: a backslash escapes a quote only inside Hive's ROW FORMAT,
//! SERDEPROPERTIES and TBLPROPERTIES clauses, so even the end of a statement depends on its clauses.

use std::borrow::Cow;
use std::ops::Range;

use lakelet_core::{Error, Result};
use lakelet_dialects::foreign::Dialect;
use lakelet_dialects::grammar::hive_escape;

use super::set::dialect_set_by;

/// A script, cut at its semicolons.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statements<'a> {
    /// The statements that a semicolon ends, without it. Empty ones are left out.
    pub complete: Vec<&'a str>,
    /// The text after the last of them; empty if that is only blanks and comments.
    pub rest: &'a str,
}

/// Cuts a script at the semicolons that are not inside a string, a quoted name or a comment.
pub fn split_statements(script: &str) -> Statements<'_> {
    split_in(script, None)
}

/// Where a string ends depends on the dialect, which the script itself may set.
pub(crate) fn split_in(script: &str, dialect: Option<Dialect>) -> Statements<'_> {
    let mut lexer = Lexer::in_dialect(script, dialect);
    let mut complete = Vec::new();
    let mut start = None;
    while let Some(token) = lexer.next() {
        match token {
            Ok(token) if token.kind == Kind::Sign(';') => {
                let statement = start.take().map(|start| &script[start..token.span.start]);
                lexer.dialect = statement.and_then(dialect_set_by).unwrap_or(lexer.dialect);
                complete.extend(statement);
            }
            _ => start = start.or(Some(lexer.token_start)),
        }
    }
    Statements {
        complete,
        rest: start.map_or("", |start| &script[start..]),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A keyword, a bare name or digits.
    Word,
    QuotedName,
    Text,
    Sign(char),
}

#[derive(Clone, Debug)]
pub(crate) struct Token<'a> {
    pub(crate) kind: Kind,
    /// Without quotes or escapes.
    pub(crate) value: Cow<'a, str>,
    pub(crate) span: Range<usize>,
}

pub(crate) struct Lexer<'a> {
    sql: &'a str,
    position: usize,
    token_start: usize,
    clause: Clause,
    dialect: Option<Dialect>,
}

impl<'a> Lexer<'a> {
    pub(crate) fn new(sql: &'a str) -> Self {
        Self::in_dialect(sql, None)
    }

    pub(crate) fn in_dialect(sql: &'a str, dialect: Option<Dialect>) -> Self {
        Self {
            dialect,
            sql,
            position: 0,
            token_start: 0,
            clause: Clause::default(),
        }
    }

    /// Where the latest token began, even if it did not end.
    pub(crate) fn token_start(&self) -> usize {
        self.token_start
    }

    fn rest(&self) -> &'a str {
        &self.sql[self.position..]
    }

    fn token(&mut self) -> Result<Option<Token<'a>>> {
        self.skip_blanks()?;
        let rest = self.rest();
        let Some(first) = rest.chars().next() else {
            return Ok(None);
        };
        let escapes = self.clause.hive_escapes
            || matches!(self.dialect, Some(Dialect::Hive | Dialect::Spark));
        let (kind, value) = match first {
            '\'' => (Kind::Text, self.quoted('\'', escapes)?),
            '"' if escapes => (Kind::Text, self.quoted('"', true)?),
            '"' | '`' => (Kind::QuotedName, self.quoted(first, false)?),
            'e' | 'E' if rest[1..].starts_with('\'') => {
                self.position += 1;
                (Kind::Text, self.quoted('\'', true)?)
            }
            '$' if rest.starts_with("$$") => {
                let length = rest[2..].find("$$").ok_or_else(|| unclosed("a string"))?;
                self.position += length + 4;
                (Kind::Text, rest[2..2 + length].into())
            }
            _ => {
                let ends_word = |c: char| !c.is_alphanumeric() && !"_$".contains(c);
                let word = rest.find(ends_word).unwrap_or(rest.len());
                let (kind, length) = if word > 0 {
                    (Kind::Word, word)
                } else {
                    (Kind::Sign(first), first.len_utf8())
                };
                self.position += length;
                (kind, rest[..length].into())
            }
        };
        let token = Token {
            kind,
            value,
            span: self.token_start..self.position,
        };
        self.clause.advance(&token);
        Ok(Some(token))
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}';
            let rest = self.rest().trim_start_matches(is_blank);
            self.position = self.sql.len() - rest.len();
            self.token_start = self.position;
            self.position += match rest.as_bytes() {
                [b'-', b'-', ..] => rest.find(['\n', '\r']).unwrap_or(rest.len()),
                [b'/', b'*', ..] => {
                    block_comment_length(rest).ok_or_else(|| unclosed("a comment"))?
                }
                _ => return Ok(()),
            };
        }
    }

    fn quoted(&mut self, quote: char, escapes: bool) -> Result<Cow<'a, str>> {
        let mut characters = self.rest()[1..].chars();
        let mut value = String::new();
        while let Some(character) = characters.next() {
            if character == '\\' && escapes {
                let (meaning, length) = hive_escape(characters.as_str());
                value.push(meaning);
                characters = characters.as_str()[length..].chars();
            } else if character != quote {
                value.push(character);
            } else if characters.as_str().starts_with(quote) {
                value.extend(characters.next());
            } else {
                self.position = self.sql.len() - characters.as_str().len();
                return Ok(value.into());
            }
        }
        Err(unclosed(match quote {
            '\'' => "a string",
            _ => "a quoted name",
        }))
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Result<Token<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.token()
            .map_err(|error| error.at(self.token_start))
            .inspect_err(|_| self.position = self.sql.len())
            .transpose()
    }
}

fn unclosed(what: &str) -> Error {
    Error::syntax(format!("syntax error: {what} is not closed"))
}

/// Comments nest.
fn block_comment_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    let mut position = 0;
    loop {
        match text.as_bytes().get(position..position + 2)? {
            b"/*" => depth += 1,
            b"*/" if depth == 1 => return Some(position + 2),
            b"*/" => depth -= 1,
            _ => {
                position += 1;
                continue;
            }
        }
        position += 2;
    }
}

/// Follows a statement just far enough to know where Hive's escapes apply.
#[derive(Default)]
struct Clause {
    is_ddl: Option<bool>,
    depth: usize,
    after_row: bool,
    /// Whether an AS that comes next is part of a clause, rather than the start of a query.
    expects_as: bool,
    hive_escapes: bool,
}

impl Clause {
    fn advance(&mut self, token: &Token<'_>) {
        let spells = |word: &&str| token.value.eq_ignore_ascii_case(word);
        let is = |words: &[&str]| token.kind == Kind::Word && words.iter().any(spells);
        if token.kind == Kind::Sign(';') {
            *self = Self::default();
            return;
        }
        if !*self.is_ddl.get_or_insert_with(|| is(&["create", "alter"])) {
            return;
        }
        match token.kind {
            Kind::Sign('(') => self.depth += 1,
            Kind::Sign(')') => {
                self.depth = self.depth.saturating_sub(1);
                self.hive_escapes = false;
            }
            _ if self.depth > 0 => {}
            _ if is(&["serdeproperties", "tblproperties"]) => self.hive_escapes = true,
            _ if self.after_row && is(&["format"]) => self.hive_escapes = true,
            _ if is(&["stored", "location", "comment", "partitioned", "with"]) => {
                self.hive_escapes = false
            }
            _ if is(&["as"]) && !self.expects_as => {
                self.is_ddl = Some(false);
                self.hive_escapes = false;
            }
            _ => {}
        }
        self.after_row = is(&["row"]);
        self.expects_as = is(&["stored", "defined"]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn backslashes_escape_only_in_hive_clauses() {
        let script = r"SELECT 'a\'; CREATE TABLE t (a INT) TBLPROPERTIES ('k'='\';\001\t') LOCATION 'b\'; -- end;";
        let Statements { complete, rest } = split_statements(script);
        assert_eq!((complete.len(), rest), (2, ""));
        let texts = Lexer::new(complete[1])
            .map(Result::unwrap)
            .filter(|token| token.kind == Kind::Text);
        assert_eq!(
            texts.map(|token| token.value).collect::<Vec<_>>(),
            ["k", "';\u{1}\t", "b\\"]
        );
    }

    #[test]
    fn what_is_not_closed_is_not_complete() {
        for script in ["SELECT ';", "/* ; /* */ ;", "SELECT `;", "SELECT $$;"] {
            assert_eq!(
                split_statements(script),
                Statements {
                    complete: Vec::new(),
                    rest: script
                }
            );
        }
    }

    proptest! {
        #[test]
        fn no_string_ends_a_statement(texts in prop::collection::vec("[;'\"`\\\\*/$é\n-]{0,8}", 0..4)) {
            let statements: Vec<_> = texts.iter().map(|text| format!("SELECT '{}'", text.replace('\'', "''"))).collect();
            let script: String = statements.iter().map(|statement| format!("{statement}; /* ; */")).collect();
            prop_assert_eq!(split_statements(&script).complete, statements);
        }
    }
}
