//! What the environment asks of the high-level calls.

use std::env;
use std::ffi::{CStr, CString, c_int};
use std::path::PathBuf;

use hwtally_report::Record;

use super::output;
use crate::counter::IntegerCounter;
use crate::failure::{Result, warn};
use crate::options::Options;

/// The fallback if `PAPI_EVENTS` names nothing that can be counted. Those that fail are left out.
const DEFAULT_EVENTS: [&str; 5] =
    ["perf::TASK-CLOCK", "PAPI_TOT_INS", "PAPI_TOT_CYC", "PAPI_FP_INS", "PAPI_FP_OPS"];

/// Turns PAPI's name of an event into hwtally's.
pub type Translate<'a> = &'a mut dyn FnMut(&CStr) -> Result<String>;

pub struct Settings {
    pub events: Vec<Event>,
    pub folder: PathBuf,
    /// Whether stdout gets the report too.
    pub prints: bool,
    options: Options,
}

pub struct Event {
    pub name: String,
    /// Whether a region records the running total at its end, rather than the increase.
    pub is_instant: bool,
    /// Its value over an empty interval, which shows how it is obtained.
    pub trial: Record,
    hwtally_name: String,
}

fn is_on(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
}

impl Settings {
    pub fn from_environment(domain: c_int, translate: Translate) -> Self {
        let is_multiplexed = is_on("PAPI_MULTIPLEX");
        let options = Options { domain, is_multiplexed, ..Options::DEFAULT };
        let folder = PathBuf::from(env::var_os("PAPI_OUTPUT_DIRECTORY").unwrap_or_default())
            .join("papi_hl_output");
        // The program may change its working directory before it ends.
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        output::set_aside_earlier_run(&folder);
        let mut settings =
            Self { events: Vec::new(), folder, prints: is_on("PAPI_REPORT"), options };

        let list = env::var_os("PAPI_EVENTS").unwrap_or_default();
        let list = list.to_string_lossy();
        if list.trim() == "NONE" {
            return settings;
        }
        for item in &split(&list) {
            if let Err(failure) = settings.add(translate, item) {
                warn(format_args!("hwtally: PAPI_EVENTS: leaving out {item}: {failure}"));
            }
        }
        if settings.events.is_empty() {
            let failures = DEFAULT_EVENTS.map(|name| settings.add(translate, name).err());
            if let (true, [Some(failure), ..]) = (settings.events.is_empty(), failures) {
                warn(format_args!("hwtally: regions get times only: {failure}"));
            }
        }
        settings
    }

    /// Adds `NAME`, `NAME=delta` or `NAME=instant`, if it can be counted beside the others.
    fn add(&mut self, translate: Translate, item: &str) -> Result {
        let instant = item.strip_suffix("=instant");
        let name = instant.or(item.strip_suffix("=delta")).unwrap_or(item);
        if self.events.iter().any(|event| event.name == name) {
            return Ok(());
        }
        let hwtally_name = translate(&CString::new(name).unwrap_or_default())?;
        let names: Vec<_> =
            self.events.iter().map(|event| &event.hwtally_name).chain([&hwtally_name]).collect();
        let (_, trial) = IntegerCounter::open_with_trial(&names, &self.options)?;
        let mut trials = trial.into_records().into_iter();
        // The new event may have started the engine, which perturbs the others.
        self.events.iter_mut().zip(&mut trials).for_each(|(event, trial)| event.trial = trial);
        let trial = trials.next().expect("a value for each name");
        self.events.push(Event {
            name: name.into(),
            is_instant: instant.is_some(),
            trial,
            hwtally_name,
        });
        Ok(())
    }

    pub fn open(&self) -> Result<IntegerCounter> {
        let names: Vec<_> = self.events.iter().map(|event| &event.hwtally_name).collect();
        IntegerCounter::open(&names, &self.options)
    }
}

/// Splits a list at its commas, except those between a PMU's slashes, as in `cpu/event=1,inv/`.
fn split(list: &str) -> Vec<String> {
    // A breakpoint, `mem:0x1000/8`, has a single slash that needs no partner.
    let is_open = |item: &str| !item.starts_with("mem:") && item.matches('/').count() % 2 == 1;
    let mut items: Vec<String> = Vec::new();
    for part in list.split(',').map(str::trim).filter(|part| !part.is_empty()) {
        match items.last_mut().filter(|item| is_open(item)) {
            Some(item) => item.extend([",", part]),
            None => items.push(part.into()),
        }
    }
    items
}
