//! A thread's counters, left running, for those who read them very often: regions and heat maps.

use std::sync::Arc;

use hwtally_engine::thread::Paused;

use crate::backend::{self, Readers};
use crate::error::Error;
use crate::event::Event;
use crate::layout::Layout;
use crate::settings::Settings;
use crate::sys::fork;

/// Switching a hardware counter costs a system call, so a meter's stay on. The engine, which
/// slows the thread, runs only from [`Meter::start`] to [`Meter::stop`].
pub(crate) struct Meter {
    pub layout: Arc<Layout>,
    readers: Readers,
    opened_in: u32,
}

impl Meter {
    pub fn open(events: &[Event], settings: &Settings, paused: &Paused) -> Result<Self, Error> {
        fork::watch();
        let (layout, mut readers) = backend::open(events, settings)?;
        let words = &mut vec![0; layout.words];
        readers.start(words, paused);
        readers.last_snapshot(words, paused);
        Ok(Self { layout: Arc::new(layout), readers, opened_in: fork::generation() })
    }

    /// For those who scale sums of samples, and not each sample.
    pub fn for_sums(mut self) -> Self {
        Arc::get_mut(&mut self.layout).expect("the meter is new").add_entries_for_parts();
        self
    }

    /// Whether its counters are those of the process that this one was forked from. They must
    /// not be read.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.opened_in != fork::generation()
    }

    #[inline(always)]
    pub fn start(&mut self, words: &mut [u64], paused: &Paused) {
        match self.readers.engine() {
            Some(_) => self.readers.start(words, paused),
            None => self.read(words, paused),
        }
    }

    #[inline(always)]
    pub fn read(&mut self, words: &mut [u64], paused: &Paused) {
        self.readers.snapshot(words, paused);
    }

    #[inline(always)]
    pub fn stop(&mut self, words: &mut [u64], paused: &Paused) {
        match self.readers.engine() {
            Some(_) => self.readers.last_snapshot(words, paused),
            None => self.read(words, paused),
        }
    }
}
