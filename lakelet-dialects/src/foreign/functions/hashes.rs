//! Digests and hashes.

use hmac::digest::core_api::BlockSizeUser;
use hmac::{Mac, SimpleHmac};
use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512};

use super::prelude::*;

const SPARK_SEED: u32 = 42;

pub(super) const FUNCTIONS: &[Function] = &[
    rows(HIVE_SPARK, "md5", "binary", Text, in_hex::<Md5>),
    rows(HIVE_SPARK, "sha, sha1", "binary", Text, in_hex::<Sha1>),
    rows(HIVE_SPARK, "sha2", "binary integer", Text, |r| {
        match r.int(1) {
            224 => in_hex::<Sha224>(r),
            0 | 256 => in_hex::<Sha256>(r),
            384 => in_hex::<Sha384>(r),
            512 => in_hex::<Sha512>(r),
            _ => ok(Datum::Null),
        }
    }),
    rows(ALL, "crc32", "binary", Long, |r| {
        ok(crc32fast::hash(r.bytes(0)))
    }),
    rows(TRINO, "md5", "binary", Binary, digest::<Md5>),
    rows(TRINO, "sha1", "binary", Binary, digest::<Sha1>),
    rows(TRINO, "sha256", "binary", Binary, digest::<Sha256>),
    rows(TRINO, "sha512", "binary", Binary, digest::<Sha512>),
    rows(TRINO, "hmac_md5", "binary binary", Binary, signed::<Md5>),
    rows(TRINO, "hmac_sha1", "binary binary", Binary, signed::<Sha1>),
    rows(
        TRINO,
        "hmac_sha256",
        "binary binary",
        Binary,
        signed::<Sha256>,
    ),
    rows(
        TRINO,
        "hmac_sha512",
        "binary binary",
        Binary,
        signed::<Sha512>,
    ),
    rows(TRINO, "xxhash64", "binary", Binary, |r| {
        ok(twox_hash::XxHash64::oneshot(0, r.bytes(0))
            .to_be_bytes()
            .to_vec())
    }),
    built(SPARK, "xxhash64", "any any*", |c| c.as_own("xxhash64")),
    all_rows(SPARK, "hash", "any any*", Int, |r| {
        ok((0..r.len()).try_fold(SPARK_SEED, |seed, position| {
            murmur(r, &r.datum(position), r.data_type(position), seed)
        })? as i32)
    }),
];

fn digest<D: Digest>(row: &Row<'_>) -> Result<Datum> {
    ok(D::digest(row.bytes(0)).to_vec())
}

fn in_hex<D: Digest>(row: &Row<'_>) -> Result<Datum> {
    ok(hex::encode(D::digest(row.bytes(0))))
}

fn signed<D: Digest + BlockSizeUser>(row: &Row<'_>) -> Result<Datum> {
    if row.bytes(1).is_empty() {
        return Err(row.invalid("has an empty key"));
    }
    let mac = <SimpleHmac<D> as Mac>::new_from_slice(row.bytes(1)).map_err(Error::internal)?;
    ok(mac
        .chain_update(row.bytes(0))
        .finalize()
        .into_bytes()
        .to_vec())
}

/// Spark's Murmur3, which is not the usual one: each of the last bytes is a word of its own.
fn murmur(row: &Row<'_>, datum: &Datum, data_type: &DataType, seed: u32) -> Result<u32> {
    let bytes = match (datum, data_type) {
        (Datum::Null, _) => return Ok(seed),
        (Datum::List(items), DataType::List(element)) => {
            return items.iter().try_fold(seed, |seed, item| {
                murmur(row, item, element.data_type(), seed)
            });
        }
        (Datum::List(items), DataType::Struct(fields)) => {
            return items
                .iter()
                .zip(fields)
                .try_fold(seed, |seed, (item, field)| {
                    murmur(row, item, field.data_type(), seed)
                });
        }
        (Datum::Boolean(flag), _) => u32::from(*flag).to_le_bytes().to_vec(),
        (Datum::Integer(number), DataType::Int64 | DataType::Timestamp(..)) => {
            number.to_le_bytes().to_vec()
        }
        (Datum::Integer(number), _) => (*number as i32).to_le_bytes().to_vec(),
        (Datum::Decimal(digits), DataType::Decimal128(..=18, _)) => {
            (*digits as i64).to_le_bytes().to_vec()
        }
        (Datum::Float(number), DataType::Float32) => (number.0 as f32 + 0.0).to_le_bytes().to_vec(),
        (Datum::Float(number), _) => (number.0 + 0.0).to_le_bytes().to_vec(),
        (Datum::Text(text), _) => text.as_bytes().to_vec(),
        (Datum::Bytes(bytes), _) => bytes.clone(),
        _ => return Err(row.unusual(type_name(data_type))),
    };
    let (words, last) = bytes.as_chunks::<4>();
    let words = words
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .chain(last.iter().map(|byte| *byte as i8 as u32));
    let mixed = words.fold(seed, |hash, word| {
        let word = word
            .wrapping_mul(0xcc9e_2d51)
            .rotate_left(15)
            .wrapping_mul(0x1b87_3593);
        (hash ^ word)
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64)
    });
    let steps = [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35), (16, 1)];
    Ok(steps
        .into_iter()
        .fold(mixed ^ bytes.len() as u32, |hash, (shift, factor)| {
            (hash ^ hash >> shift).wrapping_mul(factor)
        }))
}
