//! `exec`: starts the engine's executable in place of the program.
//!
//! The arguments are the program's own, so `ps` shows them from the start. The environment is
//! *hidden*, so that `LD_PRELOAD` and the like do not act on the engine, and has one more variable
//! in front, the hand-over. What the engine cannot run, the kernel gets as it was asked: it either
//! fails with the right error, or runs natively and the counts are lost.

use std::ffi::CStr;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};

use super::hooks::{Context, Guard};
use super::own_file;
use crate::counts::ledger::Ledger;
use crate::fixed::{List, Text};
use crate::loss::Loss;
use crate::os::elf::{Elf, open_executable};
use crate::os::memory::Mapping;
use crate::os::signal;
use crate::os::sys::{self, Errno, File, PATH_MAX, syscall};
use crate::runtime::syscall::{Call, Outcome};

/// Followed by the ledger's descriptor, the program's and the signal mask, each as 16 hexadecimal
/// digits, and the name by which the program was started.
pub const HAND_OVER: &[u8] = b"HWTALLY_ENGINE_HAND_OVER=";
/// The kernel reads this much of a `#!` line, and follows this many.
const SCRIPT_LINE: usize = 256;
const SCRIPT_DEPTH: usize = 4;
/// Makes `execveat` only check, since Linux 6.14.
const AT_EXECVE_CHECK: i32 = 0x10000;

pub struct Request<'a> {
    pub directory: i32,
    pub path: &'a CStr,
    pub arguments: u64,
    pub environment: u64,
    pub flags: i32,
}

/// Hides a variable, or unhides it, by the top bit of its name's first byte.
pub fn toggle_hidden(variable: &mut [u8]) {
    if let Some(first) = variable.first_mut().filter(|first| **first & 0x7f != 0) {
        *first ^= 0x80;
    }
}

pub fn intercept(context: &mut Context, process: Guard, call: &Call) -> Outcome {
    let [first, second, third, fourth, fifth, _] = call.arguments;
    let (directory, path, arguments, environment, flags) = match call.number {
        libc::SYS_execve => (AT_FDCWD, first, second, third, 0),
        _ => (first as i32, second, third, fourth, fifth as i32),
    };
    // SAFETY: the guest is waiting in the call.
    let Ok(path) = (unsafe { sys::string(path) }) else {
        return Outcome::Proceed;
    };
    if flags & AT_EXECVE_CHECK != 0 {
        return Outcome::Proceed;
    }
    context.block_signals();
    let own = process.hosted.executable;
    drop(process);
    let path = if own_file::is_link(directory, path) { own.c_str() } else { path };
    let request = Request { directory, path, arguments, environment, flags };
    context.table.set_computing(false);
    let errno =
        exec(context.host().ledger, &request, context.state.mask, &mut context.hosted.exec_scratch);
    context.table.set_computing(true);
    Outcome::Done(Err(errno))
}

