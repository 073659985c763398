//! Code that is translated once and run by many: by threads that share a cache, by forked children,
//! and by later runs of a program.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use libtest_mimic::Trial;

use super::cases::too_long_to_step;
use super::guest::Guest;
use super::{Verdict, behaves_natively, equals_steps, judge, trial};

/// Cases that are run once more, on a thread that shares its cache.
const LATE: &[(&str, &[&str])] = &[
    ("signals", &["timer_lands_anywhere", "timer_lands_around_system_calls", "alternate_stack"]),
    ("deferral", &["timer"]),
    ("faults", &["load", "jump_to_data", "rep_is_resumed"]),
    ("code", &["rewritten_in_place", "rewritten_by_another_thread", "targets_that_share_an_index"]),
    ("processes", &["many_short_threads", "tree_of_forks", "vforked", "exec"]),
    ("state", &["gs_base", "flags", "red_zone"]),
    ("reuse", &["a_new_thread_inherits_the_segment"]),
];

pub fn trials() -> Vec<Trial> {
    let late = LATE.iter().flat_map(|&(file, cases)| cases.iter().map(move |case| (file, case)));
    let late = late.map(|(file, case)| {
        trial(format!("reuse::shared::{case}"), move || {
            let guest = Guest::case(file, &format!("+{case}"));
            let (counted, (outcome, steps)) = (behaves_natively(&guest, 0), guest.stepped()?);
            equals_steps(&counted, &outcome, &steps);
            Ok(())
        })
    });
    let others = [
        trial("reuse::shared::full", || too_long_to_step("code", "+more_code_than_a_cache_holds")),
        trial("reuse::a_program_moves_between_runs", || judge(&runs_often("-static-pie"), 0)),
        trial("reuse::a_program_stays_between_runs", || judge(&runs_often("-static"), 0)),
        trial("reuse::a_large_program_moves_between_runs", large_program),
        trial("reuse::a_program_is_rewritten_between_runs", rewritten_between_runs),
    ];
    late.chain(others).collect()
}

/// Uses its own addresses in every way that a copy depends on, also after a fault, and exits with
/// 0 if all are right.
const PROGRAM: &str = "
    .globl _start
    _start: lea handler(%rip), %rax; push $0; push %rax; push $0x04000004; push %rax
        mov $13, %eax; mov $11, %edi; mov %rsp, %rsi; xor %edx, %edx; mov $8, %r10d; syscall
    1:  lea 1b(%rip), %rax; cmp %rax, %rcx; jne wrong
        lea function(%rip), %rax; mov %rax, pointer(%rip); call *pointer(%rip)
    2:  lea 2b(%rip), %rax; cmp %rax, %rcx; jne wrong
        addl $5, word(%rip); cmpl $12, word(%rip); jne wrong
    fault: mov 0, %eax
    wrong: mov $231, %eax; mov $99, %edi; syscall
    function: mov (%rsp), %rcx; ret
    handler: lea fault(%rip), %rax; cmp %rax, 168(%rdx); jne wrong
        mov $231, %eax; mov $0, %edi
        syscall; .ascii \"end of code\"
    .data; pointer: .quad 0; word: .long 7
";

fn runs_often(flags: &str) -> Guest {
    Guest::assemble(PROGRAM, flags).started_by("reuse", "runs_five_times")
}

/// Its lists outgrow their first place, and its later calls prefetch from the jump table.
fn large_program() -> Verdict {
    const CALLS: u64 = 12_000;
    let instructions = |calls: u64| {
        let start = format!("_start: .rept {calls}; call function; .endr;");
        let guest = Guest::assemble(&PROGRAM.replace("_start:", &start), "-static-pie");
        behaves_natively(&guest.started_by("reuse", "runs_five_times"), 0).count("instructions")
    };
    assert_eq!(instructions(CALLS) - instructions(0), 5 * 3 * CALLS);
    Ok(())
}

/// Nothing but its bytes tells the new program from the old.
fn rewritten_between_runs() -> Verdict {
    let guest = Guest::assemble(PROGRAM, "-static-pie");
    let path = guest.path("program");
    let bytes = fs::read(&path).unwrap();
    let end = bytes.windows(11).position(|bytes| bytes == b"end of code").unwrap();
    let guest = guest.arg((end - 6).to_string()).started_by("reuse", "rewrites_between_runs");
    let native = guest.native();
    assert_eq!((native.status, native.output.matches("0700").count()), (0, 3), "{native:?}");
    File::options().write(true).open(&path).unwrap().write_all_at(&bytes, 0).unwrap();
    let counted = guest.counted(&[]);
    counted.outcome.assert_same_as(&native);
    assert!(counted.count("instructions") > 0);
    Ok(())
}
