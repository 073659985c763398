//! Operating systems with no kernel counters, and so nothing to watch.

pub(crate) struct Watch;

impl Watch {
    pub(super) fn start(_: Option<&[u32]>, _: usize) -> Self {
        Self
    }

    pub fn snapshot(&mut self, _: &mut [u64]) {}
}
