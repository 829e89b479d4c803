//! Refuses, from its tokens, a query whose tree would be too deep to plan.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakelet_core::{Error, ErrorKind, Result};

use super::MAX_NESTING;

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

/// Fails past the limits on nesting, on chained operators and on joins.
pub fn check_length(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut tally = Tally::default();
    for token in tokens {
        tally.note(&token.token);
        tally.check()?;
    }
    Ok(())
}

/// What holds inside one pair of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    /// The operators of the expression so far, with those that lead into the brackets.
    chain: usize,
    is_in_from: bool,
}

#[derive(Default)]
struct Tally {
    level: Level,
    outer: Vec<Level>,
    relations: usize,
    /// NOTs in a row. Past its own limit, the parser takes NOT and CASE for names.
    negations: usize,
    /// CASEs that have not ended, and EXPLAINs, for which the parser has no limit.
    openings: usize,
    previous: Option<Keyword>,
}

impl Tally {
    fn note(&mut self, token: &Token) {
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                self.outer.push(self.level);
                self.level.is_in_from = false;
            }
            Token::RParen | Token::RBrace | Token::RBracket => {
                self.level = self.outer.pop().unwrap_or_default();
                self.level.chain += usize::from(*token == Token::RBracket);
            }
            Token::Comma => {
                self.start_expression();
                self.relations += usize::from(self.level.is_in_from);
            }
            Token::Word(word) => self.note_word(word.keyword),
            Token::Whitespace(_)
            | Token::Number(..)
            | Token::SingleQuotedString(_)
            | Token::Period => {}
            _ => self.level.chain += 1,
        }
    }

    fn note_word(&mut self, keyword: Keyword) {
        use Keyword::*;
        match keyword {
            UNION | EXCEPT | INTERSECT | JOIN => self.relations += 1,
            WHEN => self.start_expression(),
            SELECT => {
                self.start_expression();
                self.level.is_in_from = false;
            }
            FROM => self.level.is_in_from = self.previous != Some(DISTINCT),
            BY | VALUES | WHERE => self.level.is_in_from = false,
            CASE | EXPLAIN => self.openings += 1,
            END => self.openings = self.openings.saturating_sub(1),
            _ if INFIX_WORDS.contains(&keyword) => self.level.chain += 1,
            _ => {}
        }
        self.negations = if keyword == NOT {
            self.negations + 1
        } else {
            0
        };
        self.previous = Some(keyword);
    }

    fn start_expression(&mut self) {
        self.level.chain = self.outer.last().map_or(0, |outer| outer.chain);
    }

    fn check(&self) -> Result<()> {
        if self.outer.len() + self.negations + self.openings > MAX_NESTING {
            return Err(ParserError::RecursionLimitExceeded.into());
        }
        if self.level.chain > MAX_CHAINED_OPERATORS {
            let message =
                format!("an expression chains more than {MAX_CHAINED_OPERATORS} operators");
            return Err(Error::new(ErrorKind::LimitExceeded, message)
                .with_help("use IN for a long list of values"));
        }
        if self.relations > MAX_UNIONS_AND_JOINS {
            let message =
                format!("the query has more than {MAX_UNIONS_AND_JOINS} unions and joins");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        Ok(())
    }
}
