//! The writers for other tools. `.ci/checks` opens what they write with those tools too.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use hwtally_profile::Export;
use hwtally_report::profile::{Builder, RECURSION, Thread};
use hwtally_report::{Profile, Record, Scope, Source, Status};
use serde_json::Value;

fn written<'a>(
    profile: &'a Profile,
    write: fn(&Export<'a>, &mut dyn Write) -> io::Result<()>,
) -> Vec<u8> {
    let (events, notes) = (profile.measures(), vec!["only\nlater".into()]);
    let mut bytes = Vec::new();
    write(&Export { profile, command: "./walk 3".into(), events, notes }, &mut bytes).unwrap();
    bytes
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

/// `main` has `next` inlined, which calls a library's `find`, which calls itself.
fn walk() -> Profile {
    let event = |name| Record::blank(name, Source::Emulated, Scope::User).exact(0);
    let misses = Record { status: Status::Modelled, ..event("branch-misses") };
    let mut builder = Builder::new(&[event("instructions"), misses]);
    let thread =
        builder.thread(Thread { pid: 7, tid: 7, name: "walk".into(), ..Thread::default() });
    let frames = [
        ("main", "walk", Some(("walk.c", 3)), false, [1, 0], 1),
        ("next<[u8; 4]>", "walk", Some(("list.h", 7)), true, [20, 1], 0),
        ("find\nit", "/lib/libc.so", None, false, [300, 0], 5),
        ("find\nit", "/lib/libc.so", None, false, [5_000_000_000, 2], 6),
    ];
    let mut parent = None;
    for (name, object, line, is_inlined, counts, calls) in frames {
        let frame = builder.frame(name, object, line, is_inlined);
        let stack = *parent.insert(builder.stack(parent, frame));
        builder.add(thread, stack, &counts);
        builder.add_calls(thread, stack, calls);
    }
    builder.finish()
}

#[test]
fn folded_rows_survive_any_name() {
    let expected = r"main 1
main;next<[u8: 4]> 20
main;next<[u8: 4]>;find\nit 300
main;next<[u8: 4]>;find\nit;find\nit 5000000000
";
    assert_eq!(text(written(&walk(), Export::write_folded)), expected);
    let odd = Profile::of_stacks(&[("b;lambda 2", 1), ("a;(PLT)", 2), ("a;", 3), ("a;none", 0)]);
    let expected = "a;(PLT) in program 2\na;??? 3\nb;lambda_2 1\n";
    assert_eq!(text(written(&odd, Export::write_folded)), expected);
}

#[test]
fn a_callgrind_file_has_calls_and_names_each_thing_once() {
    let version = env!("CARGO_PKG_VERSION");
    let expected = format!(
        r"# callgrind format
version: 1
creator: hwtally {version}
cmd: ./walk 3
desc: Events: instructions (exact), branch-misses (modelled)
desc: Note: only\nlater
positions: line
event: instructions : instructions (exact)
event: branch_misses : branch-misses (modelled)
events: instructions branch_misses
summary: 5000000321 3

ob=(1) walk
fl=(2) walk.c
fn=(3) main
fi=(4) list.h
7 20 1
cob=(5) /lib/libc.so
cfi=(6) ???
cfn=(7) find\nit
calls=5 0
7 5000000300 2
fi=(2)
3 1 0

ob=(5)
fl=(6)
fn=(7)
0 300 0
cfn=(8) find\nit'2
calls=6 0
0 5000000000 2

ob=(5)
fl=(6)
fn=(8)
0 5000000000 2

totals: 5000000321 3
"
    );
    assert_eq!(text(written(&walk(), Export::write_callgrind)), expected);
}

/// Each function's own cost, and the sum of the calls to it, as readers work them out.
fn read_callgrind(text: &str) -> BTreeMap<String, [u64; 2]> {
    let (mut names, mut costs) = (BTreeMap::new(), BTreeMap::<String, [u64; 2]>::new());
    let (mut function, mut callee) = ("", None);
    for line in text.lines() {
        if let Some((key @ ("fn" | "cfn"), name)) = line.split_once('=') {
            let (number, name) = name.split_once(' ').unwrap_or((name, ""));
            let name = *names.entry(number).or_insert(name);
            if key == "fn" { function = name } else { callee = Some(name) }
        } else if line.starts_with(|c: char| c.is_ascii_digit()) {
            let (name, column) = callee.take().map_or((function, 0), |callee| (callee, 1));
            let cost: u64 = line.split(' ').nth(1).unwrap().parse().unwrap();
            costs.entry(name.into()).or_default()[column] += cost;
        }
    }
    costs
}

#[test]
fn the_calls_to_a_function_add_up_to_its_inclusive_cost_in_any_recursion() {
    let mut random = fastrand::Rng::with_seed(18);
    for _ in 0..200 {
        let mut stack = |_| {
            let names: Vec<_> = (0..random.usize(1..7)).map(|_| random.char('a'..'d')).collect();
            (names.iter().map(char::to_string).collect::<Vec<_>>().join(";"), random.u64(1..100))
        };
        let stacks: Vec<_> = (0..12).map(&mut stack).collect();
        let stacks: Vec<_> = stacks.iter().map(|(names, count)| (&**names, *count)).collect();
        let profile = Profile::of_stacks(&stacks);
        let costs = read_callgrind(&text(written(&profile, Export::write_callgrind)));
        assert_eq!(
            costs.values().map(|own| own[0]).sum::<u64>(),
            stacks.iter().map(|s| s.1).sum::<u64>()
        );
        for (name, &[_, inclusive]) in costs.iter().filter(|(_, [_, calls])| *calls > 0) {
            let (name, level) = name.split_once('\'').unwrap_or((name, "1"));
            let with_it =
                stacks.iter().filter(|s| s.0.matches(name).count() >= level.parse().unwrap());
            assert_eq!(
                inclusive,
                with_it.map(|s| s.1).sum::<u64>(),
                "{name}'{level} in {stacks:?}"
            );
        }
    }
}

#[test]
fn folded_recursion_adds_no_call() {
    let event = Record::blank("instructions", Source::Emulated, Scope::User).exact(0);
    let mut builder = Builder::new(&[event]);
    let (thread, mut parent) = (builder.thread(Thread::default()), None);
    for (name, calls) in [("even", 1), ("odd", 1), (RECURSION, 0), ("even", 0), ("odd", 9)] {
        let frame = builder.frame(name, if name == RECURSION { "" } else { "app" }, None, false);
        let stack = *parent.insert(builder.stack(parent, frame));
        builder.add(thread, stack, &[10 * calls]);
        builder.add_calls(thread, stack, calls);
    }
    let text = text(written(&builder.finish(), Export::write_callgrind));
    let calls: Vec<_> = text.lines().filter(|line| line.starts_with("calls=")).collect();
    assert_eq!(calls, ["calls=1 0", "calls=9 0"]);
    let expected = [("even", [10, 0]), ("odd", [10, 100]), ("odd'2", [90, 90])];
    assert_eq!(read_callgrind(&text), expected.map(|(name, costs)| (name.into(), costs)).into());
}

#[test]
fn firefox_gets_each_stack_with_its_whole_count() {
    let json: Value = serde_json::from_slice(&written(&walk(), Export::write_firefox)).unwrap();
    assert_eq!(json["meta"]["product"], "./walk 3; instructions (exact); only\nlater");
    let thread = &json["threads"][0];
    let look_up = |table: &str, column: &str, index: usize| {
        thread[table][column][index].as_u64().map(|number| number as usize)
    };
    let mut counts = BTreeMap::<Vec<&str>, u64>::new();
    for sample in 0..thread["samples"]["length"].as_u64().unwrap() as usize {
        let outer = |&stack: &usize| look_up("stackTable", "prefix", stack);
        let names =
            std::iter::successors(look_up("samples", "stack", sample), outer).map(|stack| {
                let function =
                    look_up("frameTable", "func", look_up("stackTable", "frame", stack)?)?;
                thread["stringArray"][look_up("funcTable", "name", function)?].as_str()
            });
        let names = names.map(Option::unwrap).collect();
        *counts.entry(names).or_default() += look_up("samples", "weight", sample).unwrap() as u64;
    }
    let deepest = [r"find\nit", r"find\nit", "next<[u8; 4]>", "main"];
    let expected = [5_000_000_000, 300, 20, 1].into_iter().enumerate();
    let expected = expected.map(|(skipped, count)| (deepest[skipped..].to_vec(), count));
    assert_eq!(counts, expected.collect());
}

#[test]
fn pprof_gets_whole_names_and_the_pedigree_in_gzip() {
    let mut bytes = Vec::new();
    let packed = written(&walk(), Export::write_pprof);
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
    let strings = String::from_utf8_lossy(&bytes);
    for expected in ["next<[u8; 4]>", "list.h", "/lib/libc.so", "branch-misses (modelled)"] {
        assert!(strings.contains(expected), "{expected}");
    }
}
