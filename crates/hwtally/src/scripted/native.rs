//! Events by the names in the processor's catalogue.

use hwtally_pmu::CpuId;

use super::*;
use crate::sys::script::boot;
use crate::{Caveat, ErrorKind, Scope};

pub(super) const PENTIUM_3: u32 = 0x6b1;
const BONNELL: u32 = 0x106c2;
pub(super) const SKYLAKE: u32 = 0x506e3;
const ICE_LAKE: u32 = 0x706e5;
pub(super) const ALDER_LAKE: u32 = 0x90672;

pub(super) fn boot_intel(signature: u32, prepare: impl FnOnce(&mut Kernel)) {
    boot(|k| {
        k.cpu_ids = vec![CpuId::x86("GenuineIntel", signature, 0); 4];
        prepare(k);
    });
}

/// The `type`, `config` and `config1` of each open counter.
pub(super) fn opened() -> Vec<(u32, u64, u64)> {
    // SAFETY: every member of the union is a u64.
    let config1 =
        |attr: &crate::sys::abi::perf_event_attr| unsafe { attr.__bindgen_anon_3.config1 };
    kernel(|k| {
        k.open_counters().iter().map(|c| (c.attr.type_, c.attr.config, config1(&c.attr))).collect()
    })
}

fn refusal(list: &str) -> (ErrorKind, String) {
    let error = Counter::new([list]).unwrap_err();
    (error.kind(), error.to_string())
}

#[test]
fn libpfm4s_name_for_a_generic_event_reaches_the_kernel() {
    boot_intel(SKYLAKE, x86);
    let _counter = Counter::new(["perf::PERF_COUNT_HW_CACHE_L1D:MISS:u"]).unwrap();
    assert_eq!(opened(), [(3, 0x1_0000, 0)]);
}

#[test]
fn every_spelling_reaches_the_kernel_with_its_modifiers() {
    let spellings = [
        "l2_rqsts.miss:c=2:u",
        "skl::L2_RQSTS:MISS:u:c=2",
        "cpu/l2_rqsts.miss,cmask=2/u",
        "0x24:0x3f:c=2:upp",
    ];
    for text in spellings {
        boot_intel(SKYLAKE, x86);
        let mut counter = Counter::new([text]).unwrap();
        assert_eq!(opened(), [(4, 0x200_3f24, 0)], "{text}");
        assert_eq!(kernel(|k| k.open_counters()[0].attr.exclude_kernel()), 1, "{text}");
        let value = &interval(&mut counter, &[[7, 9, 9]])[text];
        assert_eq!((value.count(), value.scope()), (Some(7), Scope::User));
    }
    boot_intel(SKYLAKE, x86);
    let _counter = Counter::new(["offcore_response.demand_data_rd.any_response"]).unwrap();
    assert_eq!(opened(), [(4, 0x1b7, 0x10001)]);
}

#[test]
fn a_native_name_wins_over_a_portable_one() {
    boot_intel(PENTIUM_3, x86);
    let _counter = Counter::new(["branches,instructions"]).unwrap();
    assert_eq!(opened(), [(4, 0xc4, 0), (0, 1, 0)]);
}

#[test]
fn groups_follow_the_plan() {
    boot_intel(PENTIUM_3, x86);
    let _counter = Counter::new(["INST_RETIRED,L2_LD,MUL,DIV"]).unwrap();
    assert_eq!(kernel(|k| k.group_sizes()), [2, 2]);
    let codes: Vec<_> = opened().iter().map(|(_, config, _)| config & 0xff).collect();
    assert_eq!(codes, [0xc0, 0x12, 0x29, 0x13]);

    boot_intel(ICE_LAKE, |k| {
        x86(k);
        (k.counters_accepted, k.counters_free) = (8, 8);
    });
    let _counter = Counter::new(["L2_RQSTS.MISS"; 5]).unwrap();
    assert_eq!(kernel(|k| k.group_sizes()), [4, 1]);
}

#[test]
fn the_plan_leaves_the_watchdog_its_counter() {
    let groups = |watchdog| {
        boot(|k| {
            x86(k);
            k.cpu_ids = vec![CpuId::x86("AuthenticAMD", 0xa10f11, 0)];
            k.file("/proc/sys/kernel/nmi_watchdog", watchdog);
            (k.counters_accepted, k.counters_free) = (6, 6);
        });
        // Each takes two of the six counters.
        let _counter = Counter::new(["fp_ret_sse_avx_ops.all"; 3]).unwrap();
        kernel(|k| k.group_sizes())
    };
    assert_eq!((groups("0"), groups("1")), (vec![3], vec![2, 1]));
}

