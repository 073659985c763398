//! Processors with two core types. The counters open in order of PMU type: performance first.

use super::*;
use crate::sys::script::{CoreType, boot};
use crate::{Caveat, Status, Target};

#[test]
fn a_generic_event_is_the_exact_sum_of_the_core_types() {
    boot(hybrid);
    let mut counter = Counter::new(["instructions"]).unwrap();
    let configs: Vec<_> = kernel(|k| k.open_counters().iter().map(|c| c.attr.config).collect());
    assert_eq!(configs, [4 << 32 | 1, 10 << 32 | 1]);
    let value = &interval(&mut counter, &[[900, 100, 90], [50, 100, 10]])["instructions"];
    assert_eq!(
        (value.count(), value.status(), value.caveats()),
        (Some(950), Status::Exact, &[][..])
    );
}

#[test]
fn the_time_between_reading_the_core_types_is_not_multiplexing() {
    boot(hybrid);
    let tally = interval(&mut Counter::new(["cycles"]).unwrap(), &[[900, 100, 100], [0, 102, 0]]);
    assert_eq!((tally["cycles"].count(), tally["cycles"].status()), (Some(900), Status::Exact));
}

#[test]
fn time_on_neither_core_type_is_multiplexing() {
    boot(hybrid);
    let tally = interval(&mut Counter::new(["cycles"]).unwrap(), &[[400, 100, 40], [100, 100, 10]]);
    assert_eq!((tally["cycles"].count(), tally["cycles"].coverage()), (Some(1000), Some(0.5)));
}

#[test]
fn an_event_of_one_core_type_is_partial_and_not_extrapolated() {
    for name in ["mem-stores", "cpu/mem-stores/", "cpu_core/event=1/"] {
        boot(hybrid);
        let value = &interval(&mut Counter::new([name]).unwrap(), &[[900, 100, 90]])[name];
        assert_eq!((value.count(), value.caveats()), (Some(900), &[Caveat::Partial][..]), "{name}");
    }
    let tally = interval(&mut Counter::new(["mem-stores"]).unwrap(), &[[0, 100, 0]]);
    assert_missing(&tally["mem-stores"], Cause::NotCounted, "taskset");
}

#[test]
fn a_generic_event_that_one_core_type_refuses_is_partial() {
    boot(|k| {
        hybrid(k);
        k.refuse(|attr, _| (attr.config >> 32 == 10).then_some(libc::ENOENT));
    });
    let value =
        &interval(&mut Counter::new(["LLC-loads"]).unwrap(), &[[900, 100, 90]])["LLC-loads"];
    assert_eq!((value.count(), value.caveats()), (Some(900), &[Caveat::Partial][..]));
}

#[test]
fn each_cpu_gets_the_event_of_its_own_type() {
    boot(hybrid);
    let mut counter = Counter::builder().target(Target::System).build(["r1c0"]).unwrap();
    let opened: Vec<_> =
        kernel(|k| k.open_counters().iter().map(|c| (c.cpu, c.attr.type_)).collect());
    assert_eq!(opened, [(Some(0), 4), (Some(1), 4), (Some(2), 10), (Some(3), 10)]);
    let tally = interval(&mut counter, &[[1, 9, 9], [2, 9, 9], [3, 10, 5], [4, 9, 9]]);
    assert_eq!((tally["r1c0"].count(), tally["r1c0"].raw()), (Some(13), Some(10)));
}

#[test]
fn registers_are_not_read_where_a_migration_could_fault() {
    boot(hybrid);
    let _counter = Counter::new(["cycles"]).unwrap();
    assert_eq!(kernel(|k| k.pages_left), 100);
}

/// Large cores with eight counters count 3 a nanosecond, and small ones with six count 1. The NMI
/// watchdog runs, and this thread is on a large core.
fn alder_lake(kernel: &mut Kernel) {
    hybrid(kernel);
    kernel.is_intel = true;
    kernel.core_types.insert(4, CoreType { counters: 8, held: 0, rate: 3 });
    kernel.core_types.insert(10, CoreType { counters: 6, held: 0, rate: 1 });
    kernel.file("/proc/sys/kernel/nmi_watchdog", "1");
}

/// With the watchdog these need seven general counters: one group on the large cores, and two on
/// the small ones, whose driver would take them as one.
const EIGHT: &str = "cycles,instructions,r1,r2,r3,r4,r5,r6";

fn counts(tally: &Tally) -> Vec<(Option<u64>, Status)> {
    tally.iter().map(|value| (value.count(), value.status())).collect()
}

#[test]
fn each_core_type_is_scaled_by_its_own_turns() {
    boot(alder_lake);
    let mut counter = Counter::new([EIGHT]).unwrap();
    assert_eq!(kernel(|k| k.group_sizes()), [8, 7, 1]);
    for (large, small, count, status) in [
        (100_000, 0, 300_000, Status::Exact),
        (0, 100_000, 100_000, Status::Scaled),
        (50_000, 50_000, 200_000, Status::Scaled),
    ] {
        let tally = after_work(&mut counter, &[(4, large), (10, small)]);
        assert_eq!(counts(&tally), [(Some(count), status); 8]);
        assert!(tally.iter().all(|value| value.caveats().is_empty()), "{tally}");
    }
}

