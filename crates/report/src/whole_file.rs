//! Writes a file whole or not at all.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("result.csv");
//! hwtally_report::whole_file::check(&path)?; // before the long work
//! hwtally_report::whole_file::write(&path, b"name,value\n")?;
//! assert_eq!(std::fs::read(&path)?, b"name,value\n");
//! # Ok::<(), std::io::Error>(())
//! ```

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

pub use crate::os::check_file_size;

/// As many symbolic links as Linux follows.
const MOST_LINKS: usize = 40;

/// `path`, and then what each symbolic link points to. The last need not exist.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MOST_LINKS)
}

fn target(path: &Path) -> PathBuf {
    links(path).last().unwrap_or_default()
}

/// Whether `path` is a device, a pipe or an open descriptor, which must not be replaced.
pub fn is_stream(path: &Path) -> bool {
    let is_descriptor = |path: PathBuf| path.starts_with("/dev/fd") || path.starts_with("/proc");
    links(path).any(is_descriptor) || fs::metadata(path).is_ok_and(|found| !found.is_file())
}

/// Opens what [`is_stream`] for writing.
pub fn open_stream(path: &Path) -> io::Result<File> {
    // Opened anew, a descriptor's file would have a second offset, and whatever is next written to
    // the descriptor would land on our text.
    #[cfg(unix)]
    for link in links(path) {
        let name = link.strip_prefix("/dev/fd").or_else(|_| link.strip_prefix("/proc/self/fd"));
        if let Some(descriptor) = name.ok().and_then(|name| name.to_str()?.parse().ok()) {
            return crate::os::duplicate(descriptor);
        }
    }
    File::options().append(true).open(path)
}

/// Finds out whether the file at `path` may be written, and changes nothing.
pub fn check(path: &Path) -> io::Result<()> {
    match File::options().append(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && !names_a_folder(path) => {
            draft_beside(&target(path)).map(drop)
        }
        opened => opened.map(drop),
    }
}

fn names_a_folder(path: &Path) -> bool {
    path.file_name().is_none() || path.to_string_lossy().ends_with(std::path::is_separator)
}

/// Puts `content` at `path`. If that fails, what was there stays.
pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    if is_stream(path) {
        return open_stream(path)?.write_all(content);
    }
    check_file_size(content.len() as u64)?;
    let path = &target(path);
    let old = match File::options().write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return replace(path, content, None),
        old => old?.metadata()?,
    };
    // These say that the file must stay the one it is: its folder is closed to us, it has another
    // owner or another name, or it is mounted there.
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    replace(path, content, Some(&old)).or_else(|error| match error.kind() {
        PermissionDenied | InvalidInput | ReadOnlyFilesystem | ResourceBusy => {
            overwrite(path, content)
        }
        _ => Err(error),
    })
}

fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    // Unlike tempfile's own way of opening, this gives the permissions of any new file.
    tempfile::Builder::new()
        .prefix(".hwtally-")
        .make_in(path.parent().unwrap_or(path), |draft| File::create_new(draft))
}

/// Writes a draft, which then takes the name.
fn replace(path: &Path, content: &[u8], old: Option<&fs::Metadata>) -> io::Result<()> {
    let mut draft = draft_beside(path)?;
    let file = draft.as_file_mut();
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            if old.nlink() > 1 {
                return Err(ErrorKind::ResourceBusy.into());
            }
            fchown(&file, Some(old.uid()), Some(old.gid()))?;
        }
        file.set_permissions(old.permissions())?;
    }
    file.write_all(content)?;
    // Some file systems tell of a full disk only now.
    file.sync_data()?;
    Ok(draft.persist(path).map(drop)?)
}

/// Like [`write()`] for a file that exists, and stays the same for those who have it open.
pub fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    check_file_size(content.len() as u64)?;
    let mut file = File::options().write(true).open(path)?;
    let (length, mut old) = (file.metadata()?.len(), Vec::new());
    // A file may be writable and not readable.
    let _ = File::open(path).and_then(|file| file.take(content.len() as u64).read_to_end(&mut old));
    let mut put = |at: usize, bytes: &[u8]| {
        file.seek(SeekFrom::Start(at as u64))?;
        file.write_all(bytes).and_then(|()| file.sync_data())
    };
    // What needs new room goes first, so that a full disk shows before an old byte is touched.
    let (head, tail) = content.split_at(length.min(content.len() as u64) as usize);
    let written =
        put(head.len(), tail).and_then(|()| put(0, head).inspect_err(|_| _ = put(0, &old)));
    let cut = file.set_len(if written.is_ok() { content.len() as u64 } else { length });
    written.and(cut)
}

/// Adds `content` to the end of the file at `path`. If that fails, the file is as it was.
pub fn append(path: &Path, content: &[u8]) -> io::Result<()> {
    let is_new = !path.exists();
    let mut file = File::options().create(true).append(true).open(path)?;
    let length = file.metadata()?.len();
    check_file_size(length + content.len() as u64)
        .and_then(|()| file.write_all(content))
        .inspect_err(|_| {
            // Others may be adding to it too, so only our own bytes are taken back.
            let ours = |end: &u64| (length..length + content.len() as u64).contains(end);
            if file.stream_position().is_ok_and(|end| end > length && ours(&end)) {
                let _ = file.set_len(length);
            }
            if is_new && file.metadata().is_ok_and(|now| now.len() == 0) {
                let _ = fs::remove_file(target(path));
            }
        })
}
