//! Known answers, and random profiles against a plain list of their stacks.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::*;
use crate::{Cause, Caveat, Merger, Number, Report, Saved, Status, combine, reason};

/// A function, its line, and whether it is inlined.
type Place = (String, u32, bool);

/// A thread, a stack, its calls, and its counts of two events.
type Sample = (u32, Vec<Place>, u64, [u64; 2]);

fn event(name: &str, count: u64) -> Record {
    Record::blank(name, Source::Emulated, Scope::User).exact(count)
}

fn ratio() -> Record {
    let inputs = vec![event("b", 0), event("a", 0)];
    Record { formula: Some("b / a".into()), inputs, is_metric: true, ..event("ratio", 0) }
}

fn samples(random: &mut Rng, count: usize) -> Vec<Sample> {
    let sample = |_| {
        let place = |depth| {
            (format!("f{}", random.u8(..7)), random.u32(1..4), depth > 0 && random.u8(..5) == 0)
        };
        let stack: Vec<_> = (0..6).map(place).collect();
        let stack = stack[..random.usize(1..=6)].to_vec();
        let calls = if stack[stack.len() - 1].2 { 0 } else { random.u64(..4) };
        (random.u32(1..4), stack, calls, [1 << random.u8(..20), random.u64(..50)])
    };
    (0..count).map(sample).collect()
}

fn build(samples: &[Sample]) -> Profile {
    let mut builder = Builder::new(&[event("a", 0), event("b", 0), ratio()]);
    for (tid, places, calls, counts) in samples {
        let thread = builder.thread(Thread { pid: 1 + tid / 2, tid: *tid, ..Thread::default() });
        let stack = places.iter().fold(None, |parent, (name, line, is_inlined)| {
            let frame = builder.frame(name, "/home/app", Some(("app.c", *line)), *is_inlined);
            Some(builder.stack(parent, frame))
        });
        builder.add(thread, stack.unwrap(), counts);
        builder.add_calls(thread, stack.unwrap(), *calls);
    }
    builder.finish()
}

fn sum(samples: &[Sample], keep: impl Fn(&Sample) -> bool) -> [u64; 2] {
    let kept = samples.iter().filter(|sample| keep(sample));
    kept.fold([0, 0], |[a, b], (.., counts)| [a + counts[0], b + counts[1]])
}

fn counts(cost: &Cost) -> [u64; 2] {
    [cost.count(0), cost.count(1)]
}

fn added<'a>(costs: impl IntoIterator<Item = &'a Cost>) -> [u64; 2] {
    let mut sum = Cost::default();
    costs.into_iter().for_each(|cost| sum += cost);
    counts(&sum)
}

fn has(sample: &Sample, name: &str) -> bool {
    sample.1.iter().any(|place| place.0 == name)
}

fn own_by_name(profile: &Profile) -> BTreeMap<&str, ([u64; 2], u64)> {
    let parts = profile.by_function().into_iter().filter(|part| counts(&part.own) != [0, 0]);
    parts.map(|part| (profile.name(part.key), (counts(&part.own), part.own.calls))).collect()
}

fn report(profile: Profile) -> Report {
    Report { profile: Some(profile), ..Report::default() }
}

fn open(json: String) -> Result<Report, crate::LoadError> {
    Saved::new("saved.json".as_ref(), json)?.report()
}

fn for_random_profiles(check: impl Fn(&[Sample], Profile)) {
    for seed in 0..20 {
        let samples = samples(&mut Rng::with_seed(seed), 10 + 20 * seed as usize);
        check(&samples, build(&samples));
    }
}

