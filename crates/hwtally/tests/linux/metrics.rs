//! Presets and metrics against work whose counts are known, on the engine and on the PMU.

use hwtally::workload::{spin, touch_pages};
use hwtally::{Cause, Counter, Scope, Source, SourceChoice, Status, Target};

use super::support::*;

crate::tests! {
    metrics_use_events_clocks_constants_and_each_other,
    a_division_by_zero_is_missing_and_says_which,
    evaluating_allocates_nothing,
    summed_inputs_give_the_ratio_of_the_sums,
    ipc_is_the_ratio_of_the_events_beside_it needs pmu,
    presets_count_a_known_loop_on_the_pmu needs pmu,
    presets_count_a_known_loop_on_the_engine needs engine,
    cache_presets_follow_a_sweep_through_the_modelled_levels needs engine,
    a_metric_that_needs_cycles_is_missing_on_the_engine needs engine,
}

fn on_engine(list: &str) -> Counter {
    Counter::builder().source(SourceChoice::Emulated).build([list]).unwrap()
}

/// How much each count grows when `work` is given `turns` more turns.
fn growth(counter: &mut Counter, turns: usize, work: fn(usize)) -> Vec<u64> {
    let mut counts = |turns| {
        let tally = counter.measure(|| work(turns)).unwrap().1;
        let count = |value: &hwtally::Value| value.count().unwrap_or_else(|| panic!("{value:?}"));
        tally.iter().map(count).collect::<Vec<_>>()
    };
    let [_, short, long] = [1, 1000, 1000 + turns].map(&mut counts);
    short.iter().zip(long).map(|(short, long)| long - short).collect()
}

fn metrics_use_events_clocks_constants_and_each_other() {
    let list = "page-faults, wall-time, A = page-faults*2, B = A + 1, \
        rate [/ms] = page-faults / (wall-time / 1e6), bytes = count(faults * #page_size), \
        bounded = if(A > 100, min(A, 7, 9), max(A, 8))";
    let tally = measure(Target::ThisThread, list, || touch_pages(100));
    assert_eq!(tally.iter().count(), 7);
    let [faults, time, a, b, rate, bounded] =
        ["page-faults", "wall-time", "A", "B", "rate", "bounded"]
            .map(|n| tally[n].as_f64().unwrap());
    assert!(faults >= 100.0);
    assert_eq!([a, b, bounded], [2.0 * faults, 2.0 * faults + 1.0, 7.0]);
    assert_eq!((rate, tally["rate"].unit()), (faults / (time / 1e6), Some("/ms")));
    // SAFETY: sysconf takes no pointers.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    assert_eq!(tally["bytes"].count(), Some(faults as u64 * page));
    assert_eq!((tally["A"].source(), tally["rate"].source()), (Source::Kernel, Source::Mixed));
}

