//! `-M` and `--definitions`, for every sub-command that counts.

use std::path::PathBuf;

use hwtally::Builder;

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Metrics {
    /// Metrics, groups (cache, tlb, branch, flops, traffic, topdown, stalls) or 'name = formula', with commas between
    #[arg(id = "metrics", short = 'M', long = "metrics", value_name = "METRICS")]
    pub lists: Vec<String>,
    /// Take metrics of your own from a TOML file, after those of HWTALLY_DEFINITIONS
    #[arg(long, value_name = "FILE")]
    pub definitions: Vec<PathBuf>,
}

impl Metrics {
    /// `builder`, with the files of definitions.
    pub fn define(&self, builder: Builder) -> Builder {
        self.definitions.iter().fold(builder, Builder::definitions)
    }
}
