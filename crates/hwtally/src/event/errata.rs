//! The vendors' errata, for events that were not asked for by a name in the catalogue.

use super::Encoding;
use crate::machine::Core;
use crate::sys::abi::*;

const BRANCHES: &str = "BR_INST_RETIRED.ALL_BRANCHES ex_ret_brn";
const BRANCH_MISSES: &str = "BR_MISP_RETIRED.ALL_BRANCHES ex_ret_brn_misp";
const LOADS: &str = "MEM_UOPS_RETIRED.ALL_LOADS";
const STORES: &str = "MEM_UOPS_RETIRED.ALL_STORES";
/// In the `config` of a cache's event, which is otherwise for its reads.
const WRITES: u32 = PERF_COUNT_HW_CACHE_OP_WRITE << 8;
const MISSES: u32 = PERF_COUNT_HW_CACHE_RESULT_MISS << 16;

/// The generic events that have errata somewhere, with the events that Linux takes for them there.
const GENERIC: [(u32, u32, &str); 12] = [
    (PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, "INST_RETIRED.ANY ex_ret_instr"),
    (PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, "LONGEST_LAT_CACHE.REFERENCE"),
    (PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, "LONGEST_LAT_CACHE.MISS"),
    (PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, BRANCHES),
    (PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, BRANCH_MISSES),
    (PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, "STALL_FRONTEND"),
    (PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_L1D, LOADS),
    (PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_L1D | WRITES, STORES),
    (PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_DTLB, LOADS),
    (PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_DTLB | WRITES, STORES),
    (PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_BPU, BRANCHES),
    (PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_BPU | MISSES, BRANCH_MISSES),
];

/// Whether a generic or raw event is, on its core type, one that has errata.
pub(super) fn affect(encoding: &Encoding, cores: &[Core]) -> bool {
    let Some(pmu) = encoding.core().filter(|_| encoding.native.is_none()) else { return false };
    let Some(core) = cores.iter().find(|core| core.label() == pmu.name) else { return false };
    let has_errata = |text: &str| core.cpu.encode(text).is_ok_and(|event| event.has_errata());
    if encoding.kind == pmu.kind {
        return has_errata(&format!("r{:x}", encoding.config[0]));
    }
    // On a hybrid, the upper half of `config` picks the core type.
    let key = (encoding.kind, encoding.config[0] as u32);
    let rows = GENERIC.iter().filter(|(kind, config, _)| (*kind, *config) == key);
    let mut names = rows.flat_map(|(.., names)| names.split(' '));
    names.any(|name| core.cpu.recognises(name) && has_errata(name))
}
