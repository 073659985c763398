//! Presets on processors that this machine is not.

use hwtally_pmu::CpuId;

use super::native::{ALDER_LAKE, PENTIUM_3, SKYLAKE, boot_intel, opened};
use super::*;
use crate::sys::script::boot;
use crate::{Caveat, Scope, Status};

/// The `type` and `config` of each open counter.
fn configs() -> Vec<(u32, u64)> {
    opened().into_iter().map(|(kind, config, _)| (kind, config)).collect()
}

#[test]
fn every_name_of_a_preset_reaches_the_processors_own_event() {
    for name in ["PAPI_L1_DCM:u", "l1_dcm:u", "L1_data_misses:u"] {
        boot_intel(SKYLAKE, x86);
        let mut counter = Counter::new([name]).unwrap();
        assert_eq!(configs(), [(4, 0x151)], "{name}");
        let value = &interval(&mut counter, &[[7, 9, 9]])[name];
        assert_eq!((value.count(), value.scope()), (Some(7), Scope::User));
        assert_eq!(value.caveats(), [Caveat::Approximate], "lines brought in are no misses");
    }
}

#[test]
fn a_difference_is_a_count_and_never_below_zero() {
    boot_intel(PENTIUM_3, x86);
    let mut counter = Counter::new(["PAPI_BR_NTK"]).unwrap();
    assert_eq!(configs(), [(4, 0xc4), (4, 0xc9)]);
    let tally = interval(&mut counter, &[[100, 9, 9], [60, 9, 9]]);
    assert_eq!((tally["PAPI_BR_NTK"].count(), tally["PAPI_BR_NTK"].caveats()), (Some(40), &[][..]));
    let tally = interval(&mut counter, &[[101, 18, 18], [62, 18, 18]]);
    assert_eq!(tally["PAPI_BR_NTK"].count(), Some(0));
}

#[test]
fn the_engines_names_are_presets_on_a_pmu() {
    boot_intel(SKYLAKE, x86);
    let _counter = Counter::new(["loads,conditional-branches"]).unwrap();
    assert_eq!(configs(), [(4, 0x81d0), (4, 0x1c4)]);
}

#[test]
fn a_preset_that_the_processor_lacks_takes_no_counter_and_says_so() {
    boot_intel(PENTIUM_3, x86);
    let tally = interval(&mut Counter::new(["PAPI_L3_TCM,l3_mpki"]).unwrap(), &[]);
    assert_missing(&tally["PAPI_L3_TCM"], Cause::Unsupported, "this processor has no events");
    assert_missing(&tally["l3_mpki"], Cause::Unsupported, "needs PAPI_L3_TCM: ");
}

#[test]
fn an_unknown_processor_gets_the_kernels_guess() {
    boot(|k| {
        x86(k);
        k.cpu_ids = vec![CpuId::x86("AuthenticAMD", 0xff0_0f00, 0)];
    });
    let mut counter = Counter::new(["PAPI_TOT_INS,PAPI_L1_LDM"]).unwrap();
    assert_eq!(configs(), [(0, 1), (3, 0x1_0000)]);
    let tally = interval(&mut counter, &[[1, 9, 9]; 2]);
    let caveats: Vec<_> = tally.iter().map(Value::caveats).collect();
    assert_eq!(caveats, [&[][..], &[Caveat::Approximate]]);
}

#[test]
fn on_a_hybrid_one_event_of_each_core_type_makes_one_value() {
    boot_intel(ALDER_LAKE, hybrid);
    let mut counter = Counter::new(["PAPI_BR_CN"]).unwrap();
    assert_eq!(configs(), [(4, 0x11c4), (10, 0x7ec4)]);
    let value = &interval(&mut counter, &[[900, 100, 90], [50, 100, 10]])["PAPI_BR_CN"];
    assert_eq!((value.count(), value.status()), (Some(950), Status::Exact));
}

#[test]
fn on_a_hybrid_unlike_formulas_add_up() {
    // The large cores count branches that fall through; the small ones subtract those that jump.
    let value = |states: [[u64; 3]; 3]| {
        boot_intel(ALDER_LAKE, hybrid);
        let mut counter = Counter::new(["PAPI_BR_NTK"]).unwrap();
        assert_eq!(configs(), [(4, 0x10c4), (10, 0x7ec4), (10, 0xfec4)]);
        let value = &interval(&mut counter, &states)["PAPI_BR_NTK"];
        // Only where time is unaccounted for is its core type a guess.
        assert_eq!(value.caveats().is_empty(), value.status() != Status::Scaled);
        (value.count(), value.status())
    };
    assert_eq!(value([[900, 100, 90], [80, 100, 10], [30, 100, 10]]), (Some(950), Status::Exact));
    assert_eq!(value([[900, 100, 100], [0, 100, 0], [0, 100, 0]]), (Some(900), Status::Exact));
    assert_eq!(value([[400, 100, 40], [80, 100, 10], [30, 100, 10]]), (Some(900), Status::Scaled));
    assert_eq!(value([[0, 100, 0]; 3]), (None, Status::Missing));
}

