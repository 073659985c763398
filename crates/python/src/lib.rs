//! The native half of the Python package. It holds what must be quick or must stay on a thread;
//! results are plain Python classes, in `python/hwtally`.

mod block;
mod catalog;
mod counter;
mod error;
#[cfg(target_os = "linux")]
mod heap;
mod heat_map;
mod local;
mod regions;
mod suite;
mod tally;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod trampoline;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::catalog::{cpus, decode, encode, encode_all, plan, search};
    #[pymodule_export]
    use crate::counter::Counter;
    #[cfg(target_os = "linux")]
    #[pymodule_export]
    use crate::heap::FreshHeap;
    #[pymodule_export]
    use crate::heat_map::{Cells, OpenTile, Picture};
    #[pymodule_export]
    use crate::regions::{NamedRegion, begin, count, end, region, snapshot};
    #[pymodule_export]
    use crate::suite::{
        Benchmark, Counted, Suite, fix_layout, name_functions, repeatable_defaults,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
