//! Refuses, from its tokens, a query whose tree would be too deep to plan.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::MAX_NESTING;
use crate::{Error, ErrorKind, Result};

/// `a OR b OR ...` and `... UNION ...` parse into trees as deep as they are long, and planning recurses.
const MAX_CHAINED_OPERATORS: usize = 5_000;
const MAX_UNIONS_AND_JOINS: usize = 1_000;

const INFIX_WORDS: [Keyword; 18] = {
    use Keyword::*;
    [
        AND, AT, COLLATE, DIV, ILIKE, IN, IS, LIKE, MATCH, MEMBER, NOTNULL, OPERATOR, OR, OVERLAPS,
        REGEXP, RLIKE, SIMILAR, XOR,
    ]
};

pub(in crate::sql) fn check_length(tokens: &[TokenWithSpan]) -> Result<()> {
    // For each open bracket, what held outside it.
    let mut outer: Vec<(usize, bool)> = Vec::new();
    let (mut chain, mut is_in_from, mut relations) = (0, false, 0);
    // Past its own limit the parser takes NOT and CASE for names, and it has none for EXPLAIN.
    let (mut negations, mut openings) = (0, 0_usize);
    let mut previous = Keyword::NoKeyword;
    for token in tokens {
        let leading_in = outer.last().map_or(0, |(chain, _)| *chain);
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                outer.push((chain, std::mem::take(&mut is_in_from)));
            }
            Token::RParen | Token::RBrace | Token::RBracket => {
                (chain, is_in_from) = outer.pop().unwrap_or_default();
                chain += usize::from(token.token == Token::RBracket);
            }
            Token::Comma => (chain, relations) = (leading_in, relations + usize::from(is_in_from)),
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN => {
                    relations += 1
                }
                Keyword::WHEN => chain = leading_in,
                Keyword::SELECT => (chain, is_in_from) = (leading_in, false),
                Keyword::FROM => is_in_from = previous != Keyword::DISTINCT,
                Keyword::BY | Keyword::VALUES | Keyword::WHERE => is_in_from = false,
                keyword if INFIX_WORDS.contains(&keyword) => chain += 1,
                _ => {}
            },
            Token::Whitespace(_)
            | Token::Number(..)
            | Token::SingleQuotedString(_)
            | Token::Period => {}
            _ => chain += 1,
        }
        if let Token::Word(word) = &token.token {
            previous = word.keyword;
            negations = if previous == Keyword::NOT {
                negations + 1
            } else {
                0
            };
            openings += usize::from(matches!(previous, Keyword::CASE | Keyword::EXPLAIN));
            openings = openings.saturating_sub(usize::from(previous == Keyword::END));
        }
        if outer.len() + negations + openings > MAX_NESTING {
            return Err(ParserError::RecursionLimitExceeded.into());
        }
        if chain > MAX_CHAINED_OPERATORS {
            let message =
                format!("an expression chains more than {MAX_CHAINED_OPERATORS} operators");
            return Err(Error::new(ErrorKind::LimitExceeded, message)
                .with_help("use IN for a long list of values"));
        }
        if relations > MAX_UNIONS_AND_JOINS {
            let message =
                format!("the query has more than {MAX_UNIONS_AND_JOINS} unions and joins");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
    }
    Ok(())
}
