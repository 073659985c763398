//! Stale code never runs.

use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use hwtally::Counter;

use super::process::{assert_missing, process_counter};
use super::support::{Library, count, counter};

cases! {
    Alone: a_library_is_replaced_between_intervals, a_library_is_replaced_inside_an_interval,
        another_thread_replaces_a_library, a_jit_rewrites_between_intervals,
        a_jit_rewrites_code_that_it_keeps_read_only, another_thread_rewrites_a_running_loop,
        the_program_patches_itself_inside_an_interval, a_function_is_patched_between_intervals,
        a_function_is_patched_through_proc, a_function_that_has_long_rested_is_patched,
        a_function_is_opened_between_intervals_and_patched_inside_one,
        a_function_is_closed_between_intervals,
        a_library_is_written_in_place, a_library_that_was_run_is_closed,
        a_library_is_replaced_in_the_whole_process, another_thread_patches_a_function,
        a_thread_of_the_process_patches_a_function;
}

type Function = extern "C" fn() -> u32;

/// Two libraries that take turns at one address. Their functions start with the same block, then
/// return 1 in two instructions or 2 in three.
struct Twins {
    libraries: [Library; 2],
    /// The handle of the one that is loaded, and its function.
    loaded: Option<(usize, usize)>,
}

impl Twins {
    fn new() -> Self {
        let libraries =
            [("one", "movl $1, %eax"), ("two", "nop; movl $2, %eax")].map(|(name, code)| {
                let source = format!(
                    ".globl f; f: xorl %eax, %eax; jz 1f; ud2; 1: {code}; ret
                .section .note.GNU-stack, \"\", @progbits\n"
                );
                Library::compile("cc", "assembler", name, &source).unwrap()
            });
        Self { libraries, loaded: None }
    }

    fn load(&mut self, which: usize) -> Function {
        // SAFETY: nothing runs in the library that is closed, and `f` has this type.
        unsafe {
            self.loaded.inspect(|&(handle, _)| assert_eq!(libc::dlclose(handle as _), 0));
            let (handle, function) = self.libraries[which].open(c"f");
            let before = self.loaded.replace((handle as usize, function as usize));
            assert!(before.is_none_or(|(_, old)| old == function as usize), "the address is new");
            std::mem::transmute::<*mut libc::c_void, Function>(function)
        }
    }
}

fn a_library_is_replaced_between_intervals() {
    let (mut twins, mut counter) = (Twins::new(), counter());
    let counts = [0, 1, 0].map(|which| {
        let (function, mut result) = (twins.load(which), 0);
        let count = count(&mut counter, || result = function());
        assert_eq!(result, which as u32 + 1);
        count
    });
    assert_eq!(counts, [counts[0], counts[0] + 1, counts[0]]);
}

fn a_library_is_replaced_inside_an_interval() {
    let mut twins = Twins::new();
    count(&mut counter(), || assert_eq!([0, 1, 0].map(|which| twins.load(which)()), [1, 2, 1]));
}

fn another_thread_replaces_a_library() {
    let (mut twins, mut counter) = (Twins::new(), counter());
    let (ask, asked) = std::sync::mpsc::channel();
    let (give, given) = std::sync::mpsc::channel();
    let loader =
        thread::spawn(move || asked.iter().for_each(|which| give.send(twins.load(which)).unwrap()));
    let call = |which| {
        ask.send(which).unwrap();
        given.recv().unwrap()()
    };
    count(&mut counter, || assert_eq!([0, 1, 0, 1].map(call), [1, 2, 1, 2]));
    drop(ask);
    loader.join().unwrap();
}

/// Code in memory of its own.
#[derive(Clone, Copy)]
pub struct Jit(pub usize, pub usize);

const WRITABLE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const EXECUTABLE: i32 = libc::PROT_READ | libc::PROT_EXEC;

impl Jit {
    pub fn new(code: &[u8]) -> Self {
        let (all, flags) = (WRITABLE | EXECUTABLE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: nothing is replaced.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), code.len(), all, flags, -1, 0) };
        let jit = Self(start as usize, code.len());
        jit.write(0, code);
        jit
    }

    fn write(self, at: usize, code: &[u8]) {
        // SAFETY: each caller stays inside the code, and has made it writable.
        unsafe { ((self.0 + at) as *mut u8).copy_from(code.as_ptr(), code.len()) }
    }

    pub fn protect(self, rights: i32) {
        let page = self.0 & !4095;
        // SAFETY: the pages hold code, which stays executable wherever something else runs.
        assert_eq!(unsafe { libc::mprotect(page as _, self.0 - page + self.1, rights) }, 0);
    }

    pub fn call(self) -> u32 {
        // SAFETY: the code is a function.
        unsafe { std::mem::transmute::<usize, Function>(self.0)() }
    }
}

