//! What the program asks about an open counter, beyond the public calls.

use super::Counter;

/// How many passes there are, for a counter that was built [`with_pass`](super::with_pass).
pub fn passes(counter: &Counter) -> usize {
    counter.layout.passes
}

/// Whether the engine counts any of the events of `counter`.
pub fn uses_engine(counter: &Counter) -> bool {
    counter.probes.engine().is_some()
}

/// The geometry of the models, if `counter` has them on.
pub fn geometry(counter: &Counter) -> Option<hwtally_engine::Geometry> {
    counter.probes.engine()?.geometry
}

/// Whether `counter`, in an open interval, reads a hardware counter with no system call.
pub fn reads_registers(counter: &mut Counter) -> bool {
    counter.is_counting() && counter.probes.reads_registers()
}
