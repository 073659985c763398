//! `exec`: starts the engine's [image](super::image) in place of the program.
//!
//! The arguments and the environment are the program's own, so `ps` shows them from the start. What
//! the engine cannot run, the kernel gets as it was asked: it either fails with the right error, or
//! runs natively and the counts are lost.

use std::convert::Infallible;
use std::ffi::CStr;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, O_RDONLY};

use super::hand_over::HandOver;
use super::hooks::{Command, Context, Guard};
use super::launcher::Launcher;
use super::limits::{Kept, Raised};
use super::sandbox::Filtered;
use super::{own_file, room, script};
use crate::counts::ledger::{self, Ledger};
use crate::fixed::{List, Text};
use crate::loss::Loss;
use crate::os::elf::Elf;
use crate::os::executable::{self, AT_EXECVE_CHECK, Failure};
use crate::os::memory::Mapping;
use crate::os::signal;
use crate::os::sys::{self, Errno, File, syscall};
use crate::runtime::syscall::{Call, Outcome};

const POINTER: usize = size_of::<u64>();

pub struct Request<'a> {
    pub directory: i32,
    pub path: &'a CStr,
    /// Where the file is, if `path` leads to the image in its place.
    pub instead: Option<&'a CStr>,
    pub arguments: u64,
    pub environment: u64,
    pub flags: i32,
}

/// One call of `exec`. Signals are blocked during it.
pub struct Exec<'a> {
    pub ledger: &'a Ledger,
    pub launcher: &'a Launcher,
    pub request: Request<'a>,
    /// The guest's signal mask.
    pub mask: u64,
    pub limits: &'a mut Kept,
    pub filters: Filtered,
    /// Holds what is mapped at the moment of the `exec`.
    pub scratch: &'a mut Option<Mapping>,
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
    if flags & !(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_EXECVE_CHECK) != 0 {
        return Outcome::Done(Err(libc::EINVAL));
    } else if flags & AT_EXECVE_CHECK != 0 {
        return Outcome::Proceed;
    }
    drop(process);
    let host = context.host();
    let request = Request { directory, path, instead: None, arguments, environment, flags };
    // Most calls of a search along `PATH` end here.
    Outcome::Done(Err(match sys::status(directory, path, flags) {
        Err(errno) => errno,
        Ok(found) if [found.st_dev, found.st_ino] == host.launcher.bootstrap.identity => {
            exec_own_file(context, request)
        }
        Ok(_) => exec_for(context, request),
    }))
}

#[cold]
fn exec_own_file(context: &mut Context, request: Request) -> Errno {
    let link = own_file::follow(context, request.directory, request.path);
    match link.as_ref().and_then(own_file::Link::path) {
        Some(instead) => exec_for(context, Request { instead: Some(instead), ..request }),
        None => libc::ENOENT,
    }
}

fn exec_for(context: &mut Context, request: Request) -> Errno {
    context.block_signals();
    let filters = Filtered::of(context, &context.lock());
    context.table.set_computing(false);
    let Command { ledger, launcher } = context.host();
    let limits = &mut { *Kept::of(context, &mut context.lock()) };
    let (mask, scratch) = (context.state.mask, &mut context.hosted.exec_scratch);
    let errno = Exec { ledger, launcher, request, mask, filters, limits, scratch }.run();
    limits.adopt();
    *Kept::of(context, &mut context.lock()) = *limits;
    context.table.set_computing(true);
    errno
}

impl Exec<'_> {
    /// Returns only on failure.
    pub fn run(mut self) -> Errno {
        let mut raised = Raised::default();
        self.limits.adopt();
        let failure = loop {
            let Err(failure) = self.hand_over(&mut raised);
            *self.scratch = None;
            if failure != Loss::NoDescriptor.into() || !raised.for_descriptors() {
                break failure;
            }
        };
        raised.lower();
        let loss = match failure {
            Failure::Refused(errno) => return errno,
            Failure::Lost(loss) => loss,
        };
        let Request { arguments, environment, flags, .. } = self.request;
        let (directory, path) = self.request.place();
        self.ledger.lose(loss);
        self.limits.give_back([0; 2]);
        signal::swap_mask(self.mask);
        // SAFETY: it is the guest's own call.
        let result = unsafe {
            syscall!(SYS_execveat, directory, path.as_ptr(), arguments, environment, flags)
        };
        signal::swap_mask(u64::MAX);
        self.ledger.regain(loss);
        result.err().unwrap_or(libc::ENOEXEC)
    }

    fn hand_over(&mut self, raised: &mut Raised) -> Result<Infallible, Failure> {
        let request = &self.request;
        let (directory, path) = request.place();
        let mut program = executable::open(directory, path, request.flags)?;
        let mut lines = [[0; script::LINE]; script::DEPTH];
        // What scripts put before their name, last first.
        let mut inserted = List::<u64, { 2 * script::DEPTH }>::new();
        for line in &mut lines {
            let Some((interpreter, argument)) = script::read(&program.file, line) else { break };
            argument.inspect(|argument| inserted.push(argument.as_ptr() as u64));
            inserted.push(interpreter.as_ptr() as u64);
            program = executable::open(AT_FDCWD, interpreter, 0)?;
        }
        if !inserted.is_empty() && request.closes_directory() {
            // The interpreter could not open the script.
            return Err(Failure::Refused(libc::ENOENT));
        }
        Elf::read(&program.file).ok_or(Loss::ForeignProgram)?.interpreter()?;
        program.check_privileges()?;

        let launcher = self.launcher;
        if room::ceiling(self.limits) < launcher.image_bytes {
            return Err(Loss::NoMemory.into());
        }
        let ledger = self.filters.open_ledger(launcher)?;
        let code = launcher.open(launcher.code, O_RDONLY)?;
        let data = launcher.open(launcher.data, O_RDONLY)?;
        let bootstrap = launcher.open(launcher.bootstrap, libc::O_PATH | libc::O_CLOEXEC)?;
        let lists = Lists::new(request, &inserted, self.scratch)?;
        let mut hand_over = HandOver {
            code: code.0,
            data: data.0,
            ledger: ledger.0,
            program: program.file.0,
            identity: program.identity(),
            mask: self.mask,
            inserted: inserted.len() as u16,
            keeper: ledger::keeper(),
            has_no_path: request.path.is_empty().into(),
            filters: self.filters.chain.into(),
            raised: *raised,
            limits: *self.limits,
        };
        let [_, inode] = hand_over.identity;
        self.ledger.starts.begin(inode);
        let mut errno = lists.exec(&bootstrap, &hand_over);
        if errno == libc::E2BIG && raised.for_arguments(added_bytes(&bootstrap, inserted.len())) {
            hand_over.raised = *raised;
            errno = lists.exec(&bootstrap, &hand_over);
        }
        self.ledger.starts.end(inode);
        Err(Failure::Lost(match errno {
            libc::E2BIG => Loss::LongArguments,
            libc::ENOMEM => Loss::NoMemory,
            libc::EMFILE | libc::ENFILE => Loss::NoDescriptor,
            _ => Loss::NoMemoryFile,
        }))
    }
}

