//! Files that other writers make and ours never does, and damaged ones.

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, DurationMicrosecondArray, Int32Array, ListBuilder, RecordBatch, StringArray,
    StringBuilder, TimestampMillisecondArray, TimestampNanosecondArray, TimestampSecondArray,
};
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowWriter};
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaDataBuilder, KeyValue, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use datafusion::parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use crate::lake::Lake;

/// The rows of a table on one file, between `|`, or else the error.
async fn read(stored_as: &str, column: &str, file: impl AsRef<[u8]>) -> String {
    let lake = Lake::new();
    lake.write("t/f", file);
    let script = format!(
        "CREATE EXTERNAL TABLE t ({column}) STORED AS {stored_as} LOCATION '${{SCRATCH}}/t'; SELECT * FROM t"
    );
    match lake.run(&script).await {
        Ok(rows) => rows.unwrap().concat().join("|"),
        Err(error) => error.to_string(),
    }
}

#[track_caller]
fn assert_says(outcome: String, words: &str) {
    assert!(outcome.contains(words), "no {words:?} in {outcome}");
}

#[track_caller]
fn replaced(file: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    let mut count = 0;
    for at in 0..=file.len() - old.len() {
        if file[at..].starts_with(old) {
            file[at..at + old.len()].copy_from_slice(new);
            count += 1;
        }
    }
    assert!(count > 0, "the file lacks {old:?}");
    file
}

fn plain() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_dictionary_enabled(false)
}

/// With the one optional column `v`.
fn parquet(values: ArrayRef, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let properties = properties.build();
    let has_note = properties.key_value_metadata().is_some();
    let options = ArrowWriterOptions::new().with_skip_arrow_metadata(has_note);
    let rows = RecordBatch::try_from_iter_with_nullable([("v", values, true)]).unwrap();
    let options = options.with_properties(properties);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

fn numbers() -> Vec<u8> {
    parquet(Arc::new(Int32Array::from(vec![Some(1), None])), plain())
}

/// Two rows.
fn lists() -> Vec<u8> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.append_value([Some("caf#"), None]);
    lists.append_null();
    parquet(Arc::new(lists.finish()), plain())
}

/// With a later footer, which says something else of the column.
fn with_chunk(
    mut file: Vec<u8>,
    change: impl Fn(ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder,
) -> Vec<u8> {
    let mut stored = tempfile::tempfile().unwrap();
    stored.write_all(&file).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&stored);
    let mut footer = footer.unwrap().into_builder();
    let mut groups = footer.take_row_groups();
    let chunk = &mut groups[0].columns_mut()[0];
    *chunk = change(chunk.clone().into_builder()).build().unwrap();
    let footer = footer.set_row_groups(groups).build();
    ParquetMetaDataWriter::new(&mut file, &footer)
        .finish()
        .unwrap();
    file
}

#[tokio::test]
async fn parquet_text_that_is_not_utf8_is_read_as_in_java() {
    let latin1 = |file: Vec<u8>| replaced(&file, b"caf#", b"caf\xe9");
    for properties in [
        WriterProperties::builder(),
        plain(),
        plain().set_encoding(Encoding::DELTA_LENGTH_BYTE_ARRAY),
    ] {
        let file = parquet(Arc::new(StringArray::from(vec!["tea", "caf#"])), properties);
        assert_eq!(
            read("PARQUET", "v STRING", latin1(file)).await,
            "tea|caf\u{fffd}"
        );
    }
    let rows = read("PARQUET", "v ARRAY<STRING>", latin1(lists())).await;
    assert_eq!(rows, "[caf\u{fffd}, NULL]|NULL");
}

#[tokio::test]
async fn parquet_times_are_read_as_the_table_declares() {
    let cases: [(ArrayRef, _, _); 4] = [
        (
            Arc::new(TimestampMillisecondArray::from(vec![1234])),
            "v BIGINT",
            "1234",
        ),
        (
            Arc::new(DurationMicrosecondArray::from(vec![1234])),
            "v BIGINT",
            "1234",
        ),
        (
            Arc::new(TimestampNanosecondArray::from(vec![-1])),
            "v TIMESTAMP",
            "1969-12-31T23:59:59.999999",
        ),
        (
            Arc::new(TimestampSecondArray::from(vec![61])),
            "v TIMESTAMP",
            "1970-01-01T00:01:01",
        ),
    ];
    for (values, column, expected) in cases {
        assert_eq!(
            read("PARQUET", column, parquet(values, plain())).await,
            expected
        );
    }
}

#[tokio::test]
async fn what_java_passes_over_in_a_parquet_footer_does_no_harm() {
    let note = KeyValue::new(ARROW_SCHEMA_META_KEY.into(), "AAAA".to_owned());
    let properties = plain().set_key_value_metadata(Some(vec![note]));
    let file = parquet(Arc::new(Int32Array::from(vec![1])), properties);
    assert_eq!(read("PARQUET", "v INT", file).await, "1");

    let file = with_chunk(numbers(), |chunk| chunk.set_dictionary_page_offset(Some(0)));
    assert_eq!(read("PARQUET", "v INT", file).await, "1|NULL");

    // Dremio has a list of structs where Parquet has the length of a Bloom filter. Here, [{1: 5}].
    let file = with_chunk(numbers(), |chunk| {
        (chunk.set_bloom_filter_offset(Some(4))).set_bloom_filter_length(Some(1 << 21))
    });
    let file = replaced(
        &file,
        &[0x15, 0x80, 0x80, 0x80, 2],
        &[0x19, 0x1c, 0x15, 10, 0],
    );
    assert_eq!(read("PARQUET", "v INT", file).await, "1|NULL");

    // The file's count of rows stands before its list of one row group.
    let file = replaced(&lists(), &[0x16, 4, 0x19, 0x1c], &[0x16, 0, 0x19, 0x1c]);
    assert_eq!(
        read("PARQUET", "v ARRAY<STRING>", file).await,
        "[caf#, NULL]|NULL"
    );
}

