//! The process that makes the engine's [image](super::image) of itself.
//!
//! It is a fresh start of the launcher's executable, so its memory is small and holds nothing of the
//! launcher's. It prepares the engine, writes that memory out, and describes it in the bootstrap.

use std::ffi::CStr;
use std::mem::{ManuallyDrop, offset_of};
use std::ops::Range;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{env, fs};

use libc::{Elf64_Ehdr, Elf64_Phdr, PF_R, PF_W, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, PT_LOAD};

use super::boot;
use super::hand_over::HandOver;
use super::launcher::Launcher;
use crate::arch::abi::{ELF_MACHINE, PAGE};
use crate::arch::bootstrap::{self, Entry, Part, Plan};
use crate::arch::{builtins, switch};
use crate::fixed::bytes_of;
use crate::loss::Loss;
use crate::os::memory::Mapping;
use crate::os::sys::{self, page_down, page_up, syscall};
use crate::os::{apart, invariant};
use crate::runtime::Tools;

/// Tells the maker what it is. Its standard input is the bootstrap, and its output the data.
pub const VARIABLE: &str = "HWTALLY_ENGINE_MAKES_IMAGE";
/// The bootstrap's, and the maker's.
const STACK_BYTES: u64 = 1 << 20;

static CAN_MAKE: AtomicBool = AtomicBool::new(false);
static BOOTSTRAP: AtomicU64 = AtomicU64::new(0);

/// In a command's process: where the bootstrap is, or was, with its stack.
pub fn bootstrap_pages() -> Range<u64> {
    BOOTSTRAP.load(Relaxed)..BOOTSTRAP.load(Relaxed) + STACK_BYTES
}

/// Whether this program calls [`take_over`].
pub fn exists() -> bool {
    CAN_MAKE.load(Relaxed)
}

/// If this process was started to make the engine's image, makes it and never returns. A program
/// that launches commands must call it, from an `.init_array` function or first thing in `main`.
///
/// # Safety
/// Nothing may have changed the environment or started a thread yet.
pub unsafe fn take_over() {
    extern "C" fn on_own_stack((): &mut (), (): &()) -> u64 {
        end(make())
    }
    CAN_MAKE.store(true, Relaxed);
    // SAFETY: only reads. With privileges, this would show a privileged process's memory to anyone.
    if env::var_os(VARIABLE).is_none() || unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return;
    }
    match Mapping::data(STACK_BYTES) {
        // SAFETY: the stack is new. The one that it replaces may be small, under `ulimit -s`.
        Ok(stack) => unsafe { switch::call_on_stack(stack.end(), on_own_stack, &mut (), ()) },
        Err(loss) => end(Err(loss)),
    }
}

fn end(bootstrap: Result<Vec<u8>, Loss>) -> ! {
    sys::write(libc::STDIN_FILENO, &bootstrap.unwrap_or_else(|loss| vec![loss as u8]));
    // SAFETY: nothing of this process is wanted any more.
    unsafe { libc::_exit(0) }
}

/// One line of `/proc/self/maps`.
struct Area {
    pages: Range<u64>,
    is_code: bool,
    /// Private, writable, and of no file.
    is_anonymous: bool,
}

