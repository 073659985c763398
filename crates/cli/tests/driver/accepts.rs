//! What the driver takes.

use hwtally::Counter;
use hwtally_pmu::Planner;

use crate::support::*;

crate::tests! {
    linux_takes_every_event_that_has_a_perf_encoding needs x86_guest,
    the_library_counts_every_such_event needs x86_guest,
    linux_refuses_a_group_just_where_the_planner_says needs x86_guest,
}

fn linux_takes_every_event_that_has_a_perf_encoding() {
    let mut events = encodable();
    assert!(events.len() > 150, "{}", cpu());
    events.retain(|event| open_group(std::slice::from_ref(event)).is_none());
    assert_eq!(names(&events), "");
}

fn the_library_counts_every_such_event() {
    let fault = |event: &hwtally_pmu::Event| {
        let tally = Counter::new([event.text()]).unwrap().measure(|| ()).unwrap().1;
        Some(format!("{}: {}", event.text(), tally[event.text()].reason()?))
    };
    let faults: Vec<_> = with_step(1, || countable().iter().filter_map(fault).collect());
    assert_eq!(faults.first(), None, "of {}", faults.len());
}

fn linux_refuses_a_group_just_where_the_planner_says() {
    let (events, random) = (countable(), &mut fastrand::Rng::with_seed(1));
    let (mut taken, mut surprises) = (0, Vec::new());
    for _ in 0..400 {
        let list = random_list(random, &events, 7);
        let conflict = Planner::new(&list).under_linux().conflict();
        taken += usize::from(conflict.is_none());
        // The guest's cores have one thread. And Linux lets a few events use counters that the
        // vendor does not list.
        let may_be_taken = conflict.as_ref().is_some_and(|conflict| {
            conflict.reason().contains("second thread") || Planner::new(&list).conflict().is_some()
        });
        if open_group(&list).is_some() != conflict.is_none() && !may_be_taken {
            surprises.push(format!("{}: {conflict:?}", names(&list)));
        }
    }
    assert_eq!(surprises, [""; 0]);
    assert!((20..380).contains(&taken), "{taken} groups fit, which tells little");
}
