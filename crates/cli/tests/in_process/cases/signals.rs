//! Signal handlers, and the other ways to jump out of counted code.

use std::arch::naked_asm;
use std::ffi::c_void;
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::thread;

use hwtally::{Counter, Tally};
use libc::{SIGSEGV, SIGUSR1, SIGUSR2, siginfo_t};

use super::Verdict;
use super::support::{Library, assert_counts, assert_spins, count, counter, exact, measure, spin};

cases! {
    Alone: a_handler_from_before_begin_is_counted, a_handler_from_inside_the_interval_is_counted,
        a_handler_from_between_warm_intervals_is_counted, a_timer_interrupts_warm_code,
        a_handler_from_another_thread_is_counted,
        a_handler_that_another_thread_adds_meanwhile_runs_and_is_reported,
        another_thread_gets_its_signals_natively, a_fault_in_warm_code_shows_the_program,
        handlers_are_as_they_were_outside_intervals, rust_reports_a_stack_overflow,
        longjmp_leaves_counted_code, a_cxx_exception_passes_through_measure;
    Program: overflow_cold, overflow_warm;
}

type Handler = extern "C" fn(i32, *mut siginfo_t, *mut c_void);

pub fn install(signal: i32, handler: Handler, flags: i32) {
    // SAFETY: the action is plain data, and the handler has the type that the flag asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO | flags);
        assert_eq!(libc::sigaction(signal, &raw const action, std::ptr::null_mut()), 0);
    }
}

/// Each signal's handler and flags.
pub fn all_actions() -> Vec<(usize, i32)> {
    let action = |signal| {
        // SAFETY: the action is plain data, which is only filled in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action);
            (action.sa_sigaction, action.sa_flags)
        }
    };
    (1..=64).map(action).collect()
}

static TURNS: AtomicU64 = AtomicU64::new(1);
static HANDLED: AtomicU64 = AtomicU64::new(0);

pub extern "C" fn spinner(_: i32, _: *mut siginfo_t, _: *mut c_void) {
    spin(TURNS.load(SeqCst));
    HANDLED.fetch_add(1, SeqCst);
}

fn raise(signal: i32) {
    // SAFETY: each caller has installed a handler.
    unsafe { libc::raise(signal) };
}

fn assert_handler_is_counted(counter: &mut Counter, mut work: impl FnMut()) {
    assert_spins(1, |turns| {
        TURNS.store(turns, SeqCst);
        count(counter, &mut work)
    });
}

fn a_handler_from_before_begin_is_counted() {
    install(SIGUSR1, spinner, 0);
    assert_handler_is_counted(&mut counter(), || raise(SIGUSR1));
}

fn a_handler_from_inside_the_interval_is_counted() {
    assert_handler_is_counted(&mut counter(), || {
        install(SIGUSR1, spinner, libc::SA_RESETHAND);
        raise(SIGUSR1);
    });
}

fn a_handler_from_between_warm_intervals_is_counted() {
    let mut counter = counter();
    // SAFETY: a plain call.
    unsafe { libc::signal(SIGUSR1, libc::SIG_IGN) };
    let without = [(); 3].map(|()| count(&mut counter, raise_first))[2];
    install(SIGUSR1, spinner, 0);
    TURNS.store(1000, SeqCst);
    assert!(count(&mut counter, raise_first) > without + 2000);
}

fn raise_first() {
    raise(SIGUSR1);
}

/// Returns its turns, which take three instructions each.
#[unsafe(naked)]
pub extern "C" fn wait_until_set(flag: &AtomicU64) -> u64 {
    naked_asm!("xor eax, eax", "2: inc rax", "cmp qword ptr [rdi], 0", "je 2b", "ret")
}

/// An interval with no system call that waits for the handler, and the instructions of the wait.
fn await_handler(counter: &mut Counter) -> (Tally, u64) {
    let mut turns = 0;
    (measure(counter, &mut || turns = wait_until_set(&HANDLED)), 3 * turns)
}

