//! The command's run in the counting engine.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use hwtally::Reading;
use hwtally::internal::{Feed, thread_share};
use hwtally_engine::command::Session;
use hwtally_engine::{Counts, Geometry, Loss, ThreadCounts, Totals};
use hwtally_report::Thread;

use super::Args;

pub struct Engine {
    /// If there is none, the command runs natively.
    session: Result<Arc<Session>, Loss>,
    feed: Feed,
    /// Each thread at the latest reading, and at the one before. None once control is lost.
    latest: Vec<ThreadCounts>,
    earlier: BTreeMap<(u32, u32), Counts>,
}

impl Engine {
    pub fn new_feed() -> Feed {
        Arc::new(Mutex::new(Totals::ZERO))
    }

    pub fn new(args: &Args, feed: Feed, models: Option<Geometry>) -> Self {
        let session = Session::new(args.repeatable, args.per_thread);
        let session = session.map(|session| Arc::new(session.with_models(models)));
        Self { session, feed, latest: Vec::new(), earlier: BTreeMap::new() }
    }

    pub fn session(&self) -> Option<Arc<Session>> {
        self.session.clone().ok()
    }

    /// Whether the latest reading has counts.
    pub fn has_counts(&self) -> bool {
        !self.latest.is_empty()
    }

    /// Brings the feed up to date, for the `last` time if the run is over.
    pub fn read(&mut self, last: bool) {
        self.session.iter().filter(|_| last).for_each(|session| session.close());
        self.earlier = self.latest.drain(..).map(|t| ((t.pid, t.tid), t.counts)).collect();
        let mut totals = self.feed.lock().unwrap_or_else(PoisonError::into_inner);
        match self.session.clone().and_then(|session| session.read()) {
            Ok(threads) => {
                // A loss can be taken back, as when an exec that would have run natively fails.
                *totals = Totals::ZERO;
                threads.iter().for_each(|thread| totals.counts += &thread.counts);
                self.latest = threads;
            }
            Err(loss) => (totals.losses, totals.last_loss) = (totals.losses + 1, loss),
        }
    }

    /// Each thread's share of `reading`: in all, or for those that ran `since_last_read`.
    pub fn threads(&self, reading: &Reading, since_last_read: bool) -> Vec<Thread> {
        let thread = |thread: &ThreadCounts| {
            let mut counts = thread.counts;
            if since_last_read && let Some(earlier) = self.earlier.get(&(thread.pid, thread.tid)) {
                counts -= earlier;
            }
            let (name, events) = (thread.name.clone(), thread_share(reading, &counts));
            (counts != Counts::ZERO).then_some(Thread {
                name,
                tid: thread.tid,
                events,
                ..Thread::default()
            })
        };
        self.latest.iter().filter_map(thread).collect()
    }
}
