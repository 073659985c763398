//! Threads with a shadow stack, which the engine's calls and returns would unbalance.

use std::arch::asm;
use std::sync::mpsc::channel;
use std::thread;

use hwtally::{Counter, Tally};

use super::Verdict;
use super::signals::{install, spinner};
use super::support::{assert_counts, count, counter, measure, spin};

cases! {
    Alone: on_from_the_start, on_between_intervals, on_inside_an_interval, on_in_another_thread;
}

const ENABLE: u64 = 0x5001;
const DISABLE: u64 = 0x5002;

/// Whether `arch_prctl` grants the request. No return address is on a new shadow stack, so this
/// must be no call.
#[inline(always)]
fn request(what: u64) -> bool {
    let result: i64;
    // SAFETY: the call takes no pointers, and the registers that it changes are declared.
    unsafe {
        asm!("syscall", inout("rax") libc::SYS_arch_prctl => result, in("rdi") what, in("rsi") 1,
            out("rcx") _, out("r11") _);
    }
    result == 0
}

fn protected<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    if !request(ENABLE) {
        return Err("no shadow stacks on this processor or kernel".into());
    }
    let result = work();
    assert!(request(DISABLE));
    Ok(result)
}

#[track_caller]
fn assert_is_explained(tally: &Tally) {
    let reason = tally["instructions"].reason().map(ToString::to_string);
    assert!(reason.is_some_and(|reason| reason.contains("shadow stack")), "{tally}");
}

/// Calls that begin in an interval and return after it, or the reverse, cross the engine's edge.
fn unbalanced_interval(counter: &mut Counter) -> Tally {
    #[inline(never)]
    fn begin(counter: &mut Counter) {
        counter.begin().unwrap();
        spin(10);
    }
    begin(counter);
    counter.end().unwrap()
}

fn on_from_the_start() -> Verdict {
    assert_is_explained(&protected(|| unbalanced_interval(&mut counter()))?);
    assert_counts(&mut counter());
    Ok(())
}

fn on_between_intervals() -> Verdict {
    let mut counter = counter();
    assert_counts(&mut counter);
    assert_is_explained(&protected(|| unbalanced_interval(&mut counter))?);
    assert_counts(&mut counter);
    Ok(())
}

fn on_inside_an_interval() -> Verdict {
    let (mut outer, mut inner) = (counter(), counter());
    let mut nested = Err(String::new());
    let tally = measure(&mut outer, &mut || nested = protected(|| unbalanced_interval(&mut inner)));
    assert_is_explained(&nested?);
    assert_is_explained(&tally);
    assert_counts(&mut outer);
    Ok(())
}

/// Its signals pass through the engine's stand-in while this thread counts.
fn on_in_another_thread() -> Verdict {
    install(libc::SIGUSR1, spinner, 0);
    let ((go, may_go), (done, is_done)) = (channel(), channel());
    thread::spawn(move || {
        may_go.recv().unwrap();
        // SAFETY: the signal has a handler.
        done.send(protected(|| assert_eq!(unsafe { libc::raise(libc::SIGUSR1) }, 0)))
    });
    let mut verdict = Ok(());
    count(&mut counter(), || {
        go.send(()).unwrap();
        verdict = is_done.recv().unwrap();
    });
    verdict
}
