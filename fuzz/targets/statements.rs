//! Scripts, which are cut into statements and parsed. None is run.

#![no_main]

use lakelet_engine::{check_syntax, split_statements};
use lakelet_core::ErrorKind;

libfuzzer_sys::fuzz_target!(|script: &str| {
    let statements = split_statements(script);
    for statement in statements.complete.into_iter().chain([statements.rest]) {
        if let Err(error) = check_syntax(statement) {
            assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
        }
    }
});
