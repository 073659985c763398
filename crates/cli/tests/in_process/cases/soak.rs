//! Many threads and many signals: a little of each, or for `scripts/soak` much and often.

use std::arch::naked_asm;
use std::ffi::c_void;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use super::signals::{install, wait_until_set};
use super::support::{assert_counts, count, counter};

cases! {
    Alone: threads, signals;
}

/// Runs `load` with its size.
fn soak(load: impl Fn(usize)) {
    let times = std::env::var("SOAK_TIMES").map(|times| times.parse().expect("a number"));
    let (times, size) = times.map_or((2, 10), |times| (times, 1000));
    for _ in 0..times {
        // SAFETY: a plain call.
        unsafe { libc::alarm(super::PATIENCE) };
        load(size);
    }
}

/// All are in an interval at once, and then each checks its counts.
fn threads() {
    soak(|threads| {
        let all_in = Barrier::new(threads);
        let work = || {
            let mut counter = counter();
            count(&mut counter, || _ = all_in.wait());
            assert_counts(&mut counter);
        };
        thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    });
}

static HANDLED: AtomicU64 = AtomicU64::new(0);
static STOP: AtomicU64 = AtomicU64::new(0);

/// With the C library's way back, it takes four instructions.
#[unsafe(naked)]
extern "C" fn note(_: i32, _: *mut libc::siginfo_t, _: *mut c_void) {
    naked_asm!("lock inc qword ptr [rip + {}]", "ret", sym HANDLED)
}

fn mask(how: i32) {
    // SAFETY: the set is plain data.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&raw mut set, libc::SIGRTMIN());
        libc::pthread_sigmask(how, &raw const set, std::ptr::null_mut());
    }
}

/// Sends so many signals to each of three busy threads. Returns what they counted, less their
/// waiting and their handlers.
fn storm(volleys: usize) -> u64 {
    let busy = || {
        let mut turns = 0;
        let all = count(&mut counter(), || {
            mask(libc::SIG_UNBLOCK);
            turns = wait_until_set(&STOP);
        });
        all - 3 * turns
    };
    [&STOP, &HANDLED].iter().for_each(|word| word.store(0, SeqCst));
    let workers = [(); 3].map(|()| thread::spawn(busy));
    let pause = || thread::sleep(Duration::from_micros(20));
    for _ in 0..volleys {
        for worker in &workers {
            // SAFETY: the thread is not joined yet.
            assert_eq!(unsafe { libc::pthread_kill(worker.as_pthread_t(), libc::SIGRTMIN()) }, 0);
        }
        pause();
    }
    let sent = (workers.len() * volleys) as u64;
    while HANDLED.load(SeqCst) < sent {
        pause();
    }
    STOP.store(1, SeqCst);
    workers.into_iter().map(|worker| worker.join().unwrap()).sum::<u64>() - 4 * sent
}

fn signals() {
    install(libc::SIGRTMIN(), note, 0);
    mask(libc::SIG_BLOCK);
    let calm = storm(0);
    soak(|volleys| assert_eq!(storm(volleys), calm));
}
