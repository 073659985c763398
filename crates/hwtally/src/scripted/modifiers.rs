//! perf's modifiers, and units that only count for the whole machine.

use super::*;
use crate::Target;
use crate::sys::Subject;
use crate::sys::script::boot;

#[test]
fn each_modifier_sets_its_bit() {
    let cases = [
        ("cycles:H", [1, 0, 0, 0, 0]),
        ("cycles:uG", [0, 1, 0, 0, 0]),
        ("cycles:GH", [0; 5]),
        ("cpu/event=0x3c/I", [0, 0, 1, 0, 0]),
        ("{cycles}:D", [0, 0, 0, 1, 0]),
        ("cycles/period=9/e", [0, 0, 0, 0, 1]),
    ];
    for (text, expected) in cases {
        boot(x86);
        let _counter = Counter::new([text]).unwrap();
        let own = kernel(|k| k.open_counters()[0].attr);
        let bits = [
            own.exclude_guest(),
            own.exclude_host(),
            own.exclude_idle(),
            own.pinned(),
            own.exclusive(),
        ];
        assert_eq!(bits, expected, "{text}");
    }
}

#[test]
fn a_pinned_event_has_a_group_of_its_own() {
    boot(x86);
    let _counter = Counter::new(["cycles,instructions:D,branches"]).unwrap();
    assert_eq!(kernel(|k| k.group_sizes()), [2, 1]);
}

#[test]
fn the_kernels_events_know_no_guests() {
    boot(x86);
    let tally = interval(&mut Counter::new(["faults:G"]).unwrap(), &[]);
    assert_missing(&tally["faults:G"], Cause::Unsupported, "drop the :G");
}

#[test]
fn energy_beside_a_command_is_the_whole_machines_and_says_so() {
    boot(|k| k.pmu("power", 20, &[("cpumask", "0,2"), ("events/pkg", "config=2")]));
    let builder = Counter::builder().target(Target::Children).launch(Default::default());
    let mut counter = builder.build([r#"power/pkg/,twice = 2 * "power/pkg/""#]).unwrap();
    let places = kernel(|k| {
        Vec::from_iter(
            k.open_counters()
                .iter()
                .filter(|own| own.attr.type_ == 20)
                .map(|own| (own.subject, own.cpu, own.attr.inherit())),
        )
    });
    assert_eq!(places, [0, 2].map(|cpu| (Subject::Everything, Some(cpu), 0)));
    let records = interval(&mut counter, &[[5, 9, 9]; 3]).into_records();
    let found = Vec::from_iter(
        records.iter().map(|own| (own.value.unwrap().as_f64(), own.cpus.as_deref())),
    );
    assert_eq!(found, [(10.0, Some("all CPUs")), (20.0, Some("all CPUs"))]);
}