/// As [`await_handler`], for a signal that comes once the thread has run for some milliseconds.
fn await_timer(counter: &mut Counter) -> (Tally, u64) {
    HANDLED.store(0, SeqCst);
    let zero = libc::timeval { tv_sec: 0, tv_usec: 0 };
    let timer =
        libc::itimerval { it_interval: zero, it_value: libc::timeval { tv_usec: 20_000, ..zero } };
    // SAFETY: a plain call.
    unsafe { libc::setitimer(libc::ITIMER_VIRTUAL, &raw const timer, std::ptr::null_mut()) };
    await_handler(counter)
}

/// Translates all of [`await_handler`], and lets the engine see that it is no longer needed.
fn warm_up(counter: &mut Counter) {
    install(libc::SIGVTALRM, spinner, libc::SA_RESETHAND);
    await_timer(counter);
    (0..5).for_each(|_| drop(await_handler(counter)));
}

fn a_timer_interrupts_warm_code() {
    let mut counter = counter();
    warm_up(&mut counter);
    install(libc::SIGVTALRM, spinner, 0);
    // Any interval that needs the engine finds the handler.
    count(&mut counter, thread::yield_now);
    assert_spins(1, |turns| {
        TURNS.store(turns, SeqCst);
        (0..5).for_each(|_| drop(await_handler(&mut counter)));
        let (tally, waiting) = await_timer(&mut counter);
        exact(&tally) - waiting
    });
}

#[track_caller]
pub fn assert_blames_a_handler(tally: &Tally) {
    let reason = tally["instructions"].reason().map(ToString::to_string);
    assert!(reason.is_some_and(|reason| reason.contains("signal handler")), "{tally}");
}

fn a_handler_from_another_thread_is_counted() {
    let mut counter = counter();
    thread::spawn(|| install(SIGUSR1, spinner, 0)).join().unwrap();
    assert_handler_is_counted(&mut counter, || raise(SIGUSR1));
}

fn a_handler_that_another_thread_adds_meanwhile_runs_and_is_reported() {
    let mut counter = counter();
    let tally = measure(&mut counter, &mut || {
        thread::spawn(|| install(SIGUSR1, spinner, 0)).join().unwrap();
        raise(SIGUSR1);
    });
    assert_eq!(HANDLED.load(SeqCst), 1);
    assert_blames_a_handler(&tally);
    assert_handler_is_counted(&mut counter, || raise(SIGUSR1));
}

fn another_thread_gets_its_signals_natively() {
    install(SIGUSR1, spinner, 0);
    TURNS.store(10_000_000, SeqCst);
    let count = count(&mut counter(), || thread::spawn(raise_first).join().unwrap());
    assert_eq!(HANDLED.load(SeqCst), 1);
    assert!(count < 1_000_000, "{count}");
}

/// As a WebAssembly runtime does, the handler knows the fault by its address and skips the load.
fn a_fault_in_warm_code_shows_the_program() {
    #[unsafe(naked)]
    extern "C" fn load(from: *const u64) -> u64 {
        naked_asm!("mov rax, [rdi]", "ret")
    }
    extern "C" fn recover(_: i32, _: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel passes a context.
        let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
        assert_eq!(registers[libc::REG_RIP as usize], load as *const () as i64);
        registers[libc::REG_RIP as usize] += 3;
        registers[libc::REG_RAX as usize] = 99;
    }
    install(SIGSEGV, recover, libc::SA_ONSTACK);
    let mut counter = counter();
    let mut run = |from| {
        let mut loaded = 0;
        count(&mut counter, || loaded = load(from));
        loaded
    };
    (0..5).for_each(|_| assert_eq!(run(&raw const *black_box(&7)), 7));
    assert_eq!(run(std::ptr::null()), 99);
}

