//! LIKWID's spelling, `EVENT_MASK[:COUNTER[:OPTION]...]`.

use crate::Cpu;
use alloc::{format, string::String};

/// LIKWID's own names for everyday events.
const RENAMED: [(&str, &str); 10] = [
    ("INSTR_RETIRED_ANY", "INST_RETIRED.ANY"),
    ("CPU_CLK_UNHALTED_CORE", "CPU_CLK_UNHALTED.THREAD"),
    ("CPU_CLK_UNHALTED_REF", "CPU_CLK_UNHALTED.REF_TSC"),
    ("CPU_CLOCK_UNHALTED_THREAD_P", "CPU_CLK_UNHALTED.THREAD_P"),
    ("DTLB_LOAD_MISSES_CAUSES_A_WALK", "DTLB_LOAD_MISSES.MISS_CAUSES_A_WALK"),
    ("DTLB_STORE_MISSES_CAUSES_A_WALK", "DTLB_STORE_MISSES.MISS_CAUSES_A_WALK"),
    ("ITLB_MISSES_CAUSES_A_WALK", "ITLB_MISSES.MISS_CAUSES_A_WALK"),
    ("CPU_CLOCKS_UNHALTED", "CYCLES_NOT_IN_HALT"),
    ("RETIRED_BRANCH_INSTR", "RETIRED_BRANCH_INSTRUCTIONS"),
    ("RETIRED_MISP_BRANCH_INSTR", "RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED"),
];

const OPTIONS: [(&str, &str); 6] = [
    ("EDGEDETECT", "edge"),
    ("INVERT", "inv"),
    ("THRESHOLD", "cmask"),
    ("ANYTHREAD", "any"),
    ("IN_TRANSACTION", "intx"),
    ("IN_TRANSACTION_ABORTED", "intxcp"),
];

/// The catalogue's name for one of LIKWID's, where an underscore stands for the dot.
pub(super) fn name(cpu: Cpu, theirs: &str) -> Option<String> {
    let renamed = RENAMED.iter().filter(|(name, _)| name.eq_ignore_ascii_case(theirs));
    let dotted = theirs
        .rmatch_indices('_')
        .map(|(at, _)| format!("{}.{}", &theirs[..at], &theirs[at + 1..]));
    let mut names = renamed.map(|(_, ours)| String::from(*ours)).chain(dotted);
    names.find(|name| cpu.0.catalog.find(name.as_bytes()).is_some())
}

/// The catalogue's spelling of `text`, if that is in LIKWID's.
///
/// The counter is left to the plan. Naming one brings LIKWID's default, which is user mode alone.
pub(super) fn respell(cpu: Cpu, text: &str) -> Option<String> {
    let mut words = text.split(':').peekable();
    let head = words.next()?;
    let has_counter = words.next_if(|word| is_counter(word)).is_some();
    let mut ours = match cpu.0.catalog.find(head.as_bytes()) {
        Some(_) => has_counter.then(|| head.into())?,
        None => name(cpu, head)?,
    };
    let mut is_user_only = has_counter;
    for word in words {
        let (key, value) = word.split_at(word.find('=').unwrap_or(word.len()));
        if has_counter && key.eq_ignore_ascii_case("KERNEL") {
            is_user_only = false;
            continue;
        }
        is_user_only &= !matches!(key, "u" | "k");
        let option = OPTIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
        ours = format!("{ours}:{}{value}", option.map_or(key, |(_, ours)| ours));
    }
    Some(if is_user_only { ours + ":u" } else { ours })
}

fn is_counter(word: &str) -> bool {
    let kind = word.trim_end_matches(|c: char| c.is_ascii_digit());
    kind.len() < word.len() && ["PMC", "FIXC"].iter().any(|known| known.eq_ignore_ascii_case(kind))
}
