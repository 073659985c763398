//! Runs the logs through the models. Each loop here does only what nearly every entry needs.

use super::Tables;
use super::account::Itemize;
use super::caches::Outcome;
use super::code::Site;
use super::sets::Folded;
use crate::arch::log::{Access, INDIRECT, Logs, OTHER, Record, length_until};
use crate::arch::simd::{self, Wide};
use crate::work::Count::{self, *};

/// The misses of each level, by [`Access`].
const MISSES: [[Count; 3]; 3] = [
    [L1LoadMisses, L1StoreMisses, L1FetchMisses],
    [L2LoadMisses, L2StoreMisses, L2FetchMisses],
    [LlcLoadMisses, LlcStoreMisses, LlcFetchMisses],
];
const TLB_MISSES: [Count; 3] = [TlbLoadMisses, TlbStoreMisses, TlbFetchMisses];
const WRITE_BACKS: [Count; 3] = [L1WriteBacks, L2WriteBacks, LlcWriteBacks];

/// The three ways to replay: with no core, with the prices that it has learned, and with its pipeline.
const UNTIMED: u8 = 0;
const PRICED: u8 = 1;
const SIMULATED: u8 = 2;

impl Tables {
    /// Replays `logs` as the work of the calling context `node`.
    pub fn replay(&mut self, Logs { records, mut blocks }: Logs, node: u32, itemize: &mut Itemize) {
        self.state.account.node = node;
        if !self.geometry.has_core() {
            self.predict(blocks, itemize);
            return self.replay_records::<UNTIMED>(records, itemize);
        }
        if !self.state.core.schedule.advance(blocks.len()) {
            match self.state.account.is_itemized {
                true => self.time::<PRICED, true>(blocks, itemize),
                false => self.time::<PRICED, false>(blocks, itemize),
            }
            return self.replay_records::<PRICED>(records, itemize);
        }
        for run in records.chunk_by(|one, next| one.position == next.position) {
            let before = blocks.split_off(..length_until(blocks, run[0].position));
            self.time::<SIMULATED, true>(before.unwrap_or_default(), itemize);
            self.replay_records::<SIMULATED>(run, itemize);
        }
        self.time::<SIMULATED, true>(blocks, itemize);
    }

    /// Replays blocks without the core.
    #[inline(never)]
    fn predict(&mut self, blocks: &[u32], itemize: &mut Itemize) {
        let (mut log, mask) = (blocks.iter(), (self.geometry.counters - 1) as u16);
        let mut history = self.state.gshare.history;
        while let Some(&entry) = log.next() {
            let (number, outcome, gshare) =
                (entry as usize >> 8, entry as u8, &mut self.state.gshare);
            // SAFETY: only blocks that were added are logged.
            let key = unsafe { self.code.blocks.get_unchecked(number) }.key;
            let is_predicted = match outcome {
                INDIRECT => log.next().is_none_or(|&target| gshare.predicts_target(key, target)),
                _ => gshare.predicts_direction(key, outcome, &mut history, mask),
            };
            if !is_predicted {
                self.mispredict::<UNTIMED>(number, outcome, itemize);
            }
        }
        self.state.gshare.history = history;
    }

    /// Replays blocks with the core.
    #[inline(never)]
    fn time<const WAY: u8, const MAY_ITEMIZE: bool>(
        &mut self,
        blocks: &[u32],
        itemize: &mut Itemize,
    ) {
        let (mut log, mut sums) = (blocks.iter(), [0; 2]);
        let mut history = self.state.core.predictor.history;
        while let Some(&entry) = log.next() {
            let (number, outcome, state) = (entry as usize >> 8, entry as u8, &mut self.state);
            // SAFETY: only blocks that were added are logged.
            let block = unsafe { self.code.blocks.get_unchecked_mut(number) };
            let mut ticks = [block.ticks[usize::from(outcome & 1)].into(), block.chains.ticks()];
            if WAY == SIMULATED || !block.chains.is_known() {
                ticks[1] = state.core.end(number, ticks[0], &self.code.timings);
                block.chains.learn(ticks[1]);
            }
            match MAY_ITEMIZE && state.account.is_itemized {
                true => state.bill.add_debt(
                    number,
                    ticks,
                    &self.code.timings,
                    &mut state.account,
                    itemize,
                ),
                false => sums = [sums[0] + ticks[0], sums[1] + ticks[1]],
            }
            let predictor = &mut state.core.predictor;
            let is_predicted = match outcome {
                OTHER => true,
                INDIRECT => log
                    .next()
                    .is_none_or(|&to| predictor.predicts(block.key, to as u16, true, &mut history)),
                _ => predictor.predicts(block.key, outcome.into(), false, &mut history),
            };
            if !is_predicted {
                self.mispredict::<WAY>(number, outcome, itemize);
            }
        }
        self.state.core.predictor.history = history;
        self.state.bill.add_sums(sums);
    }

