//! The PAPI library beside the crate: each has an engine of its own.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;

use hwtally::{Counter, SourceChoice, Tally, Target};
use hwtally_papi::abi::{PAPI_NULL, PAPI_VER_CURRENT};

/// A function of the shared library, which Cargo builds beside this test.
///
/// # Safety
/// It must have the type `F`.
unsafe fn function<F>(name: &CStr) -> F {
    let path = std::env::current_exe().unwrap().with_file_name("libhwtally_papi.so");
    let path = CString::new(path.into_os_string().into_vec()).unwrap();
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), name.as_ptr());
        assert!(!address.is_null(), "{path:?} lacks {name:?}");
        std::mem::transmute_copy::<*mut c_void, F>(&address)
    }
}

/// Has the other copy do some work of its own, for which it would leave its engine.
fn call_papi() {
    // SAFETY: these are the types that the header gives.
    let (start, create, add) = unsafe {
        (
            function::<extern "C" fn(c_int) -> c_int>(c"PAPI_library_init"),
            function::<extern "C" fn(&mut c_int) -> c_int>(c"PAPI_create_eventset"),
            function::<extern "C" fn(c_int, *const c_char) -> c_int>(c"PAPI_add_named_event"),
        )
    };
    let mut set = PAPI_NULL;
    assert_eq!(start(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
    assert_eq!([create(&mut set), add(set, c"wall-time".as_ptr())], [0; 2]);
}

fn assert_blames_the_copy(tally: &Tally) {
    let reason = tally["flops"].reason().map(ToString::to_string);
    assert!(reason.is_some_and(|reason| reason.contains("another copy")), "{tally}");
}

#[test]
fn an_interval_that_calls_it_is_missing_and_the_next_is_exact() {
    let counter = |target| {
        Counter::builder().source(SourceChoice::Emulated).target(target).build(["flops"]).unwrap()
    };
    let (mut own, mut whole) = (counter(Target::ThisThread), counter(Target::ThisProcess));
    let on_another_thread = || std::thread::spawn(call_papi).join().unwrap();
    let multiply = || std::hint::black_box(std::hint::black_box(1.5_f64) * 2.5);
    call_papi();
    assert_blames_the_copy(&own.measure(call_papi).unwrap().1);
    assert_eq!(own.measure(multiply).unwrap().1["flops"].count(), Some(1));
    assert_blames_the_copy(&whole.measure(call_papi).unwrap().1);
    assert_blames_the_copy(&whole.measure(on_another_thread).unwrap().1);
    assert_eq!(whole.measure(multiply).unwrap().1["flops"].count(), Some(1));
}