#[test]
fn on_a_hybrid_a_preset_of_one_core_type_is_partial() {
    boot_intel(ALDER_LAKE, hybrid);
    let tally = interval(&mut Counter::new(["L2_ICM"]).unwrap(), &[[900, 100, 90]]);
    assert_eq!(tally["L2_ICM"].count(), Some(900));
    assert_eq!(tally["L2_ICM"].caveats(), [Caveat::Partial]);
}

const ZEN_1: u32 = 0x800f11;
const ZEN_4: u32 = 0xa10f11;

fn boot_amd(signature: u32) {
    boot(|k| {
        x86(k);
        k.cpu_ids = vec![CpuId::x86("AuthenticAMD", signature, 0)];
    });
}

#[test]
fn the_last_levels_metrics_do_not_use_the_kernels_cache_misses() {
    boot_amd(ZEN_4);
    let mut counter = Counter::new(["cache-misses,llc_miss_ratio"]).unwrap();
    assert_eq!(configs(), [(0, 3), (4, 0xdc44), (4, 0xde44)]);
    let tally = interval(&mut counter, &[[70, 9, 9], [1, 9, 9], [4, 9, 9]]);
    assert_eq!(
        (tally["cache-misses"].count(), tally["cache-misses"].caveats()),
        (Some(70), &[][..])
    );
    assert_eq!(tally["llc_miss_ratio"].as_f64(), Some(0.25));
    drop(counter);

    boot_amd(ZEN_1);
    let tally = interval(&mut Counter::new(["llc_mpki"]).unwrap(), &[]);
    assert_missing(
        &tally["llc_mpki"],
        Cause::Unsupported,
        "the third level has counters of its own",
    );
}

#[test]
fn a_generic_event_that_is_only_near_its_name_is_approximate() {
    boot_intel(SKYLAKE, x86);
    let mut counter = Counter::new(["L1-dcache-loads,l1d-misses:u"]).unwrap();
    assert_eq!(configs(), [(3, 0), (3, 0x1_0000)]);
    let tally = interval(&mut counter, &[[7, 9, 9]; 2]);
    let (loads, misses) = (&tally["L1-dcache-loads"], &tally["l1d-misses:u"]);
    assert_eq!((loads.caveats(), misses.caveats()), (&[][..], &[Caveat::Approximate][..]));
    assert_eq!(misses.scope(), Scope::User);
}

#[test]
fn a_generic_event_that_counts_something_else_gives_way_to_the_preset() {
    // Linux would count the misses of the first-level TLB.
    boot_amd(ZEN_4);
    let counter = Counter::new(["dTLB-loads"]).unwrap();
    assert_eq!(configs(), [(4, 0x529)]);
    drop(counter);

    boot_intel(PENTIUM_3, x86);
    let tally = interval(&mut Counter::new(["bus-cycles"]).unwrap(), &[]);
    assert_missing(&tally["bus-cycles"], Cause::Unsupported, "in which the bus carries data");
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn an_estimate_takes_the_engine_and_leaves_the_pmu_to_a_native_pass() {
    const EVENTS: [&str; 1] = ["estimated-cycles,instructions,cycles"];
    boot_intel(SKYLAKE, x86);
    let tally = interval(&mut Counter::new(EVENTS).unwrap(), &[]);
    assert_eq!(tally["estimated-cycles"].status(), Status::Modelled);
    assert_eq!(tally["instructions"].source(), crate::Source::Emulated);
    assert_missing(&tally["cycles"], Cause::DoesNotFit, "--rerun");

    let pass = |pass| {
        let counter = Counter::builder().pass(pass).build(EVENTS).unwrap();
        (counter.passes(), counter.uses_engine(), configs())
    };
    assert_eq!([pass(0), pass(1)], [(2, true, vec![]), (2, false, vec![(0, 0)])]);
    let others = Counter::builder().metrics(["topdown"]).build(["PAPI_TOT_CYC"]).unwrap();
    assert!(!others.uses_engine());
}
