//! Tells which misses of data a core's prefetchers would have seen coming.

const STRIDES: usize = 1 << 10;
const LINES: usize = 1 << 7;

/// A miss is prefetched if it is the third or later of a pattern.
pub enum Pattern {
    /// Neighbouring lines, whichever references miss them.
    Stream,
    /// One reference's, with one distance between them.
    Stride,
    None,
}

/// Zeroed memory is valid.
pub struct Prefetcher {
    /// For each reference: where it last missed, and how far that was from the time before.
    strides: [(u64, u64); STRIDES],
    /// The lines that have missed lately, and whether each followed a neighbour.
    lines: [(u64, bool); LINES],
}

fn slot(line: u64) -> usize {
    (line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - LINES.ilog2())) as usize
}

impl Prefetcher {
    /// A stride is followed if it has at most `reach` bytes.
    #[inline(always)]
    pub fn pattern(
        &mut self,
        reference: usize,
        address: u64,
        line_bytes: u64,
        reach: u64,
    ) -> Pattern {
        let latest = &mut self.strides[reference % STRIDES];
        let stride = address.wrapping_sub(latest.0);
        let (repeats, distance) = (stride == latest.1, (stride as i64).unsigned_abs());
        *latest = (address, stride);
        let line = address >> line_bytes.trailing_zeros();
        if repeats && distance <= line_bytes {
            return Pattern::Stream;
        }
        let (mut follows, mut continues) = (false, false);
        for neighbour in [line.wrapping_sub(1), line.wrapping_add(1)] {
            let (known, followed) = self.lines[slot(neighbour)];
            follows |= known == neighbour;
            continues |= (known == neighbour) & followed;
        }
        self.lines[slot(line)] = (line, follows);
        match continues {
            true => Pattern::Stream,
            false if repeats && distance <= reach => Pattern::Stride,
            false => Pattern::None,
        }
    }
}
