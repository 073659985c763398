//! Drivers that take an event which they do not know, and count something else.

use super::native::{ALDER_LAKE, SKYLAKE, boot_intel, opened};
use super::*;

const SAPPHIRE_RAPIDS: u32 = 0x806f8;
const LUNAR_LAKE: u32 = 0xb06d1;

/// What Linux shows of a processor that is newer than it.
fn generic(kernel: &mut Kernel) {
    let files = [
        ("caps/pmu_name", "generic_arch_v5+"),
        ("format/event", "config:0-7"),
        ("format/umask", "config:8-15"),
        ("format/cmask", "config:24-31"),
    ];
    kernel.pmu("cpu", 4, &files);
}

#[track_caller]
fn assert_refused(event: &str, words: &str) {
    assert_missing(
        &interval(&mut Counter::new([event]).unwrap(), &[])[event],
        Cause::Unsupported,
        words,
    );
}

#[test]
fn one_core_types_codes_do_not_go_to_the_other() {
    boot_intel(ALDER_LAKE, generic);
    let of_one_type = ["l2_rqsts.miss", "mem_uops_retired.all_loads", "PAPI_DP_OPS"];
    let of_both = ["dtlb_load_misses.walk_completed_1g", "uops_issued.any"];
    for event in of_one_type.into_iter().chain(of_both).chain(["cpu_core/inst_retired.any/"]) {
        assert_refused(event, "cannot tell the core types apart");
    }
    let _counter = Counter::new(["inst_retired.any,br_inst_retired.all_branches,cycles"]).unwrap();
    assert_eq!(opened(), [(4, 0xc0, 0), (4, 0xc4, 0), (0, 0, 0)]);
}

#[test]
fn a_hybrid_with_its_small_cores_off_has_the_large_ones_events() {
    boot_intel(ALDER_LAKE, |k| {
        x86(k);
        k.pmu("cpu", 4, &[("caps/pmu_name", "alderlake_hybrid")]);
    });
    let _counter = Counter::new(["l2_rqsts.miss"]).unwrap();
    assert_eq!(opened(), [(4, 0x3f24, 0)]);
}

#[test]
fn a_generic_driver_gets_no_event_that_needs_the_models_rules() {
    boot_intel(SAPPHIRE_RAPIDS, generic);
    assert_refused("ocr.demand_data_rd.any_response", "would ignore its extra register");
    assert_refused("l2_rqsts.miss", "which counters");
    assert_refused("inst_retired.prec_dist", "which counters");
    let _counter = Counter::new(["uops_issued.any:c=1,topdown.slots"]).unwrap();
    assert_eq!(opened(), [(4, 0x400, 0), (4, 0x100_01ae, 0)]);
}

#[test]
fn bits_outside_the_format_do_not_vanish() {
    let forward = "cpu_core/br_inst_retired.cond_taken_fwd/";
    let with_umask = |format: &'static str| {
        boot_intel(LUNAR_LAKE, |k| {
            hybrid(k);
            k.pmu("cpu_core", 4, &[("format/umask", format)]);
        })
    };
    with_umask("config:8-15");
    assert_refused(forward, "would drop its bits 0x10000000000");
    assert_refused("cpu_core/config=0x100000000c4/", "would drop its bits 0x10000000000");
    with_umask("config:8-15,40-47");
    let counter = Counter::new([forward]).unwrap();
    assert_eq!(opened(), [(4, 0x100_0000_00c4, 0)]);
    drop(counter);

    // libpfm4's codes hold the bits that the driver sets itself.
    boot_intel(SKYLAKE, x86);
    assert_refused("cpu_clk_unhalted.thread_any", "would drop its bits 0x200000");
    let _counter = Counter::new(["r5300c0"]).unwrap();
    assert_eq!(opened(), [(4, 0x53_00c0, 0)]);
}

#[test]
fn an_extra_register_that_the_driver_does_not_set_is_found_out() {
    boot_intel(SKYLAKE, x86);
    assert_refused("frontend_retired.dsb_miss", "would ignore its extra register");
    kernel(|k| k.extra_registers.push(0x1c6));
    let _counter = Counter::new(["frontend_retired.dsb_miss"]).unwrap();
    assert_eq!(opened(), [(4, 0x1c6, 0x11)]);
}
