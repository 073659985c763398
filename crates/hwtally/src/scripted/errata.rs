//! Counts of events for which the vendor has published errata.

use hwtally_pmu::CpuId;

use super::native::{SKYLAKE, boot_intel};
use super::*;
use crate::Caveat;
use crate::sys::script::boot;

const HASWELL: u32 = 0x306c3;
const METEOR_LAKE: u32 = 0xa06a4;
const ZEN_3: u32 = 0xa00f11;
const ZEN_4: u32 = 0xa10f11;

/// Whether the last value of the list is approximate.
#[track_caller]
fn is_approximate(list: &str) -> bool {
    let mut counter = Counter::new([list]).unwrap();
    let open = kernel(|kernel| kernel.open_counters().len());
    let tally = interval(&mut counter, &vec![[7, 9, 9]; open]);
    let value = tally.iter().last().unwrap();
    assert!(value.reason().is_none(), "{value:?}");
    value.caveats().contains(&Caveat::Approximate)
}

#[test]
fn every_spelling_of_such_an_event_is_approximate() {
    let spellings = [
        "MEM_LOAD_UOPS_RETIRED.L2_HIT",
        "hsw::MEM_LOAD_UOPS_RETIRED:L2_HIT:c=1:u",
        "cpu/mem_load_uops_retired.l2_hit/",
        "0xd1:0x02",
        "r02d1",
        "cpu/event=0xd1,umask=2/",
    ];
    for text in spellings {
        boot_intel(HASWELL, x86);
        assert!(is_approximate(text), "{text}");
    }
    boot_intel(HASWELL, x86);
    assert!(!is_approximate("L1D.REPLACEMENT"));
}

#[test]
fn a_generic_event_has_the_errata_of_the_event_that_linux_takes_for_it() {
    let cases = [
        (SKYLAKE, "cache-misses branches branch-loads", "cycles instructions branch-misses r0151"),
        (HASWELL, "instructions L1-dcache-loads dTLB-stores ipc", "branches L1-icache-load-misses"),
    ];
    for (signature, flawed, sound) in cases {
        for (names, expected) in [(flawed, true), (sound, false)] {
            for name in names.split(' ') {
                boot_intel(signature, x86);
                assert_eq!(is_approximate(name), expected, "{name} on {signature:#x}");
            }
        }
    }
}

#[test]
fn presets_and_metrics_take_the_caveat_from_their_inputs() {
    for (signature, expected) in [(ZEN_3, true), (ZEN_4, false)] {
        for list in [
            "PAPI_TOT_INS",
            "PAPI_BR_TKN",
            "PAPI_BR_PRC",
            "x = 2 * PAPI_BR_TKN",
            "x = 2 * ex_ret_brn",
        ] {
            boot(|kernel| {
                x86(kernel);
                kernel.cpu_ids = vec![CpuId::x86("AuthenticAMD", signature, 0)];
            });
            assert_eq!(is_approximate(list), expected, "{list} on {signature:#x}");
        }
    }
}

#[test]
fn an_input_keeps_its_caveat_beside_a_twin_that_has_none() {
    boot_intel(SKYLAKE, x86);
    assert!(!is_approximate("INST_RETIRED.ANY"));
    boot_intel(SKYLAKE, x86);
    assert!(is_approximate("INST_RETIRED.ANY,x = 2 * INST_RETIRED.ANY_P"));
}

#[test]
fn the_erratum_of_one_core_type_marks_a_hybrids_sum() {
    for (list, expected) in [("branches", true), ("PAPI_BR_CN", true), ("PAPI_BR_MSP", false)] {
        boot_intel(METEOR_LAKE, hybrid);
        assert_eq!(is_approximate(list), expected, "{list}");
    }
}
