//! `hwtally profile` and `--only`, on programs whose call stacks are known.

use std::collections::BTreeMap;
use std::process::{Command, Output};

use hwtally_report::profile::{FOLDED, RECURSION};
use hwtally_report::{Profile, Report};
use libtest_mimic::Trial;

use super::guest::{self, Guest, event};
use super::trial;

/// A stack from `main` on, its own additions and its calls.
type Known = (&'static str, u64, u64);

/// The cases of stacks.c, and all their stacks that have additions.
const KNOWN: &[(&str, &[Known])] = &[
    (
        "callers",
        &[
            ("callers;cheap;leaf", 90, 9),
            ("callers;dear", 5, 5),
            ("callers;dear;leaf", 5000, 5),
            ("callers;outer", 9, 0),
            ("callers;outer;inner", 15, 0),
            ("callers;outer;inner;leaf", 21, 3),
        ],
    ),
    (
        "shallow",
        &[
            ("shallow;descend", 2, 1),
            ("shallow;descend;descend", 2, 1),
            ("shallow;descend;descend;descend", 2, 1),
            ("shallow;descend;descend;descend;leaf", 100, 1),
        ],
    ),
    (
        "tail_calls",
        &[
            ("tail_calls", 4, 1),
            ("tail_calls;direct", 3, 3),
            ("tail_calls;direct;conditional", 3, 3),
            ("tail_calls;direct;conditional;indirect", 2, 2),
            ("tail_calls;direct;conditional;indirect;looping", 20, 2),
        ],
    ),
    (
        "long_jumps",
        &[
            ("long_jumps", 7, 1),
            ("long_jumps;catcher", 6, 2),
            ("long_jumps;catcher;jumper", 100, 100),
            ("long_jumps;catcher;jumper;jumper", 100, 100),
            ("long_jumps;catcher;leaf", 200, 100),
        ],
    ),
    (
        "signals",
        &[
            ("signals;fault", 4, 4),
            ("signals;fault;handler;leaf", 80, 4),
            ("signals;leaf", 3, 1),
            ("signals;trap", 8, 4),
            ("signals;trap;handler;leaf", 80, 4),
        ],
    ),
    (
        "coroutines",
        &[
            ("consume;nested;leaf", 400, 4),
            ("consume;nested;yield", 4, 5),
            ("coroutines", 5, 1),
            ("coroutines;resume;leaf", 6, 6),
            ("produce;leaf", 50, 5),
            ("produce;yield", 4, 5),
            ("resume;leaf", 4, 4),
        ],
    ),
    (
        "processes",
        &[
            ("cheap;leaf", 10, 1),
            ("in_a_thread;leaf", 30, 1),
            ("processes;forker", 2, 1),
            ("processes;leaf", 40, 1),
            ("processes;vforker;leaf", 50, 1),
        ],
    ),
    ("through_a_stub", &[("through_a_stub", 2, 1), ("through_a_stub;compare", 5, 5)]),
];

/// Small caches, so that the logs are drained often.
const MODELS: &str =
    "-e flops,L1-dcache-load-misses,branch-misses --cache l1i=256/2/32,l1d=256/2/32";

pub fn trials() -> Vec<Trial> {
    let plain: [(_, fn()); _] = [
        ("a_library_call_has_no_frame_for_its_stub", a_library_call_has_no_frame_for_its_stub),
        ("recursion_counts_once", recursion_counts_once),
        ("exceptions", exceptions),
        ("panics", panics),
        ("signals_that_land_anywhere_change_no_count", signals_that_land_anywhere_change_no_count),
        ("threads_and_processes_are_told_apart", threads_and_processes_are_told_apart),
        ("misses_go_to_their_context", misses_go_to_their_context),
        ("too_many_contexts_fold", too_many_contexts_fold),
        ("busy_code_gets_out_of_a_fold", busy_code_gets_out_of_a_fold),
        ("generated_code_stays_out_of_a_fold", generated_code_stays_out_of_a_fold),
        ("only_some_functions", only_some_functions),
        ("only_a_name_that_matches_nothing", only_a_name_that_matches_nothing),
    ];
    let plain = plain.map(|(name, run)| {
        trial(format!("stacks::{name}"), move || {
            run();
            Ok(())
        })
    });
    let known = |&(case, stacks): &(_, &'static [Known])| {
        trial(format!("stacks::known::{case}"), move || {
            let guest = program("");
            for options in ["-e flops", MODELS] {
                assert_stacks(&profile(&guest, &format!("{options} ./program {case}")), stacks);
            }
            Ok(())
        })
    };
    plain.into_iter().chain(KNOWN.iter().map(known)).collect()
}

fn program(flags: &str) -> Guest {
    Guest::build(&guest::source("stacks.c"), &format!("-O2 -g -pthread {flags}")).unwrap()
}

fn hwtally(guest: &Guest, line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    command.env("HWTALLY_SOURCE", "emulated");
    command.args(line.split(' ')).current_dir(guest.path("")).output().unwrap()
}

/// The parts must add up to the totals, with none unknown.
fn profile(guest: &Guest, line: &str) -> Profile {
    let output = hwtally(guest, &format!("profile -o profile.json {line}"));
    assert!(output.status.success(), "{output:?}");
    assert_whole(Report::load(guest.path("profile.json")).unwrap())
}

pub fn assert_whole(report: Report) -> Profile {
    let profile = report.profile.clone().unwrap_or_else(|| panic!("{}", report.to_json()));
    for measure in profile.measures() {
        let total = report.get(measure.name()).unwrap();
        assert_eq!(measure.value(&profile.total()), total.value, "{total:?}");
    }
    assert!(profile.functions().all(|function| profile.object(function) != "[unknown]"));
    profile
}

/// The own count of `event` and the calls of each stack, with those frames that `is_shown`.
fn stacks(
    profile: &Profile,
    event: &str,
    is_shown: impl Fn(&str, &str) -> bool,
) -> BTreeMap<String, (u64, u64)> {
    let (measure, mut all) = (profile.measure(event).unwrap(), BTreeMap::<_, (u64, u64)>::new());
    for row in profile.rows() {
        let is_kept = |function: &_| is_shown(profile.name(*function), profile.object(*function));
        let functions = profile.frames_of(row.stack).map(|frame| frame.function);
        let mut names: Vec<_> = functions.filter(is_kept).map(|it| profile.name(it)).collect();
        names.reverse();
        let (sums, cost) = (all.entry(names.join(";")).or_default(), profile.cost(row));
        sums.0 += measure.weight(&cost) as u64;
        sums.1 += if is_kept(&profile.frame(row.stack).function) { cost.calls() } else { 0 };
    }
    all
}

fn is_own(name: &str, object: &str) -> bool {
    object.ends_with("/program") && !["_start", "main", "(PLT)"].contains(&name)
}

fn assert_stacks(profile: &Profile, known: &[Known]) {
    let stacks = stacks(profile, "flops", is_own);
    let busy = stacks.iter().filter(|(_, (flops, _))| *flops != 0);
    assert_eq!(busy.map(|(name, sums)| (&**name, sums.0, sums.1)).collect::<Vec<_>>(), known);
}

/// The inclusive count of `event` and the calls.
fn function(profile: &Profile, name: &str, event: &str) -> (u64, u64) {
    let all = profile.by_function();
    let part = all
        .iter()
        .find(|part| profile.name(part.key) == name)
        .unwrap_or_else(|| panic!("no {name}"));
    (profile.measure(event).unwrap().weight(&part.inclusive) as u64, part.own.calls())
}

/// The first call of each is bound by the loader, unless all are at the start.
fn a_library_call_has_no_frame_for_its_stub() {
    for flags in ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt", "-fcf-protection"] {
        let profile = profile(&program(flags), "-e flops ./program through_a_stub");
        let stacks = stacks(&profile, "flops", |_, _| true);
        let sorting = stacks.iter().filter(|(name, sums)| name.ends_with(";compare") && sums.0 > 0);
        let sorting: Vec<_> = sorting.collect();
        assert_eq!(sorting.len(), 1, "{flags}: {stacks:?}");
        assert!(sorting[0].0.contains(";main;through_a_stub;qsort;"), "{flags}: {sorting:?}");
        assert_eq!(function(&profile, "qsort", "flops"), (5, 5), "{flags}");
    }
}

