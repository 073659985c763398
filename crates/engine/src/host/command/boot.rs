//! The start of each program of a command: the engine does what the kernel's `exec` would have.
//!
//! Invariant: until the program's first instruction, signals are blocked and nothing that it
//! inherits has changed. So on any failure it can still be run natively.

use std::ffi::{CStr, c_char};

use libc::{AT_BASE, AT_ENTRY, AT_EXECFN, AT_PHDR, AT_PHNUM, AT_PLATFORM, AT_RANDOM};

use super::exec::{HAND_OVER, toggle_hidden};
use super::hooks::{Command, Context, Process, change_table, own_table};
use super::mappings;
use crate::arch::abi::{self, PAGE, PLATFORM};
use crate::counts::ledger::Ledger;
use crate::fixed::{List, Text};
use crate::loss::Loss;
use crate::os::elf::{Elf, Image};
use crate::os::memory::Owned;
use crate::os::signal::{self, FAULTS};
use crate::os::sys::{self, File, syscall};
use crate::runtime::address_space::{Area, Backing, Reliance};
use crate::runtime::changes::pages;

unsafe extern "C" {
    static environ: *const *mut c_char;
}

/// What the kernel put on this process's stack, and what the hand-over says.
#[derive(Clone, Copy)]
struct Start {
    arguments: &'static [*mut c_char],
    /// Without the hand-over.
    environment: &'static [*mut c_char],
    auxiliary: *const [u64; 2],
    name: &'static CStr,
    mask: u64,
}

/// The program, mapped.
struct Loaded {
    start: Start,
    program: Image,
    header_count: u64,
    fixed_address: bool,
    interpreter: Option<Image>,
    repeatable: bool,
}

/// If this process was started to run a program of a command, runs it and never returns.
///
/// Call it from an `.init_array` function: by `main`, Rust's runtime has changed signal handlers
/// and closed standard streams that the program must inherit as they were.
///
/// # Safety
/// Nothing may have changed the environment or started a thread yet.
pub unsafe fn take_over() {
    // SAFETY: the caller's promise.
    let Some((start, shared, program)) = (unsafe { Start::find() }) else { return };
    let ledger = Ledger::join(&shared);
    drop(shared);
    let loss = match ledger.and_then(|ledger| load(ledger, start, &program)) {
        Ok((mut context, loaded)) => {
            drop(program);
            // SAFETY: the context is new, and the engine's own `main` will never run.
            unsafe { context.run(enter, loaded) }
        }
        Err(loss) => loss,
    };
    ledger.inspect(|ledger| ledger.lose(loss)).ok();
    signal::swap_mask(start.mask);
    let (arguments, environment) = (start.arguments.as_ptr(), start.environment.as_ptr());
    // SAFETY: both arrays end with nulls.
    unsafe {
        let _ = syscall!(SYS_fcntl, program.0, libc::F_SETFD, libc::FD_CLOEXEC);
        let _ = syscall!(
            SYS_execveat,
            program.0,
            c"".as_ptr(),
            arguments,
            environment,
            libc::AT_EMPTY_PATH
        );
        libc::_exit(126)
    }
}

impl Start {
    /// Reads the hand-over and unhides the environment.
    unsafe fn find() -> Option<(Start, File, File)> {
        // SAFETY: the stack holds the count of arguments, the arguments, the environment and the
        // auxiliary vector, one after another.
        unsafe {
            let first = (!environ.is_null() && !(*environ).is_null()).then(|| *environ)?;
            let hand_over = CStr::from_ptr(first).to_bytes_with_nul().strip_prefix(HAND_OVER)?;
            // With privileges, this would run any program for anyone.
            if libc::getauxval(libc::AT_SECURE) != 0 {
                libc::_exit(126);
            }
            let number = |index: usize| {
                u64::from_str_radix(
                    str::from_utf8(hand_over.get(16 * index..)?.get(..16)?).ok()?,
                    16,
                )
                .ok()
            };
            let (shared, program, mask) = (number(0)?, number(1)?, number(2)?);
            let name = CStr::from_bytes_with_nul(&hand_over[48..]).ok()?;
            let count = (0..).find(|&count| *environ.sub(count + 2) as usize == count)?;
            let arguments = std::slice::from_raw_parts(environ.sub(count + 1), count);
            let count = (0..).find(|&count| (*environ.add(count + 1)).is_null())?;
            let environment = std::slice::from_raw_parts(environ.add(1), count);
            for &variable in environment {
                toggle_hidden(std::slice::from_raw_parts_mut(variable.cast(), 1));
            }
            let auxiliary = environ.add(count + 2).cast();
            let start = Start { arguments, environment, auxiliary, name, mask };
            Some((start, File(shared as i32), File(program as i32)))
        }
    }
}

