//! Runs the programs of seccomp filters, which are classic BPF.

use libc::*;

use crate::arch::abi::AUDIT_ARCH;

/// An instruction, as the kernel's `sock_filter` lies in memory.
pub type Word = u64;

/// Where the address of the call is in the kernel's `seccomp_data`.
const ADDRESS: [u32; 2] = [8, 12];
const DATA_BYTES: u32 = 64;

pub const fn word(code: u32, then: u8, otherwise: u8, k: u32) -> Word {
    code as u64 | (then as u64) << 16 | (otherwise as u64) << 24 | (k as u64) << 32
}

fn fields(word: Word) -> (u32, u8, u8, u32) {
    (word as u16 as u32, (word >> 16) as u8, (word >> 24) as u8, (word >> 32) as u32)
}

/// Whether the instruction looks at where the call is made.
pub fn reads_address(word: Word) -> bool {
    let (code, _, _, k) = fields(word);
    code == BPF_LD | BPF_W | BPF_ABS && ADDRESS.contains(&k)
}

/// What the program whose instructions `fetch` gives returns for a call that the engine makes. `None`
/// if the kernel would not take the program.
pub fn run(fetch: impl Fn(usize) -> Option<Word>, number: u64, arguments: &[u64]) -> Option<u32> {
    let load = |offset: u32| {
        let whole = match offset / 8 {
            0 => u64::from(AUDIT_ARCH) << 32 | u64::from(number as u32),
            1 => reads_address as *const () as u64,
            index => arguments.get(index as usize - 2).copied().unwrap_or(0),
        };
        (offset < DATA_BYTES).then_some((whole >> (8 * (offset % 8))) as u32)
    };
    let (mut a, mut x, mut memory, mut next) = (0_u32, 0_u32, [0_u32; BPF_MEMWORDS as usize], 0);
    loop {
        let (code, then, otherwise, k) = fields(fetch(next)?);
        next += 1;
        let (class, mode, operation) = (code & 0x07, code & 0xe0, code & 0xf0);
        let operand = if code & BPF_X != 0 { x } else { k };
        match class {
            BPF_LD | BPF_LDX => {
                *if class == BPF_LD { &mut a } else { &mut x } = match mode {
                    BPF_ABS => load(k)?,
                    BPF_MEM => *memory.get(k as usize)?,
                    BPF_LEN => DATA_BYTES,
                    _ => k,
                }
            }
            BPF_ST => *memory.get_mut(k as usize)? = a,
            BPF_STX => *memory.get_mut(k as usize)? = x,
            BPF_ALU if operation == BPF_DIV && operand == 0 => return Some(0),
            BPF_ALU => a = compute(operation, a, operand)?,
            BPF_JMP if operation == BPF_JA => next += k as usize,
            BPF_JMP => {
                next += usize::from(if holds(operation, a, operand)? { then } else { otherwise })
            }
            BPF_RET => return Some(if code & BPF_A != 0 { a } else { k }),
            _ if code & BPF_TXA != 0 => a = x,
            _ => x = a,
        }
    }
}

fn compute(operation: u32, a: u32, operand: u32) -> Option<u32> {
    Some(match operation {
        BPF_ADD => a.wrapping_add(operand),
        BPF_SUB => a.wrapping_sub(operand),
        BPF_MUL => a.wrapping_mul(operand),
        BPF_DIV => a.checked_div(operand)?,
        BPF_AND => a & operand,
        BPF_OR => a | operand,
        BPF_XOR => a ^ operand,
        BPF_LSH => a.wrapping_shl(operand),
        BPF_RSH => a.wrapping_shr(operand),
        BPF_NEG => a.wrapping_neg(),
        _ => return None,
    })
}

fn holds(condition: u32, a: u32, operand: u32) -> Option<bool> {
    Some(match condition {
        BPF_JEQ => a == operand,
        BPF_JGT => a > operand,
        BPF_JGE => a >= operand,
        BPF_JSET => a & operand != 0,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::sys;

    /// A program that fails `getppid` with a number that it computes from all its inputs.
    fn random_program(mut random: impl FnMut() -> u32) -> Vec<Word> {
        let plain = |code, k| word(code, 0, 0, k);
        let mut program = vec![
            plain(BPF_LD | BPF_W | BPF_ABS, 0),
            word(BPF_JMP | BPF_JEQ, 1, 0, SYS_getppid as u32),
            plain(BPF_RET, SECCOMP_RET_ALLOW),
            plain(BPF_ST, 0),
            plain(BPF_ST, 1),
        ];
        for _ in 0..40 {
            let (k, source) = (random() >> (random() % 32), random() & BPF_X);
            let mut any = |all: &[u32]| all[random() as usize % all.len()];
            let computes = [BPF_ADD, BPF_SUB, BPF_MUL, BPF_AND, BPF_OR, BPF_XOR];
            let tests = any(&[BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET]);
            program.push(match any(&[0, 1, 1, 1, 2, 3, 4, 5, 6, 7]) {
                0 => plain(BPF_LD | BPF_W | BPF_ABS, any(&[0, 4, 16, 20, 32, 44, 56, 60])),
                1 => plain(BPF_ALU | any(&computes) | source, k),
                2 => plain(BPF_ALU | any(&[BPF_LSH, BPF_RSH, BPF_DIV, BPF_NEG]), 1 + k % 31),
                3 => word(BPF_JMP | tests | source, any(&[0, 1, 2]) as u8, any(&[0, 1]) as u8, k),
                4 => plain(any(&[BPF_ST, BPF_STX, BPF_LD | BPF_MEM, BPF_LDX | BPF_MEM]), k % 2),
                5 => plain(BPF_MISC | any(&[BPF_TAX, BPF_TXA]), 0),
                6 => plain(any(&[BPF_LD, BPF_LDX]) | any(&[BPF_IMM, BPF_LEN]), k),
                _ => plain(BPF_JMP | BPF_JA, k % 3),
            });
        }
        program.extend([plain(BPF_ALU | BPF_ADD | BPF_X, 0); 3]);
        program.push(plain(BPF_ALU | BPF_AND, 0x7ff));
        program.push(plain(BPF_ALU | BPF_OR, SECCOMP_RET_ERRNO | 0x800));
        program.push(plain(BPF_RET | BPF_A, 0));
        program
    }

    #[test]
    fn random_programs_give_what_the_kernel_makes_of_them() {
        let mut state = 0x9e37_79b9_7f4a_7c15_u64;
        let mut random = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 32) as u32
        };
        for _ in 0..300 {
            let program = random_program(&mut random);
            let arguments = [0; 6].map(|_| u64::from(random()) << 32 | u64::from(random()));
            let ours = run(|index| program.get(index).copied(), SYS_getppid as u64, &arguments);
            // SAFETY: the filter is the thread's alone, and fails one harmless call.
            let in_kernel = || unsafe {
                let header = [program.len() as u64, program.as_ptr() as u64];
                assert_eq!(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
                assert_eq!(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &raw const header), 0);
                sys::raw(SYS_getppid as u64, &arguments).unwrap_err() as u32
            };
            let errno = std::thread::scope(|scope| scope.spawn(in_kernel).join().unwrap());
            assert_eq!(ours, Some(SECCOMP_RET_ERRNO | errno), "{program:x?}");
        }
    }
}
