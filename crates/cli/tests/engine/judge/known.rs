//! Every event, against the counts that `guests/known.txt` gives for single instructions.

use std::fs;

use libtest_mimic::Trial;

use super::guest::{self, Guest};
use super::{Counts, Verdict, WITH_MODELS, behaves_natively, require, stepper, trial};

pub const EVENTS: &[&str] = &[
    "instructions",
    "branches",
    "conditional-branches",
    "taken-branches",
    "not-taken-branches",
    "calls",
    "returns",
    "indirect-branches",
    "loads",
    "stores",
    "flops",
    "flops-single",
    "flops-double",
    "flops-scalar",
    "flops-vector",
    "vector-instructions",
    "multiplies",
    "divides",
    "syscalls",
];

pub const ROUNDS: u64 = 3;

pub fn trials() -> Vec<Trial> {
    let table = fs::read_to_string(guest::source("known.txt")).unwrap();
    let mut feature = "";
    let mut trials = across_the_kernel();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[') {
            feature = heading.trim_end_matches(']');
            continue;
        }
        let (code, tags) = line.split_once('|').expect("code | tags");
        let [feature, code, tags] = [feature, code.trim(), tags].map(str::to_owned);
        trials.push(trial(format!("known::{feature}::{code}"), move || {
            check(&feature, &code, &tags)
        }));
    }
    trials
}

/// The same kind of row, for what is too long for the table.
fn across_the_kernel() -> Vec<Trial> {
    let exit = "mov $60, %eax; xor %edi, %edi; syscall";
    let wait = "mov $61, %eax; mov $-1, %edi; xor %esi, %esi; syscall";
    let fork = |number, child: &str| {
        format!("mov ${number}, %eax; syscall; test %eax, %eax; jnz 1f; {child}; 1: {wait}")
    };
    let forked = "more=2 taken untaken syscall=3";

    let thread = format!(
        "mov %rsi, %rdx; mov %rsi, %r10; mov $0x310900, %edi; xor %esi, %esi; mov $56, %eax; syscall;
         test %eax, %eax; jnz 1f; {exit};
         1: mov %rdx, %rdi; mov %eax, %edx; xor %r10d, %r10d; mov $202, %eax; syscall"
    );
    // The new image has two arguments, and leaves at once.
    let exec = "mov 8(%rsp), %rdi; mov %rdi, (%rsi); mov %rdi, 8(%rsi); mov $59, %eax; syscall";
    let exec = format!("cmpq $2, (%rsp); jne 2f; {exit}; 2: {}", fork(57, exec));

    let handle = |signal, handler: &str, code: &str| {
        format!(
            "movq $1f, (%rsi); movq $0x04000004, 8(%rsi); movq $2f, 16(%rsi);
         mov ${signal}, %edi; xor %edx, %edx; mov $8, %r10d; mov $13, %eax; syscall; jmp 3f;
         1: {handler}; ret; 2: mov $15, %eax; syscall; 3: {code}"
        )
    };
    let handled = "store=3 jump return syscall=2";
    let kill = "mov $39, %eax; syscall; mov %eax, %edi; mov $10, %esi; mov $62, %eax; syscall";
    // These handlers move the saved RIP past the instruction.
    let load = "mov (%rsi), %rax; xor %eax, %eax; mov (%rax), %eax; mov %rax, 64(%rsi)";
    let divide = "xor %ecx, %ecx; imul %eax, %eax; div %ecx; imul %eax, %eax";
    let skip = "addq $2, 168(%rdx)";

    let rows = [
        ("fork", fork(57, exit), forked.to_owned()),
        ("vfork", fork(58, exit), forked.to_owned()),
        ("thread", thread, forked.to_owned()),
        ("exec", exec, format!("{forked} more=5 load=3 store=2 taken untaken syscall")),
        ("signal", handle(10, "nop", kill), format!("{handled} syscall=2")),
        ("faulting_load", handle(11, skip, load), format!("{handled} skipped load=2 store=2")),
        (
            "faulting_divide",
            handle(8, skip, divide),
            format!("{handled} skipped load store multiply=2"),
        ),
    ];
    let row = |(name, code, tags): (&str, String, String)| {
        trial(format!("known::{name}"), move || check("lm", &code, &tags))
    };
    rows.map(row).into()
}

/// A program that runs `code` [`ROUNDS`] times.
pub fn in_a_loop(code: &str) -> Guest {
    let program = format!(
        ".globl _start; _start: mov ${ROUNDS}, %r15d
         again: lea data(%rip), %rsi; lea 256(%rsi), %rdi
         {code}
         dec %r15d; jnz again
         mov $60, %eax; xor %edi, %edi; syscall
         .data; .balign 64; data: .skip 2048\n"
    );
    Guest::assemble(&program, "-static")
}

pub fn has(feature: &str) -> Verdict {
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap();
    let present = cpu.split_whitespace().any(|word| word == feature);
    require(present, &format!("this processor lacks {feature}"))
}

fn check(feature: &str, code: &str, tags: &str) -> Verdict {
    let guest = in_a_loop(code);
    has(feature)?;

    let mut expected: Counts = EVENTS.iter().map(|&event| (event, 0)).collect();
    let statements = code.split(';').filter(|statement| !statement.ends_with(':')).count();
    add(&mut expected, &format!("more={}", statements + 4), ROUNDS);
    add(&mut expected, tags, ROUNDS);
    add(&mut expected, &format!("more=4 taken={} untaken syscall", ROUNDS - 1), 1);

    for counted in [behaves_natively(&guest, 0), guest.counted(WITH_MODELS)] {
        let mut wrong = counted.counts(EVENTS);
        wrong.retain(|event, count| expected[event] != *count);
        assert!(wrong.is_empty(), "counted {wrong:?}, expected {expected:?}");
    }

    // The stepper is the measure of the other trials, and this is the measure of the stepper.
    if let Ok((_, steps)) = guest.stepped() {
        expected.retain(|event, _| stepper::EVENTS.contains(event));
        assert_eq!(steps.total, expected, "stepped (left) and expected (right)");
    }
    Ok(())
}

fn add(counts: &mut Counts, tags: &str, times: u64) {
    for tag in tags.split_whitespace() {
        let (tag, number) = tag.split_once('=').unwrap_or((tag, "1"));
        let events: &[&str] = match tag {
            "more" | "skipped" => &["instructions"],
            "taken" => &["branches", "conditional-branches", "taken-branches"],
            "untaken" => &["branches", "conditional-branches", "not-taken-branches"],
            "jump" => &["branches"],
            "call" => &["branches", "calls", "stores"],
            "return" => &["branches", "returns", "loads"],
            "indirect" => &["indirect-branches"],
            "load" => &["loads"],
            "store" => &["stores"],
            "ss" => &["flops", "flops-scalar", "flops-single"],
            "sd" => &["flops", "flops-scalar", "flops-double"],
            "ps" => &["flops", "flops-vector", "flops-single"],
            "pd" => &["flops", "flops-vector", "flops-double"],
            "x87" | "sh" => &["flops", "flops-scalar"],
            "ph" => &["flops", "flops-vector"],
            "vector" => &["vector-instructions"],
            "multiply" => &["multiplies"],
            "divide" => &["divides"],
            "syscall" => &["syscalls"],
            _ => panic!("unknown tag {tag}"),
        };
        let amount = times * number.parse::<u64>().unwrap();
        for event in events {
            let count = counts.get_mut(event).unwrap();
            *count = if tag == "skipped" { *count - amount } else { *count + amount };
        }
    }
}
