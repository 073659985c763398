//! Code that loses its right to run between two warm intervals, with no handler for the fault.

use std::ffi::c_void;
use std::thread;

use hwtally::Counter;
use libc::{PROT_NONE, PROT_READ, PROT_WRITE, SIGSEGV};

use super::code::{Jit, call, own_function, version};
use super::signals::{all_actions, install};
use super::support::{counter, finish_child, wait_for};

cases! {
    Alone: closed_code_faults_at_once, closed_code_that_is_not_run_does_no_harm;
}

/// A function of the program's own, alone in its page.
fn lone_function() -> Jit {
    #[unsafe(naked)]
    extern "C" fn padded() {
        std::arch::naked_asm!("nop", ".balign 4096", "mov eax, 0", "ret", ".balign 4096")
    }
    Jit((padded as *const () as usize + 1).next_multiple_of(4096), 6)
}

fn generated_function() -> Jit {
    Jit::new(&version(0))
}

/// Blocks that signal or not, and says whether it was.
fn block_faults(blocks: bool) -> bool {
    let (new, mut old) = (u64::from(blocks) << (SIGSEGV - 1), 0_u64);
    // SAFETY: both sets are locals.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &new, &raw mut old, 8) };
    old != 0
}

extern "C" fn leave(_: i32, _: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: a plain call.
    unsafe { libc::_exit(1) }
}

/// What a program may have done first. With none, it has Rust's handler for stack overflows.
const SETTINGS: [fn(); 5] = [
    || (),
    // SAFETY: a plain call.
    || _ = unsafe { libc::signal(SIGSEGV, libc::SIG_DFL) },
    // SAFETY: a plain call.
    || _ = unsafe { libc::signal(SIGSEGV, libc::SIG_IGN) },
    || _ = block_faults(true),
    || thread::spawn(|| ()).join().unwrap(),
];

/// The wait status of a child that does `work`.
fn in_child(work: impl FnOnce()) -> i32 {
    // SAFETY: there is no other thread.
    match unsafe { libc::fork() } {
        0 => finish_child(work),
        child => wait_for(child),
    }
}

/// Closes a function once it is warm, and expects the child that does `then` to end with `status`.
fn assert_ends(settings: &[fn()], then: fn(&mut Counter, Jit), status: i32) {
    let mut counter = counter();
    for (index, setting) in settings.iter().enumerate() {
        for function in [lone_function(), generated_function()] {
            for rights in [PROT_READ, PROT_READ | PROT_WRITE, PROT_NONE] {
                let found = in_child(|| {
                    setting();
                    (0..4).for_each(|_| _ = call(&mut counter, function));
                    function.protect(rights);
                    then(&mut counter, function);
                });
                assert_eq!(found, status, "setting {index}, rights {rights}");
            }
        }
    }
}

fn closed_code_faults_at_once() {
    assert_ends(&SETTINGS, |_, function| _ = function.call(), SIGSEGV);
    assert_ends(&SETTINGS, |counter, function| _ = call(counter, function), SIGSEGV);
}

/// Nor does the engine's look at it use up a handler that is to run once.
fn closed_code_that_is_not_run_does_no_harm() {
    let goes_on = |counter: &mut Counter, _| {
        let (actions, blocks) = (all_actions(), block_faults(true));
        block_faults(blocks);
        assert_eq!(call(counter, own_function()).0, 0);
        assert_eq!((all_actions(), block_faults(false)), (actions, blocks));
    };
    assert_ends(&SETTINGS, goes_on, 0);
    assert_ends(&[|| install(SIGSEGV, leave, libc::SA_RESETHAND)], goes_on, 0);
}
