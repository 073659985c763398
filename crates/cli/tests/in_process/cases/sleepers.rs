//! A thread that sleeps in a system call does not notice that it is taken into the engine.
//!
//! Each call is made twice, first with no counter, and must end in the same way.

use std::ffi::{c_long, c_void};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::thread::JoinHandleExt;
use std::ptr::{from_mut, from_ref};
use std::thread;
use std::time::{Duration, Instant};

use libc::*;

use super::process::{TURNS, assert_missing, assert_turns, process_counter, settle};
use super::signals::install;
use super::support::{Library, count, spin};

cases! {
    Alone: sleeps_last_their_time, a_time_out_is_not_begun_again, waits_end_with_their_signal,
        transfers_are_whole, a_call_that_cannot_be_resumed_is_left_alone, registers_are_kept,
        restless_sleepers_are_never_interrupted, sleepers_that_are_given_back_sleep_on,
        nor_are_those_that_use_syscall;
}

const NAP: timespec = timespec { tv_sec: 0, tv_nsec: 150_000_000 };

/// The kernel's answer. It must leave the arguments' registers as they were.
fn call(number: c_long, given: &[usize]) -> i64 {
    let before: [usize; 6] = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    let (mut answer, mut after) = (number, before);
    // SAFETY: each caller passes memory that lasts through the call.
    unsafe {
        std::arch::asm!("syscall", inout("rax") answer, inout("rdi") after[0], inout("rsi") after[1],
            inout("rdx") after[2], inout("r10") after[3], inout("r8") after[4], inout("r9") after[5],
            out("rcx") _, out("r11") _);
    }
    assert_eq!(after, before);
    answer
}

fn at<T>(value: &mut T) -> usize {
    from_mut(value) as usize
}

fn epoll() -> usize {
    call(SYS_epoll_create1, &[]) as usize
}

/// Calls that sleep for `nap`, and then time out.
const SLEEPS: [fn(timespec) -> i64; 9] = [
    |mut nap| call(SYS_nanosleep, &[at(&mut nap)]),
    |mut nap| call(SYS_clock_nanosleep, &[CLOCK_MONOTONIC as usize, 0, at(&mut nap)]),
    |nap| call(SYS_poll, &[0, 0, milliseconds(nap)]),
    |mut nap| call(SYS_ppoll, &[0, 0, at(&mut nap)]),
    |nap| call(SYS_select, &[0, 0, 0, 0, at(&mut [nap.tv_sec, nap.tv_nsec / 1000])]),
    |mut nap| call(SYS_pselect6, &[0, 0, 0, 0, at(&mut nap)]),
    |mut nap| call(SYS_futex, &[at(&mut 0_u32), FUTEX_WAIT as usize, 0, at(&mut nap)]),
    |nap| {
        let file = epoll();
        (
            call(SYS_epoll_wait, &[file, at(&mut [0_u64; 2]), 1, milliseconds(nap)]),
            call(SYS_close, &[file]),
        )
            .0
    },
    |mut nap| call(SYS_rt_sigtimedwait, &[at(&mut (1_u64 << (SIGUSR2 - 1))), 0, at(&mut nap), 8]),
];

fn milliseconds(time: timespec) -> usize {
    (time.tv_sec * 1000 + time.tv_nsec / 1_000_000) as usize
}

/// Has a thread go to sleep in `sleep`, and work afterwards. `wake` runs in the interval.
fn compare(sleep: impl Fn() -> i64 + Sync, wake: impl Fn(pthread_t)) {
    let answers = [None, Some(process_counter())].map(|counter| {
        let (gate, sleep) = (&std::sync::Mutex::new(()), &sleep);
        let (closed, (tell, told)) = (gate.lock().unwrap(), std::sync::mpsc::channel());
        thread::scope(|scope| {
            let sleeper = scope.spawn(move || {
                // SAFETY: a plain call.
                tell.send(unsafe { pthread_self() }).unwrap();
                // On a busy machine it may wake before the interval has begun.
                (sleep(), drop(gate.lock()), spin(TURNS)).0
            });
            let id = told.recv().unwrap();
            settle();
            let mut finish = Some(|| (drop(closed), wake(id), sleeper.join().unwrap()).2);
            let mut answer = 0;
            let mut work = || answer = finish.take().unwrap()();
            match counter {
                Some(mut counter) => assert_turns(count(&mut counter, work), 1),
                None => work(),
            }
            answer
        })
    });
    assert_eq!(answers[0], answers[1]);
}

