//! Every preset and metric, on every processor that defines it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use hwtally_pmu::Planner;
use hwtally_pmu::formula::Formula;
use hwtally_pmu::{Mapping, Metric, Platform, Preset, Rule};

use super::*;

/// One processor's presets, by name.
type Defined = BTreeMap<&'static str, Mapping>;

static DEFINED: LazyLock<Vec<(Cpu, Defined)>> = LazyLock::new(|| {
    let on = |cpu| Preset::all().filter_map(move |p| Some((p.name, p.on(Platform::Cpu(cpu))?)));
    cores().map(|cpu| (cpu, on(cpu).collect())).collect()
});

fn defined(name: &str) -> &'static Defined {
    &DEFINED.iter().find(|(cpu, _)| cpu.name() == name).unwrap().1
}

fn takes_a_counter(name: &str) -> bool {
    !name.starts_with('#') && !["tsc", "wall-time"].contains(&name)
}

fn inputs(cpu: Cpu, formula: &Formula) -> Vec<Event> {
    let names = formula.inputs().iter().filter(|input| takes_a_counter(&input.name));
    names.map(|input| event(cpu.name(), &input.name)).collect()
}

/// A metric in terms of events, if its presets are all defined.
fn metric(name: &str, defined: &Defined) -> Option<Formula> {
    let formula = Formula::parse(Metric::find(name).unwrap().formula).unwrap();
    let part = |name: &str| match takes_a_counter(name) {
        true => Some(defined.get(Preset::find(name).expect(name).name)?.formula.clone()),
        false => Some(Formula::name(name)),
    };
    let parts: Option<Vec<_>> = formula.inputs().iter().map(|input| part(&input.name)).collect();
    Some(formula.substitute(&parts?).unwrap())
}

#[test]
fn every_preset_and_metric_resolves_and_schedules() {
    let (mut scheduled, mut metrics_in_use) = (0, BTreeSet::new());
    for (cpu, defined) in &*DEFINED {
        let presets = defined.iter().map(|(name, mapping)| (*name, mapping.formula.clone()));
        let metrics = Metric::all().filter_map(|m| Some((m.name, metric(m.name, defined)?)));
        for (name, formula) in presets.chain(metrics) {
            let events = inputs(*cpu, &formula);
            let planner = Planner::new(&events).together(0..events.len());
            let plan = planner.plan().unwrap_or_else(|why| panic!("{name} on {cpu}: {why}"));
            let placed: usize = plan.passes().iter().map(|pass| pass.placements().len()).sum();
            assert_eq!(placed, events.len(), "{name} on {cpu}");
            scheduled += 1;
            metrics_in_use.extend(Metric::find(name).map(|metric| metric.name));
        }
        assert!(metric("ipc", defined).is_some() && defined.contains_key("PAPI_BR_INS"), "{cpu}");
    }
    let on_engine = Preset::all().filter_map(|p| Some((p.name, p.on(Platform::Engine)?))).collect();
    metrics_in_use
        .extend(Metric::all().map(|m| m.name).filter(|m| metric(m, &on_engine).is_some()));
    assert_eq!(metrics_in_use.len(), Metric::all().count());
    println!("{scheduled} scheduled");
}

#[test]
fn every_event_of_a_preset_has_a_description_and_no_obstacle() {
    let mut bare = BTreeSet::new();
    for (cpu, defined) in &*DEFINED {
        for event in defined.values().flat_map(|mapping| inputs(*cpu, &mapping.formula)) {
            assert_eq!(event.obstacle(), None, "{} on {cpu}", event.text());
            if event.description().is_none() {
                bare.insert(format!("{:?} {}", cpu.family(), event.name().unwrap_or(event.text())));
            }
        }
    }
    assert!(bare.is_empty(), "{bare:#?}");
}

/// A mistyped event would silently leave its preset to the next rule.
#[test]
fn every_rule_decides_a_preset_somewhere() {
    let mut idle = Vec::new();
    for preset in Preset::all() {
        let platforms = cores().map(Platform::Cpu).chain([Platform::Engine]);
        let used: BTreeSet<_> = platforms.filter_map(|platform| preset.rule(platform)).collect();
        for rule in preset.rules() {
            assert_eq!(rule.formula == "-", !["", "approximate"].contains(&rule.note), "{rule:?}");
            idle.extend(
                (!used.contains(&rule)).then(|| format!("{} = {}", preset.name, rule.formula)),
            );
        }
    }
    assert!(idle.is_empty(), "{idle:#?}");
}

#[test]
fn no_two_things_have_one_name() {
    let names = Preset::all().flat_map(Preset::names).chain(Metric::all().map(|m| m.name));
    let mut seen = BTreeSet::new();
    names.for_each(|name| assert!(seen.insert(name.to_lowercase()), "{name}"));
}

