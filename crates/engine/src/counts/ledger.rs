//! The shared memory that a command's counts go to: a header, then a slot for each counter table, and
//! then, for counts by calling context, an annex for each slot.
//!
//! It is one sparse file of the launcher's. The command's processes hold no descriptor for it, as
//! they might close it or notice it: they reach new slots by extending a mapping of the header.
//!
//! Invariants: a slot goes from free to live to retired, by the command. The launcher adds it up,
//! and frees it, zeroed, once it has no heirs. Once the command has started, only
//! the atomic fields of the header change.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::annex::Annex;
use super::code_files::CodeFiles;
use super::programs::Programs;
use super::starts::Starts;
use super::table::CounterTable;
use crate::arch::Cost;
use crate::arch::abi::PageAligned;
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::os::memory::Mapping;
use crate::os::seccomp::Filters;
use crate::os::sys::{self, File, syscall};
use crate::recorder::Stacks;

/// Each thread of the command needs one, until it has ended and the launcher has added it up.
pub const MAX_SLOTS: usize = 32 << 10;
/// The programs that can be known to have run.
pub const PROGRAMS: usize = 1024;
pub const HEADER_BYTES: u64 = size_of::<Ledger>() as u64;
pub const TABLE_BYTES: u64 = size_of::<CounterTable>() as u64;
pub const ANNEX_BYTES: u64 = size_of::<Annex>() as u64;

pub const FREE: u32 = 0;
const LIVE: u32 = 1;
/// No longer written; the launcher adds it up and frees it.
pub const RETIRED: u32 = 2;
/// Added up, and kept for its weights.
pub const SUMMED: u32 = 3;

/// This process's id, or 0 if it is in another namespace than the launcher.
static KEEPER: AtomicU32 = AtomicU32::new(0);

#[repr(C)]
pub struct Slot {
    pub state: AtomicU32,
    /// The process whose memory holds the table, which differs from `pid` after `vfork`. The slot
    /// is as good as retired once both are gone. 0 if the launcher cannot tell.
    pub keeper: AtomicU32,
    pub pid: AtomicU32,
    /// 0 for a table in which no thread counts.
    pub tid: AtomicU32,
    /// What [`Ledger::is_disabled`] was when its thread started to count in it.
    pub is_disabled: AtomicBool,
    /// The last of [`Ledger::notices`] that its process has acted on.
    pub notices_read: AtomicU32,
    /// Where its process lists the pages that it has write-protected.
    pub protected_at: AtomicU64,
    /// The slot that has the weights of the first so many counters, if that is not 0.
    pub base: AtomicU32,
    pub inherited: AtomicU32,
    /// 1 more than the number of the mapping whose outline its thread is waiting for, or 0.
    pub question: AtomicU32,
    /// How many slots and archives name this one for their weights.
    pub heirs: AtomicU32,
}

/// A program that has run, and how many counters its archive has. Both are only hints.
pub struct KnownProgram {
    pub key: AtomicU64,
    pub counters: AtomicU32,
}

impl Slot {
    /// Its process and thread, if the calling process knows them by these numbers.
    pub fn visible_ids(&self) -> Option<(u32, u32)> {
        let is_visible = self.keeper.load(Acquire) != 0 && KEEPER.load(Relaxed) != 0;
        is_visible.then(|| (self.pid.load(Relaxed), self.tid.load(Relaxed)))
    }

    /// Whether a thread counts in it, or may be about to.
    pub fn is_live(&self) -> bool {
        self.state.load(Acquire) == LIVE
    }

    /// Whether both are for threads of one process.
    pub fn is_beside(&self, other: &Slot) -> bool {
        let process = |slot: &Slot| (slot.keeper.load(Acquire), slot.pid.load(Relaxed));
        process(self) == process(other)
    }

    /// For the launcher: whether its thread has not ended, as far as can be told.
    pub fn may_be_running(&self) -> bool {
        let (pid, tid) = (self.pid.load(Relaxed), self.tid.load(Relaxed));
        // SAFETY: signal 0 only asks.
        let is_gone = || unsafe { syscall!(SYS_tgkill, pid, tid, 0) } == Err(libc::ESRCH);
        self.is_live() && (self.keeper.load(Acquire) == 0 || !is_gone())
    }
}

