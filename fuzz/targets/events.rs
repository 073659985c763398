//! Lists of events, as `-e` and `-M` take them. Nothing is opened.
#![no_main]

use hwtally::Counter;
use hwtally::internal::{check_events, with_metrics};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for builder in [Counter::builder(), with_metrics(Counter::builder(), &[text.into()])] {
        if let Err(error) = check_events(&builder, text) {
            assert!(!error.to_string().contains('\u{1b}'));
            assert!(error.span().is_none_or(|span| span.start <= span.end));
        }
    }
});
