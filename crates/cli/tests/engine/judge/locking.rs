//! `mlockall` locks what it would natively, and none of the engine's memory.

use std::fs;

use libtest_mimic::Trial;

use super::guest::{self, Guest};
use super::{Verdict, require, trial};

const MODES: &[&str] = &[
    "all",
    "current",
    "future",
    "on_fault",
    "future_then_current",
    "unlocked_again",
    "bad_flags",
    "low_limit",
    "no_limit_at_all",
];
/// The status of a guest that may not set its limit.
const HARD_LIMIT_IS_LOW: i32 = 77;

pub fn trials() -> Vec<Trial> {
    let both = |&mode: &&'static str| {
        [("as_it_is", false), ("unprivileged", true)].map(|(who, is_plain)| {
            trial(format!("locking::{mode}_{who}"), move || locks_as_natively(mode, is_plain))
        })
    };
    MODES.iter().flat_map(both).collect()
}

fn locks_as_natively(mode: &str, is_plain: bool) -> Verdict {
    let guest = Guest::build(&guest::source("locking.c"), "-pthread").unwrap().arg(mode);
    let guest = if is_plain { guest.restricted("without_capabilities") } else { guest };
    let kilobytes = || -> Vec<u64> {
        let text = fs::read_to_string(guest.path("stderr")).unwrap();
        text.split_whitespace().map(|word| word.parse().expect(&text)).collect()
    };
    let native = guest.native();
    require(native.status != HARD_LIMIT_IS_LOW, "ulimit -l is under 8 MB")?;
    let natively = kilobytes();
    let counted = guest.counted(&[]);
    counted.outcome.assert_same_as(&native);
    assert!(native.status == 0 && counted.count("instructions") > 0);
    let (locked, resident) = (kilobytes()[0], kilobytes()[1]);
    // The stack may have grown by a few pages more or less.
    assert!(locked.abs_diff(natively[0]) <= 32, "{locked} KB locked, natively {natively:?}");
    assert!(resident < 64 << 10, "{resident} KB resident");
    Ok(())
}
