//! The facts about this machine that a formula can use, such as `#num_cpus`.

use std::collections::BTreeSet;

use super::did_you_mean;
use crate::error::{Error, ErrorKind, error};
use crate::machine::parse_cpu_list;
use crate::machine::{Machine, online_cpus};
use crate::settings::Settings;
use crate::sys;
use crate::target::Target;

/// `docs/reference/metrics.md` says what each is.
const NAMES: [&str; 17] = [
    "#num_cpus",
    "#num_cpus_online",
    "#num_dies",
    "#num_packages",
    "#num_nodes",
    "#system_tsc_freq",
    FLAGS[1],
    FLAGS[2],
    FLAGS[3],
    "#num_cores",
    FLAGS[0],
    LINES[0],
    LINES[1],
    LINES[2],
    "#page_size",
    "#slots",
    "#false_stalls",
];

/// Those that are 1 or 0. For the others, 0 means that the system does not tell.
const FLAGS: [&str; 4] = ["#smt_on", "#core_wide", "#target_cpu", "#has_pmem"];

/// The engine answers these from its models.
pub(super) const LINES: [&str; 3] = ["#cache_line", "#l2_cache_line", "#last_cache_line"];

/// The function and the subject of a question about the machine, such as `#has_event(slots)`.
pub fn question(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix('#')?.strip_suffix(')')?.split_once('(')
}

/// Whether `id` is this processor's, as a map file writes it. On Arm, later revisions match too.
pub(super) fn is_processor(id: &str, machine: &Machine) -> Result<bool, Error> {
    const REVISION: u64 = 0x00f0_000f;
    Ok(match super::parse_number(id).zip(midr()) {
        Some((wanted, own)) => wanted & !REVISION == own & !REVISION && own >= wanted,
        None => machine.cores()?.iter().any(|core| core.id.is_among(id)),
    })
}

fn midr() -> Option<u64> {
    let file = "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1";
    super::parse_number(&sys::read_text(file).ok()?)
}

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
pub(super) fn value(name: &str, settings: &Settings) -> Option<u64> {
    let machine = &settings.machine;
    let read = |file: &str| sys::read_text(format!("/sys/devices/system/cpu/{file}")).ok();
    let topology = |cpu: u32, file: &str| read(&format!("cpu{cpu}/topology/{file}"));
    let is_of_cpus = settings.target == Target::System;
    match name {
        "#num_packages" | "#num_dies" => {
            let die = |cpu| topology(cpu, "die_id").filter(|_| name == "#num_dies");
            let place = |cpu| Some((topology(cpu, "physical_package_id")?, die(cpu)));
            Some(online_cpus()?.into_iter().map(place).collect::<Option<BTreeSet<_>>>()?.len()
                as u64)
        }
        "#num_nodes" => {
            let online = sys::read_text("/sys/devices/system/node/has_cpu").ok();
            Some(online.map_or(Some(1), |list| Some(parse_cpu_list(&list)?.len()))? as u64)
        }
        "#core_wide" => {
            let siblings = |&cpu: &u32| parse_cpu_list(&topology(cpu, "thread_siblings_list")?);
            let has_whole_cores = |cpus: &Vec<u32>| {
                cpus.iter().all(|cpu| {
                    siblings(cpu).is_some_and(|all| all.iter().all(|own| cpus.contains(own)))
                })
            };
            let has_smt = read("smt/active").is_some_and(|active| active == "1");
            Some(
                (!has_smt || is_of_cpus && settings.cpus.as_ref().is_none_or(has_whole_cores))
                    .into(),
            )
        }
        "#target_cpu" => Some(is_of_cpus.into()),
        "#has_pmem" => {
            let tables = sys::list("/sys/firmware/acpi/tables").unwrap_or_default();
            Some(tables.iter().any(|table| table == "NFIT").into())
        }
        "#system_tsc_freq" => sys::tsc_frequency(),
        "#false_stalls" => return Some((0x410f_d490..0x410f_d493).contains(&midr()?).into()),
        "#num_cpus" | "#num_cpus_online" => Some(online_cpus()?.len() as u64),
        "#num_cores" => {
            let is_first = |cpu: u32| {
                let siblings = topology(cpu, "thread_siblings_list")?;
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
    .filter(|&value| value > 0 || FLAGS.contains(&name))
}
