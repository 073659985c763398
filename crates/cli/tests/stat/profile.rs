//! `hwtally profile` as a sub-command: its flags, files and exit statuses.

use std::fs;

use serde_json::Value;

use crate::support::{first, hwtally, program_of_known_length, stderr, write_program};

crate::tests! {
    a_profile_is_shown_saved_and_opened_again needs engine,
    it_exits_as_its_command_does needs engine,
    a_command_that_is_not_found_gets_the_likely_remedy,
    each_rank_saves_its_own needs engine,
    what_it_cannot_do_is_refused_before_the_run needs engine,
}

fn a_profile_is_shown_saved_and_opened_again() {
    let folder = tempfile::tempdir().unwrap();
    write_program(&folder.path().join("loop"), program_of_known_length(1000));
    let run = |words| hwtally(words).current_dir(&folder).output().unwrap();
    let output = run("profile --source emulated -o saved.json --html page.html ./loop");
    assert!(output.status.success() && stderr(&output).contains("2,003"), "{output:?}");
    assert!(output.stdout.is_empty() && stderr(&output).contains(" s in the engine)"));

    let saved = fs::read(folder.path().join("saved.json")).unwrap();
    let saved: Value = serde_json::from_slice(&saved).unwrap();
    assert_eq!((first(&saved), saved["events"].as_array().unwrap().len()), (2003, 1));
    assert!(fs::read_to_string(folder.path().join("page.html")).unwrap().contains("2,003"));
    for words in ["report saved.json", "compare saved.json saved.json"] {
        let output = run(words);
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && text.contains("2,003"), "{output:?}");
    }
}

fn it_exits_as_its_command_does() {
    let status = |words, last| hwtally(words).arg(last).output().unwrap().status.code();
    assert_eq!(status("profile --source emulated -M flops sh -c", "exit 7"), Some(7));
    assert_eq!(status("profile --source auto -- sh -c", "kill -TERM $$"), Some(143));
    assert_eq!(status("profile", "/no/such/program"), Some(127));
    assert_eq!(status("profile -o /dev/full", "true"), Some(125));
}

fn a_command_that_is_not_found_gets_the_likely_remedy() {
    let folder = tempfile::tempdir().unwrap();
    write_program(&folder.path().join("app"), "#!/bin/sh");
    for (program, help) in [("app", "written ./app"), ("ls -l", "without quotes"), ("ap", "PATH")] {
        let mut command = hwtally("stat -e wall-time");
        let output = command.arg(program).current_dir(&folder).output().unwrap();
        assert!(output.status.code() == Some(127) && stderr(&output).contains(help), "{output:?}");
    }
}

fn each_rank_saves_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let rank = [("OMPI_COMM_WORLD_RANK", "1"), ("OMPI_COMM_WORLD_SIZE", "2")];
    let output = hwtally("profile -o out.json true").envs(rank).current_dir(&folder).output();
    let output = output.unwrap();
    assert!(output.status.success() && stderr(&output).contains("true  (rank 1, "), "{output:?}");
    fs::rename(folder.path().join("out.rank1.json"), folder.path().join("out.rank0.json")).unwrap();
    let output = hwtally("report out.json").current_dir(&folder).output().unwrap();
    assert!(stderr(&output).contains("name them all, as out.rank*.json"), "{output:?}");
}

fn what_it_cannot_do_is_refused_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let refusals = [
        ("-o old -e instructions,cycles", "`cycles` cannot be profiled"),
        ("-o old -e instructions,page-faults", "`page-faults` cannot be profiled"),
        ("-o old -e instructions -M ipc", "`ipc` cannot be profiled"),
        ("-o old -F 99", "takes no samples"),
        ("-o old -c 1000", "takes no samples"),
        ("-o old -p 1", "cannot enter a running process"),
        ("-o no/such/folder", "give -o a file"),
        ("-o old --html no/such/folder", "give --html a file"),
        ("-o page.html", "write a page with --html"),
        ("-o old --html old", "both name `old`"),
    ];
    fs::write(folder.path().join("old"), "kept").unwrap();
    for (flags, expected) in refusals {
        let output = hwtally(&format!("profile --source emulated {flags} echo ran"))
            .current_dir(&folder)
            .output();
        let output = output.unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]), "{flags}");
        assert!(stderr(&output).contains(expected), "{flags}: {}", stderr(&output));
        assert_eq!(fs::read(folder.path().join("old")).unwrap(), b"kept");
    }
}
