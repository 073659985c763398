//! Metrics: their pedigree, and the passes in which their inputs are counted.

use super::native::{PENTIUM_3, SKYLAKE, boot_intel, opened};
use super::*;
use crate::sys::script::boot;
use crate::{Caveat, Scope, Source, Status};

/// The low byte of each open counter's `config`, group by group.
fn groups() -> Vec<Vec<u64>> {
    let mut codes = opened().into_iter().map(|(_, config, _)| config & 0xff);
    let sizes = kernel(|k| k.group_sizes());
    sizes.into_iter().map(|size| codes.by_ref().take(size).collect()).collect()
}

#[test]
fn ipc_is_a_ratio_or_missing() {
    let ipc = |instructions, cycles| {
        boot(x86);
        let states = [[instructions, 9, 9], [cycles, 9, 9]];
        interval(&mut Counter::new(["ipc"]).unwrap(), &states)["ipc"].clone()
    };
    let sound = ipc(190, 100);
    assert_eq!((sound.as_f64(), sound.count(), sound.status()), (Some(1.9), None, Status::Exact));
    assert_missing(&ipc(190, 0), Cause::Undefined, "cycles is 0");
}

#[test]
fn a_shared_input_is_counted_once() {
    boot_intel(SKYLAKE, x86);
    let _counter = Counter::new(["cpi,ipc,PAPI_TOT_INS,cpu-cycles,l1d_mpki,L1_DCM"]).unwrap();
    assert_eq!(kernel(|k| k.group_sizes()), [3]);
}

#[test]
fn a_metric_takes_the_weakest_status_and_every_caveat() {
    boot_intel(SKYLAKE, x86);
    let mut counter = Counter::new(["x = PAPI_L1_DCM:u / page-faults"]).unwrap();
    let value = &interval(&mut counter, &[[10, 9, 9], [100, 300, 100]])["x"];
    assert_eq!((value.as_f64(), value.status()), (Some(30.0), Status::Scaled));
    assert_eq!((value.source(), value.scope()), (Source::Mixed, Scope::Mixed));
    assert_eq!((value.caveats(), value.coverage()), (&[Caveat::Approximate][..], Some(1.0 / 3.0)));
}

fn boot_with_two_counters() {
    boot_intel(PENTIUM_3, |k| {
        x86(k);
        (k.counters_accepted, k.counters_free) = (2, 2);
    });
}

#[test]
fn the_inputs_of_each_metric_share_a_group() {
    boot_with_two_counters();
    // In the order of the list, the events would pair up otherwise.
    let list = "DATA_MEM_REFS,IFU_IFETCH,l1d_miss_ratio,l1i_miss_ratio";
    let _counter = Counter::new([list]).unwrap();
    assert_eq!(groups(), [[0x43, 0x45], [0x80, 0x81]]);
}

#[test]
fn an_input_of_several_passes_is_counted_in_each() {
    boot_with_two_counters();
    let mut counter = Counter::new(["l1d_mpki,l1i_mpki"]).unwrap();
    assert_eq!(groups(), [[0x45, 1], [0x81, 1]]);
    let tally = interval(&mut counter, &[[5, 4, 1], [1000, 4, 1], [8, 4, 3], [4000, 4, 3]]);
    let values: Vec<_> = tally.iter().map(|value| value.as_f64().unwrap().round()).collect();
    assert_eq!(values, [5.0, 2.0]);
}

#[test]
fn inputs_that_do_not_fit_take_turns() {
    boot_with_two_counters();
    let mut counter = Counter::new(["x = MUL + DIV"]).unwrap();
    assert_eq!(groups(), [[0x12], [0x13]]);
    let tally = interval(&mut counter, &[[300, 4, 1], [300, 4, 3]]);
    assert_eq!((tally["x"].as_f64(), tally["x"].status()), (Some(1600.0), Status::Scaled));
}

#[test]
fn a_chosen_pass_has_the_pmu_to_itself() {
    let open = |pass| {
        boot_with_two_counters();
        let builder = Counter::builder().pass(pass);
        let counter = builder.build(["MUL,DIV,INST_RETIRED,L2_LD"]).unwrap();
        (counter.passes(), groups())
    };
    assert_eq!([open(0), open(1)], [(2, vec![vec![0x12, 0xc0]]), (2, vec![vec![0x13, 0x29]])]);
}

#[test]
fn top_down_follows_the_machines_threads_and_adds_up() {
    let open = |smt| {
        boot_intel(SKYLAKE, |k| {
            x86(k);
            k.file("/sys/devices/system/cpu/smt/active", smt);
            (k.counters_accepted, k.counters_free) = (7, 7);
        });
        Counter::builder().metrics(["topdown"]).build([""; 0]).unwrap()
    };
    let mut counter = open("0");
    // Slots retired, cycles, slots issued, cycles of recovery, slots that the front end left empty.
    assert_eq!(groups(), [[0xc2, 0x3c, 0x0e, 0x0d, 0x9c]]);
    let tally = interval(&mut counter, &[2000, 1000, 2200, 50, 600].map(|count| [count, 9, 9]));
    let shares: Vec<_> =
        tally.iter().map(|value| (value.name(), value.as_f64().unwrap())).collect();
    let names = ["retiring", "bad_speculation", "frontend_bound", "backend_bound"];
    assert_eq!(shares, names.into_iter().zip([50.0, 10.0, 15.0, 25.0]).collect::<Vec<_>>());
    drop(counter);

    let _counter = open("1");
    assert_eq!(opened().len(), 7);
}
