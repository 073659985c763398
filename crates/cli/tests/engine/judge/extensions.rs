//! State that few processors have: AVX-512's registers, and the shadow stack. Each trial builds its
//! program before it is skipped, so that `scripts/x86-guest` can run it.

use libtest_mimic::Trial;

use super::guest::Guest;
use super::launching::runs_natively;
use super::{Verdict, judge, require, trial};

pub fn trials() -> Vec<Trial> {
    let registers = ["avx512_across_blocks", "avx512_across_a_handler", "avx512_in_children"]
        .map(|case| trial(format!("extensions::{case}"), move || avx512(case)));
    let stacks = [
        ("shadow_stack", 0),
        ("shadow_stack_and_handler", 0),
        ("shadow_stack_and_crash", 128 + libc::SIGILL),
        ("shadow_stack_still_protects", 128 + libc::SIGSEGV),
    ]
    .map(|(case, status)| trial(format!("extensions::{case}"), move || shadow_stack(case, status)));
    registers.into_iter().chain(stacks).collect()
}

fn avx512(case: &str) -> Verdict {
    let guest = Guest::case("state", case);
    require(is_x86_feature_detected!("avx512f"), "this processor lacks avx512f")?;
    judge(&guest, 0)
}

fn shadow_stack(case: &str, status: i32) -> Verdict {
    let is_offered = Guest::case("state", "shadow_stack").native().status == 0;
    require(is_offered, "no shadow stacks on this processor or kernel")?;
    runs_natively(&Guest::case("state", case), status)
}
