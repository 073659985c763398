//! Programs, as their symbols, unwind ranges and debug information are read.
#![no_main]

use std::fs::File;

use hwtally_profile::{Detail, Symbols};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = hwtally_fuzz::file("program", bytes);
    let Some(symbols) = Symbols::read(File::open(&path).unwrap(), &path, Detail::Inlined) else {
        return;
    };
    let starts = symbols.function_starts();
    assert!(starts.is_sorted());
    let picked = symbols.code_of("", |_| true).into_iter().map(|code| code.end - 1);
    for offset in starts.into_iter().take(100).chain(picked).flat_map(|at| [at, at / 32 * 32]) {
        assert!(symbols.locate(offset).offsets.contains(&offset));
    }
});
