//! Makes one result of many.

mod merge;
mod paths;
mod sum;

pub use merge::Merger;
pub use paths::{Paths, ROOT};
pub use sum::RegionSums;
