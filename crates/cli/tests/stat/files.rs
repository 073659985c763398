//! The files that `stat` writes are whole or as they were, and each rank has its own.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use crate::support::*;

crate::tests! {
    a_write_that_fails_leaves_the_folder_as_it_was,
    a_full_disk_leaves_the_old_file needs mounts,
    intervals_that_outgrow_the_room_give_the_old_file_back,
    a_full_disk_leaves_the_old_callgrind_file needs mounts and engine,
    a_command_that_cannot_start_leaves_no_file,
    links_and_permissions_stay,
    a_file_in_a_closed_folder_is_written,
    streams_are_written_in_place,
    intervals_can_be_followed,
    each_rank_keeps_its_own_file,
    a_job_of_one_rank_keeps_the_name,
}

fn stat_in(folder: impl AsRef<Path>, flags: &str, script: &str) -> Command {
    let mut command = stat_command(flags, script);
    command.current_dir(folder);
    command
}

/// Runs `command` where no file may grow past `bytes`.
fn with_room(bytes: libc::rlim_t, command: &mut Command) -> Output {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
    // SAFETY: `setrlimit` may be called after a fork.
    unsafe { command.pre_exec(move || Ok(_ = libc::setrlimit(libc::RLIMIT_FSIZE, &limit))) };
    command.output().unwrap()
}

/// The names and contents of the files, sorted.
fn listing(folder: impl AsRef<Path>) -> Vec<(String, String)> {
    let read = |file: fs::DirEntry| {
        (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap())
    };
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(read).collect();
    files.sort();
    files
}

fn folder_with_old_file() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("old"), "precious").unwrap();
    folder
}

fn a_write_that_fails_leaves_the_folder_as_it_was() {
    let folder = folder_with_old_file();
    for flags in ["", "--append", "-I 1000", "-I 1000 --format json"] {
        for name in ["old", "new"] {
            let output = with_room(
                20,
                &mut stat_in(&folder, &format!("-e wall-time -o {name} {flags}"), ":"),
            );
            assert_eq!(output.status.code(), Some(125), "{flags}");
            assert!(stderr(&output).contains("wall-time"), "{}", stderr(&output));
            assert_eq!(listing(&folder), [("old".into(), "precious".into())], "{name} {flags}");
        }
    }
}

/// Runs `script` with hwtally as `$0`, and then lists the folder and shows the old file.
fn on_a_full_disk(script: &str) -> Output {
    let script = format!(
        r#"mount -t tmpfs -o size=8k none "$1" && cd "$1" || exit
        printf precious >old; cat /dev/zero >filler 2>/dev/null; {script}; ls -A; cat old"#
    );
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("unshare");
    command.args(["-rm", "sh", "-c", &script, env!("CARGO_BIN_EXE_hwtally")]).arg(folder.path());
    command.output().unwrap()
}

fn a_full_disk_leaves_the_old_file() {
    let events = ["wall-time"; 200].join(",");
    // A file with two names is written in place.
    let output = on_a_full_disk(&format!(
        r#"for link in : 'ln old twin'; do $link; for flags in '' --append '-I 1000'; do
            for name in old new; do "$0" stat -e {events} -o $name $flags true; echo $?; done
        done; done"#
    ));
    let expected = "125\n".repeat(12) + "filler\nold\ntwin\nprecious";
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
    assert!(stderr(&output).matches("wall-time").count() >= 12 * 200);
}

fn intervals_that_outgrow_the_room_give_the_old_file_back() {
    let folder = folder_with_old_file();
    let flags = "-e wall-time -I 10 --format csv -o old";
    let script = "until grep -q ^name old; do :; done; until grep -q precious old; do :; done";
    let text = stderr(&with_room(1000, &mut stat_in(&folder, flags, script)));
    assert_eq!(listing(&folder), [("old".into(), "precious".into())]);
    assert!(text.starts_with("name,value,") && text.len() > 1000, "{text}");
}

fn a_full_disk_leaves_the_old_callgrind_file() {
    let output = on_a_full_disk(r#""$0" stat --callgrind old sh -c :; echo $?"#);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "125\nfiller\nold\nprecious");
}

fn a_command_that_cannot_start_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let output = hwtally("stat -o new /no/such/program").current_dir(&folder).output().unwrap();
    assert_eq!((output.status.code(), listing(&folder)), (Some(127), Vec::new()));
}

