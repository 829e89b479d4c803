//! Respells what sqlparser cannot parse as the engines write it: types, intervals, rows without brackets, and
//! functions whose names are keywords.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use crate::foreign::Dialect;

const UNITS: [&str; 9] = [
    "year",
    "month",
    "week",
    "day",
    "hour",
    "minute",
    "second",
    "millisecond",
    "microsecond",
];

/// The depth of the brackets has been checked.
#[recursive::recursive]
pub(super) fn respelled(tokens: &[TokenWithSpan], dialect: Dialect) -> Vec<TokenWithSpan> {
    use Keyword::*;
    let mut all = Vec::new();
    let mut rest = tokens;
    while let [first, after @ ..] = rest {
        let made = |token| TokenWithSpan::new(token, first.span);
        let opens = after.first().is_some_and(|next| *next == Token::LParen);
        rest = after;
        match keyword(first) {
            CAST | TRY_CAST if opens => {
                let inside = &after[1..1 + length_before(&after[1..], |_| false)];
                let (value, name) =
                    inside.split_at(length_before(inside, |token| keyword(token) == AS));
                all.extend([first.clone(), after[0].clone()]);
                all.extend(respelled(value, dialect));
                if let [word_as, name @ ..] = name {
                    all.extend([
                        word_as.clone(),
                        made(Token::make_word(&spelled(name), Some('"'))),
                    ]);
                }
                rest = &after[1 + inside.len()..];
            }
            INTERVAL if let length @ 1.. = interval_length(after) => {
                let words = after[..length].iter().map(|part| match &part.token {
                    Token::SingleQuotedString(text) => text.to_lowercase(),
                    other => other.to_string(),
                });
                let text = Token::SingleQuotedString(Vec::from_iter(words).join(" "));
                all.extend([plain_word("INTERVAL"), Token::LParen, text, Token::RParen].map(made));
                rest = &after[length..];
            }
            VALUES
                if !opens
                    && after
                        .first()
                        .is_some_and(|next| starts_value(next, after.get(1))) =>
            {
                all.push(first.clone());
                loop {
                    let ends = |token: &TokenWithSpan| {
                        *token == Token::Comma
                            || [AS, EXCEPT, INTERSECT, LIMIT, ORDER, UNION]
                                .contains(&keyword(token))
                    };
                    let (mut row, later) = rest.split_at(length_before(rest, ends));
                    if let [word, open, fields @ .., _] = row
                        && keyword(word) == ROW
                        && *open == Token::LParen
                    {
                        row = fields;
                    }
                    all.push(made(Token::LParen));
                    all.extend(respelled(row, dialect));
                    all.push(made(Token::RParen));
                    rest = later;
                    match later {
                        [comma, later @ ..] if *comma == Token::Comma => {
                            all.push(comma.clone());
                            rest = later;
                        }
                        _ => break,
                    }
                }
            }
            ARRAY | CEIL | FLOOR | MAP if opens => all.push(made(plain_word(&first.to_string()))),
            EXISTS
                if opens
                    && has_comma(&after[1..])
                    && ![SELECT, WITH, VALUES].contains(&keyword(&after[1])) =>
            {
                all.push(made(plain_word("exists")));
            }
            TRIM if opens && has_comma(&after[1..]) => all.push(made(plain_word("trim"))),
            _ => all.push(first.clone()),
        }
    }
    all
}

fn keyword(token: &TokenWithSpan) -> Keyword {
    match &token.token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

fn plain_word(value: &str) -> Token {
    Token::Word(Word {
        value: value.into(),
        quote_style: None,
        keyword: Keyword::NoKeyword,
    })
}

/// `values` may also be the name of a column.
fn starts_value(token: &TokenWithSpan, next: Option<&TokenWithSpan>) -> bool {
    let is_text = |token: &TokenWithSpan| matches!(token.token, Token::SingleQuotedString(_));
    match &token.token {
        Token::Word(word) => {
            let is_constant =
                [Keyword::NULL, Keyword::TRUE, Keyword::FALSE].contains(&word.keyword);
            let is_clause = [
                Keyword::FROM,
                Keyword::AND,
                Keyword::OR,
                Keyword::IN,
                Keyword::LIKE,
            ]
            .contains(&word.keyword);
            is_constant
                || !is_clause
                    && next.is_some_and(|next| {
                        is_text(next) || [Token::LParen, Token::LBracket].contains(&next.token)
                    })
        }
        other => {
            is_text(token)
                || matches!(
                    other,
                    Token::Number(..) | Token::Minus | Token::Placeholder(_)
                )
        }
    }
}

/// How many tokens come before one that `ends` them outside all brackets, or before the bracket around them closes.
fn length_before(tokens: &[TokenWithSpan], ends: impl Fn(&TokenWithSpan) -> bool) -> usize {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += match token.token {
            Token::LParen | Token::LBracket => 1,
            Token::RParen | Token::RBracket => -1,
            _ => 0,
        };
        depth < 0 || (depth == 0 && (*token == Token::SemiColon || ends(token)))
    });
    end.unwrap_or(tokens.len())
}

fn has_comma(inside: &[TokenWithSpan]) -> bool {
    inside
        .get(length_before(inside, |token| *token == Token::Comma))
        .is_some_and(|token| *token == Token::Comma)
}

/// A type, with a space only before a word that follows a word or a bracket's end.
fn spelled(name: &[TokenWithSpan]) -> String {
    let mut text = String::new();
    for token in name {
        if matches!(token.token, Token::Word(_))
            && !text.is_empty()
            && !text.ends_with(['(', '<', ',', ':'])
        {
            text.push(' ');
        }
        text += &token.to_string();
    }
    text
}

/// How many of the tokens after INTERVAL belong to it, as in `-'1-2' YEAR TO MONTH` or `1 DAY 2 HOURS`.
fn interval_length(tokens: &[TokenWithSpan]) -> usize {
    let token = |position: usize| tokens.get(position).map(|token| &token.token);
    let is_unit = |position| matches!(token(position), Some(Token::Word(word)) if UNITS.contains(&word.value.trim_end_matches('s')));
    let mut length = 0;
    loop {
        let count = length + usize::from(matches!(token(length), Some(Token::Minus | Token::Plus)));
        length = match token(count) {
            Some(Token::Number(..) | Token::SingleQuotedString(_)) if is_unit(count + 1) => {
                count + 2
            }
            Some(Token::SingleQuotedString(_)) if length == 0 => return count + 1,
            _ => return length,
        };
        if tokens
            .get(length)
            .is_some_and(|next| keyword(next) == Keyword::TO)
            && is_unit(length + 1)
        {
            return length + 2;
        }
    }
}
