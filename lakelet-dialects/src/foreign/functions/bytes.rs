//! Binary values, and their encodings.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::prelude::*;

/// The length of a line of Spark's Base64.
const MIME_LINE: usize = 76;

pub(super) const FUNCTIONS: &[Function] = &[
    rows(ALL, "concat, ||", "binary binary binary*", Binary, |r| {
        ok(Vec::from_iter(
            (0..r.len()).flat_map(|position| r.bytes(position)).copied(),
        ))
    }),
    rows(SPARK, "lpad, rpad", "binary integer binary?", Binary, |r| {
        let length = r.allow(r.int(1), 1)?;
        let kept = &r.bytes(0)[..length.min(r.bytes(0).len())];
        let padding = Vec::from_iter(
            (if r.has(2) { r.bytes(2) } else { &[0] })
                .iter()
                .copied()
                .cycle()
                .take(length - kept.len()),
        );
        ok(if r.name == "lpad" {
            [&padding, kept]
        } else {
            [kept, &padding]
        }
        .concat())
    }),
    rows(TRINO, "reverse", "binary", Binary, |r| {
        ok(Vec::from_iter(r.bytes(0).iter().rev().copied()))
    }),
    rows(HIVE_SPARK, "hex", "text", Text, |r| {
        ok(hex::encode_upper(r.bytes(0)))
    }),
    rows(HIVE_SPARK, "hex", "binary", Text, |r| {
        ok(hex::encode_upper(r.bytes(0)))
    }),
    rows(TRINO, "to_hex", "binary", Text, |r| {
        ok(hex::encode_upper(r.bytes(0)))
    }),
    rows(HIVE_SPARK, "unhex", "text", Binary, |r| {
        ok(unhex(r.text(0)))
    }),
    rows(TRINO, "from_hex", "text", Binary, |r| {
        decoded(r, hex::decode(r.text(0)).ok())
    }),
    rows(SPARK, "base64", "binary", Text, |r| {
        ok(in_lines(r.bytes(0)))
    }),
    rows(TRINO, "to_base64", "binary", Text, |r| {
        ok(STANDARD.encode(r.bytes(0)))
    }),
    rows(TRINO, "to_base64url", "binary", Text, |r| {
        ok(URL_SAFE.encode(r.bytes(0)))
    }),
    rows(SPARK, "unbase64", "text", Binary, |r| {
        let known = r.text(0).replace(
            |sign: char| !sign.is_ascii_alphanumeric() && !"+/=".contains(sign),
            "",
        );
        decoded(r, from_base64(&known, &base64::alphabet::STANDARD))
    }),
    rows(TRINO, "from_base64", "text", Binary, |r| {
        decoded(r, from_base64(r.text(0), &base64::alphabet::STANDARD))
    }),
    rows(TRINO, "from_base64url", "text", Binary, |r| {
        decoded(r, from_base64(r.text(0), &base64::alphabet::URL_SAFE))
    }),
    rows(TRINO, "to_base32", "binary", Text, |r| {
        ok(data_encoding::BASE32.encode(r.bytes(0)))
    }),
    rows(TRINO, "from_base32", "text", Binary, |r| {
        decoded(
            r,
            data_encoding::BASE32_NOPAD
                .decode(r.text(0).trim_end_matches('=').as_bytes())
                .ok(),
        )
    }),
    rows(TRINO, "to_utf8", "text", Binary, |r| ok(r.bytes(0))),
    rows(TRINO, "from_utf8", "binary", Text, |r| ok(lossy(r))),
    rows(SPARK, "make_valid_utf8", "binary", Text, |r| ok(lossy(r))),
    rows(SPARK, "is_valid_utf8", "binary", Boolean, |r| {
        ok(str::from_utf8(r.bytes(0)).is_ok())
    }),
    rows(SPARK, "validate_utf8", "binary", Text, valid_text),
    rows(HIVE_SPARK, "encode", "text text", Binary, |r| {
        require_utf8(r).and_then(|()| ok(r.bytes(0)))
    }),
    rows(HIVE_SPARK, "decode", "binary text", Text, |r| {
        require_utf8(r).and_then(|()| valid_text(r))
    }),
    rows(SPARK, "to_binary", "text text?", Binary, |r| {
        match r.text_or(1, "hex").to_lowercase().as_str() {
            "hex" => decoded(r, unhex(r.text(0))),
            "utf-8" | "utf8" => ok(r.bytes(0)),
            "base64" => decoded(
                r,
                from_base64(
                    &r.text(0).replace(char::is_whitespace, ""),
                    &base64::alphabet::STANDARD,
                ),
            ),
            _ => Err(r.invalid("takes the format hex, utf-8 or base64")),
        }
    }),
    rows(
        SPARK,
        "to_char, to_varchar",
        "binary text",
        Text,
        |r| match r.text(1).to_lowercase().as_str() {
            "hex" => ok(hex::encode_upper(r.bytes(0))),
            "utf-8" => valid_text(r),
            "base64" => ok(in_lines(r.bytes(0))),
            _ => Err(r.invalid("takes the format hex, utf-8 or base64")),
        },
    ),
    rows(TRINO, "to_big_endian_32", "integer", Binary, |r| {
        ok(i32::try_from(r.int(0))
            .map_err(|_| r.invalid("takes an INTEGER"))?
            .to_be_bytes()
            .to_vec())
    }),
    rows(TRINO, "to_big_endian_64", "integer", Binary, |r| {
        ok(r.int(0).to_be_bytes().to_vec())
    }),
    rows(TRINO, "to_ieee754_32", "double", Binary, |r| {
        ok((r.double(0) as f32).to_be_bytes().to_vec())
    }),
    rows(TRINO, "to_ieee754_64", "double", Binary, |r| {
        ok(r.double(0).to_be_bytes().to_vec())
    }),
    rows(TRINO, "from_big_endian_32", "binary", Int, |r| {
        ok(i32::from_be_bytes(exactly(r)?))
    }),
    rows(TRINO, "from_big_endian_64", "binary", Long, |r| {
        ok(i64::from_be_bytes(exactly(r)?))
    }),
    rows(
        TRINO,
        "from_ieee754_32",
        "binary",
        Of(|_| DataType::Float32),
        |r| ok(f64::from(f32::from_be_bytes(exactly(r)?))),
    ),
    rows(TRINO, "from_ieee754_64", "binary", Double, |r| {
        ok(f64::from_be_bytes(exactly(r)?))
    }),
];