/// Writes the data, and returns the bootstrap.
fn make() -> Result<Vec<u8>, Loss> {
    // SAFETY: standard output is open, and stays so.
    let data = ManuallyDrop::new(unsafe { fs::File::from_raw_fd(libc::STDOUT_FILENO) });
    let mut launcher = [0; size_of::<Launcher>()];
    data.read_exact_at(&mut launcher, 0).map_err(|_| Loss::NoImage)?;
    #[cfg(target_env = "gnu")]
    // SAFETY: only has large blocks come from the heap too.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0)
    };
    let tools = Tools::new()?;
    let allocation = std::ptr::from_ref(&*tools.decoding) as u64;
    // SAFETY: this is the maker, and a launcher is plain numbers.
    unsafe { boot::prepare(launcher.as_ptr().cast::<Launcher>().read_unaligned(), tools) };

    // SAFETY: only asks.
    let heap_end = unsafe { syscall!(SYS_brk, 0) }.unwrap_or(0);
    // If the launcher is itself being counted, its heap follows a bootstrap that is in the way.
    BOOTSTRAP.store(bootstrap::ADDRESS.max(heap_end.next_multiple_of(1 << 36)), Relaxed);

    let areas = areas().ok_or(Loss::Unreachable)?;
    let (mut parts, variables) = own_segments().ok_or(Loss::NoImage)?;
    let own = parts[0].start..variables.end;
    let heap = heap(&areas, allocation);
    apart::note_image(heap.iter().chain([&own]).cloned().collect());
    let mut offset = 0;
    let mut add = |start: u64, bytes: &[u8]| {
        data.write_all_at(bytes, offset).map_err(|_| Loss::NoMemory)?;
        let (length, protection) = (bytes.len() as u64, (PROT_READ | PROT_WRITE) as u64);
        let descriptor_at = offset_of!(HandOver, data) as u64;
        parts.push(Part { start, length, protection, descriptor_at, offset });
        offset += length;
        Ok(())
    };
    // SAFETY: these pages are mapped, and the kernel only reads them.
    let contents = |pages: &Range<u64>| unsafe {
        std::slice::from_raw_parts(pages.start as *const u8, (pages.end - pages.start) as usize)
    };
    for pages in heap {
        // The end of the variables and the start of the heap may be one area.
        let start = if own.contains(&pages.start) { own.end } else { pages.start };
        if start < pages.end {
            add(start, contents(&(start..pages.end)))?;
        }
    }
    add(variables.start, &without_libraries(contents(&variables), &areas, &own))?;
    Ok(bootstrap_file(&parts))
}

fn areas() -> Option<Vec<Area>> {
    let parse = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let (start, end) = fields.first()?.split_once('-')?;
        let pages = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let is_anonymous = matches!(fields[1..], ["rw-p", _, _, "0", ..]);
        Some(Area { pages, is_code: fields.get(1)?.contains('x'), is_anonymous })
    };
    String::from_utf8_lossy(&fs::read("/proc/self/maps").ok()?).lines().map(parse).collect()
}

/// The read-only parts of this program, and the pages of its variables. `None` if the engine or
/// Rust's own library is in a shared object.
pub fn own_segments() -> Option<(Vec<Part>, Range<u64>)> {
    unsafe extern "C" fn first(
        info: *mut libc::dl_phdr_info,
        _: usize,
        out: *mut libc::c_void,
    ) -> i32 {
        // SAFETY: the caller passes room for one.
        unsafe { out.cast::<libc::dl_phdr_info>().copy_from(info, 1) };
        1
    }
    // SAFETY: the first object is the program, whose headers stay mapped.
    let (bias, headers) = unsafe {
        let mut info: libc::dl_phdr_info = std::mem::zeroed();
        libc::dl_iterate_phdr(Some(first), (&raw mut info).cast());
        (info.dlpi_addr, std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()))
    };
    let loads = headers.iter().filter(|segment| segment.p_type == PT_LOAD);
    let (written, constant): (Vec<&Elf64_Phdr>, _) = loads.partition(|s| s.p_flags & PF_W != 0);
    let pages = |s: &Elf64_Phdr| page_down(bias + s.p_vaddr)..page_up(bias + s.p_vaddr + s.p_memsz);
    let part = |segment: &&Elf64_Phdr| {
        let Range { start, end } = pages(segment);
        let protection =
            (PROT_READ | if segment.p_flags & PF_X != 0 { PROT_EXEC } else { 0 }) as u64;
        let (descriptor_at, offset) =
            (offset_of!(HandOver, code) as u64, page_down(segment.p_offset));
        Part { start, length: end - start, protection, descriptor_at, offset }
    };
    let variables = pages(written.first()?).start..pages(written.last()?).end;
    let is_gapless = written.windows(2).all(|two| pages(two[0]).end >= pages(two[1]).start);
    let is_own = |code: *const ()| constant.iter().any(|s| pages(s).contains(&(code as u64)));
    (is_gapless && is_own(make as _) && is_own(std::fmt::write as _))
        .then(|| (constant.iter().map(part).collect(), variables))
}

