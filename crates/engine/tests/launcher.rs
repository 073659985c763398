//! A launcher other than `hwtally`, whose allocator keeps the decoder's tables far from the heap.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ffi::CString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use hwtally_engine::Count;
use hwtally_engine::command::{Session, take_over};

/// Reserves much for each thread, as the fast allocators do, and frees nothing.
struct Bump;

// SAFETY: each block is new memory of the calling thread's own mapping.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        thread_local!(static NEXT: Cell<usize> = const { Cell::new(0) });
        if NEXT.get() == 0 {
            let rights = libc::PROT_READ | libc::PROT_WRITE;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: nothing is replaced.
            NEXT.set(unsafe {
                libc::mmap(0x2000_0000_0000_usize as _, 1 << 30, rights, flags, -1, 0)
            } as _);
        }
        let start = NEXT.get().next_multiple_of(layout.align());
        NEXT.set(start + layout.size());
        start as *mut u8
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Bump = Bump;

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        // SAFETY: nothing else has run yet.
        unsafe { take_over() }
    }
    before_main
};

#[test]
fn a_command_is_counted() {
    const SOURCE: &str = ".globl _start; _start: mov $1000, %ecx
        1: fld1; fstp %st; pmaddwd %xmm1, %xmm2; loop 1b
        mov $60, %eax; mov $7, %edi; syscall\n";
    let program = concat!(env!("CARGO_TARGET_TMPDIR"), "/launched");
    let flags = ["-nostdlib", "-static", "-x", "assembler", "-", "-o", program];
    let mut cc = Command::new("cc").args(flags).stdin(Stdio::piped()).spawn().unwrap();
    cc.stdin.take().unwrap().write_all(SOURCE.as_bytes()).unwrap();
    assert!(cc.wait().unwrap().success());

    let session = Arc::new(Session::new(false, false, hwtally_engine::Stacks::None).unwrap());
    let (in_child, path) = (Arc::clone(&session), CString::new(program).unwrap());
    let mut command = Command::new(program);
    // SAFETY: both arrays end with a null, and the call is safe after a fork.
    unsafe {
        command.pre_exec(move || {
            let arguments = [path.as_ptr(), std::ptr::null()];
            Err(in_child.exec(&path, arguments.as_ptr(), arguments[1..].as_ptr()))
        })
    };
    let mut child = command.spawn().unwrap();
    session.sweep_in_background();
    assert_eq!(child.wait().unwrap().code(), Some(7));
    session.close();
    assert_eq!(session.read().unwrap()[0].counts[Count::Instructions], 4004);
}
