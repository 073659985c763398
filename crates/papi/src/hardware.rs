//! The description of the machine, from `/proc/cpuinfo` and sysfs. What they do not tell is 0.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::fs;
use std::sync::OnceLock;

use hwtally::Machine;
use hwtally::machine::{CacheKind, parse_cpu_list};

use crate::abi::*;
use crate::pointers::copy_text;

const CPUS: &str = "/sys/devices/system/cpu";

pub fn info() -> &'static PAPI_hw_info_t {
    static INFO: OnceLock<PAPI_hw_info_t> = OnceLock::new();
    INFO.get_or_init(|| {
        let mut info = PAPI_hw_info_t::zeroed();
        let cpuinfo = CpuInfo(text("/proc/cpuinfo"));
        identity(&mut info, &cpuinfo);
        speed(&mut info, &cpuinfo);
        topology(&mut info);
        caches(&mut info.mem_hierarchy);
        if let Some(vendor) = hypervisor() {
            info.virtualized = 1;
            copy_text(&mut info.virtual_vendor_string, &vendor);
        }
        info
    })
}

pub fn text(path: impl AsRef<std::path::Path>) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

/// Reads `8` or `0x41`.
fn number(text: &str) -> Option<c_int> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| c_int::from_str_radix(hex, 16)).ok()
}

struct CpuInfo(String);

impl CpuInfo {
    /// What the first CPU has for this key.
    fn get(&self, key: &str) -> Option<&str> {
        let mut pairs = self.0.lines().filter_map(|line| line.split_once(':'));
        pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
    }

    fn number(&self, x86: &str, arm: &str) -> c_int {
        self.get(x86).or(self.get(arm)).and_then(number).unwrap_or(0)
    }
}

fn identity(info: &mut PAPI_hw_info_t, cpuinfo: &CpuInfo) {
    let implementer = cpuinfo.get("CPU implementer").and_then(number);
    let (vendor, name) = match (cpuinfo.get("vendor_id"), implementer) {
        (Some(name @ "GenuineIntel"), _) => (PAPI_VENDOR_INTEL, name),
        (Some(name @ "AuthenticAMD"), _) => (PAPI_VENDOR_AMD, name),
        (_, Some(code @ PAPI_VENDOR_ARM_ARM)) => (code, "ARM_ARM"),
        (_, Some(code @ PAPI_VENDOR_ARM_BROADCOM)) => (code, "ARM_BROADCOM"),
        (_, Some(code @ PAPI_VENDOR_ARM_CAVIUM)) => (code, "ARM_CAVIUM"),
        (_, Some(code @ PAPI_VENDOR_ARM_FUJITSU)) => (code, "ARM_FUJITSU"),
        (_, Some(code @ PAPI_VENDOR_ARM_HISILICON)) => (code, "ARM_HISILICON"),
        (_, Some(code @ PAPI_VENDOR_ARM_APM)) => (code, "ARM_APM"),
        (_, Some(code @ PAPI_VENDOR_ARM_QUALCOMM)) => (code, "ARM_QUALCOMM"),
        (_, Some(_)) => (PAPI_VENDOR_ARM, "ARM"),
        (name, None) => (PAPI_VENDOR_UNKNOWN, name.unwrap_or("unknown")),
    };
    info.vendor = vendor;
    copy_text(&mut info.vendor_string, name);
    let in_catalogue = || Some(Machine::new().cores().ok()?.first()?.model.name());
    copy_text(
        &mut info.model_string,
        cpuinfo.get("model name").or_else(in_catalogue).unwrap_or("unknown"),
    );
    info.cpuid_family = cpuinfo.number("cpu family", "CPU architecture");
    info.cpuid_model = cpuinfo.number("model", "CPU part");
    info.cpuid_stepping = cpuinfo.number("stepping", "CPU variant");
    info.model = info.cpuid_model;
    info.revision = cpuinfo.number("stepping", "CPU revision") as f32;
}

fn speed(info: &mut PAPI_hw_info_t, cpuinfo: &CpuInfo) {
    let limit =
        |end| Some(number(&text(format!("{CPUS}/cpu0/cpufreq/cpuinfo_{end}_freq")))? / 1000);
    let stated = |key| cpuinfo.get(key)?.parse::<f64>().ok();
    // An Arm guest knows only the rate of the clock behind `PAPI_get_real_cyc`.
    let nominal = stated("cpu MHz").or(stated("BogoMIPS").map(|bogus| bogus / 2.0));
    info.cpu_max_mhz = limit("max").unwrap_or(nominal.unwrap_or(0.0) as c_int);
    info.cpu_min_mhz = limit("min").unwrap_or(info.cpu_max_mhz);
    (info.mhz, info.clock_mhz) = (info.cpu_max_mhz as f32, info.cpu_max_mhz);
}

fn topology(info: &mut PAPI_hw_info_t) {
    let list = |path: &str| parse_cpu_list(&text(path)).unwrap_or_default();
    let online = list(&format!("{CPUS}/online"));
    let distinct = |file| {
        let all = online.iter().map(|cpu| text(format!("{CPUS}/cpu{cpu}/topology/{file}")));
        all.collect::<BTreeSet<_>>().len().max(1) as c_int
    };
    let cores = distinct("thread_siblings_list");
    info.totalcpus = online.len() as c_int;
    info.sockets = distinct("physical_package_id");
    info.cores = cores / info.sockets;
    info.threads = (info.totalcpus + cores - 1) / cores;
    info.nnodes = list("/sys/devices/system/node/online").len().max(1) as c_int;
    info.ncpu = (info.totalcpus + info.nnodes - 1) / info.nnodes;
}

fn caches(hierarchy: &mut PAPI_mh_info_t) {
    for found in Machine::new().caches().iter().filter(|cache| cache.level > 0) {
        let Some(level) = hierarchy.level.get_mut(found.level as usize - 1) else { continue };
        let Some(cache) = level.cache.iter_mut().find(|cache| cache.r#type == PAPI_MH_TYPE_EMPTY)
        else {
            continue;
        };
        hierarchy.levels = hierarchy.levels.max(found.level.cast_signed());
        cache.r#type = match found.kind {
            CacheKind::Data => PAPI_MH_TYPE_DATA,
            CacheKind::Instruction => PAPI_MH_TYPE_INST,
            CacheKind::Unified => PAPI_MH_TYPE_UNIFIED,
        };
        [cache.size, cache.line_size, cache.associativity] =
            [found.size, found.line, found.ways].map(|number| number.try_into().unwrap_or(0));
        cache.num_lines = cache.size.checked_div(cache.line_size).unwrap_or(0);
    }
}

#[cfg(target_arch = "x86_64")]
fn hypervisor() -> Option<String> {
    use std::arch::x86_64::__cpuid;
    (__cpuid(1).ecx >> 31 == 1).then(|| {
        let name = __cpuid(0x4000_0000);
        String::from_utf8_lossy([name.ebx, name.ecx, name.edx].map(u32::to_le_bytes).as_flattened())
            .into()
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn hypervisor() -> Option<String> {
    Some(text("/sys/hypervisor/type")).filter(|name| !name.is_empty())
}
