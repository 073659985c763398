//! Adds fragments to a thread's cache: reads the guest's code, emits its copy and installs that.
//!
//! Invariants: a fragment is translated only when every table has room for the largest possible
//! one, and nothing is changed until it has been emitted whole.

use std::ops::Range;

use super::{ARCHIVE_PARTS, Context, Host, Process};
use crate::arch::abi::PAGE;
use crate::arch::cpu::AllKeys;
use crate::arch::link::LOOP_ALIGNMENT;
use crate::arch::{
    Entry, Exit, ExitKind, MAX_INSTRUCTION, MAX_STEPS, Placement, Stop, Trust, emit,
};
use crate::loss::Loss;
use crate::os::sys;

/// How many blocks are translated before anything is known to reach them.
const BLOCKS_AHEAD: usize = 1;

impl<H: Host> Context<H> {
    /// Makes the fragment for `pc`, and links the exit `link` to it.
    pub(super) fn translate(
        &mut self,
        process: &mut Process<H>,
        mut link: Option<usize>,
        pc: u64,
        entry: Entry,
    ) -> Result<usize, Loss> {
        if let Some(woken) = self.wake(process, pc, entry) {
            return Ok(woken);
        }
        if self.is_full(process) {
            self.flush(process)?;
            link = None;
        }
        if !self.is_sharing() {
            process.caches.of(self).cache.sort_chains(&self.table.counters);
        }
        self.scan(process, link, pc, entry)?;
        if process.trace.uses_segment() {
            process.sharing.close();
            link = link.filter(|_| !self.is_sharing());
            self.stop_sharing(process)?;
        }
        // Another thread may be about to take the jump that gluing overwrites.
        let open_end = process.caches.of(self).cache.open_end().filter(|_| !self.is_sharing());
        let glues = link.is_some() && link == open_end && !process.trace.may_be_patched;
        let first = self.add_fragment(process, glues)?;
        // Compilers put the likely way straight on, so what follows a conditional jump is put right
        // after it, before anything else takes the place.
        for _ in 0..BLOCKS_AHEAD {
            let cache = &process.caches.of(self).cache;
            let Some(link) = cache.open_end() else { break };
            let Exit { kind, pc, .. } = cache.exit(link);
            let is_wanted =
                kind == ExitKind::To(Entry::FallThrough) && process.trace.trust == Trust::Fixed;
            if !is_wanted
                || self.is_full(process)
                || self.scan(process, None, pc, Entry::FallThrough).is_err()
                || process.trace.uses_segment()
            {
                break;
            }
            let glues = !process.trace.may_be_patched;
            let Ok(next) = self.add_fragment(process, glues) else { break };
            if !glues {
                process.caches.of(self).cache.link_once(link, next);
            }
        }
        if !glues && let Some(link) = link {
            process.caches.of(self).cache.link_once(link, first);
        }
        Ok(first)
    }

    /// The fragment, if it has been lying dormant in the cache.
    #[inline]
    fn wake(&mut self, process: &mut Process<H>, pc: u64, entry: Entry) -> Option<usize> {
        let cache = &mut process.caches.of(self).cache;
        let region = cache.is_recording().then(|| process.regions.plain(pc))??;
        cache.wake(&region).then(|| cache.find(pc, entry))?
    }

    #[inline]
    fn is_full(&self, process: &mut Process<H>) -> bool {
        !process.caches.of(self).cache.make_room()
            || self.models.as_ref().is_some_and(|models| models.is_full())
            || self.records_origins && self.table.origins.is_full()
            || self.pattern().table.weights.room() < 2 * MAX_STEPS
    }

    /// Empties the cache, keeping the counts.
    fn flush(&mut self, process: &mut Process<H>) -> Result<(), Loss> {
        if self.is_sharing() {
            process.sharing.close();
            return self.stop_sharing(process);
        }
        self.state.save_all_vectors();
        self.fold();
        H::on_flush(self, process)?;
        let code = process.caches.of(self);
        code.cache.clear();
        code.mappings.forget(&(0..u64::MAX));
        if let Some(models) = &mut self.models {
            models.forget_code();
        }
        Ok(())
    }

    /// Fills `process.trace` for the fragment to which `link` is to lead.
    fn scan(
        &mut self,
        process: &mut Process<H>,
        link: Option<usize>,
        pc: u64,
        entry: Entry,
    ) -> Result<(), Loss> {
        let cache = &process.caches.of(self).cache;
        let may_loop = entry == Entry::Direct && link.is_some_and(|link| cache.leads_back(link));
        scan(process, pc, entry, may_loop, self.trusts_files)?;
        while !H::SEES_EVERY_THREAD && process.rejects_trace() {
            scan(process, pc, entry, may_loop, self.trusts_files)?;
        }
        let trace = &mut process.trace;
        trace.may_loop = may_loop;
        if trace.may_be_patched || trace.trust != Trust::Fixed {
            trace.stop_at_serializing();
        }
        H::on_trace(trace)?;
        if let Some(geometry) = self.geometry() {
            trace.fit_models(geometry.has_core());
        }
        self.fit_stacks(process);
        Ok(())
    }

