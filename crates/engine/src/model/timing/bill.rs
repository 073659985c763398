//! Turns the core's ticks into whole cycles, each of which is charged to an instruction.
//!
//! Invariant: what is left of a cycle goes to the next charge of its kind, so the totals are the
//! same whether they are itemized or not.

use super::blocks::Timings;
use super::parameters::TICKS;
use crate::arch::log::BLOCKS;
use crate::fixed::List;
use crate::model::account::{Account, Itemize};
use crate::work::{Count, Counts};

/// The kinds that belong to a block as a whole.
const SHARED: [Count; 2] = [Count::ExecutionCycles, Count::ChainCycles];

/// What a block has run up in one calling context.
#[derive(Clone, Copy)]
struct Debt {
    ticks: [u64; SHARED.len()],
    node: u32,
    is_listed: bool,
}

/// Zeroed memory is valid.
pub struct Bill {
    /// The ticks that have not been charged.
    unpaid: Counts,
    /// Sharing a block's cycles out among its instructions takes long, so it waits for the drain's end.
    debtors: List<u32, BLOCKS>,
    debts: [Debt; BLOCKS],
}

impl Bill {
    #[inline(always)]
    pub fn charge(
        &mut self,
        pc: u64,
        kind: Count,
        ticks: u64,
        account: &mut Account,
        itemize: &mut Itemize,
    ) {
        self.unpaid[kind] += ticks;
        if account.is_itemized {
            self.pay(pc, kind, account, itemize);
        }
    }

    fn pay(&mut self, pc: u64, kind: Count, account: &mut Account, itemize: &mut Itemize) {
        account.charge(pc, kind, self.unpaid[kind] / TICKS, itemize);
        self.unpaid[kind] %= TICKS;
    }

    /// Adds the ticks of execution and of chains of blocks that are not itemized.
    pub fn add_sums(&mut self, ticks: [u64; 2]) {
        SHARED.into_iter().zip(ticks).for_each(|(kind, ticks)| self.unpaid[kind] += ticks);
    }

    /// The same for one run of a block that is.
    #[inline(never)]
    pub fn add_debt(
        &mut self,
        block: usize,
        ticks: [u64; 2],
        timings: &Timings,
        account: &mut Account,
        itemize: &mut Itemize,
    ) {
        if self.debts[block].node != account.node {
            self.share_out(block, timings, account, itemize);
        }
        let debt = &mut self.debts[block];
        debt.ticks = [debt.ticks[0] + ticks[0], debt.ticks[1] + ticks[1]];
        debt.node = account.node;
        if !std::mem::replace(&mut debt.is_listed, true) {
            self.debtors.push(block as u32);
        }
    }

    #[inline(never)]
    fn share_out(
        &mut self,
        block: usize,
        timings: &Timings,
        account: &mut Account,
        itemize: &mut Itemize,
    ) {
        let (shares, debt) = (timings.shares(block), &mut self.debts[block]);
        let (owed, node) = (std::mem::take(&mut debt.ticks), debt.node);
        let node = std::mem::replace(&mut account.node, node);
        for (index, (kind, mut ticks)) in SHARED.into_iter().zip(owed).enumerate() {
            let mut weights: u64 = shares.iter().map(|share| u64::from(share.weights[index])).sum();
            for share in shares {
                let weight = u64::from(share.weights[index]);
                let part = (ticks * weight).checked_div(weights).unwrap_or(ticks);
                (ticks, weights) = (ticks - part, weights - weight);
                self.charge(share.pc, kind, part, account, itemize);
            }
        }
        account.node = node;
    }

    /// Charges all but the fractions.
    pub fn settle(&mut self, timings: &Timings, account: &mut Account, itemize: &mut Itemize) {
        for index in 0..self.debtors.len() {
            let block = self.debtors[index] as usize;
            self.share_out(block, timings, account, itemize);
            self.debts[block].is_listed = false;
        }
        self.debtors.clear();
        let others = [Count::SpeculationCycles, Count::FetchCycles, Count::MemoryCycles];
        SHARED.into_iter().chain(others).for_each(|kind| self.pay(0, kind, account, itemize));
    }
}
