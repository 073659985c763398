//! Counters of the whole process.

use std::hint::black_box;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier};
use std::thread::{self, JoinHandle};

use hwtally::{Counter, SourceChoice, Target};

use super::Verdict;
use super::signals::{all_actions, install, spinner, wait_until_set};
use super::support::{
    Library, assert_counts, assert_spins, count, counter, exact, finish_child, measure, spin,
    wait_for,
};

cases! {
    Alone: one_thread_counts_as_it_does_alone, new_threads_are_counted, a_pool_is_counted,
        a_running_thread_is_taken_and_read, threads_come_and_go_meanwhile,
        threads_that_block_every_signal_are_counted, a_thread_out_of_reach_is_reported_if_it_runs,
        thread_counters_nest, process_counters_overlap, the_library_is_left_out_on_every_thread,
        every_thread_has_the_models, children_are_left_out, a_fork_starts_afresh,
        threads_are_given_back, a_thread_that_detaches_is_reported_and_taken_again,
        an_interval_ends_with_its_thread, handlers_are_counted_on_every_thread,
        a_pool_can_be_cancelled_afterwards, a_printed_tally_names_one_thread,
        the_first_thread_may_have_ended;
}

/// Those that assert the same under `hwtally stat`.
pub const IN_A_COMMAND: [&str; 9] = [
    "process::one_thread_counts_as_it_does_alone",
    "process::new_threads_are_counted",
    "process::a_pool_is_counted",
    "process::a_running_thread_is_taken_and_read",
    "process::thread_counters_nest",
    "process::process_counters_overlap",
    "process::the_library_is_left_out_on_every_thread",
    "process::children_are_left_out",
    "process::a_fork_starts_afresh",
];

/// Far more than threads need to start, to meet and to end, and far less than their work.
const SLACK: u64 = 100_000;
pub const TURNS: u64 = 1_000_000;

pub fn process_counter() -> Counter {
    counter_of(["instructions"])
}

fn counter_of<const N: usize>(events: [&str; N]) -> Counter {
    let builder = Counter::builder().source(SourceChoice::Emulated).target(Target::ThisProcess);
    builder.build(events).unwrap()
}

/// Asserts that `count` is that of so many calls of `spin(TURNS)`.
#[track_caller]
pub fn assert_turns(count: u64, times: u64) {
    let least = 2 * TURNS * times;
    assert!((least..least + SLACK).contains(&count), "{count} instructions for {times} spins");
}

/// Threads that each do a job whenever they are told, and sleep in between.
pub struct Pool {
    meeting: Arc<(Barrier, AtomicU64)>,
    threads: Vec<JoinHandle<()>>,
}

impl Pool {
    pub fn new(size: usize, prepare: fn(), job: fn()) -> Self {
        let meeting = Arc::new((Barrier::new(size + 1), AtomicU64::new(0)));
        let start = |_| {
            let meeting = Arc::clone(&meeting);
            thread::spawn(move || {
                prepare();
                while (meeting.0.wait(), meeting.0.wait(), meeting.1.load(SeqCst)).2 == 0 {
                    job();
                }
            })
        };
        let threads = (0..size).map(start).collect();
        meeting.0.wait();
        Self { meeting, threads }
    }

    pub fn spinning(size: usize) -> Self {
        Self::new(size, || (), || spin(TURNS))
    }

    pub fn run(&self) {
        self.meeting.0.wait();
        self.meeting.0.wait();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.meeting.1.store(1, SeqCst);
            self.meeting.0.wait();
            self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        }
    }
}

fn multiply() {
    black_box(black_box(1.5_f64) * 2.5);
}

fn in_threads(threads: usize, job: impl Fn() + Sync) {
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(&job))));
}

fn one_thread_counts_as_it_does_alone() {
    let (mut whole, mut own) = (process_counter(), counter());
    for turns in [1, 1, 1000] {
        let mut work = || spin(turns);
        assert_eq!(exact(&measure(&mut whole, &mut work)), exact(&measure(&mut own, &mut work)));
    }
}

fn new_threads_are_counted() {
    let mut counter = process_counter();
    for _ in 0..3 {
        let with_child = || in_threads(1, || spin(TURNS));
        assert_turns(count(&mut counter, || in_threads(3, || (spin(TURNS), with_child()).0)), 6);
    }
}

