//! Operating systems with no `perf_event_open`: nothing can be sampled.

use std::sync::{Arc, Mutex};

use hwtally_report::Report;

use super::places::Places;
use crate::failure::Failure;
use crate::stat::switches::Switches;
use crate::stat::{Args, Counters};

pub enum Sampler {}
pub enum Sampling {}

pub fn is_possible(_: hwtally::Builder, _: &str) -> bool {
    false
}

pub fn open(_: &Args) -> Result<Sampler, Failure> {
    Err(Failure::usage("counts can be divided among functions only on Linux", "profile it there"))
}

impl Sampling {
    pub fn start(
        sampler: Sampler,
        _: &Args,
        _: Switches,
        _: &Arc<Mutex<Places>>,
    ) -> Result<Self, Failure> {
        match sampler {}
    }

    pub fn finish(
        self,
        _: &Mutex<Places>,
        _: &Counters,
        _: &mut Report,
    ) -> Result<Option<Report>, Failure> {
        match self {}
    }
}