fn recursion_counts_once() {
    let guest = program("");
    let known = [
        ("deep", "descend", 300_102, 150_001),
        ("deep", "deep", 300_111, 1),
        ("recursions", "fibonacci", 242_785, 242_785),
        ("recursions", "walk", 2002, 1001),
        ("recursions", "detour", 600, 1),
        ("tail_loop", "odd", 199_998, 99_999),
        ("tail_loop", "even", 199_999, 100_000),
    ];
    for cases in known.chunk_by(|a, b| a.0 == b.0) {
        let profile = profile(&guest, &format!("-e flops ./program {}", cases[0].0));
        for &(case, name, flops, calls) in cases {
            assert_eq!(function(&profile, name, "flops"), (flops, calls), "{name} in {case}");
        }
        assert!(profile.functions().any(|function| profile.name(function) == RECURSION));
        assert!(profile.stacks().len() < 100_000);
    }
}

fn exceptions() {
    let guest = Guest::build(&guest::source("exceptions.cpp"), "-O2 -g -lstdc++").unwrap();
    let known = [
        ("", 2, 0),
        ("catcher", 7, 1),
        ("catcher;cleaner;Guard::~Guard();leaf", 60, 20),
        ("catcher;cleaner;passer;thrower", 20, 20),
        ("catcher;leaf", 100, 20),
    ];
    assert_stacks(&profile(&guest, "-e flops ./program"), &known);
}

