//! The program, its libraries and its memory.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::{env, fs, ptr, slice};

use crate::abi::*;
use crate::failure::{Failure, Result};
use crate::pointers::copy_text;

/// Where each loaded file is, the program first.
fn address_maps() -> Vec<PAPI_address_map_t> {
    extern "C" fn add(file: *mut libc::dl_phdr_info, _: usize, maps: *mut c_void) -> c_int {
        // SAFETY: the loader describes a file, and `maps` is the list below.
        unsafe { (*maps.cast::<Vec<PAPI_address_map_t>>()).push(address_map(&*file)) };
        0
    }
    let mut maps = Vec::<PAPI_address_map_t>::new();
    // SAFETY: `add` takes such a list.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut maps).cast()) };
    maps
}

/// # Safety
/// `file` must come from the loader.
unsafe fn address_map(file: &libc::dl_phdr_info) -> PAPI_address_map_t {
    let mut map = PAPI_address_map_t::zeroed();
    // SAFETY: the loader gives a name, and as many headers as it says.
    let (name, headers) = unsafe {
        (
            CStr::from_ptr(file.dlpi_name),
            slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into()),
        )
    };
    copy_text(&mut map.name, &name.to_string_lossy());
    for segment in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
        let at = |offset| file.dlpi_addr.wrapping_add(segment.p_vaddr + offset) as vptr_t;
        let first = |so_far: vptr_t| if so_far.is_null() { at(0) } else { so_far };
        if segment.p_flags & libc::PF_X != 0 {
            (map.text_start, map.text_end) = (first(map.text_start), at(segment.p_memsz));
        } else if segment.p_flags & libc::PF_W != 0 {
            (map.data_start, map.data_end) = (first(map.data_start), at(segment.p_filesz));
            (map.bss_start, map.bss_end) = (map.data_end, at(segment.p_memsz));
        }
    }
    map
}

/// Made when first asked for, and never freed.
pub fn executable() -> *mut PAPI_exe_info_t {
    static ADDRESS: OnceLock<usize> = OnceLock::new();
    ptr::with_exposed_provenance_mut(*ADDRESS.get_or_init(|| {
        let mut info =
            PAPI_exe_info_t { fullname: [0; _], address_info: address_maps().swap_remove(0) };
        let path = env::current_exe().unwrap_or_default();
        copy_text(&mut info.fullname, &path.to_string_lossy());
        copy_text(
            &mut info.address_info.name,
            &path.file_name().unwrap_or_default().to_string_lossy(),
        );
        Box::into_raw(Box::new(info)).expose_provenance()
    }))
}

/// The latest list of shared libraries, into which the program keeps pointers.
pub struct SharedLibraries {
    info: PAPI_shlib_info_t,
    maps: Vec<PAPI_address_map_t>,
}

// SAFETY: the pointers are addresses for the program, and are never followed here.
unsafe impl Send for SharedLibraries {}

impl SharedLibraries {
    pub const NEW: Self =
        Self { info: PAPI_shlib_info_t { map: ptr::null_mut(), count: 0 }, maps: Vec::new() };

    /// Lists them again. The list stays where it is unless they have changed.
    pub fn refresh(&mut self) -> *mut PAPI_shlib_info_t {
        let mut maps = address_maps();
        maps.remove(0);
        // The vDSO is no file.
        maps.retain(|map| map.name.contains(&(b'/' as _)));
        let key = |map: &PAPI_address_map_t| (map.text_start, map.name);
        if !maps.iter().map(key).eq(self.maps.iter().map(key)) {
            self.maps = maps;
            let map = self.maps.first().map_or(ptr::null_mut(), |_| self.maps.as_ptr().cast_mut());
            self.info = PAPI_shlib_info_t { map, count: self.maps.len() as c_int };
        }
        &raw mut self.info
    }
}

/// The sizes are in KiB, but for that of a page.
pub fn memory() -> Result<PAPI_dmem_info_t> {
    const STATUS: &str = "/proc/self/status";
    let status = fs::read(STATUS)
        .map_err(|why| Failure::new(PAPI_ESYS, format!("cannot read {STATUS}: {why}")))?;
    let status = String::from_utf8_lossy(&status);
    let size = |key: &str| {
        let rest = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        rest.split_whitespace().next()?.parse::<i64>().ok()
    };
    // PAPI's mark for what the system does not tell.
    let unknown = PAPI_EINVAL.into();
    let field = |key| size(key).unwrap_or(unknown);
    Ok(PAPI_dmem_info_t {
        peak: field("VmPeak"),
        size: field("VmSize"),
        resident: field("VmRSS"),
        high_water_mark: field("VmHWM"),
        shared: size("RssFile")
            .zip(size("RssShmem"))
            .map_or(unknown, |(files, other)| files + other),
        text: field("VmExe"),
        library: field("VmLib"),
        heap: field("VmData"),
        locked: field("VmLck"),
        stack: field("VmStk"),
        // SAFETY: it takes no pointer.
        pagesize: unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as _,
        pte: field("VmPTE"),
    })
}
