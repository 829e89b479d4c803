//! `parse_url`, which gives the parts of a URL as they are written.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, StringArray};
use datafusion::arrow::datatypes::DataType::Utf8;
use datafusion::error::Result;

use super::call::Call;
use super::parameters::Parameter::Text;
use super::scalar::Scalar;

pub(super) fn functions() -> Vec<Scalar> {
    vec![Scalar::new("parse_url", &[]).optional(&[Text; 3], 2, Utf8, parse_url)]
}

fn parse_url(call: &Call) -> Result<ArrayRef> {
    let urls = call.texts(0)?;
    let names = call.texts(1)?;
    let nulls = call.nulls();
    let keys = call.has(2).then(|| call.texts(2)).transpose()?;
    let parts = (0..urls.len()).map(|row| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        let url = urls.value(row);
        let name = names.value(row);
        if !is_valid(url) {
            return Err(call.error(format!("was given '{url}', which is not a URL")));
        }
        Ok(match &keys {
            None => part(url, name),
            Some(keys) => part(url, name)
                .filter(|_| name == "QUERY")
                .and_then(|query| {
                    let mut pairs = query.split('&');
                    pairs.find_map(|pair| pair.strip_prefix(keys.value(row))?.strip_prefix('='))
                }),
        })
    });
    Ok(Arc::new(parts.collect::<Result<StringArray>>()?))
}

fn is_valid(url: &str) -> bool {
    let is_barred =
        |sign: char| sign.is_whitespace() || sign.is_control() || "\"<>\\^`{|}".contains(sign);
    let starts_with_byte =
        |text: &str| text.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    !url.contains(is_barred) && url.split('%').skip(1).all(starts_with_byte)
}

fn cut(text: &str, sign: char) -> (&str, Option<&str>) {
    text.split_once(sign)
        .map_or((text, None), |(before, after)| (before, Some(after)))
}

fn part<'a>(url: &'a str, name: &str) -> Option<&'a str> {
    let (rest, fragment) = cut(url, '#');
    let (scheme, rest) = match cut(rest, ':') {
        (scheme, Some(rest)) if !scheme.contains(['/', '?']) => (Some(scheme), rest),
        _ => (None, rest),
    };
    let (authority, file) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
        None => ("", rest),
    };
    let (user, address) = authority
        .split_once('@')
        .map_or((None, authority), |(user, address)| (Some(user), address));
    let host = address
        .find(']')
        .map_or(cut(address, ':').0, |end| &address[..=end]);
    let is_in_host = |sign: char| sign.is_ascii_alphanumeric() || ".-[:]".contains(sign);
    let is_host = !host.is_empty() && host.chars().all(is_in_host);
    match name {
        "PROTOCOL" => scheme,
        "REF" => fragment,
        // One such as `mailto:name` has no other parts.
        _ if scheme.is_some() && !rest.starts_with('/') => None,
        "AUTHORITY" => Some(authority).filter(|authority| !authority.is_empty()),
        "USERINFO" => user.filter(|_| is_host),
        "HOST" => is_host.then_some(host),
        "FILE" => Some(file),
        "PATH" => Some(cut(file, '?').0),
        "QUERY" => cut(file, '?').1,
        _ => None,
    }
}
