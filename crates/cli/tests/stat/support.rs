//! Runs the program and takes its output apart.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

pub fn hwtally(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    command.args(words.split_whitespace());
    command
}

/// `hwtally stat FLAGS -- sh -c SCRIPT`.
pub fn stat_command(flags: &str, script: &str) -> Command {
    let mut command = hwtally(&format!("stat {flags} -- sh -c"));
    command.arg(script);
    command
}

pub fn stat(flags: &str, script: &str) -> Output {
    stat_command(flags, script).output().unwrap()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8(output.stderr.clone()).unwrap()
}

pub fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stderr).unwrap_or_else(|_| panic!("{}", stderr(output)))
}

pub fn report(flags: &str, script: &str) -> Value {
    json(&stat(&format!("--format json {flags}"), script))
}

/// The count of the first event of a report, thread or interval.
#[track_caller]
pub fn first(part: &Value) -> u64 {
    part["events"][0]["value"].as_u64().unwrap_or_else(|| panic!("{part}"))
}

pub fn write_program(path: &Path, content: impl AsRef<[u8]>) {
    fs::write(path, content).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A whole program that executes `2 * turns + 3` instructions: a loop, and an exit.
pub fn program_of_known_length(turns: u16) -> Vec<u8> {
    let [low, high] = turns.to_le_bytes();
    let (machine, code): (u64, Vec<u8>) = if cfg!(target_arch = "aarch64") {
        // mov x0, turns; 1: subs x0, x0, 1; b.ne 1b; mov x8, exit; svc 0
        let words = [
            0xd280_0000 | u32::from(turns) << 5,
            0xf100_0400,
            0x54ff_ffe1,
            0xd280_0ba8,
            0xd400_0001,
        ];
        (183, words.iter().flat_map(|word| word.to_le_bytes()).collect())
    } else {
        // mov edi, turns; 1: dec edi; jnz 1b; mov eax, exit; syscall
        (62, vec![0xbf, low, high, 0, 0, 0xff, 0xcf, 0x75, 0xfc, 0xb8, 60, 0, 0, 0, 0x0f, 0x05])
    };
    let (base, size) = (0x40_0000, 120 + code.len() as u64);
    let file_header = [
        0x0001_0102_464c_457f,
        0,
        2 | machine << 16 | 1 << 32,
        base + 120,
        64,
        0,
        64 << 32 | 56 << 48,
        1,
    ];
    let one_segment = [1 | 5 << 32, 0, base, base, size, size, 0x1_0000];
    file_header.iter().chain(&one_segment).flat_map(|word| word.to_le_bytes()).chain(code).collect()
}
