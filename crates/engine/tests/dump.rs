//! The dump of fragments, from an engine that runs this test's own thread.
#![cfg(all(target_os = "linux", target_arch = "x86_64", feature = "dump"))]

use std::path::Path;

use hwtally_engine::Reach;
use hwtally_engine::thread::pause;

#[unsafe(naked)]
extern "C" fn answer() -> u32 {
    std::arch::naked_asm!("mov eax, 0x2a2a2a", "ret")
}

#[test]
fn a_fragment_is_listed_with_its_source() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fragments.txt");
    std::fs::write(&path, "").unwrap();
    // SAFETY: this is the only test here, so no other thread reads the environment.
    unsafe { std::env::set_var("HWTALLY_ENGINE_DUMP", &path) };
    let paused = pause();
    paused.attach().unwrap();
    paused.open(Reach::Thread);
    drop(paused);
    let result = std::hint::black_box(answer as extern "C" fn() -> u32)();
    pause().close(Reach::Thread, None);
    assert_eq!(result, 0x2a2a2a);

    let dump = std::fs::read_to_string(path).unwrap();
    let heading = format!(": {:x}, Indirect, Fixed", answer as *const () as usize);
    let fragment = dump.split("== ").find(|fragment| fragment.contains(&heading)).expect(&dump);
    let (source, copy) = fragment.split_once("becomes").unwrap();
    assert!(source.contains("mov eax, 0x2a2a2a") && source.contains("ret"), "{fragment}");
    assert!(copy.contains("mov eax, 0x2a2a2a") && copy.contains("pop rcx"), "{fragment}");
}
