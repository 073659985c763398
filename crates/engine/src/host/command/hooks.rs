//! The host of a process that is part of a command.
//!
//! Every thread is counted, in a table of the ledger. A program that uses the library borrows this
//! engine through the gates, rather than run its own inside it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use libc::*;

use super::census::{self, Sums};
use super::launcher::Launcher;
use super::limits::{self, Kept};
use super::mappings;
use super::own_file::OwnFile;
use super::phases::tables;
use super::reliance::{self, BLINDING_CALLS};
use super::rings::{self, Rings};
use super::room::{self, Usage};
use super::writes::Target;
use super::{
    all_threads, annexes, archives, charges, crash_stack, exec, notices, outsiders, own_file,
    random, remote_writes, sandbox, sleepers, spawn,
};
use crate::arch::{Gate, Thunk};
use crate::counts::ledger::{Lease, Ledger};
use crate::loss::Loss;
use crate::os::memory::{Mapping, Owned};
use crate::os::seccomp::Chain;
use crate::os::signal::DUMPING;
use crate::os::{locking, sys};
use crate::recorder::Stacks;
use crate::runtime::changes::MAPPING_CALLS;
use crate::runtime::syscall::{Call, Outcome, handle};
use crate::runtime::{self, Client, Host, Runtime, Tools};
use crate::work::Count;

pub type Context = runtime::Context<Command>;
pub type Process = runtime::Process<Command>;
pub type Guard = runtime::Guard<Command>;

static RUNTIME: OnceLock<Result<&Runtime<Command>, Loss>> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Command {
    pub ledger: &'static Ledger,
    pub launcher: &'static Launcher,
}

#[derive(Default)]
pub struct PerThread {
    /// The slot of the ledger that backs the table.
    pub slot: Option<u32>,
    /// The slot in which it last handed charges or an annex over.
    pub handed_over: Option<u32>,
    /// The process that has started this one in its own memory, to run beside it.
    pub shares_memory_of: Option<u32>,
    /// The program whose archive its cache is to be.
    pub program: Option<archives::Program>,
    /// The thread that started it was sharing a cache.
    pub parent_is_sharing: bool,
    /// The seccomp filters that it has installed or inherited.
    pub filters: Chain,
    /// Then the parent releases the context, once the child has gone.
    pub is_vfork_child: bool,
    /// Its work is no part of its process's, as the library counts that.
    pub is_aside: bool,
    /// What an `exec` has mapped, which a `vfork` child cannot unmap itself.
    pub exec_scratch: Option<Mapping>,
    /// Those of a `vfork` child, once it has looked at them.
    pub limits: Option<Kept>,
    pub all_threads: all_threads::PerThread,
    pub random: random::Sequence,
}

pub struct PerProcess {
    /// The seccomp filters that were last given to all its threads.
    pub filters: Chain,
    /// A descriptor for the ledger, which they would not let it open.
    pub kept_ledger: Option<i32>,
    pub own_file: OwnFile,
    pub limits: Kept,
    pub usage: Usage,
    /// Some memory is left out of a forked child, or emptied there.
    pub has_advice_for_fork: bool,
    pub rings: Rings,
    /// The last of the ledger's notices that it has acted on.
    pub notices_read: u32,
    pub sums: Sums,
    pub all_threads: all_threads::PerProcess,
}

impl Default for PerProcess {
    fn default() -> Self {
        Self {
            own_file: OwnFile::new(),
            limits: Kept::default(),
            usage: Usage::default(),
            has_advice_for_fork: false,
            rings: Rings::new(),
            notices_read: 0,
            filters: 0,
            kept_ledger: None,
            sums: Sums::default(),
            all_threads: Default::default(),
        }
    }
}

impl Command {
    pub fn start(self, tools: Tools) -> Result<&'static Runtime<Self>, Loss> {
        locking::note_nothing_is_locked();
        // SAFETY: this runs once, in the image, where no other host has started.
        *RUNTIME.get_or_init(|| unsafe { Runtime::start(self, tools, |_| {}) })
    }

    /// A context for a new thread, which still needs a table.
    pub fn acquire(self, process: &mut Guard) -> Result<Owned<Context>, Loss> {
        let mut context = Context::acquire(process, self.ledger.geometry.as_ref())?;
        context.records_origins = self.ledger.records_origins.load(Relaxed);
        if context.records_origins && process.lineage.id() == 0 {
            let start = process.lineage.now();
            process.lineage.begin(start);
        }
        // A nudge may interrupt any system call, which can then be made again.
        context.state.intercept_all |= u64::from(self.ledger.has_phases.load(Relaxed));
        context.hosted.exec_scratch = None;
        if self.ledger.stacks != Stacks::None
            && let Err(loss) = context.start_stacks(process, self.ledger.stacks)
        {
            context.release();
            return Err(loss);
        }
        Ok(context)
    }
}

/// Counts on in the leased table. Returns the slot of the one before.
pub fn change_table(context: &mut Context, lease: Lease) -> Option<u32> {
    context.reset_reader();
    let ledger = context.host().ledger;
    let slot = ledger.install(lease, &mut context.table);
    context.stacks.iter_mut().for_each(|stacks| ledger.install_annex(slot, &mut stacks.annex));
    context.hosted.slot.replace(slot)
}

