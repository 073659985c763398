//! All that the engine keeps for one thread.

use std::arch::asm;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering;

use super::cache::{
    Addresses, CODE_BYTES, Cache, EXECUTABLE_BYTES, JUMP_TABLE_BYTES, SMALL_CODE_BYTES,
};
use super::pool;
use super::process::Process;
use super::syscall;
use crate::arch::x86::Placement;
use crate::arch::x86::instrument::first_level::{self, FirstLevel};
use crate::arch::x86::stubs::Stubs;
use crate::counts::ledger::{self, Lease};
use crate::counts::origins::Notes;
use crate::counts::table::{CounterTable, DeltaReader};
use crate::host::in_process::watch::Watch;
use crate::model::Models;
use crate::os::memory::Mapping;
use crate::os::sys::{self, PAGE};
use crate::{Counts, Loss, Totals};

/// Unoptimised builds need a good deal.
pub const STACK_BYTES: u64 = 512 << 10;
const HUGE_PAGE: u64 = 2 << 20;
/// So many contexts get huge pages, which cost two more mappings each.
const WITH_HUGE_PAGES: usize = 64;

/// What generated code reads and writes.
#[repr(C)]
pub struct State {
    /// The guest's registers while the engine runs.
    pub registers: [u64; 16],
    pub flags: u64,
    /// The guest's signal mask while the engine runs, if `masking` is not 0. Blocking signals can
    /// wait until there is a handler or another thread.
    pub mask: u64,
    pub masking: u64,
    pub all_signals: u64,
    /// The exit just taken, or [`State::MISSED`], or [`State::DRAINING`].
    pub exit: u32,
    /// The address that the jump table did not know.
    pub missed: u64,
    /// Where to resume.
    pub next: u64,
    pub spills: [u64; 16],
    pub repeat_from: u64,
    pub intercept_all: u64,
}

impl State {
    pub const MISSED: u32 = u32::MAX;
    /// From one of the models' routines.
    pub const DRAINING: u32 = u32::MAX - 1;
}

/// The guest's floating-point and vector registers while the engine runs, in XSAVE's layout.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Vectors(pub [u8; 2688]);

impl Vectors {
    /// All that compiled code may change: the x87, SSE, AVX and AVX-512 components.
    pub const COMPONENTS: u64 = 0xe7;
}

/// Zeroed memory is a valid context.
#[repr(C)]
pub struct Context {
    pub cache: Cache,
    stack: [u8; STACK_BYTES as usize],
    pub vectors: Vectors,
    pub state: State,
    pub stubs: Stubs,
    pub placement: Placement,
    pub mapping: Mapping,
    /// Its place in the pool.
    pub index: usize,
    /// It belongs to a `vfork` child.
    pub is_vfork_child: bool,
    /// The totals of the library's interval, while this thread is in one.
    pub client: *mut Totals,
    /// The thread has gone on natively at `state.next`, for the reason with this number less one.
    detach: u8,
    pub tid: u32,
    /// In the user's own process, what the thread knows of the signal handlers.
    pub watch: Watch,
    /// For a command: the slot of the ledger that backs `table`, plus one.
    pub slot: u32,
    /// What an `exec` mapped, which a `vfork` child cannot unmap itself.
    pub exec_scratch: [u64; 2],
    pub room_for_first_level: *mut FirstLevel,
    pub models: Option<NonNull<Models>>,
    /// How many counters, or commands, keep the models on.
    pub model_users: u32,
    syscall_filter: [u8; 1 << 16],
    pub notes: Notes,
    pub reader: DeltaReader,
    pub table: CounterTable,
}

