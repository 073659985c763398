//! Threads and processes that start or end inside an interval.

use std::cell::RefCell;
use std::ffi::c_void;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::channel;
use std::thread;

use hwtally::Counter;

use super::signals::{all_actions, install, spinner};
use super::support::{assert_counts, count, counter, exact, finish_child, spin, wait_for};

cases! {
    Shared: a_spawned_thread_is_not_counted_and_can_count, commands_run_and_are_not_counted;
    Alone: a_fork_goes_on_in_both, a_fork_beside_a_counting_thread_is_clean,
        a_thread_ends_in_an_interval, a_thread_ends_by_a_bare_system_call,
        destructors_of_a_thread_can_count, the_process_exits_in_an_interval,
        a_leaked_counter_harms_no_other, short_threads_reuse_memory, the_thread_is_as_it_was;
    Program: exit_in_an_interval;
}

const LONG: u64 = 5_000_000;

fn a_spawned_thread_is_not_counted_and_can_count() {
    let child = || {
        spin(LONG);
        assert_counts(&mut counter());
    };
    assert!(count(&mut counter(), || thread::spawn(child).join().unwrap()) < LONG);
}

fn commands_run_and_are_not_counted() {
    for by_fork in [false, true] {
        let mut command = Command::new("sh");
        command.args(["-c", "echo out; exit 3"]);
        if by_fork {
            // SAFETY: the closure only computes. With one, `Command` uses `fork`.
            unsafe {
                command.pre_exec(|| {
                    spin(LONG);
                    Ok(())
                })
            };
        }
        let (output, tally) = counter().measure(|| command.output().unwrap()).unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), &b"out\n"[..]));
        assert!(exact(&tally) < LONG);
    }
    let absent = counter().measure(|| Command::new("/no/such/program").status()).unwrap().0;
    assert_eq!(absent.unwrap_err().kind(), std::io::ErrorKind::NotFound);
}

fn a_fork_goes_on_in_both() {
    install(libc::SIGUSR1, spinner, 0);
    let (before, mut counter) = (all_actions(), counter());
    counter.begin().unwrap();
    // SAFETY: this process has one thread.
    let child = unsafe { libc::fork() };
    spin(if child == 0 { 10 * LONG } else { LONG });
    let tally = counter.end().unwrap();
    if child == 0 {
        finish_child(|| {
            assert!(tally["instructions"].reason().unwrap().to_string().contains("fork"));
            assert_counts(&mut counter);
            assert_eq!(all_actions(), before);
        });
    }
    assert_eq!(wait_for(child), 0);
    assert!((2 * LONG..2 * LONG + 5000).contains(&exact(&tally)), "{tally}");
}

fn a_fork_beside_a_counting_thread_is_clean() {
    install(libc::SIGUSR1, spinner, 0);
    let before = all_actions();
    let ((begun, has_begun), (end, may_end)) = (channel(), channel::<()>());
    let other =
        thread::spawn(move || count(&mut counter(), || _ = (begun.send(()), may_end.recv())));
    has_begun.recv().unwrap();
    // SAFETY: the other thread holds no lock that the child needs.
    let child = unsafe { libc::fork() };
    if child == 0 {
        finish_child(|| {
            assert_eq!(all_actions(), before);
            assert_counts(&mut counter());
            assert_eq!(all_actions(), before);
        });
    }
    assert_eq!(wait_for(child), 0);
    drop(end);
    other.join().unwrap();
}

/// Runs `start` on a thread that Rust does not know, and checks what it leaves behind.
fn assert_thread_ends_cleanly(start: extern "C" fn(*mut c_void) -> *mut c_void) {
    install(libc::SIGUSR1, spinner, 0);
    let before = all_actions();
    for _ in 0..3 {
        let mut id = 0;
        // SAFETY: the thread is made and joined with the defaults.
        unsafe {
            libc::pthread_create(&raw mut id, std::ptr::null(), start, std::ptr::null_mut());
            assert_eq!(libc::pthread_join(id, std::ptr::null_mut()), 0);
        }
        assert_eq!(all_actions(), before);
    }
    assert_counts(&mut counter());
}

fn begin_for_good() -> &'static mut Counter {
    let counter = Box::leak(Box::new(counter()));
    counter.begin().unwrap();
    counter
}

