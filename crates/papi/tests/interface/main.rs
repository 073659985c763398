//! Compiles the C tests of this folder against our header and library, and runs each.
//! Those that judge stderr or a report are here.

#[cfg(not(target_os = "linux"))]
fn main() {}

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    judge::main()
}

#[cfg(target_os = "linux")]
mod judge;
