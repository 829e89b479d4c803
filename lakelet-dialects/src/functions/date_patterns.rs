//! Patterns of dates: Java's as Spark reads them, MySQL's as Trino does, and those of `strftime`.

use chrono::format::{Item, StrftimeItems};
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use lakelet_core::date_pattern::{Token, tokens};

pub(crate) enum Pattern {
    Java(Vec<Piece>),
    Strftime(Vec<Item<'static>>),
}

pub(crate) enum Piece {
    Text(String),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    /// What stands in square brackets.
    Optional(Vec<Piece>),
}

impl Pattern {
    /// A pattern with `%` is for `strftime`, and any other is Java's.
    pub(super) fn java_or_strftime(pattern: &str) -> Result<Self> {
        if !pattern.contains('%') {
            return java(pattern);
        }
        let items = StrftimeItems::new(pattern).parse_to_owned();
        let items = items.map_err(|_| refusal(pattern, "has a % that starts no known field"))?;
        Ok(Self::Strftime(items))
    }

    /// A pattern with `%` is MySQL's, and any other is Java's.
    pub(super) fn java_or_mysql(pattern: &str) -> Result<Self> {
        if !pattern.contains('%') {
            return java(pattern);
        }
        let mut pieces = Vec::new();
        let mut rest = pattern.chars();
        while let Some(character) = rest.next() {
            if character != '%' {
                pieces.push(Piece::Text(character.into()));
                continue;
            }
            let field = rest.next().ok_or_else(|| refusal(pattern, "ends with %"))?;
            let in_java = mysql_field(field)
                .map_err(|reason| refusal(pattern, &format!("has %{field}, {reason}")))?;
            pieces.extend(java_pieces(in_java).map_err(|reason| refusal(pattern, &reason))?);
        }
        Ok(Self::Java(pieces))
    }
}

/// Fields to which `strftime` gives another meaning are refused, since the user may mean either.
pub(crate) fn mysql_field(field: char) -> Result<&'static str, &'static str> {
    Ok(match field {
        'Y' => "yyyy",
        'y' => "yy",
        'm' => "MM",
        'b' => "MMM",
        'd' => "dd",
        'e' => "d",
        'j' => "DDD",
        'a' => "EEE",
        'H' => "HH",
        'k' => "H",
        'I' => "hh",
        'l' => "h",
        'i' => "mm",
        'S' | 's' => "ss",
        'f' => "SSSSSS",
        'p' => "a",
        'T' => "HH:mm:ss",
        'r' => "hh:mm:ss a",
        '%' => "%",
        'M' => {
            return Err(
                "which is the month in Trino and the minute in strftime: write %i for the minute, or use a pattern such as 'MMMM'",
            );
        }
        'c' | 'h' | 'v' | 'W' | 'x' => {
            return Err(
                "which Trino and strftime read differently: use a pattern such as 'yyyy-MM-dd', or to_char",
            );
        }
        _ => return Err("which is not known here: use to_char for the fields of strftime"),
    })
}

fn java(pattern: &str) -> Result<Pattern> {
    let pieces = java_pieces(pattern).map_err(|reason| refusal(pattern, &reason))?;
    // Trino's and PostgreSQL's 'yyyy-mm-dd' would give the minute in the place of the month.
    if has_field(&pieces, "m") && has_field(&pieces, "yd") && !has_field(&pieces, "MLHhKk") {
        let reason = "has a minute and no hour: the month is MM";
        return Err(refusal(pattern, reason));
    }
    Ok(Pattern::Java(pieces))
}

fn has_field(pieces: &[Piece], letters: &str) -> bool {
    pieces.iter().any(|piece| match piece {
        Piece::Text(_) => false,
        Piece::Field(letter, _) => letters.contains(*letter),
        Piece::Optional(inner) => has_field(inner, letters),
    })
}

pub(crate) fn java_pieces(pattern: &str) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    let mut before_bracket = None;
    for token in tokens(pattern).ok_or("has a quote that is not closed")? {
        match token {
            Token::Quoted(text) => pieces.push(Piece::Text(text)),
            Token::Sign('[') if before_bracket.is_none() => {
                before_bracket = Some(std::mem::take(&mut pieces))
            }
            Token::Sign(']') if let Some(before) = before_bracket.take() => {
                let optional = std::mem::replace(&mut pieces, before);
                pieces.push(Piece::Optional(optional));
            }
            Token::Sign(sign @ ('[' | ']' | '{' | '}' | '#')) => {
                return Err(format!("has a stray {sign}"));
            }
            Token::Field(letter, width) => {
                if !is_field(letter, width) {
                    let field = letter.to_string().repeat(width);
                    return Err(format!(
                        "has the unknown field {field}: write as in 'yyyy-MM-dd HH:mm:ss'"
                    ));
                }
                pieces.push(Piece::Field(letter, width));
            }
            Token::Sign(other) => pieces.push(Piece::Text(other.into())),
        }
    }
    match before_bracket {
        Some(_) => Err("has a bracket that is not closed".into()),
        None => Ok(pieces),
    }
}

/// How `strftime` spells a field that is written as a word.
pub(super) fn word_field(letter: char, width: usize) -> Option<&'static str> {
    match (letter, width) {
        ('M' | 'L', 3) => Some("%b"),
        ('M' | 'L', 4) => Some("%B"),
        ('E', 4) => Some("%A"),
        ('E', _) => Some("%a"),
        ('a', _) => Some("%p"),
        _ => None,
    }
}

fn is_field(letter: char, width: usize) -> bool {
    match letter {
        'a' | 'F' => width == 1,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => width <= 2,
        'D' | 'G' => width <= 3,
        'M' | 'L' | 'E' | 'Q' | 'q' => width <= 4,
        'X' | 'x' => width <= 3,
        'Z' => width <= 3 || width == 5,
        'y' => width <= 6,
        'S' => width <= 9,
        _ => false,
    }
}

pub(super) fn refusal(pattern: &str, reason: &str) -> DataFusionError {
    exec_datafusion_err!("the pattern '{pattern}' {reason}")
}
