//! Room for a descriptor per event and thread, without the command inheriting it.

use std::sync::OnceLock;

static ORIGINAL: OnceLock<libc::rlimit> = OnceLock::new();

/// Raises this process's limit on open files as far as it may.
pub fn raise_limit() {
    let original = ORIGINAL.get_or_init(|| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is valid for writing.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        limit
    });
    set(&libc::rlimit { rlim_cur: original.rlim_max, ..*original });
}

/// Goes back to the limit that this process was started with. It is safe after a fork.
pub fn restore_limit() {
    ORIGINAL.get().into_iter().for_each(set);
}

/// Runs `work` so that it leaves `spare` descriptors free, or half of all if there are few.
pub fn leaving_spare<T>(spare: usize, work: impl FnOnce() -> T) -> T {
    let Some(&original) = ORIGINAL.get() else { return work() };
    let spare = (spare as libc::rlim_t).min(original.rlim_max / 2);
    set(&libc::rlimit { rlim_cur: original.rlim_max - spare, ..original });
    let result = work();
    raise_limit();
    result
}

fn set(limit: &libc::rlimit) {
    // SAFETY: `limit` is valid for reading. If it is refused, the events that lack room say so.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, limit) };
}