fn handlers_are_as_they_were_outside_intervals() {
    install(SIGUSR1, spinner, libc::SA_RESTART);
    let (before, mut counter) = (all_actions(), counter());
    assert_eq!(all_actions(), before);
    count(&mut counter, || assert_eq!(all_actions(), before, "as the counted thread sees them"));
    assert_eq!(all_actions(), before);
    for _ in 0..5 {
        count(&mut counter, || ());
        assert_eq!(all_actions(), before);
    }

    // The interval that ends last gives them back, with what was installed meanwhile.
    let ((begun, has_begun), (end, may_end)) = (channel(), channel());
    let other = thread::spawn(move || {
        count(&mut self::counter(), || _ = (begun.send(()), may_end.recv()));
    });
    has_begun.recv().unwrap();
    count(&mut counter, || install(SIGUSR2, spinner, libc::SA_RESTART));
    end.send(()).unwrap();
    other.join().unwrap();
    let mut expected = before;
    expected[SIGUSR2 as usize - 1] = expected[SIGUSR1 as usize - 1];
    assert_eq!(all_actions(), expected);
}

fn recurse(depth: u64) -> u64 {
    let frame = black_box([depth; 64]);
    if depth == 0 { 0 } else { recurse(depth - 1) + frame[63] }
}

fn overflow_after(warm_ups: usize) {
    let overflow = move || {
        let mut counter = counter();
        let depths = std::iter::repeat_n(10, warm_ups).chain([u64::MAX]);
        depths.for_each(|depth| _ = count(&mut counter, || _ = black_box(recurse(depth))));
    };
    thread::spawn(overflow).join().unwrap();
}

fn overflow_cold() {
    overflow_after(0);
}

fn overflow_warm() {
    overflow_after(5);
}

fn rust_reports_a_stack_overflow() {
    for name in ["signals::overflow_cold", "signals::overflow_warm"] {
        let output = super::run(name);
        assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("has overflowed its stack"));
    }
}

fn longjmp_leaves_counted_code() {
    const SOURCE: &str = "
        #include <setjmp.h>
        #include <signal.h>
        static sigjmp_buf back;
        static void jump(int signal) { siglongjmp(back, 1); }
        void leap(void (*begin)(void *), void *counter, int by_signal) {
            if (sigsetjmp(back, 1)) return;
            signal(SIGUSR1, jump);
            begin(counter);
            by_signal ? raise(SIGUSR1) : jump(0);
            __builtin_trap();
        }";
    extern "C" fn begin(counter: &mut Counter) {
        counter.begin().unwrap();
    }
    type Leap = extern "C" fn(extern "C" fn(&mut Counter), &mut Counter, i32);
    let library = Library::compile("cc", "c", "leap", SOURCE).unwrap();
    // SAFETY: the function has this type, and jumps over no frame of Rust's.
    let leap = unsafe { std::mem::transmute::<*mut c_void, Leap>(library.open(c"leap").1) };
    let mut counter = counter();
    for by_signal in [0, 1] {
        assert_spins(1, |turns| {
            leap(begin, &mut counter, by_signal);
            spin(turns);
            exact(&counter.end().unwrap())
        });
    }
}

fn a_cxx_exception_passes_through_measure() -> Verdict {
    const SOURCE: &str = r#"
        static void fail() { throw 42; }
        extern "C" int guard(void (*work)(void *, void (*)()), void *counter) {
            try { work(counter, fail); } catch (int thrown) { return thrown; }
            return 0;
        }"#;
    type Work = extern "C-unwind" fn(&mut Counter, extern "C-unwind" fn());
    extern "C-unwind" fn work(counter: &mut Counter, fail: extern "C-unwind" fn()) {
        counter.measure(|| fail()).unwrap();
    }
    type Guard = extern "C" fn(Work, &mut Counter) -> i32;
    let library = Library::compile("c++", "c++", "throw", SOURCE)?;
    // SAFETY: the function has this type.
    let guard = unsafe { std::mem::transmute::<*mut c_void, Guard>(library.open(c"guard").1) };
    let (mut outer, mut inner) = (counter(), counter());
    assert_eq!(guard(work, &mut inner), 42);
    assert!(count(&mut outer, || assert_eq!(guard(work, &mut inner), 42)) > 1000);
    assert_counts(&mut inner);
    Ok(())
}
