//! Finds the tasks that lose their counters.
//!
//! In an exec, Linux records the new name, then decides on the counters, and then maps the
//! program. It records their dropping as an exit. So an exit that follows an exec with no mapping
//! between them is no exit: the task runs on, uncounted.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::layout::dropped::{WORDS, Word};
use crate::machine::online_cpus;
use crate::sys::task_log::{self, Drainer, TaskEvent, TaskLog};

pub(crate) struct Watch {
    /// First, so that its thread ends before the rings are closed.
    _drainer: Option<Drainer>,
    state: Arc<Mutex<State>>,
    at: usize,
}

struct State {
    /// Without one, every interval is a lapse.
    log: Option<TaskLog>,
    tasks: Tasks,
}

#[derive(Default)]
struct Tasks {
    words: [u64; WORDS],
    /// The tasks amid an exec, with their programs' names.
    loading: HashMap<u32, [u8; 16]>,
    /// The running processes, each with the parent that forked it.
    parents: HashMap<u32, u32>,
    /// The processes without counters that were not yet seen to be gone.
    dropped: Vec<u32>,
}

impl Watch {
    /// Watches `threads` as [`TaskLog::open`] takes them, or with `None` only tells that it has
    /// seen nothing. Its words start `at` this one.
    pub(super) fn start(threads: Option<&[u32]>, at: usize) -> Self {
        let log = threads.and_then(|threads| TaskLog::open(threads, &online_cpus()?).ok());
        let rings = log.as_ref().map(TaskLog::descriptors);
        let state = Arc::new(Mutex::new(State { log, tasks: Tasks::default() }));
        let shared = Arc::clone(&state);
        // With no thread a ring may overflow, which is a lapse like any other.
        let drainer =
            rings.and_then(|rings| Drainer::start(rings, move || drop(catch_up(&shared))).ok());
        Self { _drainer: drainer, state, at }
    }

    #[inline(never)]
    pub fn snapshot(&mut self, words: &mut [u64]) {
        let Tasks { words: known, parents, dropped, .. } = &mut catch_up(&self.state).tasks;
        dropped.retain(|&pid| task_log::exists(pid));
        known[Word::Gone as usize] = known[Word::Dropped as usize] - dropped.len() as u64;
        known[Word::Running as usize] = parents.len() as u64;
        words[self.at..][..WORDS].copy_from_slice(known);
    }
}

fn catch_up(state: &Mutex<State>) -> MutexGuard<'_, State> {
    let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
    match &mut *state {
        State { log: Some(log), tasks } => log.take().for_each(|event| tasks.note(event)),
        State { log: None, tasks } => tasks.note(TaskEvent::Lost),
    }
    state
}

impl Tasks {
    fn note(&mut self, event: TaskEvent) {
        match event {
            TaskEvent::Fork { tid, pid, parent } if tid == pid => {
                _ = self.parents.insert(pid, parent)
            }
            TaskEvent::Fork { .. } => {}
            TaskEvent::Exec { tid, name } => _ = self.loading.insert(tid, name),
            TaskEvent::Map { tid } => _ = self.loading.remove(&tid),
            TaskEvent::Exit { tid, parent } => {
                let is_orphan = self.parents.remove(&tid).is_some_and(|first| first != parent);
                self.words[Word::Orphans as usize] += u64::from(is_orphan);
                if let Some(name) = self.loading.remove(&tid) {
                    self.dropped.push(tid);
                    self.words[Word::Dropped as usize] += 1;
                    let halves = name.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
                    self.words[Word::Name as usize..]
                        .iter_mut()
                        .zip(halves)
                        .for_each(|(word, half)| *word = half);
                }
            }
            TaskEvent::Lost => {
                self.words[Word::Lapses as usize] += 1;
                self.loading.clear();
            }
        }
    }
}
