//! Parses a view's text with its writer's quotes, escapes and precedence.

use datafusion::sql::sqlparser::ast::{Expr, Query};
use datafusion::sql::sqlparser::dialect::{self, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use lakelet_core::{Context, Result};

use super::dialect::Dialect;
use super::untranslatable;
use crate::grammar::{MAX_NESTING, check_length, hive_escape, parse_bounded_infix};

/// Every name in the result is in lower case, and every string is single-quoted and unescaped.
pub(super) fn parse(text: &str, dialect: Dialect) -> Result<Box<Query>> {
    let grammar = Grammar(dialect);
    let cannot_parse = || format!("its {dialect} SQL does not parse here");
    let tokens = Tokenizer::new(&grammar, text)
        .with_unescape(dialect == Dialect::Trino)
        .tokenize_with_location()
        .map_err(ParserError::from)
        .context(cannot_parse)?;
    let tokens = normalize(tokens, dialect)?;
    check_length(&tokens)?;
    let mut parser = Parser::new(&grammar)
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(tokens);
    let query = parser.parse_query().context(cannot_parse)?;
    while parser.consume_token(&Token::SemiColon) {}
    parser.expect_token(&Token::EOF).context(cannot_parse)?;
    Ok(query)
}

fn normalize(tokens: Vec<TokenWithSpan>, dialect: Dialect) -> Result<Vec<TokenWithSpan>> {
    let mut kept = Vec::<TokenWithSpan>::with_capacity(tokens.len());
    for mut next in tokens {
        match &mut next.token {
            Token::Whitespace(_) => continue,
            Token::Word(word) => {
                word.value = word.value.to_lowercase();
                if word.quote_style == Some('`') {
                    word.value = word.value.replace("``", "`");
                }
            }
            Token::SingleQuotedString(text) if dialect != Dialect::Trino => {
                *text = unescape(text, '\'')?;
            }
            Token::DoubleQuotedString(text) => {
                next.token = Token::SingleQuotedString(unescape(text, '"')?);
            }
            Token::UnicodeStringLiteral(text) => {
                next.token = Token::SingleQuotedString(std::mem::take(text));
            }
            _ => {}
        }
        // The parser would take the second of these tokens for an alias.
        let touches = kept
            .last()
            .is_some_and(|last| last.span.end == next.span.start);
        match (kept.last_mut().map(|last| &mut last.token), &next.token) {
            (Some(Token::Number(digits, false)), Token::Word(suffix)) if touches => {
                digits.push_str(&suffix.value);
            }
            (Some(Token::SingleQuotedString(_)), Token::SingleQuotedString(_)) => {
                return Err(untranslatable("two strings side by side"));
            }
            // Trino writes `trim(BOTH FROM s)`.
            (Some(Token::Word(side)), Token::Word(from))
                if from.keyword == Keyword::FROM
                    && [Keyword::BOTH, Keyword::LEADING, Keyword::TRAILING]
                        .contains(&side.keyword) => {}
            _ => kept.push(next),
        }
    }
    Ok(kept)
}

fn unescape(text: &str, quote: char) -> Result<String> {
    let mut plain = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character == quote {
            // One quote, or none, by the engine's version.
            return Err(untranslatable("a doubled quote in a string"));
        }
        if character != '\\' {
            plain.push(character);
            continue;
        }
        let rest = characters.as_str();
        let (meaning, length) = hive_escape(rest);
        if matches!((meaning, length), ('u' | 'U', 1)) {
            return Err(untranslatable(format!("the escape \\{rest:.5}")));
        }
        plain.push(meaning);
        characters = rest[length..].chars();
    }
    Ok(plain)
}

#[derive(Debug)]
struct Grammar(Dialect);

impl Grammar {
    fn is_trino(&self) -> bool {
        self.0 == Dialect::Trino
    }
}

impl dialect::Dialect for Grammar {
    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == if self.is_trino() { '"' } else { '`' }
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        !self.is_trino()
    }

    fn supports_unicode_string_literal(&self) -> bool {
        self.is_trino()
    }

    fn supports_nested_comments(&self) -> bool {
        self.0 == Dialect::Spark
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_group_by_with_modifier(&self) -> bool {
        true
    }

    fn supports_lambda_functions(&self) -> bool {
        true
    }

    fn supports_parens_around_table_factor(&self) -> bool {
        true
    }

    fn supports_values_as_table_factor(&self) -> bool {
        true
    }

    fn require_interval_qualifier(&self) -> bool {
        true
    }

    /// sqlparser binds `||` as tightly as `*`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let below_plus = u8::from(self.0 != Dialect::Spark);
        (parser.peek_token_ref().token == Token::StringConcat)
            .then(|| Ok(self.prec_value(Precedence::PlusMinus) - below_plus))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        parse_bounded_infix(parser, left, precedence)
    }
}
