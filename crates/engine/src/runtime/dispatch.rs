//! What happens when a fragment takes an exit that is not linked.

use std::arch::asm;

use super::context::{Context, State};
use super::handlers::Thunk;
use super::process::{Guard, Process};
use super::regions::Trust;
use super::syscall;
use crate::arch::x86::asm::{R11, RCX, RDI, RSI};
use crate::arch::x86::{
    Cost, Entry, Exit, ExitKind, Gate, MAX_STEPS, Placement, Point, Stop, emit,
};
use crate::counts::ledger;
use crate::host::in_process as thread;
use crate::os::sys::{self, PAGE};
use crate::{Count, Counts, Geometry, Loss};

/// How many blocks are translated before anything is known to reach them.
const BLOCKS_AHEAD: usize = 1;
/// A jump back by less than this may close a tight loop.
const LOOP_BYTES: u64 = 128;

/// Called by the `leave` stub; sets `state.next`.
pub extern "C" fn dispatch(context: &mut Context) {
    if context.placement.first_level.is_some() {
        context.state.registers[R11] = context.state.spills[R11];
    }
    let link = context.state.exit as usize;
    let exit = (context.state.exit < State::DRAINING).then(|| context.cache.exit(link));
    // Threads drain side by side, and no other changes what an exit is.
    let after_drain = exit.filter(|exit| exit.kind == ExitKind::Drain).map(|exit| exit.jump_end);
    if let Some(next) = after_drain.or(context.draining_routine()) {
        context.state.next = next;
        return context.drain();
    }
    let mut process = Guard::lock();
    if context.placement.leaves {
        thread::watch::in_engine(context, &mut process);
    }
    let Some(exit) = exit else { return context.missed(&mut process) };
    match exit.kind {
        ExitKind::To(entry) => _ = context.go_by(&mut process, Some(link), exit.pc, entry),
        ExitKind::Syscall => syscall::intercept(context, process, &exit),
        ExitKind::Drain => {}
        ExitKind::Stale => context.stale(&mut process, &exit),
        ExitKind::SingleStepping => context.detach(exit.pc, Loss::SingleStepping),
        ExitKind::Gate(gate) => context.gate(&mut process, gate, exit.pc),
    }
}

impl Context {
    /// Arranges to resume the guest at `pc`, and returns the fragment for it.
    pub fn go(&mut self, process: &mut Process, pc: u64, entry: Entry) -> Option<usize> {
        self.go_by(process, None, pc, entry)
    }

    /// The same from an exit, which leads straight there from now on.
    fn go_by(
        &mut self,
        process: &mut Process,
        link: Option<usize>,
        pc: u64,
        entry: Entry,
    ) -> Option<usize> {
        let found = self
            .cache
            .find(pc, entry)
            .inspect(|&found| link.into_iter().for_each(|link| self.cache.link(link, found)));
        match found.map_or_else(|| self.translate(process, link, pc, entry), Ok) {
            Ok(fragment) => {
                self.state.next = self.cache.entry_address(fragment);
                Some(fragment)
            }
            // Usually the instruction faults, as it would have natively, and the signal brings the
            // thread back.
            Err(loss) => {
                if entry == Entry::FallThrough {
                    self.add_one(pc - 1, Count::NotTaken);
                }
                self.detach(pc, loss);
                None
            }
        }
    }

    fn add_one(&mut self, address: u64, count: Count) {
        self.note_one(address, count);
        let mut one = Counts::ZERO;
        Cost::one(count).add_to(&mut one, 1);
        self.add_counts(&one);
    }

    fn missed(&mut self, process: &mut Process) {
        let pc = self.state.missed;
        if let Some(thunk) = Thunk::at(pc) {
            self.go(process, thunk.action.handler, Entry::Direct);
        } else if let Some(fragment) = self.go(process, pc, Entry::Indirect) {
            self.cache.publish(fragment);
            self.state.registers[RCX] = pc;
        }
    }