/// Returns `nops`, in two instructions more than that.
pub fn version(nops: u8) -> Vec<u8> {
    [&vec![0x90; nops.into()][..], &[0xb8, nops, 0, 0, 0, 0xc3]].concat()
}

fn runs_each_version(jit: Jit, rewrite: impl Fn(&[u8])) {
    let mut counter = counter();
    let others = [3, 0, 9, 3].map(|nops| {
        rewrite(&version(nops));
        let mut result = 0;
        let count = count(&mut counter, || result = jit.call());
        assert_eq!(result, u32::from(nops));
        count - u64::from(nops)
    });
    assert_eq!(others, [others[0]; 4]);
}

fn a_jit_rewrites_between_intervals() {
    let jit = Jit::new(&version(9));
    runs_each_version(jit, |code| jit.write(0, code));
}

fn a_jit_rewrites_code_that_it_keeps_read_only() {
    let jit = Jit::new(&version(9));
    runs_each_version(jit, |code| {
        jit.protect(WRITABLE);
        jit.write(0, code);
        jit.protect(EXECUTABLE);
    });
}

fn another_thread_rewrites_a_running_loop() {
    static TURNS: AtomicU32 = AtomicU32::new(0);
    // mov rcx, TURNS; again: inc dword [rcx]; mov eax, 0; test eax, eax; jz again; ret
    let rest = [0xff, 0x01, 0xb8, 0, 0, 0, 0, 0x85, 0xc0, 0x74, 0xf5, 0xc3];
    let jit =
        Jit::new(&[&[0x48, 0xb9][..], &(TURNS.as_ptr() as usize).to_le_bytes(), &rest].concat());
    let writer = thread::spawn(move || {
        while TURNS.load(SeqCst) < 1000 {
            thread::yield_now();
        }
        jit.write(13, &[42]);
    });
    count(&mut counter(), || assert_eq!(jit.call(), 42));
    writer.join().unwrap();
}

fn the_program_patches_itself_inside_an_interval() {
    #[unsafe(naked)]
    extern "C" fn patched() -> u32 {
        std::arch::naked_asm!("mov eax, 1", "ret")
    }
    let function = Jit(patched as *const () as usize, 6);
    count(&mut counter(), || {
        assert_eq!(function.call(), 1);
        function.protect(WRITABLE | EXECUTABLE);
        function.write(1, &[2]);
        assert_eq!(function.call(), 2);
    });
}

/// A function of the program's own, with room for any [`version`].
pub fn own_function() -> Jit {
    #[unsafe(naked)]
    extern "C" fn patched() -> u32 {
        std::arch::naked_asm!("mov eax, 0", "ret", ".fill 16, 1, 0xcc")
    }
    Jit(patched as *const () as usize, 22)
}

/// As mocking libraries do.
pub fn patch(function: Jit, code: &[u8]) {
    function.protect(WRITABLE | EXECUTABLE);
    function.write(0, code);
    function.protect(EXECUTABLE);
}

/// One interval, in code that is the same wherever it is called from.
#[inline(never)]
pub fn call(counter: &mut Counter, function: Jit) -> (u32, u64) {
    let mut result = 0;
    let count = count(counter, || result = function.call());
    (result, count)
}

/// Each version runs in several intervals, so that the next change finds the engine warm.
fn runs_each_patch(mut counter: Counter, function: Jit, rewrite: impl Fn(&[u8])) {
    let (_, least) = call(&mut counter, function);
    for nops in [3, 0, 9, 3] {
        rewrite(&version(nops));
        let calls = [(); 4].map(|()| call(&mut counter, function));
        assert_eq!(calls, [(nops.into(), least + u64::from(nops)); 4]);
    }
}

fn a_function_is_patched_between_intervals() {
    runs_each_patch(counter(), own_function(), |code| patch(own_function(), code));
}

fn a_function_is_patched_through_proc() {
    let memory = OpenOptions::new().write(true).open("/proc/self/mem").unwrap();
    let rewrite = |code: &[u8]| memory.write_all_at(code, own_function().0 as u64).unwrap();
    runs_each_patch(counter(), own_function(), rewrite);
    count(&mut process_counter(), || {
        for nops in [1, 2] {
            rewrite(&version(nops));
            assert_eq!(own_function().call(), u32::from(nops));
        }
    });
}

