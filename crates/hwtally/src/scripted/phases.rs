//! The readings of several phases, joined.

use super::*;
use crate::command::followed_by;
use crate::sys::script::boot;
use crate::{Reading, Status, Target};

fn read_at(counter: &mut Counter, state: [u64; 3]) -> Reading {
    // The first counter is the one that children do not inherit.
    kernel(|kernel| kernel.set(&[[0; 3], state]));
    let mut reading = counter.reading();
    counter.read_into(&mut reading).unwrap();
    reading
}

/// Two phases of a command's cycles, given their state at each of the four switches.
fn two_phases(states: [[u64; 3]; 4]) -> Tally {
    boot(x86);
    let mut counter = Counter::builder().target(Target::Children).build(["cycles"]).unwrap();
    counter.begin().unwrap();
    let [a, b, c, d] = states.map(|state| read_at(&mut counter, state));
    followed_by(&b.since(&a), &c, &d).tally()
}

#[test]
fn multiplexing_between_the_phases_leaves_them_exact() {
    let tally = two_phases([[900, 100, 10], [950, 200, 110], [7000, 900, 120], [7007, 930, 150]]);
    assert_eq!((tally["cycles"].count(), tally["cycles"].status()), (Some(57), Status::Exact));
}

#[test]
fn phases_are_added_before_they_are_scaled() {
    let tally = two_phases([[900, 100, 100], [950, 200, 150], [7000, 900, 850], [7000, 1000, 850]]);
    let value = &tally["cycles"];
    assert_eq!((value.count(), value.status()), (Some(200), Status::Scaled));
    assert_eq!((value.raw(), value.coverage()), (Some(50), Some(0.25)));
}

#[test]
fn turns_outside_the_phases_give_no_value() {
    let tally = two_phases([[900, 100, 100], [900, 200, 100], [999, 300, 200], [999, 400, 200]]);
    assert_missing(&tally["cycles"], Cause::NotCounted, "never got a turn");
}

#[test]
fn a_failed_read_at_a_switch_leaves_no_value() {
    boot(x86);
    let mut counter = Counter::builder().target(Target::Children).build(["cycles"]).unwrap();
    counter.begin().unwrap();
    let first = read_at(&mut counter, [10; 3]);
    kernel(|kernel| kernel.bad_reads.push_back(Err(libc::EIO)));
    let [from, to] = [20, 30].map(|count| read_at(&mut counter, [count; 3]));
    let tally = followed_by(&first, &from, &to).tally();
    assert_missing(&tally["cycles"], Cause::NotCounted, "no sound reading");
}