fn a_pool_is_counted() {
    let (pool, mut counter) = (Pool::spinning(4), process_counter());
    for times in [1, 0, 2, 1, 0, 0, 3] {
        assert_turns(count(&mut counter, || (0..times).for_each(|_| pool.run())), 4 * times);
        if times == 1 {
            pool.run();
        }
    }
}

/// The thread spins with no system call. It is still running at each reading.
fn a_running_thread_is_taken_and_read() {
    static ORDERS: AtomicU64 = AtomicU64::new(0);
    static DONE: AtomicU64 = AtomicU64::new(0);
    thread::spawn(|| {
        loop {
            wait_until_set(&ORDERS);
            ORDERS.store(0, SeqCst);
            (0..1000).for_each(|_| multiply());
            DONE.store(1, SeqCst);
        }
    });
    let mut counter = counter_of(["flops"]);
    for _ in 0..5 {
        counter.begin().unwrap();
        for round in 1..=3 {
            ORDERS.store(1, SeqCst);
            while DONE.swap(0, SeqCst) == 0 {
                thread::yield_now();
            }
            assert_eq!(counter.read().unwrap()["flops"].count(), Some(1000 * round));
        }
        assert_eq!(counter.end().unwrap()["flops"].count(), Some(3000));
    }
}

/// Each thread multiplies, if it sees that an interval is open, and says so before that can end.
fn threads_come_and_go_meanwhile() {
    static OPEN: std::sync::Mutex<Option<u64>> = std::sync::Mutex::new(None);
    fn relay() {
        if let Some(done) = &mut *OPEN.lock().unwrap() {
            multiply();
            *done += 1;
        }
        thread::spawn(relay);
    }
    (0..2).for_each(|_| relay());
    let mut counter = counter_of(["flops"]);
    for _ in 0..30 {
        counter.begin().unwrap();
        *OPEN.lock().unwrap() = Some(0);
        while *OPEN.lock().unwrap() < Some(3) {
            thread::yield_now();
        }
        let done = OPEN.lock().unwrap().take();
        let tally = counter.end().unwrap();
        assert_eq!(tally["flops"].count(), done, "{tally}");
    }
}

fn threads_that_block_every_signal_are_counted() {
    // SAFETY: the set is plain data.
    let block = || unsafe {
        let mut set = std::mem::zeroed();
        libc::sigfillset(&raw mut set);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
    };
    let pool = Pool::new(2, block, || spin(TURNS));
    assert_turns(count(&mut process_counter(), || pool.run()), 2);
}

#[track_caller]
pub fn assert_missing(counter: &mut Counter, words: &str, mut work: impl FnMut()) {
    let tally = measure(counter, &mut work);
    let reason = tally["instructions"].reason().map(ToString::to_string);
    assert!(reason.is_some_and(|reason| reason.contains(words)), "{tally}");
}

/// Waits until every other thread sleeps.
pub fn settle() {
    settle_but(0);
}

fn settle_but(running: usize) {
    let is_awake = |task: std::io::Result<std::fs::DirEntry>| {
        let status = std::fs::read_to_string(task.unwrap().path().join("status"));
        status.is_ok_and(|status| !status.contains("State:\tS"))
    };
    while std::fs::read_dir("/proc/self/task").unwrap().map(is_awake).filter(|&is| is).count()
        > 1 + running
    {
        thread::yield_now();
    }
}

fn a_thread_out_of_reach_is_reported_if_it_runs() {
    // SAFETY: the kernel only reads the set.
    let block = || _ = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, 0, &u64::MAX, 0, 8) };
    let (pool, mut counter) = (Pool::new(1, block, || spin(TURNS)), process_counter());
    for _ in 0..2 {
        settle();
        assert_turns(count(&mut counter, || spin(TURNS)), 1);
        assert_missing(&mut counter, "could not be sent the signal", || pool.run());
    }
    drop(pool);
    assert_turns(count(&mut counter, || spin(TURNS)), 1);
}

