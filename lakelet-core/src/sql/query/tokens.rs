//! Readies a query's tokens for DataFusion's parser.
//!
//! DataFusion cannot ignore the case of names and yet keep it. So every name is put in lower case
//! here, quoted or not, and `names` restores the spelling of the result's columns. Nor does it honour
//! AS OF, so each such clause is cut out, and its table given a name that stands for that version.

use std::collections::HashMap;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::check_length;
use crate::{Error, Result};

/// More tokens than the expression of any AS OF clause has.
const AS_OF_LOOKAHEAD: usize = 256;

/// What was taken from a query's tokens.
#[derive(Debug, Default)]
pub(in crate::sql) struct Names {
    /// How each name was typed, by its lower case. The spelling after AS wins.
    pub(super) spellings: HashMap<String, String>,
    /// By the name that stands for the version.
    pub(super) versions: HashMap<String, AsOf>,
    pub(super) parameters: usize,
}

#[derive(Debug)]
pub(super) struct AsOf {
    pub(super) table: String,
    pub(super) by_time: bool,
    pub(super) value: Expr,
}

pub(super) fn prepare(sql: &str) -> Result<(Vec<TokenWithSpan>, Names)> {
    let mut tokens = Tokenizer::new(&GenericDialect, sql)
        .tokenize_with_location()
        .map_err(ParserError::from)?;
    check_length(&tokens)?;
    let mut names = Names {
        parameters: super::parameters::number(&mut tokens)?,
        ..Names::default()
    };
    fold_case(&mut tokens, &mut names);
    Ok((cut_versions(tokens, &mut names)?, names))
}

fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

fn fold_case(tokens: &mut [TokenWithSpan], names: &mut Names) {
    let mut after_as = false;
    for token in tokens.iter_mut().filter(|token| !is_blank(token)) {
        let Token::Word(word) = &mut token.token else {
            after_as = false;
            continue;
        };
        let lower = word.value.to_lowercase();
        let typed = std::mem::replace(&mut word.value, lower.clone());
        if after_as || !names.spellings.contains_key(&lower) {
            names.spellings.insert(lower, typed);
        }
        after_as = word.keyword == Keyword::AS;
    }
}

fn cut_versions(tokens: Vec<TokenWithSpan>, names: &mut Names) -> Result<Vec<TokenWithSpan>> {
    let (mut kept, mut next) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), 0);
    while let Some(token) = tokens.get(next) {
        let Some((by_time, length)) = as_of_keywords(&tokens[next..]) else {
            kept.push(token.clone());
            next += 1;
            continue;
        };
        let Some(Token::Word(table)) = kept
            .iter_mut()
            .rfind(|token| !is_blank(token))
            .map(|token| &mut token.token)
        else {
            return Err(misplaced_as_of());
        };
        next += length;
        let following = tokens[next..]
            .iter()
            .take(AS_OF_LOOKAHEAD)
            .cloned()
            .collect();
        let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(following);
        let value = parser.parse_expr()?;
        next += parser.index();

        let stand_in = format!("{}@{}", table.value, names.versions.len() + 1);
        let as_of = AsOf {
            table: std::mem::replace(&mut table.value, stand_in.clone()),
            by_time,
            value,
        };
        table.keyword = Keyword::NoKeyword;
        names.versions.insert(stand_in, as_of);
    }
    Ok(kept)
}

/// If the tokens start with `[FOR] VERSION AS OF` or the like: whether a time follows, and after how many.
fn as_of_keywords(tokens: &[TokenWithSpan]) -> Option<(bool, usize)> {
    tokens.first().filter(|token| !is_blank(token))?;
    let mut words = tokens
        .iter()
        .zip(1..)
        .filter(|(token, _)| !is_blank(token))
        .map_while(|(token, end)| match &token.token {
            Token::Word(word) if word.quote_style.is_none() => Some((word.value.as_str(), end)),
            _ => None,
        });
    let by_time = match words
        .next()
        .filter(|(word, _)| *word != "for")
        .or_else(|| words.next())?
        .0
    {
        "version" | "system_version" => false,
        "timestamp" | "system_time" => true,
        _ => return None,
    };
    match (words.next()?, words.next()?) {
        (("as", _), ("of", end)) => Some((by_time, end)),
        _ => None,
    }
}

pub(super) fn misplaced_as_of() -> Error {
    Error::syntax("syntax error: AS OF must follow the name of a stored table, before any alias")
}
