//! What several of the test modules use.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::Debug;
use std::ops::RangeBounds;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hwtally::{Cause, Counter, Tally, Target, Value};

pub fn measure(target: Target, events: &str, work: impl FnOnce()) -> Tally {
    Counter::builder().target(target).build([events]).unwrap().measure(work).unwrap().1
}

#[track_caller]
pub fn assert_within(value: &Value, expected: impl RangeBounds<u64> + Debug) {
    assert!(
        value.count().is_some_and(|count| expected.contains(&count)),
        "{value:?} is not in {expected:?}"
    );
}

#[track_caller]
pub fn assert_missing(value: &Value, cause: Cause, words: &str) {
    let holds = value.reason().is_some_and(|r| r.cause() == cause && r.to_string().contains(words));
    assert!(holds && value.count().is_none(), "{value:?}");
}

/// Runs `work` in a forked child, and fails if it does.
#[track_caller]
pub fn in_child(work: impl FnOnce()) {
    // SAFETY: tests run one at a time, so no other thread holds a lock.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        assert_eq!(status, 0, "the child failed");
    }
}

pub fn pin_to(cpu: usize) {
    // SAFETY: the set is plain bits, and its size is passed with it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

/// How many allocations `work` makes.
pub fn allocations(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.load(Relaxed);
    work();
    ALLOCATIONS.load(Relaxed) - before
}

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}
