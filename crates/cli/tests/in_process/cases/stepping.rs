//! Counts against single-stepping.
//!
//! Each kernel runs in two forks of one process, so that it meets the same heap: in an interval,
//! and natively with the trap flag set. Unlike ptrace, that needs no permission.

use std::arch::asm;
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::hint::black_box;
use std::io::{Read, Write};
use std::panic::{catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Verdict;
use super::support::{counter, finish_child, wait_for};

cases! {
    Alone: a_sort, a_hash_map, an_allocator, recursion, avx2, avx512, a_panic;
}

fn numbers(count: u64) -> impl Iterator<Item = u64> {
    (0..black_box(count)).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40)
}

fn a_sort() {
    equals_stepping(|| black_box(numbers(100).collect::<Vec<_>>()).sort_unstable());
}

fn a_hash_map() {
    // The thread's random keys are drawn once, here.
    black_box(HashMap::<u8, u8>::new());
    equals_stepping(|| {
        let mut map: HashMap<_, _> = numbers(15).zip(0..).collect();
        numbers(20).for_each(|key| _ = black_box(map.remove(&key)));
    });
}

fn an_allocator() {
    equals_stepping(|| {
        let mut live = BTreeMap::new();
        numbers(40).for_each(|n| _ = live.insert(n % 7, vec![1_u8; n as usize % 1500]));
        // So large a block comes from the kernel.
        black_box((live, Vec::<u8>::with_capacity(1 << 20)));
    });
}

fn recursion() {
    fn fibonacci(n: u64) -> u64 {
        if n < 2 { n } else { black_box(fibonacci(n - 1) + fibonacci(n - 2)) }
    }
    equals_stepping(|| assert_eq!(fibonacci(black_box(13)), 233));
}

/// Counts to 100 in the highest lane of a vector register, which must survive each translation.
macro_rules! vector_kernel {
    ($($line:literal),*) => {
        || {
            let sum: u64;
            // SAFETY: the caller checked for the instructions, and every register is declared.
            unsafe {
                asm!("mov ecx, 100", $($line,)* "vzeroupper", out("rax") sum, clobber_abi("C"));
            }
            assert_eq!(sum, 100);
        }
    };
}

fn avx2() -> Verdict {
    if !is_x86_feature_detected!("avx2") {
        return Err("this processor has no AVX2".into());
    }
    equals_stepping(vector_kernel!(
        "vpxor ymm8, ymm8, ymm8",
        "vpcmpeqq ymm9, ymm9, ymm9",
        "2: vpsubq ymm8, ymm8, ymm9",
        "dec ecx",
        "jnz 2b",
        "vextracti128 xmm0, ymm8, 1",
        "vmovq rax, xmm0"
    ));
    Ok(())
}

fn avx512() -> Verdict {
    if !is_x86_feature_detected!("avx512f") {
        return Err("this processor has no AVX-512".into());
    }
    equals_stepping(vector_kernel!(
        "vpxorq zmm24, zmm24, zmm24",
        "vpternlogq zmm25, zmm25, zmm25, 0xff",
        "kxnorw k3, k3, k3",
        "2: vpsubq zmm24 {{k3}}, zmm24, zmm25",
        "dec ecx",
        "jnz 2b",
        "vextracti32x4 xmm0, zmm24, 3",
        "vmovq rax, xmm0"
    ));
    Ok(())
}

fn a_panic() {
    let kernel = || {
        let fail = || {
            let _freed_on_the_way = black_box(vec![1]);
            resume_unwind(Box::new(()))
        };
        assert!(catch_unwind::<_, ()>(fail).is_err());
    };
    // The unwinder's first run is too long to step.
    kernel();
    equals_stepping(kernel);
}

/// Both ways, the count is what the kernel takes more than an empty function.
fn equals_stepping(kernel: fn()) {
    let [counted, stepped] = [false, true].map(|steps| in_fork(|| instructions(kernel, steps)));
    assert!(counted > 300, "{counted} instructions prove little");
    assert_eq!(counted, stepped, "counted (left) and stepped (right)");
}

fn instructions(kernel: fn(), steps: bool) -> u64 {
    let mut counter = counter();
    let mut reading = counter.reading();
    super::signals::install(libc::SIGTRAP, on_step, 0);
    let [none, all] = [|| (), kernel].map(|kernel| {
        if steps {
            return step(black_box(kernel));
        }
        counter.begin().unwrap();
        black_box(kernel)();
        counter.end_into(&mut reading).unwrap();
        reading.count(0).unwrap()
    });
    all - none
}

fn in_fork(work: impl FnOnce() -> u64) -> u64 {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: this process has one thread.
    let child = unsafe { libc::fork() };
    if child == 0 {
        finish_child(|| writer.write_all(&work().to_ne_bytes()).unwrap());
    }
    assert_eq!(wait_for(child), 0);
    let mut bytes = [0; 8];
    reader.read_exact(&mut bytes).unwrap();
    u64::from_ne_bytes(bytes)
}

static STEPS: AtomicU64 = AtomicU64::new(0);
/// The instruction that the next trap follows.
static NEXT: AtomicU64 = AtomicU64::new(0);

#[inline(never)]
fn step(kernel: fn()) -> u64 {
    // SAFETY: only the trap flag changes, and its signal is handled.
    unsafe { asm!("pushfq", "or dword ptr [rsp], 0x100", "popfq") };
    kernel();
    // SAFETY: as above.
    unsafe { asm!("pushfq", "and dword ptr [rsp], ~0x100", "popfq") };
    NEXT.store(0, Relaxed);
    STEPS.swap(0, Relaxed)
}

extern "C" fn on_step(_: i32, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a context, and its RIP points to an instruction.
    unsafe {
        let rip = (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs[libc::REG_RIP as usize];
        let code = rip as *const u8;
        // A `rep` instruction traps at each repetition, and a system call does not trap at all.
        if NEXT.swap(rip as u64, Relaxed) != rip as u64 {
            STEPS.fetch_add(1 + u64::from(*code == 0x0f && *code.add(1) == 0x05), Relaxed);
        }
    }
}