    fn stale(&mut self, process: &mut Process, exit: &Exit) {
        let State { registers, flags, spills, .. } = &mut self.state;
        Point::in_verification(exit.pc).recover(0, registers, flags, spills, 0);
        if let Some(index) = self.cache.fragment_at(exit.jump_end - 1) {
            if self.cache.recall(index, &self.placement).0.entry == Entry::FallThrough {
                self.add_one(exit.pc - 1, Count::NotTaken);
            }
            self.cache.remove(index);
        }
        self.go(process, exit.pc, Entry::Direct);
    }

    /// The library, in a command that is being counted, borrows this engine rather than run its
    /// own inside it. The command's counts include the gate; the library's do not.
    fn gate(&mut self, process: &mut Process, gate: Gate, mut next: u64) {
        if self.placement.leaves {
            // Another copy of the library, which has an engine of its own.
            self.state.registers[R11] = gate.value();
            self.add_one(next - 1, Count::Instructions);
            self.go(process, next, Entry::Direct);
            return;
        }
        self.state.registers[R11] = 0;
        self.table.extra[Count::Instructions] =
            self.table.extra[Count::Instructions].wrapping_add(1);
        self.note_one(next - 1, Count::Instructions);
        match gate {
            Gate::Detect => {}
            Gate::Enter => {
                if self.placement.dirty.is_none() {
                    self.placement.dirty = Some(self.reader.dirty.as_ptr() as u64);
                    self.cache.forget(&(0..u64::MAX));
                    self.reader.mark_all(&self.table);
                }
                self.fold();
                self.client = self.state.registers[RDI] as *mut _;
                next = self.state.registers[RCX];
            }
            Gate::Leave => {
                self.fold();
                self.client = std::ptr::null_mut();
            }
            Gate::Models => {
                if let Err(loss) = self.models_gate() {
                    self.state.registers[RCX] = loss as u64;
                }
            }
        }
        self.go(process, next, Entry::Direct);
    }

    fn models_gate(&mut self) -> Result<(), Loss> {
        let [place, insists] = [RDI, RSI].map(|reg| self.state.registers[reg]);
        // SAFETY: a geometry is plain numbers.
        let Ok(wanted) = (unsafe { sys::read::<Geometry>(place) }) else {
            self.release_models();
            return Ok(());
        };
        let of_command = ledger::current().and_then(|ledger| ledger.geometry);
        let geometry = of_command.filter(|_| insists == 0).unwrap_or(wanted);
        // SAFETY: the library has lent it for this.
        unsafe { (place as *mut Geometry).write_unaligned(geometry) };
        self.hold_models(&geometry)
    }

    fn translate(
        &mut self,
        process: &mut Process,
        mut link: Option<usize>,
        pc: u64,
        entry: Entry,
    ) -> Result<usize, Loss> {
        if self.is_full() {
            self.flush()?;
            link = None;
        }
        let first = self.add_fragment(process, link, pc, entry)?;
        // Compilers put the likely way straight on, so what follows a conditional jump is put right
        // after it, before anything else takes the place.
        for _ in 0..BLOCKS_AHEAD {
            let Some(link) = self.cache.open_end() else { break };
            let Exit { kind, pc, .. } = self.cache.exit(link);
            let is_wanted =
                kind == ExitKind::To(Entry::FallThrough) && process.trace.trust == Trust::Fixed;
            if !is_wanted
                || self.is_full()
                || self.add_fragment(process, Some(link), pc, Entry::FallThrough).is_err()
            {
                break;
            }
        }
        Ok(first)
    }

    fn is_full(&mut self) -> bool {
        self.cache.is_full()
            || self.models().is_some_and(|models| models.is_full())
            || self.has_no_room_for_notes()
            || self.table.weights.room() < 2 * MAX_STEPS
    }

