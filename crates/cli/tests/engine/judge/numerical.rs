//! The events of numerical work: bytes, and the kinds of floating-point instruction.

use std::collections::BTreeMap;
use std::process::Command;

use libtest_mimic::Trial;

use super::guest::{self, Guest};
use super::known::{ROUNDS, has, in_a_loop};
use super::{Verdict, WITH_MODELS, WITH_STACKS, require, trial};

const EVENTS: [&str; 6] =
    ["bytes-loaded", "bytes-stored", "PAPI_FP_INS", "PAPI_VEC_SP", "PAPI_VEC_DP", "PAPI_FMA_INS"];

/// The flag in /proc/cpuinfo that it needs, the code, and its count of each event. RSI and RDI point
/// to zeros.
const KNOWN: &[(&str, &str, [u64; 6])] = &[
    (
        "lm",
        "movzbl (%rsi), %eax; mov (%rsi), %ax; add (%rsi), %eax; cmp %rax, (%rsi)",
        [15, 0, 0, 0, 0, 0],
    ),
    (
        "lm",
        "sete (%rdi); movw $1, (%rdi); mov %eax, (%rdi); mov %rax, data(%rip)",
        [0, 15, 0, 0, 0, 0],
    ),
    ("lm", "incb (%rsi); xchg %eax, (%rsi); lock cmpxchg %rcx, (%rsi)", [13, 13, 0, 0, 0, 0]),
    ("lm", "lea 8(%rsi), %rax; nopw (%rsi); prefetcht0 (%rsi); clflush (%rsi)", [0; 6]),
    ("lm", "push %rax; push (%rsi); pop (%rdi); pop %rax; pushw $1; pop %ax", [26, 26, 0, 0, 0, 0]),
    ("lm", "call 1f; jmp 2f; 1: push %rbp; mov %rsp, %rbp; leave; ret; 2:", [16, 16, 0, 0, 0, 0]),
    (
        "lm",
        "mov $100, %ecx; rep movsb; movsb; movsq; mov $10, %ecx; rep movsq",
        [189, 189, 0, 0, 0, 0],
    ),
    ("lm", "mov $300, %ecx; rep stosl; xor %ecx, %ecx; rep stosq", [0, 1200, 0, 0, 0, 0]),
    ("lm", "mov $9, %ecx; repe cmpsw; mov $9, %ecx; repne cmpsw", [40, 0, 0, 0, 0, 0]),
    ("lm", "fxsave (%rdi); fxrstor (%rdi)", [512, 512, 0, 0, 0, 0]),
    ("lm", ".rept 200; fxsave (%rdi); .endr", [0, 102_400, 0, 0, 0, 0]),
    (
        "xsavec",
        "mov $3, %eax; xor %edx, %edx; xsavec (%rdi); xrstor (%rdi)",
        [576, 576, 0, 0, 0, 0],
    ),
    ("fpu", "flds (%rsi); faddl (%rsi); fabs; fstpt (%rdi)", [12, 10, 1, 0, 0, 0]),
    ("sse2", "addss (%rsi), %xmm0; mulsd (%rsi), %xmm0; ucomisd %xmm1, %xmm0", [12, 0, 2, 0, 0, 0]),
    ("sse2", "addps (%rsi), %xmm0; sqrtps %xmm1, %xmm0; divpd %xmm1, %xmm0", [16, 0, 3, 2, 1, 0]),
    (
        "sse2",
        "movaps %xmm0, (%rdi); movq %xmm0, (%rdi); paddd (%rsi), %xmm0; xorps %xmm1, %xmm0",
        [16, 24, 0, 0, 0, 0],
    ),
    (
        "avx",
        ".rept 90; vmovups (%rsi), %ymm0; .endr; vbroadcastss (%rsi), %ymm0",
        [2884, 0, 0, 0, 0, 0],
    ),
    ("avx", "vmaskmovps %ymm0, %ymm1, (%rdi); vmulpd (%rsi), %ymm1, %ymm0", [32, 32, 1, 0, 1, 0]),
    (
        "fma",
        "vfmadd231ps %ymm1, %ymm2, %ymm0; vfnmsub132pd (%rsi), %xmm2, %xmm0",
        [16, 0, 2, 1, 1, 2],
    ),
    ("fma", "vfmadd213sd %xmm1, %xmm2, %xmm0; vdpps $1, %xmm1, %xmm2, %xmm0", [0, 0, 2, 1, 0, 1]),
    (
        "avx2",
        "vgatherdps %ymm2, (%rsi,%ymm1,4), %ymm0; vpgatherqd %xmm2, (%rsi,%xmm1,4), %xmm0",
        [40, 0, 0, 0, 0, 0],
    ),
];

