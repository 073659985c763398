//! The estimate of cycles, against what the parameters of its core come to.

use libtest_mimic::Trial;

use super::guest::Guest;
use super::models::{ROUNDS, jumps, modelled, program, walk};
use super::{Verdict, trial};

const PARTS: [&str; 5] = [
    "estimated-execution-cycles",
    "estimated-chain-cycles",
    "estimated-speculation-cycles",
    "estimated-fetch-cycles",
    "estimated-memory-cycles",
];
const EXECUTION: usize = 0;
const CHAINS: usize = 1;
const SPECULATION: usize = 2;
const FETCH: usize = 3;
const MEMORY: usize = 4;
const TURNS: u64 = 20_000;
/// A number in EAX that no predictor can learn.
const RANDOM: &str =
    "imul $1103515245, %r8d, %r8d; add $12345, %r8d; mov %r8d, %eax; shr $24, %eax";

pub fn trials() -> Vec<Trial> {
    let cases = [
        ("throughput", throughput as fn() -> Verdict),
        ("chains", chains),
        ("mispredictions", mispredictions),
        ("misses_overlap_unless_they_depend", misses_overlap_unless_they_depend),
        ("prefetching", prefetching),
        ("large_code", large_code),
        ("a_long_run_costs_what_its_parts_do", a_long_run_costs_what_its_parts_do),
    ];
    cases.into_iter().map(|(name, run)| trial(format!("estimate::{name}"), run)).collect()
}

/// The cycles for each of so many `turns` in a round, and the part that has the most of them.
fn cycles(guest: &Guest, turns: u64) -> (f64, usize) {
    let counted = guest.counted(&["-e", &format!("estimated-cycles,{}", PARTS.join(","))]);
    assert_eq!(counted.outcome.status, 0);
    let parts = PARTS.map(|name| modelled(&counted, name));
    assert_eq!(parts.iter().sum::<u64>(), modelled(&counted, "estimated-cycles"));
    let largest = (0..parts.len()).max_by_key(|&part| parts[part]).unwrap();
    (parts.iter().sum::<u64>() as f64 / (ROUNDS * turns) as f64, largest)
}

#[track_caller]
fn assert_costs(what: &str, (cycles, part): (f64, usize), expected: (f64, usize)) {
    let is_near = (cycles / expected.0 - 1.0).abs() < 0.03;
    assert!(is_near && part == expected.1, "{what}: {cycles} cycles, most of {}", PARTS[part]);
}

/// The loop itself adds two instructions to issue.
fn assert_loops(cases: &[(&str, f64)], part: usize) -> Verdict {
    for &(body, expected) in cases {
        assert_costs(body, cycles(&walk(body, TURNS, 0), TURNS), (expected, part));
    }
    Ok(())
}

fn throughput() -> Verdict {
    let cases = [
        (".rept 14; lea 1(%r8), %eax; .endr", 4.0),
        (".rept 6; imul $3, %r8d, %eax; .endr", 6.0),
        (".rept 12; mov %eax, (%rbx); .endr", 6.0),
        ("mov $7, %r8d; mov $100, %eax; xor %edx, %edx; div %r8d", 17.0),
        ("lock incl (%rbx)", 21.0),
        ("mov %ecx, %edx; mov %rbx, %rdi; mov $16384, %ecx; rep stosb; mov %edx, %ecx", 525.75),
    ];
    assert_loops(&cases, EXECUTION)
}

fn chains() -> Verdict {
    let cases = [
        (".rept 4; imul %eax, %eax; .endr", 12.0),
        // Two chains take as long as one.
        (".rept 4; addsd %xmm0, %xmm1; mulsd %xmm0, %xmm2; .endr", 12.0),
        ("sqrtsd %xmm0, %xmm0", 21.0),
        (".rept 3; mov (%rbx,%rsi), %rsi; .endr", 12.0),
        // Through several blocks, through a call that saves the register, and through memory.
        (".rept 2; imul %eax, %eax; imul %eax, %eax; test %ecx, %ecx; jz 2f; .endr; 2:", 12.0),
        (
            "call 3f; .rept 6; mov (%rbx,%rbp), %rbp; .endr; jmp 2f; 3: push %rbp; xor %ebp, %ebp; pop %rbp; ret; 2:",
            24.0,
        ),
        ("imul $3, (%rbx), %eax; mov %eax, (%rbx)", 8.0),
    ];
    assert_loops(&cases, CHAINS)
}

