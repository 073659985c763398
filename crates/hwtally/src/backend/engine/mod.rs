//! Events that hwtally's own engine counts, where no PMU does. See `docs/reference/engine.md`.

mod command;

use std::cell::{Cell, RefCell};

use command::Command;
use hwtally_engine::thread::{Models, Paused, pause};
use hwtally_engine::{Loss, PRESENT, Reach};
use hwtally_report::{Cause, Caveat, Reason, Record, Scope, Source, Status, reason};

use crate::error::Error;
use crate::event::emulated::Sum;
use crate::event::{Event, Kind};
use crate::layout::emulated::{Emulated, WORDS, explain};
use crate::layout::{Entry, Layout, Recipe, times};
use crate::settings::{ModelChoice, Settings, SourceChoice};

/// If the engine is to be the source, takes the events that it counts from the PMU.
pub(crate) fn claim(events: &mut [Event], settings: &Settings) -> Result<(), Error> {
    let is_forced = settings.source()? == SourceChoice::Emulated;
    let is_wanted = events.iter().any(|event| event.emulation.is_some());
    if !is_forced && (!is_wanted || !settings.chooses_engine()?) {
        return Ok(());
    }
    let is_unlabelled = settings.is_unlabelled && !is_forced;
    let has_native_pass = settings.pass.is_some();
    let perturbed = events.iter().find(|event| is_perturbable(event) && !has_native_pass);
    let perturbed = perturbed.map(|event| event.name.clone());
    for event in events {
        let on_pmu = is_on_pmu(event);
        let Some(sum) = event.emulation else {
            if on_pmu && is_forced {
                let what = "the counting engine does not have this event";
                let why = reason(Cause::Unsupported, what, "count it with a PMU");
                event.kind = Kind::Unavailable(Source::Hardware, why);
            } else if on_pmu
                && settings.estimates
                && !has_native_pass
                && matches!(event.kind, Kind::Perf(_))
            {
                let what = "the estimate of cycles takes the counting engine, whose work the PMU would count";
                let why = reason(Cause::DoesNotFit, what, times::REMEDY);
                event.kind = Kind::Unavailable(Source::Hardware, why);
            }
            continue;
        };
        event.kind = match (obstacle(event, settings), &event.kind) {
            (None, _) => match needs_label(sum, perturbed.as_deref()).filter(|_| is_unlabelled) {
                Some(why) => Kind::Unavailable(Source::Emulated, why),
                None => Kind::Emulated(sum),
            },
            (Some(why), _) if is_forced || !on_pmu => Kind::Unavailable(Source::Emulated, why),
            // What is wrong with the PMU matters more.
            (Some(_), Kind::Unavailable(source, why)) if !PRESENT => {
                let also = "the counting engine, which needs none, exists only on x86-64 Linux";
                Kind::Unavailable(*source, reason(why.cause(), why, also))
            }
            _ => continue,
        };
    }
    Ok(())
}

fn is_on_pmu(event: &Event) -> bool {
    match &event.kind {
        Kind::Perf(perf) => perf.encodings.iter().any(|encoding| encoding.core().is_some()),
        Kind::Unavailable(source, _) => *source == Source::Hardware,
        _ => false,
    }
}

/// Whether `event` can be counted beside the engine, and then includes its work.
fn is_perturbable(event: &Event) -> bool {
    matches!(event.kind, Kind::Clock(_) | Kind::Perf(_)) && !is_on_pmu(event)
}

/// Why counting `sum` would give a value that misleads without its label: its own, or that of the
/// event which would be `perturbed`.
fn needs_label(sum: Sum, perturbed: Option<&str>) -> Option<Reason> {
    let (what, other_remedy) = match perturbed {
        _ if sum.status() == Status::Modelled => ("it can only be modelled here".into(), ""),
        Some(name) => (
            format!("it needs the counting engine, whose work would be counted in {name}"),
            "count the two in separate runs, ",
        ),
        None => return None,
    };
    let remedy = "accept that with --source emulated, or use -j or --format csv";
    let what = format!("{what}, and this layout cannot say so");
    Some(reason(Cause::Unsupported, what, format!("{other_remedy}{remedy}")))
}

/// Why the engine cannot count `event`.
fn obstacle(event: &Event, settings: &Settings) -> Option<Reason> {
    let unsupported = |what, remedy| Some(reason(Cause::Unsupported, what, remedy));
    if !PRESENT {
        Some(explain(Loss::Absent))
    } else if event.scope.is_some_and(|scope| scope != Scope::User) {
        unsupported("the counting engine sees user mode only", "drop :k, or count it with a PMU")
    } else if !settings.engine_serves_target() {
        let what = "the counting engine serves only the calling thread or process, or the command of `hwtally stat`";
        unsupported(what, "count other targets with a PMU")
    } else {
        None
    }
}

/// With passes, the engine has the first to itself. Tells how many it takes, and leaves its events
/// out of the others.
pub(super) fn take_first_pass(events: &mut [Event], settings: &Settings) -> usize {
    let mut own = events.iter_mut().filter(|e| matches!(e.kind, Kind::Emulated(_))).peekable();
    let passes = usize::from(settings.pass.is_some() && own.peek().is_some());
    for event in own.filter(|_| settings.pass > Some(0)) {
        let why = reason(Cause::NotCounted, "its pass did not run", "let every run finish");
        event.kind = Kind::Unavailable(Source::Emulated, why);
    }
    passes
}

