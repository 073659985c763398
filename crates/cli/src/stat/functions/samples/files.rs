//! Opens the very file that a process has mapped, which may be in a container, or deleted by now.

use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use hwtally::sampling::Mapping;
use hwtally_engine::Object;

use super::super::places::version;
use crate::stat::switches::monotonic_now;

pub const VDSO: &str = "[vdso]";

/// A file is held open from when it is mapped, and is read only if a sample falls in it.
pub struct MappedFile {
    pub object: Object,
    pub file: RefCell<Option<io::Result<File>>>,
    /// Its number among the objects that were sampled, once it is known to be one.
    pub number: Cell<Option<usize>>,
}

impl MappedFile {
    /// That of a `mapping`, which process `pid` made at `time`.
    pub fn open(pid: u32, mapping: &Mapping, time: u64) -> Self {
        Self::new(&mapping.path, find(pid, mapping, time))
    }

    /// A copy of our own vDSO, which is that of every program with our width of addresses.
    pub fn vdso() -> Self {
        let copy = || {
            let own =
                mappings(std::process::id()).into_iter().find(|own| own.path == Path::new(VDSO));
            let Range { start, end } = own.ok_or(ErrorKind::NotFound)?.addresses;
            // SAFETY: the name is a C string, the descriptor is ours, and the vDSO stays mapped and readable.
            let (mut file, bytes) = unsafe {
                let file = match libc::memfd_create(c"vdso".as_ptr(), libc::MFD_CLOEXEC) {
                    -1 => return Err(io::Error::last_os_error()),
                    descriptor => File::from_raw_fd(descriptor),
                };
                (file, std::slice::from_raw_parts(start as *const u8, (end - start) as usize))
            };
            file.write_all(bytes).map(|()| file)
        };
        Self::new(VDSO.as_ref(), copy())
    }

    /// Code that has only a name in brackets.
    pub fn none(name: &Path) -> Self {
        Self::new(name, Err(ErrorKind::NotFound.into()))
    }

    fn new(path: &Path, file: io::Result<File>) -> Self {
        let metadata = file.as_ref().ok().and_then(|file| file.metadata().ok());
        let version = metadata.as_ref().map(version).unwrap_or_default();
        let object = Object { path: path.into(), version, lineage: Vec::new() };
        Self { object, file: Some(file).into(), number: Cell::new(None) }
    }
}

/// When a file's time was by the monotonic clock, unless that is still to come.
pub fn monotonic_time(seconds: i64, nanoseconds: i64) -> Option<u64> {
    // In this order, a delay between the two readings makes the file seem older, not newer.
    let monotonic = monotonic_now();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_nanos() as i128;
    let age = now - i128::from(seconds) * 1_000_000_000 - i128::from(nanoseconds);
    (age >= 0).then(|| monotonic.saturating_sub(age.try_into().unwrap_or(u64::MAX)))
}

fn find(pid: u32, Mapping { addresses, inode, path, .. }: &Mapping, time: u64) -> io::Result<File> {
    let is_earlier = |seconds, nanoseconds| monotonic_time(seconds, nanoseconds) <= Some(time);
    // A new file may get the number of a deleted one.
    let is_it =
        |file: &Metadata| file.ino() == *inode && is_earlier(file.mtime(), file.mtime_nsec());
    let open = |path: &Path, is_it: &dyn Fn(&Metadata) -> bool| {
        let is_plain = fs::metadata(path)?.is_file();
        let file = is_plain.then(|| File::open(path)).transpose()?;
        file.filter(|file| file.metadata().is_ok_and(|own| is_it(&own)))
            .ok_or(ErrorKind::NotFound.into())
    };
    let process = PathBuf::from(format!("/proc/{pid}"));
    let as_it_sees = process.join("root").join(path.strip_prefix("/").unwrap_or(path));
    let by_address = process.join(format!("map_files/{:x}-{:x}", addresses.start, addresses.end));
    open(path, &is_it).or_else(|error: io::Error| {
        let others = [&as_it_sees, &process.join("exe"), &by_address];
        let found = others.iter().find_map(|path| open(path, &is_it).ok());
        // An overlay may give a file another number than its mapping has.
        let is_unchanged = |file: &Metadata| is_earlier(file.ctime(), file.ctime_nsec());
        found.or_else(|| open(&as_it_sees, &is_unchanged).ok()).ok_or(error)
    })
}

/// The code that a running process has mapped.
pub fn mappings(pid: u32) -> Vec<Mapping> {
    let parse = |line: &[u8]| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let ((start, end), access, offset, _device, inode) =
            (next()?.split_once('-')?, next()?, next()?, next()?, next()?);
        let path = OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into();
        let [start, end, offset] =
            [start, end, offset].map(|hex| u64::from_str_radix(hex, 16).ok());
        let mapping =
            Mapping { addresses: start?..end?, offset: offset?, inode: inode.parse().ok()?, path };
        access.contains('x').then_some(mapping)
    };
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(parse).collect()
}
