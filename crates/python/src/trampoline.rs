//! Puts the functions of Python 3.10 and 3.11 into call stacks, as later versions can by themselves.
//!
//! Each frame is evaluated through a few instructions that belong to its function alone, a
//! *trampoline*, and perf's map of this process gives those the function's name.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::{Borrowed, ffi};

type Evaluate = unsafe extern "C" fn(*mut c_void, *mut c_void, c_int) -> *mut ffi::PyObject;
type Trampoline =
    unsafe extern "C" fn(*mut c_void, *mut c_void, c_int, Evaluate) -> *mut ffi::PyObject;

/// `push rax; call rcx; pop rcx; ret`, and `int3` up to the next.
const CODE: [u8; 8] = [0x50, 0xff, 0xd1, 0x59, 0xc3, 0xcc, 0xcc, 0xcc];
/// Any further functions have no name.
const MOST: usize = 1 << 16;
/// Where the code object is in a frame, in words. It is the same in both versions, by chance.
const CODE_IN_FRAME: usize = 4;

struct Interpreter {
    evaluate: Evaluate,
    set_evaluator: unsafe extern "C" fn(*mut ffi::PyInterpreterState, Evaluate),
    /// The address of the first trampoline.
    first: usize,
    map: File,
    used: AtomicUsize,
    /// A code object keeps the address of its trampoline in its extra word with this index.
    index: isize,
    get_extra: unsafe extern "C" fn(*mut ffi::PyObject, isize, &mut usize) -> c_int,
    set_extra: unsafe extern "C" fn(*mut ffi::PyObject, isize, usize) -> c_int,
}

static INTERPRETER: OnceLock<Option<Interpreter>> = OnceLock::new();

/// Has this interpreter name its functions, or cease to. It does nothing in another version.
pub fn switch(py: Python<'_>, is_on: bool) {
    let version = py.version_info();
    if (version.major, version.minor) < (3, 12)
        && let Some(it) = INTERPRETER.get_or_init(Interpreter::find)
    {
        // SAFETY: this thread holds the interpreter's lock.
        unsafe {
            (it.set_evaluator)(
                ffi::PyInterpreterState_Get(),
                if is_on { evaluate } else { it.evaluate },
            )
        }
    }
}

impl Interpreter {
    fn find() -> Option<Self> {
        /// # Safety
        /// `T` must be the type of that function.
        unsafe fn function<T>(name: &CStr) -> Option<T> {
            // SAFETY: the caller's promise.
            unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) }
        }
        type RequestIndex = unsafe extern "C" fn(*const c_void) -> isize;
        // SAFETY: these are their types in both versions, and the words need no destructor.
        unsafe {
            let index =
                function::<RequestIndex>(c"_PyEval_RequestCodeExtraIndex")?(std::ptr::null());
            Some(Self {
                evaluate: function(c"_PyEval_EvalFrameDefault")?,
                set_evaluator: function(c"_PyInterpreterState_SetEvalFrameFunc")?,
                index: (index >= 0).then_some(index)?,
                get_extra: function(c"_PyCode_GetExtra")?,
                set_extra: function(c"_PyCode_SetExtra")?,
                first: make_trampolines()?,
                used: AtomicUsize::new(0),
                map: open_map().ok()?,
            })
        }
    }

    /// Gives `code` a trampoline, and returns its address.
    #[cold]
    fn name(&self, code: Borrowed<'_, '_, PyAny>) -> Option<usize> {
        let number = Some(self.used.fetch_add(1, Relaxed)).filter(|&number| number < MOST)?;
        let address = self.first + number * CODE.len();
        let text = |name| Some(code.getattr(name).ok()?.to_string().replace('\n', " "));
        let name = text("co_qualname").or_else(|| text("co_name"))?;
        let line = format!("{address:x} {:x} py::{name}:{}\n", CODE.len(), text("co_filename")?);
        (&self.map).write_all(line.as_bytes()).ok()?;
        // SAFETY: it is a code object, and the index is ours.
        (unsafe { (self.set_extra)(code.as_ptr(), self.index, address) } == 0).then_some(address)
    }
}

fn make_trampolines() -> Option<usize> {
    let (length, kind) = (MOST * CODE.len(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, has room for them, and is never unmapped.
    unsafe {
        let start = libc::mmap(
            std::ptr::null_mut(),
            length,
            libc::PROT_READ | libc::PROT_WRITE,
            kind,
            -1,
            0,
        );
        (start != libc::MAP_FAILED).then_some(())?;
        std::slice::from_raw_parts_mut(start.cast(), MOST).fill(CODE);
        (libc::mprotect(start, length, libc::PROT_READ | libc::PROT_EXEC) == 0)
            .then(|| start.expose_provenance())
    }
}

fn open_map() -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let path = format!("/tmp/perf-{}.map", std::process::id());
    File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)
}

/// # Safety
/// Only the interpreter may call it.
unsafe extern "C" fn evaluate(
    thread: *mut c_void,
    frame: *mut c_void,
    throws: c_int,
) -> *mut ffi::PyObject {
    let Some(Some(it)) = INTERPRETER.get() else { unreachable!("it is installed only then") };
    // SAFETY: the thread holds the interpreter's lock, and the frame is one of these versions'. A
    // trampoline only calls its fourth argument with the other three.
    unsafe {
        let code = frame.cast::<*mut ffi::PyObject>().add(CODE_IN_FRAME).read();
        let mut address = 0;
        (it.get_extra)(code, it.index, &mut address);
        // An exception that is being thrown into a generator must stay as it is.
        if address == 0 && throws == 0 {
            address = it.name(Borrowed::from_ptr(Python::assume_attached(), code)).unwrap_or(0);
        }
        match std::mem::transmute::<usize, Option<Trampoline>>(address) {
            Some(trampoline) => trampoline(thread, frame, throws, it.evaluate),
            None => (it.evaluate)(thread, frame, throws),
        }
    }
}