#[test]
fn every_division_equals_the_sum_of_its_stacks() {
    for_random_profiles(|samples, profile| {
        let total = sum(samples, |_| true);
        for Part { key, own, inclusive } in profile.by_function() {
            let name = profile.name(key);
            let ends = |sample: &Sample| sample.1.last().unwrap().0 == name;
            assert_eq!(counts(&own), sum(samples, ends));
            assert_eq!(counts(&inclusive), sum(samples, |sample| has(sample, name)));
            let calls: u64 = samples.iter().filter(|s| ends(s)).map(|sample| sample.2).sum();
            assert_eq!([own.calls, inclusive.calls], [calls; 2]);

            let Neighbours { callers, callees } = profile.neighbours(key);
            for list in [&callers, &callees] {
                assert_eq!(added(list.iter().map(|(_, cost)| cost)), counts(&inclusive));
            }
            assert_eq!(callers.iter().map(|(_, cost)| cost.calls).sum::<u64>(), calls);
            let filter = Filter { functions: vec![name.into()], ..Filter::default() };
            assert_eq!(counts(&profile.filtered(&filter).unwrap().total()), counts(&inclusive));
        }
        for Part { key: (function, _, line), inclusive, .. } in profile.by_line() {
            let is_it = |place: &Place| (&*place.0, place.1) == (profile.name(function), line);
            assert_eq!(counts(&inclusive), sum(samples, |sample| sample.1.iter().any(is_it)));
        }
        for (thread, cost) in profile.by_thread() {
            assert_eq!(counts(&cost), sum(samples, |sample| sample.0 == thread.tid));
            assert_eq!(profile.of_thread(thread).total(), cost);
        }
        for (thread, cost) in profile.by_process() {
            assert_eq!(counts(&cost), sum(samples, |sample| 1 + sample.0 / 2 == thread.pid));
        }
        assert_eq!(added(profile.by_own_line().iter().map(|line| &line.cost)), total);
        for (path, cost) in paths(&profile) {
            let begins = |sample: &Sample| {
                sample.1.iter().map(|p| &*p.0).take(path.len()).eq(path.iter().copied())
            };
            assert_eq!(counts(&cost), sum(samples, begins));
        }
    });
}

fn paths(profile: &Profile) -> Vec<(Vec<&str>, Cost)> {
    let mut paths: Vec<(Vec<_>, _)> = Vec::new();
    for node in profile.tree().nodes {
        let mut path = node.parent.map(|parent| paths[parent].0.clone()).unwrap_or_default();
        path.push(profile.name(node.function));
        paths.push((path, node.inclusive));
    }
    paths
}

#[test]
fn folding_keeps_totals_and_own_counts_and_marks_what_it_shortens() {
    for_random_profiles(|samples, whole| {
        for most in [0, 90, 200] {
            let folded = whole.clone().folded(most);
            assert!(folded.stacks().len() <= most.max(whole.clone().folded(0).stacks().len()));
            assert_eq!(folded.is_folded(), whole.stacks().len() > most);
            assert_eq!(
                (folded.total(), own_by_name(&folded)),
                (whole.total(), own_by_name(&whole))
            );
            for Part { key, inclusive, .. } in folded.by_function() {
                let name = folded.name(key);
                let expected = sum(samples, |sample| has(sample, name));
                assert!(
                    name == FOLDED
                        || (counts(&inclusive), inclusive.may_be_short) == (expected, false)
                );
                let filter = Filter { functions: vec![name.into()], ..Filter::default() };
                let part = folded.filtered(&filter).unwrap();
                let is_partial = part.events[0].caveats == [Caveat::Partial];
                assert!(is_partial || counts(&part.total()) == expected || name == FOLDED);
            }
            // A sum has only the stacks to go by.
            let again = Profile::mean(&[&folded]);
            for Part { key, inclusive, .. } in again.by_function() {
                let name = again.name(key);
                let is_whole = counts(&inclusive) == sum(samples, |sample| has(sample, name));
                let is_partial =
                    again.measures()[0].record(&inclusive).caveats == [Caveat::Partial];
                assert!(is_whole || is_partial || name == FOLDED, "{name}");
            }
            assert_eq!(
                open(report(folded.clone()).to_json()).unwrap().profile.as_ref(),
                Some(&folded)
            );
            let known: BTreeMap<_, _> = paths(&whole).into_iter().collect();
            for (path, cost) in paths(&folded).iter().filter(|(path, _)| !path.contains(&FOLDED)) {
                assert_eq!(cost, &known[path], "{path:?}");
            }
            let listed = |profile: &Profile| -> BTreeSet<_> {
                let all = profile.function_list(false).into_iter();
                all.map(|function| (function.name, function.events[0].value.unwrap().count()))
                    .collect()
            };
            assert_eq!(listed(&folded), listed(&whole));
        }
    });
}

#[test]
fn folding_spares_a_little_own_code_on_a_large_library() {
    let library = (0..100).map(|n| (format!("main;std::f{};std::g{}", n / 10, n % 10), 100 + n));
    let stacks: Vec<_> = library.chain([("main;std::f0;cheap;std::g0".into(), 1)]).collect();
    let stacks: Vec<_> = stacks.iter().map(|(stack, count)| (&**stack, *count)).collect();
    let folded = Profile::of_stacks(&stacks).folded(60);
    let line =
        |line: OwnLine| (folded.name(line.function), line.cost.count(0), line.cost.may_be_short);
    let lines: Vec<_> = folded.by_own_line().into_iter().map(line).collect();
    assert!(folded.is_folded());
    assert_eq!(lines, [("main", 14_950, false), ("cheap", 1, false)]);
}

