//! Values and advice. The guest's counters advance only when they are read, by a chosen step.

use crate::support::*;

crate::tests! {
    a_count_holds_nothing_but_what_was_counted needs x86_guest,
    a_pmu_that_counts_nothing_gives_way_to_the_engine needs x86_guest,
    the_doctor_advises_user_access_only_where_that_helps needs x86_guest,
    without_an_apic_the_pentium_4_gives_no_count needs x86_guest and pentium_4_without_apic,
}

/// The Pentium 4's driver would add 2^39 - 1 to a counter's first count, and take each stretch of
/// counting off the next.
fn a_count_holds_nothing_but_what_was_counted() {
    let mut counter = with_step(1, || hwtally::Counter::new(["branches,branch-misses"]).unwrap());
    let mut readings = |step| {
        let nap = || (0..5).for_each(|_| std::thread::sleep(std::time::Duration::from_millis(1)));
        let tally = with_step(step, || counter.measure(nap).unwrap().1);
        tally.iter().map(|value| value.count().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(readings(0), [0, 0]);
    for count in readings(1000) {
        assert!(count.is_multiple_of(1000) && (5000..50_000).contains(&count), "{count}");
    }
    for value in with_step(1, || stat("-e cache-references,cycles", 1)) {
        assert!(matches!(value["value"].as_u64(), Some(1..1000)), "{value}");
    }
}

fn a_pmu_that_counts_nothing_gives_way_to_the_engine() {
    let pedigrees = |step| -> Vec<_> {
        let values = with_step(step, || stat("-e instructions,cycles", 1));
        values.iter().map(|value| format!("{} {}", value["status"], value["source"])).collect()
    };
    assert_eq!(pedigrees(1), [r#""exact" "hardware""#; 2]);
    // The engine needs XSAVE.
    let status = if std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" xsave ") {
        "exact"
    } else {
        "missing"
    };
    assert_eq!(pedigrees(0), [&format!(r#""{status}" "emulated""#), r#""missing" "hardware""#]);
}

fn the_doctor_advises_user_access_only_where_that_helps() {
    let advice = |access| {
        with_setting("/sys/bus/event_source/devices/cpu/rdpmc", access, || {
            let mut counter = with_step(1, || hwtally::Counter::new(["instructions"]).unwrap());
            counter.begin().unwrap();
            counter.reads_registers().err().map(|why| why.to_string())
        })
    };
    let (off, on) = (advice("0").unwrap(), advice("1"));
    if std::fs::read_to_string("/proc/cmdline").unwrap().contains("tsc=unstable") {
        assert!(off.contains("no clock") && on.as_ref() == Some(&off), "{off}, {on:?}");
    } else {
        assert!(off.contains("rdpmc") && on.is_none(), "{off}, {on:?}");
    }
}

fn without_an_apic_the_pentium_4_gives_no_count() {
    for value in with_step(1, || stat("--source hardware -e cycles,replay_event.BOGUS", 1)) {
        assert!(value["reason"].as_str().is_some_and(|why| why.contains("APIC")), "{value}");
    }
}