/// The header. Its plain fields are set before the command starts.
#[repr(C)]
pub struct Ledger {
    _own_pages: PageAligned,
    /// The identity of the launcher's namespace of process ids.
    pub namespace: Option<[u64; 2]>,
    pub repeatable: bool,
    /// The launcher wants to know where counts come from.
    pub records_origins: AtomicBool,
    /// The launcher wants nothing of the tables that are started now.
    pub is_disabled: AtomicBool,
    /// It may change that, and so nudge a thread at any time.
    pub has_phases: AtomicBool,
    pub stacks: Stacks,
    /// With the models on.
    pub geometry: Option<Geometry>,
    /// The slots that the file has room for, and that were ever used.
    pub capacity: u32,
    pub used: AtomicU32,
    /// Changes when the launcher has slots to free.
    pub work: AtomicU32,
    /// How often a program has started that had run before.
    pub reruns: AtomicU32,
    /// For each reason, how many threads ran natively.
    losses: [AtomicU32; Loss::ALL.len()],
    pub starts: Starts,
    pub programs: Programs,
    /// How many notices the command's processes have posted to each other.
    pub notices: AtomicU32,
    pub slots: [Slot; MAX_SLOTS],
    pub filters: Filters,
    pub files: CodeFiles,
    pub archives: [KnownProgram; PROGRAMS],
}

pub fn keeper() -> u32 {
    KEEPER.load(Relaxed)
}

pub fn namespace() -> Option<[u64; 2]> {
    sys::identity(libc::AT_FDCWD, c"/proc/self/ns/pid", 0)
}

/// Each program of the command locks the file that it is handed. The lock lasts as long as any
/// mapping of it, in forked children too, so it ends with the last of those processes.
fn lock(file: &File, kind: i32) -> bool {
    // SAFETY: touches no memory.
    unsafe { syscall!(SYS_flock, file.0, kind | libc::LOCK_NB) != Err(libc::EWOULDBLOCK) }
}

pub fn mark_in_use(file: &File) {
    lock(file, libc::LOCK_SH);
}

/// Whether any process of the command still exists, given the launcher's own `file`.
pub fn is_in_use(file: &File) -> bool {
    !lock(file, libc::LOCK_EX)
}

/// A fresh table, mapped somewhere for now.
pub struct Lease {
    pub slot: u32,
    mapping: Mapping,
    /// So many counters are put in use as it is installed. To touch it before takes a page table.
    inherited: usize,
}

impl Lease {
    pub fn table(&mut self) -> &mut CounterTable {
        // SAFETY: a free slot is zeroed, which is an empty table, and this lease is its only one.
        unsafe { &mut *(self.mapping.start() as *mut CounterTable) }
    }
}

