//! The order in which a counter's readers are started, read and stopped.

use hwtally_engine::thread::Paused;

use super::{clock, dropped, engine, perf};

enum Reader {
    Group(perf::Group),
    Clock(clock::Reader),
    Watch(dropped::Watch),
}

impl Reader {
    #[inline(always)]
    fn snapshot(&mut self, words: &mut [u64], moment: Moment) {
        match self {
            Self::Group(group) => group.snapshot(words, moment),
            Self::Clock(clock) => clock.snapshot(words, moment),
            Self::Watch(watch) => watch.snapshot(words),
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
/// An interval starts in the opposite order. The readers thus nest, and each sees only the cost
/// of those before it.
pub(crate) struct Readers {
    ordered: Vec<Reader>,
    engine: Option<engine::Reader>,
    /// Where [`Layout::engine_visits`](crate::layout::Layout::engine_visits) is.
    visits: Option<usize>,
}

impl Readers {
    pub(super) fn new(
        groups: impl Iterator<Item = perf::Group>,
        clocks: impl Iterator<Item = clock::Reader>,
        watch: Option<dropped::Watch>,
        engine: Option<engine::Reader>,
        visits: Option<usize>,
    ) -> Self {
        let (hardware, software): (Vec<_>, Vec<_>) = groups.partition(perf::Group::is_hardware);
        let (quick, slow): (Vec<_>, Vec<_>) = clocks.partition(clock::Reader::is_quick);
        let ordered = (hardware.into_iter().map(Reader::Group))
            .chain(quick.into_iter().map(Reader::Clock))
            .chain(software.into_iter().map(Reader::Group))
            .chain(slow.into_iter().map(Reader::Clock))
            .chain(watch.map(Reader::Watch));
        Self { ordered: ordered.collect(), engine, visits }
    }

    /// Starts an interval and takes its first snapshot.
    #[inline]
    pub fn start(&mut self, words: &mut [u64], paused: &Paused) {
        if let Some(engine) = self.engine() {
            engine.start(paused);
            engine.snapshot(words, paused);
        }
        self.note_visits(words, paused);
        self.resume();
        self.ordered.iter_mut().rev().for_each(|reader| reader.snapshot(words, Moment::Edge));
    }

    #[inline(always)]
    pub fn snapshot(&mut self, words: &mut [u64], paused: &Paused) {
        self.engine().inspect(|engine| engine.snapshot(words, paused));
        // Hardware events alone are the case in which every instruction shows.
        if let [Reader::Group(only)] = &self.ordered[..]
            && only.read_registers(words).is_some()
        {
            return self.note_visits(words, paused);
        }
        self.snapshot_each(words, Moment::Within);
        self.note_visits(words, paused);
    }

    #[inline(always)]
    fn note_visits(&self, words: &mut [u64], paused: &Paused) {
        if let Some(at) = self.visits.filter(|_| hwtally_engine::PRESENT) {
            words[at] = paused.visits();
        }
    }

    #[inline(never)]
    fn snapshot_each(&mut self, words: &mut [u64], moment: Moment) {
        self.ordered.iter_mut().for_each(|reader| reader.snapshot(words, moment));
    }

    #[inline]
    pub fn last_snapshot(&mut self, words: &mut [u64], paused: &Paused) {
        self.snapshot_each(words, Moment::Edge);
        self.note_visits(words, paused);
        self.engine().inspect(|engine| engine.stop(Some(words), paused));
    }

    #[inline(always)]
    pub fn engine(&self) -> Option<&engine::Reader> {
        self.engine.as_ref().filter(|_| hwtally_engine::PRESENT)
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
        self.ordered.iter_mut().filter_map(|reader| match reader {
            Reader::Group(group) => Some(group),
            Reader::Clock(_) | Reader::Watch(_) => None,
        })
    }
}
