//! Reads back what the `apache-avro` crate writes.

use apache_avro::types::Value as Written;
use apache_avro::{Codec, Schema, Writer};
use proptest::prelude::*;

use super::AvroFile;
use crate::literal::Literal;

const SCHEMA: &str = r#"{"type": "record", "name": "entry", "fields": [
    {"name": "ignored", "type": {"type": "map", "values": {"type": "array", "items": "double"}}},
    {"name": "number", "type": ["null", "long"]},
    {"name": "texts", "type": {"type": "array", "items": "string"}},
    {"name": "tuple", "type": {"type": "record", "name": "tuple", "fields": [
        {"name": "a", "type": {"type": "fixed", "name": "two", "size": 2}},
        {"name": "b", "type": "two"},
        {"name": "c", "type": "null"}
    ]}}
]}"#;

type Row = (Option<i64>, Vec<String>, [u8; 2]);

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let texts = prop::collection::vec(".{0,5}", 0..3);
    prop::collection::vec((any::<Option<i64>>(), texts, any::<[u8; 2]>()), 1..6)
}

fn codecs() -> impl Strategy<Value = Codec> {
    prop::sample::select(&["null", "deflate", "snappy", "zstandard"][..])
        .prop_map(|name| name.parse().unwrap())
}

/// A file with a block for each row.
fn write(rows: &[Row], codec: Codec) -> Vec<u8> {
    let schema = Schema::parse_str(SCHEMA).unwrap();
    let mut writer = Writer::with_codec(&schema, Vec::new(), codec);
    let record = |fields: Vec<(&str, Written)>| {
        Written::Record(fields.into_iter().map(|(k, v)| (k.into(), v)).collect())
    };
    for (number, texts, pair) in rows {
        let ignored = [("k".into(), Written::Array(vec![1.5.into()]))];
        let texts = texts.iter().map(|text| text.as_str().into());
        let pair = Written::Fixed(2, pair.to_vec());
        let tuple = vec![("a", pair.clone()), ("b", pair), ("c", Written::Null)];
        let row = record(vec![
            ("ignored", Written::Map(ignored.into())),
            ("number", (*number).into()),
            ("texts", Written::Array(texts.collect())),
            ("tuple", record(tuple)),
        ]);
        writer.append(row).unwrap();
        writer.flush().unwrap();
    }
    writer.into_inner().unwrap()
}

fn read(bytes: &[u8]) -> lakelet_core::Result<Vec<Row>> {
    let mut rows = Vec::new();
    AvroFile::open(bytes)?.records(|record| {
        let mut row = Row::default();
        record.fields(|name, value| {
            match name {
                "number" => row.0 = Some(value.number()?),
                "texts" => value.items(|item| item.text().map(|text| row.1.push(text.into())))?,
                "tuple" => {
                    if let [_, Some(Literal::Bytes(pair)), None] = &*value.tuple()? {
                        row.2 = pair[..].try_into().unwrap_or_default();
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        rows.push(row);
        Ok(())
    })?;
    Ok(rows)
}

proptest! {
    #[test]
    fn what_was_written_is_read(rows in rows(), codec in codecs()) {
        prop_assert_eq!(read(&write(&rows, codec)).unwrap(), rows);
    }

    #[test]
    fn a_cut_is_noticed_except_between_blocks(rows in rows(), codec in codecs(), cut in 1..200usize) {
        let whole = write(&rows, codec);
        let part = &whole[..whole.len() - cut];
        prop_assert_eq!(read(part).is_ok(), part.ends_with(&whole[whole.len() - 16..]));
    }

    #[test]
    fn a_changed_byte_causes_no_panic(rows in rows(), codec in codecs(), at: prop::sample::Index, byte: u8) {
        let mut bytes = write(&rows, codec);
        *at.get_mut(&mut bytes) = byte;
        prop_assert!(read(&bytes).map_or(true, |read| read.len() == rows.len()));
    }
}
