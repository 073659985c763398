//! Gives a thread that uses the library its engine, and takes that back when the thread ends.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use super::hooks::{Guard, InProcess};
use super::roster::{self, Place};
use super::rseq::Tripwire;
use super::{Local, begin, end, pause, startup, threads, whole, with_local};
use crate::arch::{gates, shadow_stack};
use crate::loss::Loss;
use crate::os::signal;
use crate::os::task::Task;
use crate::runtime::Host;
use crate::work::Totals;

impl Local {
    #[cold]
    pub(super) fn attach(&self) -> Result<(), Loss> {
        if self.entry.get() != 0 {
            return Ok(());
        }
        // Under `hwtally stat`, the command's engine serves the thread.
        if gates::detect() {
            self.entry.set(gates::stay_native());
            return release_at_exit();
        }
        if shadow_stack::is_on() {
            return Err(Loss::ShadowStack);
        }
        release_at_exit()?;
        let (runtime, tripwire) = (InProcess.start(startup::set_up)?, Tripwire::of_this_thread());
        // No summons may take the thread into the engine while it holds the lock.
        let mask = signal::swap_mask(u64::MAX);
        gates::leave();
        let seated = self.take_seat(&mut runtime.lock());
        signal::swap_mask(mask);
        seated?;
        self.with_context(|context| {
            context.hosted.watch.prepare(tripwire);
            self.entry.set(context.stubs.enter);
            if self.open.get() > 0 {
                begin(context);
            }
        });
        Ok(())
    }

    /// An engine has obeyed a thread that did not know of it. It may be that of another copy of the
    /// library.
    #[cold]
    pub(super) fn attach_visitor(&self) {
        if gates::detect() || roster::seat_of(Task::current()).is_some() {
            let _ = self.attach();
        }
    }

    fn take_seat(&self, process: &mut Guard) -> Result<(), Loss> {
        if self.seat.get().is_some() {
            return Ok(());
        }
        let (task, so_far) = (Task::current(), self.update(|totals| *totals));
        let seat = roster::seat_of(task).map_or_else(|| roster::enrol(process, task), Ok)?;
        roster::restate(seat, process, so_far);
        seat.set_place(Place::Paused);
        self.seat.set(Some(seat));
        // SAFETY: the seat is this thread's, which is paused.
        self.context.set(Some(unsafe { seat.context() }));
        Ok(())
    }
}

/// Has the thread's context returned to the pool when the thread ends. The destructor of a key
/// suits best: it runs after those of thread-locals, and not when the process exits, so that an
/// interval can last through either.
fn release_at_exit() -> Result<(), Loss> {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    if KEY.get().is_none() {
        startup::pin_own_library();
        threads::find_library_flag();
    }
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the key is a local, and the destructor stays loaded.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(release_context)) } == 0)
            .then_some(key)
    });
    // SAFETY: the key is ours, and nothing reads its value.
    let set = |key| unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    (key.map(set) == Some(0)).then_some(()).ok_or(Loss::NoMemory)
}

/// While the whole process is counted the thread keeps its seat, which its `exit` or a later roll
/// call frees.
extern "C" fn release_context(_: *mut c_void) {
    let _paused = pause();
    with_local(|local| {
        let Some(mut context) = local.context.take() else { return };
        let mut process = context.lock();
        if whole::is_open() {
            return local.context.set(Some(context));
        }
        let totals = roster::strike_off(&mut context, &mut process);
        let postponed = context.state.absence.postponed.load(Relaxed);
        end(&mut context);
        context.release();
        drop(process);
        local.seat.set(None);
        local.entry.set(0);
        local.update(|own| *own = Totals { last_loss: Loss::ThreadEnding, ..totals });
        if postponed != 0 {
            signal::swap_mask(signal::mask() & !postponed);
        }
    });
}

pub extern "C" fn in_forked_child() {
    let Some(runtime) = InProcess::runtime() else { return };
    let _paused = pause();
    with_local(|local| {
        let mut context = local.context.take();
        whole::in_forked_child(context.as_deref_mut(), &mut runtime.lock());
        local.context.set(context);
    });
}
