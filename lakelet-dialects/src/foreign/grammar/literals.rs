//! Makes one token of each literal: a number with its suffix, and a string with its prefix and without its escapes.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakelet_core::Result;

use crate::foreign::{Dialect, untranslatable};
use crate::grammar::hive_escape;

pub(super) fn joined(tokens: Vec<TokenWithSpan>, dialect: Dialect) -> Result<Vec<TokenWithSpan>> {
    let mut kept = Vec::<TokenWithSpan>::with_capacity(tokens.len());
    for mut next in tokens {
        let touches = kept
            .last()
            .is_some_and(|last| last.span.end == next.span.start);
        let follows = |prefix: &str| matches!(kept.last().map(|last| &last.token), Some(Token::Word(word)) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(prefix));
        let quote = if let Token::DoubleQuotedString(_) = next.token {
            '"'
        } else {
            '\''
        };
        match &mut next.token {
            Token::Whitespace(_) => continue,
            Token::Word(word) if word.quote_style == Some('`') => {
                word.value = word.value.replace("``", "`")
            }
            Token::SingleQuotedString(text) | Token::DoubleQuotedString(text)
                if dialect != Dialect::Trino =>
            {
                let is_spark = dialect == Dialect::Spark;
                next.token = if is_spark && follows("x") {
                    kept.pop();
                    Token::HexStringLiteral(std::mem::take(text))
                } else if is_spark && touches && follows("r") {
                    kept.pop();
                    Token::SingleQuotedString(std::mem::take(text))
                } else {
                    Token::SingleQuotedString(unescape(text, quote)?)
                };
            }
            Token::UnicodeStringLiteral(text) => {
                next.token = Token::SingleQuotedString(std::mem::take(text))
            }
            // The tokenizer keeps this one suffix apart.
            Token::Number(digits, is_long @ true) => {
                digits.push('L');
                *is_long = false;
            }
            Token::HexStringLiteral(digits) => digits.retain(|digit| digit != ' '),
            _ => {}
        }
        // The parser would take the second of these tokens for an alias.
        match (kept.last_mut().map(|last| &mut last.token), &next.token) {
            (Some(Token::Number(digits, false)), Token::Word(suffix)) if touches => {
                digits.push_str(&suffix.value)
            }
            (Some(Token::SingleQuotedString(_)), Token::SingleQuotedString(_)) => {
                return Err(untranslatable("two strings side by side"));
            }
            // As in `trim(BOTH FROM s)`.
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
