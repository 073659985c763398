//! The cases that the freestanding guests declare (see `guests/guest.h`).

use std::fs;

use libtest_mimic::Trial;

use super::guest::{self, Guest, with_caveats};
use super::{Verdict, WITH_MODELS, behaves_natively, equals_steps, judge, trial};

const APPROXIMATE: &[&str] = &["approximate"];
/// Their filters deny the calls by which the engine learns where code comes from.
const HIDE_NEW_CODE: &[&str] = &["generated_code_under_a_list"];

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial("processes::contending_threads", || {
            too_long_to_step("processes", "contending_threads")
        }),
        trial("code::more_code_than_a_cache_holds", || {
            too_long_to_step("code", "more_code_than_a_cache_holds")
        }),
        trial("processes::busy_child_is_killed", busy_child_is_killed),
        trial("sandbox::trap_is_answered", trap_is_answered),
        trial("faults::unknown_to_the_decoder", unknown_to_the_decoder),
    ];
    for file in [
        "signals",
        "deferral",
        "reuse",
        "faults",
        "processes",
        "limits",
        "code",
        "mappings",
        "files",
        "protection",
        "state",
        "sandbox",
    ] {
        let text = fs::read_to_string(guest::source(&format!("{file}.c"))).unwrap();
        trials.extend(text.lines().filter_map(|line| declared(file, line)));
    }
    trials
}

fn declared(file: &'static str, line: &str) -> Option<Trial> {
    let (kind, arguments) = line.split_once(')')?.0.split_once('(')?;
    let (case, status) = match (kind, arguments.split_once(", ")) {
        ("EXACT", None) => (arguments.to_owned(), 0),
        ("MISSING", Some((case, word))) => {
            let (case, word) = (case.to_owned(), word.to_owned());
            let name = format!("{file}::{case}");
            return Some(trial(name, move || is_missing(&Guest::case(file, &case), &word)));
        }
        ("DIES" | "KILLED", Some((case, signal))) => {
            (case.to_owned(), 128 + signal.parse::<i32>().unwrap())
        }
        _ => return None,
    };
    let kind = kind.to_owned();
    Some(trial(format!("{file}::{case}"), move || {
        let guest = Guest::case(file, &case);
        match &*kind {
            "KILLED" => exact_but_for_the_last_block(&guest, status),
            _ if HIDE_NEW_CODE.contains(&&*case) => is_exact_but_not_placed(&guest),
            _ => judge(&guest, status),
        }
    }))
}

fn is_exact_but_not_placed(guest: &Guest) -> Verdict {
    let counted = behaves_natively(guest, 0);
    let by_function = guest.counted(&["--by", "function"]);
    by_function.outcome.assert_same_as(&counted.outcome);
    assert!(by_function.gave_up(), "{}", by_function.report);
    let (outcome, steps) = guest.stepped()?;
    [counted, guest.counted(WITH_MODELS)].iter().for_each(|it| equals_steps(it, &outcome, &steps));
    Ok(())
}

/// The guest behaves as it does natively, and has no counts, for a reason that has these `words`.
pub fn is_missing(guest: &Guest, words: &str) -> Verdict {
    let counted = behaves_natively(guest, 0);
    assert!(counted.gave_up(), "{}", counted.report);
    let reason = &guest::event(&counted.report, "instructions")["reason"];
    assert!(reason.as_str().unwrap().contains(words), "{reason}");
    Ok(())
}

/// Without APX the instruction faults, so nothing runs uncounted. The native run tells which it is.
fn unknown_to_the_decoder() -> Verdict {
    let guest = Guest::case("faults", "unknown_to_the_decoder");
    match i32::from_str_radix(guest.native().output.trim_end_matches("\\n"), 16) {
        Ok(libc::SIGILL) => judge(&guest, 0),
        Ok(0) => is_missing(&guest, "APX"),
        other => panic!("the native run saw {other:?}"),
    }
}

/// The stepper hears of a trapped call only in the handler, and takes it for another instruction.
fn trap_is_answered() -> Verdict {
    const TRAPS: u64 = 6;
    let guest = Guest::case("sandbox", "trap_is_answered");
    let (counted, steps) = (behaves_natively(&guest, 0), guest.stepped()?.1.total);
    assert_eq!(counted.count("instructions"), steps["instructions"]);
    assert_eq!(counted.count("syscalls"), steps["syscalls"] + TRAPS);
    Ok(())
}

/// Nothing runs after such an end to tell how far into its last block the thread was.
fn exact_but_for_the_last_block(guest: &Guest, status: i32) -> Verdict {
    let count = with_caveats(&behaves_natively(guest, status).report, "instructions", APPROXIMATE);
    let stepped = guest.stepped()?.1.total["instructions"];
    assert!(count.abs_diff(stepped) <= 8, "counted {count}, stepped {stepped}");
    Ok(())
}

/// The case does much more with an argument, and says how much.
pub fn too_long_to_step(file: &str, case: &str) -> Verdict {
    let long = Guest::case(file, case).arg("long");
    let (short, steps) = Guest::case(file, case).stepped()?;
    let rest = steps.total["instructions"] - short.variable;
    for counted in [behaves_natively(&long, 0), long.counted(WITH_MODELS)] {
        assert_eq!(counted.count("instructions"), counted.outcome.variable + rest);
    }
    Ok(())
}

/// SIGKILL can come in the middle of a block, and nothing runs afterwards to tell where.
fn busy_child_is_killed() -> Verdict {
    let guest = Guest::case("processes", "busy_child_is_killed");
    let counted = behaves_natively(&guest, 0);
    let (stepped, steps) = guest.stepped()?;
    let expected = counted.outcome.variable + steps.total["instructions"] - stepped.variable;
    let count = with_caveats(&counted.report, "instructions", APPROXIMATE);
    assert!(count.abs_diff(expected) <= 4, "counted {count}, expected {expected}");

    let report = guest.counted(&["--per-thread"]).report;
    let threads = report["threads"].as_array().unwrap().iter();
    let is_marked = |thread| guest::event(thread, "instructions")["caveats"][0] == "approximate";
    let marks: Vec<_> = threads.map(is_marked).collect();
    assert!(matches!(marks[..], [false, true] | [true, false]), "only the child: {report}");
    Ok(())
}
