//! Tells which misses of data a core's prefetchers would have seen coming.

const STRIDES: usize = 1 << 10;
const LINES: usize = 1 << 7;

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
    /// Whether a miss is the third or later of a reference's with one stride, of at most `reach`
    /// bytes, or of a run of neighbouring lines.
    #[inline(always)]
    pub fn foresees(
        &mut self,
        reference: usize,
        address: u64,
        line_bytes: u64,
        reach: u64,
    ) -> bool {
        let latest = &mut self.strides[reference % STRIDES];
        let stride = address.wrapping_sub(latest.0);
        let repeats = (stride == latest.1) & ((stride as i64).unsigned_abs() <= reach);
        *latest = (address, stride);

        let (line, mut follows, mut continues) =
            (address >> line_bytes.trailing_zeros(), false, false);
        for neighbour in [-2, -1, 1].map(|step| line.wrapping_add_signed(step)) {
            let (known, followed) = self.lines[slot(neighbour)];
            follows |= known == neighbour;
            continues |= (known == neighbour) & followed;
        }
        self.lines[slot(line)] = (line, follows);
        repeats | continues
    }
}