impl Context {
    /// A context that no thread is using. Its cache may hold fragments.
    pub fn acquire(process: &mut Process) -> Result<&'static mut Context, Loss> {
        let context = pool::find_or_add(|index| Self::create(process, index))?;
        context.start_models(ledger::current().and_then(|ledger| ledger.geometry.as_ref()))?;
        context.busy().store(true, Ordering::Relaxed);
        context.detach = 0;
        context.client = null_mut();
        context.free_exec_scratch();
        Ok(context)
    }

    fn create(process: &mut Process, index: usize) -> Result<&'static mut Context, Loss> {
        let executable = HUGE_PAGE + PAGE + EXECUTABLE_BYTES + first_level::BYTES;
        let length = JUMP_TABLE_BYTES + size_of::<Context>() as u64 + executable;
        // Code within 2 GB of its data needs no register to reach it.
        let hint = process.place_below.saturating_sub(length);
        let mapping = Mapping::new(hint, length, libc::PROT_READ | libc::PROT_WRITE)
            .map_err(|_| Loss::NoMemory)?;
        let start = mapping.start.next_multiple_of(JUMP_TABLE_BYTES);
        mapping.make_tail_executable(mapping.start + length - start - size_of::<Self>() as u64)?;
        process.place_below = hint;
        let small = PAGE + SMALL_CODE_BYTES;
        let huge = (mapping.start + length - executable + small).next_multiple_of(HUGE_PAGE);
        let stubs = huge - small;
        // SAFETY: zeroed memory is a valid context, and this stays mapped.
        let context = unsafe { &mut *(start as *mut Context) };
        // SAFETY: the advice changes no contents. Huge pages would only waste memory, but for the
        // code of a large program, which they spare many misses in the real TLB.
        unsafe {
            let _ = sys::syscall!(SYS_madvise, mapping.start, length, libc::MADV_NOHUGEPAGE);
            if index < WITH_HUGE_PAGES {
                let length = CODE_BYTES - SMALL_CODE_BYTES;
                let _ = sys::syscall!(SYS_madvise, huge, length, libc::MADV_HUGEPAGE);
            }
            let jump_table = context.cache.jump_table();
            let _ =
                sys::syscall!(SYS_madvise, jump_table, JUMP_TABLE_BYTES, libc::MADV_POPULATE_WRITE);
            (&raw mut context.mapping).write(mapping);
        }
        context.room_for_first_level = (stubs + PAGE + EXECUTABLE_BYTES) as *mut FirstLevel;
        context.state.all_signals = u64::MAX;
        context.stubs = Stubs::generate(context, stubs, &mut process.output.asm);
        context.cache.init(Addresses {
            code: stubs + PAGE,
            miss: context.stubs.miss,
            exit_number: &raw const context.state.exit as u64,
            leave: context.stubs.leave,
        });
        let in_process = ledger::current().is_none();
        context.notes.are_on =
            ledger::current().is_some_and(|ledger| ledger.notes_origins.load(Ordering::Relaxed));
        syscall::fill_filter(&mut context.syscall_filter, in_process);
        context.placement = Placement {
            counters: context.table.counters.as_ptr() as u64,
            is_computing: context.table.is_computing.as_ptr() as u64,
            dirty: in_process.then_some(context.reader.dirty.as_ptr() as u64),
            spills: context.state.spills.as_ptr() as u64,
            repeat_from: &raw const context.state.repeat_from as u64,
            jump_table: context.cache.jump_table(),
            syscall_filter: context.syscall_filter.as_ptr() as u64,
            intercept_all: &raw const context.state.intercept_all as u64,
            leaves: in_process,
            fast_loop: process.decoding.amd,
            ..Placement::default()
        };
        context.index = index;
        Ok(context)
    }

    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.mapping.start) < self.mapping.length
    }

    pub fn stack_top(&self) -> u64 {
        self.stack.as_ptr_range().end as u64 & !63
    }

    /// Makes sure that signals are blocked, now and whenever the engine runs from now on.
    pub fn block_signals(&mut self) {
        if self.state.masking == 0 {
            self.state.mask = sys::swap_mask(u64::MAX);
            self.state.masking = 1;
        }
    }

    pub fn free_exec_scratch(&mut self) {
        if let [start @ (1..), length] = std::mem::take(&mut self.exec_scratch) {
            drop(Mapping { start, length });
        }
    }

    /// Adds work that no counter has.
    pub fn add_counts(&mut self, counts: &Counts) {
        self.table.extra += counts;
        // SAFETY: the client's totals outlive its interval.
        if let Some(client) = unsafe { self.client.as_mut() } {
            client.counts += counts;
        }
    }

    /// Brings the client's totals up to date.
    #[inline]
    pub fn fold(&mut self) {
        self.drain();
        let mut unwanted = Counts::ZERO;
        // SAFETY: the client's totals outlive its interval.
        let client = unsafe { self.client.as_mut() };
        self.reader.fold(&self.table, client.map_or(&mut unwanted, |client| &mut client.counts));
    }

    /// Counts on in the leased table. The one before is left to whoever it belongs to.
    pub fn change_table(&mut self, lease: Lease) {
        if self.placement.dirty.is_some() {
            self.reader.reset(self.table.weights.len());
        }
        self.slot = lease.install(&mut self.table) + 1;
    }

    /// Empties the cache, keeping the counts.
    pub fn flush(&mut self) -> Result<(), Loss> {
        self.fold();
        if let Some(ledger) = ledger::current() {
            let (old, lease) = (self.slot, ledger.lease(None)?);
            self.table.set_computing(false);
            self.change_table(lease);
            self.notes.forget(&(0..u64::MAX));
            ledger.own(self.slot - 1, &mut self.table);
            ledger.retire(old - 1);
        } else {
            let used = self.table.weights.len();
            self.reader.reset(used);
            self.table.counters[..used].fill(0);
            self.table.weights.truncate(0);
        }
        self.cache.clear();
        self.models().into_iter().for_each(Models::forget_code);
        Ok(())
    }

    /// Gives up control: the guest resumes natively at `pc`, and its counts are lost.
    pub fn detach(&mut self, pc: u64, loss: Loss) {
        self.state.next = pc;
        self.detach = loss as u8 + 1;
        self.tid = sys::tid();
        if let Some(ledger) = ledger::current() {
            ledger.lose(loss);
        }
        // SAFETY: the client's totals outlive its interval.
        if let Some(client) = unsafe { self.client.as_mut() } {
            client.last_loss = loss;
        }
    }

    pub fn detached(&self) -> Option<Loss> {
        Loss::ALL.get(usize::from(self.detach).checked_sub(1)?).copied()
    }

    /// The thread is back. For a command, nothing has run since it detached, so nothing is lost.
    pub fn reattach(&mut self) -> Option<Loss> {
        let loss = self.detached()?;
        self.detach = 0;
        if let Some(ledger) = ledger::current() {
            ledger.regain(loss);
        }
        Some(loss)
    }

    /// Runs `function` on the engine's stack, then resumes the guest from `state`.
    ///
    /// # Safety
    /// This thread must own the context, and what is on the stack now is abandoned.
    pub unsafe fn run<T>(&mut self, function: extern "C" fn(&mut Context, &T), argument: T) -> ! {
        let stack = (self.stack_top() - size_of::<T>() as u64) & !63;
        // SAFETY: the caller's promise.
        unsafe {
            (stack as *mut T).write(argument);
            asm!("mov rsp, rsi", "call {function}", "jmp r12",
                function = in(reg) function,
                in("r12") self.stubs.resume, in("rdi") &raw mut *self, in("rsi") stack,
                options(noreturn));
        }
    }

    /// Puts the vector registers as a new program or a signal handler finds them.
    pub fn reset_vectors(&mut self) {
        const DEFAULT_MXCSR: u32 = 0x1f80;
        self.vectors.0[24..28].copy_from_slice(&DEFAULT_MXCSR.to_le_bytes());
        self.vectors.0[512..576].fill(0);
    }
}
