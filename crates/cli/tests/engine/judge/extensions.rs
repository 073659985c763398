//! State that few processors have: AVX-512's registers, AMX's tiles and the shadow stack. Each trial
//! builds its program before it is skipped, so that `scripts/x86-guest` can run it.

use libtest_mimic::Trial;

use super::guest::{Guest, Outcome};
use super::launching::runs_natively;
use super::{Verdict, WITH_MODELS, judge, require, trial};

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
    let tiles = ["amx_in_two_shapes", "amx_under_signals"]
        .map(|case| trial(format!("extensions::{case}"), move || amx(case)));
    let fault = trial("extensions::amx_that_faults", || {
        judge(&Guest::case("tiles", "amx_that_faults"), 128 + libc::SIGILL)
    });
    registers.into_iter().chain(stacks).chain(tiles).chain([fault]).collect()
}

/// The guest prints how many multiplications its result shows, each of which came with an addition.
fn amx(case: &str) -> Verdict {
    let guest = Guest::case("tiles", case);
    require(guest.native().status != 128 + libc::SIGILL, "this processor or kernel lacks AMX")?;
    for options in [&[][..], WITH_MODELS] {
        let counted = guest.counted(options);
        let Outcome { status, output, .. } = &counted.outcome;
        assert_eq!(*status, 0, "{output}");
        let flops = 2 * u64::from_str_radix(output.trim_end_matches("\\n"), 16).unwrap();
        let names = ["flops", "flops-single", "flops-vector", "flops-double"];
        assert_eq!(names.map(|name| counted.count(name)), [flops, flops, flops, 0]);
    }
    Ok(())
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
