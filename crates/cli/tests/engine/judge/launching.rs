//! Each kind of program, and each restriction on running one.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;

use super::cases::is_missing;
use super::guest::{self, Guest};
use super::{Skip, Verdict, behaves_natively, judge, require, trial};

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (linking, flags, mode) in [
        ("static", "-static", "jump"),
        ("static_pie", "-static-pie -fpie", "vdso"),
        ("static", "-static", "thread"),
        ("dynamic", "-pie -fpie", "jump"),
        ("dynamic_fixed", "-no-pie", "spawn"),
    ] {
        trials.push(trial(format!("libc::{linking}_{mode}"), move || with_libc(flags, mode)));
    }

    // `hwtally` starts the first program, and the engine those that follow: both must get it right.
    type Start = fn(Guest) -> Guest;
    let starts: [(&str, Start); 2] = [
        ("first", |guest| guest),
        ("by_exec", |guest| guest.started_by("processes", "exec_arguments")),
    ];
    for (name, start) in starts {
        trials.extend([
            trial(format!("launching::script_{name}"), move || judge(&start(script()), 0)),
            trial(format!("launching::32_bit_{name}"), move || {
                runs_natively(&start(thirty_two_bit()?), 3)
            }),
            trial(format!("launching::setuid_{name}"), move || runs_natively(&start(setuid()?), 0)),
        ]);
    }
    trials.extend([
        trial("launching::ptrace_and_perf_denied", ptrace_and_perf_denied),
        trial("launching::executable_memory_denied", || {
            executable_memory_denied(|guest| guest.restricted(NO_JIT), "memory is denied")
        }),
        trial("launching::executable_memory_denied_later", || {
            // The command installs the filter itself, and goes on natively from that call.
            executable_memory_denied(|guest| guest.started_by("state", NO_JIT), "sandbox")
        }),
    ]);
    trials
}

const NO_JIT: &str = "without_executable_memory";

fn with_libc(flags: &str, mode: &str) -> Verdict {
    // String routines take paths that depend on alignment, and the loader's cache has them work on
    // the stack, which the engine may place elsewhere. A search path in the program avoids the cache.
    let mut flags = format!("-pthread {flags}");
    if !flags.contains("-static") {
        let libc = Command::new("cc").arg("-print-file-name=libc.so.6").output().unwrap();
        let libc = String::from_utf8(libc.stdout).unwrap();
        flags +=
            &format!(" -Wl,-rpath,{}", libc.rsplit_once('/').map_or("/lib", |(folder, _)| folder));
    }
    let guest = match Guest::build(&guest::source("libc.c"), &flags) {
        Err(e) if e.contains("cannot find") => return Err(Skip(format!("cc {flags}: {e}"))),
        built => built.unwrap().without_aslr(),
    };
    judge(&guest.arg(mode).arg(guest::freestanding("processes")).arg("second_image"), 0)
}

/// A script whose interpreter is another script.
fn script() -> Guest {
    let guest = Guest::new("./outer").arg("two words").arg("");
    std::os::unix::fs::symlink(guest::freestanding("processes"), guest.path("program")).unwrap();
    for (name, text) in
        [("inner", "#!./program interpreter\n"), ("outer", "#! ./inner  one argument \t\n")]
    {
        fs::write(guest.path("text"), text).unwrap();
        install(&guest.path("text"), &guest.path(name));
    }
    guest
}

/// Copies in another process: a file that we wrote could still be open in another trial's
/// child, between its fork and its exec, and would then refuse to run.
pub fn install(from: &Path, to: &Path) {
    assert!(Command::new("install").args([from, to]).status().unwrap().success());
}

fn thirty_two_bit() -> Result<Guest, Skip> {
    let guest = Guest::build(&guest::source("i386.S"), "-m32 -nostdlib -static");
    let guest = guest.map_err(|e| Skip(format!("cc -m32: {e}")))?;
    require(
        guest.try_native().is_ok_and(|run| run.status == 3),
        "this kernel runs no 32-bit programs",
    )?;
    Ok(guest)
}

fn setuid() -> Result<Guest, Skip> {
    const NOBODY: u32 = 0xfffe;
    let guest = Guest::new("./program").arg("effective_user");
    let program = guest.path("program");
    install(&guest::freestanding("state"), &program);
    require(chown(&program, Some(NOBODY), None).is_ok(), "only root can give a file away")?;
    fs::set_permissions(&program, Permissions::from_mode(0o4755)).unwrap();
    // SAFETY: `geteuid` has no preconditions.
    let changed = unsafe { libc::geteuid() } != NOBODY && guest.native().output.contains("fffe");
    require(changed, "setuid has no effect here")?;
    Ok(guest)
}

pub fn runs_natively(guest: &Guest, status: i32) -> Verdict {
    let counted = behaves_natively(guest, status);
    assert!(counted.gave_up(), "{}", counted.report);
    Ok(())
}

fn ptrace_and_perf_denied() -> Verdict {
    let guest = Guest::case("processes", "vfork_child_leaves_its_parent_alone");
    judge(&guest.restricted("without_tracing"), 0)
}

fn executable_memory_denied(deny: fn(Guest) -> Guest, reason: &str) -> Verdict {
    let probe = deny(Guest::case("state", "maps_executable_memory")).native();
    assert!(probe.output.contains("failed: (long)map"), "the filter lets it through: {probe:?}");
    is_missing(&deny(Guest::case("processes", "forked")), reason)
}
