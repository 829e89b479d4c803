//! Times the decoding of text that is in memory, on one thread.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use bytes::Bytes;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use lakelet_format_hive::in_memory::{TextKind, decode};

const ROWS: u64 = 100_000;
const COLUMNS: [(&str, &str); 7] = [
    ("id", "bigint"),
    ("quantity", "int"),
    ("price", "decimal(15,2)"),
    ("weight", "double"),
    ("shipped", "date"),
    ("mode", "string"),
    ("comment", "string"),
];

fn values(row: u64) -> [String; 7] {
    // Scattered, so that the processor cannot learn the lengths.
    let number = row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33;
    let comment = "carefully packed deposits sleep along the final requests";
    [
        row.to_string(),
        (number % 50).to_string(),
        format!("{}.{:02}", number % 100_000, number % 97),
        (f64::from(number as u32) / 1024.0).to_string(),
        format!(
            "199{}-{:02}-{:02}",
            number % 9,
            1 + number % 12,
            1 + number % 28
        ),
        ["AIR", "RAIL", "TRUCK"][number as usize % 3].into(),
        comment[number as usize % 43..].into(),
    ]
}

fn text(line: impl Fn([String; 7]) -> String) -> Bytes {
    String::from_iter((0..ROWS).map(|row| line(values(row)) + "\n")).into()
}

fn as_json(values: [String; 7]) -> String {
    let members = COLUMNS
        .iter()
        .zip(values)
        .map(|((name, hive_type), value)| match *hive_type {
            "date" | "string" => format!("{name:?}:{value:?}"),
            _ => format!("{name:?}:{value}"),
        });
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

fn decoding(criterion: &mut Criterion) {
    for (kind, text) in [
        (TextKind::Delimited, text(|values| values.join("\x01"))),
        (
            TextKind::OpenCsv,
            text(|values| values.map(|value| format!("{value:?}")).join(",")),
        ),
        (TextKind::SparkCsv, text(|values| values.join(","))),
        (TextKind::OpenXJson, text(as_json)),
    ] {
        let mut group = criterion.benchmark_group(format!("{kind:?}"));
        group.throughput(Throughput::Bytes(text.len() as u64));
        for (name, wanted) in [
            ("every column", &[0, 1, 2, 3, 4, 5, 6][..]),
            ("two columns", &[2, 4]),
        ] {
            group.bench_function(name, |bencher| {
                bencher.iter(|| decode(kind, &COLUMNS, &[], wanted, &text).expect("valid text"));
            });
        }
        group.finish();
    }
}

criterion_group!(benches, decoding);
criterion_main!(benches);