#[test]
fn folding_keeps_the_costly_calls_under_an_earlier_fold() {
    let cheap = (0..100).map(|n| (format!("main;[folded];std::f{n};std::leaf"), 1));
    let stacks: Vec<_> = cheap.chain([("main;[folded];a;[folded];b;c".into(), 900)]).collect();
    let stacks: Vec<_> = stacks.iter().map(|(stack, count)| (&**stack, *count)).collect();
    let folded = Profile::of_stacks(&stacks).folded(40);
    let own = |(path, cost): (Vec<_>, Cost)| (path.join(";"), cost.count(0));
    let all: BTreeMap<_, _> = paths(&folded).into_iter().map(own).collect();
    assert_eq!((all["main;[folded];a;[folded];b;c"], all["main;[folded];std::leaf"]), (900, 100));
}

#[test]
fn a_full_builder_folds_and_loses_no_count() {
    let samples = samples(&mut Rng::with_seed(7), 40_000);
    let profile = build(&samples);
    assert!(profile.is_folded() && profile.stacks().len() < 35_000, "{}", profile.stacks().len());
    for (name, (own, _)) in own_by_name(&profile) {
        assert_eq!(own, sum(&samples, |sample| sample.1.last().unwrap().0 == name));
    }
    assert_eq!(counts(&profile.total()), sum(&samples, |_| true));
    assert!(profile.tree().nodes.iter().any(|node| node.inclusive.may_be_short()));
}

#[test]
fn the_cheapest_of_many_threads_become_one() {
    let sample = |tid| (tid, vec![("work".into(), 1, false)], 1, [u64::from(tid), 0]);
    let profile = build(&(1..=10).map(sample).collect::<Vec<_>>()).folded(3);
    let threads = profile.by_thread();
    let threads: Vec<_> =
        threads.iter().map(|(thread, cost)| (thread.tid, cost.count(0))).collect();
    assert_eq!(threads, [(0, 28), (8, 8), (9, 9), (10, 10)]);
}

#[test]
fn ranks_merge_as_if_they_had_been_counted_together() {
    for_random_profiles(|samples, whole| {
        let mut merger = Merger::default();
        for (rank, part) in samples.chunks(samples.len() / 3).enumerate() {
            merger.add(report(build(part)), &format!("rank {rank} on node"));
        }
        let merged = merger.finish().profile.unwrap();
        let sorted = |profile| paths(profile).into_iter().collect::<BTreeMap<_, _>>();
        assert_eq!(sorted(&merged), sorted(&whole));
        let first = Filter { processes: vec!["rank 0".into()], ..Filter::default() };
        let first = merged.filtered(&first).unwrap().total();
        assert_eq!(counts(&first), sum(&samples[..samples.len() / 3], |_| true));
    });
}

/// A profile in which each function has one record.
fn of_records(functions: &[(&str, Record)]) -> Profile {
    let mut builder = Builder::new(&[event(&functions[0].1.name, 0)]);
    let thread = builder.thread(Thread::default());
    for (name, record) in functions {
        let frame = builder.frame(name, "app", None, false);
        let stack = builder.stack(None, frame);
        builder.add_records(thread, stack, std::slice::from_ref(record));
    }
    builder.finish()
}

#[test]
fn a_flaw_of_one_part_spoils_only_the_sums_that_have_it() {
    let missing = event("flops", 0).missing(reason(Cause::NotCounted, "tiles", "avoid them"));
    let rough = Record { caveats: vec![Caveat::Approximate], ..event("flops", 2) };
    let records = [("plain", event("flops", 5)), ("rough", rough), ("tiled", missing)];
    let profile = open(report(of_records(&records)).to_json()).unwrap().profile.unwrap();
    for (function, (_, record)) in profile.function_list(false).iter().zip(&records) {
        assert_eq!(&function.events[0], record);
    }
    assert_eq!(profile.measures()[0].record(&profile.total()), records[2].1);
}

