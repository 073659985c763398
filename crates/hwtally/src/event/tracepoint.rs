//! `subsystem:event`: the kernel's tracepoints, which tracefs numbers.

use std::io;

use hwtally_report::{Cause, Reason, Source, reason};
use wildmatch::WildMatch;

use super::{Encoding, Kind, Modes, Perf, did_you_mean};
use crate::error::{Error, ErrorKind, error};
use crate::sys::{self, abi};

/// The folder that lists the tracepoints.
///
/// # Errors
/// If it cannot be read.
fn tracefs() -> Result<&'static str, Reason> {
    let mut denied = false;
    for folder in ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"] {
        match sys::list(folder) {
            Ok(_) => return Ok(folder),
            Err(error) => denied |= error.kind() == io::ErrorKind::PermissionDenied,
        }
    }
    Err(if denied {
        unreadable()
    } else {
        let remedy = "run `sudo mount -t tracefs nodev /sys/kernel/tracing`";
        reason(Cause::Unsupported, "tracefs, which lists the tracepoints, is not mounted", remedy)
    })
}

fn unreadable() -> Reason {
    reason(
        Cause::NoPermission,
        "this user may not read tracefs, which lists the tracepoints",
        "run as root",
    )
}

/// The tracepoints that match, with their names. Either part may hold `*` and `?`.
pub(super) fn resolve(subsystem: &str, event: &str) -> Result<Vec<(String, Kind)>, Error> {
    let name = format!("{subsystem}:{event}");
    let root = match tracefs() {
        Ok(root) => root,
        Err(reason) => return Ok(vec![(name, Kind::Unavailable(Source::Kernel, reason))]),
    };
    let found = matching(root, subsystem, event);
    if found.is_empty() {
        let all = matching(root, "*", "*").into_iter().map(|(name, _)| name);
        let help = did_you_mean(&name, all).unwrap_or(format!("{root} lists them"));
        return Err(
            error(ErrorKind::UnknownEvent, format!("unknown tracepoint `{name}`")).help(help)
        );
    }
    Ok(found)
}

fn matching(root: &str, subsystem: &str, event: &str) -> Vec<(String, Kind)> {
    let names = |folder: &str, pattern: &str| {
        let pattern = WildMatch::new(pattern);
        sys::list(folder).unwrap_or_default().into_iter().filter(move |name| pattern.matches(name))
    };
    let mut found = Vec::new();
    for subsystem in names(root, subsystem) {
        // Only these fire with the registers of user mode.
        let modes = if subsystem == "syscalls" { Modes::Joined } else { Modes::KernelOnly };
        for event in names(&format!("{root}/{subsystem}"), event) {
            let kind = match sys::read_text(format!("{root}/{subsystem}/{event}/id"))
                .map(|id| id.parse())
            {
                Ok(Ok(id)) => {
                    let encoding = Encoding::new(abi::PERF_TYPE_TRACEPOINT, id, None);
                    Kind::Perf(Perf { modes, ..Perf::new([encoding]) })
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    Kind::Unavailable(Source::Kernel, unreadable())
                }
                _ => continue, // a control file such as `enable`
            };
            found.push((format!("{subsystem}:{event}"), kind));
        }
    }
    found
}
