//! Turns places and their counts into a profile.

use std::collections::BTreeMap;

use hwtally::Reading;
use hwtally::command::{Events, records_of};
use hwtally_engine::Counts;
use hwtally_report::Profile;
use hwtally_report::profile::{Builder, FrameId, StackId, Thread, ThreadId};

use super::places::{Frame, Places};

pub struct Recorder<'a> {
    pub builder: Builder,
    pub places: &'a Places,
    /// It says which events were asked for.
    reading: &'a Reading,
    /// Those of the builder, and room for their values.
    events: Option<Events>,
    values: Vec<u64>,
    /// Those of each place that has been seen.
    frames: Vec<Option<Frames>>,
}

#[derive(Clone)]
pub struct Frames {
    /// The function that holds a place, and then those inlined into it there.
    pub chain: Vec<FrameId>,
    /// The first of those, at no line.
    pub function: FrameId,
}

impl<'a> Recorder<'a> {
    pub fn new(places: &'a Places, reading: &'a Reading) -> Self {
        Self::with(Builder::new(&records_of(reading, &Counts::ZERO)), places, reading)
    }

    /// One that adds to `builder`, whose events need not be the engine's.
    pub fn with(builder: Builder, places: &'a Places, reading: &'a Reading) -> Self {
        let (events, frames) =
            (Events::named(reading, builder.events()), vec![None; places.all().len()]);
        Self { builder, places, reading, events, values: Vec::new(), frames }
    }

    pub fn frames(&mut self, place: usize) -> &Frames {
        let Self { builder, places, frames, .. } = self;
        frames[place].get_or_insert_with(|| {
            let all = places.frames(place);
            let function = builder.frame(&all[0].name, &all[0].object, None, false);
            let frame = |(depth, frame): (usize, &Frame)| {
                let line = frame.line.as_ref().map(|(file, line)| (&**file, *line));
                builder.frame(&frame.name, &frame.object, line, depth > 0)
            };
            Frames { chain: all.iter().enumerate().map(frame).collect(), function }
        })
    }

    /// `parent`, and then the frames of `place`.
    pub fn stack(&mut self, parent: Option<StackId>, place: usize) -> StackId {
        self.frames(place);
        let chain = self.frames[place].iter().flat_map(|frames| &frames.chain);
        let push = |parent, &frame| Some(self.builder.stack(parent, frame));
        chain.fold(parent, push).expect("every place has a function")
    }

    /// Adds to a stack's own counts.
    pub fn add(&mut self, thread: ThreadId, stack: StackId, counts: &Counts) {
        self.values.clear();
        self.values.extend(self.events.iter().flat_map(|events| events.values(counts)));
        let has_all = self.values.len() == self.builder.events().len();
        match has_all {
            true => self.builder.add(thread, stack, &self.values),
            false => self.builder.add_records(thread, stack, &records_of(self.reading, counts)),
        }
    }

    /// The profile of the counts of each place, whoever called it and on whichever thread.
    pub fn without_call_stacks(mut self, counts: &[Counts]) -> Profile {
        let thread = self.builder.thread(Thread::default());
        // Generated code has many places for each function.
        let mut sums = BTreeMap::new();
        for (place, counts) in counts.iter().enumerate().filter(|(_, own)| **own != Counts::ZERO) {
            *sums.entry(self.stack(None, place)).or_insert(Counts::ZERO) += counts;
        }
        sums.iter().for_each(|(&stack, counts)| self.add(thread, stack, counts));
        self.builder.without_call_stacks().finish()
    }
}
