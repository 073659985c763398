//! Programs, as the engine reads and maps them. None is run.
#![no_main]

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;

use hwtally_engine::command::try_loading;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path =
        CString::new(hwtally_fuzz::file("program", bytes).into_os_string().into_vec()).unwrap();
    if try_loading(&path, false).is_none() {
        return;
    }
    // SAFETY: the child, which keeps the mappings out of this process, makes only system calls.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            try_loading(&path, true);
            libc::_exit(0);
        }
        let mut status = 0;
        while libc::waitpid(child, &mut status, 0) != child {}
        assert_eq!(status, 0);
    }
});
