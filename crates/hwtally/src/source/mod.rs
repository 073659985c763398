//! Where the numbers come from. Each source opens its events, says in the layout what their
//! words mean, and leaves probes that fill those words.

mod clock;
mod derived;
pub(crate) mod emulated;
pub(crate) mod perf;

use hwtally_engine::thread::Paused;

use crate::Target;
use crate::counter::Builder;
use crate::error::Error;
use crate::event::{Event, Kind};
use crate::layout::{Entry, Layout, Recipe};
use crate::tally::{Caveat, Record, Scope, Source};

/// Opens every event with the source that serves it.
pub(crate) fn open(events: &[Event], settings: &Builder) -> Result<(Layout, Probes), Error> {
    let mut layout = Layout::default();
    let events = &mut events.to_vec();
    settings.tuning.narrow(events);
    emulated::claim(events, settings)?;
    layout.passes = perf::passes::arrange(events, settings);
    let models = emulated::models::wish(events, settings)?;
    let engine = emulated::open(events, settings, models, &mut layout);
    let kernel = perf::open(events, settings, &mut layout)?;
    let mut clocks = clock::Clocks::new(settings);
    for (index, event) in events.iter().enumerate() {
        let mut entry = match &event.kind {
            Kind::Clock(clock) => clocks.entry(event, *clock, &mut layout),
            Kind::Unavailable(source, reason) => {
                Entry::missing(blank(event, *source), reason.clone())
            }
            Kind::Emulated(sum) => emulated::entry(event, *sum, &engine),
            Kind::Formula(compound) => derived::entry(event, compound),
            Kind::Perf(perf) => {
                let entry = kernel.entry(index, event, perf);
                match (&entry.recipe, perf.stand_in) {
                    (Recipe::Missing(_), Some(field)) => {
                        clocks.stand_in(entry, event, field, &mut layout)
                    }
                    _ => entry,
                }
            }
        };
        if let (Target::Cgroup(path), false) =
            (&settings.target, entry.blank.source == Source::Clock)
        {
            entry.blank.cgroup = Some(path.display().to_string());
        }
        if event.is_approximate {
            entry.blank.caveat(Caveat::Approximate);
        }
        layout.entries.push(entry);
    }
    layout.visible = events.iter().filter(|event| !event.is_hidden).count();
    derived::join_shares(events, &mut layout);

    let engine = engine.ok().flatten();
    if engine.is_some() {
        emulated::mark_perturbed(&mut layout);
    } else if crate::sys::has_engine()
        && matches!(settings.target, Target::ThisThread | Target::ThisProcess)
    {
        layout.engine_visits = Some(layout.reserve(1));
    }
    let visits = layout.engine_visits;

    let (hardware, software): (Vec<_>, Vec<_>) =
        kernel.into_groups().partition(perf::Group::is_hardware);
    let (quick, slow): (Vec<_>, Vec<_>) = clocks.into_probes().partition(clock::Probe::is_quick);
    let probes = (hardware.into_iter().map(Probe::Group))
        .chain(quick.into_iter().map(Probe::Clock))
        .chain(software.into_iter().map(Probe::Group))
        .chain(slow.into_iter().map(Probe::Clock));
    Ok((layout, Probes(probes.collect(), engine, visits)))
}

fn blank(event: &Event, source: Source) -> Record {
    Record::blank(&event.name, source, event.scope.unwrap_or(Scope::All))
}

enum Probe {
    Group(perf::Group),
    Clock(clock::Probe),
}

impl Probe {
    #[inline(always)]
    fn snapshot(&mut self, words: &mut [u64], moment: Moment) {
        match self {
            Self::Group(group) => group.snapshot(words, moment),
            Self::Clock(clock) => clock.snapshot(words, moment),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moment {
    /// The start or the end of an interval.
    Edge,
    Within,
}

/// Everything that is read for a snapshot, the most sensitive first.
///
/// An interval starts in the opposite order. The probes thus nest, and each sees only the cost
/// of those before it.
pub(crate) struct Probes(Vec<Probe>, Option<emulated::Probe>, Option<usize>);

impl Probes {
    /// Starts an interval and takes its first snapshot.
    #[inline]
    pub fn start(&mut self, words: &mut [u64], paused: &Paused) {
        if let Some(engine) = self.engine() {
            engine.start(paused);
            engine.snapshot(words, paused);
        }
        self.note_visits(words, paused);
        self.resume();
        self.0.iter_mut().rev().for_each(|probe| probe.snapshot(words, Moment::Edge));
    }

    #[inline(always)]
    pub fn snapshot(&mut self, words: &mut [u64], paused: &Paused) {
        self.engine().inspect(|engine| engine.snapshot(words, paused));
        // Hardware events alone are the case in which every instruction shows.
        if let [Probe::Group(only)] = &self.0[..]
            && only.read_registers(words).is_some()
        {
            return self.note_visits(words, paused);
        }
        self.snapshot_each(words, Moment::Within);
        self.note_visits(words, paused);
    }

    /// Fills [`Layout::engine_visits`].
    #[inline(always)]
    fn note_visits(&self, words: &mut [u64], paused: &Paused) {
        if let Some(at) = self.2.filter(|_| hwtally_engine::PRESENT) {
            words[at] = paused.visits();
        }
    }

    #[inline(never)]
    fn snapshot_each(&mut self, words: &mut [u64], moment: Moment) {
        self.0.iter_mut().for_each(|probe| probe.snapshot(words, moment));
    }

    #[inline]
    pub fn last_snapshot(&mut self, words: &mut [u64], paused: &Paused) {
        self.snapshot_each(words, Moment::Edge);
        self.note_visits(words, paused);
        if let Some(engine) = self.engine() {
            engine.stop(paused);
            engine.snapshot(words, paused);
        }
    }

    #[inline(always)]
    pub fn engine(&self) -> Option<&emulated::Probe> {
        self.1.as_ref().filter(|_| hwtally_engine::PRESENT)
    }

    #[inline]
    pub fn resume(&mut self) {
        self.groups().for_each(perf::Group::start);
    }

    pub fn stop(&mut self) {
        self.groups().for_each(perf::Group::stop);
    }

    pub fn reads_registers(&mut self) -> bool {
        self.groups().any(perf::Group::reads_registers)
    }

    pub fn groups(&mut self) -> impl Iterator<Item = &mut perf::Group> {
        self.0.iter_mut().filter_map(|probe| match probe {
            Probe::Group(group) => Some(group),
            Probe::Clock(_) => None,
        })
    }
}