fn sleeps_last_their_time() {
    for sleep in SLEEPS {
        let timed = || {
            let (start, answer) = (Instant::now(), sleep(NAP));
            assert!(start.elapsed().as_nanos() >= NAP.tv_nsec as u128, "it answered {answer}");
            answer
        };
        compare(timed, |_| ());
    }
}

/// The kernel shows how long the call is now to last.
fn a_time_out_is_not_begun_again() {
    const HOUR: usize = 3_600_000;
    let (tell, told) = std::sync::mpsc::channel();
    thread::spawn(move || {
        tell.send(call(SYS_gettid, &[])).unwrap();
        call(SYS_epoll_wait, &[epoll(), at(&mut [0_u64; 2]), 1, HOUR])
    });
    let (start, tid) = (Instant::now(), told.recv().unwrap());
    settle();
    thread::sleep(Duration::from_millis(300));
    count(&mut process_counter(), settle);
    let line = std::fs::read_to_string(format!("/proc/self/task/{tid}/syscall")).unwrap();
    let left = usize::from_str_radix(&line.split(' ').nth(4).unwrap()[2..], 16).unwrap();
    assert!((1..=start.elapsed().as_millis() as usize + 50).contains(&(HOUR - left)), "{line}");
}

extern "C" fn nothing(_: i32, _: *mut siginfo_t, _: *mut c_void) {}

/// Calls that only a signal ends.
const WAITS: [fn() -> i64; 6] = [
    || call(SYS_pause, &[]),
    || call(SYS_rt_sigsuspend, &[at(&mut 0_u64), 8]),
    || call(SYS_epoll_wait, &[epoll(), at(&mut [0_u64; 2]), 1, usize::MAX]),
    || call(SYS_epoll_wait, &[epoll(), at(&mut [0_u64; 2]), 1, 3_600_000]),
    || call(SYS_nanosleep, &[at(&mut [3600_u64, 0])]),
    || call(SYS_read, &[call(SYS_eventfd2, &[]) as usize, at(&mut 0_u64), 8]),
];

fn waits_end_with_their_signal() {
    install(SIGUSR1, nothing, 0);
    // SAFETY: the thread is not joined yet.
    WAITS.into_iter().for_each(|wait| compare(wait, |id| _ = unsafe { pthread_kill(id, SIGUSR1) }));
}

fn sleepers_that_are_given_back_sleep_on() {
    install(SIGUSR1, nothing, 0);
    let timed = |sleep: fn(timespec) -> i64| {
        let (start, answer) = (Instant::now(), sleep(timespec { tv_sec: 1, tv_nsec: 0 }));
        assert!(start.elapsed().as_secs() >= 1 && answer != -i64::from(EINTR), "{answer}");
    };
    let sleepers = SLEEPS.map(|sleep| thread::spawn(move || timed(sleep)));
    let (waiters, mut counter) = (WAITS.map(thread::spawn), process_counter());
    settle();
    (0..3).for_each(|_| assert_turns(count(&mut counter, || spin(TURNS)), 1));
    assert!(!waiters.iter().any(thread::JoinHandle::is_finished));
    for waiter in waiters {
        // SAFETY: the thread is not joined yet.
        unsafe { pthread_kill(waiter.as_pthread_t(), SIGUSR1) };
        assert_eq!(waiter.join().unwrap(), -i64::from(EINTR));
    }
    sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
}

const BYTES: usize = 1 << 20;

fn transfers_are_whole() {
    let data: Vec<_> = (0..BYTES).map(|index| (index % 251) as u8).collect();
    let (near, far) = UnixStream::pair().unwrap();
    let file = near.as_raw_fd() as usize;
    let received = std::sync::Mutex::new(vec![0; BYTES]);
    let buffer = received.lock().unwrap().as_mut_ptr() as usize;
    // The data are compared outside of the interval.
    let check =
        || assert!(received.lock().unwrap().iter_mut().map(std::mem::take).eq(data.clone()));

    let read = |_| (&far).read_exact(&mut received.lock().unwrap()).unwrap();
    compare(|| call(SYS_write, &[file, data.as_ptr() as usize, BYTES]), read);
    check();
    let receive = || {
        (&far).write_all(&data[..1000]).unwrap();
        call(SYS_recvfrom, &[file, buffer, BYTES, MSG_WAITALL as usize])
    };
    compare(receive, |_| (&far).write_all(&data[1000..]).unwrap());
    check();
    compare(|| call(SYS_read, &[file, buffer, BYTES]), |_| (&far).write_all(b"abc").unwrap());
}

