//! What is done once in a process, natively: finding the code that cannot be unloaded, and keeping the
//! engine's own loaded.
//!
//! Invariant: only code that can never be unloaded is fixed for every thread, since others may
//! run unseen.

use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::sync::OnceLock;

use libc::{Elf64_Phdr, dl_phdr_info};

use super::hooks::Process;
use super::{actions, attachment};
use crate::arch::Trust;
use crate::arch::abi::PROGRAM_AREA;
use crate::os::sys;

/// The code of the object that holds the engine, and so all that passes its gates.
pub static OWN_CODE: OnceLock<Range<u64>> = OnceLock::new();

pub fn set_up(process: &mut Process) {
    let own_code = trust_startup_code(process);
    actions::find_runtime_handler(OWN_CODE.get_or_init(|| own_code).clone());
    process.hosted.whole.pid = sys::pid();
    // SAFETY: only reads.
    let program = unsafe { libc::getauxval(libc::AT_PHDR) };
    // Copies of the program's code reach its data most cheaply from nearby. One at a low address
    // needs no such help, and one among the libraries is near new mappings anyway.
    if PROGRAM_AREA.contains(&program) {
        process.place_below = sys::page_down(program) - (16 << 20);
    }
    // SAFETY: the handler is an ordinary function.
    unsafe { libc::pthread_atfork(None, None, Some(attachment::in_forked_child)) };
}

/// Keeps the engine's code loaded, if it is in a shared library: the ends of threads lead to it,
/// and so may a thunk that the program has kept. This takes the loader's lock, so hold none of
/// ours.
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

/// Marks as fixed the code that can never be unloaded: that of the objects which were loaded with
/// the program, and of the one that holds the engine. Returns the latter.
fn trust_startup_code(process: &mut Process) -> Range<u64> {
    let (mut startup, mut own_code) = (Startup::default(), 0..0);
    each_object(|object, segments| {
        let at_startup = startup.includes(object, segments);
        for segment in segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD) {
            let start = object.dlpi_addr + segment.p_vaddr;
            let range = start..start + segment.p_memsz;
            let is_ours = range.contains(&(set_up as *const () as u64));
            if is_ours {
                own_code = range.clone();
            }
            if segment.p_flags == libc::PF_R | libc::PF_X && (at_startup || is_ours) {
                let pages = sys::page_down(range.start)..sys::page_up(range.end);
                process.regions.add(pages, Trust::Fixed);
            }
        }
    });
    own_code
}

fn each_object<F: FnMut(&dl_phdr_info, &[Elf64_Phdr])>(mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(&dl_phdr_info, &[Elf64_Phdr])>(
        object: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> i32 {
        // SAFETY: the loader describes a loaded object, and `visit` is the one below.
        unsafe {
            let segments =
                std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            (*visit.cast::<F>())(&*object, segments);
        }
        0
    }
    // SAFETY: the callback fits its argument.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}

/// Tells which objects were loaded with the program. They come first in the loader's list: all up
/// to the loader itself, and after it those that the ones before need.
#[derive(Default)]
struct Startup {
    is_past_loader: bool,
    is_over: bool,
    needed: Vec<&'static [u8]>,
    met: Vec<&'static [u8]>,
}

impl Startup {
    /// Call it for each object in turn.
    fn includes(&mut self, object: &dl_phdr_info, segments: &[Elf64_Phdr]) -> bool {
        const DT_NEEDED: u64 = 1;
        const DT_STRTAB: u64 = 5;
        // SAFETY: each is a name that the loader holds, and is kept only if its object stays
        // loaded.
        let file_name = |path: *const c_char| unsafe {
            let path = if path.is_null() { c"" } else { CStr::from_ptr(path) };
            path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
        };
        let name = file_name(object.dlpi_name);
        self.is_over |=
            self.is_past_loader && (!self.needed.contains(&name) || self.met.contains(&name));
        if self.is_over {
            return false;
        }
        self.met.push(name);
        // SAFETY: only reads.
        let loader = unsafe { libc::getauxval(libc::AT_BASE) };
        self.is_past_loader |= loader == 0 || object.dlpi_addr == loader;

        let Some(dynamic) = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)
        else {
            return true;
        };
        let start = (object.dlpi_addr + dynamic.p_vaddr) as *const [u64; 2];
        // SAFETY: the segment is loaded, and holds pairs of a tag and a value.
        let entries = unsafe { std::slice::from_raw_parts(start, dynamic.p_memsz as usize / 16) };
        let entries = entries.iter().take_while(|entry| entry[0] != 0);
        let values =
            |tag| entries.clone().filter(move |entry| entry[0] == tag).map(|entry| entry[1]);
        if let Some(strings) = values(DT_STRTAB).next() {
            // Some loaders relocate this entry, and some do not.
            let strings = strings + if strings < object.dlpi_addr { object.dlpi_addr } else { 0 };
            self.needed
                .extend(values(DT_NEEDED).map(|at| file_name((strings + at) as *const c_char)));
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This program needs the C library, and not the one that it opens.
    #[test]
    fn an_opened_library_is_not_of_the_startup() {
        // SAFETY: the library is part of the C library's package.
        let opened = unsafe { libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW) };
        let (mut startup, mut verdicts) = (Startup::default(), Vec::new());
        each_object(|object, segments| verdicts.push(startup.includes(object, segments)));
        assert!(startup.needed.iter().all(|name| startup.met.contains(name)));
        assert_eq!(
            verdicts.iter().filter(|included| !**included).count(),
            usize::from(!opened.is_null())
        );
    }
}
