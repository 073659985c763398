//! Where the regions go when the program ends.

use std::io::{self, Write};

use hwtally_report::text::{in_words, printable};

use super::snapshot::Text;
use super::{registry, settings};
use crate::sys::fork;

/// Hands them to `hwtally stat` and saves them where `HWTALLY_OUTPUT` says. Failing that, prints them.
pub(super) fn deliver() {
    let (settings, registry) = (settings::get(), registry::current());
    let report = registry.report(true);
    let Some(destination) = registry.destination.get() else { return };
    let is_new = !report.regions.is_empty() || fork::generation() == 0;
    if !is_new {
        return;
    }
    let mut is_safe = settings.stat.as_ref().is_some_and(|stat| stat.send(&report).is_ok());
    let mut text = String::new();
    if let Some(output) = &settings.output {
        let saved = destination.save(output, &report);
        is_safe = saved.is_ok();
        if let Err(why) = saved {
            let what = format!("cannot write to `{}`: {}", output.display(), in_words(&why));
            text = format!(
                "hwtally: {}\n  help: set HWTALLY_OUTPUT to a file or folder that you may write to; \
                 the regions follow here\n",
                printable(&what)
            );
        }
    }
    if !is_safe {
        // In one write, so that the tables of processes do not mix. There is no other place left.
        let _ = io::stderr().write_all(format!("{text}\n{}\n", Text(&report)).as_bytes());
    }
}
