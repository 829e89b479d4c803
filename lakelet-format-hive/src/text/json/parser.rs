//! Parses one JSON value into a flat list of nodes that point into its text.
//!
//! A general library would not do: numbers must keep their digits, Spark and the OpenX SerDe accept
//! more than JSON, and nothing may be allocated for the values that no column wants.

use std::borrow::Cow;
use std::ops::Range;

const MAX_DEPTH: usize = 500;
const ENDS_EARLY: &str = "it ends too early";
const OPEN_STRING: &str = "a string is not closed";

/// How much is accepted beyond JSON, `NaN`, the infinities and control characters in strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::text) enum Leniency {
    None,
    SingleQuotes,
    /// Also keys and strings without quotes, unknown escapes, and a comma before a closing bracket.
    Lax,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::text) enum Kind {
    #[default]
    Null,
    /// A number, a boolean, or whatever else has no quotes.
    Word,
    String,
    Array,
    Object,
}

#[derive(Default)]
pub(in crate::text) struct Node {
    kind: Kind,
    text: Range<u32>,
    /// How many nodes it takes with all that is in it. An object holds keys and values in turn.
    size: u32,
}

/// What is wrong, and the offset at which that showed.
pub(in crate::text) struct Fault {
    pub(in crate::text) cause: &'static str,
    pub(in crate::text) at: usize,
}

impl Fault {
    /// Whether more text could mend it.
    pub(in crate::text) fn is_cut_short(&self) -> bool {
        [ENDS_EARLY, OPEN_STRING].contains(&self.cause)
    }
}

/// The first value in `text`, and the text after it.
pub(in crate::text) fn parse<'a>(
    text: &'a str,
    leniency: Leniency,
    nodes: &'a mut Vec<Node>,
) -> Result<(Value<'a>, &'a str), Fault> {
    nodes.clear();
    let mut parser = Parser {
        text: text.as_bytes(),
        at: 0,
        leniency,
        nodes,
    };
    let outcome = parser.value(0);
    let at = parser.at;
    outcome.map_err(|cause| Fault { cause, at })?;
    let place = 0;
    Ok((Value { text, nodes, place }, text[at..].trim_ascii_start()))
}

struct Parser<'a> {
    text: &'a [u8],
    at: usize,
    leniency: Leniency,
    nodes: &'a mut Vec<Node>,
}

impl Parser<'_> {
    fn value(&mut self, depth: usize) -> Result<Kind, &'static str> {
        if depth > MAX_DEPTH {
            return Err("it nests more than 500 deep");
        }
        let first = self.peek()?;
        let start = self.at;
        let index = self.nodes.len();
        self.nodes.push(Node::default());
        let kind = match first {
            b'{' => self.items(Kind::Object, b'}', depth)?,
            b'[' => self.items(Kind::Array, b']', depth)?,
            b'"' => self.string(first)?,
            b'\'' if self.leniency >= Leniency::SingleQuotes => self.string(first)?,
            _ => self.word()?,
        };
        let text = start as u32..self.at as u32;
        let size = (self.nodes.len() - index) as u32;
        self.nodes[index] = Node { kind, text, size };
        Ok(kind)
    }

    fn items(&mut self, kind: Kind, closer: u8, depth: usize) -> Result<Kind, &'static str> {
        self.at += 1;
        let is_lax = self.leniency == Leniency::Lax;
        let mut may_close = true;
        while !(may_close && self.take(closer)?) {
            let first = self.value(depth + 1)?;
            if kind == Kind::Object {
                if first != Kind::String && !(is_lax && first == Kind::Word) {
                    return Err("a key is not a string");
                }
                if !self.take(b':')? {
                    return Err("a colon is missing");
                }
                self.value(depth + 1)?;
            }
            let has_comma = self.take(b',')?;
            if !has_comma && self.peek()? != closer {
                return Err("a comma is missing");
            }
            may_close = is_lax || !has_comma;
        }
        Ok(kind)
    }

    fn string(&mut self, quote: u8) -> Result<Kind, &'static str> {
        self.at += 1;
        loop {
            let distance = memchr::memchr2(quote, b'\\', &self.text[self.at..]);
            self.at += distance.ok_or(OPEN_STRING)? + 1;
            self.at += match self.text[self.at - 1..] {
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
                    5
                }
                [b'\\', escaped, ..] if escaped == quote || b"\"\\/bfnrt".contains(&escaped) => 1,
                [b'\\', b'\'', ..] if self.leniency >= Leniency::SingleQuotes => 1,
                [b'\\', escaped, ..] if escaped != b'u' && self.leniency == Leniency::Lax => 1,
                [b'\\', ..] => return Err("an escape is not valid"),
                _ => return Ok(Kind::String),
            };
        }
    }

    fn word(&mut self) -> Result<Kind, &'static str> {
        let rest = &self.text[self.at..];
        let is_lax = self.leniency == Leniency::Lax;
        let is_end = |byte: &u8| matches!(byte, b',' | b':' | b'"' | b'[' | b']' | b'{' | b'}');
        let word = rest[..rest.iter().position(is_end).unwrap_or(rest.len())].trim_ascii_end();
        self.at += word.len();
        match word {
            b"" => Err("a value is missing"),
            b"null" => Ok(Kind::Null),
            _ if is_lax && word.eq_ignore_ascii_case(b"null") => Ok(Kind::Null),
            b"true" | b"false" | b"NaN" | b"Infinity" | b"+Infinity" | b"-Infinity" | b"+INF"
            | b"-INF" => Ok(Kind::Word),
            _ if is_lax || is_number(word) => Ok(Kind::Word),
            _ => Err("a word or number is not valid"),
        }
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<u8, &'static str> {
        let rest = self.text[self.at..].trim_ascii_start();
        self.at = self.text.len() - rest.len();
        rest.first().copied().ok_or(ENDS_EARLY)
    }

    fn take(&mut self, sign: u8) -> Result<bool, &'static str> {
        let is_next = self.peek()? == sign;
        self.at += usize::from(is_next);
        Ok(is_next)
    }
}

