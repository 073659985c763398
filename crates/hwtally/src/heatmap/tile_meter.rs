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

pub(super) struct TileMeter {
    meter: Meter,
    start: Vec<u64>,
    end: Vec<u64>,
    /// The map that it serves, identified by the address of its layout.
    map: Weak<Layout>,
    /// The next that is idle on this thread.
    next: Option<Box<TileMeter>>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

thread_local! {
    /// One in use is not here, so a tile begun inside another, as work stealing does, gets its own.
    static IDLE: Cell<Option<Box<TileMeter>>> = const { Cell::new(None) };
}

/// `None` once the thread is ending. Work that is passed to `try_with` would not be inlined.
#[inline(always)]
fn with_idle<T>(work: impl FnOnce(&Cell<Option<Box<TileMeter>>>) -> T) -> Option<T> {
    // SAFETY: the list is there now, and only the end of this thread drops it.
    Some(work(unsafe { &*IDLE.try_with(std::ptr::from_ref).ok()? }))
}

#[inline(always)]
fn pop() -> Option<Box<TileMeter>> {
    with_idle(|idle| {
        let mut meter = idle.take()?;
        idle.set(meter.next.take());
        Some(meter)
    })?
}

impl TileMeter {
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

    /// Opens one for a map that exists already.
    #[cold]
    pub fn open_for(map: &HeatMap, paused: &Paused) -> Result<Box<Self>, Error> {
        let mut meter = Self::open(&map.events, &map.settings, paused)?;
        meter.map = Arc::downgrade(&map.layout);
        Ok(meter)
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.meter.layout
    }

    #[inline(always)]
    pub fn is_inherited(&self) -> bool {
        self.meter.is_inherited()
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
        let found = idle.iter().position(|meter| meter.serves(map)).map(|at| idle.remove(at));
        for meter in idle {
            // The meter that made a map shares its layout.
            let own = usize::from(meter.map.as_ptr() == Arc::as_ptr(meter.layout()));
            if meter.map.strong_count() > own && !meter.is_inherited() {
                meter.keep();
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
