//! Seeded random programs. Each ends by printing its registers and data, so a flag or a register
//! that the engine disturbs shows. They read only flags that the architecture defines.

use libtest_mimic::Trial;

use super::guest::Guest;
use super::{Verdict, behaves_natively, equals_stepping, trial};

const FUNCTIONS: usize = 6;
const BLOCKS: usize = 14;

/// RCX, RSI and RDI are scratch; R14 and R15 tally the program's own loads and stores.
const REGISTERS: [&str; 10] = ["rax", "rbx", "rdx", "rbp", "r8", "r9", "r10", "r11", "r12", "r13"];
const CONDITIONS: [&str; 16] =
    ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"];

/// Code, loads and stores. A and B stand for registers, M for memory, K for a number and ? for a condition.
const OPERATIONS: &[(&str, u32, u32)] = &[
    ("add A, B", 0, 0),
    ("sub $K, A", 0, 0),
    ("xor A, B", 0, 0),
    ("cmp A, B", 0, 0),
    ("test A, B", 0, 0),
    ("adc A, B", 0, 0),
    ("sbb A, B", 0, 0),
    ("neg A", 0, 0),
    ("imul $K, A, B; add B, A", 0, 0),
    // These write some flags or none.
    ("inc A", 0, 0),
    ("dec A", 0, 0),
    ("rcl $1, A", 0, 0),
    ("ror $1, A", 0, 0),
    ("cmc", 0, 0),
    ("stc", 0, 0),
    ("shl $0, A", 0, 0),
    ("shl $64, A", 0, 0),
    ("set? %cl; shr %cl, A", 0, 0),
    ("not A", 0, 0),
    ("bswap A", 0, 0),
    ("xchg A, B", 0, 0),
    ("cmov? A, B", 0, 0),
    ("lea K(A, B, 4), A", 0, 0),
    ("movq A, %xmm3; paddq %xmm3, %xmm4; movq %xmm4, B", 0, 0),
    ("mov M, A", 1, 0),
    ("cmov? M, A", 1, 0),
    ("cmpq $K, M", 1, 0),
    ("paddq M, %xmm4", 1, 0),
    ("mov A, M", 0, 1),
    ("movl $K, M", 0, 1),
    ("set? M", 0, 1),
    ("adc A, M", 1, 1),
    ("lock xadd A, M", 1, 1),
    ("xchg A, M", 1, 1),
    ("push M; pop A", 2, 1),
    ("mov A, -8(%rsp); mov B, -128(%rsp); jmp 1f; 1: add -128(%rsp), A; xor -8(%rsp), B", 2, 2),
    ("lea M, %rdi; mov $3, %ecx; rep stosb", 0, 3),
    ("lea M, %rsi; lea data(%rip), %rdi; mov $2, %ecx; rep movsq", 2, 2),
    ("lea M, %rsi; mov %rsi, %rdi; mov $2, %ecx; repe cmpsb", 4, 0),
    ("mov $0, %ecx; repe cmpsb", 0, 0),
    ("mov $3, %ecx; 1: adc A, B; loop 1b", 0, 0),
    ("mov $4, %ecx; 1: add A, B; loopne 1b", 0, 0),
    ("mov $0, %ecx; set? %cl; jrcxz 1f; not A; 1:", 0, 0),
];

pub fn trials() -> Vec<Trial> {
    (0..40).map(|seed| trial(format!("random::seed_{seed:02}"), move || check(seed))).collect()
}

fn check(seed: u64) -> Verdict {
    let flags = if seed.is_multiple_of(2) { "-static" } else { "-static-pie" };
    let guest = Guest::assemble(&Writer::program(seed), flags);
    let counted = behaves_natively(&guest, 0);
    let output = std::fs::read(guest.path("stdout")).unwrap();
    let word = |index: usize| u64::from_le_bytes(output.as_chunks().0[index]);
    assert_eq!(
        [counted.count("loads"), counted.count("stores")],
        [word(0), word(1)],
        "loads and stores, counted (left) and by the program itself (right)"
    );
    equals_stepping(&counted, &guest)
}

struct Writer {
    random: fastrand::Rng,
    text: String,
}

