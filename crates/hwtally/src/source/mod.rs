//! Where the numbers come from. Each source opens its events, says in the layout what their
//! words mean, and leaves probes that fill those words.

mod clock;
mod derived;
pub(crate) mod dropped;
pub(crate) mod emulated;
pub(crate) mod perf;
mod probes;

pub(crate) use probes::{Moment, Probes};

use hwtally_report::{Caveat, Record, Scope, Source};

use crate::Target;
use crate::counter::Builder;
use crate::error::Error;
use crate::event::{Event, Kind};
use crate::layout::lane::Lane;
use crate::layout::{Entry, Layout, Recipe};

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
    layout.lanes = layout.entries.iter().map(Lane::of).collect();

    let watch = dropped::open(events, settings, &mut clocks, &mut layout);
    let engine = engine.ok().flatten();
    if engine.is_some() {
        emulated::mark_perturbed(&mut layout);
    } else if crate::sys::has_engine()
        && matches!(settings.target, Target::ThisThread | Target::ThisProcess)
    {
        layout.engine_visits = Some(layout.reserve(1));
    }
    let probes = Probes::new(
        kernel.into_groups(),
        clocks.into_probes(),
        watch,
        engine,
        layout.engine_visits,
    );
    Ok((layout, probes))
}

fn blank(event: &Event, source: Source) -> Record {
    Record::blank(&event.name, source, event.scope.unwrap_or(Scope::All))
}
