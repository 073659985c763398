//! Standard input under `-r`: every run reads the same, and what none reads stays.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Output, Stdio};
use std::thread;

use crate::support::*;

crate::tests! {
    a_file_is_rewound_to_where_it_was_given,
    a_pipe_or_socket_is_replayed,
    input_that_no_run_reads_stays,
    a_silent_pipe_holds_nothing_up,
    a_later_run_may_read_further,
    reading_a_terminal_stops_the_runs needs terminals,
}

fn three_runs(script: &str, stdin: impl Into<Stdio>) -> Output {
    stat_command("-r 3 -e wall-time --format json", script).stdin(stdin).output().unwrap()
}

/// The ends to read and to write, of a pipe and of a socket.
fn channels() -> [(File, File); 2] {
    let (pipe, socket) = (io::pipe().unwrap(), UnixStream::pair().unwrap());
    let ends: [(OwnedFd, OwnedFd); 2] =
        [(pipe.0.into(), pipe.1.into()), (socket.0.into(), socket.1.into())];
    ends.map(|(reader, writer)| (reader.into(), writer.into()))
}

fn a_file_is_rewound_to_where_it_was_given() {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(b"skipped,read,").unwrap();
    file.seek(SeekFrom::Start(8)).unwrap();
    assert_eq!(three_runs("cat", file).stdout, b"read,read,read,");
}

fn a_pipe_or_socket_is_replayed() {
    for length in [0, 5, 1_000_003] {
        let mut random = fastrand::Rng::with_seed(length as u64);
        let bytes: Vec<_> = (0..length).map(|_| random.u8(..)).collect();
        for (reader, mut writer) in channels() {
            let sent = bytes.clone();
            thread::spawn(move || sent.chunks(777).try_for_each(|piece| writer.write_all(piece)));
            let output = three_runs("cat", reader);
            assert!(output.status.success() && output.stdout == bytes.repeat(3), "{length}");
        }
    }
}

fn input_that_no_run_reads_stays() {
    for (script, read, left) in [(":", "", "a\nb\n"), ("read x; echo $x", "a\na\na\n", "b\n")] {
        for (mut reader, mut writer) in channels() {
            writer.write_all(b"a\nb\n").unwrap();
            let output = three_runs(script, reader.try_clone().unwrap());
            assert_eq!((&output.stdout[..], &json(&output)["runs"]), (read.as_bytes(), &3.into()));
            drop(writer);
            let mut rest = String::new();
            reader.read_to_string(&mut rest).unwrap();
            assert_eq!(rest, left);
        }
    }
}

fn a_silent_pipe_holds_nothing_up() {
    for (reader, _writer) in channels() {
        assert_eq!(three_runs("echo ran", reader).stdout, b"ran\n".repeat(3));
    }
}

fn a_later_run_may_read_further() {
    let folder = tempfile::tempdir().unwrap();
    let script = "echo >>runs; for n in $(seq $(wc -l <runs)); do read x; printf $x; done";
    let mut lines = Command::new("seq").arg("9").stdout(Stdio::piped()).spawn().unwrap();
    let mut command = stat_command("-r 3 -e wall-time", script);
    let output = command.current_dir(&folder).stdin(lines.stdout.take().unwrap()).output();
    lines.wait().unwrap();
    assert_eq!(output.unwrap().stdout, b"112123");
}

fn reading_a_terminal_stops_the_runs() {
    let mut keyboard = File::options().read(true).write(true).open("/dev/ptmx").unwrap();
    // SAFETY: `unlocked` is valid for reading, and the new descriptor is ours to own.
    let terminal = unsafe {
        let (unlocked, flags): (libc::c_int, _) = (0, libc::O_RDWR | libc::O_NOCTTY);
        libc::ioctl(keyboard.as_raw_fd(), libc::TIOCSPTLCK, &unlocked);
        File::from_raw_fd(libc::ioctl(keyboard.as_raw_fd(), libc::TIOCGPTPEER, flags))
    };
    keyboard.write_all(b"a\nb\nc\n").unwrap();
    let unread = three_runs("test -t 0 && echo terminal", terminal.try_clone().unwrap());
    assert_eq!((unread.status.code(), unread.stdout), (Some(0), b"terminal\n".repeat(3)));

    let read = three_runs("read x; echo $x", terminal);
    let text = stderr(&read);
    assert_eq!((read.status.code(), &read.stdout[..]), (Some(125), &b"a\n"[..]));
    assert!(text.contains(r#""runs": 1"#) && text.contains("`< FILE`"), "{text}");
}
