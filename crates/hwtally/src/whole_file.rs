//! Writes a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

/// Whether `path` is a device, a pipe or an open descriptor, which must not be replaced.
pub fn is_stream(path: &Path) -> bool {
    let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    descriptors.iter().any(|name| path.starts_with(name))
        || fs::metadata(path).is_ok_and(|found| !found.is_file())
}

/// Puts `content` at `path`. If that fails, what was there stays.
pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    if is_stream(path) {
        return File::options().append(true).open(path)?.write_all(content);
    }
    // A link stays a link.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    let thread = crate::sys::process::this_thread().0;
    let draft = path.with_file_name(format!(".hwtally-{thread}-{now:x}.part"));
    let mut file = File::create_new(&draft)?;
    let written = file.write_all(content).and_then(|()| {
        // Some file systems tell of a full disk only now.
        file.sync_data()?;
        if let Ok(old) = fs::metadata(&path) {
            file.set_permissions(old.permissions())?;
        }
        drop(file);
        fs::rename(&draft, &path)
    });
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}
