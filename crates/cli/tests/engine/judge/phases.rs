//! `--control`: a command that switches its own counting has a known count.

use std::process::Command;

use libtest_mimic::Trial;

use super::guest::{self, Counted, Guest, exact};
use super::{Verdict, WITH_MODELS, trial};

/// For totals the launcher subtracts, and for places each thread renews its table.
const WAYS: [&[&str]; 3] = [&[], &["--by", "function"], &["--callgrind", "profile"]];
/// The instructions that the guest takes to switch.
const SWITCHING: u64 = 13;

pub fn trials() -> Vec<Trial> {
    let others = ["threads", "process", "children"]
        .map(|case| trial(format!("phases::{case}"), move || counts_one_request(case)));
    let mut trials = vec![
        trial("phases::once", || has_count("once", 2000 + SWITCHING)),
        trial("phases::thousands", || has_count("thousands", 2000 * (2000 + SWITCHING))),
        trial("phases::killed_afterwards", || has_count("killed_afterwards", 2000 + SWITCHING)),
        trial("phases::repeated", repeated),
        trial("phases::intervals_and_threads", intervals_and_threads),
        trial("phases::stacks", stacks),
        trial("phases::with_models", with_models),
        trial("phases::spinner", spinner),
        trial("phases::no_nudge_ends_a_sleep", no_nudge_ends_a_sleep),
        trial("phases::spinner_that_blocks_signals", deaf_spinner),
    ];
    trials.extend(others);
    trials
}

fn with_fifos(case: &str, thousands: usize) -> Guest {
    let guest = Guest::case("phases", case).arg("k".repeat(thousands));
    let fifos = Command::new("mkfifo").args(["ctl", "ack"].map(|name| guest.path(name))).status();
    assert!(fifos.unwrap().success());
    guest
}

fn counted(case: &str, thousands: usize, options: &[&str]) -> Counted {
    with_fifos(case, thousands)
        .counted(&[&["-D", "-1", "--control", "fifo:ctl,ack"], options].concat())
}

fn has_count(case: &str, instructions: u64) -> Verdict {
    for way in WAYS {
        let counted = counted(case, 1, way);
        assert_eq!(counted.count("instructions"), instructions, "{way:?}");
        assert_eq!(counted.report["phase"], "while enabled");
    }
    Ok(())
}

fn counts_one_request(case: &str) -> Verdict {
    let first = counted(case, 1, &[]).count("instructions");
    assert!((2000..2400).contains(&first), "{first}");
    has_count(case, first)?;
    assert!(counted(case, 3, &[]).count("instructions").abs_diff(first + 4000) < 20);
    Ok(())
}

fn repeated() -> Verdict {
    for way in &WAYS[..2] {
        let counted = counted("once", 1, &[&["-r", "20"], *way].concat());
        let samples = &guest::event(&counted.report, "instructions")["samples"];
        assert_eq!(samples.as_array().unwrap(), &[2000 + SWITCHING; 20]);
    }
    Ok(())
}

fn intervals_and_threads() -> Verdict {
    for way in WAYS {
        let counted = counted("process", 1, &[&["-I", "3600000", "--per-thread"], way].concat());
        let (report, total) = (&counted.report, counted.count("instructions"));
        let [before, inside, after] = &report["intervals"].as_array().unwrap()[..] else {
            panic!("{report}")
        };
        for outside in [before, after] {
            let reason = guest::event(outside, "instructions")["reason"].as_str();
            assert!(
                reason.is_some_and(|why| why.starts_with("counting was disabled")),
                "{outside}"
            );
        }
        assert_eq!(exact(inside, "instructions"), total);
        for part in [report, inside] {
            let threads = part["threads"].as_array().unwrap();
            let counts: Vec<_> = threads.iter().map(|own| exact(own, "instructions")).collect();
            assert_eq!((counts.len(), counts.iter().sum::<u64>()), (2, total));
        }
    }
    Ok(())
}

/// They keep the callers from before the phase.
fn stacks() -> Verdict {
    let guest = with_fifos("process", 1);
    let run = |words: &str| {
        let mut hwtally = Command::new(env!("CARGO_BIN_EXE_hwtally"));
        let output = hwtally.args(words.split(' ')).current_dir(guest.path(".")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    std::os::unix::fs::symlink(guest::freestanding("phases"), guest.path("program")).unwrap();
    run("profile --source emulated -D -1 --control fifo:ctl,ack -o saved ./program process k");
    let folded = run("report saved --format folded");
    let working: Vec<_> = folded.lines().filter(|row| row.contains(";work ")).collect();
    let ends_so = |row: &str| row.contains(";process;") && row.ends_with(";serve_one;work 2001");
    assert!(matches!(working[..], [row] if ends_so(row)), "{folded}");
    let count = |row: &str| row.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    let total = counted("process", 1, &[]).count("instructions");
    assert_eq!(folded.lines().map(count).sum::<u64>(), total);
    Ok(())
}

fn with_models() -> Verdict {
    let misses = WAYS.map(|way| {
        let counted = counted("once", 1, &[WITH_MODELS, &["-e", "branch-misses"], way].concat());
        assert_eq!(counted.count("instructions"), 2000 + SWITCHING);
        guest::event(&counted.report, "branch-misses")["value"].as_u64().unwrap()
    });
    assert!((1..40).contains(&misses[0]) && misses == [misses[0]; 3], "{misses:?}");
    Ok(())
}

fn spinner() -> Verdict {
    for way in WAYS {
        assert_eq!(counted("spinner", 1, way).count("multiplies"), 10 * 1000, "{way:?}");
    }
    Ok(())
}

fn no_nudge_ends_a_sleep() -> Verdict {
    let outcome = counted("napper", 2, WAYS[1]).outcome;
    assert_eq!(outcome.status, 0, "{outcome:?}");
    Ok(())
}

fn deaf_spinner() -> Verdict {
    assert_eq!(counted("deaf_spinner", 1, WAYS[0]).count("multiplies"), 10 * 1000);
    let counted = counted("deaf_spinner", 1, WAYS[1]);
    let reason = &guest::event(&counted.report, "instructions")["reason"];
    assert!(counted.gave_up() && reason.as_str().unwrap().contains("SIGXCPU"), "{reason}");
    assert_eq!(counted.outcome.status, 0);
    Ok(())
}
