//! A descendant that outlives the command makes the counts `partial`.

use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStringExt;

use libtest_mimic::Trial;
use serde_json::Value;

use super::guest::{self, Counted, Guest};
use super::{Verdict, trial};

pub fn trials() -> Vec<Trial> {
    let left = ["asleep", "just_forked", "in_an_exec", "after_an_exec", "grandchild"]
        .map(|case| trial(format!("outliving::{case}"), move || is_left(case)));
    let ended = ["zombie", "killed_at_birth"]
        .map(|case| trial(format!("outliving::not_by_{case}"), move || has_ended(case)));
    let parts = trial("outliving::in_every_part_of_the_report", in_every_part);
    left.into_iter().chain(ended).chain([parts]).collect()
}

fn with_gate(case: &str) -> Guest {
    let guest = Guest::case("outliving", case);
    let gate = CString::new(guest.path("gate").into_os_string().into_vec()).unwrap();
    // SAFETY: the path is a C string.
    assert_eq!(unsafe { libc::mkfifo(gate.as_ptr(), 0o600) }, 0);
    guest
}

/// Counts the command, then lets its descendant go, which must have run on to wait for that.
fn count_and_release(guest: &Guest, options: &[&str]) -> Counted {
    let counted = guest.counted(options);
    assert_eq!(counted.outcome.status, 0, "{:?}", counted.outcome);
    fs::write(guest.path("gate"), "").unwrap();
    counted
}

fn is_partial(holder: &Value) -> bool {
    let event = guest::event(holder, "instructions");
    assert!(event["value"].is_number(), "{event}");
    event["caveats"].as_array().unwrap().contains(&"partial".into())
}

fn is_left(case: &str) -> Verdict {
    let report = count_and_release(&with_gate(case), &["-e", "user-time,wall-time"]).report;
    let caveats =
        ["user-time", "wall-time"].map(|name| guest::event(&report, name)["caveats"].to_string());
    assert_eq!(caveats.map(|caveats| caveats.contains("partial")), [true, false], "{report}");
    assert!(is_partial(&report), "{report}");
    assert!(report["problems"].to_string().contains("left a process running"), "{report}");
    Ok(())
}

fn has_ended(case: &str) -> Verdict {
    let report = with_gate(case).counted(&[]).report;
    assert!(!is_partial(&report) && !report.to_string().contains("left a process"), "{report}");
    Ok(())
}

fn in_every_part() -> Verdict {
    let guest = with_gate("asleep");
    let options = ["--per-thread", "--by", "function", "--callgrind", "profile", "-I", "60000"];
    let report = count_and_release(&guest, &options).report;
    let marks = |parts: &str| -> Vec<_> {
        report[parts].as_array().unwrap().iter().map(is_partial).collect()
    };
    assert!(matches!(marks("threads")[..], [false, true] | [true, false]), "the child: {report}");
    assert_eq!(marks("intervals").last(), Some(&true));
    assert!(marks("functions").len() > 1 && !marks("functions").contains(&false), "{report}");
    assert!(fs::read_to_string(guest.path("profile")).unwrap().contains("exact, partial"));
    Ok(())
}
