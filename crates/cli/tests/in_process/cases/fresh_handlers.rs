//! Handlers that the engine has not seen installed, and intervals that need nothing of it.

use std::arch::naked_asm;
use std::ffi::c_void;
use std::process::Command;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use hwtally::{Counter, Tally};
use libc::{SIGBUS, SIGFPE, SIGSEGV, SIGUSR1, SIGVTALRM, siginfo_t};

use super::command_line;
use super::signals::{assert_blames_a_handler, install, wait_until_set};
use super::support::{count, counter, exact, measure, spin};

cases! {
    Alone: a_new_timer_never_gives_a_short_count, a_handler_that_comes_and_goes_is_reported,
        so_is_one_that_raw_calls_remove,
        a_fresh_fault_handler_sees_the_program, preemption_loses_no_count,
        a_handler_that_interrupts_the_library_is_counted, so_is_one_at_a_gate,
        the_c_librarys_handler_is_counted,
        without_rseq_every_interval_looks;
    Program: a_new_timer_is_counted;
}

const TURNS: u64 = 100_000;
static HANDLED: AtomicU64 = AtomicU64::new(1);

extern "C" fn work(_: i32, _: *mut siginfo_t, _: *mut c_void) {
    spin(TURNS);
    HANDLED.fetch_add(1, SeqCst);
}

/// The signal comes after `first` microseconds, and then again and again unless the next is 0.
fn set_timer(which: i32, first: i64, microseconds: i64) {
    let [it_value, it_interval] =
        [first, microseconds].map(|tv_usec| libc::timeval { tv_sec: 0, tv_usec });
    // SAFETY: a plain call.
    unsafe { libc::setitimer(which, &libc::itimerval { it_interval, it_value }, null_mut()) };
}

/// An interval with no system call that waits for `flag`. Also gives the instructions of the wait,
/// and the time stamp at its start.
fn wait_for(counter: &mut Counter, flag: &AtomicU64) -> (Tally, u64, u64) {
    let (mut turns, mut begun) = (0, 0);
    let tally = measure(counter, &mut || (begun, turns) = (ticks(), wait_until_set(flag)));
    (tally, 3 * turns, begun)
}

