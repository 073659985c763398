//! The counters with which a thread measures tiles. It keeps them from one tile to the next.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use hwtally_engine::thread::Paused;

use crate::counter::Builder;
use crate::error::Error;
use crate::event::Event;
use crate::layout::{Layout, Span};
use crate::meter::Meter;

pub(super) struct Gauge {
    pub meter: Meter,
    start: Vec<u64>,
    end: Vec<u64>,
    /// A map is known by its own layout.
    map: Weak<Layout>,
    _stays_on_its_thread: std::marker::PhantomData<*const ()>,
}

thread_local! {
    /// One in use is not here, so a tile begun inside another, as work stealing does, gets its own.
    #[expect(clippy::vec_box, reason = "a gauge moves in and out for every tile")]
    static IDLE: RefCell<Vec<Box<Gauge>>> = const { RefCell::new(Vec::new()) };
}

fn with_idle<T>(work: impl FnOnce(&mut Vec<Box<Gauge>>) -> T) -> Option<T> {
    IDLE.try_with(|idle| Some(work(&mut *idle.try_borrow_mut().ok()?))).ok()?
}

impl Gauge {
    #[cold]
    pub fn open(events: &[Event], settings: &Builder, paused: &Paused) -> Result<Box<Self>, Error> {
        with_idle(|idle| idle.retain(|gauge| gauge.is_still_of_use()));
        let meter = Meter::open(events, settings, paused)?;
        let (start, end) = (vec![0; meter.layout.words], vec![0; meter.layout.words]);
        Ok(Box::new(Self {
            meter,
            start,
            end,
            map: Weak::new(),
            _stays_on_its_thread: Default::default(),
        }))
    }

    /// The first gauge of a map shares its layout, and so counts as one holder of it.
    fn is_still_of_use(&self) -> bool {
        let own = usize::from(self.map.as_ptr() == Arc::as_ptr(&self.meter.layout));
        self.map.strong_count() > own && !self.meter.is_inherited()
    }

    #[inline]
    pub fn take(map: &Arc<Layout>) -> Option<Box<Self>> {
        with_idle(|idle| {
            let fits = |gauge: &Self| {
                gauge.map.as_ptr() == Arc::as_ptr(map) && !gauge.meter.is_inherited()
            };
            Some(idle.swap_remove(idle.iter().position(|gauge| fits(gauge))?))
        })?
    }

    #[inline]
    pub fn keep_for(mut self: Box<Self>, map: &Arc<Layout>) {
        if self.map.as_ptr() != Arc::as_ptr(map) {
            self.map = Arc::downgrade(map);
        }
        with_idle(|idle| idle.push(self));
    }

    #[inline]
    pub fn start(&mut self, paused: &Paused) {
        self.meter.start(&mut self.start, paused);
    }

    #[inline]
    pub fn stop(&mut self, paused: &Paused) -> (&Layout, Span<'_>) {
        self.meter.stop(&mut self.end, paused);
        (&self.meter.layout, Span { start: &self.start, end: &self.end })
    }
}
