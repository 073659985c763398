//! Reads the number of a system call from the code that made it, as its answer has overwritten that.
//!
//! Invariant: the number is told only if nothing else can have been in its register. To make the
//! wrong call again would be far worse than to leave one interrupted.

use std::ffi::c_long;

use iced_x86::{Decoder, Instruction, Mnemonic, OpKind, Register};

use super::abi::PAGE;
use super::frame::Frame;

/// The C library's `syscall`, up to the call: it moves the number and each argument along.
const WRAPPER: [u8; 25] = [
    0x48, 0x89, 0xf8, 0x48, 0x89, 0xf7, 0x48, 0x89, 0xd6, 0x48, 0x89, 0xca, 0x4d, 0x89, 0xc2, 0x4d,
    0x89, 0xc8, 0x4c, 0x8b, 0x4c, 0x24, 0x08, 0x0f, 0x05,
];
const LANDING: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa]; // endbr64
/// How far before the call the number may be set, and how far around it jumps are looked for.
const SETUP: usize = 96;
const NEIGHBOURHOOD: u64 = 16 << 10;

/// Gives those of so many bytes at an address that can be read.
pub type Memory = fn(u64, usize) -> &'static [u8];

impl Frame {
    /// For a frame that shows the return from a system call.
    pub fn call_number(&self, memory: Memory) -> Option<c_long> {
        number(self.pc, &self.all_registers(), memory)
    }
}

fn number(next: u64, registers: &[u64; 16], memory: Memory) -> Option<c_long> {
    let wrapper = next - WRAPPER.len() as u64;
    if memory(wrapper, WRAPPER.len()) != WRAPPER {
        return Some(constant(Register::EAX, next, memory)?.0);
    }
    let caller = word(registers[Register::RSP.number()], memory)?;
    let (number, call) = constant(Register::EDI, caller, memory)?;
    // Otherwise it has called a function that went on to the wrapper by a jump.
    let mut target = past_landing(target_of(&call, registers, memory)?, memory);
    if target != wrapper {
        let stub = Decoder::with_ip(64, memory(target, 8), target, 0).decode();
        let is_linkage = stub.is_jmp_near_indirect() && stub.is_ip_rel_memory_operand();
        target = past_landing(target_of(&stub, registers, memory).filter(|_| is_linkage)?, memory);
    }
    (target == wrapper).then_some(number)
}

fn word(address: u64, memory: Memory) -> Option<u64> {
    memory(address, 8).try_into().ok().map(u64::from_ne_bytes)
}

fn past_landing(address: u64, memory: Memory) -> u64 {
    address + if memory(address, LANDING.len()) == LANDING { LANDING.len() as u64 } else { 0 }
}

/// A register that the wrapper has changed will not lead to it.
fn target_of(branch: &Instruction, registers: &[u64; 16], memory: Memory) -> Option<u64> {
    match branch.op0_kind() {
        OpKind::NearBranch64 => Some(branch.near_branch64()),
        OpKind::Register => registers.get(branch.op0_register().number()).copied(),
        _ if branch.is_ip_rel_memory_operand() => word(branch.ip_rel_memory_address(), memory),
        _ => None,
    }
}

/// What `register` holds at the call that ends at `end`, and that call.
fn constant(register: Register, end: u64, memory: Memory) -> Option<(c_long, Instruction)> {
    let code = memory(end.checked_sub(SETUP as u64)?, SETUP).first_chunk::<SETUP>()?;
    let (at, number) = code.windows(6).enumerate().rev().find_map(|(at, bytes)| match *bytes {
        // With a prefix, it would set another register.
        [before, opcode, low, high @ 0..=1, 0, 0]
            if opcode == 0xb8 + register.number() as u8 && before & 0xf1 != 0x41 =>
        {
            Some((at + 6, u16::from_le_bytes([low, high])))
        }
        _ => None,
    })?;
    let start = end - (SETUP - at) as u64;
    let mut rest = Decoder::with_ip(64, &code[at..], start, 0).into_iter();
    let call = rest.find(|instruction| !keeps(instruction, register))?;
    let is_call = matches!(call.mnemonic(), Mnemonic::Call | Mnemonic::Syscall);
    (is_call && call.next_ip() == end && !may_be_joined(start, call.ip(), memory))
        .then_some((number.into(), call))
}