fn ticks() -> u64 {
    // SAFETY: only reads the clock.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Installs a handler that removes itself, and waits for it.
fn await_new_timer(counter: &mut Counter) -> (Tally, u64, u64) {
    install(SIGVTALRM, work, libc::SA_RESETHAND);
    HANDLED.store(0, SeqCst);
    set_timer(libc::ITIMER_VIRTUAL, 20_000, 0);
    wait_for(counter, &HANDLED)
}

/// A counter that has translated both ways through [`wait_for`], and no longer needs the engine.
fn warm_counter() -> Counter {
    let mut counter = counter();
    await_new_timer(&mut counter);
    (0..3).for_each(|_| drop(wait_for(&mut counter, &HANDLED)));
    counter
}

/// Has the engine look at every handler, by letting the last look grow old. Returns a time stamp
/// from before that.
fn survey(counter: &mut Counter) -> u64 {
    thread::sleep(Duration::from_millis(20));
    let before = ticks();
    wait_for(counter, &AtomicU64::new(1));
    before
}

/// The engine cannot know of a handler that comes right after it has looked. A trial in which the
/// machine has held the thread up is made again.
fn a_new_timer_never_gives_a_short_count() {
    const AT_ONCE: u64 = 2_000_000;
    let mut counter = warm_counter();
    let tally = loop {
        wait_for(&mut counter, &HANDLED);
        let surveyed = survey(&mut counter);
        let (tally, _, begun) = await_new_timer(&mut counter);
        if begun - surveyed < AT_ONCE {
            break tally;
        }
    };
    assert_blames_a_handler(&tally);
    thread::sleep(Duration::from_millis(20));
    let (tally, waiting, _) = await_new_timer(&mut counter);
    assert!(exact(&tally) - waiting > 2 * TURNS);
}

fn a_new_timer_is_counted() {
    let mut counter = warm_counter();
    survey(&mut counter);
    let (tally, waiting, _) = await_new_timer(&mut counter);
    assert!(exact(&tally) - waiting > 2 * TURNS);
}

/// The C library registers no rseq if it is told so, and never did before its version 2.35.
fn without_rseq_every_interval_looks() {
    for name in ["a_new_timer_is_counted", "a_handler_that_comes_and_goes_is_reported"] {
        let [program, arguments @ ..] = command_line(&format!("fresh_handlers::{name}"));
        let mut command = Command::new(program);
        let output = command.args(arguments).env("GLIBC_TUNABLES", "glibc.pthread.rseq=0").output();
        assert!(output.as_ref().unwrap().status.success(), "{name}: {output:?}");
    }
}

/// Has another thread do `job` during a warm interval. It is told when by a counter of turns.
fn meanwhile(counter: &mut Counter, job: impl FnOnce() + Send) -> (Tally, u64) {
    /// A turn takes three instructions. It waits far down the stack, where nothing that comes
    /// after it overwrites a signal's frame.
    #[unsafe(naked)]
    extern "C" fn count_until_set(flag: &AtomicU64, turns: &AtomicU64) {
        naked_asm!(
            "sub rsp, 16384",
            "2: inc qword ptr [rsi]",
            "cmp qword ptr [rdi], 0",
            "je 2b",
            "add rsp, 16384",
            "ret"
        )
    }
    let (done, turns) = (AtomicU64::new(0), AtomicU64::new(0));
    thread::scope(|scope| {
        scope.spawn(|| {
            while turns.load(SeqCst) < 2 {
                thread::yield_now();
            }
            (job(), done.store(1, SeqCst))
        });
        (measure(counter, &mut || count_until_set(&done, &turns)), 3 * turns.load(SeqCst))
    })
}

/// Both in place of the default action and of another handler, and more than once.
fn a_handler_that_comes_and_goes_is_reported() {
    extern "C" fn other(_: i32, _: *mut siginfo_t, _: *mut c_void) {}
    // SAFETY: a plain call.
    let (mut counter, id) = (counter(), unsafe { libc::pthread_self() });
    for round in 0..6 {
        if round == 3 {
            install(SIGUSR1, other, 0);
            thread::sleep(Duration::from_millis(20));
        }
        // SAFETY: the action is plain data, and the thread waits for this.
        let job = || unsafe {
            let mut old = std::mem::zeroed();
            libc::sigaction(SIGUSR1, std::ptr::null(), &raw mut old);
            HANDLED.store(0, SeqCst);
            install(SIGUSR1, work, 0);
            libc::pthread_kill(id, SIGUSR1);
            wait_until_set(&HANDLED);
            libc::sigaction(SIGUSR1, &raw const old, null_mut());
        };
        let calm = [(); 2].map(|()| meanwhile(&mut counter, || ()));
        calm.iter().for_each(|(tally, _)| _ = exact(tally));
        assert_blames_a_handler(&meanwhile(&mut counter, job).0);
    }
}

/// The action is then as it was, to the last bit.
fn so_is_one_that_raw_calls_remove() {
    // SAFETY: a plain call.
    let (mut counter, id) = (counter(), unsafe { libc::pthread_self() });
    for flags in [0, libc::SA_ONSTACK] {
        // SAFETY: the action is four words, and the thread waits for this.
        let job = || unsafe {
            let mut old = [0_u64; 4];
            libc::syscall(libc::SYS_rt_sigaction, SIGUSR1, 0, &raw mut old, 8);
            HANDLED.store(0, SeqCst);
            install(SIGUSR1, work, flags);
            libc::pthread_kill(id, SIGUSR1);
            wait_until_set(&HANDLED);
            libc::syscall(libc::SYS_rt_sigaction, SIGUSR1, &raw const old, 0, 8);
        };
        (0..3).for_each(|_| _ = exact(&meanwhile(&mut counter, || ()).0));
        assert_blames_a_handler(&meanwhile(&mut counter, job).0);
    }
}

/// As a WebAssembly runtime does, the handler knows the fault by its address and skips it.
fn a_fresh_fault_handler_sees_the_program() {
    #[unsafe(naked)]
    extern "C" fn divide_by(divisor: *const u64) {
        naked_asm!("xor edx, edx", "div qword ptr [rdi]", "ret")
    }
    extern "C" fn recover(_: i32, _: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel passes a context.
        let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
        assert_eq!(registers[libc::REG_RIP as usize], divide_by as *const () as i64 + 2);
        registers[libc::REG_RIP as usize] += 3;
        spin(TURNS);
    }
    // SAFETY: it maps an empty file.
    let past_the_end = unsafe {
        let file = libc::memfd_create(c"empty".as_ptr(), 0);
        libc::mmap(null_mut(), 8, libc::PROT_READ, libc::MAP_SHARED, file, 0).cast_const().cast()
    };
    let (mut counter, [zero, one]) = (counter(), [0, 1]);
    let mut run = |divisor| count(&mut counter, || divide_by(divisor));
    let faults = [(SIGSEGV, std::ptr::null()), (SIGBUS, past_the_end), (SIGFPE, &raw const zero)];
    for (signal, divisor) in faults {
        (0..5).for_each(|_| assert!(run(&raw const one) < TURNS));
        install(signal, recover, libc::SA_RESETHAND);
        assert!(run(divisor) > 2 * TURNS);
    }
}

/// The two threads share one CPU, so each interval is interrupted.
fn preemption_loses_no_count() {
    // SAFETY: the set is plain data.
    unsafe {
        let mut one = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
        libc::sched_setaffinity(0, size_of_val(&one), &raw const one);
    }
    install(SIGUSR1, work, 0);
    let mut counter = counter();
    let counts = [(); 10].map(|()| meanwhile(&mut counter, || ()));
    let counts = counts.map(|(tally, waiting)| exact(&tally) - waiting);
    assert_eq!(counts, [counts[0]; 10]);
}

/// The library takes far longer to make a counter than the interval's own code takes, so nearly all
/// signals come then. One that comes just as the thread changes sides is reported.
fn a_handler_that_interrupts_the_library_is_counted() {
    install(libc::SIGALRM, work, 0);
    let mut counter = counter();
    HANDLED.store(0, SeqCst);
    let tally = measure(&mut counter, &mut || {
        set_timer(libc::ITIMER_REAL, 3000, 3000);
        while HANDLED.load(SeqCst) < 5 {
            drop(Counter::new(["wall-time"; 50]));
        }
        set_timer(libc::ITIMER_REAL, 0, 0);
    });
    assert!(exact(&tally) > 2 * TURNS * HANDLED.load(SeqCst), "{tally}");
}

/// A reading is so short that many signals come just as the thread leaves the engine or enters it.
fn so_is_one_at_a_gate() {
    extern "C" fn brief(_: i32, _: *mut siginfo_t, _: *mut c_void) {
        spin(1000);
        // A timer that runs on could leave a busy machine no time for the readings.
        if HANDLED.fetch_add(1, SeqCst) + 1 < SIGNALS {
            set_timer(libc::ITIMER_REAL, 50, 0);
        }
    }
    const SIGNALS: u64 = 3000;
    install(libc::SIGALRM, brief, 0);
    let mut counter = counter();
    let mut reading = counter.reading();
    HANDLED.store(0, SeqCst);
    counter.begin().unwrap();
    set_timer(libc::ITIMER_REAL, 50, 0);
    while HANDLED.load(SeqCst) < SIGNALS {
        counter.read_into(&mut reading).unwrap();
    }
    let tally = counter.end().unwrap();
    assert!(exact(&tally) > 2000 * SIGNALS, "{tally}");
}

/// It runs on every thread when one changes its user.
fn the_c_librarys_handler_is_counted() {
    let mut counter = counter();
    // SAFETY: the user stays the same.
    let change = || assert_eq!(unsafe { libc::seteuid(libc::geteuid()) }, 0);
    let [.., (calm, calm_wait)] = [(); 4].map(|()| meanwhile(&mut counter, || ()));
    let (tally, waiting) = meanwhile(&mut counter, change);
    assert!(exact(&tally) - waiting > exact(&calm) - calm_wait + 20);
}
