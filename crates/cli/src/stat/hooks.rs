//! `--pre`, `--sync` and `--post`: what is done around each run, uncounted.

use std::ffi::OsString;

use super::Args;
use crate::failure::Failure;
use crate::launch::{Conditions, Running, Signals};

pub fn before(args: &Args, signals: &Signals) -> Result<(), Failure> {
    args.perf.pre.iter().try_for_each(|script| shell("--pre", script, signals))?;
    if args.perf.sync {
        // SAFETY: it takes no arguments.
        unsafe { libc::sync() };
    }
    Ok(())
}

pub fn after(args: &Args, signals: &Signals) -> Result<(), Failure> {
    args.perf.post.iter().try_for_each(|script| shell("--post", script, signals))
}

fn shell(flag: &str, script: &str, signals: &Signals) -> Result<(), Failure> {
    let words = ["/bin/sh", "-c", script].map(OsString::from);
    let ending =
        Running::start(&words, &Conditions::default(), None, None, signals)?.finish(signals)?;
    if ending.exit == 0 && !ending.by_signal {
        return Ok(());
    }
    let message =
        format!("the command of {flag} was stopped or failed, with status {}", ending.exit);
    Err(Failure::own(message, "mend it, or end it with `|| true`"))
}
