//! `--repeatable` and `--env`.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use crate::programs::FLAG;
use crate::support::{first, hwtally, json, stat_command, stderr, write_program};

crate::tests! {
    the_program_and_its_settings_are_the_native_ones needs fixed_addresses,
    env_sets_and_keeps_variables needs fixed_addresses,
    compare_names_the_settings_that_differ_and_no_value needs fixed_addresses,
    only_the_seeds_of_hash_tables_are_fixed needs engine and fixed_addresses,
    the_name_of_a_folder_moves_nothing needs engine and fixed_addresses,
}

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    String::from_utf8(output.stdout).unwrap()
}

fn the_program_and_its_settings_are_the_native_ones() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        "#!/bin/sh\necho \"$VIRTUAL_ENV $OMP_NUM_THREADS $LC_ALL $OMP_WAIT_POLICY [$NOISE]\"";
    write_program(&folder.path().join("python3"), script);
    let path = format!("{}:/usr/bin:/bin", folder.path().display());
    let run = |policy: Option<&str>| {
        let mut command = hwtally("stat --repeatable -e wall-time -- env A=1 python3");
        let settings = [("VIRTUAL_ENV", "/v"), ("OMP_NUM_THREADS", "3"), ("LC_ALL", "C")];
        command.env_clear().envs(settings).env("PATH", &path).env("NOISE", "x");
        printed(command.envs(policy.map(|policy| ("OMP_WAIT_POLICY", policy))))
    };
    assert_eq!([run(None), run(Some("active"))], ["/v 3 C passive []\n", "/v 3 C active []\n"]);
}

fn env_sets_and_keeps_variables() {
    let run = |flags: &str| {
        let flags = format!("-e wall-time --env KEPT --env SET=a=b --env ABSENT {flags}");
        let mut command = stat_command(&flags, "echo $KEPT $SET ${ABSENT-none} $OTHER");
        printed(command.envs([("KEPT", "1"), ("SET", "old"), ("OTHER", "2")]))
    };
    assert_eq!([run("--repeatable"), run("")], ["1 a=b none\n", "1 a=b none 2\n"]);
    for bad in ["stat --env =1 true", "stat --repeatable -a", "stat --env A -a"] {
        assert_eq!(hwtally(bad).output().unwrap().status.code(), Some(2), "{bad}");
    }
}

fn compare_names_the_settings_that_differ_and_no_value() {
    let folder = tempfile::tempdir().unwrap();
    for (file, secret, more) in [("a", "hunter2", "--env ONE=1"), ("b", "swordfish", "")] {
        let flags = format!("--repeatable -e wall-time --env TOKEN {more} --format json -o {file}");
        let mut command = stat_command(&flags, ":");
        printed(command.current_dir(&folder).env("TOKEN", secret).env("NOISE", file));
        assert!(!fs::read_to_string(folder.path().join(file)).unwrap().contains(secret));
    }
    let output = hwtally("compare a b").current_dir(&folder).output().unwrap();
    assert_eq!(stderr(&output), "warning: the environments differ in ONE (only in a), TOKEN\n");
}

/// Prints two answers to a request for the seed of a hash table, and one to that for a key.
pub fn print_random_bytes() {
    for flags in [libc::GRND_INSECURE, libc::GRND_INSECURE, 0] {
        let mut bytes = [0_u8; 13];
        // SAFETY: the buffer is as long as that.
        assert_eq!(unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), flags) }, 13);
        println!("{bytes:?}");
    }
}

fn only_the_seeds_of_hash_tables_are_fixed() {
    let different = |flags: &str| {
        let run = |_| {
            let mut command = hwtally(&format!("stat --source emulated -e instructions {flags}"));
            printed(command.arg(std::env::current_exe().unwrap()).args([FLAG, "random"]))
        };
        let runs = [0, 1].map(run);
        let is_same = runs[0].lines().zip(runs[1].lines()).map(|(first, second)| first == second);
        (Vec::from_iter(is_same), runs[0].lines().collect::<HashSet<_>>().len())
    };
    assert_eq!(different("--repeatable"), (vec![true, true, false], 3));
    assert_eq!(different(""), (vec![false; 3], 3));
}

fn the_name_of_a_folder_moves_nothing() {
    let root = tempfile::tempdir().unwrap();
    let count = |event: &str, length: usize, is_on_path: bool| {
        let folder = root.path().join("f".repeat(length));
        fs::create_dir_all(&folder).unwrap();
        fs::copy("/bin/true", folder.join("program")).unwrap();
        let mut command =
            hwtally(&format!("stat --repeatable --source emulated --format json -e {event}"));
        command.arg(if is_on_path { "program" } else { "./program" }).current_dir(&folder);
        command.env("PWD", &folder).envs(is_on_path.then_some(("PATH", &folder)));
        first(&json(&command.output().unwrap()))
    };
    for (event, is_on_path) in [("estimated-cycles", false), ("instructions", true)] {
        let counts = [1, 2, 29, 200].map(|length| count(event, length, is_on_path));
        assert_eq!(counts, [counts[0]; 4], "{event}");
    }
}
