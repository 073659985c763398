//! Turns the engine's places and counts into a profile.

use std::collections::BTreeMap;

use hwtally::Reading;
use hwtally::command::records_of;
use hwtally_engine::Counts;
use hwtally_report::Profile;
use hwtally_report::profile::{Builder, FrameId, StackId, Thread, ThreadId};

use super::places::Places;

pub struct Recorder<'a> {
    pub builder: Builder,
    places: &'a Places,
    /// It says which events were asked for.
    reading: &'a Reading,
    /// The frames of each place that has been seen.
    frames: Vec<Vec<FrameId>>,
}

impl<'a> Recorder<'a> {
    pub fn new(places: &'a Places, reading: &'a Reading) -> Self {
        let builder = Builder::new(&records_of(reading, &Counts::ZERO));
        Self { builder, places, reading, frames: vec![Vec::new(); places.all().len()] }
    }

    /// `parent`, then the function that holds `place`, and then those inlined into it there.
    pub fn stack(&mut self, parent: Option<StackId>, place: usize) -> StackId {
        let Self { builder, places, frames, .. } = self;
        if frames[place].is_empty() {
            for (depth, frame) in places.frames(place).iter().enumerate() {
                let line = frame.line.as_ref().map(|(file, line)| (&**file, *line));
                frames[place].push(builder.frame(&frame.name, &frame.object, line, depth > 0));
            }
        }
        let push = |parent, &frame| Some(builder.stack(parent, frame));
        frames[place].iter().fold(parent, push).expect("every place has a function")
    }

    /// Adds to a stack's own counts.
    pub fn add(&mut self, thread: ThreadId, stack: StackId, counts: &Counts) {
        self.builder.add_records(thread, stack, &records_of(self.reading, counts));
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
