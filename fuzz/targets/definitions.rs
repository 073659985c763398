//! Files of definitions.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let builder = hwtally::Counter::builder().definitions(hwtally_fuzz::file("a.toml", bytes));
    if let Err(error) = builder.check("a,b") {
        assert!(!error.to_string().contains('\u{1b}'));
    }
});
