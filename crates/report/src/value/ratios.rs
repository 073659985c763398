//! The ratios that a table can show at no cost, because their events were counted anyway.

use std::collections::{HashMap, HashSet};

use hwtally_pmu::formula::Formula;
use hwtally_pmu::{Metric, Preset};

use super::modifiers::without_modifiers;
use super::{Record, Source};

/// The built-in ratios whose inputs are all among `records`, unless they are there themselves.
pub fn ratios(records: &[Record]) -> Vec<Record> {
    let mut seen = HashSet::new();
    let counted = records.iter().filter(|record| {
        let on_core = matches!(record.source, Source::Hardware | Source::Emulated);
        on_core
            && record.value.is_some()
            && !record.is_metric
            && seen.insert((&record.name, record.scope, record.place()))
    });
    let counted: Vec<_> = counted
        .filter_map(|record| Some((Preset::find(without_modifiers(&record.name).0)?, record)))
        .collect();
    let named = |name: &str| {
        // Only on the engine are perf's two names sure to be of the last level.
        let on_engine = match name {
            "last_level_accesses" => "cache-references",
            "last_level_misses" => "cache-misses",
            _ => name,
        };
        let is_it = |(preset, record): &&(Preset, &Record)| match record.source {
            Source::Emulated if name.starts_with("cache-") => false,
            Source::Emulated => preset.names().any(|own| own == name || own == on_engine),
            _ => preset.names().any(|own| own == name),
        };
        counted.iter().filter(is_it).map(|(_, record)| *record).collect::<Vec<_>>()
    };

    let mut ratios = Vec::new();
    let mut taken: HashSet<_> = records.iter().map(|r| (r.name.clone(), r.place())).collect();
    let is_ratio =
        |name: &str| name == "ipc" || name.ends_with("_ratio") || name.ends_with("_fraction");
    for metric in Metric::all().filter(|metric| counted.len() > 1 && is_ratio(metric.name)) {
        let formula = Formula::parse(metric.formula).expect("the tests parse every metric");
        let [above, below] = formula.inputs() else { continue };
        // In reverse, so that the first of each scope and cgroup stays.
        let below: HashMap<_, _> =
            named(&below.name).into_iter().rev().map(|r| ((r.scope, r.place()), r)).collect();
        for above in named(&above.name) {
            let Some(&below) = below.get(&(above.scope, above.place())) else { continue };
            let modifiers = &above.name[without_modifiers(&above.name).0.len()..];
            let mut ratio = Record {
                cgroup: above.cgroup.clone(),
                cpus: above.cpus.clone(),
                inputs: vec![above.clone(), below.clone()],
                is_metric: true,
                ..Record::blank([metric.name, modifiers].concat(), above.source, above.scope)
            };
            ratio.compute(&formula);
            if ratio.value.is_some() && taken.insert((ratio.name.clone(), above.place())) {
                ratios.push(ratio);
            }
        }
    }
    ratios
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Scope;

    #[test]
    fn only_like_counts_make_a_ratio() {
        let count = |name, scope, count| Record::blank(name, Source::Hardware, scope).exact(count);
        let records = [
            count("cpu-cycles:u", Scope::User, 100),
            count("PAPI_TOT_INS:u", Scope::User, 190),
            count("branches", Scope::All, 8),
            count("branch-misses", Scope::All, 2),
            count("cache-misses", Scope::All, 0),
            count("cache-references", Scope::All, 0),
        ];
        let found = ratios(&records);
        let found: Vec<_> = found.iter().map(|r| (&*r.name, r.value.unwrap().as_f64())).collect();
        assert_eq!(found, [("ipc:u", 1.9), ("branch_miss_ratio", 0.25)]);
    }

    #[test]
    fn each_cgroup_has_a_ratio_of_its_own_counts() {
        let count = |name, cgroup: &str, count| Record {
            cgroup: Some(cgroup.into()),
            ..Record::blank(name, Source::Hardware, Scope::All).exact(count)
        };
        let found = ratios(&[
            count("instructions", "a", 6),
            count("instructions", "b", 20),
            count("cycles", "b", 4),
            count("cycles", "a", 2),
            count("cpu-cycles", "a", 1),
        ]);
        let found: Vec<_> = found
            .iter()
            .map(|r| (r.cgroup.as_deref().unwrap(), r.value.unwrap().as_f64()))
            .collect();
        assert_eq!(found, [("a", 3.0), ("b", 5.0)]);
    }

    #[test]
    fn the_kernels_cache_misses_are_not_taken_for_the_last_levels() {
        for (source, name) in
            [(Source::Hardware, "cache_miss_ratio"), (Source::Emulated, "llc_miss_ratio")]
        {
            let count = |name, count| Record::blank(name, source, Scope::All).exact(count);
            let found = ratios(&[count("cache-misses", 1), count("cache-references", 4)]);
            assert_eq!(found.iter().map(|ratio| &ratio.name).collect::<Vec<_>>(), [name]);
        }
    }
}
