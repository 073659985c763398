//! Gives each event a counter, in as few passes as possible.

mod conflict;
mod fit;
mod passes;

pub use conflict::Conflict;

use crate::layout::Seat;
use crate::program::{Program, Register, Registers, Running};
use crate::table::Note;
use crate::{Error, ErrorKind, Event};
use alloc::{format, string::ToString, vec, vec::Vec};
use fit::{Demand, fit, fits};

/// Schedules events of one processor, or of one core type of a hybrid.
///
/// If the events fit one pass, that is found, whatever their order.
///
/// ```
/// use hwtally_pmu::{Cpu, Planner};
///
/// let cpu = Cpu::named("pentium3")?;
/// let events = ["INST_RETIRED", "L2_LD", "CPU_CLK_UNHALTED"].map(|name| cpu.encode(name).unwrap());
/// let plan = Planner::new(&events).together([0, 2]).plan()?;
/// let first: Vec<_> = plan.passes()[0].placements().iter().map(|placed| placed.event()).collect();
/// assert_eq!(first, [0, 2]);
/// # Ok::<(), hwtally_pmu::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Planner<'a> {
    events: &'a [Event],
    reserved: u64,
    sets: Vec<Vec<usize>>,
    is_under_linux: bool,
}

impl<'a> Planner<'a> {
    /// Up to this many events the number of passes is always the fewest possible, a set that is
    /// kept [`together`](Self::together) counting as one. Beyond it each event goes into the first
    /// pass with room, the most constrained first.
    pub const EXACT_LIMIT: usize = passes::EXACT_LIMIT;

    /// A planner for these events, which everything else refers to by index. Equal events are not merged.
    pub fn new(events: &'a [Event]) -> Self {
        Planner { events, reserved: 0, sets: Vec::new(), is_under_linux: false }
    }

    /// Keeps off a counter that something else holds, such as the kernel's NMI watchdog.
    #[must_use]
    pub fn reserve(mut self, counter: u8) -> Self {
        self.reserved |= 1u64.unbounded_shl(counter.into());
        self
    }

    /// Follows the rules of Linux's driver, which for a few events are stricter than the processor's.
    ///
    /// ```
    /// use hwtally_pmu::{Cpu, Planner};
    ///
    /// let cpu = Cpu::named("prescott")?;
    /// let events = [cpu.encode("instr_retired")?, cpu.encode("uops_retired")?];
    /// assert!(Planner::new(&events).conflict().is_none());
    /// assert_eq!(Planner::new(&events).under_linux().plan()?.passes().len(), 2);
    /// # Ok::<(), hwtally_pmu::Error>(())
    /// ```
    #[must_use]
    pub fn under_linux(self) -> Self {
        Planner { is_under_linux: true, ..self }
    }

    /// Keeps these events in one pass if they fit one, as the inputs of a ratio should be.
    ///
    /// Sets may overlap. A shared event is counted once in each pass that has one of its sets.
    ///
    /// # Panics
    ///
    /// If an index is not that of an event.
    #[must_use]
    pub fn together(mut self, events: impl IntoIterator<Item = usize>) -> Self {
        let mut set: Vec<_> = events.into_iter().collect();
        assert!(set.iter().all(|&event| event < self.events.len()), "no event has that index");
        set.sort_unstable();
        set.dedup();
        self.sets.push(set);
        self
    }

    /// Shares the events out among passes.
    ///
    /// It fails if they are for different processors, or if one cannot be counted even alone.
    pub fn plan(&self) -> Result<Plan, Error> {
        let demands = self.checked_demands()?;
        let all: Vec<_> = (0..demands.len()).collect();
        if fits(&demands, &all) {
            let passes = if all.is_empty() { Vec::new() } else { vec![self.pass(&demands, all)] };
            return Ok(Plan { passes, minimal: true });
        }
        if !all.iter().all(|&event| fits(&demands, &[event])) {
            return Err(self.refusal(&demands));
        }
        let mut units: Vec<_> = self
            .sets
            .iter()
            .filter(|set| !set.is_empty() && fits(&demands, set))
            .cloned()
            .collect();
        let loose: Vec<_> = all
            .into_iter()
            .filter(|event| !units.iter().any(|unit| unit.contains(event)))
            .collect();
        units.extend(loose.into_iter().map(|event| vec![event]));

        let (passes, minimal) = passes::share_out(&demands, units);
        let mut passes: Vec<_> =
            passes.into_iter().map(|events| self.pass(&demands, events)).collect();
        passes.sort_by_key(|pass| pass.placements[0].event);
        Ok(Plan { minimal: minimal || passes.len() == 2, passes })
    }