/// The aliases are facts from those libraries, and were entered apart from the presets.
#[test]
fn monetdbs_and_jnodes_names_are_presets_that_agree_with_their_own_tables() {
    let mut compared = 0;
    for row in table(include_str!("../data/aliases.tsv")) {
        let (library, name, family) = (row[0], row[1], row[2]);
        if library != "monetdb-unified" && !library.starts_with("jnode") {
            continue;
        }
        let preset = Preset::find(name).unwrap_or_else(|| panic!("{name}"));
        let cpu = if family == "p6" { "pentium3" } else { family };
        let ours = inputs(self::cpu(cpu), &defined(cpu)[preset.name].formula);
        // K7 has events for the misses themselves, and for those of both levels of its TLBs. On P6
        // the lines of code can be taken off. JNode leaves out the instructions that are tagged.
        let improved: &[&str] = match family {
            "k7" => &["L1_data_misses", "L1_inst_misses", "TLB_misses", "iTLB_misses"],
            "p6" => &["L2_data_misses"],
            "netburst" => &["TOT_INS"],
            _ => &[],
        };
        let is_same = ours.iter().map(values).eq([values(&event(cpu, name))]);
        assert_ne!(is_same, improved.contains(&name), "{row:?}");
        compared += 1;
    }
    assert_eq!(compared, 36);
}

#[test]
fn top_down_is_defined_where_promised_and_its_shares_make_the_whole() {
    for (cpu, defined) in &*DEFINED {
        let older = ["core2", "bonnell", "nehalem", "westmere", "intel-architectural"];
        let is_promised = match cpu.family() {
            hwtally_pmu::Family::Intel => !older.iter().any(|old| cpu.name().starts_with(old)),
            _ => ["amdzen4", "amdzen5", "amdzen6", "neoverse"]
                .iter()
                .any(|n| cpu.name().starts_with(n)),
        };
        let shares: Option<Vec<_>> =
            Metric::group("topdown")[..4].iter().map(|share| metric(share.name, defined)).collect();
        assert_eq!(shares.is_some(), is_promised, "{cpu}");
        // Zen and Goldmont count each share and the whole apart, so only real counts add up.
        let is_by_construction = !cpu.name().starts_with("amd") && !cpu.name().starts_with("gold");
        let Some(shares) = shares.filter(|_| is_by_construction) else { continue };
        let count = |name: &str| match name {
            "#slots" => 8.0,
            "#smt_on" | "#false_stalls" => 1.0,
            "CPU_CYCLES" | "CPU_CLK_UNHALTED.THREAD" | "TOPDOWN.SLOTS_P" => 1e9,
            "STALL_SLOT" => 5e9,
            "STALL_SLOT_FRONTEND" | "STALL_SLOT_BACKEND" => 2.5e9,
            "OP_SPEC" | "INST_SPEC" | "UOPS_ISSUED.ANY" => 3e8,
            "INT_MISC.UOP_DROPPING" | "BR_MIS_PRED" => 1e6,
            _ => 5e7,
        };
        let share = |f: &Formula| f.evaluate(|index| count(&f.inputs()[index].name)).unwrap();
        let sum: f64 = shares.iter().map(share).sum();
        assert!((sum - 100.0).abs() < 1e-4, "{sum} on {cpu}");
    }
}

#[test]
fn known_definitions() {
    let text = |cpu, name| metric(name, defined(cpu)).unwrap().to_string();
    assert_eq!(text("itanium2", "l1i_miss_ratio"), "L2_INST_DEMAND_READS / L1I_READS");
    assert_eq!(text("itanium2", "ipc"), "IA64_INST_RETIRED / CPU_CYCLES");
    assert_eq!(text("itanium2", "stack_stalls"), "100 * BE_RSE_BUBBLE_ALL / CPU_CYCLES");
    let p6 = defined("pentium3");
    assert!(p6["PAPI_L1_DCM"].is_approximate && !p6["PAPI_L1_DCA"].is_approximate);
    assert_eq!(p6["PAPI_L1_DCH"].formula.to_string(), "count(DATA_MEM_REFS - DCU_LINES_IN)");
    assert!(p6["PAPI_L1_DCH"].is_approximate);
}

/// Each name says how wide its vectors are and how wide its lanes, and so what its weight must be.
#[test]
fn intels_flops_weigh_each_event_by_its_lanes() {
    let lanes = |name: &str| {
        let mask = name.split_once('.').unwrap().1;
        let bits = if mask.ends_with("SINGLE") { 32.0 } else { 64.0 };
        match mask.split_once('_') {
            Some((count, "FLOPS")) => count.parse().unwrap(),
            Some((width, _)) if width != "SCALAR" => width[..3].parse::<f64>().unwrap() / bits,
            _ => 1.0,
        }
    };
    let mut checked = 0;
    for (cpu, defined) in &*DEFINED {
        for name in ["PAPI_FP_OPS", "PAPI_SP_OPS", "PAPI_DP_OPS"] {
            let Some(Mapping { formula, .. }) = defined.get(name) else { continue };
            let mut bits = 0;
            for (index, input) in formula.inputs().iter().enumerate() {
                if input.name.starts_with("FP_ARITH") {
                    let weight = formula.evaluate(|other| (other == index).into());
                    assert_eq!(weight, Some(lanes(&input.name)), "{name} on {cpu}");
                    let mask = event(cpu.name(), &input.name).umask();
                    assert_eq!(bits & mask, 0, "{name} on {cpu} counts {} twice", input.name);
                    (bits, checked) = (bits | mask, checked + 1);
                }
            }
            assert!(name != "PAPI_FP_OPS" || [0, 0x3f, 0xff].contains(&bits), "{cpu}: {bits:#x}");
        }
    }
    assert!(checked > 200, "{checked}");
}

