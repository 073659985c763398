//! The attributes with which events are sampled.

use super::*;
use crate::sampling::{Options, Sampler};
use crate::sys::abi::{self, perf_event_attr};
use crate::sys::script::boot;
use crate::{Caveat, Scope, Target};

fn open(event: &str) -> Sampler {
    let builder = Counter::builder().target(Target::Children);
    Sampler::open(builder, [event], Options { rate: None, with_stacks: true }).unwrap()
}

/// The CPU and the attributes of each counter that takes samples.
fn writers() -> Vec<(u32, perf_event_attr)> {
    let all: Vec<_> = kernel(|k| k.open_counters().iter().map(|own| (own.cpu, own.attr)).collect());
    let samples = |attr: &perf_event_attr| attr.sample_type & u64::from(abi::PERF_SAMPLE_IP) != 0;
    all.into_iter().filter_map(|(cpu, attr)| cpu.zip(samples(&attr).then_some(attr))).collect()
}

#[test]
fn each_core_type_is_sampled_on_its_cpus_as_precisely_as_it_can_be() {
    boot(|k| {
        hybrid(k);
        k.refuse(|attr, _| {
            let most = if attr.config >> 32 == 10 { 0 } else { 2 };
            (attr.precise_ip() > most).then_some(libc::EOPNOTSUPP)
        });
    });
    let sampler = open("cycles");
    let found =
        writers().into_iter().map(|(cpu, attr)| (cpu, attr.config >> 32, attr.precise_ip()));
    assert_eq!(found.collect::<Vec<_>>(), [(0, 4, 2), (1, 4, 2), (2, 10, 0), (3, 10, 0)]);
    assert_eq!(
        (sampler.values()[0].scope, &sampler.values()[0].caveats[..]),
        (Scope::All, &[][..])
    );
}

#[test]
fn an_event_that_one_core_type_refuses_is_partial() {
    boot(|k| {
        hybrid(k);
        k.refuse(|attr, _| (attr.config >> 32 == 10).then_some(libc::ENOENT));
    });
    let sampler = open("cycles");
    assert_eq!(sampler.values()[0].caveats, [Caveat::Partial]);
    assert_eq!(writers().iter().map(|(cpu, _)| *cpu).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn a_plain_user_leaves_the_kernel_out_of_the_call_chain_too() {
    for event in ["cycles", "cpu-clock"] {
        boot(|k| {
            x86(k);
            k.refuse(|attr, _| {
                let has_chain = attr.sample_type & u64::from(abi::PERF_SAMPLE_CALLCHAIN) != 0;
                let sees_kernel =
                    attr.exclude_kernel() == 0 || has_chain && attr.exclude_callchain_kernel() == 0;
                sees_kernel.then_some(libc::EACCES)
            });
        });
        let sampler = open(event);
        assert_eq!((sampler.values()[0].scope, writers().len()), (Scope::User, 4), "{event}");
    }
}

#[test]
fn precision_is_not_bought_with_the_kernels_samples() {
    boot(|k| {
        x86(k);
        k.refuse(|attr, _| {
            (attr.precise_ip() > 0 && attr.exclude_kernel() == 0).then_some(libc::EACCES)
        });
    });
    let sampler = open("cycles");
    assert_eq!((sampler.values()[0].scope, writers()[0].1.precise_ip()), (Scope::All, 0));
}

#[test]
fn a_pmu_with_no_interrupt_says_so() {
    boot(|k| {
        x86(k);
        k.refuse(|attr, _| (attr.freq() == 1).then_some(libc::EOPNOTSUPP));
    });
    let value = Value::new(open("cycles").values()[0].clone());
    assert_missing(&value, Cause::Unsupported, "cannot interrupt");
}
