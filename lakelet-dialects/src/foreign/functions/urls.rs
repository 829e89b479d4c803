//! The parts of a URL, and its escapes.

use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;

use super::prelude::*;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'*')
    .remove(b' ');

/// The form that RFC 3986 gives.
static URL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"^(?:(?<protocol>[A-Za-z][A-Za-z0-9+.-]*):)?(?://(?:[^/?#@]*@)?(?<host>[^/?#:]*)(?::(?<port>[0-9]*))?)?(?<path>[^?#]*)(?:\?(?<query>[^#]*))?(?:#(?<fragment>[^#]*))?$").ok()
});

pub(super) const FUNCTIONS: &[Function] = &[
    built(HIVE_SPARK, "parse_url", "text text text?", |c| {
        c.as_own("parse_url")
    }),
    rows(SPARK_TRINO, "url_encode", "text", Text, |r| {
        ok(utf8_percent_encode(r.text(0), ESCAPED)
            .to_string()
            .replace(' ', "+"))
    }),
    rows(SPARK_TRINO, "url_decode", "text", Text, |r| {
        ok(decoded(&r.text(0).replace('+', " "))
            .ok_or_else(|| r.invalid("was given a % that starts no escape"))?)
    }),
    rows(
        TRINO,
        "url_extract_protocol, url_extract_host, url_extract_path, url_extract_query, url_extract_fragment",
        "text",
        Text,
        |r| ok(part(r, &r.name["url_extract_".len()..])?.and_then(decoded)),
    ),
    rows(TRINO, "url_extract_port", "text", Long, |r| {
        ok(part(r, "port")?.and_then(|port| port.parse::<i64>().ok()))
    }),
    rows(TRINO, "url_extract_parameter", "text text", Text, |r| {
        let mut pairs = part(r, "query")?
            .into_iter()
            .flat_map(|query| query.split('&'))
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        ok(pairs
            .find(|(key, _)| *key == r.text(1))
            .and_then(|(_, value)| decoded(&value.replace('+', " "))))
    }),
];

fn decoded(text: &str) -> Option<String> {
    let is_escape = |rest: &str| {
        rest.get(..2)
            .is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
    };
    text.split('%')
        .skip(1)
        .all(is_escape)
        .then(|| percent_decode_str(text).decode_utf8_lossy().into_owned())
}

/// `None` if it is no URL to Java, and empty if it lacks the part.
fn part<'r>(row: &'r Row<'_>, name: &str) -> Result<Option<&'r str>> {
    let text = row.text(0);
    let is_valid = !text.contains(|sign: char| {
        sign.is_whitespace() || sign.is_control() || "\"<>\\^`{|}".contains(sign)
    }) && decoded(text).is_some();
    let Some(parts) = URL
        .as_ref()
        .and_then(|url| url.captures(text))
        .filter(|_| is_valid)
    else {
        return Ok(None);
    };
    let of = |name| parts.name(name).map_or("", |part| part.as_str());
    let is_opaque =
        !of("protocol").is_empty() && parts.name("host").is_none() && !of("path").starts_with('/');
    if is_opaque || of("host").contains('[') {
        return Err(row.unusual(format!("'{text:.100}'")));
    }
    // Java has no host and no port for a name that the DNS could not have.
    let has_host = of("host")
        .chars()
        .all(|sign| sign.is_ascii_alphanumeric() || "-.".contains(sign));
    Ok(Some(if !has_host && ["host", "port"].contains(&name) {
        ""
    } else {
        of(name)
    }))
}
