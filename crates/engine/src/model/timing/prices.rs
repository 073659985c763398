//! What waiting has cost so far, for the stretches of a long run that are not simulated.
//!
//! Simulating every block would take three times as long as all the other models. So a run that
//! has gone on for a while is simulated only in short windows. Between them the pipeline stands
//! still. Blocks, misses and mispredictions are still all counted, and each is charged what its
//! like has cost at the same place in the code.

use crate::arch::log::Stretch;

/// In blocks: how much is simulated whole, and the length of a window after that.
const AT_FIRST: usize = 1 << 20;
const WINDOW: usize = 256;
/// The windows grow rarer, up to one in so many.
const RAREST: usize = 96;

/// Chooses the windows, alike in every run. Zeroed memory is at the start.
#[derive(Default)]
pub struct Schedule {
    replayed: usize,
    window_start: usize,
    /// What is being logged is for a window.
    is_simulated: bool,
}

impl Schedule {
    /// What to log next. A window needs the address of every load and store.
    pub fn next(&mut self) -> Stretch {
        if self.replayed >= self.window_start + WINDOW {
            let end = self.replayed;
            let mean_gap = WINDOW * (end / AT_FIRST * 2).min(RAREST - 1);
            // Gaps of one length might keep step with a loop.
            let random = end.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
            self.window_start = end + mean_gap / 2 + random % (mean_gap + 1);
        }
        self.is_simulated = self.replayed >= self.window_start;
        let end = self.window_start + WINDOW * usize::from(self.is_simulated);
        Stretch { blocks: end - self.replayed, has_hits: self.is_simulated }
    }

    /// So many more entries are replayed. Returns whether they are in a window.
    pub fn advance(&mut self, entries: usize) -> bool {
        self.replayed += entries;
        self.is_simulated
    }
}

/// The recent mean of what a block has waited for chains.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    /// In 256ths of a tick.
    value: u32,
    samples: u8,
}

impl Mean {
    #[inline(always)]
    pub fn is_known(&self) -> bool {
        self.samples >= 16
    }

    #[inline(always)]
    pub fn ticks(&self) -> u64 {
        (self.value >> 8).into()
    }

    #[inline(always)]
    pub fn learn(&mut self, ticks: u64) {
        self.samples = self.samples.saturating_add(1);
        let change = ((ticks.min(1 << 23) as i64) << 8) - i64::from(self.value);
        self.value = self.value.wrapping_add((change >> self.samples.ilog2()) as u32);
    }
}

/// How much of their full price some misses or mispredictions have lately cost, given all that
/// overlapped with them.
#[derive(Clone, Copy, Default)]
pub struct Discount {
    paid: u32,
    full: u32,
    /// The one by the other, in 256ths.
    share: u32,
}

/// The ticks that something costs whose price is `full`: what has been `paid` for it, if it was
/// simulated; or else what the first of the `discounts` that can tell makes of that.
#[inline(always)]
pub fn learn_or_quote(discounts: [&mut Discount; 2], paid: Option<u64>, full: u64) -> u64 {
    match paid {
        _ if full == 0 => paid.unwrap_or(0),
        Some(paid) => {
            discounts.into_iter().for_each(|discount| discount.learn(paid, full));
            paid
        }
        None => discounts.iter().find_map(|discount| discount.quote(full)).unwrap_or(full),
    }
}

impl Discount {
    #[inline(always)]
    fn learn(&mut self, paid: u64, full: u64) {
        let (mut paid, mut sum) = (u64::from(self.paid) + paid, u64::from(self.full) + full);
        if sum > 256 * full {
            (paid, sum) = (paid - paid / 8, sum - sum / 8);
        }
        (self.paid, self.full) = (paid.min(u32::MAX.into()) as u32, sum as u32);
        self.share = ((paid << 8) / sum).min(1 << 16) as u32;
    }

    /// What one more will cost, if it has seen enough to tell.
    #[inline(always)]
    fn quote(&self, full: u64) -> Option<u64> {
        (u64::from(self.full) > 4 * full).then(|| (full * u64::from(self.share)) >> 8)
    }
}