fn is_number(word: &[u8]) -> bool {
    fn after_digits(text: &[u8]) -> Option<&[u8]> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &text[count..])
    }
    let mut rest = match word.strip_prefix(b"-").unwrap_or(word) {
        [b'0', rest @ ..] => Some(rest),
        digits => after_digits(digits),
    };
    if let Some([b'.', fraction @ ..]) = rest {
        rest = after_digits(fraction);
    }
    if let Some([b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..]) = rest {
        rest = after_digits(exponent);
    }
    rest.is_some_and(<[u8]>::is_empty)
}

#[derive(Clone, Copy)]
pub(in crate::text) struct Value<'a> {
    text: &'a str,
    nodes: &'a [Node],
    /// Among the nodes.
    pub(in crate::text) place: usize,
}

impl<'a> Value<'a> {
    pub(in crate::text) fn kind(self) -> Kind {
        self.nodes[self.place].kind
    }

    /// As it was written.
    pub(in crate::text) fn source(self) -> &'a str {
        let Range { start, end } = self.nodes[self.place].text;
        &self.text[start as usize..end as usize]
    }

    /// What a string holds, or the source of anything else.
    pub(in crate::text) fn text(self) -> Cow<'a, str> {
        match (self.kind(), self.source()) {
            (Kind::String, quoted) => unescaped(&quoted[1..quoted.len() - 1]),
            (_, source) => source.into(),
        }
    }

    /// The elements of an array.
    pub(in crate::text) fn items(self) -> impl Iterator<Item = Self> {
        let after = move |place: usize| place + self.nodes[place].size as usize;
        let inside = move |place: usize| (place < after(self.place)).then_some(place);
        std::iter::successors(inside(self.place + 1), move |place| inside(after(*place)))
            .map(move |place| self.at(place))
    }

    /// The keys and values of an object.
    pub(in crate::text) fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut items = self.items();
        std::iter::from_fn(move || Some((items.next()?.text(), items.next()?)))
    }

    /// Another value of the same text.
    pub(in crate::text) fn at(self, place: usize) -> Self {
        Self { place, ..self }
    }
}

/// The parser has checked the escapes. Half of a surrogate pair becomes U+FFFD.
fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(escape) = rest.find('\\') {
        plain.push_str(&rest[..escape]);
        rest = &rest[escape..];
        if rest.starts_with("\\u") {
            let units = std::iter::from_fn(|| {
                let (digits, after) = rest.strip_prefix("\\u")?.split_at_checked(4)?;
                rest = after;
                u16::from_str_radix(digits, 16).ok()
            });
            let characters = char::decode_utf16(units);
            plain.extend(characters.map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER)));
            continue;
        }
        let mut after = rest[1..].chars();
        plain.extend(after.next().map(|escaped| match escaped {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            itself => itself,
        }));
        rest = after.as_str();
    }
    (plain + rest).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value as Json;

    use super::*;

    fn to_json(value: Value<'_>) -> Json {
        match value.kind() {
            Kind::String => value.text().into(),
            Kind::Array => value.items().map(to_json).collect(),
            Kind::Object => value
                .members()
                .map(|(key, value)| (key, to_json(value)))
                .collect(),
            Kind::Null | Kind::Word => value.source().parse().unwrap(),
        }
    }

    fn parsed(text: &str, leniency: Leniency) -> Option<Json> {
        let mut nodes = Vec::new();
        let (value, rest) = parse(text, leniency, &mut nodes).ok()?;
        rest.is_empty().then(|| to_json(value))
    }

    #[test]
    fn deep_nesting_is_refused() {
        let fault = parse(&"[".repeat(100_000), Leniency::None, &mut Vec::new()).err();
        assert_eq!(
            fault.map(|fault| fault.cause),
            Some("it nests more than 500 deep")
        );
    }

    #[test]
    fn surrogates_make_one_character() {
        let text = parsed(r#""\ud83d\ude00 \ud83d\n""#, Leniency::None);
        assert_eq!(text, Some("😀 \u{fffd}\n".into()));
    }

    fn any_json() -> impl Strategy<Value = Json> {
        let leaf = prop_oneof![
            any::<Option<bool>>().prop_map(Json::from),
            any::<i64>().prop_map(Json::from),
            "(?s)[\\\\\"\u{1}é\n'a]{0,6}".prop_map(Json::from),
        ];
        leaf.prop_recursive(4, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
                prop::collection::vec((".{0,3}", inner), 0..4).prop_map(Json::from_iter),
            ]
        })
    }

    proptest! {
        #[test]
        fn json_round_trips(json in any_json()) {
            for leniency in [Leniency::None, Leniency::SingleQuotes, Leniency::Lax] {
                prop_assert_eq!(parsed(&json.to_string(), leniency), Some(json.clone()));
                prop_assert_eq!(parsed(&format!("{json:#}"), leniency), Some(json.clone()));
            }
        }

        #[test]
        fn damaged_json_is_judged_as_serde_json_judges_it(json in any_json(), at: prop::sample::Index, put in "[\\[\\]{}:,\"\\\\0. -]?") {
            let mut characters = Vec::from_iter(json.to_string().chars());
            let at = at.index(characters.len());
            characters.splice(at..=at, put.chars());
            let text = String::from_iter(characters);
            prop_assert_eq!(parsed(&text, Leniency::None), text.parse().ok());
        }
    }
}