    #[cold]
    #[inline(never)]
    fn mispredict<const WAY: u8>(&mut self, block: usize, outcome: u8, itemize: &mut Itemize) {
        let (state, pc) = (&mut self.state, self.code.branches[block]);
        let count = if outcome == INDIRECT { IndirectMisses } else { ConditionalMisses };
        state.account.charge(pc, count, 1, itemize);
        if WAY != UNTIMED {
            let ticks = state.core.recover(block, WAY == SIMULATED, &mut self.code.timings);
            state.bill.charge(pc, SpeculationCycles, ticks, &mut state.account, itemize);
        }
    }

    fn replay_records<const WAY: u8>(&mut self, records: &[Record], itemize: &mut Itemize) {
        simd::with_widest(
            self,
            records,
            itemize,
            #[inline(always)]
            |this, records, itemize, wide| {
                for record in records {
                    this.replay_record::<WAY>(record, itemize, wide);
                }
            },
        );
    }

    #[inline(always)]
    fn replay_record<const WAY: u8>(
        &mut self,
        record: &Record,
        itemize: &mut Itemize,
        wide: Option<Wide>,
    ) {
        let (state, timings) = (&mut self.state, &self.code.timings);
        let number = (record.tag >> Record::FLAG_BITS) as usize;
        let Some(site) = self.code.sites.get_mut(number) else { return };
        let Site { pc, access, repetition, .. } = *site;
        let (address, is_miss) = (Folded::new(record.address), record.tag & Record::MISSED != 0);
        let misses_tlb = state.caches.misses_tlb(address, access, is_miss, wide);
        let (mut outcome, account) =
            (Outcome { depth: 0, misses_tlb, written: 0 }, &mut state.account);
        if misses_tlb {
            account.charge(pc, TLB_MISSES[access as usize], 1, itemize);
        }
        if is_miss {
            let mut write_back = |level: usize| {
                outcome.written += u64::from(level == 2);
                account.charge(pc, WRITE_BACKS[level], 1, itemize);
            };
            outcome.depth = state.caches.fill(address, wide, &mut write_back);
            if record.changed != 0 {
                state.caches.write_back(Folded::new(record.changed), &mut write_back);
            }
        }
        // An operand that lies in two lines misses each level at most once.
        let is_further = record.tag & Record::FURTHER != 0;
        let counted = if is_further && repetition.is_none() { state.depth } else { 0 };
        state.depth = counted.max(outcome.depth);
        for misses in &MISSES[counted..state.depth] {
            account.charge(pc, misses[access as usize], 1, itemize);
        }
        if WAY == UNTIMED {
            return;
        }
        let line = u64::from(self.geometry.l1d.line);
        if repetition.is_some() {
            let ticks = state.core.repeat(site, line, WAY == SIMULATED, timings);
            state.bill.charge(pc, ExecutionCycles, ticks, &mut state.account, itemize);
        }
        let miss = state.core.classify(number, record.address, line, access, &outcome, timings);
        let paid = (WAY == SIMULATED)
            .then(|| state.core.access(site, record.address, line, is_further, &miss, timings));
        let kind = if access == Access::Fetch { FetchCycles } else { MemoryCycles };
        state.bill.charge(
            pc,
            kind,
            state.core.price(site, &miss, paid),
            &mut state.account,
            itemize,
        );
    }
}
