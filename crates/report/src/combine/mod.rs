//! Makes one report of many.
//!
//! | The reports are of | Use | Each value is |
//! |---|---|---|
//! | processes that ran side by side | [`Merger`](crate::Merger) | the sum, with its spread across them |
//! | runs of the same work | [`mean()`] | the mean, with its standard deviation |
//! | passes that each counted some of the events | [`join_passes`] | that of the pass which counted it |

mod iterations;
mod mean;
pub(crate) mod merge;
mod passes;
mod paths;
mod sum;

pub use iterations::per_iteration;
pub use mean::{mean, mean_value};
pub use passes::join_passes;
pub use paths::{Paths, ROOT};
pub use sum::RegionSums;
