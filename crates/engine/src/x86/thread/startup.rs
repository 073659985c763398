//! What is done once in a process.

use std::ffi::c_void;
use std::ops::Range;

use super::watch;
use crate::x86::process::Process;
use crate::x86::sys;

pub fn set_up(process: &mut Process) {
    let own_code = trust_startup_code(process);
    watch::find_runtime_handler(process, own_code);
    // SAFETY: only reads.
    let program = unsafe { libc::getauxval(libc::AT_PHDR) };
    // A program at a low address needs no neighbour, and one among the libraries has them anyway.
    if (1 << 40..0x7000_0000_0000).contains(&program) {
        process.place_below = sys::page_down(program) - (16 << 20);
    }
    // SAFETY: the handler is an ordinary function.
    unsafe { libc::pthread_atfork(None, None, Some(super::in_forked_child)) };
}

/// Keeps the engine's code loaded, if it is in a shared library: the ends of threads lead to it, and
/// so may a thunk that the program has kept. This takes the loader's lock, so hold none of ours.
pub fn pin_own_library() {
    #[cfg(not(target_feature = "crt-static"))]
    // SAFETY: `Dl_info` is plain data, and nothing new is loaded.
    unsafe {
        let [mut ours, mut program] = std::mem::zeroed::<[libc::Dl_info; 2]>();
        libc::dladdr(libc::getauxval(libc::AT_PHDR) as *const c_void, &raw mut program);
        if libc::dladdr(set_up as *const c_void, &raw mut ours) != 0
            && ours.dli_fbase != program.dli_fbase
        {
            libc::dlopen(ours.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}

/// Marks as fixed the code that can never be unloaded: the objects that the dynamic loader lists
/// up to itself, and the one that holds the engine, whose code it returns.
fn trust_startup_code(process: &mut Process) -> Range<u64> {
    struct Walk<'a> {
        process: &'a mut Process,
        at_startup: bool,
        own_code: Range<u64>,
    }
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, walk: *mut c_void) -> i32 {
        // SAFETY: the loader describes a loaded object, and `walk` is the one below.
        let (info, walk, loader) =
            unsafe { (&*info, &mut *walk.cast::<Walk>(), libc::getauxval(libc::AT_BASE)) };
        // SAFETY: as above.
        let segments =
            unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        for segment in segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD) {
            let start = info.dlpi_addr + segment.p_vaddr;
            let range = start..start + segment.p_memsz;
            let ours = range.contains(&(visit as *const () as u64));
            if ours {
                walk.own_code = range.clone();
            }
            if segment.p_flags == libc::PF_R | libc::PF_X && (walk.at_startup || ours) {
                walk.process.regions.add_fixed(range);
            }
        }
        walk.at_startup &= loader != 0 && info.dlpi_addr != loader;
        0
    }
    let mut walk = Walk { process, at_startup: true, own_code: 0..0 };
    // SAFETY: the callback fits.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut walk).cast()) };
    walk.own_code
}
