//! The grammar of queries: sqlparser's generic one, less its faults.

mod length;

use std::any::TypeId;
use std::ops::Range;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

pub use self::length::check_length;

/// How deep brackets and subqueries may nest, as sqlparser counts.
pub const MAX_NESTING: usize = 256;

/// That of Lakelet's own queries.
#[derive(Debug)]
pub struct Grammar;

macro_rules! yes {
    ($($question:ident)*) => {$(
        fn $question(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Grammar {
    /// The parser allows much only to this type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    yes! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax
        supports_array_typedef_with_brackets supports_bitwise_shift_operators
        supports_comma_separated_trim supports_dictionary_syntax supports_extract_comma_syntax
        supports_filter_during_aggregation supports_from_first_select supports_group_by_expr
        supports_group_by_with_modifier supports_lambda_functions supports_left_associative_joins_without_parens
        supports_limit_comma supports_named_fn_args_with_assignment_operator supports_nested_comments
        supports_numeric_literal_underscores supports_order_by_all supports_parens_around_table_factor supports_pipe_operator
        supports_projection_trailing_commas supports_select_wildcard_except
        supports_select_wildcard_exclude supports_select_wildcard_ilike supports_select_wildcard_rename
        supports_select_wildcard_replace supports_string_escape_constant supports_struct_literal
        supports_unicode_string_literal supports_values_as_table_factor
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg
    }

    // These are parsed only to be refused by name.
    yes! {
        supports_connect_by supports_interpolate supports_limit_by supports_match_recognize
        supports_prewhere supports_select_format supports_settings supports_with_fill
    }

    /// sqlparser binds `||` as tightly as `*`, and shifts less tightly than `&`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let below_plus = match parser.peek_token_ref().token {
            Token::StringConcat => 1,
            Token::ShiftLeft | Token::ShiftRight => 2,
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

/// sqlparser takes the first item of `IN ((SELECT 1), 2)` for all there is.
pub(crate) fn parse_list_in_brackets(
    parser: &mut Parser,
    left: &Expr,
) -> Option<Result<Expr, ParserError>> {
    use Keyword::{EXCEPT, FETCH, IN, INTERSECT, LIMIT, MINUS, NOT, OFFSET, ORDER, UNION};
    let is_any = |token: &Token, keywords: &[Keyword]| matches!(token, Token::Word(word) if keywords.contains(&word.keyword));
    let mut ahead = (parser.index()..)
        .map(|index| &parser.token_at(index).token)
        .take_while(|token| **token != Token::EOF)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .peekable();
    let negated = ahead.next_if(|token| is_any(token, &[NOT])).is_some();
    ahead.next_if(|token| is_any(token, &[IN]))?;
    ahead.next_if_eq(&&Token::LParen)?;
    ahead.next_if_eq(&&Token::LParen)?;
    let mut depth = 1;
    while depth > 0 {
        depth += match ahead.next()? {
            Token::LParen => 1,
            Token::RParen => -1,
            _ => 0,
        };
    }
    let of_a_query = [EXCEPT, FETCH, INTERSECT, LIMIT, MINUS, OFFSET, ORDER, UNION];
    ahead.next_if(|token| **token != Token::RParen && !is_any(token, &of_a_query))?;

    while parser.next_token().token != Token::LParen {}
    let list = parser.parse_comma_separated(Parser::parse_expr);
    Some(list.and_then(|list| {
        parser.expect_token(&Token::RParen)?;
        let expr = Box::new(left.clone());
        Ok(Expr::InList {
            expr,
            list,
            negated,
        })
    }))
}

/// sqlparser lets the right side of these operators run on to the end of the expression.
pub(crate) fn parse_bounded_infix(
    parser: &mut Parser,
    left: &Expr,
    precedence: u8,
) -> Option<Result<Expr, ParserError>> {
    use Keyword::{DISTINCT, DIV, FROM, IS, NOT};
    let join: fn(Box<Expr>, Box<Expr>) -> Expr = if parser.parse_keyword(DIV) {
        |left, right| Expr::BinaryOp {
            left,
            op: BinaryOperator::MyIntegerDivide,
            right,
        }
    } else if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
        Expr::IsDistinctFrom
    } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
        Expr::IsNotDistinctFrom
    } else {
        return None;
    };
    let right = parser.parse_subexpr(precedence);
    Some(right.map(|right| join(Box::new(left.clone()), Box::new(right))))
}

/// What the text after a backslash starts with, and how many of its bytes that takes.
pub fn hive_escape(text: &str) -> (char, usize) {
    let code = |digits: Range<usize>, radix| {
        let digits = text
            .get(digits)
            .filter(|digits| digits.chars().all(|c| c.is_digit(radix)))?;
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    };
    match text.chars().next() {
        Some('u') if let Some(character) = code(1..5, 16) => (character, 5),
        Some('0' | '1') if let Some(character) = code(0..3, 8) => (character, 3),
        Some('0') => ('\0', 1),
        Some('b') => ('\u{8}', 1),
        Some('n') => ('\n', 1),
        Some('r') => ('\r', 1),
        Some('t') => ('\t', 1),
        Some('Z') => ('\u{1a}', 1),
        // Hive keeps the backslash before LIKE's wildcards.
        Some('%' | '_') | None => ('\\', 0),
        Some(other) => (other, other.len_utf8()),
    }
}