pub fn trials() -> Vec<Trial> {
    let known = KNOWN.iter().map(|&(feature, code, counts)| {
        trial(format!("numerical::{code}"), move || known(feature, code, counts))
    });
    let compiled = [("sse2", "-O3"), ("fma", "-O3 -mavx2 -mfma")].map(|(feature, flags)| {
        trial(format!("numerical::compiled::{feature}"), move || compiled(feature, flags))
    });
    known.chain(compiled).collect()
}

#[track_caller]
fn assert_counts(guest: &Guest, expected: [u64; 6]) {
    for instruments in [&[], WITH_MODELS, WITH_STACKS] {
        let counted = guest.counted(&[&["-e", &EVENTS.join(",")], instruments].concat());
        assert_eq!(EVENTS.map(|event| counted.count(event)), expected, "{instruments:?}");
    }
}

fn known(feature: &str, code: &str, counts: [u64; 6]) -> Verdict {
    let guest = in_a_loop(code);
    has(feature)?;
    assert_counts(&guest, counts.map(|count| ROUNDS * count));
    Ok(())
}

/// Single-stepping tells how often each instruction ran, and `objdump` what it is.
fn compiled(feature: &str, flags: &str) -> Verdict {
    let flags =
        format!("{flags} -nostdlib -static -ffreestanding -fno-stack-protector -fno-math-errno");
    let guest = Guest::build(&guest::source("numerical.c"), &flags).unwrap();
    has(feature)?;
    let options = ["-d", "-Mintel", "--no-show-raw-insn"];
    let listing = Command::new("objdump").args(options).arg(guest.path("program")).output();
    require(listing.is_ok(), "there is no objdump")?;
    let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
    let instructions: BTreeMap<_, _> = (listing.lines())
        .filter_map(|line| line.trim().split_once(":\t"))
        .map(|(address, text)| (u64::from_str_radix(address, 16).unwrap(), text))
        .collect();
    let mut expected = [0; 6];
    for (address, times) in guest.stepped()?.1.addresses {
        let each = counts_of(instructions[&address]);
        expected.iter_mut().zip(each).for_each(|(sum, each)| *sum += times * each);
    }
    assert!(expected[..5].iter().all(|&count| count > 100), "{expected:?}");
    assert_counts(&guest, expected);
    Ok(())
}

/// For the instructions that a compiler makes of `numerical.c`, in Intel's syntax.
fn counts_of(text: &str) -> [u64; 6] {
    let (name, operands) = text.split_once(' ').unwrap_or((text, ""));
    let name = name.strip_prefix('v').unwrap_or(name);
    let is_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let widths =
        [("BYTE", 1), ("WORD", 2), ("DWORD", 4), ("QWORD", 8), ("XMMWORD", 16), ("YMMWORD", 32)];
    let width = |operand: &str| {
        let word = operand.trim().split_once(" PTR")?.0;
        widths.iter().find(|width| width.0 == word).map(|width| width.1)
    };
    let (mut loaded, mut stored) = (0, 0);
    for (index, operand) in operands.split(',').enumerate().filter(|_| !text.contains("nop")) {
        let bytes = width(operand).unwrap_or(0);
        let is_only_written = index == 0 && is_any(&["mov", "extract", "pextr", "set", "pop"]);
        let is_only_read = index > 0 || is_any(&["cmp", "test", "push", "call", "jmp"]);
        loaded += if is_only_written { 0 } else { bytes };
        stored += if is_only_read { 0 } else { bytes };
    }
    loaded += 8 * u64::from(["pop", "ret", "leave"].contains(&name));
    stored += 8 * u64::from(["push", "call"].contains(&name));

    let ends = |suffix| name.ends_with(suffix);
    let is_fused = is_any(&["fmadd", "fmsub", "fnm"]);
    let is_arithmetic = is_fused || is_any(&["add", "sub", "mul", "div", "sqrt", "min", "max"]);
    let is_float = is_arithmetic && ["ss", "sd", "ps", "pd"].into_iter().any(ends);
    let kinds = [is_float, is_float && ends("ps"), is_float && ends("pd"), is_fused];
    let [float, single, double, fused] = kinds.map(u64::from);
    [loaded, stored, float, single, double, fused]
}
