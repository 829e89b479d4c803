//! Reads Java's patterns for dates and times, such as `yyyy/MM/dd'T'HH:mm`.
//!
//! Joda, `java.time` and Spark share this syntax, and differ in the fields that they have.

/// One part of a pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    /// A letter, and how often it is repeated.
    Field(char, usize),
    /// Text that stood in quotes. Two quotes in a row are one.
    Quoted(String),
    /// Any other character. To `java.time`, square brackets hold an optional section.
    Sign(char),
}

/// `None` if a quote is not closed.
pub fn tokens(pattern: &str) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut rest = pattern.chars().peekable();
    while let Some(character) = rest.next() {
        tokens.push(match character {
            '\'' if rest.next_if_eq(&'\'').is_some() => Token::Quoted("'".into()),
            '\'' => {
                let mut text = String::new();
                loop {
                    match rest.next()? {
                        '\'' if rest.next_if_eq(&'\'').is_none() => break Token::Quoted(text),
                        quoted => text.push(quoted),
                    }
                }
            }
            letter if letter.is_ascii_alphabetic() => Token::Field(
                letter,
                1 + std::iter::from_fn(|| rest.next_if_eq(&letter)).count(),
            ),
            other => Token::Sign(other),
        });
    }
    Some(tokens)
}