/// Whether it is one of the instructions that set up arguments, and leaves `register` alone.
fn keeps(instruction: &Instruction, register: Register) -> bool {
    use Mnemonic::*;
    let writes_only_its_first =
        matches!(
            instruction.mnemonic(),
            Mov | Movzx | Movsx | Movsxd | Lea | Xor | Or | And | Add | Sub | Push | Nop
        ) || matches!(instruction.mnemonic(), Movaps | Movups | Xorps | Pxor);
    writes_only_its_first && instruction.op0_register().full_register() != register.full_register()
}

/// Whether a jump nearby leads to between `first` and `last`, as where a compiler has two calls share
/// their ends. Decoding that starts inside an instruction falls into step within a few.
fn may_be_joined(first: u64, last: u64, memory: Memory) -> bool {
    let below = (1..=NEIGHBOURHOOD / PAGE).map(|pages| (first / PAGE).saturating_sub(pages) * PAGE);
    let readable = below.take_while(|&page| !memory(page, 1).is_empty());
    let start = readable.last().unwrap_or(first / PAGE * PAGE);
    let code = memory(start, (last - start + NEIGHBOURHOOD) as usize);
    let mut instructions = Decoder::with_ip(64, code, start, 0).into_iter();
    instructions.any(|instruction| (first..=last).contains(&instruction.near_branch_target()))
}

#[cfg(test)]
mod tests {
    use std::arch::naked_asm;

    use super::*;

    fn own_memory(address: u64, length: usize) -> &'static [u8] {
        // SAFETY: each place that is asked for is a local, or lies well within this program's code.
        unsafe { std::slice::from_raw_parts(address as *const u8, length) }
    }

    /// What is read from some code that ends with a call, which returns to `9:`. `7:` is the wrapper.
    macro_rules! number_in {
        ($is_wrapped:literal, $($code:literal),+) => {{
            #[unsafe(naked)]
            extern "C" fn sample() -> u128 {
                naked_asm!("lea rax, [rip + 9f]; lea rdx, [rip + 8f]; ret; .fill 30000, 1, 0x90",
                    $($code,)+ "9: ret; 6: mov edi, 1; jmp 7f; .fill 200, 1, 0x90",
                    "7: mov rax, rdi; mov rdi, rsi; mov rsi, rdx; mov rdx, rcx; mov r10, r8",
                    "mov r8, r9; mov r9, [rsp + 8]; syscall; 8: ret; .fill 30000, 1, 0x90")
            }
            let (back, in_wrapper, mut registers) = (sample() as u64, (sample() >> 64) as u64, [0; 16]);
            registers[Register::RSP.number()] = &raw const back as u64;
            registers[Register::RBX.number()] = in_wrapper - WRAPPER.len() as u64;
            number(if $is_wrapped { in_wrapper } else { back }, &registers, own_memory)
        }};
    }

    #[test]
    fn a_number_is_read_where_it_is_certain() {
        assert_eq!(number_in!(false, "mov eax, 271; syscall"), Some(271));
        assert_eq!(number_in!(false, "mov eax, 35; xor esi, esi; mov rdi, rsp; syscall"), Some(35));
        assert_eq!(number_in!(true, "mov edi, 202; mov r15d, 7; push 0; call 7f"), Some(202));
        assert_eq!(number_in!(true, "mov edi, 7; xor eax, eax; call rbx"), Some(7));
    }

    #[test]
    fn and_nowhere_else() {
        assert_eq!(number_in!(false, "mov eax, 35; mov eax, ebx; syscall"), None);
        assert_eq!(number_in!(false, "mov eax, 35; xchg ebx, eax; syscall"), None);
        assert_eq!(number_in!(false, "mov eax, 7; jz 2f; mov eax, 35; 2: syscall"), None);
        assert_eq!(number_in!(true, "mov edi, 7; jz 2f; mov edi, 35; 2: nop; call 7f"), None);
        assert_eq!(number_in!(true, "mov edi, 35; call 6f"), None);
    }
}