fn thread_counters_nest() {
    let pool = Pool::new(2, || (), || assert_turns(count(&mut counter(), || spin(TURNS)), 1));
    let (mut whole, mut own) = (process_counter(), counter());
    for _ in 0..3 {
        let inner = || assert_turns(count(&mut own, || (spin(TURNS), pool.run()).0), 1);
        assert_turns(count(&mut whole, inner), 3);
        let inner = || assert_turns(count(&mut whole, || (spin(TURNS), pool.run()).0), 3);
        assert_turns(count(&mut own, inner), 1);
    }
}

pub fn process_counters_overlap() {
    let pool = Pool::spinning(2);
    let ((begun, has_begun), (end, may_end)) = (channel(), channel());
    let mut first = process_counter();
    first.begin().unwrap();
    pool.run();
    let second = thread::spawn(move || {
        count(&mut process_counter(), || _ = (begun.send(()), may_end.recv()))
    });
    has_begun.recv().unwrap();
    pool.run();
    assert_turns(exact(&first.end().unwrap()), 4);
    pool.run();
    spin(TURNS);
    end.send(()).unwrap();
    assert_turns(second.join().unwrap(), 5);
}

/// Each of these counters takes the library many thousands of instructions.
fn the_library_is_left_out_on_every_thread() {
    let job = || {
        let counters = [(); 50].map(|()| Counter::new(["wall-time"]).unwrap());
        spin(TURNS);
        drop(counters);
    };
    let beside_work = count(&mut counter(), job) - 2 * TURNS;
    let (pool, mut counter) = (Pool::new(2, || (), job), process_counter());
    assert_turns(count(&mut counter, || (pool.run(), in_threads(1, job)).0) - 3 * beside_work, 3);
}

fn every_thread_has_the_models() {
    const LINES: u64 = 1 << 14;
    fn sweep() {
        static DATA: [[AtomicU64; 8]; LINES as usize] =
            [const { [const { AtomicU64::new(0) }; 8] }; LINES as usize];
        black_box(&DATA).iter().for_each(|line| _ = black_box(line[0].load(SeqCst)));
    }
    let pool = Pool::new(2, || (), sweep);
    count(&mut process_counter(), || pool.run());
    let builder = Counter::builder().source(SourceChoice::Emulated).cache("l1d=16K/4/64");
    let mut modelled =
        builder.target(Target::ThisProcess).build(["L1-dcache-load-misses"]).unwrap();
    for _ in 0..2 {
        let tally = measure(&mut modelled, &mut || (pool.run(), in_threads(1, sweep), settle()).0);
        let misses = tally["L1-dcache-load-misses"].count().unwrap_or_default();
        assert!((3 * LINES..4 * LINES).contains(&misses), "{tally}");
    }
    drop(modelled);
    assert_turns(count(&mut process_counter(), || spin(TURNS)), 1);
}

fn children_are_left_out() {
    let work = || {
        // SAFETY: the child only computes.
        let child = unsafe { libc::fork() };
        spin(TURNS);
        if child == 0 {
            finish_child(|| ());
        }
        assert_eq!(wait_for(child), 0);
        assert!(Command::new("true").status().unwrap().success());
    };
    assert_turns(count(&mut process_counter(), || in_threads(1, work)), 1);
}

fn a_fork_starts_afresh() {
    let (pool, mut counter) = (Pool::spinning(2), process_counter());
    counter.begin().unwrap();
    pool.run();
    settle();
    // SAFETY: the other threads hold no lock that the child needs.
    let child = unsafe { libc::fork() };
    if child == 0 {
        finish_child(|| {
            assert_eq!(counter.end().unwrap()["instructions"].count(), None);
            let pool = Pool::spinning(3);
            assert_turns(count(&mut counter, || pool.run()), 3);
        });
    }
    assert_eq!(wait_for(child), 0);
    assert!(exact(&counter.end().unwrap()) > 4 * TURNS);
}

