//! The exec of a command: natively or in the engine, and as it is or under `--repeatable`.

use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use hwtally::command::{Session, fix_layout};

use super::Conditions;

const SHELL: &CStr = c"/bin/sh";

unsafe extern "C" {
    static environ: *const *const c_char;
}

/// An array of C strings that ends with a null.
struct Strings {
    _owned: Vec<CString>,
    addresses: Vec<usize>,
}

impl Strings {
    fn new<S: AsRef<OsStr>>(strings: impl IntoIterator<Item = S>) -> io::Result<Self> {
        let owned = strings.into_iter().map(|string| CString::new(string.as_ref().as_bytes()));
        let owned = owned.collect::<Result<Vec<_>, _>>()?;
        let addresses = owned.iter().map(|string| string.as_ptr() as usize).chain([0]).collect();
        Ok(Self { _owned: owned, addresses })
    }
}

/// Where a program may be, by the `PATH` that it is to have.
pub fn candidates(program: &OsStr, conditions: &Conditions) -> Vec<PathBuf> {
    let given = conditions.environment().and_then(|mut all| all.remove(OsStr::new("PATH")));
    let path = given.or_else(|| std::env::var_os("PATH")).unwrap_or("/bin:/usr/bin".into());
    match program.is_empty() || program.as_bytes().contains(&b'/') {
        true => vec![program.into()],
        false => std::env::split_paths(&path).map(|folder| folder.join(program)).collect(),
    }
}

/// Whether there is a file for `program`.
pub fn exists(program: &OsStr, conditions: &Conditions) -> bool {
    candidates(program, conditions).iter().any(|path| path.is_file())
}

/// All that the exec needs, made before the fork, since the child may not allocate.
pub struct Exec {
    candidates: Vec<CString>,
    /// The command, after a spare place for a shell.
    arguments: Strings,
    environment: Option<Strings>,
    conditions: Conditions,
    session: Option<Arc<Session>>,
}

impl Exec {
    pub fn new(
        command: &[OsString],
        conditions: &Conditions,
        session: Option<Arc<Session>>,
    ) -> io::Result<Self> {
        let candidates = candidates(&command[0], conditions);
        let candidates = candidates.iter().map(|path| CString::new(path.as_os_str().as_bytes()));
        let shell = OsStr::from_bytes(SHELL.to_bytes());
        let assignment = |(name, value)| [name, value].join(OsStr::new("="));
        let environment = conditions.environment().map(|all| all.into_iter().map(assignment));
        Ok(Self {
            candidates: candidates.collect::<Result<_, _>>()?,
            arguments: Strings::new([shell].into_iter().chain(command.iter().map(AsRef::as_ref)))?,
            environment: environment.map(Strings::new).transpose()?,
            conditions: conditions.clone(),
            session,
        })
    }

    /// Does what `execvp` does.
    pub fn run(&mut self) -> io::Error {
        let Conditions { repeatable, accepts_any_layout, .. } = self.conditions;
        if repeatable && !fix_layout() && !accepts_any_layout && cfg!(target_os = "linux") {
            return io::Error::from_raw_os_error(LAYOUT_NOT_FIXED);
        }
        let mut failure = libc::ENOENT;
        for candidate in &self.candidates {
            match self.exec(candidate, 1).raw_os_error().unwrap_or(libc::EINVAL) {
                libc::ENOENT => {}
                libc::ENOTDIR if self.candidates.len() > 1 => {}
                libc::EACCES => failure = libc::EACCES,
                libc::ENOEXEC => {
                    self.arguments.addresses[1] = candidate.as_ptr() as usize;
                    return self.exec(SHELL, 0);
                }
                errno => return io::Error::from_raw_os_error(errno),
            }
        }
        io::Error::from_raw_os_error(failure)
    }

    fn exec(&self, path: &CStr, first_argument: usize) -> io::Error {
        let arguments = self.arguments.addresses[first_argument..].as_ptr().cast();
        // SAFETY: both are arrays of C strings that end with a null.
        unsafe {
            let fixed = self.environment.as_ref().map(|fixed| fixed.addresses.as_ptr().cast());
            let environment = fixed.unwrap_or(environ);
            if let Some(session) = &self.session {
                return session.exec(path, arguments, environment);
            }
            #[cfg(target_os = "linux")]
            super::memory::try_exec(path.as_ptr(), arguments, environment);
            libc::execve(path.as_ptr(), arguments, environment);
        }
        io::Error::last_os_error()
    }
}

/// What [`Exec::run`] fails with if a sandbox forbids `--repeatable`. No exec does.
pub const LAYOUT_NOT_FIXED: i32 = libc::ENOPROTOOPT;
