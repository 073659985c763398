//! The launcher's side of a command.
//!
//! Invariant: each table is added to the ended threads once. Until then it is added anew to each reading.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

use super::exec::{Exec, Request};
use super::image::{self, Image};
use super::phases::{Marks, Rest, tables};
use super::sandbox::Filtered;
use super::{launcher, limits};
use crate::counts::attribution::Attribution;
use crate::counts::contexts::AnnexView;
use crate::counts::ledger::{
    self, ANNEX_BYTES, FREE, HEADER_BYTES, Ledger, MAX_SLOTS, RETIRED, SUMMED, Slot, TABLE_BYTES,
};
use crate::counts::sum::{BaseWeights, TableFile};
use crate::counts::view::TableView;
use crate::geometry::Geometry;
use crate::locator::SharedLocator;
use crate::loss::Loss;
use crate::os::memory::Mapping;
use crate::os::sys::{self, File, syscall};
use crate::os::{executable, signal};
use crate::recorder::{SharedRecorder, Stacks};
use crate::work::{Count, Counts, ThreadCounts};

/// How often the tables of ended processes are added up and freed, in milliseconds.
const SWEEP_PERIOD: i64 = 50;

pub(super) type Threads = BTreeMap<(u32, u32), ThreadCounts>;

/// The counts of one run of a command.
pub struct Session(Arc<Inner>);

struct Inner {
    file: File,
    image: Image,
    header: Mapping,
    /// Keep threads apart. Otherwise memory does not grow with their number.
    per_thread: bool,
    /// What the freed tables held.
    ended: Mutex<Threads>,
    bases: Mutex<BaseWeights>,
    /// No table is looked at any more.
    closed: AtomicBool,
    /// Some process of the command was still there then.
    outlived: AtomicBool,
    attribution: Mutex<Option<Box<Attribution>>>,
    marks: Mutex<Marks>,
    rest: Mutex<Rest>,
}