impl Writer {
    fn program(seed: u64) -> String {
        let mut writer = Writer { random: fastrand::Rng::with_seed(seed), text: String::new() };
        writer.emit(".globl _start; _start: xor %r14d, %r14d; xor %r15d, %r15d", 0, 0);
        for register in REGISTERS {
            writer.emit(&format!("mov $K, %{register}"), 0, 0);
        }
        writer.emit("push $3", 0, 1);
        writer.text += "again:\n";
        for function in 0..FUNCTIONS {
            writer.emit(&format!("call f{function}_0"), 0, 1);
        }
        writer.emit("decq (%rsp)", 1, 1);
        writer.emit("jnz again", 0, 0);
        for (index, register) in REGISTERS.iter().enumerate() {
            writer.emit(&format!("mov %{register}, registers+{}(%rip)", 8 * index), 0, 1);
        }
        writer.text += "add $2, %r15; mov %r14, output(%rip); mov %r15, output+8(%rip)
            mov $1, %eax; mov $1, %edi; lea output(%rip), %rsi; mov $256, %edx; syscall
            mov $60, %eax; xor %edi, %edi; syscall
            .data; .balign 16; output: .skip 16; registers: .skip 80; data: .skip 160; .text\n";
        for function in 0..FUNCTIONS {
            for block in 0..BLOCKS {
                writer.block(function, block);
            }
            writer.emit(&format!("f{function}_{BLOCKS}:"), 1, 0);
            writer.emit("ret", 0, 0);
        }
        writer.text
    }

    /// Branches go forward, calls go to later functions and loops are counted, so the program ends.
    fn block(&mut self, function: usize, block: usize) {
        self.text += &format!("f{function}_{block}:\n");
        self.operations();
        let ahead = self.random.usize(block + 1..=BLOCKS.min(block + 4));
        let ahead = format!("f{function}_{ahead}");
        let next = format!("f{function}_{}", block + 1);
        let callee = format!("f{}_0", self.random.usize(function + 1..=FUNCTIONS));
        let can_call = callee != format!("f{FUNCTIONS}_0");
        let choose = format!("lea {next}(%rip), %rsi; lea {ahead}(%rip), %rdi; cmov? %rdi, %rsi");
        match self.random.u8(..12) {
            // The nop keeps the two ways apart, for the stepper to see which was taken.
            0..=3 => self.emit(&format!("j? {ahead}; nop"), 0, 0),
            4 => self.emit(&format!("jmp {ahead}"), 0, 0),
            5 => self.emit(&format!("{choose}; jmp *%rsi"), 0, 0),
            6 => {
                self.emit(&format!("{choose}; push %rsi"), 1, 1);
                self.emit("ret", 0, 0);
            }
            7 if can_call => self.emit(&format!("call {callee}"), 0, 1),
            8 if can_call => self.emit(
                &format!("lea {callee}(%rip), %rcx; push %rcx; call *(%rsp); pop %rcx"),
                2,
                2,
            ),
            9 => {
                self.emit("push $3", 0, 1);
                self.text += "2:\n";
                self.operations();
                self.emit("decq (%rsp)", 1, 1);
                self.emit("jnz 2b; pop %rcx", 1, 0);
            }
            _ => {}
        }
    }

    fn operations(&mut self) {
        for _ in 0..self.random.u8(..6) {
            let (code, loads, stores) = OPERATIONS[self.random.usize(..OPERATIONS.len())];
            self.emit(code, loads, stores);
        }
    }

    fn emit(&mut self, code: &str, loads: u32, stores: u32) {
        let random = &mut self.random;
        let mut register = || format!("%{}", REGISTERS[random.usize(..REGISTERS.len())]);
        self.text += &code
            .replace('A', &register())
            .replace('B', &register())
            .replace('M', &format!("data+{}(%rip)", 16 * random.u8(..8)))
            .replace('K', &random.i32(..).to_string())
            .replace('?', CONDITIONS[random.usize(..CONDITIONS.len())]);
        for (count, tally) in [(loads, "r14"), (stores, "r15")] {
            if count > 0 {
                self.text += &format!("; lea {count}(%{tally}), %{tally}");
            }
        }
        self.text.push('\n');
    }
}
