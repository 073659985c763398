//! Clocks and resource usage: the values that need no kernel counter and no permission.

use std::time::Instant;

use hwtally_report::{Cause, Caveat, Reason, Record, Scope, Source, reason};

use super::{Moment, blank};
use crate::event::{Clock, Event};
use crate::layout::{Entry, Layout, Recipe, UNKNOWN, unread};
use crate::settings::Settings;
use crate::sys::register;
use crate::sys::usage::{self, FIELDS, Field, Who};
use crate::target::Target;

/// Reads one clock into its words of a snapshot.
pub(super) struct Reader {
    at: usize,
    timer: Timer,
}

#[derive(Clone, Copy, PartialEq)]
enum Timer {
    Wall { since: Instant },
    Timestamp,
    Usage(Who),
    ModelledVisits,
}

impl Reader {
    /// Whether it needs no system call.
    pub fn is_quick(&self) -> bool {
        !matches!(self.timer, Timer::Usage(_))
    }

    #[inline(never)]
    pub fn snapshot(&self, words: &mut [u64], moment: Moment) {
        match self.timer {
            Timer::Wall { since } => words[self.at] = since.elapsed().as_nanos() as u64,
            Timer::Timestamp => words[self.at] = register::timestamp(),
            Timer::ModelledVisits => words[self.at] = hwtally_engine::thread::modelled_visits(),
            Timer::Usage(who) => {
                // A child's usage appears all at once, when it has been waited for.
                let known = who != Who::Children || moment == Moment::Edge;
                let fields = known.then(|| usage::read(who)).flatten();
                words[self.at..][..FIELDS].copy_from_slice(&fields.unwrap_or([UNKNOWN; FIELDS]));
            }
        }
    }
}

/// The clocks of one counter. Each is read once, however many values use it.
pub(super) struct Clocks {
    readers: Vec<Reader>,
    created: Instant,
    /// Whose usage is that of the target, if anyone's.
    who: Option<Who>,
}

impl Clocks {
    pub fn new(settings: &Settings) -> Self {
        let who = match settings.target {
            Target::ThisThread => Some(Who::Thread),
            Target::ThisProcess => Some(Who::Process),
            Target::Children => Some(Who::Children),
            _ => None,
        };
        Self { readers: Vec::new(), created: Instant::now(), who }
    }

    pub fn entry(&mut self, event: &Event, clock: Clock, layout: &mut Layout) -> Entry {
        let scope = match clock {
            Clock::User => Scope::User,
            Clock::System => Scope::Kernel,
            Clock::Wall | Clock::Timestamp => Scope::All,
        };
        let unit = (clock != Clock::Timestamp).then(|| "ns".to_owned());
        let unsupported = |what, remedy| Recipe::Missing(reason(Cause::Unsupported, what, remedy));
        let recipe = match clock {
            _ if event.scope.is_some_and(|asked| asked != scope) => {
                unsupported("a clock takes no privilege level", "use user-time or system-time")
            }
            Clock::Wall => self.word(Timer::Wall { since: self.created }, layout),
            Clock::Timestamp if register::READABLE => self.word(Timer::Timestamp, layout),
            Clock::Timestamp => {
                unsupported("this architecture has no time-stamp counter", "use wall-time")
            }
            Clock::User | Clock::System => {
                let field = if clock == Clock::User { Field::UserTime } else { Field::SystemTime };
                self.usage(field, layout).unwrap_or_else(|| {
                    unsupported(
                        "the system keeps no such account for this target",
                        "use task-clock",
                    )
                })
            }
        };
        Entry::new(Record { scope, unit, ..blank(event, Source::Clock) }, recipe)
    }

    /// Takes a `missing` kernel event from the usage accounts, where they have it.
    pub fn stand_in(
        &mut self,
        missing: Entry,
        event: &Event,
        field: Field,
        layout: &mut Layout,
    ) -> Entry {
        // The accounts do not tell privilege levels apart.
        let wants_all = matches!(event.scope, None | Some(Scope::All));
        let Some(recipe) = wants_all.then(|| self.usage(field, layout)).flatten() else {
            return missing;
        };
        let mut blank = Record { scope: Scope::All, ..missing.blank };
        // A child's accounts also hold the faults of loading it, before its first instruction.
        let counts_faults =
            matches!(field, Field::Faults | Field::MinorFaults | Field::MajorFaults);
        if counts_faults && self.who == Some(Who::Children) {
            blank.caveat(Caveat::Approximate);
        }
        Entry::new(blank, recipe)
    }

    /// Where the word is that grows when the thread runs under the engine's models.
    pub fn modelled_visits(&mut self, layout: &mut Layout) -> usize {
        self.place(Timer::ModelledVisits, 1, layout)
    }

    fn word(&mut self, timer: Timer, layout: &mut Layout) -> Recipe {
        Recipe::Word { at: self.place(timer, 1, layout), if_unknown: unread }
    }

    fn usage(&mut self, field: Field, layout: &mut Layout) -> Option<Recipe> {
        let who = self.who?;
        usage::read(who).filter(|fields| fields[field as usize] != UNKNOWN)?;
        let at = self.place(Timer::Usage(who), FIELDS, layout) + field as usize;
        let if_unknown = if who == Who::Children { known_at_the_end } else { unread };
        Some(Recipe::Word { at, if_unknown })
    }

    /// Where the words of `timer` start.
    fn place(&mut self, timer: Timer, words: usize, layout: &mut Layout) -> usize {
        if let Some(reader) = self.readers.iter().find(|reader| reader.timer == timer) {
            return reader.at;
        }
        let at = layout.reserve(words);
        self.readers.push(Reader { at, timer });
        at
    }

    pub fn into_readers(self) -> impl Iterator<Item = Reader> {
        self.readers.into_iter()
    }
}

fn known_at_the_end() -> Reason {
    reason(
        Cause::NotCounted,
        "the system tells this of a child only once it has ended",
        "see the total of a whole run",
    )
}