/// Returns only on failure. Signals are blocked, and `mask` is the guest's. `scratch` holds what
/// is mapped at the moment of the `exec`.
pub fn exec(ledger: &Ledger, request: &Request, mask: u64, scratch: &mut Option<Mapping>) -> Errno {
    let Request { directory, path, arguments, environment, flags } = *request;
    // SAFETY: it is the guest's own call.
    let natively = |flags: i32| unsafe {
        syscall!(SYS_execveat, directory, path.as_ptr(), arguments, environment, flags).err()
    };
    // The kernel knows best whether it would run the file, where it can say so without doing it.
    let found = sys::status(directory, path, flags & (AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
    match (found, natively(flags | AT_EXECVE_CHECK)) {
        (Err(errno), _) => return errno,
        (_, Some(errno @ (libc::EACCES | libc::ETXTBSY))) => return errno,
        _ => {}
    }
    let Err(loss) = hand_over(ledger, request, mask, scratch);
    ledger.lose(loss);
    signal::swap_mask(mask);
    let errno = natively(flags);
    signal::swap_mask(u64::MAX);
    ledger.regain(loss);
    errno.unwrap_or(libc::ENOEXEC)
}

fn hand_over(
    ledger: &Ledger,
    request: &Request,
    mask: u64,
    scratch: &mut Option<Mapping>,
) -> Result<std::convert::Infallible, Loss> {
    // SAFETY: these only ask.
    let same_ids = unsafe {
        syscall!(SYS_getuid) == syscall!(SYS_geteuid)
            && syscall!(SYS_getgid) == syscall!(SYS_getegid)
    };
    if !same_ids || request.flags & !(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0 {
        return Err(Loss::Privileged);
    }
    let name = request.name();
    let mut lines = [[0; SCRIPT_LINE + 1]; SCRIPT_DEPTH + 1];
    // What scripts put in place of the first argument, last first.
    let mut front = List::<u64, { 2 * SCRIPT_DEPTH + 3 }>::new();
    let mut file = open_executable(request.directory, request.path, request.flags)?;
    for line in &mut lines {
        let Some((interpreter, argument)) = read_script(&file, line) else { break };
        if front.is_empty() {
            // An interpreter could not open a script behind a descriptor that closes.
            sys::status(AT_FDCWD, name.c_str(), 0).map_err(|_| Loss::ForeignProgram)?;
            request.keeps_directory().then_some(()).ok_or(Loss::ForeignProgram)?;
            front.push(name.c_str().as_ptr() as u64);
        }
        argument.inspect(|argument| front.push(argument.as_ptr() as u64));
        front.push(interpreter.as_ptr() as u64);
        file = open_executable(AT_FDCWD, interpreter, 0)?;
    }
    let elf = Elf::read(&file).ok_or(Loss::ForeignProgram)?;
    elf.interpreter(&file).ok_or(Loss::ForeignProgram)?;
    if is_privileged(&file) {
        return Err(Loss::Privileged);
    }
    let shared = ledger.reopen().ok_or(Loss::Unreachable)?;
    let mut variable = Text::<{ PATH_MAX + 128 }>::new();
    variable.push(HAND_OVER);
    variable.push(
        Text::<64>::format(format_args!("{:016x}{:016x}{mask:016x}", shared.0, file.0)).bytes(),
    );
    variable.push(name.bytes());
    start_engine(request, &front, variable.c_str(), scratch).ok_or(Loss::Unreachable)
}

/// Returns only on failure.
fn start_engine<T>(
    request: &Request,
    front: &[u64],
    variable: &CStr,
    scratch: &mut Option<Mapping>,
) -> Option<T> {
    let list = |address| match address {
        0 => Some(&[][..]),
        // SAFETY: the guest is waiting in the call.
        _ => unsafe { sys::until_zero::<u64>(address) }.ok(),
    };
    // SAFETY: as above.
    let text = |address: &u64| unsafe { sys::string(*address) }.ok().map(CStr::to_bytes_with_nul);
    let (arguments, environment) = (list(request.arguments)?, list(request.environment)?);
    let arguments = arguments.get(usize::from(!front.is_empty())..).unwrap_or_default();
    let words = front.len() + arguments.len() + environment.len() + 3;
    let bytes =
        environment.iter().try_fold(0, |sum, variable| Some(sum + text(variable)?.len()))?;
    let memory = Mapping::data((8 * words + bytes) as u64).ok()?;
    // SAFETY: the mapping has room for both.
    let (pointers, mut strings) = unsafe {
        let pointers = std::slice::from_raw_parts_mut(memory.start() as *mut u64, words);
        let strings =
            std::slice::from_raw_parts_mut(pointers.as_mut_ptr().add(words).cast::<u8>(), bytes);
        (pointers, strings)
    };
    let (new_arguments, new_environment) = pointers.split_at_mut(front.len() + arguments.len() + 1);
    for (place, argument) in new_arguments.iter_mut().zip(front.iter().rev().chain(arguments)) {
        *place = *argument;
    }
    new_environment[0] = variable.as_ptr() as u64;
    for (place, variable) in new_environment[1..].iter_mut().zip(environment) {
        let variable = text(variable)?;
        let copy = strings.split_off_mut(..variable.len())?;
        copy.copy_from_slice(variable);
        toggle_hidden(copy);
        *place = copy.as_ptr() as u64;
    }
    *scratch = Some(memory);
    let engine = c"/proc/thread-self/exe".as_ptr();
    // SAFETY: the arrays end with nulls.
    let _ =
        unsafe { syscall!(SYS_execve, engine, new_arguments.as_ptr(), new_environment.as_ptr()) };
    *scratch = None;
    None
}

impl Request<'_> {
    fn is_relative_to_descriptor(&self) -> bool {
        self.directory != AT_FDCWD && !self.path.to_bytes().starts_with(b"/")
    }

    fn keeps_directory(&self) -> bool {
        // SAFETY: only asks.
        !self.is_relative_to_descriptor()
            || unsafe { syscall!(SYS_fcntl, self.directory, libc::F_GETFD) } == Ok(0)
    }

    /// What the kernel calls the file.
    fn name(&self) -> Text<PATH_MAX> {
        let mut name = Text::new();
        if self.is_relative_to_descriptor() {
            let separator = if self.path.is_empty() { "" } else { "/" };
            name = Text::format(format_args!("/dev/fd/{}{separator}", self.directory));
        }
        name.push(self.path.to_bytes());
        name
    }
}

/// The interpreter that a script names, and its argument.
fn read_script<'a>(
    file: &File,
    line: &'a mut [u8; SCRIPT_LINE + 1],
) -> Option<(&'a CStr, Option<&'a CStr>)> {
    file.read_at(&mut line[..SCRIPT_LINE], 0).ok()?;
    let blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let line = line.starts_with(b"#!").then_some(&mut line[2..])?;
    // A line that may have been cut short is left to the kernel.
    let end = line[..SCRIPT_LINE - 2].iter().position(|byte| matches!(byte, b'\n' | 0))?;
    let end = line[..end].iter().rposition(|byte| !blank(byte))? + 1;
    let start = line.iter().position(|byte| !blank(byte))?;
    let name_end = line[start..end].iter().position(blank).map_or(end, |length| start + length);
    let argument = line[name_end..end].iter().position(|byte| !blank(byte));
    (line[name_end], line[end]) = (0, 0);
    let string = |at: usize| CStr::from_bytes_until_nul(&line[at..]).ok();
    Some((string(start)?, argument.and_then(|at| string(name_end + at))))
}

fn is_privileged(file: &File) -> bool {
    let set_group = libc::S_ISGID | libc::S_IXGRP;
    let mode = file.status().map_or(0, |status| status.st_mode);
    // SAFETY: only asks for the attribute's size.
    let capabilities =
        unsafe { syscall!(SYS_fgetxattr, file.0, c"security.capability".as_ptr(), 0, 0) };
    mode & libc::S_ISUID != 0 || mode & set_group == set_group || capabilities.is_ok()
}
