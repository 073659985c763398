//! Lists of events, as `-e` takes them, or `-M` after that word. Nothing is opened.
#![no_main]

use hwtally::Counter;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let checked = match text.strip_prefix("-M ") {
        Some(metrics) => Counter::builder().metrics([metrics]).check("tsc"),
        None => Counter::builder().check(text),
    };
    if let Err(error) = checked {
        assert!(!error.to_string().contains('\u{1b}'));
        assert!(error.span().is_none_or(|span| span.start <= span.end));
    }
});
