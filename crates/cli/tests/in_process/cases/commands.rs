//! A program that uses the library, under `hwtally stat`.

use std::process::Command;

use super::support::{count, counter, spin};
use super::{Place, command_line};

cases! {
    Shared: the_program_and_the_command_both_count_right, the_contract_holds_in_a_command;
    Program: spins_inside_and_outside;
}

/// An argument that tells a case where it is.
pub const IN_COMMAND: &str = "in-command";

/// What the program `name` prints when it is counted, and its instructions in all.
fn stat(name: &str, argument: &str) -> (String, u64) {
    let options = "stat --source emulated --repeatable -e instructions -x , --".split(' ');
    let mut command = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    let output = command.args(options).args(command_line(name)).arg(argument).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{name}: {}\n{errors}", output.status);
    let total = errors.split(',').next().and_then(|total| total.parse().ok());
    (String::from_utf8(output.stdout).unwrap(), total.unwrap_or_else(|| panic!("{name}: {errors}")))
}

/// Spins as often as its last argument says, once in an interval and twice outside.
fn spins_inside_and_outside() {
    let turns = std::env::args().next_back().and_then(|word| word.parse().ok()).unwrap_or(10_000);
    spin(turns);
    let inside = count(&mut counter(), || spin(turns));
    spin(turns);
    print!("{}", inside - 2 * turns);
}

fn the_program_and_the_command_both_count_right() {
    const NAME: &str = "commands::spins_inside_and_outside";
    let alone = String::from_utf8(super::run(NAME).stdout).unwrap();
    let [(few_inside, few), (many_inside, many)] =
        ["10000", "30000"].map(|turns| stat(NAME, turns));
    assert_eq!([&few_inside, &many_inside], [&alone; 2]);
    assert_eq!(many - few, 3 * 2 * 20_000);
}

/// The cases that can share a process assert the same there.
fn the_contract_holds_in_a_command() {
    let shared = super::table().filter(|case| case.place == Place::Shared);
    let others =
        ["signals::a_handler_from_before_begin_is_counted", "lifetimes::a_fork_goes_on_in_both"];
    let shared = shared.map(|case| case.name()).filter(|name| !name.starts_with("commands"));
    for name in shared.chain(others).chain(super::process::IN_A_COMMAND) {
        stat(name, IN_COMMAND);
    }
}
