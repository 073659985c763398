//! Whether counts are divided among functions by the engine, or by sampling.

use clap::value_parser;
use hwtally::{SourceChoice, Target};

use super::Args;
use super::functions::samples;
use crate::failure::Failure;

/// The flags of `perf record` that say how often to sample.
#[derive(clap::Args, Clone, Copy, Default)]
#[group(id = "rate", multiple = false)]
pub struct Rate {
    /// Take HZ samples in each second that a thread runs [default: 997; 9973 for faults and switches; each hit of a tracepoint]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = value_parser!(u64).range(1..))]
    #[arg(help_heading = "Sampling")]
    pub freq: Option<u64>,
    /// Take a sample once in PERIOD events, or nanoseconds of a clock
    #[arg(short, long, value_name = "PERIOD", value_parser = value_parser!(u64).range(1..))]
    #[arg(help_heading = "Sampling")]
    pub count: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Engine,
    /// With the event that is sampled if the flags name none.
    Samples(&'static str),
}

const ON_PMU: &str = "cycles";
const WITHOUT_PMU: &str = "cpu-clock";

impl Method {
    /// The one for `args`, which want counts by function.
    pub fn of(args: &Args) -> Result<Self, Failure> {
        // Unless told otherwise, `stat` takes the engine for its events even where there is a PMU.
        let source = match args.source {
            Some(source) => source,
            None if args.profile.is_some() && args.cache.is_none() => {
                SourceChoice::from_environment()?
            }
            None => SourceChoice::Emulated,
        };
        let is_asked_for = args.rate.freq.or(args.rate.count).is_some();
        let is_attached = args.target() != Target::Children;
        if args.source == Some(SourceChoice::Emulated) && (is_asked_for || is_attached) {
            let message =
                "the counting engine takes no samples, and cannot enter a running process";
            return Err(Failure::usage(message, "drop --source emulated, or else -F, -c and -p"));
        }
        let must_sample = is_asked_for
            || is_attached
            || source == SourceChoice::Hardware
            || !hwtally_engine::PRESENT;
        let builder = args.builder().source(source);
        if !args.event.is_empty() || !args.metrics.lists.is_empty() {
            let counter = builder.target(Target::Children).launch(Default::default());
            let is_exact =
                !must_sample && counter.metrics(&args.metrics.lists).uses_engine(&args.event)?;
            return Ok(if is_exact { Self::Engine } else { Self::Samples(WITHOUT_PMU) });
        }
        if !must_sample && (source == SourceChoice::Emulated || !args.only.is_empty()) {
            return Ok(Self::Engine);
        }
        let has_pmu = args.source != Some(SourceChoice::Emulated)
            && !builder.clone().source(SourceChoice::Auto).chooses_engine()?
            && samples::is_possible(builder.source(SourceChoice::Hardware), ON_PMU);
        Ok(match (has_pmu, must_sample) {
            (true, _) => Self::Samples(ON_PMU),
            (false, true) => Self::Samples(WITHOUT_PMU),
            (false, false) => Self::Engine,
        })
    }
}