fn a_call_that_cannot_be_resumed_is_left_alone() {
    static DATA: [u8; BYTES] = [0; BYTES];
    let (near, mut far) = UnixStream::pair().unwrap();
    let mut writer = Some(thread::spawn(move || {
        let part = [DATA.as_ptr() as usize, BYTES];
        call(SYS_writev, &[near.as_raw_fd() as usize, from_ref(&part) as usize, 1])
    }));
    let mut counter = process_counter();
    settle();
    assert_turns(count(&mut counter, || spin(TURNS)), 1);
    assert_missing(&mut counter, "cannot interrupt unnoticed", || {
        far.read_exact(&mut vec![0; BYTES]).unwrap();
        assert_eq!(writer.take().unwrap().join().unwrap(), BYTES as i64);
    });
}

/// The vector registers, the x87 stack, the rounding mode, the flags and the signal mask.
fn registers_are_kept() {
    let sleep = || {
        let (mut nap, mut mask, mut rounding) = (NAP, 1_u64 << (SIGUSR2 - 1), 0x7f80_u32);
        let (mut vector, mut pi, carry): (f64, f64, u8);
        (vector, pi) = (1.25, 0.0);
        call(SYS_rt_sigprocmask, &[SIG_SETMASK as usize, at(&mut mask), 0, 8]);
        // SAFETY: the thread does no arithmetic in its new rounding mode.
        unsafe {
            std::arch::asm!("ldmxcsr [r8]", "fldpi", "stc", "syscall", "setc dl", "fstp qword ptr [r9]",
                "stmxcsr [r8]", in("r8") &raw mut rounding, in("r9") &raw mut pi, out("dl") carry,
                inout("xmm7") vector, inout("rax") SYS_nanosleep => _, in("rdi") at(&mut nap),
                in("rsi") 0, clobber_abi("C"));
        }
        call(SYS_rt_sigprocmask, &[SIG_BLOCK as usize, 0, at(&mut mask), 8]);
        assert_eq!((vector, pi, carry, rounding), (1.25, std::f64::consts::PI, 1, 0x7f80));
        mask as i64
    };
    compare(sleep, |_| ());
}

/// They wake and go to sleep all the time, through the C library.
fn restless_sleepers_are_never_interrupted() {
    const SHORT: timespec = timespec { tv_sec: 0, tv_nsec: 200_000 };
    // SAFETY: each is given a local or nothing.
    let sleep = || unsafe {
        let (file, mut event) = (epoll_create1(0), std::mem::zeroed());
        loop {
            let start = Instant::now();
            assert_eq!(nanosleep(&SHORT, std::ptr::null_mut()), 0);
            assert_eq!(poll(std::ptr::null_mut(), 0, 1), 0);
            assert_eq!(ppoll(std::ptr::null_mut(), 0, &SHORT, std::ptr::null()), 0);
            assert_eq!(epoll_wait(file, &raw mut event, 1, 1), 0);
            assert!(start.elapsed() >= Duration::from_micros(2400));
        }
    };
    let (sleepers, mut counter) = ([(); 3].map(|()| thread::spawn(sleep)), process_counter());
    for round in 0..200 {
        count(&mut counter, || ());
        thread::sleep(Duration::from_micros(round * 10));
    }
    assert!(sleepers.iter().all(|sleeper| !sleeper.is_finished()));
}

/// They move on so often that some signals find them in another call than the engine saw.
fn nor_are_those_that_use_syscall() {
    const SOURCE: &str = "
        #include <sys/syscall.h>
        #include <time.h>
        #include <unistd.h>
        void sleep_until_disturbed(void) {
            for (;;) {
                struct timespec nap = {0, 100000};
                if (syscall(SYS_nanosleep, &nap, 0) || syscall(SYS_ppoll, 0, 0, &nap, 0, 8)) return;
            }
        }";
    let library = Library::compile("cc", "c", "restless", SOURCE).unwrap();
    // SAFETY: the function has this type.
    let sleep: extern "C" fn() =
        unsafe { std::mem::transmute(library.open(c"sleep_until_disturbed").1) };
    let sleepers = [(); 3].map(|()| thread::spawn(move || sleep()));
    let (mut counter, start) = (process_counter(), Instant::now());
    // On a busy machine each round takes long.
    for round in (0..500).take_while(|_| start.elapsed().as_secs() < 10) {
        count(&mut counter, || ());
        thread::sleep(Duration::from_micros(400 + round % 100));
    }
    assert!(sleepers.iter().all(|sleeper| !sleeper.is_finished()));
}