/// Retires the calling thread's table, and counts on in the leased one.
pub fn replace_table(context: &mut Context, process: &mut Process, lease: Lease) {
    context.table.set_computing(false);
    let is_aside = context.hosted.is_aside;
    census::set_aside(context, process, true);
    let notices = context.table.has_notice.load(Relaxed);
    let before = change_table(context, lease);
    context.table.has_notice.fetch_or(notices, Relaxed);
    census::set_aside(context, process, is_aside);
    own_table(context);
    before.inspect(|&slot| context.host().ledger.retire(slot));
}

/// Tells the launcher that the table is the calling thread's.
pub fn own_table(context: &mut Context) {
    if let Some(slot) = context.hosted.slot {
        let ledger = context.host().ledger;
        let protected_at = Command::runtime().map_or(0, Runtime::protected_at);
        ledger.slots[slot as usize].protected_at.store(protected_at, Relaxed);
        ledger.own(slot, &mut context.table);
    }
}

impl Host for Command {
    type PerThread = PerThread;
    type PerProcess = PerProcess;

    const SYSCALLS: &[c_long] = &[
        SYS_exit_group,
        SYS_execve,
        SYS_execveat,
        SYS_rseq,
        SYS_ptrace,
        SYS_tgkill,
        SYS_readlink,
        SYS_readlinkat,
        SYS_open,
        SYS_openat,
        SYS_openat2,
        SYS_stat,
        SYS_newfstatat,
        SYS_statx,
        SYS_personality,
        SYS_userfaultfd,
        SYS_io_uring_setup,
        SYS_io_uring_enter,
        SYS_io_uring_register,
        SYS_io_setup,
        SYS_process_vm_writev,
        SYS_access,
        SYS_faccessat,
        SYS_faccessat2,
        SYS_linkat,
        SYS_creat,
        SYS_truncate,
        SYS_sigaltstack,
        SYS_getrlimit,
        SYS_setrlimit,
        SYS_prlimit64,
        SYS_kill,
        SYS_pidfd_send_signal,
        SYS_open_by_handle_at,
        SYS_utime,
        SYS_utimes,
        SYS_futimesat,
        SYS_utimensat,
        SYS_getrandom,
    ];
    const LEAVES_AT_GATE: bool = false;
    const IS_READ_FROM_OUTSIDE: bool = true;
    const SEES_EVERY_THREAD: bool = true;
    const CALLS_LIBRARY: bool = false;

    fn runtime() -> Option<&'static Runtime<Self>> {
        RUNTIME.get()?.ok()
    }

    fn on_entry(context: &mut Context, process: &mut Process) {
        notices::attend(context, process);
    }

    fn between_blocks(context: &mut Context, process: &mut Process) {
        if tables::is_due(context) {
            tables::renew(context, process);
        }
        all_threads::follow(context, process);
        all_threads::remind(context, process);
    }

    fn on_notice(context: &mut Context, process: &mut Process) {
        all_threads::follow_models(context, process);
    }

    fn on_syscall(context: &mut Context, mut process: Guard, call: &Call) -> Outcome {
        let is_disarmed = context.prepare_call(&mut process, call);
        let is_behind = all_threads::is_behind(context, &process);
        let outcome = if let Some(outcome) = sandbox::intercept(context, &mut process, call) {
            drop(process);
            outcome
        } else {
            crash_stack::before(context, call);
            let outcome = intercept(context, process, call);
            if matches!(outcome, Outcome::Proceed)
                && let Some(target) = Target::of(call)
            {
                target.distrust(context);
            }
            outcome
        };
        if is_disarmed || tables::is_due(context) {
            notices::leave_own(context);
        }
        if matches!(outcome, Outcome::Done(_)) && notices::are_waiting(context) {
            notices::attend(context, &mut context.lock());
        }
        match outcome {
            Outcome::Proceed if is_behind => notices::leave_own(context),
            Outcome::Done(_) if is_behind => {
                all_threads::follow_models(context, &mut context.lock())
            }
            _ => {}
        }
        if let Outcome::Detach(loss) = outcome {
            room::before_detaching(context, call, loss);
        }
        outcome
    }

    fn on_gate(context: &mut Context, process: &mut Process, gate: Gate, mut next: u64) -> u64 {
        context.state.obey_gate();
        // The command's counts include the gate; the library's do not.
        if gate == Gate::Leave {
            context.fold();
            census::set_aside(context, process, true);
            all_threads::follow(context, process);
        }
        let client = context.client.take();
        context.add_one(next - 1, Count::Instructions);
        context.client = client;
        match gate {
            Gate::Detect => {
                let has_models = context.has_models();
                context.state.tell_of_models(has_models);
            }
            Gate::Enter => {
                let totals;
                (totals, next) = context.state.enter_request();
                // SAFETY: the library has lent its totals until it passes `Leave`.
                if let client @ Some(_) = unsafe { Client::new(totals) } {
                    context.serve(process, client);
                }
                census::set_aside(context, process, context.hosted.is_vfork_child);
            }
            Gate::Leave => context.client = None,
            Gate::Census => census::obey(context, process),
            Gate::Models => {
                if let Err(loss) = all_threads::switch_models(context, process) {
                    context.state.refuse_models(loss);
                }
            }
            Gate::Benchmark => all_threads::switch(context, process),
        }
        next
    }

    fn on_signal(context: &mut Context, process: &mut Process, thunk: &Thunk) {
        notices::attend(context, process);
        // SA_RESETHAND may have brought the default back, unwrapped.
        if DUMPING.contains(&thunk.signal) {
            process.handlers.wrap_installed(thunk.signal);
        }
    }

    fn on_crash(context: &Context, process: &mut Process) {
        outsiders::before_end(context, process);
    }

    /// The launcher may be reading the table, so it is replaced and not cleared.
    fn on_flush(context: &mut Context, process: &mut Process) -> Result<(), Loss> {
        let lease = context.host().ledger.lease()?;
        replace_table(context, process, lease);
        Ok(())
    }

    fn on_many_charges(context: &mut Context) {
        charges::hand_over(context);
    }

    fn on_full_annex(context: &mut Context, process: &mut Process) {
        annexes::renew(context, process);
    }

    fn ask_for_outline(context: &mut Context, mapping: u16) -> bool {
        annexes::ask_for_outline(context, mapping)
    }

    fn threads(self) -> impl Iterator<Item = u32> {
        let pid = sys::pid();
        let own = self.ledger.threads().filter(move |(_, slot)| slot.pid.load(Relaxed) == pid);
        own.map(|(_, slot)| slot.tid.load(Relaxed))
    }

    fn call_to_arms(context: &Context, process: &mut Process, is_first: bool) -> bool {
        crash_stack::withdraw();
        sleepers::call_to_arms(context, process, is_first)
    }

    fn on_loss(self, loss: Loss) {
        crash_stack::withdraw();
        self.ledger.lose(loss);
    }

    fn on_regain(self, loss: Loss) {
        self.ledger.regain(loss);
    }
}

