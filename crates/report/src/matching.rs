//! Which values of several lists are the same value.
//!
//! The lists of two threads, runs or regions need not have the same values, nor in the same order.
//! Values are the same if they agree in name, place and unit. A name that one list repeats is a
//! second value. The work is in proportion to the lists' lengths, however much they differ.

use std::collections::HashMap;

use crate::value::Record;

/// Numbers values from 0, in order of first appearance.
///
/// ```
/// use hwtally_report::{Matcher, Record, Scope, Source};
///
/// let list = |names: [&str; 2]| names.map(|name| Record::blank(name, Source::Kernel, Scope::All));
/// let mut matcher = Matcher::default();
/// assert_eq!(matcher.number(&list(["a", "b"])), [0, 1]);
/// assert_eq!(matcher.number(&list(["c", "a"])), [2, 0]);
/// assert_eq!(matcher.number(&list(["b", "b"])), [1, 3]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Matcher {
    /// By number.
    keys: Vec<Key>,
    /// The numbers of the first `indexed` keys. It stays empty while the lists agree in order, as
    /// they nearly always do: a merger has a matcher for each line of source.
    index: HashMap<Key, Vec<usize>>,
    indexed: usize,
}

type Key = (String, Option<String>, Option<String>);

fn key(record: &Record) -> Key {
    (record.name.clone(), record.place(), record.unit.clone())
}

impl Matcher {
    /// The number of each value of `list`. One that no earlier list had takes the next that is free.
    pub fn number(&mut self, list: &[Record]) -> Vec<usize> {
        let agrees = |((name, place, unit), record): (&Key, &Record)| {
            (name, place, unit) == (&record.name, &record.place(), &record.unit)
        };
        if self.keys.iter().zip(list).all(agrees) {
            self.keys.extend(list.iter().skip(self.keys.len()).map(key));
            return (0..list.len()).collect();
        }
        for (number, key) in self.keys.iter().enumerate().skip(self.indexed) {
            self.index.entry(key.clone()).or_default().push(number);
        }
        let mut repeats = HashMap::new();
        let number = |record| {
            let numbers = self.index.entry(key(record)).or_default();
            let repeat = *repeats.entry(key(record)).and_modify(|seen| *seen += 1).or_insert(0);
            if repeat == numbers.len() {
                numbers.push(self.keys.len());
                self.keys.push(key(record));
            }
            numbers[repeat]
        };
        let numbers = list.iter().map(number).collect();
        self.indexed = self.keys.len();
        numbers
    }
}