#[test]
fn braces_that_cannot_fit_say_why() {
    boot_intel(PENTIUM_3, x86);
    let tally = interval(&mut Counter::new(["{MUL,DIV}"]).unwrap(), &[[5, 9, 9]]);
    assert_eq!(tally["MUL"].count(), Some(5));
    assert_missing(&tally["DIV"], Cause::DoesNotFit, "both can only use counter 1");
}

#[test]
fn a_hybrid_counts_on_each_core_type_that_has_the_event() {
    boot_intel(ALDER_LAKE, hybrid);
    let mut counter = Counter::new(["inst_retired.any,topdown.slots"]).unwrap();
    assert_eq!(opened(), [(4, 0x400, 0), (4, 0xc0, 0), (10, 0xc0, 0)]);
    let tally = interval(&mut counter, &[[7, 100, 90], [900, 100, 90], [50, 100, 10]]);
    let facts = |name: &str| (tally[name].count(), tally[name].caveats());
    assert_eq!(facts("inst_retired.any"), (Some(950), &[][..]));
    assert_eq!(facts("topdown.slots"), (Some(7), &[Caveat::Partial][..]));
    drop(counter);
    for text in ["adl_grt::inst_retired.any", "cpu_atom/inst_retired.any/"] {
        boot_intel(ALDER_LAKE, hybrid);
        let _counter = Counter::new([text]).unwrap();
        assert_eq!(opened(), [(10, 0xc0, 0)]);
    }
}

#[test]
fn a_core_2_event_is_not_counted_on_bonnell() {
    boot_intel(BONNELL, x86);
    let tally = interval(&mut Counter::new(["ITLB.SMALL_MISS,ITLB.MISSES"]).unwrap(), &[[5, 9, 9]]);
    assert_missing(&tally["ITLB.SMALL_MISS"], Cause::Unsupported, "Core 2");
    assert_eq!(tally["ITLB.MISSES"].count(), Some(5));
}

#[test]
fn a_libcpc_specification_is_a_group_of_two() {
    boot_intel(PENTIUM_3, x86);
    let mut counter =
        Counter::new(["pic0=inst_retired,pic1=l2_ld,umask1=0x3,sys1,L2_data_misses"]).unwrap();
    assert_eq!(opened(), [(4, 0xc0, 0), (4, 0x329, 0), (4, 0x24, 0)]);
    let tally = interval(&mut counter, &[[1, 9, 9], [2, 9, 9], [3, 9, 9]]);
    assert_eq!((tally["inst_retired"].scope(), tally["l2_ld"].scope()), (Scope::User, Scope::All));
    assert_eq!(tally["L2_data_misses"].caveats(), [Caveat::Approximate]);
}

#[test]
fn mistakes_get_the_catalogues_advice() {
    boot_intel(SKYLAKE, x86);
    for (text, kind, words) in [
        ("l2_rqst.miss", ErrorKind::UnknownEvent, "did you mean L2_RQSTS.MISS"),
        ("l2_rqsts.miss:c=256", ErrorKind::InvalidEvent, "too wide"),
        ("ex_ret_instr", ErrorKind::UnknownEvent, "amdzen"),
        ("icl::inst_retired.any", ErrorKind::UnknownEvent, "not of skylake"),
    ] {
        let (actual, message) = refusal(text);
        assert!(actual == kind && message.contains(words), "{message}");
    }
}

#[test]
fn an_unknown_processor_has_the_architectural_events_and_says_so() {
    boot_intel(0xf06f0, x86);
    let _counter = Counter::new(["longest_lat_cache.miss"]).unwrap();
    assert_eq!(opened(), [(4, 0x412e, 0)]);
    assert!(refusal("l2_rqsts.miss").1.contains("GenuineIntel-6-FF-0 is not in the catalogue"));
}

#[test]
fn without_a_pmu_a_native_event_is_missing_and_no_error() {
    boot_intel(SKYLAKE, |_| ());
    let tally = interval(&mut Counter::new(["l2_rqsts.miss"]).unwrap(), &[]);
    assert_missing(&tally["l2_rqsts.miss"], Cause::NoPmu, "PMU");
}
