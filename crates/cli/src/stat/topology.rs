//! `-A` and `--per-core` and the like: the sets of CPUs that are each counted on their own.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use hwtally::machine::parse_cpu_list;

use crate::cpu_list::CpuList;
use crate::failure::Failure;

#[derive(clap::Args, Default)]
#[group(id = "aggregation", multiple = false, conflicts_with_all = ["pid", "tid", "per_thread"])]
#[command(next_help_heading = "With -a or -C")]
pub struct Aggregation {
    /// Give the counts of each CPU
    #[arg(short = 'A', long)]
    no_aggr: bool,
    /// Give the counts of each core
    #[arg(long)]
    per_core: bool,
    /// Give the counts of each cluster of cores
    #[arg(long)]
    per_cluster: bool,
    /// Give the counts of each cache of the last level, or of another such as L2
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, value_parser = cache_level)]
    per_cache: Option<Option<u32>>,
    /// Give the counts of each die
    #[arg(long)]
    per_die: bool,
    /// Give the counts of each socket
    #[arg(long)]
    per_socket: bool,
    /// Give the counts of each NUMA node
    #[arg(long)]
    per_node: bool,
}

fn cache_level(text: &str) -> Result<u32, &'static str> {
    text.strip_prefix(['l', 'L']).and_then(|level| level.parse().ok()).ok_or("write L1, L2 or L3")
}

/// Some CPUs, under perf's name for them.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuSet {
    pub name: String,
    pub cpus: Vec<u32>,
}

/// What each set is: its key in perf's JSON, and the parts of its name.
#[derive(Clone, Copy)]
pub struct Level {
    pub key: &'static str,
    parts: &'static [&'static str],
    /// The level of the caches, unless it is the last.
    cache: Option<u32>,
}

impl Aggregation {
    pub fn level(&self) -> Option<Level> {
        let levels: [(_, _, &[_]); 7] = [
            (self.no_aggr, "cpu", &["CPU"]),
            (self.per_core, Level::CORE.key, Level::CORE.parts),
            (self.per_cache.is_some(), "cache", &["S", "D", "L", "ID"]),
            (self.per_cluster, "cluster", &["S", "D", "CLS"]),
            (self.per_die, "die", &["S", "D"]),
            (self.per_socket, "socket", &["S"]),
            (self.per_node, "node", &["N"]),
        ];
        levels.into_iter().find(|level| level.0).map(|(_, key, parts)| Level {
            key,
            parts,
            cache: self.per_cache.flatten(),
        })
    }
}

impl Level {
    pub const CORE: Self = Self { key: "core", parts: &["S", "D", "C"], cache: None };

    /// The sets of the `chosen` CPUs, or of all that are online. `root` is their folder in sysfs.
    pub fn sets(self, root: &Path, chosen: Option<&CpuList>) -> Result<Vec<CpuSet>, Failure> {
        let online = || parse_cpu_list(&fs::read_to_string(root.join("online")).ok()?);
        let cpus = chosen.map(|list| list.0.clone()).or_else(online).filter(|all| !all.is_empty());
        let mut cpus =
            cpus.ok_or_else(|| Failure::usage("no CPU is listed", "name some with -C"))?;
        cpus.sort_unstable();
        cpus.dedup();
        let mut sets = BTreeMap::<Vec<u32>, Vec<u32>>::new();
        for cpu in cpus {
            let ids: Option<_> =
                self.parts.iter().map(|part| id(root, cpu, part, self.cache)).collect();
            let unknown = format!("the system does not tell the {} of CPU {cpu}", self.key);
            let ids =
                ids.ok_or_else(|| Failure::usage(unknown, "name CPUs that are online, or use -A"))?;
            sets.entry(ids).or_default().push(cpu);
        }
        let set = |(ids, cpus): (Vec<u32>, _)| {
            let parts = self.parts.iter().zip(ids).map(|(part, id)| format!("{part}{id}"));
            CpuSet { name: parts.collect::<Vec<_>>().join("-"), cpus }
        };
        Ok(sets.into_iter().map(set).collect())
    }
}

/// A machine with no dies, clusters or nodes has one of each.
fn id(root: &Path, cpu: u32, part: &str, cache_level: Option<u32>) -> Option<u32> {
    let folder = root.join(format!("cpu{cpu}"));
    let read = |file| {
        let text = fs::read_to_string(folder.join("topology").join(file)).ok()?;
        // -1 stands for none.
        Some(text.trim().parse().unwrap_or(0))
    };
    match part {
        "S" => read("physical_package_id"),
        "C" => read("core_id"),
        "D" => read("die_id").or(Some(0)),
        "CLS" => read("cluster_id").or(Some(0)),
        "L" => Some(cache(&folder, cache_level)?.0),
        "ID" => Some(cache(&folder, cache_level)?.1),
        "N" => {
            let node = |entry: fs::DirEntry| {
                entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()
            };
            fs::read_dir(&folder).ok()?.flatten().find_map(node).or(Some(0))
        }
        _ => Some(cpu),
    }
}

/// The level and the number of one of a CPU's caches. One with no number has that of its first CPU.
fn cache(cpu: &Path, level: Option<u32>) -> Option<(u32, u32)> {
    let describe = |entry: fs::DirEntry| {
        let first = |file| {
            parse_cpu_list(&fs::read_to_string(entry.path().join(file)).ok()?)?.first().copied()
        };
        Some((first("level")?, first("id").or_else(|| first("shared_cpu_list"))?))
    };
    let all = fs::read_dir(cpu.join("cache")).ok()?.flatten().filter_map(describe);
    all.filter(|own| level.is_none_or(|level| own.0 == level)).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn siblings_share_a_core_and_like_cores_of_two_sockets_do_not() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("online"), "0-3\n").unwrap();
        for cpu in 0..4 {
            let folder = root.path().join(format!("cpu{cpu}/topology"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("physical_package_id"), (cpu % 2).to_string()).unwrap();
            fs::write(folder.join("core_id"), "7\n").unwrap();
            for (level, file, text) in [
                ("2", "id", cpu.to_string()),
                ("3", "shared_cpu_list", format!("{},{}", cpu % 2, cpu % 2 + 2)),
            ] {
                let cache = root.path().join(format!("cpu{cpu}/cache/index{level}"));
                fs::create_dir_all(&cache).unwrap();
                fs::write(cache.join("level"), level).unwrap();
                fs::write(cache.join(file), text).unwrap();
            }
        }
        let level = Aggregation { per_core: true, ..Aggregation::default() }.level().unwrap();
        let set = |name: &str, cpus: [u32; 2]| CpuSet { name: name.into(), cpus: cpus.into() };
        let expected = [set("S0-D0-C7", [0, 2]), set("S1-D0-C7", [1, 3])];
        assert_eq!(level.sets(root.path(), None).unwrap(), expected);

        let caches = |level| {
            let flags = Aggregation { per_cache: Some(level), ..Aggregation::default() };
            flags.level().unwrap().sets(root.path(), None)
        };
        assert_eq!(
            caches(None).unwrap(),
            [set("S0-D0-L3-ID0", [0, 2]), set("S1-D0-L3-ID1", [1, 3])]
        );
        assert_eq!(caches(Some(2)).unwrap()[1].name, "S0-D0-L2-ID2");
        assert!(caches(Some(4)).is_err());
    }
}