fn decoded(row: &Row<'_>, bytes: Option<Vec<u8>>) -> Result<Datum> {
    bytes
        .map(Datum::from)
        .ok_or_else(|| row.invalid(format!("cannot decode '{:.100}'", row.text(0))))
}

fn unhex(digits: &str) -> Option<Vec<u8>> {
    hex::decode(format!("{}{digits}", "0".repeat(digits.len() % 2))).ok()
}

fn in_lines(bytes: &[u8]) -> String {
    Vec::from_iter(
        STANDARD
            .encode(bytes)
            .as_bytes()
            .chunks(MIME_LINE)
            .map(String::from_utf8_lossy),
    )
    .join("\r\n")
}

fn from_base64(text: &str, alphabet: &base64::alphabet::Alphabet) -> Option<Vec<u8>> {
    let lenient = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(alphabet, lenient).decode(text).ok()
}

fn lossy(row: &Row<'_>) -> String {
    String::from_utf8_lossy(row.bytes(0)).into_owned()
}

fn valid_text(row: &Row<'_>) -> Result<Datum> {
    ok(str::from_utf8(row.bytes(0))
        .map_err(|_| row.invalid("was given bytes that are not UTF-8"))?)
}

fn require_utf8(row: &Row<'_>) -> Result<()> {
    if row.text(1).eq_ignore_ascii_case("utf-8") {
        Ok(())
    } else {
        Err(row.unusual(format!("the character set {:.40}", row.text(1))))
    }
}

fn exactly<const LENGTH: usize>(row: &Row<'_>) -> Result<[u8; LENGTH]> {
    row.bytes(0)
        .try_into()
        .map_err(|_| row.invalid(format!("takes {LENGTH} bytes")))
}
