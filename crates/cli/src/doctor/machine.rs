//! The processor, its PMUs and the permissions in force.

use std::fs;

use hwtally::machine::{Core, Permissions};
use serde::Serialize;

#[derive(Serialize)]
pub struct Description {
    pub cpu: String,
    /// The name that `--cpu` takes for it, or why there is none.
    pub catalogue: String,
    pub kernel: String,
    pub pmus: Vec<Unit>,
    pub permissions: Vec<Setting>,
}

#[derive(Serialize)]
pub struct Unit {
    pub name: String,
    /// `core`, `other` for the rest of the hardware, or `kernel`.
    pub kind: &'static str,
    /// The CPUs that it is tied to, if it is.
    pub cpus: String,
}

#[derive(Serialize)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
    pub effect: String,
    pub remedy: Option<String>,
}

fn read(path: &str) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
}

impl Description {
    pub fn examine() -> Self {
        let release = read("/proc/sys/kernel/osrelease").unwrap_or_default();
        let kernel = format!("{} {release} {}", std::env::consts::OS, std::env::consts::ARCH);
        let machine = hwtally::Machine::new();
        let units = machine.pmus().iter().map(|pmu| Unit {
            name: pmu.name.clone(),
            kind: match (pmu.is_core, pmu.is_software()) {
                (true, _) => "core",
                (_, true) => "kernel",
                _ => "other",
            },
            cpus: pmu.cpus.as_deref().map(ranges).unwrap_or_default(),
        });
        Self {
            cpu: cpu(),
            catalogue: catalogue(&machine),
            kernel,
            pmus: units.collect(),
            permissions: settings(&machine),
        }
    }
}

/// The PMUs on one line, those of the cores first.
pub fn list(pmus: &[Unit]) -> String {
    let (cores, others): (Vec<_>, Vec<_>) = pmus.iter().partition(|pmu| pmu.kind == "core");
    let names = |pmus: &[&Unit]| {
        let name = |pmu: &&Unit| match pmu.cpus.as_str() {
            "" => pmu.name.clone(),
            cpus => format!("{} (CPU {cpus})", pmu.name),
        };
        if pmus.is_empty() {
            "none".into()
        } else {
            pmus.iter().map(name).collect::<Vec<_>>().join(", ")
        }
    };
    format!("of the cores: {}; others: {}", names(&cores), names(&others))
}

fn ranges(cpus: &[u32]) -> String {
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}

fn catalogue(machine: &hwtally::Machine) -> String {
    let name =
        |core: &Core| if core.is_known { core.cpu.name().into() } else { core.unknown_note() };
    match machine.cores() {
        Ok([]) => {
            "none for this processor, so only generic, sysfs and kernel events are known".into()
        }
        Ok(cores) => cores.iter().map(name).collect::<Vec<String>>().join(", "),
        Err(error) => error.to_string().replace("\n  help: ", "; "),
    }
}

fn cpu() -> String {
    let info = read("/proc/cpuinfo").unwrap_or_default();
    let field = |key: &str| {
        let mut pairs = info.lines().filter_map(|line| line.split_once(':'));
        pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
    };
    let numbers = ["cpu family", "model", "stepping", "CPU implementer", "CPU part"];
    let mut facts: Vec<_> =
        numbers.iter().filter_map(|key| Some(format!("{key} {}", field(key)?))).collect();
    if field("flags").is_some_and(|flags| flags.contains("hypervisor")) {
        facts.push("in a virtual machine".into());
    }
    let name = field("model name").unwrap_or(std::env::consts::ARCH);
    if facts.is_empty() { name.to_owned() } else { format!("{name} ({})", facts.join(", ")) }
}

fn settings(machine: &hwtally::Machine) -> Vec<Setting> {
    let setting = |name, value: &str, effect: &str, remedy: Option<&str>| Setting {
        name,
        value: value.to_owned(),
        effect: effect.to_owned(),
        remedy: remedy.map(|command| format!("run `{command}`")),
    };
    let Permissions { paranoid, privileged, filtered } = Permissions::current();
    let allowed = match paranoid {
        None => "this system has no perf events",
        Some(_) if privileged => "no limit on this user",
        Some(..=0) => "users may count whole CPUs",
        Some(1) => "users may count their own programs, in the kernel too",
        Some(2) => "users may count their own programs, in user mode only",
        Some(_) => "users may count nothing, on kernels that know this level",
    };
    let level = paranoid.map_or("absent".into(), |level| level.to_string());
    let mut settings = vec![
        setting("perf_event_paranoid", &level, allowed, None),
        match privileged {
            true => setting("CAP_PERFMON", "yes", "perf_event_paranoid does not apply", None),
            false => setting("CAP_PERFMON", "no", "perf_event_paranoid applies", None),
        },
        match filtered {
            true => setting("seccomp filter", "yes", "it may forbid perf events", None),
            false => setting("seccomp filter", "no", "system calls are not filtered", None),
        },
    ];
    if !machine.core_pmus().is_empty() && machine.has_watchdog() {
        let remedy = Some("sudo sysctl kernel.nmi_watchdog=0");
        settings.push(setting("nmi_watchdog", "1", "it holds one hardware counter", remedy));
    }
    settings
}
