//! What regions count, and where their results go. Settled once, by the first region.

use std::path::{self, PathBuf};
use std::sync::{Arc, OnceLock};

use hwtally_report::reason;

use super::channel::{self, Request};
use crate::SourceChoice;
use crate::backend::meter::Meter;
use crate::counter::Builder;
use crate::error::{Error, ErrorKind, error};
use crate::event::{self, Event};
use crate::layout::Recipe;
use crate::sys;

const DEFAULT_EVENTS: &str = "instructions,cycles,wall-time,task-clock,page-faults";

/// The program's own choice. `None` once a region has begun without one.
static CHOSEN: OnceLock<Option<Vec<String>>> = OnceLock::new();

pub(super) fn choose(events: Vec<String>) -> Result<(), Error> {
    event::request(&events, &mut Builder::default().settings)?;
    if CHOSEN.get_or_init(|| Some(events.clone())).as_ref() == Some(&events) {
        return Ok(());
    }
    Err(error(ErrorKind::OutOfOrder, "the events of regions are settled already")
        .help("choose them once, before the first region"))
}

pub(super) struct Settings {
    pub events: Vec<Event>,
    pub builder: Builder,
    /// Nobody chose the events, so the engine must not start.
    pub is_default: bool,
    /// Each outermost region is a benchmark.
    pub is_suite: bool,
    pub output: Option<PathBuf>,
    pub stat: Option<channel::Sender>,
    /// Why a choice of events was passed over.
    pub problems: Vec<String>,
}

pub(super) fn get() -> &'static Settings {
    static SETTINGS: OnceLock<Settings> = OnceLock::new();
    SETTINGS.get_or_init(Settings::find)
}

impl Settings {
    fn find() -> Self {
        let variable =
            |name| std::env::var_os(name).filter(|text| !text.is_empty() && !sys::is_privileged());
        let (stat, request) = channel::find().unzip();
        let request = request.unwrap_or_default();
        let mut problems = Vec::new();
        let builder = request.builder().unwrap_or_else(|why| {
            problems.push(why.in_one_line());
            request.builder_for(SourceChoice::default())
        });
        let Request { events: of_stat, metrics, overrules_program, is_suite, .. } = request;

        let of_stat =
            Some((of_stat, metrics)).filter(|(events, metrics)| events.len() + metrics.len() > 0);
        let of_variable = variable("HWTALLY_EVENTS")
            .map(|list| (Vec::new(), vec![list.to_string_lossy().into()]));
        let choices = [
            ("HWTALLY_EVENTS", of_variable),
            ("hwtally stat", of_stat.clone().filter(|_| overrules_program)),
            ("the program", CHOSEN.get_or_init(|| None).clone().map(|events| (events, Vec::new()))),
            ("hwtally stat", of_stat),
        ];
        let chosen = choices.into_iter().find_map(|(who, lists)| {
            let (events, metrics) = lists?;
            let passed_over = |why: Error| {
                problems.push(format!("the events of {who} were not used: {}", why.in_one_line()));
            };
            let mut builder = builder.clone().metrics(metrics);
            Some((
                event::request(events, &mut builder.settings).map_err(passed_over).ok()?,
                builder,
            ))
        });
        let is_default = chosen.is_none();
        let (events, builder) = chosen.unwrap_or_else(|| {
            let events = event::resolve([DEFAULT_EVENTS], &builder.settings.machine)
                .and_then(|mut all| event::narrow(&mut all, &builder.settings).map(|()| all));
            (events.unwrap_or_default(), builder.source(SourceChoice::Hardware))
        });
        Self {
            events,
            builder,
            is_default,
            is_suite,
            // The program may change its directory before it ends.
            output: variable("HWTALLY_OUTPUT").map(|to| path::absolute(&to).unwrap_or(to.into())),
            stat,
            problems,
        }
    }
}

/// Tells how to get the default events that are missing only because the engine was left off.
pub(super) fn point_to_the_engine(meter: &mut Meter) {
    let entries =
        Arc::get_mut(&mut meter.layout).into_iter().flat_map(|layout| &mut layout.entries);
    for entry in entries.filter(|e| hwtally_engine::PRESENT && e.blank.name == "instructions") {
        if let Recipe::Missing(why) = &mut entry.recipe {
            let what = "no PMU is available, and regions start the counting engine only if asked";
            *why = reason(why.cause(), what, "set HWTALLY_EVENTS=instructions");
        }
    }
}
