//! Names such as `dt=2026-01-01/country=CN`.

#![no_main]

use lakelet_core::metastore::{parse_partition_name, partition_name};

libfuzzer_sys::fuzz_target!(|name: &str| {
    let any_text = vec![(name.to_owned(), name.to_owned())];
    for pairs in parse_partition_name(name).into_iter().chain([any_text]) {
        assert_eq!(
            parse_partition_name(&partition_name(pairs.clone())),
            Some(pairs)
        );
    }
});