fn a_division_by_zero_is_missing_and_says_which() {
    let tally = measure(Target::ThisThread, "x = 1 / (wall-time - wall-time), y = 2", || ());
    assert_missing(&tally["x"], Cause::Undefined, r#""wall-time" - "wall-time" is 0"#);
    assert_eq!(tally["y"].as_f64(), Some(2.0));
}

fn evaluating_allocates_nothing() {
    let mut counter = Counter::new(["x = max(1, page-faults) / max(1, wall-time)"]).unwrap();
    let mut reading = counter.reading();
    counter.begin().unwrap();
    let read = || {
        counter.read_into(&mut reading).unwrap();
        assert!(reading.as_f64(0).is_some() && reading.status(0) == Status::Exact);
        assert_eq!(reading.as_f64(1), None, "its inputs are hidden");
    };
    assert_eq!(allocations(read), 0);
}

fn summed_inputs_give_the_ratio_of_the_sums() {
    let tally = measure(Target::ThisThread, "x = page-faults / wall-time", || ());
    let mut record = tally.into_records().remove(0);
    record.inputs = record.inputs.into_iter().zip([190, 100]).map(|(r, n)| r.exact(n)).collect();
    record.recompute();
    assert_eq!(record.value.unwrap().as_f64(), 1.9);
}

fn ipc_is_the_ratio_of_the_events_beside_it() {
    let list = "PAPI_TOT_INS:u,cpu-cycles:u,ipc:u,cpi:u";
    let tally = measure(Target::ThisThread, list, || spin(1_000_000));
    let values: Vec<_> = tally.iter().map(|value| value.as_f64().unwrap()).collect();
    assert_eq!(values[2..], [values[0] / values[1], values[1] / values[0]]);
    assert_eq!((tally["ipc:u"].scope(), tally["ipc:u"].source()), (Scope::User, Source::Hardware));
}

fn presets_count_a_known_loop_on_the_pmu() {
    let mut counter = Counter::new(["PAPI_TOT_INS:u,tot_ins:u,x = count(TOT_INS:u / 2)"]).unwrap();
    let margin = if crate::harness::in_guest() { 0 } else { 100 };
    let counts = growth(&mut counter, 1_000_000, spin);
    let expected = [2_000_000, 2_000_000, 1_000_000];
    assert!(counts.iter().zip(expected).all(|(a, b)| a.abs_diff(b) <= margin), "{counts:?}");
}

/// Each turn has 12 instructions: 3 loads and 2 stores, a call, a return and 2 conditional
/// branches of which one jumps, and 2 vector instructions on 4 floats and 2 doubles.
fn mixture(turns: usize) {
    #[cfg(not(target_arch = "x86_64"))]
    unreachable!("{turns} turns need the engine");
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it writes only to its own word, its own registers and the stack below the caller's.
    unsafe {
        std::arch::asm!(
            "jmp 3f",
            "2: ret",
            "3: mov {scratch}, [{word}]",
            "add {scratch}, [{word}]",
            "mov [{word}], {scratch}",
            "call 2b",
            "addps xmm0, xmm0",
            "mulpd xmm1, xmm1",
            "addsd xmm1, xmm1",
            "test {turns}, {turns}",
            "jz 3b",
            "dec {turns}",
            "jnz 3b",
            turns = inout(reg) turns => _,
            word = in(reg) &mut 0_u64,
            scratch = out(reg) _,
            inout("xmm0") 0.0 => _,
            inout("xmm1") 0.0 => _,
        );
    }
}

fn presets_count_a_known_loop_on_the_engine() {
    let per_turn = [
        ("PAPI_TOT_INS", 12),
        ("PAPI_LD_INS", 3),
        ("PAPI_SR_INS", 2),
        ("PAPI_LST_INS", 5),
        ("PAPI_BR_INS", 4),
        ("PAPI_BR_CN", 2),
        ("br_ucn", 2),
        ("Tbranches", 1),
        ("BR_NTK", 1),
        ("PAPI_VEC_INS", 2),
        ("PAPI_SP_OPS", 4),
        ("PAPI_DP_OPS", 3),
        ("PAPI_FP_OPS", 7),
    ];
    let mut counter = on_engine(&per_turn.map(|(name, _)| name).join(","));
    assert_eq!(growth(&mut counter, 5000, mixture), per_turn.map(|(_, count)| 5000 * count));
}

fn a_metric_that_needs_cycles_is_missing_on_the_engine() {
    let tally = on_engine("ipc,branch_taken_ratio").measure(|| mixture(100_000)).unwrap().1;
    let reason = tally["ipc"].reason().unwrap().to_string();
    assert!(reason.starts_with("needs cycles: "), "{reason}");
    let ratio = &tally["branch_taken_ratio"];
    assert!((ratio.as_f64().unwrap() - 0.5).abs() < 1e-4, "{ratio:?}");
    assert_eq!((ratio.source(), ratio.caveats()), (Source::Emulated, &[][..]));
}

/// Reads, or writes, one word in every 128 bytes of `memory`, `sweeps` times over.
fn sweep(memory: &mut [u8], writes: bool, sweeps: usize) {
    #[cfg(not(target_arch = "x86_64"))]
    unreachable!("{sweeps} sweeps of {} bytes need the engine: {writes}", memory.len());
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every access is inside `memory`.
    unsafe {
        std::arch::asm!(
            "2: mov {at}, {length}",
            "3: test {writes}, {writes}",
            "jnz 4f",
            "cmp byte ptr [{memory} + {at} - 128], 0",
            "jmp 5f",
            "4: mov byte ptr [{memory} + {at} - 128], 0",
            "5: sub {at}, 128",
            "jnz 3b",
            "dec {sweeps}",
            "jnz 2b",
            memory = in(reg) memory.as_mut_ptr(),
            length = in(reg) memory.len(),
            writes = in(reg) usize::from(writes),
            sweeps = inout(reg) sweeps => _,
            at = out(reg) _,
        );
    }
}

/// A cache that drops its least recently used line misses all of a sweep that it cannot hold.
fn cache_presets_follow_a_sweep_through_the_modelled_levels() {
    const GEOMETRY: &str = "l1d=16K/4/128,l2=64K/8/128,llc=1M/16/128,dtlb=64/4";
    for (kibibytes, levels_missed) in [(8, 0), (32, 1), (128, 2), (2048, 3)] {
        for writes in [false, true] {
            let lines = kibibytes * 8;
            let [l1, l2, l3] =
                [1, 2, 3].map(|level| if level <= levels_missed { lines } else { 0 });
            let (read, written) = (u64::from(!writes), u64::from(writes));
            let expected = [
                ("L1_DCA", lines),
                ("L1_DCH", lines - l1),
                ("L1_DCM", l1),
                ("L1_LDM", l1 * read),
                ("L1_STM", l1 * written),
                ("L1_TCM", l1),
                ("L2_DCR", l1 * read),
                ("L2_TCW", l1 * written),
                ("L2_TCA", l1),
                ("L2_DCH", l1 - l2),
                ("L2_data_misses", l2),
                ("L2_ICM", 0),
                ("L3_TCA", l2),
                ("L3_TCH", l2 - l3),
                ("L3_LDM", l3 * read),
                ("L3_STM", l3 * written),
                ("L3_TCM", l3),
                ("TLB_DM", if kibibytes > 256 { kibibytes / 4 } else { 0 }),
                ("x = count(memory_bytes / 128)", l3),
                ("to_l2 = count(l2_traffic / 128)", l1 * (1 + written)),
                ("to_llc = count(llc_traffic / 128)", l2 * (1 + written)),
                ("to_memory = count(memory_traffic / 128)", l3 * (1 + written)),
            ];
            let builder = Counter::builder().source(SourceChoice::Emulated).cache(GEOMETRY);
            let mut counter = builder.build(expected.map(|(name, _)| name)).unwrap();
            let mut memory = vec![1; kibibytes as usize * 1024];
            let mut run =
                |sweeps| counter.measure(|| sweep(&mut memory, writes, sweeps)).unwrap().1;
            let [_, short, long] = [2, 2, 102].map(&mut run);
            for ((short, long), (name, expected)) in short.iter().zip(&long).zip(expected) {
                // The code around the sweeps adds a few misses, but not to each of a hundred.
                let each = (long.count().unwrap() + 50 - short.count().unwrap()) / 100;
                // Memory that does not start at a page ends in one more.
                let slack = u64::from(name == "TLB_DM" && expected > 0);
                assert!(each.abs_diff(expected) <= slack, "{name} of {kibibytes}K: {each}");
                assert_eq!(long.status(), Status::Modelled, "{name}");
            }
        }
    }
}
