//! Code that changes, where a case needs more than the usual comparison.

use libtest_mimic::Trial;

use super::cases::is_missing;
use super::guest::Guest;
use super::{behaves_natively, require, trial};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("mappings::supplied_on_demand", || {
            let guest = Guest::case("mappings", "supplied_on_demand");
            require(guest.native().status != 1, "userfaultfd is denied")?;
            is_missing(&guest, "cannot read")
        }),
        racing("mappings", "replaced_under_a_thread"),
    ]
}

/// The case's threads race, so no two runs count the same. It checks for itself that no old code ran.
fn racing(file: &'static str, case: &'static str) -> Trial {
    trial(format!("{file}::{case}"), move || {
        assert!(!behaves_natively(&Guest::case(file, case), 0).gave_up());
        Ok(())
    })
}
