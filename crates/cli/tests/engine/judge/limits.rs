//! Resource limits that are set outside `hwtally`. Those set inside are the cases of `limits.c`.

use libc::{RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_STACK};
use libtest_mimic::Trial;

use super::cases::is_missing;
use super::guest::{Guest, freestanding};
use super::{Verdict, behaves_natively, equals_steps, trial};

const MB: u64 = 1 << 20;
/// Stands for the hard limit that the tests were started with.
const AS_IT_IS: u64 = u64::MAX;

pub fn trials() -> Vec<Trial> {
    let counted = [
        ("soft_addresses", "fill", RLIMIT_AS, [104 * MB, AS_IT_IS]),
        ("soft_file_size", "show_limits", RLIMIT_FSIZE, [4096, AS_IT_IS]),
        ("soft_descriptors", "show_limits", RLIMIT_NOFILE, [10, AS_IT_IS]),
        ("stack", "show_limits", RLIMIT_STACK, [32 << 10; 2]),
        ("ample_addresses", "show_limits", RLIMIT_AS, [1000 * MB; 2]),
    ];
    let missing = [
        ("addresses", "fill_with_a_handler", RLIMIT_AS, 404 * MB, "ulimit -v"),
        ("addresses_and_a_thread", "fill_with_a_thread", RLIMIT_AS, 404 * MB, "ulimit -v"),
        ("few_addresses", "fill", RLIMIT_AS, 72 * MB, "ulimit -v"),
        ("data", "fill_with_a_handler", RLIMIT_DATA, 404 * MB, "ulimit -d"),
        ("little_data", "fill", RLIMIT_DATA, 24 * MB, "ulimit -d"),
        ("descriptors", "show_limits", RLIMIT_NOFILE, 12, "ulimit -n"),
        ("a_few_more_descriptors", "show_limits", RLIMIT_NOFILE, 16, "ulimit -n"),
        ("file_size", "show_limits", RLIMIT_FSIZE, MB, "ulimit -f"),
    ];
    let counted = counted.map(|(name, case, resource, limit)| {
        trial(format!("limits::outside_{name}"), move || {
            is_counted(case, under(resource as _, limit))
        })
    });
    let missing = missing.map(|(name, case, resource, limit, reason)| {
        trial(format!("limits::outside_{name}"), move || {
            let words = under(resource as _, [limit; 2]);
            is_missing(&Guest::case("limits", case).restricted_with("limits", &words), reason)
        })
    });
    counted.into_iter().chain(missing).collect()
}

/// The arguments of the case that sets a limit.
fn under(resource: u32, [soft, hard]: [u64; 2]) -> Vec<String> {
    let mut now = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `now` is valid for writing.
    unsafe { libc::getrlimit(resource as _, &mut now) };
    let numbers =
        [resource.into(), soft, hard.min(now.rlim_max)].map(|number| format!("{number:x}"));
    ["under".into()].into_iter().chain(numbers).collect()
}

fn is_counted(case: &str, words: Vec<String>) -> Verdict {
    let guest = Guest::case("limits", case).restricted_with("limits", &words);
    let counted = behaves_natively(&guest, 0);
    // The stepper takes the case that sets the limit too, so that case's own count is taken off.
    let with = |case: &str| {
        let setter = words.iter().fold(Guest::new(freestanding("limits")), Guest::arg);
        setter.arg(freestanding("limits")).arg(case)
    };
    let (outcome, steps) = with(case).stepped()?;
    equals_steps(&with(case).counted(&[]), &outcome, &steps);
    let setter = with("show_limits").stepped()?.1.total["instructions"]
        - Guest::case("limits", "show_limits").stepped()?.1.total["instructions"];
    assert_eq!(counted.count("instructions"), steps.total["instructions"] - setter);
    Ok(())
}