#[test]
fn parts_with_other_events_and_runs_merge_to_true_values() {
    let run = |count| report(of_records(&[("f", event("a", count))]));
    let mut merger = Merger::default();
    merger.add(combine::mean(vec![run(1), run(2)]), "two runs");
    merger.add(combine::mean(vec![run(1), run(1), run(4)]), "three runs");
    merger.add(report(of_records(&[("g", event("b", 7))])), "another event");
    let profile = merger.finish().profile.unwrap();
    let [f, g] = &profile.function_list(false)[..] else { panic!() };
    let values = [f, g].map(|function| function.events.iter().map(|r| r.value).collect::<Vec<_>>());
    assert_eq!(values, [[Some(Number::Real(3.5)), None], [None, Some(Number::Count(7))]]);
    assert_eq!(profile.measures()[0].record(&profile.total()).caveats, [Caveat::Partial]);
}

#[test]
fn a_metric_is_worked_out_for_any_sum() {
    let sample = |stack: &[&str], counts| {
        (1, stack.iter().map(|&name| (name.into(), 1, false)).collect(), 1, counts)
    };
    let profile = build(&[sample(&["main"], [0, 1]), sample(&["main", "f"], [8, 1])]);
    let (ratio, main) = (profile.measure("ratio").unwrap(), &profile.by_function()[0]);
    assert_eq!(ratio.value(&main.inclusive), Some(Number::Real(0.25)));
    let own = ratio.record(&main.own);
    assert_eq!((own.status, own.reason.unwrap().cause()), (Status::Missing, Cause::Undefined));
}

#[test]
fn a_saved_profile_and_a_migrated_list_lose_nothing() {
    for_random_profiles(|_, profile| {
        let saved = open(report(profile.clone()).to_json()).unwrap();
        assert_eq!(saved.profile.as_ref(), Some(&profile));

        let mut old = Report { functions: profile.function_list(true), ..Report::default() };
        old.migrate();
        let again = old.profile.unwrap().function_list(true);
        assert_eq!(json!(again), json!(old.functions));
    });
}

/// Every number and list of a file is damaged in turn. Some damage leaves a sound profile.
#[test]
fn damage_is_an_error_and_never_a_panic() {
    fn pointers(json: &Json, at: String, all: &mut Vec<String>) {
        let items = json.as_array().into_iter().flatten().enumerate();
        items.for_each(|(index, item)| pointers(item, format!("{at}/{index}"), all));
        let fields = json.as_object().into_iter().flatten();
        fields.for_each(|(key, field)| pointers(field, format!("{at}/{key}"), all));
        all.push(at);
    }
    let sound = json!(report(build(&samples(&mut Rng::with_seed(3), 3))));
    let mut all = Vec::new();
    pointers(&sound["profile"], "/profile".into(), &mut all);
    for at in all {
        for damage in [json!(0), json!(999), json!(u64::MAX), json!([]), Json::Null] {
            let mut json = sound.clone();
            *json.pointer_mut(&at).unwrap() = damage.clone();
            let is_index = ["/stacks/", "/functions/", "/rows/stack", "/rows/thread"];
            let must_fail = damage == 999 && is_index.iter().any(|list| at.contains(list));
            match open(json.to_string()) {
                Err(error) => assert!(error.message().contains("not a sound result"), "{error}"),
                Ok(report) => {
                    assert!(!must_fail, "{at}");
                    report.profile.iter().for_each(use_every_way);
                }
            }
        }
    }
}

fn use_every_way(profile: &Profile) {
    let _ = (profile.by_function(), profile.by_line(), profile.by_own_line(), profile.by_process());
    let _ = (profile.function_list(true), profile.clone().folded(2), Profile::mean(&[profile; 2]));
    profile.functions().take(2).for_each(|function| drop(profile.neighbours(function)));
    profile.measures().iter().for_each(|measure| drop(profile.hot_path(measure, 9)));
}

