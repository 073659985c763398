//! A patch that comes and goes within one interval, from where the engine does not see it.

use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use hwtally::{Counter, Tally};

use super::Verdict;
use super::code::{call, own_function, patch, version};
use super::process::assert_missing;
use super::signals::wait_until_set;
use super::support::{count, counter, exact, finish_child, measure, wait_for};

cases! {
    Alone: a_store_is_reported_once_and_then_followed, so_is_a_write_through_proc,
        a_page_that_was_patched_before_is_followed_at_once, one_between_intervals_costs_nothing,
        a_debuggers_is_reported;
}

/// Calls the function while another thread has made it the version of so many `nops`. This thread
/// makes no system call. Also gives the result, and the instructions of the waits.
fn call_while_patched(counter: &mut Counter, nops: u8, rewrite: fn(&[u8])) -> (Tally, u32, u64) {
    let [begun, patched, called, undone] = &[0; 4].map(AtomicU64::new);
    let (mut result, mut turns) = (0, 0);
    let tally = thread::scope(|scope| {
        scope.spawn(|| {
            for (before, nops, after) in [(begun, nops, patched), (called, 0, undone)] {
                while before.load(SeqCst) == 0 {
                    thread::yield_now();
                }
                rewrite(&version(nops));
                after.store(1, SeqCst);
            }
        });
        measure(counter, &mut || {
            begun.store(1, SeqCst);
            turns = wait_until_set(patched);
            result = own_function().call();
            called.store(1, SeqCst);
            turns += wait_until_set(undone);
        })
    });
    (tally, result, 3 * turns)
}

/// The count with no patch, less the waits.
fn warm_up(counter: &mut Counter) -> u64 {
    let [.., (tally, _, waiting)] = [(); 3].map(|()| call_while_patched(counter, 0, |_| ()));
    exact(&tally) - waiting
}

fn assert_is_followed(counter: &mut Counter, least: u64, rewrite: fn(&[u8])) {
    for nops in [3, 0, 9] {
        let (tally, result, waiting) = call_while_patched(counter, nops, rewrite);
        assert_eq!((result, exact(&tally) - waiting), (nops.into(), least + u64::from(nops)));
    }
}

fn assert_is_reported_once(rewrite: fn(&[u8])) {
    let mut counter = counter();
    let least = warm_up(&mut counter);
    let (tally, ..) = call_while_patched(&mut counter, 5, rewrite);
    let reason = tally["instructions"].reason().map(ToString::to_string);
    assert!(reason.is_some_and(|reason| reason.contains("code was changed")), "{tally}");
    assert_is_followed(&mut counter, least, rewrite);
}

fn store(code: &[u8]) {
    patch(own_function(), code);
}

fn a_store_is_reported_once_and_then_followed() {
    assert_is_reported_once(store);
}

fn so_is_a_write_through_proc() {
    assert_is_reported_once(|code| {
        let memory = OpenOptions::new().write(true).open("/proc/self/mem").unwrap();
        memory.write_all_at(code, own_function().0 as u64).unwrap();
    });
}

fn a_page_that_was_patched_before_is_followed_at_once() {
    store(&version(0));
    let mut counter = counter();
    let least = warm_up(&mut counter);
    assert_is_followed(&mut counter, least, store);
}

/// First with no other thread, where a sleep is what makes the engine look.
fn one_between_intervals_costs_nothing() {
    let mut counter = counter();
    let nap = |counter: &mut Counter| count(counter, || thread::sleep(Duration::from_micros(100)));
    (0..4).for_each(|_| _ = (nap(&mut counter), call(&mut counter, own_function())));
    // SAFETY: there is no other thread.
    let child = unsafe { libc::fork() };
    if child == 0 {
        finish_child(|| {
            nap(&mut counter);
            (0..4).for_each(|_| _ = call(&mut counter, own_function()));
            [2, 0].into_iter().for_each(|nops| store(&version(nops)));
            nap(&mut counter);
        });
    }
    assert_eq!(wait_for(child), 0);
    let least = warm_up(&mut counter);
    [2, 0].into_iter().for_each(|nops| store(&version(nops)));
    assert_is_followed(&mut counter, least, store);
}

/// The debugger changes what the function returns at one stop, and puts that back at the next.
fn a_debuggers_is_reported() -> Verdict {
    // SAFETY: there is no other thread, and the word that is changed is the function's operand.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            finish_child(|| {
                assert_eq!(libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0), 0);
                let mut counter = counter();
                call(&mut counter, own_function());
                assert_missing(&mut counter, "code was changed", || {
                    libc::raise(libc::SIGSTOP);
                    own_function().call();
                    libc::raise(libc::SIGSTOP);
                });
            });
        }
        let operand = own_function().0 + 1;
        for change in [7, 0] {
            if !libc::WIFSTOPPED(wait_for(child)) {
                return Err("ptrace is denied".into());
            }
            let word = (operand as *const u64).read_unaligned() + change;
            assert_eq!(libc::ptrace(libc::PTRACE_POKETEXT, child, operand, word), 0);
            libc::ptrace(libc::PTRACE_CONT, child, 0, 0);
        }
        assert_eq!(wait_for(child), 0);
    }
    Ok(())
}
