//! The tokens of SQL that is still being typed, and the names that could come next.

use std::ops::Range;

use lakelet_core::Result;

use crate::session::Session;
use crate::sql::{Kind, Lexer, columns_of};
pub use crate::sql::{is_keyword, keywords, starts_with_setting};

/// What a token looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Class {
    Keyword,
    Name,
    Number,
    Text,
    Sign(char),
    /// A string, a quoted name or a comment, up to the end.
    Unclosed,
}

/// Between two tokens there are only blanks and comments.
#[derive(Clone, Debug)]
pub struct Token {
    /// What it looks like.
    pub class: Class,
    /// Without quotes, and in lower case.
    pub value: String,
    /// Its bytes.
    pub span: Range<usize>,
}

/// As the engine will see them.
pub fn tokens(sql: &str) -> Vec<Token> {
    let mut lexer = Lexer::new(sql);
    let mut tokens = Vec::new();
    while let Some(token) = lexer.next() {
        let Ok(token) = token else {
            tokens.push(Token {
                class: Class::Unclosed,
                value: String::new(),
                span: lexer.token_start()..sql.len(),
            });
            break;
        };
        let class = match token.kind {
            Kind::Word if is_keyword(&token.value) => Class::Keyword,
            Kind::Word if token.value.starts_with(|c: char| c.is_ascii_digit()) => Class::Number,
            Kind::Word | Kind::QuotedName => Class::Name,
            Kind::Text => Class::Text,
            Kind::Sign(sign) => Class::Sign(sign),
        };
        tokens.push(Token {
            class,
            value: token.value.to_lowercase(),
            span: token.span,
        });
    }
    tokens
}

/// The names of all functions.
pub fn functions(session: &Session) -> Vec<String> {
    let state = session.scope().datafusion;
    let names = (state.scalar_functions().keys())
        .chain(state.aggregate_functions().keys())
        .chain(state.window_functions().keys());
    names.cloned().collect()
}

/// The tables of `[[catalog.]schema]`.
pub async fn tables(session: &Session, schema: &[String]) -> Result<Vec<String>> {
    session.scope().schema(schema)?.table_names().await
}

/// The columns of `[[catalog.]schema.]table`, and none if it does not exist.
pub async fn columns(session: &Session, table: &[String]) -> Result<Vec<String>> {
    let scope = session.scope();
    let table = scope.table(table)?;
    let Some(record) = table.find().await? else {
        return Ok(Vec::new());
    };
    let schema = columns_of(&table, record, &scope).await?;
    let names = schema.fields().iter().map(|field| field.name().clone());
    Ok(names.collect())
}
