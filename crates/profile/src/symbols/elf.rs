//! ELF files of either width and byte order, and their separate debug files.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{ElfFile, FileHeader};
use object::{Endianness, Object, ReadCache};

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// 32-bit or 64-bit.
pub trait Class: FileHeader<Endian = Endianness> {}

impl<T: FileHeader<Endian = Endianness>> Class for T {}

pub type Elf<'a, C> = ElfFile<'a, C, &'a ReadCache<File>>;

/// The file that holds what was stripped from `elf`, where debuggers look for it.
pub fn debug_file<C: Class>(elf: &Elf<C>, path: &Path) -> Option<ReadCache<File>> {
    let id = elf.build_id().ok().flatten()?;
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (first, rest) = hex.split_at_checked(2)?;
    let mut paths = vec![PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{first}/{rest}.debug"))];
    if let (Ok(Some((name, _))), Some(folder)) = (elf.gnu_debuglink(), path.parent()) {
        let mirror = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.into(), folder.join(".debug"), mirror];
        paths.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
    }
    let files = paths.iter().filter(|path| path.is_file()).filter_map(|path| File::open(path).ok());
    files
        .map(ReadCache::new)
        .find(|file| Elf::<C>::parse(file).is_ok_and(|debug| debug.build_id() == Ok(Some(id))))
}
