//! hwtally's results: values that say how they were obtained, and the files they are saved in.

#[cfg(feature = "saved")]
pub mod combine;
#[cfg(feature = "saved")]
mod error;
#[cfg(feature = "saved")]
mod features;
#[cfg(feature = "saved")]
mod format;
#[cfg(feature = "saved")]
mod load;
mod matching;
#[cfg(feature = "saved")]
mod os;
#[cfg(feature = "saved")]
pub mod rank;
pub mod table;
pub mod text;
#[cfg(feature = "saved")]
pub mod tree;
mod value;
#[cfg(feature = "saved")]
pub mod whole_file;

pub use matching::Matcher;
pub use value::{
    Cause, Caveat, Number, Reason, Record, Scope, Source, Spread, Status, Tally, Value, evaluate,
    modifiers, ratios, reason, sample_variance,
};
#[cfg(feature = "saved")]
pub use {
    combine::merge::Merger,
    error::LoadError,
    features::cpu_features,
    format::{FORMAT, Function, Interval, Line, Process, Region, Report, Thread},
    load::Saved,
};
