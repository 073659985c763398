//! The facts about this machine that a formula can use, such as `#num_cpus`.

use super::did_you_mean;
use crate::error::{Error, ErrorKind, error};
use crate::machine::parse_cpu_list;
use crate::machine::{Machine, online_cpus};
use crate::sys;

/// `docs/reference/metrics.md` says what each is.
const NAMES: [&str; 9] = [
    "#num_cpus",
    "#num_cores",
    "#smt_on",
    LINES[0],
    LINES[1],
    LINES[2],
    "#page_size",
    "#slots",
    "#false_stalls",
];

/// The engine answers these from its models.
pub(super) const LINES: [&str; 3] = ["#cache_line", "#l2_cache_line", "#last_cache_line"];

/// The usual spelling of a constant's name.
///
/// # Errors
/// If there is no such constant.
pub fn constant_name(name: &str) -> Result<&'static str, Error> {
    NAMES.into_iter().find(|known| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let help = did_you_mean(name, NAMES).unwrap_or(format!("use {}", NAMES.join(", ")));
        error(ErrorKind::UnknownEvent, format!("unknown constant `{name}`")).help(help)
    })
}

/// Its value, if the system tells.
pub(super) fn value(name: &str, machine: &Machine) -> Option<u64> {
    let read = |file: &str| sys::read_text(format!("/sys/devices/system/cpu/{file}")).ok();
    match name {
        "#false_stalls" => {
            let midr = super::parse_number(&read("cpu0/regs/identification/midr_el1")?)?;
            return Some((0x410f_d490..0x410f_d493).contains(&midr).into());
        }
        "#num_cpus" => Some(online_cpus()?.len() as u64),
        "#num_cores" => {
            let is_first = |cpu: u32| {
                let siblings = read(&format!("cpu{cpu}/topology/thread_siblings_list"))?;
                Some(u64::from(parse_cpu_list(&siblings)?.first() == Some(&cpu)))
            };
            online_cpus()?.into_iter().map(is_first).sum()
        }
        "#smt_on" => read("smt/active")?.parse().ok(),
        "#cache_line" => Some(machine.caches().first()?.line),
        "#l2_cache_line" => Some(machine.caches().iter().find(|cache| cache.level == 2)?.line),
        "#last_cache_line" => Some(machine.caches().last()?.line),
        #[cfg(unix)]
        "#page_size" => Some(sys::page_size() as u64),
        "#slots" => super::parse_number(&machine.core_pmus().first()?.file("caps/slots")?),
        _ => None,
    }
    .filter(|&value| value > 0 || name == "#smt_on")
}