    /// Adds the copy of `process.trace`. If it `glues`, that is to the cache's open end.
    fn add_fragment(&mut self, process: &mut Process<H>, glues: bool) -> Result<usize, Loss> {
        let mapping = self.records_origins.then(|| self.mapping_of(process, process.trace.pc));
        if self.has_models() && mapping.is_some_and(|it| self.table.origins.is_generated(it)) {
            // The misses so far may be those of other code at this address.
            self.state.save_all_vectors();
            self.drain();
        }
        let Process { caches, regions, trace, decoding, output, lineage, .. } = process;
        let pc = trace.pc;
        let code = caches.of(self);
        code.cache.prefetch(trace);
        let mut placement: Placement = self.placement;
        placement.exact_fault_flags = process.handles_faults;
        code.cache.place(
            &mut placement,
            pc,
            glues,
            if trace.may_loop { LOOP_ALIGNMENT } else { 1 },
        );
        let instruments = self.instruments();
        emit(trace, &placement, &instruments, 0, decoding, output)?;
        #[cfg(feature = "dump")]
        if let Some(dump) = &mut process.dump {
            dump.append(trace, placement.origin, output);
        }

        let (counters, products) = (instruments.counters, &output.products);
        if code.cache.is_recording() {
            code.cache.record(trace, regions.plain(pc), &placement, glues, output);
        }
        if let Some(mapping) = mapping {
            self.table.origins.add_fragment(trace, counters.first, mapping, lineage);
        }
        self.add_weights(&products.weights);
        self.stacks.iter_mut().for_each(|stacks| stacks.add_sites(&products.sites));
        let (fragment, first_link) = code.cache.add(trace, &placement, &counters, glues, output);
        if let Some(models) = &mut self.models {
            models.add_code(&products.described);
            for (next, exit) in self.after_drain[first_link..].iter_mut().zip(output.exits.iter()) {
                *next = if exit.kind == ExitKind::Drain { exit.jump_end } else { 0 };
            }
        }
        Ok(fragment)
    }

    /// The number that the table's origins have for the mapping which holds `address`.
    pub(super) fn mapping_of(&mut self, process: &mut Process<H>, address: u64) -> u16 {
        let Process { caches, regions, descriptions, lineage, .. } = process;
        // Only a change to a region that the engine knows is passed on.
        let describe =
            || descriptions.of(address, regions.find(address).map(|it| it.start..it.end));
        self.table.origins.mapping_of(address, &mut caches.of(self).mappings, lineage, describe)
    }
}

/// For a thread whose cache is to be archived.
impl<H: Host> Context<H> {
    /// Before anything is translated.
    pub fn start_recording(&mut self, process: &mut Process<H>) {
        // So that no handler or thread which it starts makes the fragments so far useless.
        (process.handles_faults, process.regions.space.has_threads) = (true, true);
        process.caches.of(self).cache.start_recording();
    }

    /// # Safety
    /// As for [`Cache::import`](super::cache::Cache::import).
    pub unsafe fn import(
        &mut self,
        process: &mut Process<H>,
        lengths: [u64; ARCHIVE_PARTS],
        read: impl FnOnce([Range<u64>; ARCHIVE_PARTS]) -> bool,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe { process.caches.of(self).cache.import(lengths, read) }
    }

    pub fn export(&mut self, process: &mut Process<H>) -> Option<[Range<u64>; ARCHIVE_PARTS]> {
        process.caches.of(self).cache.export(&self.table.counters)
    }
}

/// Fills `process.trace`.
fn scan<H: Host>(
    process: &mut Process<H>,
    pc: u64,
    entry: Entry,
    may_loop: bool,
    trusts_files: bool,
) -> Result<(), Loss> {
    let Process { regions, trace, decoding, .. } = process;
    let region = regions.find(pc).ok_or(Loss::UnreadableCode)?;
    trace.may_be_patched = region.is_generated || regions.space.has_threads;
    if region.trust == Trust::Fixed || trusts_files && region.trust == Trust::Watched {
        let _keys = region.is_keyed.then(AllKeys::open);
        let length = (region.end - region.start) as usize;
        // SAFETY: fixed code is mapped and does not change while the lock is held.
        let code = unsafe { std::slice::from_raw_parts(region.start as *const u8, length) };
        trace.start(pc, entry, Trust::Fixed);
        match trace.scan(code, region.start, may_loop, decoding) {
            Err(Stop::Truncated) => {}
            Err(Stop::Unsupported) => return Err(Loss::Instruction),
            Ok(()) if region.is_generated && !region.is_keyed => {
                regions.note_copy(trace);
                return Ok(());
            }
            Ok(()) => return Ok(()),
        }
    }
    // Comparing the source must not fault where running it would not, so only a first instruction
    // goes on into the next page.
    let mut trust = if region.trust == Trust::Fixed { Trust::Watched } else { region.trust };
    let page_end = sys::page_down(pc) + PAGE;
    let mut copy = [0; 256];
    for end in [page_end, pc + MAX_INSTRUCTION] {
        if end > page_end {
            regions.find(page_end).ok_or(Loss::UnreadableCode)?;
            trust = Trust::Writable;
        }
        // The thread that would supply the page may need the lock.
        if regions.space.has_pager && !regions.is_at_hand(end - 1) {
            break;
        }
        let length = sys::readable_prefix(pc, copy.len().min((end - pc) as usize));
        // SAFETY: the bytes are readable. They are copied as another thread may be changing them.
        unsafe { copy.as_mut_ptr().copy_from(pc as *const u8, length) };
        trace.start(pc, entry, trust);
        match trace.scan(&copy[..length], pc, false, decoding) {
            Ok(()) => {
                trace.truncate(if end > page_end { 1 } else { MAX_STEPS });
                return Ok(());
            }
            Err(Stop::Unsupported) => return Err(Loss::Instruction),
            Err(Stop::Truncated) => {}
        }
    }
    Err(Loss::UnreadableCode)
}
