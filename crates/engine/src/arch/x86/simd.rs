//! The vector code of the engine's own hot loops: searching dirty marks, and the sets of a cache.

use std::arch::x86_64::*;

/// The tags in a vector. A set is padded to whole vectors.
pub const LANES: usize = 8;

/// For each lane, the order that makes room at the front by dropping it.
static WITHOUT: [[u32; LANES]; LANES] = {
    let mut orders = [[0; LANES]; LANES];
    let mut at = 0;
    while at < LANES * LANES {
        let (dropped, lane) = (at / LANES, at % LANES);
        orders[dropped][lane] = (if lane > dropped { lane } else { lane.saturating_sub(1) }) as u32;
        at += 1;
    }
    orders
};

/// Proves that the processor has wide vectors.
#[derive(Clone, Copy)]
pub struct Wide(());

/// Calls `work`, compiled for the widest vectors that this processor has. For that it must be
/// `#[inline(always)]`, as must what it calls.
///
/// Its three operands are passed and not captured, so that they stay in registers and the compiler
/// still knows that they do not overlap.
#[inline(always)]
pub fn with_widest<A, B, C>(a: A, b: B, c: C, work: impl FnOnce(A, B, C, Option<Wide>)) {
    #[target_feature(enable = "avx2,bmi1")]
    fn wide<A, B, C>(a: A, b: B, c: C, work: impl FnOnce(A, B, C, Option<Wide>)) {
        work(a, b, c, Some(Wide(())));
    }
    #[inline(never)]
    fn narrow<A, B, C>(a: A, b: B, c: C, work: impl FnOnce(A, B, C, Option<Wide>)) {
        work(a, b, c, None);
    }
    match is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") {
        // SAFETY: the processor has both.
        true => unsafe { wide(a, b, c, work) },
        false => narrow(a, b, c, work),
    }
}

impl Wide {
    /// Puts `tag` first in a set of so many `ways`, and returns what that drops: the same tag with
    /// or without `marks`, or else the last one.
    ///
    /// # Safety
    /// `set` must point to the ways, padded to a multiple of [`LANES`].
    #[inline(always)]
    pub unsafe fn move_to_front(self, mut set: *mut u32, ways: usize, tag: u32, marks: u32) -> u32 {
        // SAFETY: the caller's promise; and `self` proves AVX2.
        unsafe {
            let wanted = _mm256_set1_epi32(tag as i32);
            let (mut carried, mut ways) = (wanted, ways);
            loop {
                let old = _mm256_loadu_si256(set.cast());
                let tags = _mm256_andnot_si256(_mm256_set1_epi32(marks as i32), old);
                let found =
                    _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(tags, wanted)));
                let dropped =
                    (found | 0x80 | 1i32.wrapping_shl((ways - 1).min(7) as u32)).trailing_zeros();
                let order = _mm256_loadu_si256(WITHOUT[dropped as usize].as_ptr().cast());
                let dropped = set.add(dropped as usize).read();
                let moved = _mm256_permutevar8x32_epi32(old, order);
                _mm256_storeu_si256(set.cast(), _mm256_blend_epi32(moved, carried, 1));
                if found != 0 || ways <= LANES {
                    return dropped;
                }
                carried = _mm256_permutevar8x32_epi32(old, _mm256_set1_epi32(7));
                (set, ways) = (set.add(LANES), ways - LANES);
            }
        }
    }
}

#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: only a hint, and every x86-64 has it.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
}

/// A bit for each byte that is not 0.
#[inline(always)]
pub fn nonzero_bytes(bytes: &[u8; 64]) -> u64 {
    // SAFETY: any 64 bytes are four vectors, and every x86-64 has SSE2.
    unsafe {
        let [a, b, c, d] = std::mem::transmute::<[u8; 64], [__m128i; 4]>(*bytes);
        let set = |v| u64::from(!_mm_movemask_epi8(_mm_cmpeq_epi8(v, _mm_setzero_si128())) as u16);
        match set(_mm_or_si128(_mm_or_si128(a, b), _mm_or_si128(c, d))) {
            0 => 0,
            _ => set(a) | set(b) << 16 | set(c) << 32 | set(d) << 48,
        }
    }
}
