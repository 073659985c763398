//! The cases, and the processes that they run in. They need no crate but `hwtally` and `libc`.

/// Lists functions as cases, by their `Place`.
macro_rules! cases {
    ($($place:ident: $($run:ident),+;)+) => {
        pub const CASES: &[super::Case] = &[$($(super::Case {
            path: concat!(module_path!(), "::", stringify!($run)),
            run: || super::Outcome::verdict($run()),
            place: super::Place::$place,
        },)+)+];
    };
}

mod allocator;
mod code;
mod commands;
mod counting;
mod fresh_handlers;
mod lifetimes;
mod locking;
mod models;
mod process;
mod rights;
mod shadow_stack;
mod signals;
mod sleepers;
mod soak;
mod stepping;
mod support;
mod undone_patches;

use std::process::{Command, Output};

/// Passed, or skipped for this reason. Failures are panics.
type Verdict = Result<(), String>;

trait Outcome {
    fn verdict(self) -> Verdict;
}

impl Outcome for () {
    fn verdict(self) -> Verdict {
        Ok(())
    }
}

impl Outcome for Verdict {
    fn verdict(self) -> Verdict {
        self
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A thread of the harness, beside other cases.
    Shared,
    /// A process of its own.
    Alone,
    /// No test, but a program that a test starts.
    Program,
}

#[derive(Clone, Copy)]
pub struct Case {
    path: &'static str,
    run: fn() -> Verdict,
    place: Place,
}

const SERVE: &str = "--serve-case";
const SKIPPED: i32 = 77;
/// So many seconds mean that a case hangs.
const PATIENCE: u32 = 120;

fn table() -> impl Iterator<Item = Case> {
    let modules = [
        counting::CASES,
        stepping::CASES,
        code::CASES,
        undone_patches::CASES,
        rights::CASES,
        signals::CASES,
        fresh_handlers::CASES,
        shadow_stack::CASES,
        lifetimes::CASES,
        allocator::CASES,
        locking::CASES,
        commands::CASES,
        models::CASES,
        process::CASES,
        sleepers::CASES,
        soak::CASES,
    ];
    modules.into_iter().flatten().copied()
}

pub fn all() -> impl Iterator<Item = Case> {
    table().filter(|case| case.place != Place::Program)
}

/// If this process was started for one case, runs that and exits.
pub fn serve() {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, flag, name, ..] = &arguments[..] else { return };
    if flag != SERVE {
        return;
    }
    // SAFETY: plain calls.
    unsafe {
        libc::alarm(PATIENCE);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    }
    let case = table().find(|case| case.name() == name).expect("a known case");
    if let Err(reason) = (case.run)() {
        eprint!("{reason}");
        std::process::exit(SKIPPED);
    }
    std::process::exit(0);
}

/// The words that run the case or program `name`.
fn command_line(name: &str) -> [std::ffi::OsString; 3] {
    [std::env::current_exe().unwrap().into(), SERVE.into(), name.into()]
}

fn run(name: &str) -> Output {
    let [program, arguments @ ..] = command_line(name);
    Command::new(program).args(arguments).output().unwrap()
}

impl Case {
    pub fn name(&self) -> &'static str {
        self.path.split_once("cases::").unwrap().1
    }

    pub fn judge(&self) -> Verdict {
        if self.place == Place::Shared {
            return (self.run)();
        }
        let output = run(self.name());
        let errors = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(()),
            Some(SKIPPED) => Err(errors.into()),
            _ => panic!("{} ended with {}\n{errors}", self.name(), output.status),
        }
    }
}
