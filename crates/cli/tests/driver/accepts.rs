//! What the driver takes.

use hwtally::sampling::{Options, Rate, Sampler};
use hwtally::{Counter, Target};
use hwtally_pmu::Planner;

use crate::support::*;

crate::tests! {
    linux_takes_every_event_that_has_a_perf_encoding needs x86_guest,
    the_library_counts_every_such_event needs x86_guest,
    linux_refuses_a_group_just_where_the_planner_says needs x86_guest,
    linux_takes_the_attributes_of_sampling needs x86_guest and sampling,
    a_pmu_that_cannot_sample_says_why needs x86_guest and no_sampling,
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

/// Why each of some generic and native events cannot be sampled, with stacks at the usual rate and then
/// without them at a period.
fn refusals_to_sample() -> Vec<Option<String>> {
    let native = countable().into_iter().step_by(100).map(|event| event.text().to_owned());
    let events: Vec<_> = ["cycles,instructions:u".to_owned()].into_iter().chain(native).collect();
    let refusals = |(rate, with_stacks)| {
        let builder = Counter::builder().target(Target::Children);
        let sampler =
            with_step(1, || Sampler::open(builder, &events, Options { rate, with_stacks }));
        let values = sampler.unwrap().values().to_vec();
        values.into_iter().map(|value| value.reason.map(|why| format!("{}: {why}", value.name)))
    };
    [(None, true), (Some(Rate::Period(2_000_003)), false)].into_iter().flat_map(refusals).collect()
}

fn linux_takes_the_attributes_of_sampling() {
    assert_eq!(refusals_to_sample().into_iter().flatten().next(), None);
    let output = with_step(1, || hwtally("profile true").output().unwrap());
    let screen = String::from_utf8_lossy(&output.stderr);
    assert!(screen.contains("cycles: ") && screen.contains("(sampled, hardware"), "{screen}");
}

fn a_pmu_that_cannot_sample_says_why() {
    let cause = if is_pentium_4() { "miscounts" } else { "cannot interrupt" };
    for refusal in refusals_to_sample() {
        assert!(refusal.as_ref().is_some_and(|why| why.contains(cause)), "{refusal:?}");
    }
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