#[allow(non_upper_case_globals)]
fn intercept(context: &mut Context, mut process: Guard, call: &Call) -> Outcome {
    if let Some(flags) = call.clone_flags() {
        return spawn::clone(context, process, call, flags);
    }
    match call.number {
        SYS_exit => {
            let slot = context.hosted.slot.map(|slot| &context.host().ledger.slots[slot as usize]);
            if slot.is_some_and(|slot| slot.pid.load(Relaxed) == slot.tid.load(Relaxed)) {
                outsiders::before_end(context, &mut process);
            }
            spawn::exit_thread(context, process, call.arguments[0])
        }
        SYS_getrandom | SYS_mmap if random::is_fixed(context, call) => {
            random::answer(context, call)
        }
        SYS_getrandom => Outcome::Proceed,
        number if MAPPING_CALLS.contains(&number) => {
            mappings::note_jitdump(context, &mut process, call);
            mappings::intercept(context, process, call)
        }
        number if BLINDING_CALLS.contains(&number) => {
            reliance::before_blinding_call(&mut process, call);
            Outcome::Proceed
        }
        SYS_prctl if call.arguments[0] as i32 == PR_SET_NAME => {
            // SAFETY: naming a thread does not block.
            let outcome = unsafe { call.make() };
            context.table.read_name();
            outcome
        }
        // The kernel would look for critical sections at the guest's addresses, in vain.
        SYS_rseq => Outcome::Done(Err(ENOSYS)),
        number if rings::CALLS.contains(&number) => {
            rings::before(&mut process, call);
            Outcome::Proceed
        }
        SYS_process_vm_writev => {
            drop(process);
            remote_writes::intercept(context, call)
        }
        SYS_tgkill => {
            outsiders::before_signal(context, &mut process, call);
            drop(process);
            runtime::crash::signal_thread(context, call)
        }
        SYS_ptrace => {
            drop(process);
            let is_counting = context.host().ledger.loss().is_none();
            let shared = context.hosted.shares_memory_of.filter(|_| is_counting);
            runtime::tracing::intercept(context, call, shared)
        }
        number if limits::CALLS.contains(&number) => limits::intercept(context, process, call),
        SYS_kill | SYS_pidfd_send_signal => {
            if call.number == SYS_kill {
                outsiders::before_signal(context, &mut process, call);
            }
            if call.arguments[1] as i32 == SIGKILL {
                context.host().ledger.starts.note_kill();
            }
            Outcome::Proceed
        }
        SYS_exit_group => {
            outsiders::before_end(context, &mut process);
            archives::finish(context, &mut process);
            Outcome::Proceed
        }
        SYS_execve | SYS_execveat => {
            outsiders::before_end(context, &mut process);
            archives::finish(context, &mut process);
            exec::intercept(context, process, call)
        }
        number if Command::SYSCALLS.contains(&number) => {
            own_file::intercept(context, process, call)
        }
        _ => handle(context, process, call),
    }
}