fn mispredictions() -> Verdict {
    let run = |body: &str| cycles(&walk(body, TURNS, 0), TURNS);
    let jumps_if = |bit| run(&format!("{RANDOM}; test ${bit}, %eax; jz 2f; nop; 2:"));
    let (steady, random) = (jumps_if(256), jumps_if(1));
    // Every other turn loses the penalty, and the time that its condition takes.
    assert!((9.5..15.0).contains(&(random.0 - steady.0)), "{steady:?} and {random:?}");
    assert_eq!(random.1, SPECULATION);
    // The end of a loop of 40 turns is too far back for gshare.
    let inner = "mov $40, %edx; 2: dec %edx; jnz 2b";
    assert_costs(inner, run(inner), (39.0 * 1.5 + 0.5 + 1.5, EXECUTION));
    Ok(())
}

/// Each load is of a line in memory, and of a page that the TLB has not.
fn misses_overlap_unless_they_depend() -> Verdict {
    let scattered = "imul $1103515245, %r8d, %r8d; add $12345, %r8d; mov %r8d, %eax; shr $6, %eax; and $-64, %eax";
    let run = |load: &str| cycles(&walk(&format!("{scattered}; {load}"), 4000, 0), 4000);
    let (free, chained) = (run("mov (%rbx,%rax), %edx"), run("add (%rbx,%rax), %r8d"));
    assert!((38.0..46.0).contains(&free.0) && free.1 == MEMORY, "{free:?}");
    assert!((330.0..360.0).contains(&chained.0) && chained.1 == MEMORY, "{chained:?}");
    // The load that the chain goes through finds its line on the way.
    let second = run("mov (%rbx,%rax), %edx; add 8(%rbx,%rax), %r8d");
    assert_costs("a second load of the line", second, chained);
    Ok(())
}

/// Each address depends on the load before it, so only a prefetcher can hide the wait.
fn prefetching() -> Verdict {
    let run = |stride: u64, places| cycles(&walk("add (%rbx), %rbx", places, stride), places);
    assert_costs("a stream", run(64, 1 << 20), (16.2, MEMORY));
    assert_costs("a stride", run(512, 1 << 17), (33.3, MEMORY));
    assert_costs("a long stride", run(4096, 1 << 14), (346.0, MEMORY));
    Ok(())
}

/// Each jump is to a line that only the second level has.
fn large_code() -> Verdict {
    let (cycles, part) = cycles(&jumps(2047, 64), 2048);
    // The first round fetches them from memory.
    assert_costs("large code", (cycles, part), (1.5 + (200.0 + 4.0 * 12.0) / 5.0, FETCH));
    Ok(())
}

/// Most of a long run is not simulated, but priced by the windows that are.
fn a_long_run_costs_what_its_parts_do() -> Verdict {
    let body = format!(
        "{RANDOM}; test $3, %al; jz 2f; imul %r9d, %r9d; imul %r9d, %r9d; 2: mov %r8d, %edx; shr $14, %edx; add (%rbx,%rdx), %r9d"
    );
    let run = |turns| {
        cycles(&program(&format!("mov ${turns}, %ecx; 1: {body}; dec %ecx; jnz 1b")), turns)
    };
    let [first, short, long] =
        [50_000, 100_000, 2_000_000].map(|turns| run(turns).0 * turns as f64);
    // The difference leaves out the cold start.
    let (simulated, priced) = ((short - first) / 50_000.0, (long - short) / 1_900_000.0);
    assert!((priced / simulated - 1.0).abs() < 0.01, "{simulated} and {priced}");
    Ok(())
}