/// The `config` of each event of a preset or metric, or nothing if it is not defined.
fn configs(cpu: &str, name: &str) -> Vec<u64> {
    let formula = match Preset::find(name) {
        Some(preset) => defined(cpu).get(preset.name).map(|mapping| mapping.formula.clone()),
        None => metric(name, defined(cpu)),
    };
    let events = formula.into_iter().flat_map(|formula| inputs(self::cpu(cpu), &formula));
    events.map(|event| event.perf().unwrap().config).collect()
}

/// The codes are those of the vendors' lists, and for PAPI's presets those that its table names.
#[test]
fn each_level_of_cache_has_its_own_events() {
    let big_cores = "sandybridge haswell skylake icelakex sapphirerapids lunarlake/cpu_core";
    let cases: [(&str, &str, &[u64]); 17] = [
        ("skylake goldmont core2", "llc_miss_ratio", &[0x412e, 0x4f2e]),
        ("amdzen2", "llc_miss_ratio", &[0x5843, 0x5a43]),
        ("amdzen3", "llc_mpki", &[0x5c44, 0xc0]),
        ("amdzen4", "llc_miss_ratio", &[0xdc44, 0xde44]),
        ("amdzen5 amdzen6", "llc_miss_ratio", &[0x1_0000_dc65, 0x1_0000_de65]),
        ("neoverse-n1 neoverse-n2-v2 cortex-a55", "llc_miss_ratio", &[0x37, 0x36]),
        ("cortex-a53 cortex-a57-a72", "llc_mpki", &[0x17, 0x8]),
        ("amdzen1 thunderx2 ampereone", "llc_mpki", &[]),
        ("thunderx2 ampereone", "memory_bytes", &[]),
        // What Linux's drivers take for the generic names.
        ("amdzen1 amdzen4", "cache_miss_ratio", &[0x964, 0xff60]),
        ("neoverse-n1 cortex-a53", "cache_miss_ratio", &[0x3, 0x4]),
        ("pentium3", "cache_miss_ratio", &[0x12e, 0xf2e]),
        // With the prefetchers' requests.
        (big_cores, "l2_miss_ratio", &[0x4f2e, 0xff24]),
        ("haswell skylake icelakex sapphirerapids", "PAPI_L2_DCM", &[0x4f2e, 0x2424]),
        ("sandybridge", "PAPI_L2_DCM", &[0x4f2e, 0x2024]),
        ("alderlake/cpu_atom sierraforest", "PAPI_L2_TCM", &[0x124]),
        ("pentium-m", "l2_miss_ratio", &[0x3f24, 0x3f2e]),
    ];
    for (cpus, name, expected) in cases {
        cpus.split(' ').for_each(|cpu| assert_eq!(configs(cpu, name), expected, "{name} on {cpu}"));
    }
}

#[test]
fn newer_cores_have_the_presets_of_a_newer_papi() {
    let zen = "amdzen4 amdzen5 amdzen6";
    let cases: [(&str, &str, &[u64]); 10] = [
        (zen, "PAPI_FP_INS", &[0x0f0a, 0xf00a]),
        (zen, "PAPI_VEC_INS", &[0xf00a]),
        (zen, "PAPI_FMA_INS", &[0x040a, 0x400a]),
        (zen, "PAPI_FSQ_INS", &[0x060a, 0x600a]),
        ("sapphirerapids graniterapids", "PAPI_HP_OPS", &[0x1cf, 0x4cf, 0x8cf, 0x10cf]),
        ("sapphirerapids graniterapids", "PAPI_VEC_INS", &[0xfcc7, 0x1ccf]),
        ("neoverse-v1 neoverse-n2-v2", "PAPI_VEC_INS", &[0x8005, 0x8006]),
        ("neoverse-n2-v2", "PAPI_FP_INS", &[0x8014, 0x8018, 0x801c]),
        ("cortex-a76 neoverse-n2-v2", "PAPI_L3_DCM", &[0x2a]),
        ("monaka", "PAPI_L3_TCA", &[0x390]),
    ];
    for (cpus, name, expected) in cases {
        cpus.split(' ').for_each(|cpu| assert_eq!(configs(cpu, name), expected, "{name} on {cpu}"));
    }
}

/// A mistyped event or processor would silently leave the name to a later line.
#[test]
fn every_line_about_linux_decides_its_name_somewhere() {
    let lines = table(include_str!("../../data/presets/linux.tsv")).filter(|row| row.len() > 1);
    for row in lines {
        let mut rules = cores().filter_map(|cpu| Rule::of_linux(row[0], cpu));
        assert!(rules.any(|rule| rule.formula == row[1]), "{row:?}");
        assert!(row[1] != "-" || Preset::find(row[0]).is_some() && row.len() == 3, "{row:?}");
    }
}