#[test]
fn groups_that_could_run_together_are_not_counted_as_two_turns() {
    boot(alder_lake);
    let tally =
        after_work(&mut Counter::new(["{r1,r2},{r3,r4}"]).unwrap(), &[(4, 4000), (10, 4000)]);
    assert_eq!(counts(&tally), [(Some(16_000), Status::Exact); 4]);

    // The watchdog turns out to hold no counter.
    let mut counter = Counter::new([EIGHT]).unwrap();
    kernel(|k| k.file("/proc/sys/kernel/nmi_watchdog", "0"));
    let tally = after_work(&mut counter, &[(10, 8000)]);
    assert_eq!(counts(&tally), [(Some(8000), Status::Scaled); 8]);
}

#[test]
fn an_event_without_a_turn_on_one_core_type_is_not_estimated_from_the_other() {
    boot(alder_lake);
    let mut counter = Counter::new([EIGHT]).unwrap();
    let starved = |tally: Tally| tally.iter().filter(|value| value.count().is_none()).count();
    kernel(|k| k.ticks = 0);
    let tally = after_work(&mut counter, &[(10, 1000), (4, 4000)]);
    assert_missing(&tally["r6"], Cause::NotCounted, "never got a turn");
    assert_eq!(starved(tally), 1);
    // A visit that is lost in the noise of multiplexing costs no value.
    assert_eq!(starved(after_work(&mut counter, &[(10, 1000), (4, 400_000)])), 0);
}

#[test]
fn time_on_an_unknown_core_type_makes_the_estimate_approximate() {
    boot(alder_lake);
    let mut counter = Counter::new(["r1"]).unwrap();
    kernel(|k| k.core_types.get_mut(&10).unwrap().held = 6);
    let value = &after_work(&mut counter, &[(4, 5000), (10, 5000)])["r1"];
    assert_eq!((value.status(), value.caveats()), (Status::Scaled, &[Caveat::Approximate][..]));
}

#[test]
fn an_event_of_one_core_type_is_scaled_to_the_time_there() {
    boot(alder_lake);
    let mut counter = Counter::new([["cpu_atom/event=1/"; 7].join(",")]).unwrap();
    let tally = after_work(&mut counter, &[(4, 6000), (10, 4000)]);
    assert_eq!(counts(&tally), [(Some(4000), Status::Scaled); 7]);
    assert!(tally.iter().all(|value| value.caveats() == [Caveat::Partial]), "{tally}");
}

/// As regions do, whose calls are shorter than a turn.
#[cfg(feature = "report")]
#[test]
fn sums_of_short_intervals_are_scaled_by_core_type_too() {
    use crate::layout::Span;
    use crate::layout::scale::Sample;

    boot(alder_lake);
    let (mut settings, paused) = (Counter::builder().settings, &hwtally_engine::thread::pause());
    let events = crate::event::request([EIGHT], &mut settings).unwrap();
    let mut meter =
        crate::backend::meter::Meter::open(&events, &settings, paused).unwrap().for_sums();
    let layout = meter.layout.clone();
    let mut sums = vec![Sample::default(); layout.entries.len()];
    let (start, end) = (&mut vec![0; layout.words], &mut vec![0; layout.words]);
    for core_type in [4, 4, 10, 10, 10, 10, 4, 4] {
        meter.start(start, paused);
        kernel(|k| k.work(core_type, 1000));
        meter.stop(end, paused);
        for (sum, entry) in sums.iter_mut().zip(&layout.entries) {
            sum.add(entry.sample(Span { start, end }).unwrap());
        }
    }
    for index in 0..8 {
        let record = layout.record_of(index, |entry| sums[entry]);
        assert_eq!(record.value.unwrap().count(), Some(16_000), "{record:?}");
    }
}

#[test]
fn a_generic_event_may_name_its_core_type() {
    let cases = [
        ("cpu_core/cycles/", vec![(0, 4 << 32)]),
        ("cpu_atom/branches,name=b/u", vec![(0, 10 << 32 | 4)]),
        ("cpu_atom/L1-dcache-load-misses/", vec![(3, 10 << 32 | 0x1_0000)]),
        ("cpu/instructions/", vec![(0, 4 << 32 | 1), (0, 10 << 32 | 1)]),
        ("cpu_core/cycles,inv/", vec![(4, 0x80_003c)]),
    ];
    for (text, expected) in cases {
        boot(|k| {
            hybrid(k);
            k.pmu("cpu_core", 4, &[("events/cpu-cycles", "event=0x3c")]);
        });
        let mut counter = Counter::new([text]).unwrap();
        let opened: Vec<_> = super::native::opened().iter().map(|own| (own.0, own.1)).collect();
        assert_eq!(opened, expected, "{text}");
        let tally = after_work(&mut counter, &[(4, 1000), (10, 1000)]);
        let value = tally.iter().next().unwrap();
        assert_eq!(value.count(), Some(1000 * expected.len() as u64), "{text}");
        assert_eq!(value.caveats().contains(&Caveat::Partial), expected.len() == 1, "{text}");
    }
}