impl Session {
    /// Prepares a run. The running program must call [`take_over`](super::take_over) at its start.
    /// `repeatable` fixes the random bytes that the kernel gives each program.
    pub fn new(repeatable: bool, per_thread: bool, stacks: Stacks) -> Result<Self, Loss> {
        // SAFETY: only reads. A privileged launcher must not run what anyone may hand it.
        if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
            return Err(Loss::Privileged);
        }
        let annex_bytes = if stacks == Stacks::None { 0 } else { ANNEX_BYTES };
        let (file, capacity, image) = limits::with_largest_files(|bytes| {
            let capacity = (bytes.saturating_sub(HEADER_BYTES) / (TABLE_BYTES + annex_bytes))
                .min(MAX_SLOTS as u64);
            (capacity > 0).then_some(()).ok_or(Loss::FileSizeLimit)?;
            let file = image::in_memory(c"hwtally", false)?;
            // SAFETY: the new file is ours.
            unsafe {
                syscall!(
                    SYS_ftruncate,
                    file.0,
                    Ledger::offset(capacity as u32) + capacity * annex_bytes
                )
            }
            .map_err(|_| Loss::NoMemory)?;
            Image::new(&file, repeatable).map(|image| (file, capacity as u32, image))
        })?;
        let header = Mapping::shared(file.0, 0, HEADER_BYTES)?;
        // SAFETY: zeroes are an empty ledger, and nobody else has it yet.
        let ledger = unsafe { &mut *(header.start() as *mut Ledger) };
        ledger.namespace = ledger::namespace();
        (ledger.repeatable, ledger.stacks, ledger.capacity) = (repeatable, stacks, capacity);
        let (ended, closed, outlived, attribution, marks, rest) = Default::default();
        Ok(Self(Arc::new(Inner {
            file,
            image,
            header,
            per_thread,
            ended,
            bases: Mutex::default(),
            closed,
            outlived,
            attribution,
            marks,
            rest,
        })))
    }

    /// Has the counts divided among the places of `locator`, and given to `recorder` by calling
    /// context if those are kept. Call it before the command starts.
    pub fn attribute(&self, locator: SharedLocator, recorder: Option<SharedRecorder>) {
        *self.0.attribution() = Some(Attribution::new(locator, recorder, self.0.ledger().stacks));
        self.0.ledger().records_origins.store(true, Release);
    }

    /// Waits a little for the command's threads to sleep. Call it before a [switch](Self::switch) that
    /// one of them may have asked for, which then falls on the same instruction in every run.
    pub fn wait_for_rest(&self) {
        let mut rest = self.0.rest.lock().unwrap_or_else(PoisonError::into_inner);
        rest.wait(self.0.ledger(), &self.0.file);
    }

    /// Enables or disables counting. The first call must come after [`Session::attribute`], and before
    /// the command starts. With none, all is counted.
    pub fn switch(&self, is_enabled: bool) {
        if self.0.attribution().is_some() {
            return tables::announce(self.0.ledger(), is_enabled);
        }
        // A thread that was killed is cut short on this side of the switch.
        self.0.sweep();
        match self.0.threads() {
            Ok(threads) => self.0.marks().switch(&threads, is_enabled),
            Err(loss) => self.0.ledger().lose(loss),
        }
    }

    /// Fixes the counts as they are now, whatever the command has left running.
    pub fn close(&self) {
        if !self.0.closed.load(Acquire) && self.0.ledger().starts.has_failed() {
            self.0.ledger().lose(Loss::FailedStart);
        }
        let mut ended = self.0.ended.lock().unwrap_or_else(PoisonError::into_inner);
        self.0.outlived.fetch_or(ledger::is_in_use(&self.0.file), Relaxed);
        if let Err(loss) = self.0.add_all(&mut ended, true) {
            self.0.ledger().lose(loss);
        }
        self.0.closed.store(true, Release);
        self.0.ledger().records_origins.store(false, Release);
    }

    /// Whether the command had left a process running when this was closed.
    pub fn was_outlived(&self) -> bool {
        self.0.outlived.load(Relaxed)
    }

    /// The counts of each place of the locator, once closed. They add up to what is read, and so
    /// does all that the recorder has then been given.
    pub fn places(&self) -> Vec<Counts> {
        self.0.attribution().take().map_or_else(Vec::new, |attribution| attribution.finish())
    }

    /// Turns the models on. Call it before the command starts.
    ///
    /// # Panics
    /// After [`Session::sweep_in_background`].
    pub fn with_models(mut self, geometry: Option<Geometry>) -> Self {
        let inner = Arc::get_mut(&mut self.0).expect("the command has not started");
        // SAFETY: the header is mapped, and no other thread or process has it yet.
        unsafe { (*(inner.header.start() as *mut Ledger)).geometry = geometry };
        self
    }

    /// Starts to free, in the background, the memory of threads and processes as they end, and to
    /// hold the files of its programs. Call it once the command has been forked.
    pub fn sweep_in_background(&self) {
        let inner = Arc::clone(&self.0);
        // The new thread inherits the mask, so the launcher's signals go to its own threads.
        let mask = signal::swap_mask(u64::MAX);
        // Without the thread, a command with very many children runs out of slots and says so.
        let _ = thread::Builder::new().stack_size(1 << 20).spawn(move || {
            let mut work = 0;
            loop {
                sys::wait(&inner.ledger().work, work, SWEEP_PERIOD);
                if inner.closed.load(Acquire) {
                    return;
                }
                work = inner.ledger().work.load(Acquire);
                inner.answer().unwrap_or_else(|loss| inner.ledger().lose(loss));
                inner.sweep();
            }
        });
        let inner = Arc::clone(&self.0);
        if thread::Builder::new().stack_size(1 << 16).spawn(move || inner.hold_files()).is_err() {
            self.0.ledger().programs.close();
        }
        signal::swap_mask(mask);
    }

    /// Like `execve`, with the program counted; one that the engine cannot run is run natively.
    /// It is safe between `fork` and `exec`.
    ///
    /// # Safety
    /// `arguments` and `environment` must be arrays of C strings that end with a null.
    pub unsafe fn exec(
        &self,
        path: &CStr,
        arguments: *const *const c_char,
        environment: *const *const c_char,
    ) -> io::Error {
        let (arguments, environment) = (arguments as u64, environment as u64);
        let (directory, instead) = (libc::AT_FDCWD, None);
        let request = Request { directory, path, instead, arguments, environment, flags: 0 };
        let (ledger, launcher) = (self.0.ledger(), &self.0.image.launcher);
        let mask = signal::swap_mask(u64::MAX);
        let limits = &mut limits::Kept::default();
        let errno = Exec {
            ledger,
            launcher,
            request,
            mask,
            filters: Filtered::default(),
            limits,
            scratch: &mut None,
        }
        .run();
        limits.give_back([0; 2]);
        signal::swap_mask(mask);
        io::Error::from_raw_os_error(errno)
    }

    /// What the command has done so far: an entry for each thread, or one for all.
    pub fn read(&self) -> Result<Vec<ThreadCounts>, Loss> {
        let mut threads = self.0.threads()?;
        self.0.marks().confine(&mut threads);
        self.0.ledger().loss().map_or(Ok(threads.into_values().collect()), Err)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.0.closed.store(true, Release);
        self.0.ledger().programs.close();
    }
}