/// How much more the kernel counts against its limit on arguments than it would natively. It counts
/// the pointers before it reads any `#!` line.
fn added_bytes(bootstrap: &File, inserted: usize) -> u64 {
    let name = Text::<32>::format(format_args!("/dev/fd/{}", bootstrap.0));
    (HandOver::LETTERS + name.bytes().len() + 1 + POINTER * (1 + inserted)) as u64
}

/// The arrays for the `exec` of the bootstrap.
struct Lists {
    arguments: u64,
    environment: u64,
    hand_over: *mut u8,
}

impl Lists {
    /// Makes them in `scratch`.
    fn new(
        request: &Request,
        inserted: &[u64],
        scratch: &mut Option<Mapping>,
    ) -> Result<Self, Failure> {
        let list = |address| match address {
            0 => Ok(&[][..]),
            // SAFETY: the guest is waiting in the call.
            _ => unsafe { sys::until_zero::<POINTER>(address) }.map_err(Failure::Refused),
        };
        let (environment, null) = (list(request.environment)?, [0; POINTER]);
        // Only a script changes the arguments.
        let arguments = if inserted.is_empty() { &[] } else { list(request.arguments)? };
        let (folder, path) = (request.folder(), request.path.to_bytes());
        let variable = HandOver::LETTERS + folder.bytes().len() + path.len() + 1;
        let pointers = inserted.len() + arguments.len() + environment.len() + 4;
        let bytes = variable.next_multiple_of(POINTER) + POINTER * pointers;
        let start = scratch.insert(Mapping::data(bytes as u64)?).start();
        let name = start + HandOver::LETTERS as u64;
        let mut next = name;
        let mut append = |bytes: &[u8]| {
            // SAFETY: the mapping has room for all that follows.
            unsafe { (next as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
            next += bytes.len() as u64;
            next
        };
        append(folder.bytes());
        append(path);
        let mut lists =
            Self { arguments: request.arguments, environment: 0, hand_over: start as _ };
        lists.environment = append(&null[..variable.next_multiple_of(POINTER) + 1 - variable]);
        append(environment.as_flattened());
        let end = append([start.to_ne_bytes(), null].as_flattened());
        if !inserted.is_empty() {
            inserted.iter().rev().chain([&name]).for_each(|word| _ = append(&word.to_ne_bytes()));
            append(arguments.get(1..).unwrap_or_default().as_flattened());
            lists.arguments = end;
        }
        Ok(lists)
    }

    fn exec(&self, bootstrap: &File, hand_over: &HandOver) -> Errno {
        let Self { arguments, environment, .. } = *self;
        // SAFETY: the variable has room for the letters, and the kernel checks the arrays.
        let result = unsafe {
            hand_over.spell(std::slice::from_raw_parts_mut(self.hand_over, HandOver::LETTERS));
            syscall!(SYS_execveat, bootstrap.0, c"".as_ptr(), arguments, environment, AT_EMPTY_PATH)
        };
        result.err().unwrap_or(libc::ENOEXEC)
    }
}

impl Request<'_> {
    fn place(&self) -> (i32, &CStr) {
        self.instead.map_or((self.directory, self.path), |path| (AT_FDCWD, path))
    }

    fn is_relative_to_descriptor(&self) -> bool {
        self.directory != AT_FDCWD && !self.path.to_bytes().starts_with(b"/")
    }

    fn closes_directory(&self) -> bool {
        // SAFETY: only asks.
        self.is_relative_to_descriptor()
            && unsafe { syscall!(SYS_fcntl, self.directory, libc::F_GETFD) } != Ok(0)
    }

    /// What the kernel puts before the path, to name the file.
    fn folder(&self) -> Text<32> {
        let separator = if self.path.is_empty() { "" } else { "/" };
        match self.is_relative_to_descriptor() {
            true => Text::format(format_args!("/dev/fd/{}{separator}", self.directory)),
            false => Text::new(),
        }
    }
}
