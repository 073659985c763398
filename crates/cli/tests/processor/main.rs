//! An x86 processor as Linux's driver sees it: which one it is, and what goes into its registers.
//!
//! These run under `scripts/x86-guest`, as root and with `X86_GUEST_STEP` set, on 32 or 64 bits.

mod identity;
mod registers;
mod stat;
mod trace;

use std::process::Command;

use libtest_mimic::{Arguments, Completion, Trial};
use serde_json::Value;

fn main() {
    let tests: [(_, fn()); _] = [
        ("identity::the_catalogue_is_that_of_the_model", identity::catalogue),
        ("identity::reports_name_the_extensions", identity::extensions),
        ("registers::every_event_is_written_as_encoded", registers::every_event),
        ("registers::the_counter_page_agrees_with_the_kernel", registers::counter_page),
        ("stat::a_command_is_counted_as_encoded", stat::counts),
        ("stat::counts_pass_32_bits", stat::large_counts),
    ];
    let trials = tests.map(|(name, test)| {
        Trial::ignorable_test(name, move || {
            if std::env::var_os("X86_GUEST").is_none() {
                return Ok(Completion::ignored_with("this needs scripts/x86-guest"));
            }
            test();
            Ok(Completion::Completed)
        })
    });
    // There is one trace, and one set of registers.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials.into()).exit();
}

/// What `hwtally WORDS` prints, which must be JSON.
fn hwtally(words: &str) -> Value {
    let output =
        Command::new(env!("CARGO_BIN_EXE_hwtally")).args(words.split(' ')).output().unwrap();
    let text = if words.starts_with("stat") { &output.stderr } else { &output.stdout };
    assert!(output.status.success(), "{words}: {output:?}");
    serde_json::from_slice(text).unwrap_or_else(|_| panic!("{words}: {output:?}"))
}