impl Inner {
    fn ledger(&self) -> &Ledger {
        // SAFETY: the header is mapped as long as `self` lives.
        unsafe { &*(self.header.start() as *const Ledger) }
    }

    fn attribution(&self) -> MutexGuard<'_, Option<Box<Attribution>>> {
        self.attribution.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn marks(&self) -> MutexGuard<'_, Marks> {
        self.marks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the tables hold, and held.
    fn threads(&self) -> Result<Threads, Loss> {
        let ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
        let mut threads = ended.clone();
        self.add_all(&mut threads, false).map(|()| threads)
    }

    fn bases(&self) -> MutexGuard<'_, BaseWeights> {
        self.bases.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The slots that may still add to the counts.
    fn open_slots(&self) -> impl Iterator<Item = (u32, &Slot)> {
        self.ledger().slots_used().take_while(|_| !self.closed.load(Acquire))
    }

    fn add_all(&self, threads: &mut Threads, is_last: bool) -> Result<(), Loss> {
        if !self.closed.load(Acquire) && self.ledger().files.has_any_changed() {
            self.ledger().lose(Loss::FileChanged);
        }
        let mut used = self
            .open_slots()
            .filter(|(_, slot)| !matches!(slot.state.load(Acquire), FREE | SUMMED));
        used.try_for_each(|(index, _)| self.add(index, threads, is_last))
    }

    /// `is_last` says that the table will not be added again.
    fn add(&self, index: u32, threads: &mut Threads, is_last: bool) -> Result<(), Loss> {
        let slot = &self.ledger().slots[index as usize];
        let (tid, pid) = (slot.tid.load(Acquire), slot.pid.load(Relaxed));
        if tid == 0 {
            return Ok(());
        }
        let table = TableFile { file: &self.file, slot: index };
        let key = if self.per_thread { (pid, tid) } else { (0, 0) };
        let thread = threads.entry(key).or_default();
        (thread.pid, thread.tid) = key;
        // After an exec, the table that is still live has the newer name.
        if thread.name.is_empty() || self.per_thread && slot.state.load(Relaxed) != RETIRED {
            thread.name = table.name().ok_or(Loss::Overwritten)?;
        }
        if slot.is_disabled.load(Acquire) {
            return Ok(());
        }
        let is_cut = is_last && table.is_computing().ok_or(Loss::Overwritten)?;
        thread.counts[Count::CutShort] += u64::from(is_cut);
        let is_left = self.outlived.load(Relaxed) && slot.may_be_running();
        thread.counts[Count::LeftRunning] += u64::from(is_left);
        let total = match self.attribution().as_mut().filter(|_| is_last) {
            Some(attribution) => {
                let name = table.name().ok_or(Loss::Overwritten)?;
                let thread = ThreadCounts { pid, tid, name, counts: Counts::ZERO };
                attribution.hold(TableView::of_slot(&self.file, index)?, self.annex(index)?, thread)
            }
            None => table.total(self.ledger(), &mut self.bases()),
        };
        thread.counts += &total.ok_or(Loss::Overwritten)?;
        Ok(())
    }