    fn add_fragment(
        &mut self,
        process: &mut Process,
        link: Option<usize>,
        pc: u64,
        entry: Entry,
    ) -> Result<usize, Loss> {
        let leads_back = |link| self.cache.source_of(link).wrapping_sub(pc) < LOOP_BYTES;
        let may_loop = entry == Entry::Direct && link.is_some_and(leads_back);
        scan(process, pc, entry, may_loop, self.placement.leaves)?;
        if self.placement.leaves {
            thread::stop_before_rseq(&mut process.trace)?;
        }
        if self.models.is_some() {
            process.trace.fit_models();
        }
        let glues = link.is_some() && link == self.cache.open_end();
        if glues {
            self.cache.glue();
        }
        let models = self.models();
        let (first_reference, first_branch) = models.as_ref().map_or((0, 0), |models| {
            (models.references.len() as u32, models.branches.len() as u32)
        });
        let placement = Placement {
            exact_fault_flags: process.handles_faults,
            first_reference,
            first_branch,
            ..self.placement
        };
        let placement = self.cache.next_placement(
            &placement,
            self.table.weights.len(),
            if may_loop { 32 } else { 1 },
        );
        emit(&process.trace, &placement, 0, &mut process.decoding, &mut process.output);
        if let Some(models) = models {
            models.references.extend(&process.output.references);
            models.branches.extend(&process.output.branches);
            // SAFETY: the slow paths of new references are not in use yet.
            unsafe { process.output.slow_paths.install() };
        }
        self.note_origin(process);
        self.table.weights.extend(&process.output.weights);
        let fragment = self.cache.add(&process.trace, &placement, &mut process.output);
        if let Some(link) = link.filter(|_| !glues) {
            self.cache.link(link, fragment);
        }
        Ok(fragment)
    }
}

/// While this lives, no protection key hides anything from this thread.
struct AllKeys(u32);

impl AllKeys {
    /// Only where a key has been seen at work, since the instructions need not exist.
    fn open() -> Self {
        let rights;
        // SAFETY: only reads the rights.
        unsafe { asm!("rdpkru", out("eax") rights, in("ecx") 0, out("edx") _, options(nostack)) };
        Self::set(0);
        Self(rights)
    }

    fn set(rights: u32) {
        // SAFETY: the engine's own memory stays open under any rights that it ran with before.
        unsafe { asm!("wrpkru", in("eax") rights, in("ecx") 0, in("edx") 0, options(nostack)) };
    }
}

impl Drop for AllKeys {
    fn drop(&mut self) {
        Self::set(self.0);
    }
}

/// Fills `process.trace`.
fn scan(
    process: &mut Process,
    pc: u64,
    entry: Entry,
    may_loop: bool,
    in_process: bool,
) -> Result<(), Loss> {
    let Process { regions, trace, decoding, .. } = process;
    let region = regions.find(pc).ok_or(Loss::UnreadableCode)?;
    // A fragment could not compare such code, but in a command every change to it is seen.
    let is_locked = region.execute_only && !in_process && sys::readable_prefix(pc, 1) == 0;
    if region.trust == Trust::Fixed || is_locked {
        let _keys = is_locked.then(AllKeys::open);
        let length = (region.end - region.start) as usize;
        // SAFETY: fixed code is mapped and does not change while the lock is held.
        let code = unsafe { std::slice::from_raw_parts(region.start as *const u8, length) };
        trace.start(pc, entry, Trust::Fixed);
        match trace.scan(code, region.start, may_loop, decoding) {
            Err(Stop::Truncated) => {}
            result => return result.map_err(|_| Loss::Instruction),
        }
    }
    // Comparing the source must not fault where running it would not, so only a first instruction
    // goes on into the next page.
    let mut trust = if region.trust == Trust::Fixed { Trust::Watched } else { region.trust };
    let page_end = sys::page_down(pc) + PAGE;
    let mut copy = [0; 256];
    for end in [page_end, pc + 15] {
        if end > page_end {
            regions.find(page_end).ok_or(Loss::UnreadableCode)?;
            trust = Trust::Writable;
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
