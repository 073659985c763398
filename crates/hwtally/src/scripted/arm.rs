//! Arm's PMUs, which open any event and read 0 for one that they lack.

use hwtally_pmu::CpuId;

use super::native::opened;
use super::*;
use crate::sys::script::boot;

const CORTEX_A53: u64 = 0x410f_d030;
const EMULATED: [(&str, &str); 3] =
    [("cpus", "0"), ("events/cpu_cycles", "event=0x0011"), ("events/inst_retired", "event=0x0008")];
const L1D_CACHE: (&str, &str) = ("events/l1d_cache", "event=0x0004");

fn big_little(k: &mut Kernel) {
    k.cpu_ids = [0x410f_d050, 0x410f_d0b0].map(CpuId::arm).into();
    for (name, kind, cpus) in [("armv8_cortex_a55", 8, "0"), ("armv8_cortex_a76", 9, "1")] {
        k.pmu(name, kind, &EMULATED);
        k.pmu(name, kind, &[("cpus", cpus), L1D_CACHE]);
    }
}

#[test]
fn each_core_type_uses_its_own_catalogue_and_no_event_that_it_lacks() {
    boot(big_little);
    let mut counter = Counter::new(["INST_RETIRED,STALL_FRONTEND_TLB,L1I_CACHE,r14"]).unwrap();
    assert_eq!(opened(), [(8, 8, 0), (8, 0xe2, 0), (9, 8, 0)]);
    let tally = interval(&mut counter, &[[1, 9, 9]; 3]);
    for name in ["L1I_CACHE", "r14"] {
        assert_missing(&tally[name], Cause::Unsupported, "does not implement");
    }
}

#[test]
fn two_core_types_count_instructions_before_linux_6_6() {
    boot(|k| {
        big_little(k);
        k.refuse(|attr, _| (attr.config >> 32 != 0).then_some(libc::ENOENT));
    });
    let mut counter = Counter::new(["instructions"]).unwrap();
    assert_eq!(opened(), [(8, 8, 0), (9, 8, 0)]);
    let tally = interval(&mut counter, &[[900, 100, 90], [50, 100, 10]]);
    assert_eq!(tally["instructions"].count(), Some(950));
}

#[test]
fn only_a_real_core_is_trusted_with_the_events_of_its_model() {
    let values = |more: &[(&str, &str)], states: &[[u64; 3]]| {
        boot(|k| {
            k.cpu_ids = vec![CpuId::arm(CORTEX_A53)];
            k.pmu("armv8_pmuv3", 8, &[&EMULATED, more].concat());
        });
        interval(&mut Counter::new(["r8,EXC_IRQ,r86,PAPI_HW_INT"]).unwrap(), states)
    };
    let emulated = values(&[], &[[5, 9, 9]]);
    assert_eq!(emulated["r8"].count(), Some(5));
    for value in emulated.iter().skip(1) {
        assert_missing(value, Cause::Unsupported, "as an emulator's does");
    }
    assert_eq!(values(&[L1D_CACHE], &[[5, 9, 9]; 4])["PAPI_HW_INT"].count(), Some(10));
}

#[test]
fn a_counter_of_64_bits_does_not_ask_for_user_access() {
    boot(|k| {
        let fields = [("format/long", "config1:0"), ("format/rdpmc", "config1:1")];
        k.pmu("armv8_pmuv3", 8, &[&EMULATED[..], &fields].concat());
    });
    let _counter = Counter::new(["r8,armv8_pmuv3/config=8,long/"]).unwrap();
    assert_eq!(opened(), [(8, 8, 0b10), (8, 8, 0b01)]);
}
