//! How each program is started, by a process with capabilities and by one without.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use libtest_mimic::Trial;

use super::cases::is_missing;
use super::guest::{self, Guest, event};
use super::launching::install;
use super::{Verdict, behaves_natively, equals_steps, require, trial};

const FILE: &str = "starting";
const PLAIN: &str = "without_capabilities";

pub fn trials() -> Vec<Trial> {
    let text = fs::read_to_string(guest::source("starting.c")).unwrap();
    let cases =
        text.lines().filter_map(|line| Some(line.strip_prefix("EXACT(")?.split_once(')')?.0));
    let exact = |case: &str| {
        let case = case.to_owned();
        trial(format!("starting::{case}"), move || is_exact_for_anyone(&case))
    };
    let mut trials: Vec<_> = cases.map(exact).collect();
    trials.extend([
        trial("starting::failed_start_is_no_count", failed_start_is_no_count),
        trial("starting::killing_a_new_child_keeps_the_count", || {
            let counted = behaves_natively(&Guest::case(FILE, "kill_children_at_once"), 0);
            assert!(!counted.gave_up(), "{}", counted.report);
            Ok(())
        }),
        trial("starting::hwtally_counts_itself", hwtally_counts_itself),
        trial("starting::many_program_headers", many_program_headers),
        trial("starting::addresses_are_random_for_each_program", addresses_are_random),
        trial("starting::the_image_is_sealed", the_image_is_sealed),
        trial("starting::as_another_user", || after("as_nobody", "another user")),
        trial("starting::under_another_root", || after("under_another_root", "no /proc")),
        trial("starting::unreadable_program", || {
            is_missing(&copy(0o111).restricted_by(FILE, PLAIN), "not read")
        }),
    ]);
    trials
}

fn is_exact_for_anyone(case: &str) -> Verdict {
    let guest = Guest::case(FILE, case);
    let first = behaves_natively(&guest, 0);
    let (outcome, steps) = guest.stepped()?;
    equals_steps(&first, &outcome, &steps);
    let guest = guest.restricted_by(FILE, PLAIN);
    equals_steps(&guest.counted(&[]), &outcome, &steps);
    // There, nothing tells one process what another runs.
    if case != "file_of_another_process" {
        equals_steps(&guest.restricted_by(FILE, "on_an_old_kernel").counted(&[]), &outcome, &steps);
    }
    Ok(())
}

fn failed_start_is_no_count() -> Verdict {
    let guest = Guest::case(FILE, "nothing").restricted_by(FILE, "killing_the_engine_at_its_start");
    let counted = guest.counted(&[]);
    assert!(counted.gave_up(), "{}", counted.report);
    let reason = &event(&counted.report, "instructions")["reason"];
    assert!(reason.as_str().unwrap().contains("was starting its program"), "{reason}");
    Ok(())
}

fn hwtally_counts_itself() -> Verdict {
    let program = guest::freestanding(FILE);
    let alone = Guest::new(&program).arg("nothing").counted(&[]).count("instructions");
    let words = "stat --source emulated -e instructions --format json -o inner.json --";
    let outer = words.split(' ').fold(Guest::new(env!("CARGO_BIN_EXE_hwtally")), Guest::arg);
    let outer = outer.arg(&program).arg("nothing");
    // A thread of the inner one may be at work as that exits, and then the total has a caveat.
    let total = guest::event(&outer.counted(&[]).report, "instructions")["value"].as_u64();
    assert!(total.unwrap() > alone);
    let inner = serde_json::from_slice(&fs::read(outer.path("inner.json")).unwrap()).unwrap();
    assert_eq!(guest::exact(&inner, "instructions"), alone);
    Ok(())
}

/// Each word lies in a segment of its own, and the program adds them up.
fn many_program_headers() -> Verdict {
    const WORDS: u64 = 60;
    let (mut text, mut flags) = (String::from(".globl _start; _start:\n"), String::from("-static"));
    for word in 1..=WORDS {
        text += &format!("add word{word}, %edi\n");
        text += &format!(".section .word{word}, \"a\"; word{word}: .long {word}; .text\n");
        flags += &format!(" -Wl,--section-start=.word{word}={:x}", (16 + word) << 20);
    }
    let guest = Guest::assemble(&(text + "mov $60, %eax; syscall\n"), &flags);
    let sum = WORDS * (WORDS + 1) / 2;
    assert_eq!(behaves_natively(&guest, sum as i32 % 256).count("instructions"), WORDS + 2);
    Ok(())
}

fn addresses_are_random() -> Verdict {
    let script = "for run in 1 2 3 4 5 6; do \"$0\" show_addresses; done";
    let guest = Guest::new("/bin/sh").arg("-c").arg(script).arg(guest::freestanding(FILE));
    let varies = |output: &str| {
        let lines: Vec<_> = output.split_terminator("\\n").collect();
        [0, 1, 2].map(|kind| lines.iter().skip(kind).step_by(3).any(|line| *line != lines[kind]))
    };
    let (native, counted) = (varies(&guest.native().output), guest.counted(&[]));
    require(native == [true; 3], "addresses are not random here")?;
    assert!(varies(&counted.outcome.output) == native && !counted.gave_up());
    Ok(())
}

/// Not even a process that can open the launcher's files can change what later programs run.
fn the_image_is_sealed() -> Verdict {
    let script = "for file in /proc/$PPID/fd/*; do case $(/bin/readlink $file) in
        *hwtally-bootstrap* | *hwtally-data*) printf x 1<>$file || echo sealed; esac; done";
    let counted = Guest::new("/bin/sh").arg("-c").arg(script).counted(&[]);
    assert_eq!(counted.outcome.output, "sealed\\nsealed\\n");
    Ok(())
}

/// A program in the working folder, with this `mode`.
fn copy(mode: u32) -> Guest {
    let guest = Guest::new("./program").arg("nothing");
    install(&guest::freestanding(FILE), &guest.path("program"));
    fs::set_permissions(guest.path("program"), Permissions::from_mode(mode)).unwrap();
    fs::set_permissions(guest.path("."), Permissions::from_mode(0o755)).unwrap();
    guest
}

fn after(change: &str, reason: &str) -> Verdict {
    let guest = copy(0o755).started_by(FILE, change);
    require(guest.native().status == 0, "it takes root")?;
    is_missing(&guest, reason)
}