    fn annex(&self, index: u32) -> Result<Option<AnnexView>, Loss> {
        self.ledger().annex_offset(index).map(|at| AnnexView::new(&self.file, at)).transpose()
    }

    /// Gives the threads the outlines that they are waiting for.
    fn answer(&self) -> Result<(), Loss> {
        for (index, slot) in self.open_slots() {
            if let Some(mapping) = slot.question.load(Acquire).checked_sub(1)
                && let Some((annex, attribution)) =
                    self.annex(index)?.zip(self.attribution().as_mut())
            {
                let outline =
                    attribution.outline(&TableView::of_slot(&self.file, index)?, mapping as u16);
                annex.put_outline(&outline.unwrap_or_default());
                slot.question.store(0, Release);
                sys::wake(&slot.question);
            }
        }
        Ok(())
    }

    /// Apart from the sweeps, which can be long, since programs wait for it.
    fn hold_files(&self) {
        self.ledger().programs.serve(&self.file, SWEEP_PERIOD, |process, descriptor| {
            let path = launcher::descriptor_path(process, descriptor);
            let file = File::open(libc::AT_FDCWD, path.c_str(), libc::O_PATH | libc::O_CLOEXEC);
            file.ok().filter(|file| !executable::is_remote(file))
        });
    }

    fn sweep(&self) {
        // A live process is asked about once in a sweep. One that is gone is asked about each time,
        // as its number may be a new process's by then.
        let mut alive = BTreeSet::new();
        let mut gone = |pid: u32| {
            // SAFETY: signal 0 only asks.
            let ask = || unsafe { syscall!(SYS_kill, pid, 0) } == Err(libc::ESRCH);
            pid != 0 && alive.insert(pid) && ask() && alive.remove(&pid)
        };
        let mut ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, slot) in self.open_slots() {
            let done = match slot.state.load(Acquire) {
                FREE | SUMMED => false,
                RETIRED => true,
                _ => gone(slot.keeper.load(Acquire)) && gone(slot.pid.load(Relaxed)),
            };
            if done {
                if let Err(loss) = self.add(index, &mut ended, true) {
                    return self.ledger().lose(loss);
                }
                self.attribution().iter_mut().for_each(|attribution| attribution.settle());
                slot.state.store(SUMMED, Release);
            }
            if slot.state.load(Acquire) == SUMMED && slot.heirs.load(Acquire) == 0 {
                self.free(index, slot);
            }
        }
    }

    fn free(&self, index: u32, slot: &Slot) {
        let punch = |(offset, length): (u64, u64)| {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: nobody writes to the slot any more.
            unsafe { syscall!(SYS_fallocate, self.file.0, mode, offset, length) }.is_ok()
        };
        let annex = self.ledger().annex_offset(index).map(|offset| (offset, ANNEX_BYTES));
        if !annex.into_iter().chain([(Ledger::offset(index), TABLE_BYTES)]).all(punch) {
            return self.ledger().lose(Loss::NoMemory);
        }
        self.bases().remove(&index);
        if slot.inherited.swap(0, Relaxed) != 0 {
            self.ledger().release(slot.base.load(Relaxed));
        }
        [&slot.keeper, &slot.pid, &slot.tid, &slot.question]
            .iter()
            .for_each(|id| id.store(0, Relaxed));
        slot.state.store(FREE, Release);
    }
}
