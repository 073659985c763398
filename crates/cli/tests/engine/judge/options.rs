//! `--per-thread`, `-I` and `--repeatable`.

use libtest_mimic::Trial;
use serde_json::Value;

use super::guest::{self, Counted, Guest, exact};
use super::{Verdict, equals_stepping, known, require, trial};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("options::per_thread", || per_thread("named_threads", &["left", "a \"right\" one"])),
        trial("options::per_thread_across_forks", || per_thread("tree_of_forks", &[])),
        trial("options::per_thread_with_many", || per_thread("many_short_threads", &[])),
        trial("options::intervals", intervals),
        trial("options::repeatable", repeatable),
    ]
}

/// The threads or intervals of a report, which must add up to its totals.
fn parts<'a>(counted: &'a Counted, key: &str) -> &'a [Value] {
    let parts =
        counted.report[key].as_array().unwrap_or_else(|| panic!("no {key} in {}", counted.report));
    for name in known::EVENTS {
        let sum: u64 = parts.iter().map(|part| exact(part, name)).sum();
        assert_eq!(sum, counted.count(name), "{name}, summed over {key}");
    }
    parts
}

fn per_thread(case: &str, names: &[&str]) -> Verdict {
    let guest = Guest::case("processes", case);
    let counted = guest.counted(&["--per-thread"]);
    let threads = parts(&counted, "threads");
    assert!(threads.iter().all(|thread| thread["tid"].as_u64() > Some(0)));
    for name in names {
        assert!(threads.iter().any(|thread| thread["name"] == *name), "no thread is named {name}");
    }
    let mut counts: Vec<_> = threads.iter().map(|thread| exact(thread, "instructions")).collect();
    let mut stepped: Vec<_> = guest.stepped()?.1.threads.into_values().collect();
    counts.sort_unstable();
    stepped.sort_unstable();
    assert_eq!(counts, stepped, "counted (left) and stepped (right)");
    Ok(())
}

fn intervals() -> Verdict {
    let guest = Guest::case("processes", "slow");
    let counted = guest.counted(&["-I", "50"]);
    let intervals = parts(&counted, "intervals");
    let times = intervals.iter().map(|interval| interval["time"].as_u64().expect("a time"));
    assert!(times.is_sorted());
    let busy = intervals.iter().filter(|interval| exact(interval, "instructions") > 0);
    assert!(busy.count() > 1, "counts must arrive while the guest runs: {intervals:?}");
    equals_stepping(&counted, &guest)
}

fn repeatable() -> Verdict {
    // SAFETY: this asks for the current personality and changes nothing.
    let persona = unsafe { libc::personality(0xffff_ffff) };
    require(persona != -1, "personality(2) is denied")?;
    let layout = || Guest::case("state", "layout").started_by("processes", "exec_arguments");
    let dynamic = || Guest::build(&guest::source("libc.c"), "-pthread").unwrap().arg("jump");
    for guest in [layout as fn() -> Guest, dynamic] {
        let plain = guest().counted(&["--repeatable"]);
        let padded = guest().env("PADDING", "moves the stack").counted(&["--repeatable"]);
        assert_eq!(plain.outcome.status, 0);
        plain.outcome.assert_same_as(&padded.outcome);
        assert_eq!(plain.counts(known::EVENTS), padded.counts(known::EVENTS));
    }
    Ok(())
}
