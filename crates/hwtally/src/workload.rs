//! Work whose counts are known by construction, with which to prove a counter.
//!
//! ```
//! let mut counter = hwtally::Counter::new(["instructions"])?;
//! let ((), tally) = counter.measure(|| hwtally::workload::spin(1000))?;
//! assert!(tally["instructions"].count().is_none_or(|count| count >= 2000));
//! # Ok::<(), hwtally::Error>(())
//! ```

/// Runs a loop of two instructions, one of them a branch, `turns` times (at least once).
///
/// On architectures other than x86 and arm64 the compiler decides the loop's length.
#[inline(never)]
pub fn spin(turns: usize) {
    crate::sys::scripted!(|kernel| kernel.work(kernel.core_type, turns as u64));
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
    (0..turns).for_each(|_| std::hint::black_box(()));
    #[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        #[cfg(not(target_arch = "aarch64"))]
        std::arch::asm!("2: dec {0}", "jnz 2b", inout(reg) turns.max(1) => _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("2: subs {0}, {0}, #1", "b.ne 2b", inout(reg) turns.max(1) => _, options(nostack));
    }
}

/// Takes one page fault on each of `pages` fresh pages.
///
/// # Panics
/// If there is no address space left for them.
#[cfg(unix)]
#[inline(never)]
pub fn touch_pages(pages: usize) {
    use libc::{MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE};
    let page = crate::sys::page_size();
    let length = pages.max(1) * page;
    // SAFETY: every access is inside the fresh mapping, which nothing else knows of.
    unsafe {
        let (access, kind) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON);
        let memory = libc::mmap(std::ptr::null_mut(), length, access, kind, -1, 0);
        assert_ne!(memory, MAP_FAILED, "no room for {pages} pages");
        #[cfg(target_os = "linux")]
        libc::madvise(memory, length, libc::MADV_NOHUGEPAGE);
        for index in 0..pages {
            memory.cast::<u8>().add(index * page).write_volatile(1);
        }
        libc::munmap(memory, length);
    }
}
