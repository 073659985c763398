//! The threads that the program has registered, and the pointers that it keeps for each.

use std::collections::BTreeMap;
use std::ffi::c_ulong;

use crate::abi::*;

#[derive(Default)]
pub struct Threads {
    /// The program's way to number its threads.
    pub identify: Option<extern "C" fn() -> c_ulong>,
    /// By serial number, and so in the order of their first calls.
    pub known: BTreeMap<u64, RegisteredThread>,
}

pub struct RegisteredThread {
    pub id: c_ulong,
    pub pointers: [usize; PAPI_NUM_TLS as usize],
}

impl Threads {
    /// The calling thread's entry, which is made if need be.
    pub fn entry(&mut self, serial: u64) -> &mut RegisteredThread {
        // SAFETY: the call takes no argument.
        let kernel_id = || unsafe { libc::gettid() } as c_ulong;
        let id = || self.identify.map_or_else(kernel_id, |identify| identify());
        self.known.entry(serial).or_insert_with(|| RegisteredThread { id: id(), pointers: [0; _] })
    }

    pub fn register(&mut self, serial: u64) {
        self.entry(serial);
    }
}
