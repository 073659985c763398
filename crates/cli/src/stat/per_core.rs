//! The term `percore`: under `-A`, the threads of a core have one count of such an event.

use std::collections::{BTreeMap, BTreeSet};

use hwtally_report::combine::RegionSums;
use hwtally_report::{Record, Region};

use super::topology::CpuSet;

#[derive(Clone, Default)]
pub struct PerCore {
    /// The events that have the term.
    pub names: Vec<String>,
    pub cores: Vec<CpuSet>,
    /// Whether each thread keeps its row, with its core's count.
    pub shows_threads: bool,
}

impl PerCore {
    /// `records`, which are of single CPUs, with those of these events summed.
    pub fn sum(&self, records: Vec<Record>) -> Vec<Record> {
        if self.names.is_empty() {
            return records;
        }
        let core_of = |record: &Record| {
            let cpu = record.cpus.as_ref()?.strip_prefix("CPU")?.parse().ok()?;
            let core = self.cores.iter().find(|core| core.cpus.contains(&cpu))?;
            self.names.contains(&record.name).then_some(&core.name)
        };
        let (mut sums, mut numbers) = (RegionSums::default(), BTreeMap::new());
        let mut add = |(record, event): (&Record, usize)| {
            let (core, next) = (core_of(record)?, numbers.len());
            let number = *numbers.entry((core, event)).or_insert(next);
            let events = vec![Record { cpus: Some(core.clone()), ..record.clone() }];
            sums.add(number, &Region { calls: 1, events, ..Region::default() }, None);
            Some(number)
        };
        let places: Vec<_> = records.iter().zip(events_of(&records)).map(&mut add).collect();
        let totals: Vec<_> = (0..numbers.len()).flat_map(|number| sums.take(number)).collect();
        let mut shown = BTreeSet::new();
        let row = |(own, place): (Record, Option<usize>)| {
            let Some(number) = place else { return Some(own) };
            let total = totals[number].events[0].clone();
            match self.shows_threads {
                true => Some(Record { cpus: own.cpus, ..total }),
                false => shown.insert(number).then_some(total),
            }
        };
        records.into_iter().zip(places).filter_map(row).collect()
    }
}

/// For each record, a number that it shares with those of the same event on other CPUs. The numbers
/// rise in the order of the events.
pub fn events_of(records: &[Record]) -> Vec<usize> {
    let (mut repeats, mut numbers) = (BTreeMap::new(), BTreeMap::new());
    let mut all = Vec::new();
    for Record { name, cgroup, cpus, .. } in records {
        let repeat = repeats.entry((name, cgroup, cpus)).and_modify(|n| *n += 1).or_insert(0);
        let next = numbers.len();
        all.push(*numbers.entry((name, cgroup, *repeat)).or_insert(next));
    }
    all
}

#[cfg(test)]
mod tests {
    use hwtally::{Scope, Source};

    use super::*;

    #[test]
    fn siblings_are_summed_and_other_events_are_not() {
        let record = |name, cpu: u64| Record {
            cpus: Some(format!("CPU{cpu}")),
            ..Record::blank(name, Source::Hardware, Scope::All).exact(1 << cpu)
        };
        let records: Vec<_> = (0..3).flat_map(|cpu| [record("a", cpu), record("b", cpu)]).collect();
        let core = |name: &str, cpus: &[u32]| CpuSet { name: name.into(), cpus: cpus.into() };
        let rows = |shows_threads| {
            let cores = vec![core("C0", &[0, 2]), core("C1", &[1])];
            let sums =
                PerCore { names: vec!["a".into()], cores, shows_threads }.sum(records.clone());
            let row = |own: &Record| {
                format!("{}@{}={}", own.name, own.place().unwrap(), own.value.unwrap())
            };
            sums.iter().map(row).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(rows(false), "a@C0=5 b@CPU0=1 a@C1=2 b@CPU1=2 b@CPU2=4");
        assert_eq!(rows(true), "a@CPU0=5 b@CPU0=1 a@CPU1=2 b@CPU1=2 a@CPU2=5 b@CPU2=4");
    }
}
