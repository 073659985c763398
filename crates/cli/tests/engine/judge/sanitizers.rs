//! Builds with AddressSanitizer, whose search for leaks stops every thread by `ptrace`.

use std::fs;

use libtest_mimic::Trial;

use super::guest::{self, Guest};
use super::{Skip, Verdict, require, trial};

pub fn trials() -> Vec<Trial> {
    let cases = [
        ("clean", None),
        ("registers", None),
        ("leak", Some("SUMMARY: AddressSanitizer: 1234 byte(s) leaked in 1 allocation(s).")),
        ("overflow", Some("SUMMARY: AddressSanitizer: heap-buffer-overflow")),
    ];
    let trial =
        |(mode, finding)| trial(format!("sanitizers::{mode}"), move || finds(mode, finding));
    cases.map(trial).into()
}

fn finds(mode: &str, finding: Option<&str>) -> Verdict {
    let guest = match Guest::build(&guest::source("leaks.c"), "-pthread -fsanitize=address") {
        Err(error) if error.contains("asan") => return Err(Skip(error)),
        // Older sanitizers cannot live with all of a newer kernel's randomness.
        built => built.unwrap().arg(mode).without_aslr(),
    };
    let errors = || fs::read_to_string(guest.path("stderr")).unwrap();
    let check = || match finding {
        Some(finding) => assert!(errors().contains(finding), "{}", errors()),
        None => assert_eq!(errors(), ""),
    };
    let native = guest.native();
    require(!errors().contains("ptrace"), "ptrace is denied")?;
    check();

    let counted = guest.counted(&["--by", "function"]);
    check();
    counted.outcome.assert_same_as(&native);
    let functions = counted.report["functions"].as_array().expect("counts");
    let known = functions.iter().find(|function| function["name"] == "known").unwrap();
    assert_eq!(guest::exact(known, "instructions"), 2_000_001);
    Ok(())
}