/// The pages that may hold what was allocated, given the address of one `allocation`.
fn heap(areas: &[Area], allocation: u64) -> Vec<Range<u64>> {
    // SAFETY: only asks.
    let heap_end = unsafe { syscall!(SYS_brk, 0) }.unwrap_or(0);
    let anonymous = areas.iter().filter(|area| area.is_anonymous).map(|area| area.pages.clone());
    let holds = |pages: &Range<u64>| pages.contains(&allocation) && pages.contains(&(heap_end - 1));
    if let Some(heap) = anonymous.clone().find(holds) {
        return vec![heap];
    }
    // Another allocator than the C library's may have put it anywhere but on the first stack.
    // SAFETY: only reads.
    let on_stack = unsafe { libc::getauxval(libc::AT_RANDOM) };
    anonymous.filter(|pages| !pages.contains(&on_stack)).map(up_to_last_used).collect()
}

/// Allocators reserve far more than they use.
fn up_to_last_used(Range { start, end }: Range<u64>) -> Range<u64> {
    let mut resident = vec![1_u8; ((end - start) / PAGE) as usize];
    // SAFETY: the kernel writes a byte for each page.
    let _ = unsafe { syscall!(SYS_mincore, start, end - start, resident.as_mut_ptr()) };
    let used = resident.iter().rposition(|page| page & 1 != 0).map_or(0, |last| last + 1);
    start..start + used as u64 * PAGE
}

/// A copy of the program's `variables`, with no address of a shared library's function.
fn without_libraries(variables: &[u8], areas: &[Area], own: &Range<u64>) -> Vec<u8> {
    extern "C" fn absent() -> ! {
        invariant::broken("hwtally: the counting engine is at fault: it called the C library\n")
    }
    // SAFETY: the names are C strings.
    let find = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as u64;
    let builtins = builtins::all().map(|(name, stand_in)| (find(name), stand_in));
    let foreign: Vec<_> =
        areas.iter().filter(|a| a.is_code && !own.contains(&a.pages.start)).collect();
    let mut copy = variables.to_vec();
    for word in copy.as_chunks_mut().0 {
        let address = u64::from_ne_bytes(*word);
        if !own.contains(&address) && foreign.iter().any(|area| area.pages.contains(&address)) {
            let builtin = builtins.iter().find(|(theirs, _)| *theirs == address);
            *word = (builtin.map_or(absent as _, |(_, ours)| *ours) as u64).to_ne_bytes();
        }
    }
    copy
}

/// An ELF file with no interpreter: its headers, the code, the plan and the parts; then a stack.
fn bootstrap_file(parts: &[Part]) -> Vec<u8> {
    const HEADERS: usize = size_of::<Elf64_Ehdr>() + 3 * size_of::<Elf64_Phdr>();
    let pages = bootstrap_pages();
    let plan = Plan {
        entry: boot::start as Entry<HandOver> as usize as u64,
        stack_top: pages.end,
        hand_over_bytes: size_of::<HandOver>() as u64,
        areas: parts.len() as u64,
    };
    // SAFETY: neither has padding.
    let body = unsafe { [bootstrap::code(), bytes_of(&plan), bytes_of(parts)] }.concat();
    let length = (HEADERS + body.len()) as u64;
    let segment = |p_type, p_flags, Range { start, end }, p_filesz| Elf64_Phdr {
        p_type,
        p_flags,
        p_offset: 0,
        p_vaddr: start,
        p_paddr: start,
        p_filesz,
        p_memsz: end - start,
        p_align: PAGE,
    };
    let file_end = pages.start + length;
    let segments = [
        segment(PT_LOAD, PF_R | PF_X, pages.start..file_end, length),
        segment(PT_LOAD, PF_R | PF_W, page_up(file_end)..pages.end, 0),
        segment(libc::PT_GNU_STACK, PF_R | PF_W, 0..0, 0),
    ];
    let header = Elf64_Ehdr {
        e_ident: *b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
        e_type: libc::ET_EXEC,
        e_machine: ELF_MACHINE,
        e_version: 1,
        e_entry: pages.start + HEADERS as u64,
        e_phoff: size_of::<Elf64_Ehdr>() as u64,
        e_ehsize: size_of::<Elf64_Ehdr>() as u16,
        e_phentsize: size_of::<Elf64_Phdr>() as u16,
        e_phnum: segments.len() as u16,
        // SAFETY: it is plain numbers.
        ..unsafe { std::mem::zeroed() }
    };
    // SAFETY: neither has padding.
    unsafe { [bytes_of(&header), bytes_of(&segments), &body] }.concat()
}