    /// Puts all the events in one pass, or fails with their [`conflict`](Self::conflict).
    pub fn single_pass(&self) -> Result<Pass, Error> {
        let demands = self.checked_demands()?;
        let all: Vec<_> = (0..demands.len()).collect();
        if fits(&demands, &all) {
            Ok(self.pass(&demands, all))
        } else {
            Err(self.refusal(&demands))
        }
    }

    /// A smallest set of the events that does not fit one pass, if they do not all fit.
    pub fn conflict(&self) -> Option<Conflict> {
        Conflict::smallest(self.events, &self.demands())
    }

    fn demands(&self) -> Vec<Demand> {
        let ways = |event: &Event| match event.cpu.family().layout() {
            layout if self.is_under_linux => layout.linux_ways(event),
            layout => layout.ways(event),
        };
        self.events.iter().map(|event| Demand::new(ways(event), self.reserved)).collect()
    }

    fn checked_demands(&self) -> Result<Vec<Demand>, Error> {
        for event in self.events {
            let first = &self.events[0];
            if event.cpu != first.cpu {
                let message = format!(
                    "`{}` is for {} but `{}` is for {}",
                    first.text, first.cpu, event.text, event.cpu
                );
                return Err(Error::new(ErrorKind::OtherCpu, message)
                    .with_help("plan each one's events apart"));
            }
            if let Some(why) = event.obstacle().filter(|_| event.row.note == Note::Core2Only) {
                return Err(Error::new(
                    ErrorKind::OtherCpu,
                    format!("`{}` cannot be counted on {}\n  {why}", event.text, event.cpu),
                ));
            }
        }
        Ok(self.demands())
    }

    fn refusal(&self, demands: &[Demand]) -> Error {
        let conflict =
            Conflict::smallest(self.events, demands).expect("the events were found not to fit");
        let error = Error::new(ErrorKind::DoesNotFit, conflict.to_string());
        if conflict.events().len() == 1 {
            return error;
        }
        let names: Vec<_> = self.events.iter().map(Event::text).collect();
        let command = format!("hwtally plan --cpu {} {}", self.events[0].cpu, names.join(" "));
        error.with_help(format!("count them in more than one pass ({command})"))
    }

    /// Seats events that are known to fit.
    fn pass(&self, demands: &[Demand], mut events: Vec<usize>) -> Pass {
        events.sort_unstable();
        let mut seats: Vec<_> = events
            .iter()
            .map(|&event| Seat { event: &self.events[event], counter: 0, choice: 0 })
            .collect();
        fit(demands, &events, |position, counter, way| {
            (seats[position].counter, seats[position].choice) = (counter, way.choice)
        });
        let placements = events
            .iter()
            .zip(&seats)
            .map(|(&event, seat)| Placement { event, counter: seat.counter });
        let program = seats
            .first()
            .map(|Seat { event, .. }| event.cpu.family().layout().program(event.cpu, &seats));
        Pass { placements: placements.collect(), program: program.unwrap_or_default() }
    }
}

/// The passes that count a list of events.
#[derive(Clone, Debug)]
pub struct Plan {
    passes: Vec<Pass>,
    minimal: bool,
}

impl Plan {
    /// The passes, in the order of their first events.
    pub fn passes(&self) -> &[Pass] {
        &self.passes
    }

    /// Whether it is certain that no fewer passes can do. See [`Planner::EXACT_LIMIT`].
    pub fn is_minimal(&self) -> bool {
        self.minimal
    }
}

/// Events that are counted at the same time, and the register accesses that count them.
#[derive(Clone, Debug)]
pub struct Pass {
    placements: Vec<Placement>,
    program: Program,
}

impl Pass {
    /// Its events with their counters, in the order in which they were given.
    pub fn placements(&self) -> &[Placement] {
        &self.placements
    }

    /// The writes that clear and start the counters, in order. They follow [`stop_writes`](Self::stop_writes).
    pub fn start_writes(&self) -> &[(Register, u64)] {
        &self.program.start
    }

    /// The writes that stop the counters and keep their counts, in order.
    pub fn stop_writes(&self) -> &[(Register, u64)] {
        &self.program.stop
    }

    /// Stops the counters, then programs, clears and starts them.
    ///
    /// The caller must own the whole unit, and stay on this hardware thread until the stop.
    pub fn start<R: Registers>(&self, registers: &mut R) -> Result<Running<'_>, R::Error> {
        self.program.run(registers)
    }
}

/// An event on its counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    event: usize,
    counter: u8,
}

impl Placement {
    /// The index of the event among those that the planner was given.
    pub fn event(self) -> usize {
        self.event
    }

    /// The vendor's number for the counter; see [`Counters`](crate::Counters).
    pub fn counter(self) -> u8 {
        self.counter
    }
}
