//! What the C interface is told of a value that only some core types count.

use super::*;
use crate::embed::{cpus_of_partial, is_short};
use crate::sys::script::boot;

#[test]
fn a_partial_value_is_short_unless_the_work_stayed_on_its_core_type() {
    for event in ["mem-stores", r#"twice = 2 * "mem-stores""#] {
        for (running, is_whole) in [(100, true), (99, false), (10, false)] {
            boot(hybrid);
            let mut counter = Counter::new([event, "wall-time"]).unwrap();
            assert_eq!(
                [0, 1].map(|index| cpus_of_partial(&counter, index)),
                [Some(vec![0, 1]), None]
            );
            let mut reading = counter.reading();
            counter.begin().unwrap();
            kernel(|kernel| kernel.open_counters()[0].state = [900, 100, running]);
            counter.end_into(&mut reading).unwrap();
            assert_eq!(
                [0, 1].map(|index| is_short(&reading, index)),
                [!is_whole, false],
                "{event}"
            );
        }
    }
}
