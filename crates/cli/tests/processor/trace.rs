//! What Linux writes to the PMU's registers, from the tracepoint `msr:write_msr`.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;

const TRACEPOINT: &str = "/sys/kernel/tracing/events/msr/write_msr";

/// An MSR's address, and the value written to it.
pub type Write = (u32, u64);

pub struct Trace(File);

impl Trace {
    /// Follows the registers that select events, and not those that hold counts.
    pub fn start() -> Self {
        let filter = "msr >= 0x186 && msr <= 0x1a7 || msr >= 0x360 && msr <= 0x3f7";
        fs::write(format!("{TRACEPOINT}/filter"), filter).unwrap();
        fs::write("/sys/kernel/tracing/options/context-info", "0").unwrap();
        fs::write("/sys/kernel/tracing/trace", "").unwrap();
        fs::write(format!("{TRACEPOINT}/enable"), "1").unwrap();
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        Trace(options.open("/sys/kernel/tracing/trace_pipe").unwrap())
    }

    /// The writes since the last call, in order.
    pub fn take(&mut self) -> Vec<Write> {
        let mut text = String::new();
        if let Err(error) = self.0.read_to_string(&mut text) {
            assert_eq!(error.kind(), ErrorKind::WouldBlock);
        }
        let write = |line: &str| {
            let (address, value) = line.strip_prefix("write_msr: ")?.split_once(", value ")?;
            Some((u32::from_str_radix(address, 16).ok()?, u64::from_str_radix(value, 16).ok()?))
        };
        text.lines().map(|line| write(line).unwrap_or_else(|| panic!("traced {line}"))).collect()
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        fs::write(format!("{TRACEPOINT}/enable"), "0").unwrap();
    }
}
