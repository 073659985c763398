//! Where the numbers come from. Each backend opens its events, says in the layout what their
//! words mean, and leaves readers that fill those words.

mod clock;
mod derived;
pub(crate) mod dropped;
pub(crate) mod engine;
#[cfg(feature = "report")]
pub(crate) mod meter;
pub(crate) mod perf;
mod readers;

pub(crate) use readers::{Moment, Readers};

use hwtally_report::{Caveat, Record, Scope, Source};

use crate::error::Error;
use crate::event::{Event, Kind, Modes};
use crate::layout::fast_path::FastPath;
use crate::layout::{Entry, Layout, Recipe, times};
use crate::settings::Settings;
use crate::target::Target;

/// Opens every event with the backend that serves it.
pub(crate) fn open(events: &[Event], settings: &Settings) -> Result<(Layout, Readers), Error> {
    let is_of_one_thread = settings.target == Target::ThisThread;
    let mut layout = Layout { is_of_one_thread, ..Layout::default() };
    let events = &mut events.to_vec();
    narrow(events, settings.papi.scope);
    engine::claim(events, settings)?;
    layout.passes = arrange_passes(events, settings);
    let models = engine::models(events, settings)?;
    let engine = engine::open(events, settings, models, &mut layout);
    let kernel = perf::open(events, settings, &mut layout)?;
    let mut clocks = clock::Clocks::new(settings);
    for (index, event) in events.iter().enumerate() {
        let mut entry = match &event.kind {
            Kind::Clock(clock) => clocks.entry(event, *clock, &mut layout),
            Kind::Unavailable(source, reason) => {
                Entry::missing(blank(event, *source), reason.clone())
            }
            Kind::Emulated(sum) => engine::entry(event, *sum, &engine),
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
    for (index, event) in events.iter().enumerate() {
        if let Kind::Formula(compound) = &event.kind {
            let mut inputs = compound.derived.inputs.iter();
            layout.entries[index].blank.cpus =
                inputs.find_map(|&input| layout.entries[input].blank.cpus.clone());
        }
    }
    layout.visible = events.iter().filter(|event| !event.is_hidden).count();
    withhold_slowed_times(settings, &mut clocks, &mut layout);
    layout.fast_paths = layout.entries.iter().map(FastPath::of).collect();

    let watch = dropped::open(events, settings, &mut clocks, &mut layout);
    let engine = engine.ok().flatten();
    if engine.is_some() {
        engine::mark_perturbed(&mut layout);
    } else if may_meet_engine(settings) {
        layout.engine_visits = Some(layout.reserve(1));
    }
    let readers = Readers::new(
        kernel.into_groups(),
        clocks.into_readers(),
        watch,
        engine,
        layout.engine_visits,
    );
    Ok((layout, readers))
}

/// Tells how many passes it takes to count everything.
fn arrange_passes(events: &mut Vec<Event>, settings: &Settings) -> usize {
    let needs_native_run = events.iter().any(|e| matches!(e.kind, Kind::Clock(_) | Kind::Perf(_)));
    let of_engine = engine::take_first_pass(events, settings);
    // In the engine's pass, none of the PMU's is chosen.
    let chosen = settings.pass.map(|pass| pass.checked_sub(of_engine).unwrap_or(usize::MAX));
    let native = perf::passes::arrange(events, chosen, settings);
    if needs_native_run { of_engine + native } else { 1 }
}

/// Whether someone else's use of the engine can reach the target.
fn may_meet_engine(settings: &Settings) -> bool {
    crate::sys::has_engine() && matches!(settings.target, Target::ThisThread | Target::ThisProcess)
}

/// Makes the times missing: always under the counter's own models, or else in the intervals that
/// meet someone else's.
fn withhold_slowed_times(settings: &Settings, clocks: &mut clock::Clocks, layout: &mut Layout) {
    if layout.model.is_some() {
        layout.times().for_each(|time| time.recipe = Recipe::Missing(times::slowed()));
    } else if may_meet_engine(settings) && layout.times().next().is_some() {
        let at = clocks.modelled_visits(layout);
        layout.times().for_each(|time| time.modelled_visits = Some(at));
    }
}

/// Gives `scope` to the events that name none and can tell the levels apart.
fn narrow(events: &mut [Event], scope: Option<Scope>) {
    for event in events {
        let has_levels = match &event.kind {
            Kind::Clock(_) => false,
            Kind::Perf(perf) => {
                let mut pmus = perf.encodings.iter().filter_map(|own| own.pmu.as_ref());
                perf.modes == Modes::Separate && pmus.all(|pmu| pmu.is_core)
            }
            _ => true,
        };
        event.scope = event.scope.or(scope.filter(|_| has_levels));
    }
}

fn blank(event: &Event, source: Source) -> Record {
    Record::blank(&event.name, source, event.scope.unwrap_or(Scope::All))
}