fn links_and_permissions_stay() {
    let folder = folder_with_old_file();
    let path = |name| folder.path().join(name);
    fs::set_permissions(path("old"), Permissions::from_mode(0o640)).unwrap();
    fs::write(path("first"), "long ".repeat(1000)).unwrap();
    fs::hard_link(path("first"), path("second")).unwrap();
    symlink("old", path("link")).unwrap();
    symlink("absent", path("dangling")).unwrap();
    for name in ["link", "dangling", "second"] {
        stat_in(&folder, &format!("-x, -e wall-time -o {name}"), ":").status().unwrap();
    }
    let files = listing(&folder);
    let is_a_row = |text: &str| text.contains("wall-time") && !text.contains("long");
    assert!(files.len() == 6 && files.iter().all(|(_, text)| is_a_row(text)), "{files:?}");
    assert!(path("link").is_symlink() && path("dangling").is_symlink());
    let mode = |name| fs::metadata(path(name)).unwrap().mode() & 0o777;
    assert_eq!((mode("old"), mode("absent")), (0o640, mode("first")));
}

fn a_file_in_a_closed_folder_is_written() {
    let folder = folder_with_old_file();
    let close = |mode| fs::set_permissions(&folder, Permissions::from_mode(mode)).unwrap();
    let mut command = stat_in(&folder, "-x, -e wall-time -o old", ":");
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    // SAFETY: `prctl` may be called after a fork. It makes root obey permissions too.
    unsafe { command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE))) };
    close(0o555);
    let status = command.status().unwrap();
    close(0o755);
    assert!(status.success() && listing(&folder)[0].1.contains("wall-time"));
}

fn streams_are_written_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log");
    let mut command = stat_command("-x, -e wall-time -o /proc/self/fd/1", "echo own");
    let mut stdout = File::create(&log).unwrap();
    command.env("PMI_RANK", "1").stdout(stdout.try_clone().unwrap()).status().unwrap();
    stdout.write_all(b"what the shell writes next\n").unwrap();
    let text = fs::read_to_string(log).unwrap();
    let lines: Vec<_> = text.lines().collect();
    assert!(lines.len() == 3 && lines[0] == "own" && lines[1].contains("wall-time"), "{text}");

    Command::new("mkfifo").arg("fifo").current_dir(&folder).status().unwrap();
    let mut child = stat_in(&folder, "-x, -e wall-time -o fifo", ":").spawn().unwrap();
    assert!(fs::read_to_string(folder.path().join("fifo")).unwrap().contains("wall-time"));
    assert!(child.wait().unwrap().success());
}

fn intervals_can_be_followed() {
    let folder = folder_with_old_file();
    let mut follower = File::open(folder.path().join("old")).unwrap();
    let script = "until [ $(wc -l <old) -ge 3 ]; do :; done";
    assert!(stat_in(&folder, "-x, -e wall-time -I 10 -o old", script).status().unwrap().success());
    let mut text = String::new();
    follower.read_to_string(&mut text).unwrap();
    assert!(text.lines().count() >= 3 && text.lines().all(|row| row.contains("wall-time")));
}

fn each_rank_keeps_its_own_file() {
    for [rank, size] in [
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
        ["PMI_RANK", "PMI_SIZE"],
        ["SLURM_PROCID", "SLURM_NTASKS"],
        ["PMIX_RANK", "NO_SIZE"],
    ] {
        let folder = tempfile::tempdir().unwrap();
        // A second job replaces the files of the first.
        for number in ["0", "1", "0", "1"] {
            let mut command = stat_in(&folder, "-e wall-time --format json -o out.json", ":");
            assert!(command.envs([(rank, number), (size, "2")]).status().unwrap().success());
        }
        let (names, texts): (Vec<_>, Vec<_>) = listing(&folder).into_iter().unzip();
        assert_eq!(names, ["out.rank0.json", "out.rank1.json"]);
        let merged = hwtally("report --format json .").current_dir(&folder).output().unwrap();
        let count = |json: &[u8]| first(&serde_json::from_slice(json).unwrap());
        assert_eq!(
            count(&merged.stdout),
            texts.iter().map(|text| count(text.as_bytes())).sum::<u64>()
        );
    }
}

fn a_job_of_one_rank_keeps_the_name() {
    let mpirun = [("OMPI_COMM_WORLD_RANK", "0"), ("OMPI_COMM_WORLD_SIZE", "1")];
    let batch_script = [("SLURM_PROCID", "0"), ("SLURM_NTASKS", "8"), ("SLURM_JOB_ID", "7")];
    for variables in [&mpirun[..], &batch_script] {
        let folder = tempfile::tempdir().unwrap();
        let mut command = stat_in(&folder, "-e wall-time -o out", ":");
        command.envs(variables.iter().copied()).status().unwrap();
        assert_eq!(listing(&folder)[0].0, "out");
    }
}
