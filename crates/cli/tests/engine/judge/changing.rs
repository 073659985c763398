//! Code that changes, where a case needs more than the usual comparison.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::thread;

use libtest_mimic::Trial;

use super::cases::is_missing;
use super::guest::{Guest, event};
use super::{Verdict, behaves_natively, require, trial};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("mappings::supplied_on_demand", || {
            let guest = Guest::case("mappings", "supplied_on_demand");
            require(guest.native().status != 1, "userfaultfd is denied")?;
            is_missing(&guest, "cannot read")
        }),
        racing("mappings", "replaced_under_a_thread"),
        racing("files", "under_a_busy_thread"),
        racing("files", "under_a_busy_process"),
        racing("files", "under_a_busy_process_with_a_handler"),
        trial("files::patched_from_outside", || patched_from_outside("mapped")),
        trial("files::generated_and_patched_from_outside", || patched_from_outside("generated")),
        trial("files::written_from_outside", written_from_outside),
        trial("protection::is_in_force", || {
            let guest = Guest::case("protection", "shows_its_rights");
            assert_eq!(guest.native().output, "rwxp");
            assert_eq!(guest.counted(&[]).outcome.output, "r-xp");
            behaves_natively(&guest.arg("afresh"), 0);
            Ok(())
        }),
        racing("protection", "sent_while_blocked"),
        racing("protection", "at_the_limit_on_mappings"),
        racing("protection", "patched_under_threads"),
        racing("protection", "patched_behind_a_wait"),
        racing("protection", "text_patched_behind_a_wait"),
    ]
}

/// The case's threads race, so no two runs count the same. It checks for itself that no old code ran.
fn racing(file: &'static str, case: &'static str) -> Trial {
    trial(format!("{file}::{case}"), move || {
        assert!(!behaves_natively(&Guest::case(file, case), 0).gave_up());
        Ok(())
    })
}

/// Counts `guest`, and calls `change` with its process and the address of its function while it
/// waits. It must end with `status`. Returns why the count is missing.
fn changed_from_outside(
    guest: &Guest,
    status: i32,
    change: impl FnOnce(u64, u64) + Send,
) -> Option<String> {
    let [ready, go] = ["ready", "go"].map(|name| guest.path(name));
    assert!(Command::new("mkfifo").args([&ready, &go]).status().unwrap().success());
    let counted = thread::scope(|scope| {
        scope.spawn(|| {
            let bytes = fs::read(&ready).unwrap();
            let [pid, address] = [0, 1].map(|at| u64::from_ne_bytes(bytes.as_chunks().0[at]));
            change(pid, address);
            fs::write(&go, "\n").unwrap();
        });
        guest.counted(&[])
    });
    [ready, go].iter().for_each(|pipe| fs::remove_file(pipe).unwrap());
    assert_eq!(counted.outcome.status, status);
    counted.gave_up().then(|| event(&counted.report, "instructions")["reason"].to_string())
}

/// What the guest may do once the changed code has run, and its status then.
const ENDINGS: [(&str, i32); 7] = [
    ("return", 0),
    ("unmap", 0),
    ("discard", 0),
    ("exit", 0),
    ("crash", 128 + libc::SIGILL),
    ("abort", 128 + libc::SIGABRT),
    ("kill", 128 + libc::SIGKILL),
];

#[track_caller]
fn assert_blames(reason: Option<String>, words: &str, ending: &str) {
    assert!(reason.as_ref().is_some_and(|reason| reason.contains(words)), "{ending}: {reason:?}");
}

fn written_from_outside() -> Verdict {
    for (ending, status) in ENDINGS {
        let guest = Guest::case("files", "waits_for_an_outsider").arg(ending);
        let [library, other] = ["library", "other"].map(|name| guest.path(name));
        let replace = || {
            fs::copy(&library, &other).unwrap();
            fs::rename(&other, &library).unwrap();
        };
        let rename = || fs::rename(&library, &other).unwrap();
        let remove = || fs::remove_file(&library).unwrap();
        for afterwards in [&(|| ()) as &(dyn Fn() + Sync), &replace, &rename, &remove] {
            assert_eq!(changed_from_outside(&guest, status, |_, _| afterwards()), None, "{ending}");
            let write = |_, _| {
                let file = File::options().write(true).open(&library).unwrap();
                // The function's value follows a `nop` and an opcode, and the file grows too.
                [2, 64].into_iter().for_each(|at| file.write_all_at(&[2], at).unwrap());
                afterwards();
            };
            assert_blames(changed_from_outside(&guest, status, write), "changed in place", ending);
        }
    }
    Ok(())
}

fn patched_from_outside(code: &str) -> Verdict {
    for (ending, status) in ENDINGS {
        let guest = Guest::case("files", "waits_for_an_outsider").arg(code).arg(ending);
        assert_eq!(changed_from_outside(&guest, status, |_, _| {}), None, "{ending}");
        let mut written = Ok(());
        let reason = changed_from_outside(&guest, status, |pid, address| {
            let memory = File::options().write(true).open(format!("/proc/{pid}/mem"));
            written = memory.and_then(|memory| memory.write_all_at(&[2], address + 2));
        });
        require(written.is_ok(), "this kernel lets nobody write to another process's code")?;
        assert_blames(reason, "patched", ending);
    }
    Ok(())
}
