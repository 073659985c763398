//! Stale code never runs.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use super::support::{Library, count, counter};

cases! {
    Alone: a_library_is_replaced_between_intervals, a_library_is_replaced_inside_an_interval,
        another_thread_replaces_a_library, a_jit_rewrites_between_intervals,
        a_jit_rewrites_code_that_it_keeps_read_only, another_thread_rewrites_a_running_loop,
        the_program_patches_itself_inside_an_interval;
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
pub struct Jit(usize, usize);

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

    fn protect(self, rights: i32) {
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
fn version(nops: u8) -> Vec<u8> {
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
