//! Work for the proofs, each with an answer that follows from how it is built.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// Keeps the processor busy for `time`.
pub fn busy(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// Keeps it busy until this thread has used `time` of it, by the scheduler's own clock.
pub fn use_cpu(time: Duration) {
    let used = || {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `now` is valid for writing.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
        Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
    };
    let start = used();
    while used() - start < time {}
}

/// Takes `turns` branches by the toss of a coin. Any predictor misses half.
pub fn random_branches(turns: u64) {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    for _ in 0..turns {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        if state >> 63 == 1 {
            black_box(());
        }
    }
}

/// Makes `loads` loads that all miss the first-level cache: a chain through 2 MB, in an order
/// that defeats prefetching.
pub fn cache_misser() -> impl Fn(u64) {
    const LINES: usize = 1 << 14;
    // A line is 128 bytes at most. This multiplier and increment visit every line in turn.
    let chain: Vec<[u32; 32]> =
        (0..LINES).map(|line| [((line * 4093 + 1) % LINES) as u32; 32]).collect();
    move |loads| {
        black_box((0..loads).fold(0, |line, _| black_box(&chain)[line][0] as usize));
    }
}
