//! The steps that the parsers of Lakelet's own statements are made of.

use lakelet_core::{Error, Result};
use lakelet_dialects::foreign::Dialect;

use super::lexer::{Kind, Lexer, Token};

/// A position among the tokens of one statement.
pub(super) struct Cursor<'a> {
    sql: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
    quotes_tokens: bool,
    /// That of the queries and expressions in it.
    pub(super) dialect: Option<Dialect>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(sql: &'a str) -> Result<Self> {
        Self::in_dialect(sql, None)
    }

    pub(super) fn in_dialect(sql: &'a str, dialect: Option<Dialect>) -> Result<Self> {
        Ok(Self {
            sql,
            dialect,
            tokens: Lexer::in_dialect(sql, dialect).collect::<Result<_>>()?,
            next: 0,
            quotes_tokens: true,
        })
    }

    /// For statements that hold keys, of which a misplaced quote makes bare words.
    pub(super) fn keep_tokens_out_of_errors(&mut self) {
        self.quotes_tokens = false;
    }

    /// The bare word so many tokens ahead, in lower case; empty if something else is there.
    pub(super) fn word_at(&self, ahead: usize) -> String {
        match self.tokens.get(self.next + ahead) {
            Some(token) if token.kind == Kind::Word => token.value.to_lowercase(),
            _ => String::new(),
        }
    }

    pub(super) fn kind_at(&self, ahead: usize) -> Option<Kind> {
        self.tokens.get(self.next + ahead).map(|token| token.kind)
    }

    pub(super) fn at_end(&self) -> bool {
        self.next == self.tokens.len()
    }

    /// Steps over these keywords, such as `"if not exists"`, if all of them come next.
    pub(super) fn take(&mut self, keywords: &str) -> bool {
        let found = self.has_at(0, keywords);
        if found {
            self.next += keywords.split(' ').count();
        }
        found
    }

    pub(super) fn take_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|keywords| self.take(keywords))
    }

    pub(super) fn expect(&mut self, keywords: &str) -> Result<()> {
        if self.take(keywords) {
            return Ok(());
        }
        Err(self.expected(&keywords.to_uppercase()))
    }

    pub(super) fn take_sign(&mut self, sign: char) -> bool {
        self.take_value(&[Kind::Sign(sign)]).is_some()
    }

    pub(super) fn expect_sign(&mut self, sign: char) -> Result<()> {
        if self.take_sign(sign) {
            return Ok(());
        }
        Err(self.expected(&format!("`{sign}`")))
    }

    pub(super) fn expect_end(&self) -> Result<()> {
        if self.at_end() {
            return Ok(());
        }
        Err(self.expected("the end of the statement"))
    }

    /// A name, in the case that it was typed in.
    pub(super) fn name(&mut self) -> Result<String> {
        match self.take_value(&[Kind::Word, Kind::QuotedName]) {
            None => Err(self.expected("a name")),
            Some(name) if name.is_empty() => Err(Error::syntax("syntax error: a name is empty")),
            Some(name) => Ok(name),
        }
    }

    /// The parts of a name such as `a.b.c`, in lower case.
    pub(super) fn dotted_name(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![self.name()?.to_lowercase()];
        while self.take_sign('.') {
            parts.push(self.name()?.to_lowercase());
        }
        Ok(parts)
    }

    pub(super) fn text(&mut self) -> Result<String> {
        self.take_value(&[Kind::Text])
            .ok_or_else(|| self.expected("a string in single quotes"))
    }

    /// The string after a keyword, if the keyword comes next.
    pub(super) fn text_after(&mut self, keywords: &str) -> Result<Option<String>> {
        self.take(keywords).then(|| self.text()).transpose()
    }

    /// The key or the value of an option: a string, or a number or name that may hold dots and hyphens.
    pub(super) fn option_word(&mut self) -> Result<String> {
        if let Some(quoted) = self.take_value(&[Kind::Text, Kind::QuotedName]) {
            return Ok(quoted);
        }
        let mut word = String::new();
        while let Some(part) = self.take_value(&[Kind::Word, Kind::Sign('.'), Kind::Sign('-')]) {
            word.push_str(&part);
            let end = self.tokens[self.next - 1].span.end;
            let following = self.tokens.get(self.next);
            if following.is_some_and(|token| token.span.start > end) {
                break;
            }
        }
        if word.is_empty() {
            return Err(self.expected("a name or a value"));
        }
        Ok(word)
    }

    /// `(item, item, ...)`.
    pub(super) fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.list_between('(', ')', item)
    }

    /// A list whose brackets may be left out.
    pub(super) fn one_or_more<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.kind_at(0) == Some(Kind::Sign('(')) {
            return self.list(item);
        }
        let mut items = vec![item(self)?];
        while self.take_sign(',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn list_between<T>(
        &mut self,
        open: char,
        close: char,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect_sign(open)?;
        let mut items = vec![item(self)?];
        while !self.take_sign(close) {
            if !self.take_sign(',') {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// The rest of the statement as it was typed, without comments at its ends.
    pub(super) fn take_rest(&mut self) -> String {
        let mut text = String::new();
        let mut end = None;
        for Token { span, .. } in &self.tokens[self.next..] {
            // To sqlparser, a comment would run on past a line that ends in CR alone.
            let blanks = &self.sql[end.unwrap_or(span.start)..span.start];
            text.push_str(&blanks.replace('\r', "\n"));
            text.push_str(&self.sql[span.clone()]);
            end = Some(span.end);
        }
        self.next = self.tokens.len();
        text
    }

    /// Hands the rest of the statement to another parser.
    pub(super) fn parse_rest<T>(&mut self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let first = self.tokens.get(self.next);
        let start = first.map_or(0, |token| token.span.start);
        parse(&self.take_rest()).map_err(|error| error.shifted(start as isize))
    }

    /// The same, for a parser that needs the dialect.
    pub(super) fn parse_rest_in_dialect<T>(
        &mut self,
        parse: impl FnOnce(&str, Option<Dialect>) -> Result<T>,
    ) -> Result<T> {
        let dialect = self.dialect;
        self.parse_rest(|rest| parse(rest, dialect))
    }

    /// The same, for the part before any of these keywords.
    pub(super) fn parse_until<T>(
        &mut self,
        ends: &[&str],
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let left = self.tokens.len() - self.next;
        let length =
            (0..left).find(|ahead| ends.iter().any(|keywords| self.has_at(*ahead, keywords)));
        let later = self.tokens.split_off(self.next + length.unwrap_or(left));
        let parsed = self.parse_rest(parse);
        self.tokens.extend(later);
        parsed
    }

    fn has_at(&self, ahead: usize, keywords: &str) -> bool {
        (ahead..)
            .zip(keywords.split(' '))
            .all(|(at, keyword)| self.word_at(at) == keyword)
    }

    /// Never quotes a string, which may be a secret.
    pub(super) fn expected(&self, what: &str) -> Error {
        let Some(token) = self.tokens.get(self.next) else {
            let message = format!("syntax error: expected {what}, found the end of the statement");
            return Error::syntax(message).at(self.tokens.last().map_or(0, |token| token.span.end));
        };
        let found = match token.kind {
            Kind::Text => "a string".into(),
            _ if self.quotes_tokens => format!("`{:.60}`", token.value),
            _ => "something else".into(),
        };
        Error::syntax(format!("syntax error: expected {what}, found {found}")).at(token.span.start)
    }

    fn take_value(&mut self, kinds: &[Kind]) -> Option<String> {
        let token = self.tokens.get(self.next);
        let token = token.filter(|token| kinds.contains(&token.kind))?;
        self.next += 1;
        Some(token.value.to_string())
    }
}