/// Code that has not run for many intervals is no longer compared in each.
fn a_function_that_has_long_rested_is_patched() {
    let mut counter = counter();
    let (_, least) = call(&mut counter, own_function());
    count(&mut counter, || {
        assert!(format!("{:?}", std::env::vars().collect::<Vec<_>>()).len() > 1)
    });
    (0..20_000).for_each(|_| _ = count(&mut counter, || ()));
    patch(own_function(), &version(5));
    assert_eq!(call(&mut counter, own_function()), (5, least + 5));
}

fn a_function_is_opened_between_intervals_and_patched_inside_one() {
    let (mut counter, function) = (counter(), own_function());
    (0..4).for_each(|_| _ = call(&mut counter, function));
    function.protect(WRITABLE | EXECUTABLE);
    count(&mut counter, || {
        function.write(0, &version(2));
        assert_eq!(function.call(), 2);
    });
}

fn a_function_is_closed_between_intervals() {
    static FAULTS: AtomicU32 = AtomicU32::new(0);
    #[unsafe(naked)]
    extern "C" fn padded() {
        std::arch::naked_asm!(".fill 8192, 1, 0x90", "mov eax, 0", "ret", ".fill 4096, 1, 0xcc")
    }
    fn alone_in_its_page() -> Jit {
        Jit((padded as *const () as usize).next_multiple_of(4096), 1)
    }
    extern "C" fn reopen(_: i32) {
        FAULTS.fetch_add(1, SeqCst);
        alone_in_its_page().protect(EXECUTABLE);
    }
    // SAFETY: the handler makes one system call.
    unsafe { libc::signal(libc::SIGSEGV, reopen as *const () as usize) };
    let mut counter = counter();
    for (faults, rights) in [(1, libc::PROT_READ), (2, libc::PROT_NONE)] {
        (0..4).for_each(|_| _ = call(&mut counter, alone_in_its_page()));
        alone_in_its_page().protect(rights);
        assert_eq!((call(&mut counter, alone_in_its_page()).0, FAULTS.load(SeqCst)), (0, faults));
    }
}

fn a_library_is_written_in_place() {
    let source = ".globl f; f: movl $0, %eax; ret; .fill 16
        .section .note.GNU-stack, \"\", @progbits\n";
    let library = Library::compile("cc", "assembler", "written", source).unwrap();
    // SAFETY: nothing runs as the library is opened, and the description is plain data.
    let (function, place) = unsafe {
        let (function, mut place) = (library.open(c"f").1, std::mem::zeroed::<libc::Dl_info>());
        libc::dladdr(function, &raw mut place);
        (Jit(function as usize, 22), place)
    };
    // SAFETY: the loader keeps the name.
    let path = unsafe { std::ffi::CStr::from_ptr(place.dli_fname) }.to_str().unwrap();
    let file = OpenOptions::new().write(true).open(path).unwrap();
    let offset = (function.0 - place.dli_fbase as usize) as u64;
    let rewrite = |code: &[u8]| file.write_all_at(code, offset).unwrap();
    runs_each_patch(process_counter(), function, rewrite);
    for mut counter in [process_counter(), counter()] {
        count(&mut counter, || {
            for nops in [1, 2] {
                rewrite(&version(nops));
                assert_eq!(function.call(), u32::from(nops));
            }
        });
    }
}

fn a_library_that_was_run_is_closed() {
    let (mut twins, mut counter) = (Twins::new(), process_counter());
    let function = Jit(twins.load(0) as usize, 0);
    let (_, expected) = call(&mut counter, own_function());
    (0..4).for_each(|_| assert_eq!(call(&mut counter, function).0, 1));
    // SAFETY: nothing runs in the library.
    assert_eq!(unsafe { libc::dlclose(twins.loaded.unwrap().0 as _) }, 0);
    assert_eq!(call(&mut counter, own_function()), (0, expected));
}

fn a_library_is_replaced_in_the_whole_process() {
    let (mut twins, mut counter) = (Twins::new(), process_counter());
    for which in [0, 1, 0] {
        let function = Jit(twins.load(which) as usize, 0);
        (0..4).for_each(|_| assert_eq!(call(&mut counter, function).0, which as u32 + 1));
    }
    count(&mut counter, || assert_eq!([1, 0, 1].map(|which| twins.load(which)()), [2, 1, 2]));
}

fn call_around_a_patch_by_another_thread() {
    assert_eq!(own_function().call(), 0);
    thread::spawn(|| patch(own_function(), &version(4))).join().unwrap();
    thread::sleep(std::time::Duration::from_millis(20));
    assert_eq!(own_function().call(), 4);
}

/// Nothing tells when that thread did it.
fn another_thread_patches_a_function() {
    assert_missing(&mut counter(), "another thread", call_around_a_patch_by_another_thread);
}

fn a_thread_of_the_process_patches_a_function() {
    count(&mut process_counter(), call_around_a_patch_by_another_thread);
}
