//! The histograms of `PAPI_profil`, which count overflows by address.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::abi::*;
use crate::failure::{Failure, Result};

/// The scale at which each address has a bucket of its own.
const FULL_SCALE: u32 = 1 << 17;

#[derive(Clone)]
pub struct Profile {
    histograms: Vec<Histogram>,
    /// The bytes in a bucket.
    width: usize,
    flags: c_int,
}

#[derive(Clone)]
struct Histogram {
    /// The address of the program's buffer.
    buffer: usize,
    buckets: usize,
    start: usize,
    scale: u32,
}

impl Profile {
    /// # Safety
    /// Each buffer must be as long as stated, and last as long as its set is profiled.
    pub unsafe fn new(buffers: &[PAPI_sprofil_t], flags: c_int) -> Result<Self> {
        let invalid = |what| Err(Failure::because(PAPI_EINVAL, what));
        if flags & (PAPI_PROFIL_DATA_EAR | PAPI_PROFIL_INST_EAR) != 0 {
            return Err(Failure::because(
                PAPI_ENOSUPP,
                "only an Itanium has event address registers",
            ));
        }
        let others =
            PAPI_PROFIL_RANDOM | PAPI_PROFIL_WEIGHTED | PAPI_PROFIL_COMPRESS | PAPI_PROFIL_FORCE_SW;
        let width = match flags & !others {
            0 | PAPI_PROFIL_BUCKET_16 => 2,
            PAPI_PROFIL_BUCKET_32 => 4,
            PAPI_PROFIL_BUCKET_64 => 8,
            _ => return invalid("the flags must be PAPI_PROFIL_ ones, with one size of bucket"),
        };
        if buffers.is_empty() || buffers.iter().any(|one| one.pr_base.is_null()) {
            return invalid("a profile needs a buffer");
        }
        if !buffers.iter().all(|one| matches!(one.pr_scale, 2..=0x10000 | FULL_SCALE)) {
            return invalid("the scale must be from 2 to 65536, or 131072");
        }
        let histogram = |one: &PAPI_sprofil_t| Histogram {
            buffer: one.pr_base.expose_provenance(),
            buckets: one.pr_size as usize / width,
            start: one.pr_off.addr(),
            scale: one.pr_scale,
        };
        Ok(Self { histograms: buffers.iter().map(histogram).collect(), width, flags })
    }

    /// Counts one overflow. It is safe in a signal handler.
    pub fn record(&self, address: usize) {
        let covering = self.histograms.iter().filter_map(|one| Some((one, one.bucket(address)?)));
        let Some((histogram, index)) = covering.max_by_key(|(one, _)| one.start) else { return };
        let bucket = ptr::with_exposed_provenance_mut::<u8>(histogram.buffer + index * self.width);
        macro_rules! increment {
            ($width:ty) => {{
                let bucket = bucket.cast::<$width>();
                // SAFETY: the bucket is within the buffer, for which the caller of `new` vouches.
                let count = unsafe { bucket.read_unaligned() };
                if !self.drops_sample(count.into()) {
                    // SAFETY: as above.
                    unsafe { bucket.write_unaligned(count.saturating_add(1)) };
                }
            }};
        }
        match self.width {
            2 => increment!(u16),
            4 => increment!(u32),
            _ => increment!(u64),
        }
    }

    /// `PAPI_PROFIL_RANDOM` drops a quarter, and `PAPI_PROFIL_COMPRESS` more as a bucket fills.
    fn drops_sample(&self, count: u64) -> bool {
        self.flags & PAPI_PROFIL_RANDOM != 0 && random() < 1 << 14
            || self.flags & PAPI_PROFIL_COMPRESS != 0 && random() < count
    }
}

impl Histogram {
    fn bucket(&self, address: usize) -> Option<usize> {
        // As in profil(3), this one takes all that no other does.
        let takes_the_rest = (self.start, self.scale) == (0, 2);
        let offset = if takes_the_rest { 0 } else { address.checked_sub(self.start)? };
        let index = offset as u128 * u128::from(self.scale) / u128::from(FULL_SCALE);
        Some(index as usize).filter(|&index| index < self.buckets)
    }
}

/// Sixteen bits, from a sequence of golden-ratio steps that is then mixed.
fn random() -> u64 {
    static STATE: AtomicU32 = AtomicU32::new(0);
    let step = STATE.fetch_add(0x9e37_79b9, Relaxed);
    ((step ^ step >> 16).wrapping_mul(0x85eb_ca6b) >> 16).into()
}
