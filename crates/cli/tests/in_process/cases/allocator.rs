//! The engine needs no allocator, so its lock may be held at any point.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use super::signals::{install, spinner};
use super::support::{count, counter, spin};

cases! {
    Alone: a_custom_allocator_is_locked_throughout, cold_code_runs_under_the_lock_of_malloc;
}

thread_local!(static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) });

/// Aborts where an allocator with a lock would hang.
struct Locking;

#[global_allocator]
static ALLOCATOR: Locking = Locking;

fn locked<T>(work: impl FnOnce() -> T) -> T {
    if HOLDS_LOCK.replace(true) {
        std::process::abort();
    }
    let result = work();
    HOLDS_LOCK.set(false);
    result
}

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Locking {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        locked(|| unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        locked(|| unsafe { System.dealloc(memory, layout) })
    }
}

/// The first interval of the process, with many kinds of instruction, new code and a signal.
fn a_custom_allocator_is_locked_throughout() {
    // push rbp; mov rbp, rsp; enter 0, 31, which reads below RBP; leave; pop rbp; ret
    let most_operands = [0x55, 0x48, 0x89, 0xe5, 0xc8, 0, 0, 31, 0xc9, 0x5d, 0xc3];
    let (mut counter, jit) = (counter(), super::code::Jit::new(&most_operands));
    let mut reading = counter.reading();
    locked(|| {
        counter.begin().unwrap();
        let mut numbers = [0.0; 200].map(|zero: f64| black_box(zero + 0.5).sin().sqrt());
        numbers.sort_unstable_by(f64::total_cmp);
        jit.call();
        counter.read_into(&mut reading).unwrap();
        install(libc::SIGUSR1, spinner, 0);
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(libc::SIGUSR1) };
        spin(1000);
        counter.end_into(&mut reading).unwrap();
    });
    assert!(reading.count(0) > Some(2000));
}

/// Once there is a second thread, `malloc` locks its arena, and the engine translates it meanwhile.
fn cold_code_runs_under_the_lock_of_malloc() {
    std::thread::spawn(|| ()).join().unwrap();
    let churn = || drop(black_box((0..22).map(|power| vec![1_u8; 1 << power]).collect::<Vec<_>>()));
    assert!(count(&mut counter(), churn) > 1000);
}