#[test]
fn no_stack_is_too_deep() {
    let stack = ["even", "odd"].repeat(9_000).join(";");
    let deep = report(Profile::of_stacks(&[(&stack, 1)])).to_json();
    let work = || use_every_way(&open(deep).unwrap().profile.unwrap());
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

fn outline(stacks: &[(&str, u64)]) -> Vec<String> {
    outline_of(&Profile::of_stacks(stacks))
}

/// A name with a capital is a function of the `script`, and any other the interpreter's.
fn interpreted(script: &str, stacks: &[(&str, u64)]) -> Profile {
    let mut builder = Builder::new(&[event("a", 0)]);
    let thread = builder.thread(Thread::default());
    for (names, count) in stacks {
        let stack = names.split(';').fold(None, |parent, name| {
            let object = if name.starts_with(char::is_uppercase) { script } else { "/bin/python" };
            let frame = match name {
                FOLDED => builder.marker(name),
                _ => builder.frame(name, object, None, false),
            };
            Some(builder.stack(parent, frame))
        });
        builder.add(thread, stack.unwrap(), &[*count]);
    }
    builder.finish()
}

#[test]
fn the_hot_path_of_a_script_has_its_functions_and_not_the_interpreter() {
    let start = "main;Run;eval;call;Convert;eval";
    let stacks = [
        (&*format!("{start};call;Inline;eval"), 25),
        (&format!("{start};call;Inline;eval;[folded];Match;eval;[folded];search"), 45),
        (&format!("{start};call;Blocks;eval"), 30),
    ];
    let installed = interpreted("/lib/python3.13/site-packages/tool.py", &stacks);
    let rows = ["Convert 100", " Inline 70", "  Match 45", "   search 45", " Blocks 30"];
    assert_eq!(outline_of(&installed), rows);
    let own = outline_of(&interpreted("/home/me/tool.py", &stacks));
    assert_eq!(own[1..], rows.map(|row| format!(" {row}")));
}

#[test]
fn a_line_goes_by_the_function_that_spends_most_there() {
    let at_line_6 = |names: &[&str], count| {
        (1, names.iter().map(|&name| (name.into(), 6, false)).collect(), 1, [count, 0])
    };
    let profile = build(&[at_line_6(&["init"], 2), at_line_6(&["main", "lambda"], 90)]);
    let [line] = &profile.by_own_line()[..] else { panic!() };
    assert_eq!((profile.name(line.function), line.cost.count(0)), ("main", 92));
}

fn outline_of(profile: &Profile) -> Vec<String> {
    let row = |step: Step| {
        format!("{}{} {}", " ".repeat(step.depth), profile.name(step.function), step.cost.count(0))
    };
    profile.hot_path(&profile.measures()[0], 16).into_iter().map(row).collect()
}

#[test]
fn the_hot_path_passes_over_start_up_callbacks_recursion_and_long_chains() {
    let start = "_start;__libc_start_main;main";
    let stacks = [
        (&*format!("{start};std::sort;std::insert;less"), 60),
        (&format!("{start};std::sort"), 5),
        (&format!("{start};even;odd;even;odd;[recursion];odd"), 35),
    ];
    assert_eq!(outline(&stacks), ["main 100", " less 60", " even 35", "  odd 35"]);

    let chain: Vec<_> = (0..40).map(|link| format!("f{link}")).collect();
    let rows = outline(&[(&chain.join(";"), 1)]);
    assert_eq!((rows.len(), &*rows[0], rows[7].trim()), (8, "f0 1", "f39 1"));
}

#[test]
fn own_code_is_told_from_that_of_libraries() {
    let rust = "/rustc/abc/library/core/src/iter/mod.rs";
    let functions = [
        ("parse", "/home/me/app", Some("/home/me/app.c"), true),
        ("serve", "/usr/local/bin/app", Some("/usr/src/app/serve.c"), true),
        ("std::sort", "/home/me/app", Some("/usr/include/c++/12/bits/stl_algo.h"), false),
        ("core::iter::fold", "/home/me/app", Some(rust), false),
        ("serde::de", "/home/me/app", Some("/root/.cargo/registry/src/serde/de.rs"), false),
        ("frame_dummy", "/home/me/app", None, false),
        ("malloc", "/usr/lib/x86_64-linux-gnu/libc.so.6", Some("./malloc/malloc.c"), false),
        ("list_contains", "/opt/env/bin/python3.12", Some("/tmp/build/Objects/list.c"), false),
        ("no_lines", "/home/me/plain", None, true),
        ("void std::fill<int>(int)", "/home/me/plain", None, false),
        ("deflate", "/usr/bin/gzip", None, false),
        ("_dedupe", "/home/me/app.py", None, true),
        ("loads", "/opt/env/lib/python3.12/json/__init__.py", None, false),
        ("fib", "/home/me/node.js", None, true),
        ("load", "node:internal/modules/cjs/loader", None, false),
        ("Builtin:ArrayPush", "[generated code]", None, false),
        ("RegExp:^(a|b)", "[generated code]", None, false),
        ("main", "/home/me/plain", None, true),
        ("main", "/home/me/rust", None, false),
        ("std::rt::lang_start_internal", "/home/me/rust", None, false),
        (FOLDED, "", None, false),
    ];
    let mut builder = Builder::default();
    for (name, object, file, _) in functions {
        builder.frame(name, object, file.map(|file| (file, 1)), false);
    }
    for ((name, .., expected), is_own) in functions.iter().zip(builder.finish().own_functions()) {
        assert_eq!(is_own, *expected, "{name}");
    }
}
