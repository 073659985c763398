//! Events that hwtally's own engine counts, where no PMU does. See `docs/reference/engine.md`.

pub(crate) mod models;
pub(crate) mod names;

use std::cell::Cell;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};

use hwtally_engine::thread::{Models, Paused, pause};
use hwtally_engine::{Count, Counts, Geometry, Loss, PRESENT, Totals};
use hwtally_report::{Cause, Caveat, Reason, Record, Scope, Source, Status, reason};

use super::perf::health::Health;
use crate::counter::Builder;
use crate::error::{Error, ErrorKind, error};
use crate::event::{Event, Kind};
use crate::layout::{Entry, Layout, Recipe, Span, UNKNOWN};
use crate::{Reading, Target};
use models::Wish;
use names::Sum;

/// In a snapshot the engine's counts are followed by the number of its losses, and the last one.
const LOSSES: usize = Counts::KINDS;
const WORDS: usize = LOSSES + 2;

/// Who counts the events that a PMU would.
///
/// ```
/// use hwtally::{Counter, SourceChoice};
///
/// // The same count on every machine with the same instruction set, PMU or not.
/// let mut counter = Counter::builder().source(SourceChoice::Emulated).build(["loads"])?;
/// let (_, tally) = counter.measure(|| (1..=20_u64).product::<u64>())?;
/// println!("{tally}");
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SourceChoice {
    /// The PMU where it works, and otherwise the counting engine.
    #[default]
    Auto,
    /// The PMU only: the engine never starts.
    Hardware,
    /// The engine only: events that only a PMU counts are missing.
    Emulated,
}

impl FromStr for SourceChoice {
    type Err = Error;

    /// Reads `auto`, `hardware` or `emulated`.
    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "auto" => Ok(Self::Auto),
            "hardware" => Ok(Self::Hardware),
            "emulated" => Ok(Self::Emulated),
            _ => Err(error(ErrorKind::InvalidSetting, format!("unknown source `{text}`"))
                .help("set HWTALLY_SOURCE or --source to auto, hardware or emulated")),
        }
    }
}

impl SourceChoice {
    /// What `HWTALLY_SOURCE` says.
    pub(crate) fn from_environment() -> Result<Self, Error> {
        let text = std::env::var_os("HWTALLY_SOURCE").filter(|text| !text.is_empty());
        text.map_or(Ok(Self::Auto), |text| text.to_string_lossy().parse())
    }
}

/// The totals of a command, which whoever runs it in the engine keeps up to date.
pub type Feed = Arc<Mutex<Totals>>;

/// Lets a counter of [`Target::Children`] take the engine's events from `feed`.
pub fn with_feed(builder: Builder, feed: Feed) -> Builder {
    Builder { feed: Some(feed), ..builder }
}

/// Whether the user has said who is to count, and so knows what kind of values to expect.
pub fn is_named(choice: Option<SourceChoice>) -> bool {
    choice.map_or_else(SourceChoice::from_environment, Ok).is_ok_and(|c| c != SourceChoice::Auto)
}

/// Whether the engine, rather than a PMU, is to count.
pub fn is_chosen(choice: Option<SourceChoice>) -> Result<bool, Error> {
    Ok(match choice.map_or_else(SourceChoice::from_environment, Ok)? {
        SourceChoice::Auto => Health::examine() != Health::Sound,
        choice => choice == SourceChoice::Emulated,
    })
}

/// For an event that only the engine has, where the engine is not in use.
pub(crate) fn not_in_use() -> Kind {
    let what = "only the counting engine has this event, and a PMU is in use or was asked for";
    let remedy = "choose the source `emulated`, with --source or HWTALLY_SOURCE";
    Kind::Unavailable(Source::Emulated, reason(Cause::Unsupported, what, remedy))
}