/// The handlers are bare again only when no thread is left in the engine.
fn threads_are_given_back() {
    static STOP: AtomicU64 = AtomicU64::new(0);
    install(libc::SIGUSR1, spinner, 0);
    let (before, pool) = (all_actions(), Pool::spinning(2));
    let runner = thread::spawn(|| wait_until_set(&STOP));
    let mut counter = process_counter();
    for _ in 0..3 {
        count(&mut counter, || (pool.run(), settle_but(1)).0);
        assert_eq!(all_actions(), before);
    }
    // After many intervals in a row, a sleeper leaves only when it wakes.
    (0..100).for_each(|_| _ = count(&mut counter, || ()));
    pool.run();
    while all_actions() != before {
        thread::yield_now();
    }
    STOP.store(1, SeqCst);
    runner.join().unwrap();
    assert_counts(&mut self::counter());
}

fn a_thread_that_detaches_is_reported_and_taken_again() {
    static DETACHES: AtomicU64 = AtomicU64::new(1);
    let job = || {
        if DETACHES.swap(0, SeqCst) == 1 {
            // SAFETY: a far return to the next instruction.
            unsafe {
                std::arch::asm!("mov {0:e}, cs", "push {0}", "lea {0}, [rip + 2f]", "push {0}",
                    "retfq", "2:", out(reg) _);
            }
        }
        spin(TURNS);
    };
    let (pool, mut counter) = (Pool::new(1, || (), job), process_counter());
    assert_missing(&mut counter, "does not support", || pool.run());
    assert_turns(count(&mut counter, || pool.run()), 1);
}

fn an_interval_ends_with_its_thread() {
    install(libc::SIGUSR1, spinner, 0);
    let before = all_actions();
    thread::spawn(|| Box::leak(Box::new(process_counter())).begin().unwrap()).join().unwrap();
    let mut counter = process_counter();
    assert_spins(1, |turns| count(&mut counter, || spin(turns)));
    assert_eq!(all_actions(), before);
}

/// A thread installs the handler in the interval, and removes it again.
fn handlers_are_counted_on_every_thread() {
    extern "C" fn handler(_: i32, _: *mut libc::siginfo_t, _: *mut std::ffi::c_void) {
        spin(TURNS);
    }
    let job = || {
        install(libc::SIGUSR1, handler, 0);
        // SAFETY: the signal has a handler.
        unsafe { (libc::raise(libc::SIGUSR1), libc::signal(libc::SIGUSR1, libc::SIG_DFL)) };
    };
    let (pool, mut counter) = (Pool::new(1, || (), job), process_counter());
    (0..3).for_each(|_| assert_turns(count(&mut counter, || pool.run()), 1));
}

/// The C library installs its handler only then, and that unwinds from the thread's system call.
fn a_pool_can_be_cancelled_afterwards() -> Verdict {
    const SOURCE: &str = r#"
        #include <pthread.h>
        #include <unistd.h>
        static int unwound;
        struct Guard { ~Guard() { unwound = 1; } };
        static void *idle(void *) { Guard guard; for (;;) pause(); }
        extern "C" int around(void (*work)()) {
            pthread_t thread;
            pthread_create(&thread, 0, idle, 0), work(), pthread_cancel(thread), pthread_join(thread, 0);
            return unwound;
        }"#;
    extern "C" fn work() {
        settle();
        count(&mut process_counter(), || ());
    }
    let library = Library::compile("c++", "c++", "cancel", SOURCE)?;
    // SAFETY: the function has this type.
    let around: extern "C" fn(extern "C" fn()) -> i32 =
        unsafe { std::mem::transmute(library.open(c"around").1) };
    assert_eq!(around(work), 1);
    Ok(())
}

fn a_printed_tally_names_one_thread() {
    let printed = [counter(), process_counter()].map(|mut counter| {
        measure(&mut counter, &mut || ()).to_string().contains("calling thread only")
    });
    assert_eq!(printed, [true, false]);
}

/// It stays in the kernel's list, and answers no signal.
fn the_first_thread_may_have_ended() {
    thread::spawn(|| {
        while !std::fs::read_to_string("/proc/self/status").unwrap().contains("State:\tZ") {
            thread::yield_now();
        }
        finish_child(|| {
            let (pool, mut counter) = (Pool::spinning(2), process_counter());
            assert_turns(count(&mut counter, || pool.run()), 2);
        })
    });
    // SAFETY: the thread owns nothing that must be dropped.
    unsafe { libc::syscall(libc::SYS_exit, 1) };
}