fn load(
    ledger: &'static Ledger,
    start: Start,
    file: &File,
) -> Result<(Owned<Context>, Loaded), Loss> {
    let host = Command { ledger };
    let mut process = host.start(start_address_space)?.lock();
    let mut context = host.acquire(&mut process)?;
    change_table(&mut context, ledger.lease(None)?);

    let elf = Elf::read(file).ok_or(Loss::ForeignProgram)?;
    // The loader sorts objects by address, so for it to do just the same work they lie in the same
    // order as natively: the program below the libraries, yet within reach of the cache.
    let mut map = |elf: &Elf, file: &File, hint| {
        let note = |pages, protection| {
            process.regions.space.set(&pages, Area::new(protection, Backing::File(0)));
        };
        elf.map(file, hint, note).ok_or(Loss::ForeignProgram)
    };
    let below = (context.arena_start()).saturating_sub(1 << 30);
    let (program, interpreter) = match elf.interpreter(file).ok_or(Loss::ForeignProgram)? {
        Some((loader_file, loader)) => {
            (map(&elf, file, below)?, Some(map(&loader, &loader_file, first_place(&loader))?))
        }
        None => (map(&elf, file, first_place(&elf))?, None),
    };
    let link = Text::<32>::format(format_args!("/proc/self/fd/{}", file.0));
    process.hosted.executable =
        sys::read_link(libc::AT_FDCWD, link.c_str()).map_err(|_| Loss::Unreachable)?;
    let short_name = start.name.to_bytes_with_nul().rsplit(|&byte| byte == b'/').next();
    // SAFETY: the stack only gains a right, and the name ends with a zero.
    unsafe {
        if elf.wants_executable_stack() {
            let all = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC | libc::PROT_GROWSDOWN;
            let top = sys::page_down(start.name.as_ptr() as u64);
            syscall!(SYS_mprotect, top, PAGE, all).map_err(|_| Loss::NoExecutableMemory)?;
            mappings::note_stack(&mut process, top..top + PAGE, all);
        }
        let _ = syscall!(SYS_prctl, libc::PR_SET_NAME, short_name.unwrap_or(&[0]).as_ptr());
    }
    own_table(&mut context);
    FAULTS.into_iter().for_each(|fault| _ = process.handlers.wrap_installed(fault));
    let (header_count, repeatable) = (elf.header.e_phnum.into(), ledger.repeatable);
    let fixed_address = elf.header.e_type == libc::ET_EXEC;
    Ok((context, Loaded { start, program, header_count, fixed_address, interpreter, repeatable }))
}

/// Where the kernel maps a loader above the vDSO, a place above this process's own loader, in the
/// gap that is kept below the stack. Otherwise 0, for anywhere.
fn first_place(elf: &Elf) -> u64 {
    const ROOM: u64 = 4 << 20;
    // SAFETY: only reads.
    let (own, vdso) = unsafe { (libc::getauxval(AT_BASE), libc::getauxval(libc::AT_SYSINFO_EHDR)) };
    let fits = elf.span().is_some_and(|span| span.end - span.start < 4 * ROOM);
    if own > vdso && fits { own + ROOM } else { 0 }
}

/// So far only the vDSO is mapped for the program.
fn start_address_space(process: &mut Process) {
    let space = &mut process.regions.space;
    (space.is_complete, space.reliance) = (true, Reliance::Everything);
    // SAFETY: the kernel maps the vDSO whole, headers included.
    unsafe {
        let base = libc::getauxval(libc::AT_SYSINFO_EHDR);
        if let Some(header) = (base as *const libc::Elf64_Ehdr).as_ref() {
            let first = &*((base + header.e_phoff) as *const libc::Elf64_Phdr);
            let area = Area::new(libc::PROT_READ | libc::PROT_EXEC, Backing::File(0));
            space.set(&pages(base, first.p_memsz), area);
        }
    }
}

/// On the engine's stack, since the program's replaces the one that this process started on.
extern "C" fn enter(context: &mut Context, loaded: &Loaded) {
    // SAFETY: the engine's frames on the first stack are abandoned, and from here on it uses no
    // thread pointer and no heap.
    unsafe {
        context.state.start_program(build_stack(loaded));
        abi::clear_thread_pointer();
    }
    let entry = loaded.interpreter.as_ref().unwrap_or(&loaded.program).entry;
    context.go(&mut context.lock(), entry);
    signal::swap_mask(loaded.start.mask);
}

