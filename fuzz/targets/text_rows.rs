//! The rows of a text file. The first byte chooses the SerDe, and the second its settings.

#![no_main]

use lakelet_format_hive::in_memory::TextKind::*;
use lakelet_format_hive::in_memory::decode;

const COLUMNS: [(&str, &str); 10] = [
    ("a", "int"),
    ("b", "string"),
    ("c", "decimal(10,2)"),
    ("d", "timestamp"),
    ("e", "array<map<string,date>>"),
    ("f", "struct<a:bigint,b:array<boolean>>"),
    ("g", "double"),
    ("h", "binary"),
    ("i", "date"),
    ("j", "tinyint"),
];

/// Each bit of the second byte turns one group on. A SerDe reads only its own keys.
const SETTINGS: [&[(&str, &str)]; 8] = [
    &[("field.delim", ","), ("separatorChar", "\t"), ("sep", "||")],
    &[
        ("escape.delim", "\\"),
        ("escapeChar", "\""),
        ("escape", "\""),
    ],
    &[
        ("serialization.last.column.takes.rest", "true"),
        ("dots.in.keys", "true"),
    ],
    &[
        ("serialization.null.format", ""),
        ("nullValue", "-"),
        ("case.insensitive", "false"),
    ],
    &[
        ("timestamp.formats", "yyyy/MM/dd HH:mm,millis"),
        ("timestampFormat", "yyyyMMdd[HH]"),
    ],
    &[
        ("multiLine", "true"),
        ("collection.delim", ";"),
        ("lakelet.strict", "true"),
    ],
    &[("ignore.malformed.json", "true"), ("mode", "DROPMALFORMED")],
    &[
        ("skip.header.line.count", "1"),
        ("skip.footer.line.count", "1"),
        ("header", "true"),
    ],
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, chosen, text @ ..] = input else {
        return;
    };
    let kinds = [
        Delimited,
        OpenCsv,
        HCatalogJson,
        OpenXJson,
        SparkCsv,
        SparkJson,
    ];
    let kind = kinds[usize::from(*kind) % kinds.len()];
    let groups = SETTINGS
        .iter()
        .enumerate()
        .filter(|(bit, _)| chosen >> bit & 1 == 1);
    let settings: Vec<_> = groups.flat_map(|(_, group)| *group).copied().collect();
    let wanted: Vec<_> = (0..COLUMNS.len()).collect();
    for batch in
        decode(kind, &COLUMNS, &settings, &wanted, &text.to_vec().into()).unwrap_or_default()
    {
        for column in batch.columns() {
            column.to_data().validate_full().unwrap();
        }
    }
});
