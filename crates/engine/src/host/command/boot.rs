//! The start of each program of a command: the engine does what the kernel's `exec` would have.
//!
//! Invariant: until the program's first instruction, signals are blocked and nothing that it
//! inherits has changed. So on any failure it can still be run natively.

use std::cell::UnsafeCell;

use libc::{AT_BASE, AT_ENTRY, AT_FDCWD, AT_PHDR, AT_PHNUM, AT_SYSINFO_EHDR};

use super::archives;
use super::crash_stack;
use super::description::Description;
use super::hand_over::HandOver;
use super::hooks::{Command, Context, Process, change_table, own_table};
use super::launcher::Launcher;
use super::maker;
use super::mappings;
use super::own_file;
use super::room;
use super::sandbox;
use super::stack::Given;
use crate::arch::abi::PAGE;
use crate::arch::cpu;
use crate::arch::segment;
use crate::counts::code_files::UNCHANGING;
use crate::counts::ledger::Ledger;
use crate::fixed::Text;
use crate::loss::Loss;
use crate::os::elf::{Elf, Image};
use crate::os::memory::{Mapping, Owned};
use crate::os::seccomp;
use crate::os::signal::{self, DUMPING};
use crate::os::sys::{self, File, syscall};
use crate::runtime::Tools;
use crate::runtime::address_space::{Area, Backing, Reliance};
use crate::runtime::changes::pages;

/// What the maker of the image has left in it.
struct Prepared {
    launcher: Launcher,
    tools: Option<Tools>,
    /// This kernel maps a dynamic loader above the vDSO.
    has_loader_first: bool,
}

struct Once(UnsafeCell<Option<Prepared>>);

// SAFETY: it is written and taken apart only where a process has one thread.
unsafe impl Sync for Once {}

static PREPARED: Once = Once(UnsafeCell::new(None));

/// The program, mapped.
struct Loaded {
    stack: Given,
    hand_over: HandOver,
    program: Image,
    header_count: u64,
    fixed_address: bool,
    interpreter: Option<Image>,
}

/// # Safety
/// Only for the maker of the image.
pub unsafe fn prepare(launcher: Launcher, tools: Tools) {
    segment::ask_kernel();
    // SAFETY: the caller's promise; and the calls only read.
    unsafe {
        let has_loader_first = libc::getauxval(AT_BASE) > libc::getauxval(AT_SYSINFO_EHDR);
        *PREPARED.0.get() = Some(Prepared { launcher, tools: Some(tools), has_loader_first });
    }
}

/// Runs the program.
///
/// # Safety
/// Only for the bootstrap, once it has mapped the image.
pub unsafe extern "C" fn start(stack: *mut u64, hand_over: &HandOver) -> ! {
    // SAFETY: the caller's promise.
    let (stack, prepared) = unsafe { (Given::new(stack), (*PREPARED.0.get()).as_mut()) };
    sandbox::obey_inherited(hand_over.ledger, hand_over.filters as _);
    drop([File(hand_over.code), File(hand_over.data)]);
    let ledger = Ledger::join(hand_over.ledger, hand_over.keeper);
    let loaded =
        ledger.and_then(|ledger| load(ledger, prepared.ok_or(Loss::NoImage)?, stack, hand_over));
    let loss = match loaded {
        // SAFETY: the context is new, and nothing on the bootstrap's stack is needed any more.
        Ok((mut context, loaded)) => unsafe { context.run(enter, loaded) },
        Err(loss) => loss,
    };
    // With no ledger to tell, the start stays noted.
    if let Ok(ledger) = ledger {
        ledger.lose(loss);
        ledger.starts.end(hand_over.identity[1]);
    }
    drop(File(hand_over.ledger));
    run_natively(stack, hand_over)
}

/// By its name if that still leads to it, so that the program sees the name.
fn run_natively(stack: Given, hand_over: &HandOver) -> ! {
    let HandOver { program, inserted, identity, .. } = *hand_over;
    let is_named = inserted > 0 || sys::identity(AT_FDCWD, stack.name(), 0) == Some(identity);
    let name = stack.name().as_ptr();
    let (arguments, environment) = stack.without_hand_over();
    hand_over.raised.lower();
    hand_over.limits.give_back([0; 2]);
    signal::swap_mask(hand_over.mask);
    // SAFETY: both arrays end with nulls.
    unsafe {
        let _ = syscall!(SYS_fcntl, program, libc::F_SETFD, libc::FD_CLOEXEC);
        if is_named {
            let _ = syscall!(SYS_execve, name, arguments.add(inserted as usize), environment);
        }
        let flags = libc::AT_EMPTY_PATH;
        let _ = syscall!(SYS_execveat, program, c"".as_ptr(), arguments, environment, flags);
        loop {
            let _ = syscall!(SYS_exit_group, 126);
        }
    }
}