impl Ledger {
    /// Makes this process part of the command. The threads of the program it ran before are gone.
    /// `keeper` is what [`keeper`] was in that program.
    pub fn join(file: i32, keeper: u32) -> Result<&'static Ledger, Loss> {
        let header = Mapping::shared(file, 0, HEADER_BYTES)?.set_apart().leak() as *const Ledger;
        // SAFETY: the launcher has made the file a ledger, and it stays mapped.
        let ledger = unsafe { &*header };
        KEEPER.store(keeper, Relaxed);
        ledger.note_new_process();
        let me = KEEPER.load(Relaxed);
        for (index, slot) in ledger.slots_used() {
            if me != 0 && slot.keeper.load(Acquire) == me && slot.pid.load(Relaxed) == me {
                ledger.retire(index);
            }
        }
        Ok(ledger)
    }

    pub fn note_new_process(&self) {
        // To ask `/proc` takes long. A process that sees its parent is in the same namespace.
        // SAFETY: touches no memory.
        let (pid, parent) = (sys::pid(), unsafe { syscall!(SYS_getppid) }.unwrap_or(0) as u32);
        let is_known = parent != 0 && [pid, parent].contains(&keeper());
        let visible = is_known || self.namespace.is_some() && self.namespace == namespace();
        KEEPER.store(if visible { pid } else { 0 }, Relaxed);
    }

    /// Another process is about to share this one's memory, and may take its tables from the pool
    /// when it is gone. So the launcher must not free them until they are retired.
    pub fn keep_for_good(&self) {
        let me = KEEPER.swap(0, Relaxed);
        for (_, slot) in self.slots_used() {
            let _ = slot.keeper.compare_exchange(me, 0, AcqRel, Relaxed);
        }
    }

    pub fn slots_used(&self) -> impl Iterator<Item = (u32, &Slot)> {
        (0..self.used.load(Acquire)).zip(&self.slots)
    }

    /// The slots in which a thread counts, or may be about to.
    pub fn threads(&self) -> impl Iterator<Item = (u32, &Slot)> {
        self.slots_used().filter(|(_, slot)| slot.is_live())
    }

    /// That of a thread, or of any thread of a process, that the calling process knows by this `id`.
    pub fn slot_of(&self, id: u32) -> Option<&Slot> {
        let is_meant = |(pid, tid)| tid != 0 && (id == pid || id == tid);
        self.threads().map(|(_, slot)| slot).find(|slot| slot.visible_ids().is_some_and(is_meant))
    }

    /// Gives `visit` the [`CounterTable::has_notice`] and [`CounterTable::is_computing`] of any
    /// slot.
    pub fn with_table<T>(
        &self,
        slot: u32,
        visit: impl FnOnce(&AtomicU32, &AtomicU32) -> T,
    ) -> Option<T> {
        let mapping = self.map(slot)?;
        let table = mapping.start() as *const CounterTable;
        // SAFETY: the table is mapped, and both are atomic.
        Some(unsafe { visit(&(*table).has_notice, &(*table).is_computing) })
    }

    pub fn offset(slot: u32) -> u64 {
        HEADER_BYTES + u64::from(slot) * TABLE_BYTES
    }

    /// `None` unless there are annexes.
    pub fn annex_offset(&self, slot: u32) -> Option<u64> {
        (self.stacks != Stacks::None)
            .then(|| Self::offset(self.capacity) + u64::from(slot) * ANNEX_BYTES)
    }

    /// Takes a free slot, whose table is empty.
    pub fn lease(&self) -> Result<Lease, Loss> {
        let claim = |(_, slot): &(u32, &Slot)| {
            slot.state.load(Relaxed) == FREE
                && slot.state.compare_exchange(FREE, LIVE, AcqRel, Relaxed).is_ok()
        };
        let is_limited = self.capacity < MAX_SLOTS as u32;
        let full = if is_limited { Loss::FileSizeLimit } else { Loss::TooManyThreads };
        let (slot, _) = (0..self.capacity).zip(&self.slots).find(claim).ok_or(full)?;
        self.used.fetch_max(slot + 1, AcqRel);
        let mapping = self.map(slot).ok_or(Loss::NoMemory).inspect_err(|_| self.retire(slot))?;
        Ok(Lease { slot, mapping, inherited: 0 })
    }

    /// Takes one for the same fragments as the table `before`, which is in `slot`. Unless it must
    /// `copy` them, it leaves the weights where they are.
    pub fn lease_after(&self, slot: u32, before: &CounterTable, copy: bool) -> Result<Lease, Loss> {
        /// A few are copied all the same, which keeps the chain of bases short.
        const FEW: usize = 200;
        let (mut lease, old) = (self.lease()?, &self.slots[slot as usize]);
        let (new, table, length) = (lease.slot, lease.table(), before.weights.len());
        let inherited = length.min(old.inherited.load(Relaxed) as usize);
        if copy || length - inherited < FEW {
            self.inherit(new, table, old.base.load(Relaxed), inherited as u32);
            table.weights.extend(&before.weights[inherited..]);
        } else {
            self.set_base(new, slot, length as u32);
            lease.inherited = length;
        }
        if self.records_origins.load(Relaxed) {
            lease.table().origins.inherit(&before.origins);
        }
        Ok(lease)
    }

    /// Takes one for a thread that shares the cache whose weights are in `base`, now and later.
    pub fn lease_sharing(&self, base: u32) -> Result<Lease, Loss> {
        self.lease().inspect(|lease| self.set_base(lease.slot, base, u32::MAX))
    }

    /// Puts so many `counters` of the empty `table` in use, with the weights of `base`.
    pub fn inherit(&self, slot: u32, table: &mut CounterTable, base: u32, counters: u32) {
        if counters > 0 {
            self.set_base(slot, base, counters);
            // SAFETY: an empty table is zeroed.
            unsafe { table.weights.skip_to(counters as usize) };
        }
    }

    /// Copies into the `table` of a slot the weights that it has inherited, unless that has been done.
    pub fn copy_inherited(&self, slot: u32, table: &mut CounterTable) -> Result<(), Loss> {
        let inherited = |slot: &Slot| slot.inherited.load(Relaxed) as usize;
        let mut heir = &self.slots[slot as usize];
        let mut end = inherited(heir).min(table.weights.len());
        while end > 0 && table.weights[0] == Cost::ZERO {
            let base = heir.base.load(Relaxed);
            heir = self.slots.get(base as usize).ok_or(Loss::Overwritten)?;
            let (mapping, own) =
                (self.map(base).ok_or(Loss::NoMemory)?, inherited(heir).min(end)..end);
            // SAFETY: the weights that a table has had never change.
            let weights = unsafe { &(*(mapping.start() as *const CounterTable)).weights };
            table.weights[own.clone()]
                .copy_from_slice(weights.get(own.clone()).ok_or(Loss::Overwritten)?);
            end = own.start;
        }
        Ok(())
    }

    fn set_base(&self, slot: u32, base: u32, inherited: u32) {
        self.retain(base);
        self.slots[slot as usize].base.store(base, Relaxed);
        self.slots[slot as usize].inherited.store(inherited, Release);
    }

    /// Keeps the weights of a slot until they are [released](Ledger::release). Something must be
    /// keeping them now.
    pub fn retain(&self, slot: u32) {
        self.slots.get(slot as usize).inspect(|slot| _ = slot.heirs.fetch_add(1, AcqRel));
    }

    pub fn release(&self, slot: u32) {
        self.slots.get(slot as usize).inspect(|slot| _ = slot.heirs.fetch_sub(1, AcqRel));
    }

    fn map(&self, slot: u32) -> Option<Mapping> {
        self.map_part(Self::offset(slot), TABLE_BYTES)
    }

    pub fn map_annex(&self, slot: u32) -> Option<Mapping> {
        self.map_part(self.annex_offset(slot)?, ANNEX_BYTES)
    }

    /// Remapping nothing of a shared mapping maps the file again from that place, so
    /// this goes there in one stride, or in shorter ones if address space is limited.
    fn map_part(&self, offset: u64, length: u64) -> Option<Mapping> {
        let (mut from, mut skip) = (std::ptr::from_ref(self) as u64, offset);
        let mut reached: Option<Mapping> = None;
        let mut stride = skip;
        while skip > 0 {
            stride = stride.min(skip);
            // SAFETY: without MREMAP_FIXED nothing is replaced.
            let start =
                unsafe { syscall!(SYS_mremap, from, 0, stride + length, libc::MREMAP_MAYMOVE) };
            let Ok(start) = start else {
                stride = (stride > TABLE_BYTES).then(|| sys::page_up(stride / 2))?;
                continue;
            };
            // SAFETY: both are parts of what was just mapped.
            let (passed, part) = unsafe {
                (Mapping::from_raw(start, stride), Mapping::from_raw(start + stride, length))
            };
            drop(passed);
            (from, skip) = (start + stride, skip - stride);
            reached = Some(part);
        }
        reached
    }

    /// Moves a leased table to where a thread's code expects it, and returns its slot.
    pub fn install(&self, lease: Lease, place: &mut CounterTable) -> u32 {
        self.put(lease.mapping, place);
        // SAFETY: what a table has not had is zeroed.
        unsafe { place.weights.skip_to(lease.inherited) };
        lease.slot
    }

    /// The same for the annex of that slot.
    pub fn install_annex(&self, slot: u32, place: &mut Annex) {
        self.map_annex(slot)
            .map_or_else(|| self.lose(Loss::NoMemory), |annex| self.put(annex, place));
        place.start();
    }

    fn put<T>(&self, mapping: Mapping, place: *mut T) {
        let (length, flags) = (mapping.length(), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: one table or annex replaces another.
        if unsafe { syscall!(SYS_mremap, mapping.leak(), length, length, flags, place) }.is_err() {
            self.lose(Loss::NoMemory);
        }
    }

    /// The calling thread starts to count in a slot.
    pub fn own(&self, slot: u32, table: &mut CounterTable) {
        table.read_name();
        table.set_computing(true);
        let own = &self.slots[slot as usize];
        // After this, a switch finds the slot on its old side.
        while own.is_disabled.load(SeqCst) != self.is_disabled.load(SeqCst) {
            own.is_disabled.fetch_not(SeqCst);
        }
        self.keep(slot);
        own.tid.store(sys::tid(), Release);
    }

    /// A slot is the calling process's.
    pub fn keep(&self, slot: u32) {
        let slot = &self.slots[slot as usize];
        slot.pid.store(sys::pid(), Relaxed);
        slot.keeper.store(KEEPER.load(Relaxed), Release);
    }

    pub fn retire(&self, slot: u32) {
        let _ = self.slots[slot as usize].state.compare_exchange(LIVE, RETIRED, AcqRel, Relaxed);
        // While few slots are in use, they can wait for the launcher's next round.
        if slot >= 8 {
            self.work.fetch_add(1, Release);
            sys::wake(&self.work);
        }
    }

    /// A thread has gone on natively, so the command has no count.
    pub fn lose(&self, loss: Loss) {
        self.losses[loss as usize].fetch_add(1, AcqRel);
    }

    /// Takes back a loss, if nothing ran natively after all.
    pub fn regain(&self, loss: Loss) {
        self.losses[loss as usize].fetch_sub(1, AcqRel);
    }

    pub fn loss(&self) -> Option<Loss> {
        // Other losses may have come of that, unless the filter is one that cannot be followed at all.
        let is_unfollowed = self.losses[Loss::Sandbox as usize].load(Acquire) != 0;
        if self.filters.has_spoilt_count() && !is_unfollowed {
            return Some(Loss::StrictSandbox);
        }
        Loss::ALL.iter().copied().find(|&loss| self.losses[loss as usize].load(Acquire) != 0)
    }
}
