//! This process's place in an MPI or Slurm job, and the names that keep ranks' files apart.

use std::env;
use std::path::{Path, PathBuf};

/// The variables in which each launcher gives the rank, and the number of ranks.
const LAUNCHERS: [(&str, &[&str]); 6] = [
    ("OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"]),
    ("PMIX_RANK", &["SLURM_STEP_NUM_TASKS"]),
    // MPICH and Intel MPI.
    ("PMI_RANK", &["PMI_SIZE"]),
    ("MV2_COMM_WORLD_RANK", &["MV2_COMM_WORLD_SIZE"]),
    ("ALPS_APP_PE", &[]),
    (SLURM_RANK, &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"]),
];
const SLURM_RANK: &str = "SLURM_PROCID";

/// A process of a parallel job.
///
/// ```
/// use hwtally_report::rank::{Rank, file_of_rank};
/// use std::path::Path;
///
/// let mut file = Path::new("out.json").to_owned();
/// if let Some(rank) = Rank::this().filter(|rank| rank.has_peers) {
///     file = file_of_rank(&file, rank.number);
/// }
/// assert_eq!(file_of_rank("out.json".as_ref(), 3), Path::new("out.rank3.json"));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Rank {
    /// From 0.
    pub number: u32,
    /// False if the job is known to have no other rank.
    pub has_peers: bool,
}

impl Rank {
    /// That of the calling process, if a launcher started it.
    pub fn this() -> Option<Self> {
        let variable = |name: &str| env::var(name).ok()?.parse::<u32>().ok();
        // Slurm calls a batch script rank 0 of the whole job, although it runs once.
        let is_batch_script =
            env::var_os("SLURM_JOB_ID").is_some() && env::var_os("SLURM_STEP_ID").is_none();
        LAUNCHERS.into_iter().find_map(|(rank, sizes)| {
            let number = variable(rank)?;
            let is_alone = sizes.iter().find_map(|size| variable(size)) == Some(1)
                || rank == SLURM_RANK && is_batch_script;
            Some(Self { number, has_peers: number > 0 || !is_alone })
        })
    }
}

/// `out.json` as `out.rank3.json`.
pub fn file_of_rank(file: &Path, rank: u32) -> PathBuf {
    tagged(file, &format!("rank{rank}"))
}

/// `file` with `tag` before its extension.
pub fn tagged(file: &Path, tag: &str) -> PathBuf {
    let mut name = file.file_stem().unwrap_or_default().to_owned();
    for part in [tag.as_ref()].into_iter().chain(file.extension()) {
        name.extend([".".as_ref(), part]);
    }
    file.with_file_name(name)
}