struct Stack(u64);

impl Stack {
    unsafe fn push<T: Copy>(&mut self, items: &[T]) -> u64 {
        self.0 -= size_of_val(items) as u64;
        // SAFETY: the caller of `build_stack` gave up this memory.
        unsafe { (self.0 as *mut u8).copy_from(items.as_ptr().cast(), size_of_val(items)) };
        self.0
    }
}

/// Lays the program's stack out below this process's arguments, just as the kernel does from the
/// top of a page, since the work of string functions depends on alignment. Returns its pointer.
unsafe fn build_stack(loaded: &Loaded) -> u64 {
    let Start { arguments, environment, auxiliary, name, .. } = loaded.start;
    let mut stack = Stack(sys::page_down(arguments.as_ptr() as u64 - 8));
    // SAFETY: the strings and the vector are the kernel's, and the caller gave up the stack.
    unsafe {
        let text = |string: *const c_char| CStr::from_ptr(string).to_bytes_with_nul();
        stack.push(&[0u64]);
        let name_at = stack.push(name.to_bytes_with_nul());
        environment.iter().rev().for_each(|&variable| _ = stack.push(text(variable)));
        let environment_at = stack.0;
        arguments.iter().rev().for_each(|&argument| _ = stack.push(text(argument)));
        let arguments_at = stack.0;
        stack.0 &= !15;
        let platform = stack.push(PLATFORM);
        let random = match libc::getauxval(AT_RANDOM) {
            bytes @ 1.. if !loaded.repeatable => *(bytes as *const [u8; 16]),
            _ => *b"repeatable run..",
        };
        let random = stack.push(&random);

        let mut vector = List::<[u64; 2], 64>::new();
        while vector.last().is_none_or(|&[key, _]| key != libc::AT_NULL) && vector.room() > 0 {
            let [key, value] = *auxiliary.add(vector.len());
            let value = match key {
                AT_PHDR => loaded.program.headers,
                AT_PHNUM => loaded.header_count,
                AT_ENTRY => loaded.program.entry,
                AT_BASE => loaded.interpreter.as_ref().map_or(0, |image| image.bias),
                AT_EXECFN => name_at,
                AT_PLATFORM => platform,
                AT_RANDOM => random,
                _ => value,
            };
            vector.push([key, value]);
        }
        let words = (3 + arguments.len() + environment.len() + 2 * vector.len()) as u64;
        stack.0 = ((stack.0 - 8 * words) & !15) + 8 * words;
        stack.push(&vector);
        for (strings, mut end) in [(environment, name_at), (arguments, environment_at)] {
            stack.push(&[0u64]);
            for &string in strings.iter().rev() {
                end -= text(string).len() as u64;
                stack.push(&[end]);
            }
        }
        stack.push(&[arguments.len() as u64]);
        describe(loaded, stack.0, [arguments_at, environment_at, name_at], &vector);
    }
    stack.0
}

/// Tells the kernel where the program's heap, arguments and the rest are, for `brk` and `/proc`.
/// Where it may not, the program shares the engine's heap and `/proc` shows the engine's copy of
/// the same strings.
unsafe fn describe(loaded: &Loaded, stack: u64, strings: [u64; 3], vector: &[[u64; 2]]) {
    const PR_SET_MM_MAP: u64 = 14;
    const KEEP_EXECUTABLE: u64 = 0xffff_ffff << 32;
    let ([arguments, environment, name], Image { start, end, .. }) = (strings, &loaded.program);
    // SAFETY: the engine allocates no more, so the heap is the program's from the next page on.
    unsafe {
        let shared_heap = sys::page_up(syscall!(SYS_brk, 0).unwrap_or(0));
        let _ = syscall!(SYS_brk, shared_heap);
        let heap = if loaded.fixed_address { *end } else { shared_heap };
        let map = [
            *start,
            *end,
            *end,
            *end,
            heap,
            heap,
            stack,
            arguments,
            environment,
            environment,
            name,
            vector.as_ptr() as u64,
            size_of_val(vector) as u64 | KEEP_EXECUTABLE,
        ];
        if syscall!(SYS_prctl, libc::PR_SET_MM, PR_SET_MM_MAP, map.as_ptr(), size_of_val(&map))
            .is_err()
        {
            let hand_over = *loaded.start.environment.as_ptr().sub(1);
            hand_over.write_bytes(0, CStr::from_ptr(hand_over).count_bytes());
        }
    }
}