#[tokio::test]
async fn codecs_and_encodings_that_are_not_read_are_named() {
    let file = with_chunk(numbers(), |chunk| chunk.set_compression(Compression::LZO));
    assert_says(
        read("PARQUET", "v INT", file).await,
        "LZO codec is not supported",
    );

    // A page's header names the encodings of its values and of both kinds of level.
    let bit_packed = |file: Vec<u8>| {
        replaced(
            &file,
            &[0x15, 0, 0x15, 6, 0x15, 6],
            &[0x15, 0, 0x15, 8, 0x15, 8],
        )
    };
    assert_says(
        read("PARQUET", "v INT", bit_packed(numbers())).await,
        "BIT_PACKED",
    );
    assert_says(
        read("PARQUET", "v ARRAY<STRING>", bit_packed(lists())).await,
        "BIT_PACKED",
    );

    assert_says(
        read("TEXTFILE", "v STRING", b"\x89LZO\0\r\n\x1a\n").await,
        "compressed with LZO",
    );
}

#[tokio::test]
async fn a_flipped_bit_in_our_own_parquet_is_an_error() {
    for format in ["parquet", "iceberg", "delta"] {
        let lake = Lake::new();
        let create = format!(
            "CREATE TABLE t WITH (format = '{format}', location = '${{SCRATCH}}/t') AS SELECT value AS n FROM range(50000)"
        );
        lake.rows(&create).await;
        // The filter makes the scan find a later page by its offset.
        assert_eq!(
            lake.rows("SELECT n FROM t WHERE n = 49000").await,
            ["49000"]
        );
        for path in lake
            .files("t")
            .iter()
            .filter(|path| path.ends_with(".parquet"))
        {
            let mut file = std::fs::read(path).unwrap();
            file[100] ^= 1;
            std::fs::write(path, file).unwrap();
        }
        assert_says(
            lake.error("SELECT sum(n) FROM t").await,
            "does not match its checksum",
        );
    }
}

/// With the one field `v`.
#[cfg(feature = "avro")]
fn avro(codec: &str, of_type: &str, rows: &[&[u8]]) -> Vec<u8> {
    let sized = |bytes: &[u8]| match bytes.len() * 2 {
        length @ ..128 => [&[length as u8], bytes].concat(),
        length => [&[length as u8 | 0x80, (length >> 7) as u8], bytes].concat(),
    };
    let schema =
        format!(r#"{{"type":"record","name":"r","fields":[{{"name":"v","type":{of_type}}}]}}"#);
    let mut file = b"Obj\x01\x04".to_vec();
    for text in ["avro.schema", &schema, "avro.codec", codec] {
        file.extend(sized(text.as_bytes()));
    }
    let sync = [7; 16];
    file.push(0);
    file.extend(sync);
    file.push(rows.len() as u8 * 2);
    file.extend(sized(&rows.concat()));
    file.extend(sync);
    file
}

#[cfg(feature = "avro")]
#[tokio::test]
async fn avro_values_are_read_as_the_table_declares() {
    let millis = r#"{"type":"long","logicalType":"timestamp-millis"}"#;
    let cases: [(_, &[&[u8]], _, _); 4] = [
        (
            r#"["bytes","string"]"#,
            &[b"\x02\x02a", b"\x00\x02b"],
            "v STRING",
            "a|b",
        ),
        (
            r#"["null","int","long"]"#,
            &[&[4, 2], &[0], &[2, 4]],
            "v BIGINT",
            "1|NULL|2",
        ),
        (r#""string""#, &[b"\x04a\xe9"], "v STRING", "a\u{fffd}"),
        (millis, &[&[10]], "v BIGINT", "5"),
    ];
    for (of_type, rows, column, expected) in cases {
        assert_eq!(
            read("AVRO", column, avro("null", of_type, rows)).await,
            expected
        );
    }
    let file = avro("lzo", r#""int""#, &[&[0]]);
    assert_says(
        read("AVRO", "v INT", file).await,
        "`lzo` codec is not supported",
    );
}

#[cfg(feature = "orc")]
#[tokio::test]
async fn orc_with_brotli_is_refused_by_name() {
    let path = format!("{}/files/rows/zlib.orc", crate::lake::FIXTURES);
    let file = std::fs::read(path).unwrap();
    let (data, postscript) = file.split_at(file.len() - 1 - usize::from(file[file.len() - 1]));
    let file = [data, &replaced(postscript, &[0x10, 1], &[0x10, 6])].concat();
    assert_says(
        read("ORC", "v INT", file).await,
        "Brotli codec is not supported",
    );
}
