//! Parses SQL with another engine's quotes, escapes and precedence.

mod literals;
mod phrases;

use datafusion::sql::sqlparser::ast::{Expr, Query};
use datafusion::sql::sqlparser::dialect::{self, Precedence};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use lakelet_core::{Context, Result};

use super::rules::Dialect;
use crate::grammar::{MAX_NESTING, check_length, parse_bounded_infix, parse_list_in_brackets};

/// Every name in the result is in lower case, and every string is single-quoted and unescaped.
pub(crate) fn parse(text: &str, dialect: Dialect) -> Result<Box<Query>> {
    let grammar = Grammar(dialect);
    let cannot_parse = || format!("its {dialect} SQL does not parse here");
    let mut tokens = grammar.tokens(text).context(cannot_parse)?;
    for token in &mut tokens {
        if let Token::Word(word) = &mut token.token {
            word.value = word.value.to_lowercase();
        }
    }
    let mut parser = Parser::new(&grammar)
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(grammar.rephrased(tokens));
    let query = parser.parse_query().context(cannot_parse)?;
    while parser.consume_token(&Token::SemiColon) {}
    parser.expect_token(&Token::EOF).context(cannot_parse)?;
    Ok(query)
}

/// That of an engine, for sqlparser.
#[derive(Clone, Copy, Debug)]
pub struct Grammar(pub Dialect);

impl Grammar {
    /// With no blanks, and with each literal as one token.
    pub fn tokens(&self, text: &str) -> Result<Vec<TokenWithSpan>> {
        let tokens = Tokenizer::new(self, text)
            .with_unescape(self.is_trino())
            .tokenize_with_location();
        let tokens = literals::joined(tokens.map_err(ParserError::from)?, self.0)?;
        check_length(&tokens)?;
        Ok(tokens)
    }

    /// Respells the phrases that sqlparser lacks. The names must be in lower case by now.
    pub fn rephrased(&self, tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
        phrases::respelled(&tokens, self.0)
    }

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

    fn supports_struct_literal(&self) -> bool {
        !self.is_trino()
    }

    fn supports_bang_not_operator(&self) -> bool {
        !self.is_trino()
    }

    fn supports_bitwise_shift_operators(&self) -> bool {
        self.0 == Dialect::Spark
    }

    fn supports_select_item_multi_column_alias(&self) -> bool {
        !self.is_trino()
    }

    fn supports_select_wildcard_except(&self) -> bool {
        self.0 == Dialect::Spark
    }

    fn supports_order_by_all(&self) -> bool {
        self.0 == Dialect::Spark
    }

    fn supports_table_sample_before_alias(&self) -> bool {
        !self.is_trino()
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        self.0 == Dialect::Hive
    }

    fn require_interval_qualifier(&self) -> bool {
        true
    }

    /// sqlparser binds `||` as tightly as `*`, shifts less tightly than `&`, and `^` more tightly than it.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let is_spark = self.0 == Dialect::Spark;
        let below_plus = match parser.peek_token_ref().token {
            Token::StringConcat => u8::from(!is_spark),
            Token::ShiftLeft | Token::ShiftRight => 2,
            Token::Ampersand => 3,
            Token::Caret if is_spark => 4,
            Token::Caret => return Some(Ok(self.prec_value(Precedence::MulDivModOp) + 1)),
            _ => return None,
        };
        Some(Ok(self.prec_value(Precedence::PlusMinus) - below_plus))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        parse_list_in_brackets(parser, left)
            .or_else(|| parse_bounded_infix(parser, left, precedence))
    }
}
