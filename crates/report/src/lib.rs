//! hwtally's results: values that say how they were obtained, and the files they are saved in.
//!
//! Load what `hwtally stat --format json -o FILE` or a program's regions have saved, add it up, and
//! save the sum:
//!
//! ```
//! use hwtally_report::{Merger, Number, Report, Status};
//!
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! # for (name, count) in [("out.rank0.json", 100), ("out.rank1.json", 300)] {
//! #     let value = format!(r#"{{"name": "instructions", "value": {count}, "status": "exact"}}"#);
//! #     std::fs::write(folder.join(name), format!(r#"{{"format": 1, "events": [{value}]}}"#))?;
//! # }
//! let mut merger = Merger::default();
//! for name in ["out.rank0.json", "out.rank1.json"] {
//!     merger.add(Report::load(folder.join(name))?, name);
//! }
//! let sum = merger.finish();
//!
//! let instructions = sum.get("instructions").expect("the ranks counted it");
//! assert_eq!((instructions.value, instructions.status), (Some(Number::Count(400)), Status::Exact));
//! assert_eq!(instructions.greatest_in.as_deref(), Some("out.rank1.json"));
//! sum.save(folder.join("sum.json"))?;
//! # assert_eq!(Report::load(folder.join("sum.json"))?.events, sum.events);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | read a number and its pedigree | [`Record`] in a [`Report`], [`Value`] in a [`Tally`] |
//! | open a file | [`Report::load`], or [`Saved`] if it may be a heat map |
//! | open or save the reports of many benchmarks | [`Suite`] |
//! | add up processes, or average runs | [`Merger`], [`combine`] |
//! | find the functions and call paths that cost most | [`profile`] |
//! | print | [`table`] for values, [`tree`] for regions |
//!
//! Nothing here counts; the crate `hwtally` does, and gives its results in these types. Without the
//! default features there are only values and their table, and serde is not compiled.

#[cfg(feature = "saved")]
pub mod combine;
#[cfg(feature = "saved")]
pub mod environment;
#[cfg(feature = "saved")]
mod error;
#[cfg(feature = "saved")]
mod features;
#[cfg(feature = "saved")]
mod format;
#[cfg(feature = "saved")]
mod hash;
#[cfg(feature = "saved")]
mod load;
#[cfg(feature = "heat-map")]
mod map;
mod matching;
#[cfg(feature = "saved")]
mod os;
#[cfg(feature = "saved")]
pub mod profile;
#[cfg(feature = "saved")]
pub mod rank;
#[cfg(feature = "saved")]
mod suite;
pub mod table;
pub mod text;
#[cfg(feature = "saved")]
pub mod tree;
mod value;
#[cfg(feature = "saved")]
pub mod whole_file;

#[cfg(feature = "heat-map")]
pub use map::{SavedLayer, SavedMap};
pub use matching::Matcher;
pub use value::{
    Cause, Caveat, Number, Reason, Record, Sampling, Scope, Source, Spread, Status, Tally, Value,
    evaluate, modifiers, ratios, reason, sample_variance,
};
#[cfg(feature = "saved")]
pub use {
    combine::merge::Merger,
    error::LoadError,
    features::cpu_features,
    format::{FORMAT, Interval, Process, Region, Report, Thread},
    load::Saved,
    profile::Profile,
    profile::{Function, Line},
    suite::{Suite, benchmark_key},
};
