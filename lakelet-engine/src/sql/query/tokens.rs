//! Readies a query's tokens for the parser.
//!
//! Names match in any case, so each is put in lower case here, quoted or not, and its spelling kept
//! for the result's columns. Each AS OF clause is cut out, and its table given a name that stands
//! for that version.

use std::collections::HashMap;

use datafusion::sql::sqlparser;
use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};
use lakelet_core::scan::PATH_COLUMN;
use lakelet_core::{Error, Result};
use lakelet_dialects::foreign::{self, Dialect};
use lakelet_dialects::grammar::{Grammar, check_length};

/// More tokens than the expression of any AS OF clause has.
const AS_OF_LOOKAHEAD: usize = 256;

/// What was taken from a query's tokens.
#[derive(Clone, Debug, Default)]
pub(in crate::sql) struct Names {
    /// How the names with capitals were typed, by where they start.
    pub(super) spellings: HashMap<Location, String>,
    /// By the name that stands for the version.
    pub(super) versions: HashMap<String, AsOf>,
    /// The arguments of each `table_changes`, by the name that stands for it.
    pub(super) changes: HashMap<String, Vec<Expr>>,
    /// The files that are read by their path, by the name that stands for each.
    pub(super) paths: HashMap<String, super::paths::Written>,
    pub(super) parameters: usize,
    pub(super) has_path_column: bool,
}

#[derive(Clone, Debug)]
pub(in crate::sql) struct AsOf {
    pub(super) table: String,
    pub(super) by_time: bool,
    pub(super) value: Expr,
}

pub(super) fn grammar(dialect: Option<Dialect>) -> Box<dyn sqlparser::dialect::Dialect> {
    match dialect {
        Some(dialect) => Box::new(foreign::Grammar(dialect)),
        None => Box::new(Grammar),
    }
}

pub(super) fn prepare(sql: &str, dialect: Option<Dialect>) -> Result<(Vec<TokenWithSpan>, Names)> {
    let foreign = dialect.map(foreign::Grammar);
    let mut tokens = foreign.map_or_else(|| own_tokens(sql), |grammar| grammar.tokens(sql))?;
    let mut names = Names {
        parameters: super::parameters::number(&mut tokens)?,
        ..Names::default()
    };
    fold_case(&mut tokens, &mut names);
    names.has_path_column = tokens
        .iter()
        .any(|token| matches!(&token.token, Token::Word(word) if word.value == PATH_COLUMN));
    super::paths::set_aside(&mut tokens, &mut names);
    let tokens = cut_versions(tokens, &mut names)?;
    Ok((
        foreign
            .iter()
            .fold(tokens, |tokens, grammar| grammar.rephrased(tokens)),
        names,
    ))
}

fn own_tokens(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = Tokenizer::new(&Grammar, sql)
        .tokenize_with_location()
        .map_err(ParserError::from)?;
    check_length(&tokens)?;
    check_literals(&mut tokens).map_err(ParserError::ParserError)?;
    Ok(tokens)
}

pub(super) fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

fn fold_case(tokens: &mut [TokenWithSpan], names: &mut Names) {
    for token in tokens {
        if let Token::Word(word) = &mut token.token {
            let lower = word.value.to_lowercase();
            if lower != word.value {
                let typed = std::mem::replace(&mut word.value, lower);
                names.spellings.insert(token.span.start, typed);
            }
        }
    }
}

/// The parser would take the end of `10k` or `'a' 'b'` for an alias, and `0x1F` for bytes.
fn check_literals(tokens: &mut [TokenWithSpan]) -> Result<(), String> {
    let mut previous: Option<&TokenWithSpan> = None;
    for token in tokens.iter_mut().filter(|token| !is_blank(token)) {
        let Span { start, end } = token.span;
        if let Token::HexStringLiteral(digits) = &token.token
            && end.column.checked_sub(start.column) == Some(digits.len() as u64 + 2)
        {
            let number = i64::from_str_radix(digits, 16)
                .map_err(|_| format!("0x{digits:.60} is no BIGINT{start}"))?;
            token.token = Token::Number(number.to_string(), false);
        }
        let before = previous.map(|before| (&before.token, before.span.end == start));
        match (before, &token.token) {
            (Some((Token::Number(digits, _), true)), Token::Word(word))
                if word.quote_style.is_none() && !ends_expression(word.keyword) =>
            {
                return Err(format!("`{digits:.60}{word:.60}` is no number{start}"));
            }
            (Some((Token::SingleQuotedString(_), _)), Token::SingleQuotedString(_)) => {
                return Err(format!("two strings stand side by side{start}"));
            }
            _ => previous = Some(token),
        }
    }
    Ok(())
}

fn ends_expression(keyword: Keyword) -> bool {
    use Keyword::*;
    matches!(keyword, AND | AS | ELSE | END | OR | THEN | WHEN)
        || RESERVED_FOR_COLUMN_ALIAS.contains(&keyword)
}

fn cut_versions(tokens: Vec<TokenWithSpan>, names: &mut Names) -> Result<Vec<TokenWithSpan>> {
    let mut kept = Vec::<TokenWithSpan>::with_capacity(tokens.len());
    let mut next = 0;
    while let Some(token) = tokens.get(next) {
        let Some((by_time, length)) = as_of_keywords(&tokens[next..]) else {
            kept.push(token.clone());
            next += 1;
            continue;
        };
        let last = kept.iter_mut().rfind(|token| !is_blank(token));
        let Some(Token::Word(table)) = last.map(|token| &mut token.token) else {
            return Err(misplaced_as_of());
        };
        next += length;
        let following = tokens[next..tokens.len().min(next + AS_OF_LOOKAHEAD)].to_vec();
        let mut parser = Parser::new(&Grammar).with_tokens_with_locations(following);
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
    let marks = tokens.iter().zip(1..).filter(|(token, _)| !is_blank(token));
    let mut words = marks.map_while(|(token, end)| match &token.token {
        Token::Word(word) if word.quote_style.is_none() => Some((word.value.as_str(), end)),
        _ => None,
    });
    let first = words.next().filter(|(word, _)| *word != "for");
    let by_time = match first.or_else(|| words.next())?.0 {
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
