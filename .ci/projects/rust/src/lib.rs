//! A project to gate. The check makes it slower by changing `TURNS` and `STRIDE`.

use std::collections::HashMap;
use std::hint::black_box;

const TURNS: u64 = 10000;
const STRIDE: usize = 1;

#[inline(never)]
fn mix(turns: u64) -> u64 {
    (0..turns).fold(1, |hash, turn| black_box(hash * 31 % 1009 + turn))
}

#[inline(never)]
fn seal() -> u64 {
    (0..black_box(TURNS)).fold(1, |hash, turn| black_box(hash * 31 % 1009 + turn))
}

/// A fifth of its work is `seal`'s.
pub fn digest() -> u64 {
    mix(black_box(40_000)) + seal()
}

/// Visits each of 2^20 cells once, with any odd stride.
#[inline(never)]
pub fn walk(cells: &[u32]) -> u32 {
    let stride = black_box(STRIDE);
    (0..cells.len()).fold(0, |sum, step| sum ^ cells[(step * stride) & 0xf_ffff])
}

pub fn distinct(words: Vec<String>) -> usize {
    words.into_iter().zip(0_u32..).collect::<HashMap<_, _>>().len()
}

pub fn digest_on_threads() {
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| mix(black_box(300_000))))));
}
