//! Reads the engine's session, in which a whole command runs.

use std::sync::Arc;

use hwtally_engine::command::Session;
use hwtally_engine::{Count, Geometry, Loss, ThreadCounts, Totals};

use crate::settings::Launch;

pub(crate) struct Command {
    /// If there is none, the command runs natively.
    pub session: Result<Arc<Session>, Loss>,
    totals: Totals,
    /// Each thread at the latest snapshot, or one entry for all. None once control is lost.
    pub threads: Option<Arc<[ThreadCounts]>>,
}

impl Command {
    pub fn new(launch: &Launch, models: Option<Geometry>) -> Self {
        let session = Session::new(launch.repeatable, launch.per_thread, launch.stacks);
        let models = models.filter(|_| !launch.leaves_models_off);
        let session = session.map(|session| Arc::new(session.with_models(models)));
        Self { session, totals: Totals::ZERO, threads: None }
    }

    /// Fixes the counts as they are now, whatever the command has left running.
    pub fn close(&self) {
        if let Ok(session) = &self.session {
            session.close();
        }
    }

    fn was_outlived(&self) -> bool {
        self.session.as_ref().is_ok_and(|session| session.was_outlived())
    }

    #[cold]
    pub fn snapshot(&mut self, words: &mut [u64]) {
        let threads = self.session.clone().and_then(|session| session.read());
        let (was_outlived, totals) = (self.was_outlived(), &mut self.totals);
        match &threads {
            Ok(threads) => {
                // A loss can be taken back, as when an exec that would have run natively fails.
                *totals = Totals::ZERO;
                threads.iter().for_each(|thread| totals.counts += &thread.counts);
                // A child may be so new that it is no thread's yet.
                totals.counts[Count::LeftRunning] = was_outlived.into();
            }
            Err(loss) => (totals.losses, totals.last_loss) = (totals.losses + 1, *loss),
        }
        totals.write(words);
        self.threads = threads.ok().map(Arc::from);
    }
}