fn panics() {
    let guest = Guest::new("./program");
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["-O", "-g", "--crate-name", "own", "-o"]).arg(guest.path("program"));
    assert!(rustc.arg(guest::source("panics.rs.txt")).status().unwrap().success());
    let profile = profile(&guest, "-e flops ./program");
    let known = [
        ("own::main", 182, 1),
        ("own::cleaner", 80, 20),
        ("own::thrower", 20, 20),
        ("own::recover", 100, 20),
    ];
    for (name, flops, calls) in known {
        assert_eq!(function(&profile, name, "flops"), (flops, calls), "{name}");
    }
}

/// All but the handler's own counts are as they are with no signal, to the instruction.
fn signals_that_land_anywhere_change_no_count() {
    let guest = program("");
    for models in ["", ",branch-misses"] {
        let run = |timer| {
            profile(
                &guest,
                &format!("-e instructions,stores,taken-branches{models} ./program ticking{timer}"),
            )
        };
        let (calm, ticking) = (run(""), run(" on"));
        assert!(function(&ticking, "tick", "instructions").1 > 20);
        for event in ["instructions", "stores", "taken-branches"] {
            let in_the_loop = |profile| {
                let mut stacks = stacks(profile, event, |_, _| true);
                let is_the_programs = |name: &str| {
                    name.split(';').skip_while(|&name| name != "busy").all(|name| {
                        [
                            "busy",
                            "direct",
                            "conditional",
                            "indirect",
                            "looping",
                            "cheap",
                            "leaf",
                            "descend",
                            "copy",
                        ]
                        .contains(&name)
                    })
                };
                stacks.retain(|name, _| name.contains(";busy") && is_the_programs(name));
                stacks
            };
            assert_eq!(in_the_loop(&ticking), in_the_loop(&calm), "{event}{models}");
            assert_eq!(in_the_loop(&calm).len(), 11);
        }
    }
}

