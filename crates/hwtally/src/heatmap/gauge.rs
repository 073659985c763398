//! The counters with which a thread measures tiles. It keeps them from one tile to the next.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use hwtally_engine::thread::Paused;

use super::HeatMap;
use crate::backend::meter::Meter;
use crate::error::Error;
use crate::event::Event;
use crate::layout::{Layout, Span};
use crate::settings::Settings;

pub(super) struct Gauge {
    pub meter: Meter,
    start: Vec<u64>,
    end: Vec<u64>,
    /// A map is known by its own layout.
    map: Weak<Layout>,
    /// The next that is idle on this thread.
    next: Option<Box<Gauge>>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

thread_local! {
    /// One in use is not here, so a tile begun inside another, as work stealing does, gets its own.
    static IDLE: Cell<Option<Box<Gauge>>> = const { Cell::new(None) };
}

/// `None` once the thread is ending. Work that is passed to `try_with` would not be inlined.
#[inline(always)]
fn with_idle<T>(work: impl FnOnce(&Cell<Option<Box<Gauge>>>) -> T) -> Option<T> {
    // SAFETY: the list is there now, and only the end of this thread drops it.
    Some(work(unsafe { &*IDLE.try_with(std::ptr::from_ref).ok()? }))
}

#[inline(always)]
fn pop() -> Option<Box<Gauge>> {
    with_idle(|idle| {
        let mut gauge = idle.take()?;
        idle.set(gauge.next.take());
        Some(gauge)
    })?
}

impl Gauge {
    pub fn open(
        events: &[Event],
        settings: &Settings,
        paused: &Paused,
    ) -> Result<Box<Self>, Error> {
        let meter = Meter::open(events, settings, paused)?;
        let (start, end) = (vec![0; meter.layout.words], vec![0; meter.layout.words]);
        let map = Arc::downgrade(&meter.layout);
        Ok(Box::new(Self { meter, start, end, map, next: None, _stays_on_its_thread: PhantomData }))
    }

    /// The same for a map that another gauge has made.
    #[cold]
    pub fn open_for(map: &HeatMap, paused: &Paused) -> Result<Box<Self>, Error> {
        let mut gauge = Self::open(&map.events, &map.settings, paused)?;
        gauge.map = Arc::downgrade(&map.layout);
        Ok(gauge)
    }

    #[inline(always)]
    fn serves(&self, map: &HeatMap) -> bool {
        self.map.as_ptr() == Arc::as_ptr(&map.layout) && !self.meter.is_inherited()
    }

    #[inline(always)]
    pub fn take(map: &HeatMap) -> Option<Box<Self>> {
        let last_used = pop()?;
        if last_used.serves(map) { Some(last_used) } else { last_used.search(map) }
    }

    /// Looks through all the idle ones, and closes those whose map is gone.
    #[cold]
    fn search(self: Box<Self>, map: &HeatMap) -> Option<Box<Self>> {
        let mut idle: Vec<_> = [self].into_iter().chain(std::iter::from_fn(pop)).collect();
        let found = idle.iter().position(|gauge| gauge.serves(map)).map(|at| idle.remove(at));
        for gauge in idle {
            // The gauge that made a map shares its layout.
            let own = usize::from(gauge.map.as_ptr() == Arc::as_ptr(&gauge.meter.layout));
            if gauge.map.strong_count() > own && !gauge.meter.is_inherited() {
                gauge.keep();
            }
        }
        found
    }

    #[inline(always)]
    pub fn keep(mut self: Box<Self>) {
        // A thread that is ending closes it.
        with_idle(|idle| {
            self.next = idle.take();
            idle.set(Some(self));
        });
    }

    #[inline(always)]
    pub fn start(&mut self, paused: &Paused) {
        self.meter.start(&mut self.start, paused);
    }

    #[inline(always)]
    pub fn stop(&mut self, paused: &Paused) -> (&Layout, Span<'_>) {
        self.meter.stop(&mut self.end, paused);
        (&self.meter.layout, Span { start: &self.start, end: &self.end })
    }
}
