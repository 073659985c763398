//! Checks a profile as it is read, so that nothing else need doubt its numbers.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::fold::Spared;
use super::measure::{Event, Flaw, Value};
use super::tables::{FunctionNames, Rows, Stacks};
use super::{Folding, Frame, Measure, Profile, StringId, Thread};
use crate::value::Status;

/// Reads a [`Profile`] as it stands in the file.
#[derive(Deserialize)]
#[serde(remote = "Profile")]
struct Unchecked {
    call_stacks: bool,
    folding: Option<Folding>,
    selection: Option<String>,
    runs: u32,
    values: Vec<Value>,
    threads: Vec<Thread>,
    strings: Vec<String>,
    functions: Vec<FunctionNames>,
    frames: Vec<Frame>,
    stacks: Stacks,
    rows: Rows,
    events: Vec<Event>,
    #[serde(default)]
    flaws: Vec<Flaw>,
    spared: Option<Spared>,
}

impl<'de> Deserialize<'de> for Profile {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let profile = Unchecked::deserialize(from)?;
        match profile.fault() {
            Some(fault) => Err(D::Error::custom(format_args!("in its profile, {fault}"))),
            None => Ok(profile),
        }
    }
}

impl Profile {
    fn fault(&self) -> Option<&'static str> {
        let Self { functions, frames, stacks, rows, events, flaws, .. } = self;
        let is_string = |string: StringId| string.index() < self.strings.len();
        let lengths = events.iter().map(|event| event.counts.len());
        let sampled = || events.iter().flat_map(|event| &event.sampling);
        let lengths = lengths.chain(sampled().map(|sampling| sampling.samples.len()));
        let mut lengths = lengths.chain([rows.thread.len(), rows.calls.len()]);
        let mut parents = stacks.parent.iter().enumerate();
        let mut spared = self.spared.iter().flat_map(|spared| &spared.inclusive);
        let checks = [
            (self.runs > 0, "there are no runs"),
            (
                sampled().all(|sampling| (1.0..=u64::MAX as f64).contains(&sampling.period)),
                "an event has an impossible period",
            ),
            (
                spared.all(|(function, counts, ..)| {
                    function.index() < functions.len() && counts.len() <= events.len()
                }),
                "an inclusive count has a function or an event that is not there",
            ),
            (
                functions.iter().all(|&(name, object)| is_string(name) && is_string(object)),
                "a function has a string that is not there",
            ),
            (
                frames.iter().all(|frame| frame.function.index() < functions.len()),
                "a frame has a function that is not there",
            ),
            (
                frames.iter().flat_map(|frame| frame.line).all(|(file, _)| is_string(file)),
                "a frame has a file that is not there",
            ),
            (stacks.parent.len() == stacks.frame.len(), "the lists of stacks differ in length"),
            (
                parents.all(|(own, parent)| parent.is_none_or(|parent| parent.index() < own)),
                "a stack does not follow its parent",
            ),
            (
                stacks.frame.iter().all(|frame| frame.index() < frames.len()),
                "a stack has a frame that is not there",
            ),
            (
                lengths.all(|length| length == rows.stack.len()),
                "the lists of rows differ in length",
            ),
            (
                rows.thread.iter().all(|thread| thread.index() < self.threads.len()),
                "a row has a thread that is not there",
            ),
            (
                rows.stack.iter().all(|stack| stack.index() < stacks.frame.len()),
                "a row has a stack that is not there",
            ),
            (
                flaws.len() <= u64::BITS as usize
                    && flaws.iter().all(|flaw| flaw.event < events.len())
                    && rows.flaws.iter().all(|bits| bits.unbounded_shr(flaws.len() as u32) == 0),
                "the flaws do not suit the events and the rows",
            ),
            (
                events.iter().all(|event| event.status != Status::Missing),
                "an event with counts is said to be missing",
            ),
            (
                self.values.iter().all(|value| Measure::new(self, value).is_some()),
                "a value cannot be computed from the events",
            ),
        ];
        checks.into_iter().find_map(|(holds, fault)| (!holds).then_some(fault))
    }
}
