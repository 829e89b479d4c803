//! Decodes text that is in memory, for benchmarks and for tests of the parsers.

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Fields};
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::Result;
use lakelet_core::format::Notices;
use lakelet_core::scan::ReadRequest;
use lakelet_core::types::parse_hive_type;

pub use super::TextKind;
use super::{Settings, TextReader};

/// The `wanted` ones of some columns, which are given by name and Hive type.
pub fn decode(
    kind: TextKind,
    columns: &[(&str, &str)],
    settings: &[(&str, &str)],
    wanted: &[usize],
    text: &Bytes,
) -> Result<Vec<RecordBatch>> {
    let fields = (columns.iter())
        .map(|(name, hive_type)| Ok(Field::new(*name, parse_hive_type(hive_type)?, true)))
        .collect::<Result<Fields>>()?;
    let setting = |key: &str| Some(settings.iter().find(|pair| pair.0 == key)?.1);
    let reader = TextReader::new(kind, fields, Settings(&setting), &Notices::default())?;
    let chunks = Vec::from_iter(text.chunks(1 << 20).map(|chunk| Ok(text.slice_ref(chunk))));
    let request = ReadRequest::new(wanted.to_vec());
    let rows = reader.rows(stream::iter(chunks).boxed(), &request, "memory".into())?;
    futures::executor::block_on(rows.try_collect())
}

/// The rows of a table whose columns are the strings `c0`, `c1` and so on.
#[cfg(test)]
pub(super) fn strings(
    kind: TextKind,
    width: usize,
    settings: &[(&str, &str)],
    text: &str,
) -> Vec<Vec<Option<String>>> {
    use datafusion::arrow::array::{Array, ArrayRef, AsArray};

    let names = Vec::from_iter((0..width).map(|number| format!("c{number}")));
    let columns = Vec::from_iter(names.iter().map(|name| (name.as_str(), "string")));
    let wanted = Vec::from_iter(0..width);
    let text = text.to_owned().into();
    let mut rows = Vec::new();
    for batch in decode(kind, &columns, settings, &wanted, &text).unwrap() {
        for row in 0..batch.num_rows() {
            let cell = |column: &ArrayRef| {
                (column.is_valid(row)).then(|| column.as_string_view().value(row).to_owned())
            };
            rows.push(batch.columns().iter().map(cell).collect());
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const COLUMNS: [(&str, &str); 6] = [
        ("a", "array<map<int,date>>"),
        ("b", "struct<a:decimal(5,2),b:array<boolean>>"),
        ("c", "string"),
        ("d", "timestamp"),
        ("e", "double"),
        ("f", "binary"),
    ];
    const PIECES: [&[u8]; 24] = [
        b"{",
        b"}",
        b"[",
        b"]",
        b",",
        b":",
        b"\"",
        b"'",
        b"\\",
        b"\n",
        b"\r",
        b" ",
        b"\x01",
        b"\x02",
        b"\x03",
        b"\xff",
        b"\xc3\xa9",
        b"{\"a\":",
        b"{\"b\":",
        b"\"c\":",
        b"1",
        b"null",
        b"\\ud800",
        b"2024-02-29",
    ];

    proptest! {
        #[test]
        fn any_text_gives_the_same_number_of_rows_whichever_columns_are_read(
            pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..40),
            key in prop::sample::select(&["multiLine", "lakelet.strict"][..]),
            is_set in prop::sample::select(&["true", "false"][..]),
        ) {
            use TextKind::*;
            let text = pieces.concat().into();
            let settings = [(key, is_set)];
            for kind in [Delimited, OpenCsv, HCatalogJson, OpenXJson, SparkCsv, SparkJson] {
                let rows = |wanted: &[usize]| {
                    let batches = decode(kind, &COLUMNS, &settings, wanted, &text).map_err(|error| error.summary())?;
                    Ok::<usize, String>(batches.iter().map(RecordBatch::num_rows).sum())
                };
                prop_assert_eq!(rows(&[0, 1, 2, 3, 4, 5]), rows(&[]), "{:?}", kind);
            }
        }
    }
}
