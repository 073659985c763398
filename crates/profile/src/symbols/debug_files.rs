//! Finds the files that hold what was taken out of an ELF file, where gdb finds them.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::Reader;
use object::Object;

use super::elf::ElfFile;
use super::faults::Faults;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The separate debug file: by build ID, or else by the debug link.
pub fn debug_file(program: &ElfFile, faults: &Faults) -> Option<ElfFile> {
    let elf = program.elf();
    let id = elf.build_id().ok().flatten();
    let link = faults.check(".gnu_debuglink", elf.gnu_debuglink().ok()).flatten();
    let mut paths = Vec::from_iter(id.and_then(by_build_id));
    if let (Some((name, _)), Some(folder)) = (link, program.path.parent()) {
        let mirror = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.into(), folder.join(".debug"), mirror];
        paths.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
    }
    // A debug file may have its program's own name.
    paths.retain(|path| *path != program.path);
    first_that_fits(&paths, faults, |file| {
        has_build_id(file, id) || link.is_some_and(|(_, crc)| checksum(file) == Some(crc))
    })
}

/// The file into which `dwz` has moved what `debug` has in common with others.
pub fn supplement(debug: &ElfFile, faults: &Faults) -> Option<ElfFile> {
    let (name, id) = link_to_supplement(debug)?;
    let named = debug.path.canonicalize().ok()?.with_file_name(OsStr::from_bytes(&name));
    let paths = Vec::from_iter([named.clone()].into_iter().chain(by_build_id(&id)));
    if !paths.iter().any(|path| path.exists()) {
        faults.add(format!("its debug file `{}` is missing", named.display()));
    }
    first_that_fits(&paths, faults, |file| {
        has_build_id(file, Some(&id)) || link_to_supplement(file).is_some_and(|it| it.1 == id)
    })
}

/// The name and the ID of the supplement, in GNU's form or that of DWARF 5. In the latter, the
/// supplement has such a link to itself.
fn link_to_supplement(file: &ElfFile) -> Option<(Vec<u8>, Vec<u8>)> {
    if let Ok(Some((name, id))) = file.elf().gnu_debugaltlink() {
        return Some((name.into(), id.into()));
    }
    let mut link = file.section(".debug_sup")?;
    let (_version, _is_supplement) = (link.read_u16().ok()?, link.read_u8().ok()?);
    let (name, length) = (link.read_null_terminated_slice().ok()?, link.read_uleb128().ok()?);
    Some((name.to_vec(), link.get(..length as usize)?.into()))
}

fn first_that_fits(
    paths: &[PathBuf],
    faults: &Faults,
    fits: impl Fn(&ElfFile) -> bool,
) -> Option<ElfFile> {
    let found = paths.iter().filter_map(|path| ElfFile::open(path)).find(fits);
    if found.is_none()
        && let Some(path) = paths.iter().find(|path| path.exists())
    {
        let path = path.display();
        faults.add(format!("its debug file `{path}` is unreadable or of another build"));
    }
    found
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (first, rest) = hex.split_at_checked(2)?;
    Some(format!("{DEBUG_FOLDER}/.build-id/{first}/{rest}.debug").into())
}

fn has_build_id(file: &ElfFile, id: Option<&[u8]>) -> bool {
    id.is_some() && file.elf().build_id() == Ok(id)
}

fn checksum(file: &ElfFile) -> Option<u32> {
    let (mut reader, mut crc) = (BufReader::with_capacity(1 << 18, &file.file), 0);
    reader.rewind().ok()?;
    while let bytes @ [_, ..] = reader.fill_buf().ok()? {
        let length = bytes.len();
        crc = zlib_rs::crc32::crc32(crc, bytes);
        reader.consume(length);
    }
    Some(crc)
}