/// The models that `events` need, if any. A geometry given to the builder is checked even if not.
pub(super) fn models(events: &[Event], settings: &Settings) -> Result<Option<ModelChoice>, Error> {
    let needs = |event: &Event| matches!(event.kind, Kind::Emulated(sum) if sum.needs_models());
    let is_needed = events.iter().any(needs);
    if !is_needed && settings.cache.is_none() {
        return Ok(None);
    }
    Ok(is_needed.then_some(settings.models()?))
}

/// Starts the engine, if it has claimed any event.
pub(super) fn open(
    events: &[Event],
    settings: &Settings,
    choice: Option<ModelChoice>,
    layout: &mut Layout,
) -> Result<Option<Reader>, Loss> {
    if !events.iter().any(|event| matches!(event.kind, Kind::Emulated(_))) {
        return Ok(None);
    }
    let (launch, reach) = (settings.launch(), settings.reach().unwrap_or(Reach::Thread));
    if launch.is_none() {
        pause().attach()?;
    }
    let own = choice.filter(|_| launch.is_none());
    let models = own.map(|ModelChoice { geometry, generic, is_explicit }| {
        let hold = |geometry| pause().models(reach, geometry, is_explicit);
        hold(geometry)
            .or_else(|loss| if loss == Loss::OtherGeometry { hold(generic) } else { Err(loss) })
    });
    let geometry = match &models {
        Some(held) => held.as_ref().ok().map(|models| models.geometry),
        None => choice.map(|choice| choice.geometry),
    };
    layout.model = geometry.map(|geometry| geometry.to_string());
    layout.is_of_a_command = launch.is_some();
    let command = launch.map(|launch| Box::new(RefCell::new(Command::new(launch, geometry))));
    Ok(Some(Reader {
        at: layout.reserve(WORDS),
        reach,
        command,
        is_open: Cell::new(false),
        models,
    }))
}

pub(super) fn entry(event: &Event, sum: Sum, engine: &Result<Option<Reader>, Loss>) -> Entry {
    let blank = Record::blank(&event.name, Source::Emulated, Scope::User);
    match engine {
        Ok(Some(reader)) if sum.is_estimate() && reader.lacks_core() => {
            let what = "this thread's models are already those of another counter or of `hwtally stat`, with no estimate or with other caches";
            let remedy = "ask that for estimated-cycles too, with the same --cache; or make this counter first";
            Entry::missing(blank, reason(Cause::DoesNotFit, what, remedy))
        }
        Ok(Some(Reader { models: Some(Err(loss)), .. })) if sum.needs_models() => {
            Entry::missing(blank, explain(*loss))
        }
        Ok(Some(reader)) => Entry::new(blank, Recipe::Emulated(Emulated { at: reader.at, sum })),
        Ok(None) => Entry::missing(blank, explain(Loss::Absent)),
        Err(loss) => Entry::missing(blank, explain(*loss)),
    }
}

/// Says of every other value that it includes the engine's work.
pub(super) fn mark_perturbed(layout: &mut Layout) {
    for entry in &mut layout.entries {
        if !matches!(entry.recipe, Recipe::Emulated(_) | Recipe::Missing(_) | Recipe::Formula(_)) {
            entry.blank.caveat(Caveat::Perturbed);
        }
    }
}

/// Reads the engine. The thread is paused meanwhile, so the order of readers does not matter to it.
pub(crate) struct Reader {
    at: usize,
    reach: Reach,
    /// Without one, the threads of that reach are counted.
    pub command: Option<Box<RefCell<Command>>>,
    is_open: Cell<bool>,
    /// The calling thread's hold on the models, if an event needs them.
    models: Option<Result<Models, Loss>>,
}

impl Reader {
    /// Whether the thread has someone else's models, which cannot give this counter's estimate.
    fn lacks_core(&self) -> bool {
        match &self.models {
            Some(Ok(models)) => !models.geometry.has_core(),
            Some(Err(loss)) => *loss == Loss::OtherGeometry,
            None => false,
        }
    }

    #[inline]
    pub fn start(&self, paused: &Paused) {
        if self.command.is_none() && !self.is_open.replace(true) {
            paused.open(self.reach);
            if let Some(Ok(models)) = &self.models {
                models.keep_on(paused);
            }
        }
    }

    /// Ends the interval, with a last snapshot if there are `words` for it.
    #[inline]
    pub fn stop(&self, words: Option<&mut [u64]>, paused: &Paused) {
        if self.is_open.replace(false) {
            return paused.close(self.reach, words.map(|words| &mut words[self.at..][..WORDS]));
        }
        self.command.iter().for_each(|command| command.borrow().close());
        words.into_iter().for_each(|words| self.snapshot(words, paused));
    }

    #[inline]
    pub fn snapshot(&self, words: &mut [u64], paused: &Paused) {
        let words = &mut words[self.at..][..WORDS];
        match &self.command {
            Some(command) => command.borrow_mut().snapshot(words),
            None => paused.write_totals(self.reach, words),
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.is_open.get() {
            self.stop(None, &pause());
        }
    }
}
