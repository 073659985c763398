//! hwtally-pmu as a kernel would link it: no std, and its own allocator and panic handler.

#![no_std]

use core::alloc::{GlobalAlloc, Layout};
use core::convert::Infallible;
use hwtally_pmu::{Cpu, Planner, Register, Registers};

unsafe extern "C" {
    safe fn abort() -> !;
    safe fn memalign(alignment: usize, size: usize) -> *mut u8;
    fn free(memory: *mut u8);
    safe fn host_read(address: u32) -> u64;
    safe fn host_write(address: u32, value: u64);
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

struct Host;

#[global_allocator]
static HOST: Host = Host;

// SAFETY: memalign gives memory of the size and alignment asked for, or null.
unsafe impl GlobalAlloc for Host {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        memalign(layout.align(), layout.size())
    }

    unsafe fn dealloc(&self, memory: *mut u8, _: Layout) {
        // SAFETY: the memory came from `alloc`.
        unsafe { free(memory) }
    }
}

impl Registers for Host {
    type Error = Infallible;

    fn read(&mut self, register: Register) -> Result<u64, Infallible> {
        Ok(host_read(register.address()))
    }

    fn write(&mut self, register: Register, value: u64) -> Result<(), Infallible> {
        host_write(register.address(), value);
        Ok(())
    }
}

/// Counts a Pentium III's multiplications during `work`.
#[unsafe(no_mangle)]
pub extern "C" fn count_multiplications(work: extern "C" fn()) -> u64 {
    let events = [Cpu::named("pentium3").unwrap().encode("mul").unwrap()];
    let pass = Planner::new(&events).single_pass().unwrap();
    let Ok(mut running) = pass.start(&mut Host);
    work();
    let Ok(counts) = running.stop(&mut Host);
    counts[0]
}