fn a_thread_ends_in_an_interval() {
    extern "C" fn start(_: *mut c_void) -> *mut c_void {
        assert_counts(&mut counter());
        begin_for_good();
        std::ptr::null_mut()
    }
    assert_thread_ends_cleanly(start);
}

fn a_thread_ends_by_a_bare_system_call() {
    extern "C" fn start(_: *mut c_void) -> *mut c_void {
        assert_counts(&mut counter());
        begin_for_good();
        // SAFETY: the thread owns nothing that must be dropped.
        unsafe { libc::syscall(libc::SYS_exit, 0) as *mut c_void }
    }
    assert_thread_ends_cleanly(start);
}

fn destructors_of_a_thread_can_count() {
    struct EndsLate(Counter);
    impl Drop for EndsLate {
        fn drop(&mut self) {
            spin(LONG);
            assert!(exact(&self.0.end().unwrap()) > 2 * LONG);
            assert_counts(&mut self.0);
        }
    }
    thread_local!(static LATE: RefCell<Option<EndsLate>> = const { RefCell::new(None) });
    /// Runs after the engine's own destructor, as its key is made later.
    extern "C" fn later_still(counter: *mut c_void) {
        // SAFETY: the value of the key is a leaked counter.
        let counter = unsafe { &mut *counter.cast::<Counter>() };
        let tally = counter.end().unwrap();
        assert!(tally["instructions"].reason().unwrap().to_string().contains("outlasted"));
        assert_counts(counter);
    }
    let thread = thread::spawn(|| {
        LATE.with_borrow_mut(|late| late.insert(EndsLate(counter())).0.begin().unwrap());
        let mut key = 0;
        // SAFETY: the destructor expects this value.
        unsafe {
            libc::pthread_key_create(&raw mut key, Some(later_still));
            libc::pthread_setspecific(key, std::ptr::from_mut(begin_for_good()).cast());
        }
    });
    thread.join().unwrap();
}

fn exit_in_an_interval() {
    static mut OPEN: *mut Counter = std::ptr::null_mut();
    extern "C" fn report() {
        // SAFETY: it is the leaked counter of this thread.
        print!("{}", exact(&unsafe { &mut *OPEN }.end().unwrap()) / LONG);
    }
    // Another thread is in the engine for ever.
    thread::spawn(|| counter().measure(|| spin(0)).is_ok());
    // SAFETY: only this thread uses the counter.
    unsafe {
        libc::atexit(report);
        OPEN = begin_for_good();
    }
    spin(LONG);
    std::process::exit(9);
}

fn the_process_exits_in_an_interval() {
    let output = super::run("lifetimes::exit_in_an_interval");
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(9), &b"2"[..]), "{output:?}");
}

fn a_leaked_counter_harms_no_other() {
    begin_for_good();
    assert_counts(&mut counter());
    let mut dropped_while_open = counter();
    dropped_while_open.begin().unwrap();
    drop(dropped_while_open);
    assert_counts(&mut counter());
}

fn short_threads_reuse_memory() {
    let address_space_after = |threads| {
        (0..threads).for_each(|_| thread::spawn(|| assert_counts(&mut counter())).join().unwrap());
        std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().to_owned()
    };
    assert_eq!(address_space_after(3), address_space_after(100));
}

fn the_thread_is_as_it_was() {
    let state = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let lines = status.lines().filter(|line| {
            ["SigBlk", "SigIgn", "SigCgt", "Threads"].iter().any(|name| line.starts_with(name))
        });
        (lines.collect::<String>(), std::fs::read_dir("/proc/self/fd").unwrap().count())
    };
    // SAFETY: the set is plain data.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&raw mut set, libc::SIGUSR2);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
    }
    let (before, mut counter) = (state(), counter());
    count(&mut counter, || assert_eq!(state(), before));
    assert_eq!(state(), before);

    // SAFETY: `errno` is this thread's.
    let errno = || unsafe { &mut *libc::__errno_location() };
    let mut reading = counter.reading();
    *errno() = 1234;
    counter.begin().unwrap();
    counter.end_into(&mut reading).unwrap();
    assert_eq!(*errno(), 1234);
}
