//! `mlockall` locks none of the engine's memory.

use super::Verdict;
use super::support::{assert_counts, count, counter};

cases! {
    Alone: the_engine_starts_after_mlockall, mlockall_in_an_interval,
        mlockall_between_intervals;
}

fn kilobytes(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

fn lock_all(flags: libc::c_int) -> Verdict {
    // SAFETY: locking changes no contents.
    (unsafe { libc::mlockall(flags) } == 0).then_some(()).ok_or("ulimit -l is too low".into())
}

fn the_engine_starts_after_mlockall() -> Verdict {
    lock_all(libc::MCL_FUTURE)?;
    assert_counts(&mut counter());
    // That is the heap which the decoder's tables take.
    assert!(kilobytes("VmLck:") < 4 << 10, "{} KB are locked", kilobytes("VmLck:"));
    Ok(())
}

fn mlockall_in_an_interval() -> Verdict {
    let flags = libc::MCL_CURRENT | libc::MCL_ONFAULT;
    lock_all(flags)?;
    let natively = kilobytes("VmLck:");
    assert!(count(&mut counter(), || lock_all(flags).unwrap()) > 0);
    let locked = kilobytes("VmLck:");
    assert!(
        (natively..natively + (4 << 10)).contains(&locked),
        "{locked} KB, and {natively} before"
    );
    Ok(())
}

fn mlockall_between_intervals() -> Verdict {
    lock_all(libc::MCL_CURRENT)?;
    let natively = kilobytes("VmLck:");
    let mut counter = counter();
    assert_counts(&mut counter);
    lock_all(libc::MCL_CURRENT).unwrap();
    let locked = kilobytes("VmLck:");
    assert!(
        (natively..natively + (4 << 10)).contains(&locked),
        "{locked} KB, and {natively} before"
    );
    assert_counts(&mut counter);
    Ok(())
}