fn load(
    ledger: &'static Ledger,
    prepared: &'static mut Prepared,
    stack: Given,
    hand_over: &HandOver,
) -> Result<(Owned<Context>, Loaded), Loss> {
    let host = Command { ledger, launcher: &prepared.launcher };
    let mut process = host.start(prepared.tools.take().ok_or(Loss::NoImage)?)?.lock();
    let vdso = stack.auxiliary(AT_SYSINFO_EHDR);
    start_address_space(&mut process, vdso);
    let mut context = host.acquire(&mut process)?;
    change_table(&mut context, ledger.lease()?);

    let file = &*File::borrow(hand_over.program);
    // SAFETY: the kernel writes one word.
    cpu::ask_about_clock(|request, answer| _ = unsafe { syscall!(SYS_prctl, request, answer) });
    archives::start(&mut context, &mut process, file);
    let elf = Elf::read(file).ok_or(Loss::ForeignProgram)?;
    // The loader sorts objects by address, so for it to do just the same work they lie in the same
    // order as natively: the program below the libraries, yet within reach of the cache.
    let mut map = |elf: &Elf, file: &File, hint| {
        let (backing, _) = mappings::backing_of(ledger, file.0);
        let note = |pages, protection| {
            process.regions.space.set(&pages, Area::new(protection, backing));
        };
        elf.map(hint, note)
    };
    let below = (context.arena_start()).saturating_sub(1 << 30);
    let first = |elf: &Elf| if prepared.has_loader_first { above(vdso, elf) } else { 0 };
    let (program, interpreter) = match elf.interpreter()? {
        Some((loader_file, loader)) => {
            (map(&elf, file, below)?, Some(map(&loader, &loader_file, first(&loader))?))
        }
        None => (map(&elf, file, first(&elf))?, None),
    };
    context.note_program(&mut process, program.entry);
    process.hosted.limits = hand_over.limits;
    room::check_start(&hand_over.limits)?;
    // SAFETY: the stack only gains a right.
    unsafe {
        if elf.wants_executable_stack() {
            let all = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC | libc::PROT_GROWSDOWN;
            let top = stack.top() - PAGE;
            syscall!(SYS_mprotect, top, PAGE, all).map_err(|_| Loss::NoExecutableMemory)?;
            mappings::note_stack(&mut process, top..top + PAGE, all);
        }
    }
    if hand_over.has_no_path == 0 || !name_after_file(file) {
        set_name(stack.name().to_bytes());
    }
    own_table(&mut context);
    sandbox::start_program(&mut context, &mut process, hand_over.filters as _);
    DUMPING.into_iter().for_each(|signal| _ = process.handlers.wrap_installed(signal));
    let (header_count, hand_over) = (elf.header.e_phnum.into(), *hand_over);
    let fixed_address = elf.header.e_type == libc::ET_EXEC;
    Ok((context, Loaded { stack, hand_over, program, header_count, fixed_address, interpreter }))
}

/// Names the process after the last part of `path`.
fn set_name(path: &[u8]) {
    let mut name = Text::<16>::new();
    name.push(path.rsplit(|&byte| byte == b'/').next().unwrap_or_default());
    // SAFETY: the name is a C string.
    let _ = unsafe { syscall!(SYS_prctl, libc::PR_SET_NAME, name.c_str().as_ptr()) };
}

/// Since Linux 6.14, a process that is started by a descriptor is named after the file and not the
/// number. The bootstrap was started so too. Says whether it has given the name.
#[cold]
fn name_after_file(file: &File) -> bool {
    let mut now = [0_u8; 16];
    // SAFETY: the kernel writes 16 bytes.
    let _ = unsafe { syscall!(SYS_prctl, libc::PR_GET_NAME, now.as_mut_ptr()) };
    let path = own_file::path_of(file);
    if !now[0].is_ascii_digit() {
        set_name(path.bytes().strip_suffix(own_file::DELETED).unwrap_or(path.bytes()));
    }
    !now[0].is_ascii_digit()
}

/// A place for `elf` just above the vDSO, in the gap that is kept below the stack. 0, for anywhere,
/// if it would take much of that.
fn above(vdso: u64, elf: &Elf) -> u64 {
    const VDSO_ROOM: u64 = 64 << 10;
    let fits = elf.span().is_some_and(|span| span.end - span.start < 16 << 20);
    if vdso != 0 && fits { vdso + VDSO_ROOM } else { 0 }
}

/// So far only the vDSO is mapped for the program.
fn start_address_space(process: &mut Process, base: u64) {
    let space = &mut process.regions.space;
    (space.is_complete, space.reliance) = (true, Reliance::Everything);
    // SAFETY: the kernel maps the vDSO whole, headers included.
    unsafe {
        if let Some(header) = (base as *const libc::Elf64_Ehdr).as_ref() {
            let first = &*((base + header.e_phoff) as *const libc::Elf64_Phdr);
            let area = Area::new(libc::PROT_READ | libc::PROT_EXEC, Backing::File(UNCHANGING));
            space.set(&pages(base, first.p_memsz), area);
        }
    }
}

/// On the engine's stack.
extern "C" fn enter(context: &mut Context, loaded: &Loaded) {
    let Loaded { stack, hand_over, program, interpreter, .. } = loaded;
    let host = context.host();
    let bootstrap = maker::bootstrap_pages();
    // SAFETY: the bootstrap has done its work.
    drop(unsafe { Mapping::from_raw(bootstrap.start, bootstrap.end - bootstrap.start) });
    let stack =
        stack.lay_out(Description::is_possible(), host.ledger.repeatable, |key| match key {
            AT_PHDR => Some(program.headers),
            AT_PHNUM => Some(loaded.header_count),
            AT_ENTRY => Some(program.entry),
            AT_BASE => Some(interpreter.as_ref().map_or(0, |image| image.bias)),
            _ => None,
        });
    let mut process = context.lock();
    let description = Description::new(program, loaded.fixed_address, &stack);
    let (file, ledger) = (File(hand_over.program), File(hand_over.ledger));
    if !description.give_with_file(&file) {
        let own = &mut process.hosted.own_file;
        description.give(own.hold(host.ledger, &ledger, &file, hand_over.identity));
    }
    drop(file);
    hand_over.raised.lower();
    if sandbox::needs_ledger_kept(seccomp::allows) {
        sandbox::keep_ledger(&mut process, &ledger);
    }
    drop(ledger);
    crash_stack::install();
    context.state.start_program(stack.pointer);
    context.go(&mut process, interpreter.as_ref().unwrap_or(program).entry);
    host.ledger.starts.end(hand_over.identity[1]);
    (context.state.mask, context.state.masking) = (hand_over.mask, 1);
}