/// If the engine is to be the source, takes the events that it counts from the PMU.
pub(super) fn claim(events: &mut [Event], settings: &Builder) -> Result<(), Error> {
    let choice = settings.source.map_or_else(SourceChoice::from_environment, Ok)?;
    let is_forced = choice == SourceChoice::Emulated;
    let is_wanted = events.iter().any(|event| event.emulation.is_some());
    if !is_forced && (!is_wanted || !is_chosen(Some(choice))?) {
        return Ok(());
    }
    let is_unlabelled = settings.is_unlabelled && !is_forced;
    let perturbed = events.iter().find(|event| is_perturbable(event)).map(|e| e.name.clone());
    for event in events {
        let on_pmu = is_on_pmu(event);
        let Some(sum) = event.emulation else {
            if on_pmu && is_forced {
                let what = "the counting engine does not have this event";
                let why = reason(Cause::Unsupported, what, "count it with a PMU");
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
fn obstacle(event: &Event, settings: &Builder) -> Option<Reason> {
    let is_served = settings.cpus.is_none()
        && (settings.target == Target::ThisThread || settings.feed.is_some());
    let unsupported = |what, remedy| Some(reason(Cause::Unsupported, what, remedy));
    if !PRESENT {
        Some(explain(Loss::Absent))
    } else if event.scope.is_some_and(|scope| scope != Scope::User) {
        unsupported("the counting engine sees user mode only", "drop :k, or count it with a PMU")
    } else if !is_served {
        let what =
            "the counting engine serves only the calling thread, or the command of `hwtally stat`";
        unsupported(what, "count other targets with a PMU")
    } else {
        None
    }
}

fn explain(loss: Loss) -> Reason {
    let cause = match loss {
        Loss::Absent | Loss::OldProcessor => Cause::Unsupported,
        Loss::NoExecutableMemory => Cause::NoPermission,
        Loss::NoMemory | Loss::TooManyThreads | Loss::TooManyHandlers => Cause::Limit,
        _ => Cause::NotCounted,
    };
    reason(cause, loss.what(), loss.remedy())
}

/// Starts the engine, if it has claimed any event.
pub(super) fn open(
    events: &[Event],
    settings: &Builder,
    wish: Option<Wish>,
    layout: &mut Layout,
) -> Result<Option<Probe>, Loss> {
    if !events.iter().any(|event| matches!(event.kind, Kind::Emulated(_))) {
        return Ok(None);
    }
    if settings.feed.is_none() {
        pause().attach()?;
    }
    let (at, feed) = (layout.reserve(WORDS), settings.feed.clone());
    let own = wish.filter(|_| feed.is_none());
    let models = own.map(|wish| pause().models(wish.geometry, wish.is_explicit));
    let geometry = match &models {
        Some(held) => held.as_ref().ok().map(|models| models.geometry),
        None => wish.map(|wish| wish.geometry),
    };
    #[cfg(feature = "report")]
    {
        layout.model = geometry.map(|geometry| geometry.to_string());
    }
    Ok(Some(Probe { at, feed, is_open: Cell::new(false), geometry, models }))
}

pub(super) fn entry(event: &Event, sum: Sum, engine: &Result<Option<Probe>, Loss>) -> Entry {
    let blank = Record::blank(&event.name, Source::Emulated, Scope::User);
    match engine {
        Ok(Some(Probe { models: Some(Err(loss)), .. })) if sum.needs_models() => {
            Entry::missing(blank, explain(*loss))
        }
        Ok(Some(probe)) => {
            Entry { blank, recipe: Recipe::Emulated(Emulated { at: probe.at, sum }) }
        }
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

/// An event of the engine's, and where its words are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Emulated {
    at: usize,
    sum: Sum,
}

impl Emulated {
    pub fn status(&self) -> Status {
        self.sum.status()
    }

    /// If it is one of the engine's counts, its word and that of the number of losses.
    pub fn words(&self) -> Option<(usize, usize)> {
        Some((self.at + self.sum.only()? as usize, self.at + LOSSES))
    }

    pub fn count(&self, span: Span) -> Option<u64> {
        self.counts(span).map(|counts| self.sum.value(counts))
    }

    /// Each count over `span`, unless control was lost.
    #[inline]
    fn counts(&self, span: Span<'_>) -> Option<impl Fn(Count) -> u64> {
        let (start, end) = (&span.start[self.at..][..WORDS], &span.end[self.at..][..WORDS]);
        let is_whole = start[LOSSES] == end[LOSSES] && end[LOSSES] != UNKNOWN;
        is_whole.then_some(|count| end[count as usize].wrapping_sub(start[count as usize]))
    }

    pub fn record(&self, blank: Record, span: Span) -> Record {
        match (self.counts(span), Loss::ALL.get(span.end[self.at + LOSSES + 1] as usize)) {
            (Some(counts), _) => self.sum.record(blank, counts),
            (None, Some(loss)) => blank.missing(explain(*loss)),
            (None, None) => blank.missing(crate::layout::unread()),
        }
    }
}

/// The engine's events of `reading`, with the values of one thread of the command.
pub fn thread_share(reading: &Reading, counts: &Counts) -> Vec<Record> {
    let record = |entry: &Entry| match &entry.recipe {
        Recipe::Emulated(event) => {
            Some(event.sum.record(entry.blank.clone(), |count| counts[count]))
        }
        _ => None,
    };
    reading.layout.derive_some(reading.layout.entries.iter().map(record).collect())
}

/// Reads the engine. The thread is paused meanwhile, so the order of probes does not matter to it.
pub(crate) struct Probe {
    at: usize,
    /// Without one, the calling thread is counted.
    feed: Option<Feed>,
    is_open: Cell<bool>,
    /// If an event needs the models; and for the calling thread, its hold on them.
    pub geometry: Option<Geometry>,
    models: Option<Result<Models, Loss>>,
}

impl Probe {
    #[inline]
    pub fn start(&self, paused: &Paused) {
        if self.feed.is_none() && !self.is_open.replace(true) {
            paused.open();
            if let Some(Ok(models)) = &self.models {
                models.keep_on(paused);
            }
        }
    }

    #[inline]
    pub fn stop(&self, paused: &Paused) {
        if self.is_open.replace(false) {
            paused.close();
        }
    }

    #[inline]
    pub fn snapshot(&self, words: &mut [u64], paused: &Paused) {
        #[cold]
        fn from_feed(feed: &Feed, words: &mut [u64]) {
            feed.lock().unwrap_or_else(PoisonError::into_inner).write(words);
        }
        let words = &mut words[self.at..][..WORDS];
        match &self.feed {
            Some(feed) => from_feed(feed, words),
            None => paused.write_totals(words),
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        if self.is_open.get() {
            self.stop(&pause());
        }
    }
}