fn threads_and_processes_are_told_apart() {
    let profile = profile(&program(""), "-e flops ./program processes");
    let flops = |parts: Vec<(&_, _)>| {
        let mut all: Vec<_> =
            parts.iter().map(|(_, cost)| profile.measures()[0].weight(cost) as u64).collect();
        all.sort_unstable();
        all
    };
    assert_eq!(flops(profile.by_thread()), [1, 30, 41, 60]);
    assert_eq!(flops(profile.by_process()), [31, 41, 60]);
    assert!(profile.threads().iter().all(|thread| thread.program.ends_with("/program")));
}

/// One function misses on every load for one caller, and on none for the other.
fn misses_go_to_their_context() {
    let profile =
        profile(&program(""), "-e L1-dcache-load-misses --cache l1d=32K/8/64 ./program strides");
    let stacks = stacks(&profile, "L1-dcache-load-misses", is_own);
    let [near, far] = ["near", "far"].map(|caller| stacks[&format!("strides;{caller};touch")]);
    assert!(near.0 < 100 && (500_000..500_100).contains(&far.0), "{stacks:?}");
    assert_eq!([near.1, far.1], [50_000; 2]);
}

fn too_many_contexts_fold() {
    let profile = profile(&program(""), "-e flops ./program crowd");
    assert!(profile.functions().any(|function| profile.name(function) == FOLDED));
    assert_eq!(function(&profile, "crowd", "flops"), (1_001_013, 1));
    assert_eq!(function(&profile, "leaf", "flops"), (1_001_007, 1_000_002));
}

fn busy_code_gets_out_of_a_fold() {
    let profile = profile(&program(""), "-e flops ./program busy_after_a_crowd");
    let (flops, _) =
        stacks(&profile, "flops", is_own)["busy_after_a_crowd;afterwards;toil;cheap;leaf"];
    assert!((9_500_000..10_000_000).contains(&flops), "{flops}");
    assert_eq!(function(&profile, "leaf", "flops"), (10_100_000, 1_100_000));
}

fn generated_code_stays_out_of_a_fold() {
    let profile = profile(&program(""), "-e flops ./program script_after_a_crowd");
    let flops = &profile.measures()[0];
    let last =
        profile.rows().filter(|&row| flops.weight(&profile.cost(row)) == 1000.0).last().unwrap();
    let mut names: Vec<_> =
        profile.frames_of(last.stack).map(|it| profile.name(it.function)).collect();
    names.truncate(7);
    assert_eq!(
        names,
        ["leaf", FOLDED, "dear", "(no symbol)", "stub", FOLDED, "script_after_a_crowd"]
    );
}

fn only_some_functions() {
    let known = [
        ("callers", "dear", 5005),
        ("callers", "cheap --only inner", 126),
        ("recursions", "detour", 600),
        ("tail_calls", "conditional", 25),
        ("through_a_stub", "qsort", 5),
        ("long_jumps", "jumper", 200),
        ("coroutines", "nested", 404),
        ("processes", "vforker", 50),
        ("shallow", "dear", 0),
        // By then there is no room for the contexts of other functions.
        ("crowd", "dear", 1001),
        ("crowd", "inner", 12),
    ];
    for (case, only, flops) in known {
        let options: Vec<_> =
            ["--only"].into_iter().chain(only.split(' ')).chain(["-e", "page-faults"]).collect();
        let counted = program("").arg(case).counted(&options);
        assert_eq!(counted.count("flops"), flops, "{only} in {case}");
        assert_eq!(counted.report["phase"], format!("inside {}", only.replace("--only", "or")));
        assert_eq!(event(&counted.report, "page-faults")["status"], "missing");
    }
    let profile = profile(&program(""), "-e flops --only dear ./program callers");
    assert_stacks(&profile, &[("callers;dear", 5, 5), ("callers;dear;leaf", 5000, 5)]);
}

fn only_a_name_that_matches_nothing() {
    let guest = program("");
    for command in ["stat", "profile"] {
        let output = hwtally(&guest, &format!("{command} --only fibonaci ./program cheap"));
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{said}");
        assert!(
            said.contains("no function is named `fibonaci`") && said.contains("`fibonacci`"),
            "{said}"
        );
        assert!(!said.contains("instructions"), "{said}");
    }
}
