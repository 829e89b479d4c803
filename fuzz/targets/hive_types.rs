//! The names of types in metastore records.

#![no_main]

use lakelet_core::types::{hive_type_name, parse_hive_type};

libfuzzer_sys::fuzz_target!(|name: &str| {
    if let Ok(data_type) = parse_hive_type(name) {
        let written = hive_type_name(&data_type);
        // A quoted field's name may hold signs that a written one cannot.
        if !name.contains('`') {
            assert_eq!(hive_type_name(&parse_hive_type(&written).unwrap()), written);
        }
    }
});
